//! The StatefulSet and the Service of KES.

use ballast_control::{Object, kind, merge, pod};
use serde_json::{Value, json};

use super::{
    ROLE_LABEL,
    certificates::{files, pair},
    pod::{Security, unless_empty},
    service_account,
};
use crate::model::{DEFAULT_KES_IMAGE, KES_PORT, Kes, Model, TENANT_LABEL, given, named};

pub const KES_LABEL: &str = "v1.min.io/kes";
pub const CONFIG_KEY: &str = "server-config.yaml";
const DIR: &str = "/tmp/kes";
const GOOGLE_DIR: &str = "/var/run/secrets/tokens/gcp-ksa";

/// `identity` is that of the servers' certificate, and `content` stands for what KES reads only when it starts.
pub fn objects(model: &Model, kes: &Kes, identity: &str, content: &str) -> [Object; 2] {
    let selector = json!({KES_LABEL: model.kes_set()});
    let given = model.spec.service_metadata.clone().unwrap_or_default();
    let mut service = json!({
        "metadata": {"labels": given.kes_service_labels, "annotations": given.kes_service_annotations},
        "spec": {"clusterIP": "None", "selector": selector, "ports": [{"name": "http-kes", "port": KES_PORT}]},
    });
    service["metadata"]["labels"][ROLE_LABEL] = json!("kes");

    let mut metadata = json!({"labels": kes.spec.pod.labels, "annotations": kes.spec.pod.annotations});
    // The tenant's label brings it into the operator's watch. With the tenant's name the Services would select it.
    merge::overlay(&mut metadata, &json!({"labels": {KES_LABEL: model.kes_set(), TENANT_LABEL: ""}}));
    let mut template = json!({"metadata": metadata, "spec": pod_spec(model, kes, identity)});
    template["metadata"]["annotations"]["ballast.dev/content"] = json!(content);
    pod::finish(&mut template, &model.settings);
    // KES holds no data, so Kubernetes may roll it.
    let spec = json!({
        "replicas": kes.spec.replicas.filter(|replicas| *replicas > 0).unwrap_or(2),
        "serviceName": model.kes_service(),
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": selector},
        "template": template,
    });
    [
        Object::new(kind::SERVICE, &model.namespace, &model.kes_service(), service),
        Object::new(
            kind::STATEFUL_SET,
            &model.namespace,
            &model.kes_set(),
            json!({"metadata": metadata, "spec": spec}),
        ),
    ]
}

fn pod_spec(model: &Model, kes: &Kes, identity: &str) -> Value {
    let (spec, own) = (&kes.spec, &kes.spec.pod);
    let mut sources = vec![files(&spec.kes_secret.name, &[(CONFIG_KEY, CONFIG_KEY)])];
    sources.extend(
        model.kes_server_pair().iter().flat_map(|secret| pair(secret, "server.crt", "server.key", None)),
    );
    sources.extend(
        kes.client.iter().flat_map(|secret| {
            pair(secret, "client.crt", "client.key", secret.has_issuer.then_some("ca.crt"))
        }),
    );
    let mut volumes = vec![(DIR, json!({"name": "configuration", "projected": {"sources": sources}}))];
    let mut environment = vec![json!({"name": "MINIO_KES_IDENTITY", "value": identity})];
    if let (Some(secret), Some(pool)) =
        (given(spec.gcp_credential_secret_name.as_ref()), given(spec.gcp_workload_identity_pool.as_ref()))
    {
        let (token, file) = (
            json!({"serviceAccountToken": {"audience": pool, "path": "token"}}),
            "google-application-credentials.json",
        );
        volumes.push((
            GOOGLE_DIR,
            json!({"name": "gcp-ksa", "projected": {"sources": [token, files(secret, &[("config", file)])]}}),
        ));
        environment
            .push(json!({"name": "GOOGLE_APPLICATION_CREDENTIALS", "value": format!("{GOOGLE_DIR}/{file}")}));
    }
    let security = Security::of(own);
    let mut container = json!({
        "name": "kes",
        "image": given(spec.image.as_ref()).unwrap_or(DEFAULT_KES_IMAGE),
        "imagePullPolicy": given(spec.image_pull_policy.as_ref()).unwrap_or("IfNotPresent"),
        "args": ["server", format!("--config={DIR}/{CONFIG_KEY}"), "--auth=off"],
        "env": environment,
        "ports": [{"name": "http-kes", "containerPort": KES_PORT}],
        "readinessProbe": {"tcpSocket": {"port": KES_PORT}, "periodSeconds": 2},
        "resources": own.resources,
        "securityContext": security.container,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": volumes.iter().map(|(path, volume)| json!({"name": volume["name"], "mountPath": path, "readOnly": true})).collect::<Value>(),
    });
    merge::overlay(&mut container, &json!({"env": spec.env}));
    json!({
        "serviceAccountName": given(spec.service_account_name.as_ref()).map_or_else(|| service_account(model), String::from),
        "schedulerName": model.scheduler,
        "imagePullSecrets": named(model.spec.image_pull_secret.as_ref()).map(|name| [json!({"name": name})]),
        "enableServiceLinks": false,
        "securityContext": security.pod,
        "nodeSelector": (!own.node_selector.is_empty()).then_some(&own.node_selector),
        "affinity": own.affinity.as_ref().map_or_else(|| pod::apart(&json!({KES_LABEL: model.kes_set()})), |given| json!(given)),
        "tolerations": unless_empty(&own.tolerations),
        "topologySpreadConstraints": unless_empty(&own.topology_spread_constraints),
        "containers": [container],
        "volumes": volumes.into_iter().map(|(_, volume)| volume).collect::<Value>(),
    })
}
