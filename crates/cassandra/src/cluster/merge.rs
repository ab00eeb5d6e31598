//! Lays a datacenter's settings over its cluster's, by k8ssandra-operator's rules.

use serde_json::Value;

/// Maps merge, and the datacenter's value wins unless it is empty. Lists whose entries have an identity merge by
/// it, and other lists are replaced.
pub(super) fn merge(cluster: &mut Value, datacenter: &Value) {
    merge_field("", cluster, datacenter);
}

fn merge_field(field: &str, base: &mut Value, over: &Value) {
    match (base, over) {
        (_, Value::Null) => {}
        (_, Value::String(text)) if text.is_empty() => {}
        (_, Value::Array(entries)) if entries.is_empty() => {}
        (Value::Object(base), Value::Object(over)) if !["valueFrom", "volumeSource"].contains(&field) => {
            for (key, value) in over {
                match base.get_mut(key) {
                    Some(slot) => merge_field(key, slot, value),
                    None => drop(base.insert(key.clone(), value.clone())),
                }
            }
        }
        (Value::Array(entries), Value::Array(changes)) if let Some(identity) = identity(field) => {
            for change in changes {
                match entries.iter_mut().find(|entry| entry[identity] == change[identity]) {
                    // Each of these has one source, and a merge would give it two.
                    Some(entry) if ["env", "volumes"].contains(&field) => *entry = change.clone(),
                    Some(entry) => merge_field("", entry, change),
                    None => entries.push(change.clone()),
                }
            }
        }
        (base, over) => *base = over.clone(),
    }
}

fn identity(list: &str) -> Option<&'static str> {
    match list {
        "containers" | "initContainers" | "env" | "volumes" | "racks" | "additionalVolumes" | "pvcs" => {
            Some("name")
        }
        "volumeMounts" => Some("mountPath"),
        "volumeDevices" => Some("devicePath"),
        "ports" => Some("containerPort"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_datacenter_wins_entry_by_entry() {
        let mut merged = json!({
            "serverImage": "cluster:1",
            "softPodAntiAffinity": true,
            "config": {"cassandraYaml": {"concurrent_reads": 8, "hints": {"a": 1}}},
            "tolerations": [{"key": "cluster"}],
            "racks": [{"name": "r1", "nodeAffinityLabels": {"pool": "db"}}],
            "containers": [{"name": "cassandra", "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "1"}]}],
        });
        let datacenter = json!({
            "serverImage": "",
            "softPodAntiAffinity": false,
            "config": {"cassandraYaml": {"hints": {"b": 2}}},
            "tolerations": [{"key": "own"}],
            "racks": [{"name": "r2"}, {"name": "r1", "nodeAffinityLabels": {"zone": "a"}}],
            "containers": [{"name": "cassandra", "env": [{"name": "B", "valueFrom": {"fieldRef": {}}}]}],
        });
        merge(&mut merged, &datacenter);
        let expected = json!({
            "serverImage": "cluster:1",
            "softPodAntiAffinity": false,
            "config": {"cassandraYaml": {"concurrent_reads": 8, "hints": {"a": 1, "b": 2}}},
            "tolerations": [{"key": "own"}],
            "racks": [{"name": "r1", "nodeAffinityLabels": {"pool": "db", "zone": "a"}}, {"name": "r2"}],
            "containers": [{
                "name": "cassandra",
                "env": [{"name": "A", "value": "1"}, {"name": "B", "valueFrom": {"fieldRef": {}}}],
            }],
        });
        assert_eq!(merged, expected);
    }
}
