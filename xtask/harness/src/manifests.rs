//! Manifests as JSON, ready to be edited and applied.

use std::path::Path;

use anyhow::{Context, Result};
use ballast_control::Object;
use ballast_corpus::shared;
use ballast_sandbox::files::checkout;
use serde_json::Value;

use crate::kind::Kind;

/// The objects of a reported manifest, by file name; `None` as for [`shared`].
pub fn seed(file: &str) -> Result<Option<Vec<Value>>> {
    shared("corpus/seeds").map(|seeds| read(&seeds.join(file))).transpose()
}

/// The objects of a file in `examples/`.
pub fn example(file: &str) -> Result<Vec<Value>> {
    read(&checkout().join("examples").join(file))
}

pub fn read(path: &Path) -> Result<Vec<Value>> {
    ballast::yaml::read_file(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn parse(yaml: &str) -> Result<Vec<Value>> {
    ballast::yaml::read(yaml.as_bytes())
}

/// `body` is the rest of the object.
pub fn object(kind: Kind, name: &str, body: Value) -> Value {
    Object::new(kind, "", name, body).body
}

pub fn secret(name: &str, entries: &[(&str, &str)]) -> Value {
    ballast_control::secret::object("", name, entries).body
}

pub fn is_a(object: &Value, kind: Kind) -> bool {
    object["apiVersion"] == kind.api_version && object["kind"] == kind.name
}

/// The first object of a kind.
pub fn find(objects: &mut [Value], kind: Kind) -> Result<&mut Value> {
    objects
        .iter_mut()
        .find(|object| is_a(object, kind))
        .with_context(|| format!("no {} among them", kind.name))
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}
