//! Lowers `etcd.aenix.io/v1alpha1`.

mod flags;
mod pod_template;

use ballast_control::{Resolved, Settings, merge};
use ballast_core_api::{Finding, Metadata, StringMap};
use ballast_etcd_api::v1alpha1::{EtcdCluster, EtcdClusterSpec, TemplateMetadata};
use serde_json::{Value, json};

use super::{Api, Auth, Budget, Model, MutualTls, SecretRef, Service, Storage, Tls, Upkeep, checks, quorum};

pub const DEFAULT_IMAGE: &str = "quay.io/coreos/etcd:v3.5.12";

/// Flags that decide who a member is, where its data lies or how it finds the others.
const RESERVED_FLAGS: [&str; 17] = [
    "advertise-client-urls",
    "auto-tls",
    "config-file",
    "data-dir",
    "discovery",
    "discovery-endpoints",
    "discovery-srv",
    "force-new-cluster",
    "initial-advertise-peer-urls",
    "initial-cluster",
    "initial-cluster-state",
    "initial-cluster-token",
    "listen-client-urls",
    "listen-peer-urls",
    "name",
    "peer-auto-tls",
    "wal-dir",
];

pub fn resolve(resource: &EtcdCluster, settings: &Settings) -> Resolved<Model> {
    let (spec, meta) = (&resource.spec, &resource.metadata);
    let name = meta.name.clone().unwrap_or_default();
    let mut findings = Vec::new();
    let size = usize::try_from(spec.replicas).unwrap_or_default();
    let storage = storage(spec, &mut findings);
    let pod = pod_template::lower(spec.pod_template.as_ref(), &storage, &mut findings);
    let tls = tls(spec, &mut findings);
    let (headless_service, client_service) = services(&name, spec, &mut findings);
    let model = Model {
        api: Api::V1alpha1,
        namespace: meta.namespace.clone().unwrap_or_default(),
        uid: meta.uid.clone().unwrap_or_default(),
        size,
        flags: [flags(&spec.options, &storage, &pod.configured, &mut findings), pod.args].concat(),
        image: pod.image,
        program: pod.program,
        pod_overlay: pod.overlay,
        auth: auth(spec, &tls, &mut findings),
        // Both APIs spell it alike.
        restore: serde_json::from_value(json!(spec.bootstrap)["restore"]["source"].take()).ok(),
        budget: budget(spec, size, &mut findings),
        upkeep: Upkeep::resolve(meta, &mut findings),
        metadata: Metadata::default(),
        settings: settings.clone(),
        name,
        storage,
        tls,
        headless_service,
        client_service,
    };
    let release = model.version();
    findings.extend(
        spec.options.keys().filter_map(|flag| flags::check(flag, release, &format!("spec.options.{flag}"))),
    );
    findings.extend(checks::check(&model));
    Resolved::new(model, findings)
}

/// An implicit flag gives way to a variable in `configured`, since etcd refuses to be given both.
fn flags(
    options: &StringMap,
    storage: &Storage,
    configured: &[String],
    findings: &mut Vec<Finding>,
) -> Vec<String> {
    let quota = storage.bytes().map(|bytes| u128::from(bytes) * 95 / 100).filter(|quota| *quota > 0);
    let implicit = [("auto-compaction-retention", "5m".into()), ("snapshot-count", "10000".into())]
        .into_iter()
        .chain(quota.map(|quota| ("quota-backend-bytes", quota.to_string())))
        .filter(|(flag, _)| !configured.iter().any(|other| other == flag));
    let mut flags: StringMap = implicit.map(|(flag, value)| (flag.into(), value)).collect();
    for (flag, value) in options {
        findings.extend(check_flag(flag, value, &format!("spec.options.{flag}")));
        // As upstream, an empty quota asks for the implicit one.
        if !(flag == "quota-backend-bytes" && value.is_empty()) {
            flags.insert(flag.clone(), value.clone());
        }
    }
    let spell = |(flag, value): (String, String)| {
        if value.is_empty() { format!("--{flag}") } else { format!("--{flag}={value}") }
    };
    flags.into_iter().map(spell).collect()
}

fn check_flag(flag: &str, value: &str, field: &str) -> Option<Finding> {
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '-';
    if flag.is_empty() || flag.starts_with('-') || flag.ends_with('-') || !flag.chars().all(plain) {
        let fix = "Write the name alone, without its leading dashes, such as `snapshot-count`.";
        Some(Finding::error("InvalidFlag", field, format!("{flag:?} is not the name of a flag."), fix))
    } else if RESERVED_FLAGS.contains(&flag) {
        let cause = format!("Ballast must control `{flag}` to keep the cluster's membership and data safe.");
        Some(Finding::error("ReservedFlag", field, cause, "Remove it."))
    } else if flag == "listen-metrics-urls" && !value.split(',').any(|url| url == "http://0.0.0.0:2381") {
        let cause = "The pods' probes need plain HTTP on port 2381.";
        Some(Finding::error("ReservedFlag", field, cause, "Add http://0.0.0.0:2381 to the list."))
    } else {
        None
    }
}

fn storage(spec: &EtcdClusterSpec, findings: &mut Vec<Finding>) -> Storage {
    let given = spec.storage.clone().unwrap_or_else(|| {
        let cause =
            "Upstream's schema now demands it. Each member gets a claim of 4Gi from the default class.";
        findings.push(Finding::warning(
            "Dated",
            "spec.storage",
            cause,
            "Add `storage: {}`, or run `ballast convert`.",
        ));
        ballast_etcd_api::v1alpha1::Storage::default()
    });
    let template = given.volume_claim_template.map_or(Value::Null, Value::from);
    let name = template["metadata"]["name"].as_str().filter(|name| !name.is_empty());
    if let Some(source) = given.empty_dir {
        // Upstream's webhook adds a blank template, which says nothing.
        if !merge::contains(&Value::Null, &template) {
            findings.push(Finding::warning(
                "NoEffect",
                "spec.storage.volumeClaimTemplate",
                "`emptyDir` is set too, and wins: no claim is made, and a member's data ends with its pod.",
                "Remove one of the two.",
            ));
        }
        return Storage::Ephemeral(source.into());
    }
    let mut claim = json!({
        "metadata": {
            "name": name.unwrap_or("data"),
            "labels": template["metadata"]["labels"],
            "annotations": template["metadata"]["annotations"],
            "finalizers": template["metadata"]["finalizers"],
        },
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "4Gi"}}},
    });
    merge::overlay(&mut claim["spec"], &template["spec"]);
    merge::drop_nulls(&mut claim);
    Storage::Claim(claim)
}

fn tls(spec: &EtcdClusterSpec, findings: &mut Vec<Finding>) -> Tls {
    let given = spec.security.as_ref().and_then(|security| security.tls.clone()).unwrap_or_default();
    let mut pair =
        |certificate: (Option<String>, &'static str), issuer: (Option<String>, &'static str)| match (
            SecretRef::new(certificate.0.as_deref(), certificate.1),
            SecretRef::new(issuer.0.as_deref(), issuer.1),
        ) {
            (Some(certificate), Some(issuer)) => Some(MutualTls { certificate, issuer }),
            (None, None) => None,
            (Some(given), None) | (None, Some(given)) => {
                let fix = format!("Set both {} and {}, or neither.", certificate.1, issuer.1);
                let cause = "A certificate and the CA that it is checked against only work together.";
                findings.push(Finding::error("IncompleteTls", given.field, cause, fix));
                None
            }
        };
    let mut tls = Tls {
        server: SecretRef::new(given.server_secret.as_deref(), "spec.security.tls.serverSecret"),
        server_issuer: SecretRef::new(
            given.server_trusted_ca_secret.as_deref(),
            "spec.security.tls.serverTrustedCASecret",
        ),
        clients: pair(
            (given.client_secret, "spec.security.tls.clientSecret"),
            (given.client_trusted_ca_secret, "spec.security.tls.clientTrustedCASecret"),
        ),
        peers: pair(
            (given.peer_secret, "spec.security.tls.peerSecret"),
            (given.peer_trusted_ca_secret, "spec.security.tls.peerTrustedCASecret"),
        ),
    };
    if tls.server.is_none() {
        for unused in [tls.clients.take().map(|clients| clients.certificate), tls.server_issuer.take()]
            .into_iter()
            .flatten()
        {
            let cause = "Without a server certificate, clients connect in plain text and nobody is checked.";
            findings.push(Finding::warning(
                "NoEffect",
                unused.field,
                cause,
                "Set spec.security.tls.serverSecret.",
            ));
        }
    }
    tls
}

fn auth(spec: &EtcdClusterSpec, tls: &Tls, findings: &mut Vec<Finding>) -> Auth {
    if spec.security.as_ref().and_then(|security| security.enable_auth) != Some(true) {
        return Auth::Off;
    }
    if tls.clients.is_none() {
        findings.push(Finding::error(
            "AuthNeedsTls",
            "spec.security.enableAuth",
            "`root` has no password and is known by its certificate, so nobody could log in.",
            "Set serverSecret, clientSecret and clientTrustedCASecret under spec.security.tls.",
        ));
    }
    Auth::Certificate
}

/// The headless Service, then the clients'.
fn services(cluster: &str, spec: &EtcdClusterSpec, findings: &mut Vec<Finding>) -> (Service, Service) {
    let mut service = |usual: String, metadata: Option<TemplateMetadata>, spec: Value, field: &str| {
        let TemplateMetadata { name, labels, annotations } = metadata.unwrap_or_default();
        let name = name.filter(|name| !name.is_empty());
        if name.as_ref().is_some_and(|name| !checks::is_service_name(name)) {
            let fix = "Use at most 63 lower-case letters, digits and dashes, starting with a letter.";
            findings.push(Finding::error("InvalidName", field, "A Service cannot have this name.", fix));
        }
        Service {
            name: name.unwrap_or(usual),
            overlay: json!({"metadata": Metadata { labels, annotations }, "spec": spec}),
        }
    };
    let headless_field = "spec.headlessServiceTemplate.metadata.name";
    let headless_metadata = spec.headless_service_template.clone().and_then(|template| template.metadata);
    let headless = service(format!("{cluster}-headless"), headless_metadata, Value::Null, headless_field);
    let given = spec.service_template.clone().unwrap_or_default();
    let client_spec = given.spec.map_or(Value::Null, Value::from);
    let client = service(cluster.into(), given.metadata, client_spec, "spec.serviceTemplate.metadata.name");
    if headless.name == client.name {
        let cause = format!("Both Services would be named {}.", client.name);
        findings.push(Finding::error("InvalidName", headless_field, cause, "Give them different names."));
    }
    (headless, client)
}

fn budget(spec: &EtcdClusterSpec, size: usize, findings: &mut Vec<Finding>) -> Budget {
    let template = spec.pod_disruption_budget_template.clone().unwrap_or_default();
    let TemplateMetadata { name, labels, annotations } = template.metadata.unwrap_or_default();
    if name.is_some_and(|name| !name.is_empty()) {
        let field = "spec.podDisruptionBudgetTemplate.metadata.name";
        findings.push(Finding::warning(
            "NoEffect",
            field,
            "The budget is named after the cluster.",
            "Remove it.",
        ));
    }
    let given = template.spec.unwrap_or_default();
    let mut limits = [("minAvailable", given.min_available), ("maxUnavailable", given.max_unavailable)]
        .into_iter()
        .filter_map(|(key, limit)| Some((key, Value::from(limit?))));
    let limit = limits.next();
    if limits.next().is_some() {
        let cause = "A budget cannot have both minAvailable and maxUnavailable.";
        findings.push(Finding::error(
            "InvalidBudget",
            "spec.podDisruptionBudgetTemplate.spec",
            cause,
            "Remove one.",
        ));
    }
    findings
        .extend(limit.as_ref().filter(|_| size > 0).and_then(|(key, limit)| check_budget(key, limit, size)));
    Budget { metadata: Metadata { labels, annotations }, limit }
}

fn check_budget(key: &str, limit: &Value, size: usize) -> Option<Finding> {
    let field = format!("spec.podDisruptionBudgetTemplate.spec.{key}");
    let members = match limit {
        Value::String(text) => (text.strip_suffix('%').and_then(|percent| percent.parse::<u8>().ok()))
            .map(|percent| (usize::from(percent) * size).div_ceil(100)),
        number => number.as_u64().and_then(|count| count.try_into().ok()),
    };
    let Some(members) = members.filter(|members| *members <= size) else {
        let cause = format!("{limit} is not a share of {size} members.");
        let fix = format!("Give a number from 0 to {size}, or a percentage.");
        return Some(Finding::error("InvalidBudget", field, cause, fix));
    };
    let left = if key == "minAvailable" { members } else { size - members };
    (left < quorum(size)).then(|| {
        let cause = format!("Evictions may leave {left} of {size} members, and etcd needs {}.", quorum(size));
        Finding::warning("BudgetBelowQuorum", field, cause, "Remove it, and the budget protects the quorum.")
    })
}
