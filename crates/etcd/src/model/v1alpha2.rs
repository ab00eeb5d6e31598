//! Lowers `etcd-operator.cozystack.io/v1alpha2`. The CRD's own rules are repeated for use offline.

use ballast_control::{Resolved, Settings, merge};
use ballast_core_api::{Finding, LocalRef, Metadata};
use ballast_etcd_api::v1alpha2::{EtcdCluster, EtcdClusterSpec, IssuerRef, Medium, PodSettings};
use serde_json::{Value, json};

use super::{
    Api, Auth, Budget, IMAGE_REPOSITORY, Model, MutualTls, SecretRef, Service, Storage, Tls, Upkeep, checks,
};

const RESERVED_PREFIX: &str = "etcd-operator.cozystack.io/";

pub fn resolve(resource: &EtcdCluster, settings: &Settings) -> Resolved<Model> {
    let (spec, meta) = (&resource.spec, &resource.metadata);
    let name = meta.name.clone().unwrap_or_default();
    let mut findings = Vec::new();
    let tls = tls(&name, spec, &mut findings);
    let model = Model {
        api: Api::V1alpha2(Box::new(spec.clone())),
        namespace: meta.namespace.clone().unwrap_or_default(),
        uid: meta.uid.clone().unwrap_or_default(),
        size: usize::try_from(spec.replicas).unwrap_or_default(),
        image: format!("{IMAGE_REPOSITORY}:v{}", spec.version),
        program: "etcd".into(),
        flags: flags(&spec.pod),
        storage: storage(spec),
        auth: auth(spec, &tls, &mut findings),
        restore: spec
            .bootstrap
            .as_ref()
            .and_then(|bootstrap| Some(bootstrap.restore.as_ref()?.source.clone())),
        pod_overlay: pod_overlay(&spec.pod),
        headless_service: Service { name: name.clone(), overlay: Value::Null },
        client_service: Service { name: format!("{name}-client"), overlay: Value::Null },
        budget: Budget::default(),
        upkeep: Upkeep::resolve(meta, &mut findings),
        metadata: metadata(&spec.pod, &mut findings),
        settings: settings.clone(),
        name,
        tls,
    };
    findings.extend(checks::check(&model));
    Resolved::new(model, findings)
}

fn flags(pod: &PodSettings) -> Vec<String> {
    let options = pod.options.clone().unwrap_or_default();
    let flags = [
        ("quota-backend-bytes", json!(options.quota_backend_bytes)),
        ("auto-compaction-mode", json!(options.auto_compaction_mode)),
        ("auto-compaction-retention", json!(options.auto_compaction_retention)),
        ("snapshot-count", json!(options.snapshot_count)),
    ];
    let spell = |(flag, value)| match value {
        Value::Null => None,
        Value::String(text) => Some(format!("--{flag}={text}")),
        number => Some(format!("--{flag}={number}")),
    };
    flags.into_iter().filter_map(spell).collect()
}

fn storage(spec: &EtcdClusterSpec) -> Storage {
    let size = spec.storage.size.as_str();
    if spec.storage.medium == Medium::Memory {
        return Storage::Ephemeral(json!({"medium": "Memory", "sizeLimit": size}));
    }
    let mut claim = json!({
        "metadata": {"name": "data"},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": spec.storage.storage_class_name,
            "resources": {"requests": {"storage": size}},
        },
    });
    merge::drop_nulls(&mut claim);
    Storage::Claim(claim)
}

fn pod_overlay(pod: &PodSettings) -> Value {
    let resources = (pod.resources.as_deref().filter(|given| !merge::contains(&Value::Null, given)).cloned())
        .unwrap_or_else(|| json!({"requests": {"cpu": "100m", "memory": "128Mi"}}));
    let pull_secrets: Vec<_> =
        pod.image_pull_secrets.iter().filter(|secret| secret.get().is_some()).collect();
    json!({"spec": {
        "containers": [{"name": "etcd", "resources": resources}],
        "affinity": pod.affinity,
        "topologySpreadConstraints": Some(&pod.topology_spread_constraints).filter(|list| !list.is_empty()),
        "imagePullSecrets": Some(pull_secrets).filter(|list| !list.is_empty()),
    }})
}

fn metadata(pod: &PodSettings, findings: &mut Vec<Finding>) -> Metadata {
    let mut metadata = pod.additional_metadata.clone().unwrap_or_default();
    for (kind, map) in [("labels", &mut metadata.labels), ("annotations", &mut metadata.annotations)] {
        for (key, _) in map.extract_if(.., |key, _| key.starts_with(RESERVED_PREFIX)) {
            let field = format!("spec.additionalMetadata.{kind}[{key}]");
            findings.push(Finding::warning(
                "NoEffect",
                field,
                "That prefix is the operator's.",
                "Use another.",
            ));
        }
    }
    metadata
}

fn tls(cluster: &str, spec: &EtcdClusterSpec, findings: &mut Vec<Finding>) -> Tls {
    let given = spec.tls.clone().unwrap_or_default();
    let (client, peer) = (given.client.unwrap_or_default(), given.peer.unwrap_or_default());
    let named =
        |secret: &Option<LocalRef>, field| SecretRef::new(secret.as_ref().and_then(LocalRef::get), field);
    let issued = |issuer: Option<&IssuerRef>, role: &str, field| {
        Some(SecretRef { name: format!("{cluster}-{role}-tls"), field, issuer: Some(issuer?.clone()) })
    };
    let issuers = client.cert_manager.as_ref();
    let server = named(&client.server_secret_ref, "spec.tls.client.serverSecretRef").or_else(|| {
        issued(
            issuers.map(|issuers| &issuers.server_issuer_ref),
            "server",
            "spec.tls.client.certManager.serverIssuerRef",
        )
    });
    let operator = named(&client.operator_client_secret_ref, "spec.tls.client.operatorClientSecretRef")
        .or_else(|| {
            issued(
                issuers?.operator_client_issuer_ref.as_ref(),
                "operator-client",
                "spec.tls.client.certManager.operatorClientIssuerRef",
            )
        });
    let peers = named(&peer.secret_ref, "spec.tls.peer.secretRef").or_else(|| {
        issued(Some(&peer.cert_manager?.issuer_ref), "peer", "spec.tls.peer.certManager.issuerRef")
    });
    if let (Some(operator), None) = (&operator, &server) {
        let cause = "Without a server certificate, no client's certificate is checked.";
        findings.push(Finding::error(
            "IncompleteTls",
            operator.field,
            cause,
            "Set spec.tls.client.serverSecretRef.",
        ));
    }
    Tls {
        clients: operator.zip(server.clone()).map(|(certificate, issuer)| MutualTls { certificate, issuer }),
        peers: peers.map(|secret| MutualTls { certificate: secret.clone(), issuer: secret }),
        server_issuer: None,
        server,
    }
}

fn auth(spec: &EtcdClusterSpec, tls: &Tls, findings: &mut Vec<Finding>) -> Auth {
    const FIELD: &str = "spec.auth.rootCredentialsSecretRef";
    let given = spec.auth.clone().unwrap_or_default();
    let secret = SecretRef::new(given.root_credentials_secret_ref.as_ref().and_then(LocalRef::get), FIELD);
    let finding = match (given.enabled == Some(true), secret) {
        (false, None) => return Auth::Off,
        (true, Some(secret)) if tls.server.is_some() => return Auth::Password(secret),
        (false, Some(_)) => {
            Finding::warning("NoEffect", FIELD, "Authentication is off.", "Set spec.auth.enabled.")
        }
        (true, Some(_)) => {
            let cause = "The password would travel in clear text.";
            Finding::error("AuthNeedsTls", "spec.auth.enabled", cause, "Set spec.tls.client.")
        }
        (true, None) => {
            let fix = "Name a Secret that has the key `password`.";
            Finding::error("AuthNeedsPassword", FIELD, "`root` would have no password.", fix)
        }
    };
    findings.push(finding);
    Auth::Off
}
