//! Laying one piece of Kubernetes JSON over another, and comparing the two.

use serde_json::{Map, Value};

use crate::quantity;

const PROBE_HANDLERS: [&str; 5] = ["exec", "grpc", "httpGet", "sleep", "tcpSocket"];

/// Lays a user's pod template, pod spec, container or Service over ours.
///
/// Maps merge, and a null changes nothing. Containers merge by name. An entry of `env`, `volumes`, `volumeMounts`,
/// `ports` or `imagePullSecrets` replaces its namesake whole, as does a probe's handler, since a merge of two would
/// be invalid. New entries go last. Any other list is replaced.
pub fn overlay(base: &mut Value, over: &Value) {
    match (base, over) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(over)) => overlay_map(base, over),
        (base, over) => *base = over.clone(),
    }
}

fn overlay_map(base: &mut Map<String, Value>, over: &Map<String, Value>) {
    let handler = |key: &str| PROBE_HANDLERS.contains(&key);
    if over.iter().any(|(key, value)| handler(key) && value.is_object()) {
        base.retain(|key, value| !(handler(key) && value.is_object()));
    }
    for (key, value) in over.iter().filter(|(_, value)| !value.is_null()) {
        match (base.entry(key).or_insert(Value::Null), value, identity(key)) {
            (Value::Array(entries), Value::Array(changes), Some(identity)) => {
                for change in changes {
                    let same = |entry: &&mut Value| {
                        identity.iter().any(|id| !change[id].is_null() && entry[id] == change[id])
                    };
                    match entries.iter_mut().find(same) {
                        Some(entry) if key.ends_with("ontainers") => overlay(entry, change),
                        Some(entry) => *entry = change.clone(),
                        None => entries.push(change.clone()),
                    }
                }
            }
            (slot, ..) => overlay(slot, value),
        }
    }
}

/// The fields, any one of which makes two entries of a list the same entry.
fn identity(list: &str) -> Option<&'static [&'static str]> {
    match list {
        "containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets" => Some(&["name"]),
        "volumeMounts" => Some(&["mountPath"]),
        "ports" => Some(&["name", "containerPort", "port"]),
        _ => None,
    }
}

/// Removes every key whose value is null, at any depth.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(entries) => entries.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Whether a live object still has all that was applied. The API server adds defaults, leaves out zero values and
/// respells quantities, and others may add keys and list entries; none of that is a difference.
pub fn contains(live: &Value, applied: &Value) -> bool {
    match (live, applied) {
        (Value::Object(_) | Value::Null, Value::Object(map)) => {
            map.iter().all(|(key, value)| contains(&live[key], value))
        }
        (Value::Array(entries), Value::Array(wanted)) if wanted.iter().all(Value::is_object) => {
            wanted.iter().all(|wanted| entries.iter().any(|entry| contains(entry, wanted)))
        }
        _ if live == applied => true,
        (_, Value::String(text)) if text.is_empty() => true,
        (Value::Null, _) => {
            *applied == false || *applied == 0 || applied.as_array().is_some_and(Vec::is_empty)
        }
        (Value::String(_), _) => {
            quantity::nanos_of(live).is_some_and(|amount| quantity::nanos_of(applied) == Some(amount))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_overlay_never_makes_an_invalid_union() {
        let mut pod = json!({
            "volumes": [{"name": "tmp", "emptyDir": {}}],
            "containers": [{
                "name": "db", "image": "db:1", "args": ["a", "b"],
                "env": [{"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
                "readinessProbe": {"httpGet": {"port": 1}, "periodSeconds": 1},
            }],
        });
        let user = json!({
            "volumes": [{"name": "tmp", "hostPath": {"path": "/scratch"}}],
            "newerThanOurBindings": true,
            "containers": [{"name": "extra", "image": "extra:1"}, {
                "name": "db", "image": null, "args": ["c"],
                "env": [{"name": "IP", "value": "::1"}, {"name": "NEW", "value": "1"}],
                "readinessProbe": {"tcpSocket": {"port": 2}},
            }],
        });
        overlay(&mut pod, &user);
        let expected = json!({
            "volumes": [{"name": "tmp", "hostPath": {"path": "/scratch"}}],
            "newerThanOurBindings": true,
            "containers": [{
                "name": "db", "image": "db:1", "args": ["c"],
                "env": [{"name": "IP", "value": "::1"}, {"name": "NEW", "value": "1"}],
                "readinessProbe": {"tcpSocket": {"port": 2}, "periodSeconds": 1},
            }, {"name": "extra", "image": "extra:1"}],
        });
        assert_eq!(pod, expected);
    }

    #[test]
    fn what_the_api_server_rewrites_is_no_difference() {
        let applied =
            json!({"cpu": "1000m", "n": 2, "off": false, "empty": {}, "list": [{"name": "a"}], "policy": ""});
        let live =
            json!({"cpu": "1", "n": "2", "list": [{"name": "b"}, {"name": "a", "x": 1}], "policy": "Always"});
        assert!(contains(&live, &applied));
    }

    #[test]
    fn a_changed_or_removed_value_is_a_difference() {
        let applied = json!({"replicas": 3, "args": ["a", "b"], "labels": {"k": "v"}});
        assert!(contains(&applied, &applied));
        for (key, changed) in [("replicas", json!(0)), ("args", json!(["b", "a"])), ("labels", Value::Null)] {
            let mut live = applied.clone();
            live[key] = changed;
            assert!(!contains(&live, &applied), "{key}");
        }
    }
}
