//! The parts of a cluster that Ballast accepts without acting on them.

use ballast_core_api::Finding;
use serde_json::{Value, json};

use super::lower::Origin;
use crate::findings::no_effect;

/// `merged` is a datacenter's settings laid over the cluster's.
pub(super) fn inert(merged: &Value, origin: &Origin) -> Vec<Finding> {
    let inert = [
        ("mgmtAPIHeap", "the pods run no second JVM"),
        ("perNodeConfigInitContainerImage", "Ballast's agent writes the configuration"),
        ("jmxInitContainerImage", "JMX is open to the pod alone, and needs no credentials"),
    ];
    // The schema fills in the image that upstream would use.
    let unset = [Value::Null, json!(""), json!("mikefarah/yq:4")];
    let set = inert.into_iter().filter(|(setting, _)| !unset.contains(&merged[setting]));
    set.map(|(setting, why)| no_effect(origin.path(setting), why)).collect()
}
