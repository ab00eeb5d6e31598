//! Other people's manifests, and what it means to lose none of their fields.

use std::sync::LazyLock;

use ballast::{systems, yaml};
use serde_json::Value;

pub static CRDS: LazyLock<Vec<Value>> = LazyLock::new(|| systems::crds(&systems::all()));

/// A custom resource, and the file that it came from.
pub type Sample = (String, Value);

/// Every resource that upstream's CRDs accept.
pub fn valid() -> Option<Vec<Sample>> {
    let samples = read(&["corpus/upstream", "corpus/wild/valid", "corpus/seeds"])?;
    assert!(samples.len() > 150, "the corpus has only {} resources", samples.len());
    Some(samples)
}

/// Resources as upstream's operators left them, status included.
pub fn recorded() -> Option<Vec<Sample>> {
    let samples = read(&[
        "adoption/cassandra/live.yaml",
        "adoption/etcd-v1alpha1/live.yaml",
        "adoption/etcd-v1alpha2/live.yaml",
        "adoption/minio/live.yaml",
    ])?;
    assert!(samples.len() >= 4 && samples.iter().all(|(_, resource)| resource["status"].is_object()));
    Some(samples)
}

/// The custom resources in these files and folders of `../shared`, if that exists.
pub fn read(paths: &[&str]) -> Option<Vec<Sample>> {
    let mut samples = Vec::new();
    for file in ballast_corpus::yaml_files(paths)? {
        let name = file.display().to_string();
        let objects = yaml::read_file(&file).unwrap_or_else(|error| panic!("{name}: {error}"));
        samples.extend(objects.into_iter().filter(is_custom).map(|resource| (name.clone(), resource)));
    }
    Some(samples)
}

/// Judged without our CRDs, so that a kind that we forgot fails instead of being passed over.
fn is_custom(object: &Value) -> bool {
    let group = object["apiVersion"].as_str().and_then(|version| version.split_once('/'));
    group.is_some_and(|(group, _)| group.contains('.') && !group.ends_with(".k8s.io"))
}

/// The paths whose values `after` lacks or has changed. It may add defaults and omit empty collections.
pub fn lost(before: &Value, after: &Value, path: &str) -> Vec<String> {
    match (before, after) {
        (Value::Object(fields), Value::Object(_) | Value::Null) => fields
            .iter()
            .flat_map(|(key, value)| lost(value, &after[key], &format!("{path}.{key}")))
            .collect(),
        (Value::Array(items), Value::Array(kept)) if items.len() == kept.len() => {
            let pairs = items.iter().zip(kept).enumerate();
            pairs.flat_map(|(index, (item, kept))| lost(item, kept, &format!("{path}[{index}]"))).collect()
        }
        (Value::Array(items), Value::Null) if items.is_empty() => Vec::new(),
        // The API server writes 1.0 as 1.
        (Value::Number(_), Value::Number(_)) if before.is_f64() && before.as_f64() == after.as_f64() => {
            Vec::new()
        }
        _ if before == after => Vec::new(),
        _ => vec![format!("{path}: {before} became {after}")],
    }
}

#[test]
fn a_missing_or_changed_value_counts_as_lost() {
    use serde_json::json;

    let before = json!({"kept": 1, "off": false, "none": [], "list": [{"a": "x"}], "short": [1, 2]});
    let after = json!({"kept": 1, "added": 2, "list": [{"a": "y"}], "short": [1]});
    let mut lost = lost(&before, &after, "");
    lost.sort();
    assert_eq!(
        lost,
        [r#".list[0].a: "x" became "y""#, ".off: false became null", ".short: [1,2] became [1]"]
    );
}
