//! The parts of a cluster that Ballast refuses by name, or accepts without acting on them.

use ballast_cassandra_api::{K8ssandraCluster, SecretsProvider};
use ballast_core_api::Finding;
use serde_json::{Value, json};

use super::lower::Origin;
use crate::findings::{no_effect, not_supported};

const NO_STARGATE: &str = "Stargate is not deployed";

pub(super) fn cluster(resource: &K8ssandraCluster) -> Vec<Finding> {
    let spec = &resource.spec;
    let mut findings =
        Vec::from_iter(spec.stargate.as_ref().map(|_| no_effect("spec.stargate", NO_STARGATE)));
    findings.extend(spec.reaper.iter().flat_map(super::reaper::review));

    if spec.secrets_provider == SecretsProvider::External {
        let fix = "Use internal, and name your own Secret in cassandra.superuserSecretRef.";
        findings.push(not_supported("spec.secretsProvider", "credentials that are injected into pods", fix));
    }
    if !spec.external_datacenters.is_empty() {
        let fix = "Remove them to found a ring here.";
        findings.push(not_supported("spec.externalDatacenters", "joining a ring that runs elsewhere", fix));
    }
    findings
}

/// `merged` is the datacenter's settings laid over the cluster's.
pub(super) fn datacenter(merged: &Value, origin: &Origin, (namespace, home): (&str, &str)) -> Vec<Finding> {
    let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(String::from);
    let mut findings = Vec::new();
    if let Some(context) = text(&merged["k8sContext"]) {
        let what = format!("other Kubernetes contexts, such as {context}");
        findings.push(not_supported(
            origin.path("k8sContext"),
            &what,
            "Remove it to run the datacenter here.",
        ));
    }
    if text(&merged["metadata"]["namespace"]).as_deref().unwrap_or(namespace) != home {
        let (what, fix) = ("datacenters in more than one namespace", format!("Put all of them in {home}."));
        findings.push(not_supported(origin.path("metadata.namespace"), what, &fix));
    }
    let yaml = &merged["config"]["cassandraYaml"];
    let internode =
        text(&yaml["server_encryption_options"]["internode_encryption"]).is_some_and(|scope| scope != "none");
    let to_clients = yaml["client_encryption_options"]["enabled"] == true;
    for (stores, used) in [("serverEncryptionStores", internode), ("clientEncryptionStores", to_clients)] {
        match (merged[stores].is_object(), used) {
            (true, true) => {
                let fix = "Remove it, mount the stores through extraVolumes, and give their paths in cassandraYaml.";
                findings.push(not_supported(origin.path(stores), "mounting encryption stores", fix));
            }
            (true, false) => findings
                .push(no_effect(origin.path(stores), "cassandraYaml does not turn that encryption on")),
            (false, _) => {}
        }
    }

    let inert = [
        ("stargate", NO_STARGATE),
        ("telemetry", "no metrics are served or shipped"),
        ("mgmtAPIHeap", "the pods run no second JVM"),
        ("rebuild", "a new datacenter gets only the system keyspaces, so run a rebuild task for yours"),
        ("perNodeConfigInitContainerImage", "Ballast's agent writes the configuration"),
        ("jmxInitContainerImage", "JMX is open to the pod alone, and needs no credentials"),
    ];
    // The schema fills in the image that upstream would use.
    let unset = [Value::Null, json!(""), json!("mikefarah/yq:4")];
    let set = inert.into_iter().filter(|(setting, _)| !unset.contains(&merged[setting]));
    findings.extend(set.map(|(setting, why)| no_effect(origin.path(setting), why)));
    findings
}
