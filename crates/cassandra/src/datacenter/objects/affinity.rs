//! Where a rack's pods may run.

use serde_json::{Value, json};

use crate::{
    datacenter::model::{Model, Rack},
    names::{CLUSTER_LABEL, DATACENTER_LABEL, RACK_LABEL},
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// As upstream, the terms of the rack's labels, the pod template and the rack's own affinity add up.
pub(super) fn of(model: &Model, rack: &Rack) -> Value {
    let mut affinity = Value::Null;
    if !rack.node_labels.is_empty() {
        affinity["nodeAffinity"] = rack.node_affinity();
    }
    if !model.pod.share_hosts {
        let any_node = [CLUSTER_LABEL, DATACENTER_LABEL, RACK_LABEL]
            .map(|key| json!({"key": key, "operator": "Exists"}));
        affinity["podAntiAffinity"][REQUIRED] = json!([{"labelSelector": {"matchExpressions": any_node}, "topologyKey": "kubernetes.io/hostname"}]);
    }
    add(&mut affinity, &model.pod.overlay["spec"]["affinity"]);
    add(&mut affinity, &rack.affinity);
    affinity
}

fn add(sum: &mut Value, more: &Value) {
    match (sum, more) {
        (_, Value::Null) => {}
        (Value::Array(terms), Value::Array(more)) => terms.extend(more.iter().cloned()),
        (sum @ Value::Object(_), Value::Object(more)) => {
            more.iter().for_each(|(key, more)| add(&mut sum[key], more));
        }
        (sum, more) => *sum = more.clone(),
    }
}
