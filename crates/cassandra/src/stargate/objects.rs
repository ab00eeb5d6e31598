//! Stargate's objects, under k8ssandra-operator's names.

use ballast_cassandra_api::StargateSettings;
use ballast_control::{Object, digest, kind, merge::overlay, pod, quantity, secret};
use serde_json::{Value, json};

use super::{
    LABEL, Model,
    config::{self, Files, NAMES},
    name,
};
use crate::{
    datacenter::model::{Model as Datacenter, Rack, series},
    names::{RACK_LABEL, label_value},
};

pub(super) const SERVICE: &str = "stargate-service";
const CONFIG: &str = "stargate-config";
const PORTS: [(&str, u16); 6] = [
    ("graphql", 8080),
    ("authorization", 8081),
    ("rest", 8082),
    ("health", 8084),
    ("metrics", 8085),
    ("grpc", 8090),
];

pub(super) fn all(model: &Model, datacenter: &Datacenter, files: &Files) -> Vec<Object> {
    let (namespace, shared) = (&datacenter.namespace, &model.spec.datacenter.shared);
    // JSON is YAML. It is a Secret, since it holds the stores' passwords.
    let entries: Vec<_> = NAMES.into_iter().zip(files.iter().map(Value::to_string)).collect();
    let config = secret::object(namespace, &name(datacenter, CONFIG), &entries);
    let ports: Value = PORTS
        .into_iter()
        .chain([("cassandra", 9042)])
        .map(|(name, port)| json!({"name": name, "port": port}))
        .collect();
    let metadata = metadata(model, &json!(shared.settings), "service");
    let body = json!({"metadata": metadata, "spec": {"selector": {LABEL: model.name}, "ports": ports}});
    let mut objects = vec![config, Object::new(kind::SERVICE, namespace, &name(datacenter, SERVICE), body)];

    let (size, racks) = (usize::try_from(shared.size).unwrap_or_default(), datacenter.racks.len());
    for (index, rack) in datacenter.racks.iter().enumerate().take(size) {
        let name = name(datacenter, &format!("{}-stargate-deployment", rack.name));
        let settings = settings(model, rack);
        let selector = json!({"k8ssandra.io/stargate-deployment": name});
        let mut template = json!({"metadata": self::metadata(model, &settings, "pods"), "spec": pod_spec(model, datacenter, rack, &settings)});
        overlay(
            &mut template["metadata"],
            &json!({"labels": selector, "annotations": {"ballast.dev/config": digest(&json!(files))}}),
        );
        pod::finish(&mut template, &model.settings);
        let replicas = size / racks + usize::from(index < size % racks);
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": selector}, "template": template});
        objects.push(Object::new(
            kind::DEPLOYMENT,
            namespace,
            &name,
            json!({"metadata": self::metadata(model, &settings, ""), "spec": spec}),
        ));
    }
    objects
}

/// What a rack's entry leaves at the schema's default does not hide the datacenter's setting.
fn settings(model: &Model, rack: &Rack) -> Value {
    let (mut merged, defaults) =
        (json!(model.spec.datacenter.shared.settings), json!(StargateSettings::default()));
    let own = model
        .spec
        .datacenter
        .racks
        .iter()
        .find(|own| own.name == rack.name)
        .map_or_default(|own| json!(own.settings));
    for (key, value) in own.as_object().into_iter().flatten().filter(|(key, value)| defaults[key] != **value)
    {
        merged[key] = value.clone();
    }
    merged
}

fn metadata(model: &Model, settings: &Value, part: &str) -> Value {
    let given = &settings["metadata"];
    let mut metadata = json!({"labels": given["commonLabels"], "annotations": given["commonAnnotations"]});
    overlay(&mut metadata, &given[part]);
    let labels = json!({
        "app.kubernetes.io/name": "k8ssandra-operator",
        "app.kubernetes.io/part-of": "k8ssandra",
        "app.kubernetes.io/component": "stargate",
        LABEL: model.name,
    });
    overlay(&mut metadata["labels"], &labels);
    metadata
}

fn pod_spec(model: &Model, datacenter: &Datacenter, rack: &Rack, settings: &Value) -> Value {
    let (theirs, stores) = (&datacenter.pod.overlay["spec"], config::stores(model));
    let mut volumes =
        vec![json!({"name": "cassandra-config", "secret": {"secretName": name(datacenter, CONFIG)}})];
    volumes.extend(stores.iter().map(|(_, store)| store.volume(false)));
    let mut container = container(model, datacenter, rack, settings);
    let mounts = [json!({"name": "cassandra-config", "mountPath": "/config"})];
    container["volumeMounts"] =
        mounts.into_iter().chain(stores.iter().map(|(_, store)| store.mount())).collect();
    let pull_secret = &settings["containerImage"]["pullSecretRef"];
    let mut spec = json!({
        "containers": [container],
        "volumes": volumes,
        "imagePullSecrets": pull_secret.is_object().then_some([pull_secret]),
        "serviceAccountName": settings["serviceAccount"],
        "tolerations": settings["tolerations"],
        "nodeSelector": theirs["nodeSelector"],
        "hostNetwork": theirs["hostNetwork"],
        "dnsPolicy": theirs["dnsPolicy"],
        "affinity": affinity(datacenter, rack, settings["allowStargateOnDataNodes"] == true),
    });
    for key in ["affinity", "nodeSelector"].into_iter().filter(|key| settings[key].is_object()) {
        spec[key] = settings[key].clone();
    }
    spec
}

fn affinity(datacenter: &Datacenter, rack: &Rack, may_share: bool) -> Value {
    let mut labels = datacenter.names.selector();
    labels.insert(RACK_LABEL.into(), label_value(&rack.name));
    let term = json!({"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"});
    let mut affinity = if may_share {
        pod::apart(&json!(labels))
    } else {
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    };
    affinity["nodeAffinity"] = rack.node_affinity();
    affinity
}

fn container(model: &Model, datacenter: &Datacenter, rack: &Rack, settings: &Value) -> Value {
    let version = if series(&datacenter.version) == "3.11" { "3.11" } else { "4.0" };
    let (image, usual) = (&settings["containerImage"], format!("stargate-{}", version.replace('.', "_")));
    let part = |key: &str, default: &str| {
        image[key].as_str().filter(|text| !text.is_empty()).unwrap_or(default).to_owned()
    };
    let heap = quantity::bytes_of(&settings["heapSize"]).unwrap_or(256 << 20);
    let texts = [
        ("JAVA_OPTS", java_options(heap, &settings["authOptions"], model.spec.auth)),
        ("CLUSTER_NAME", datacenter.node.cluster_name.clone()),
        ("CLUSTER_VERSION", version.into()),
        ("SEED", format!("{}.{}.svc", datacenter.names.seed_service(), datacenter.namespace)),
        ("DATACENTER_NAME", datacenter.node.datacenter.clone()),
        ("RACK_NAME", rack.name.clone()),
        ("DISABLE_BUNDLES_WATCH", "true".into()),
    ];
    let texts = texts.into_iter().chain(model.spec.auth.then(|| ("ENABLE_AUTH", "true".into())));
    let env = texts
        .map(|(name, value)| pod::text_env(name, &value))
        .chain([pod::field_env("LISTEN", "status.podIP")]);
    let probe = |kind: &str| {
        let mut probe = json!({"timeoutSeconds": 10, "initialDelaySeconds": 30, "failureThreshold": 5});
        overlay(&mut probe, &settings[format!("{kind}Probe")]);
        overlay(&mut probe, &json!({"httpGet": {"path": format!("/checker/{kind}"), "port": "health"}}));
        probe
    };
    let ports = PORTS.into_iter().chain([
        ("native", 9042),
        ("inter-node-msg", 8609),
        ("intra-node", 7000),
        ("tls-intra-node", 7001),
    ]);
    let resources = json!({"requests": {"cpu": "200m", "memory": (2 * heap).to_string()}, "limits": {"cpu": "1", "memory": (4 * heap).to_string()}});
    json!({
        "name": name(datacenter, &format!("{}-stargate-deployment", rack.name)),
        "image": format!("{}/{}/{}:{}", part("registry", "docker.io"), part("repository", "stargateio"), part("name", &usual), part("tag", "v1.0.77")),
        "imagePullPolicy": image["pullPolicy"],
        "env": env.collect::<Value>(),
        "ports": ports.map(|(name, port)| json!({"name": name, "containerPort": port})).collect::<Value>(),
        "resources": if settings["resources"].is_object() { &settings["resources"] } else { &resources },
        "livenessProbe": probe("liveness"),
        "readinessProbe": probe("readiness"),
    })
}

fn java_options(heap: u64, auth: &Value, is_on: bool) -> String {
    let mut options = vec![
        format!("-XX:+CrashOnOutOfMemoryError -Xms{heap} -Xmx{heap}"),
        format!(
            "-Dstargate.cql.config_path=/config/{} -Dstargate.unsafe.cassandra_config_path=/config/{}",
            NAMES[0], NAMES[1]
        ),
    ];
    if is_on && auth["apiAuthMethod"] == "JWT" {
        // The image's script splits the options at spaces.
        let url = auth["providerUrl"].as_str().unwrap_or_default().replace(char::is_whitespace, "%20");
        options.push(format!("-Dstargate.auth_id=AuthJwtService -Dstargate.auth.jwt_provider_url={url}"));
    } else if is_on && auth.is_object() {
        options.push("-Dstargate.auth_id=AuthTableBasedService".into());
        options.extend(
            auth["tokenTtlSeconds"]
                .as_u64()
                .filter(|ttl| *ttl > 0)
                .map(|ttl| format!("-Dstargate.auth_tokenttl={ttl}")),
        );
    }
    options.join(" ")
}
