//! Whether the nodes have a place for every pod: by labels, taints, room and the rule of one to a node.

use ballast_control::{
    Object,
    diagnosis::Fields,
    kind,
    live::{Meta, Pod},
    quantity,
};
use ballast_core_api::Finding;
use serde::Deserialize;
use serde_json::Value;

use crate::rules::text;

const RESOURCES: [&str; 2] = ["cpu", "memory"];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Node {
    metadata: Meta,
    spec: Value,
    status: Value,
}

struct Slot<'a> {
    node: &'a Node,
    free: [i128; 2],
    taken: bool,
}

/// What a node must pass, the fields that ask for it, and how to end "no node ...".
type Test<'a> = (&'a dyn Fn(&Slot) -> bool, &'a [&'a str], &'a str);

/// A warning, since an autoscaler may add what is missing.
pub(super) fn check<'a>(
    objects: &[Object],
    nodes: &'a [Node],
    running: &[Pod],
    fields: &Fields,
) -> Option<Finding> {
    let pods: Vec<_> = objects.iter().flat_map(pods_of).collect();
    let is_replaced = |pod: &&Pod| {
        pod.metadata.namespace == objects[0].namespace() && pods.iter().any(|(name, _)| name == pod.name())
    };
    let slot = |node: &'a Node| {
        let Node { metadata, status, .. } = node;
        let others = running.iter().filter(|pod| pod.spec["nodeName"] == metadata.name && !is_replaced(pod));
        let used = |name| others.clone().map(|pod| requested(&pod.spec, name)).sum::<i128>();
        Slot {
            node,
            free: RESOURCES.map(|name| amount(&status["allocatable"][name]) - used(name)),
            taken: false,
        }
    };
    let mut slots: Vec<_> = nodes.iter().map(slot).collect();
    for (name, spec) in &pods {
        let needs = RESOURCES.map(|resource| requested(spec, resource));
        let mut apart = entries(&spec["affinity"]["podAntiAffinity"][REQUIRED]);
        let wants_own_node = apart.any(|term| term["topologyKey"] == "kubernetes.io/hostname");
        let tests: [Test; 4] = [
            (
                &|slot| is_selected(spec, slot.node),
                &["nodeSelector", "nodeAffinityLabels", "nodeAffinity"],
                "has the labels that it asks for",
            ),
            (
                &|slot| is_tolerated(spec, slot.node),
                &["tolerations"],
                "with those labels is free of taints that it does not tolerate",
            ),
            (
                &|slot| !(wants_own_node && slot.taken),
                &["size", "replicas", "servers"],
                "is left, since each member needs its own",
            ),
            (
                &|slot| slot.free.iter().zip(needs).all(|(free, need)| *free >= need),
                &["resources"],
                "that suits has the CPU and memory that it requests",
            ),
        ];
        let mut fitting: Vec<_> = slots.iter_mut().collect();
        for (test, keys, lack) in tests {
            fitting.retain(|slot| test(slot));
            if fitting.is_empty() {
                let cause = format!("Pod {name} would not be scheduled: no node {lack}.");
                return Some(Finding::warning(
                    "Unschedulable",
                    fields.named(keys),
                    cause,
                    "Change that, or add a node.",
                ));
            }
        }
        let slot = fitting.into_iter().max_by_key(|slot| slot.free[1])?;
        (slot.free, slot.taken) = ([slot.free[0] - needs[0], slot.free[1] - needs[1]], true);
    }
    None
}

fn pods_of(object: &Object) -> Vec<(String, &Value)> {
    let spec = &object.body["spec"];
    match object.kind {
        kind::POD => vec![(object.name().into(), spec)],
        kind::STATEFUL_SET => {
            let ordinals = 0..spec["replicas"].as_u64().unwrap_or_default();
            ordinals
                .map(|ordinal| (format!("{}-{ordinal}", object.name()), &spec["template"]["spec"]))
                .collect()
        }
        _ => Vec::new(),
    }
}

fn is_selected(pod: &Value, node: &Node) -> bool {
    let mut labels = pod["nodeSelector"].as_object().into_iter().flatten();
    let terms = &pod["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"];
    let meets = |term: &Value| {
        entries(&term["matchExpressions"]).all(|expression| node.metadata.satisfies(expression))
    };
    labels.all(|(key, value)| node.metadata.label(key) == value.as_str())
        && (terms.is_null() || entries(terms).any(meets))
}

fn is_tolerated(pod: &Value, node: &Node) -> bool {
    let covers = |toleration: &Value, taint: &Value| {
        let agrees = |key: &str| text(&toleration[key]).is_empty() || toleration[key] == taint[key];
        agrees("key")
            && agrees("effect")
            && (toleration["operator"] == "Exists" || text(&toleration["value"]) == text(&taint["value"]))
    };
    let mut hard = entries(&node.spec["taints"]).filter(|taint| taint["effect"] != "PreferNoSchedule");
    hard.all(|taint| entries(&pod["tolerations"]).any(|toleration| covers(toleration, taint)))
}

/// A limit stands in for a missing request.
fn requested(pod: &Value, resource: &str) -> i128 {
    let of = |container: &Value| {
        let resources = &container["resources"];
        amount(resources["requests"].get(resource).unwrap_or(&resources["limits"][resource]))
    };
    entries(&pod["initContainers"]).map(of).fold(entries(&pod["containers"]).map(of).sum(), i128::max)
}

fn amount(quantity: &Value) -> i128 {
    quantity::nanos_of(quantity).and_then(|nanos| nanos.try_into().ok()).unwrap_or_default()
}

fn entries(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_constraint_that_leaves_no_node_is_named() {
        let node = |name, taints| {
            let status = json!({"allocatable": {"cpu": "2", "memory": "4Gi"}});
            json!({"metadata": {"name": name, "labels": {"disk": name}}, "spec": {"taints": taints}, "status": status})
        };
        let nodes =
            json!([node("plain", json!([])), node("fast", json!([{"key": "db", "effect": "NoSchedule"}]))]);
        let nodes: Vec<Node> = serde_json::from_value(nodes).unwrap();
        let wanting = |cpu| json!([{"resources": {"requests": {"cpu": cpu}}}]);
        let neighbour =
            json!({"metadata": {"name": "web"}, "spec": {"nodeName": "plain", "containers": wanting("1")}});
        let running = [serde_json::from_value(neighbour).unwrap()];
        let apart = json!({"podAntiAffinity": {REQUIRED: [{"topologyKey": "kubernetes.io/hostname"}]}});
        let tolerant = json!([{"key": "db", "operator": "Exists"}]);
        for (pod, words) in [
            (json!({"containers": wanting("500m")}), None),
            (
                json!({"containers": wanting("600m")}),
                Some("db-1 would not be scheduled: no node that suits has the CPU"),
            ),
            (json!({"nodeSelector": {"disk": "gold"}}), Some("labels that it asks for")),
            (json!({"nodeSelector": {"disk": "fast"}}), Some("taints")),
            (json!({"affinity": apart}), Some("each member needs its own")),
            (json!({"affinity": apart, "tolerations": tolerant}), None),
        ] {
            let set = Object::new(
                kind::STATEFUL_SET,
                "a",
                "db",
                json!({"spec": {"replicas": 2, "template": {"spec": pod}}}),
            );
            let cause =
                check(&[set], &nodes, &running, &Fields::of(&Value::Null)).map(|finding| finding.cause);
            assert_eq!(cause.is_some(), words.is_some(), "{pod}: {cause:?}");
            assert!(cause.zip(words).is_none_or(|(cause, words)| cause.contains(words)), "{pod}");
        }
    }
}
