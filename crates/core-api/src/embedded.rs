//! Parts of a resource that stay JSON.

use std::{borrow::Cow, fmt, marker::PhantomData, ops::Deref};

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Quantity, crd::children};

/// A value of Kubernetes' own type `T`: validated by `T`'s schema, but held as JSON, which is how
/// overlays are merged.
#[derive(Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Core<T> {
    json: Value,
    #[serde(skip)]
    schema: PhantomData<fn() -> T>,
}

impl<T> From<Value> for Core<T> {
    fn from(json: Value) -> Self {
        Self { json, schema: PhantomData }
    }
}

impl<T> From<Core<T>> for Value {
    fn from(core: Core<T>) -> Self {
        core.json
    }
}

impl<T> Deref for Core<T> {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.json
    }
}

impl<T> Default for Core<T> {
    fn default() -> Self {
        json!({}).into()
    }
}

impl<T> Clone for Core<T> {
    fn clone(&self) -> Self {
        self.json.clone().into()
    }
}

impl<T> PartialEq for Core<T> {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

impl<T> fmt::Debug for Core<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.json, f)
    }
}

impl<T: JsonSchema> JsonSchema for Core<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        // A generator of its own leaves references in place, and they tell the types apart.
        let mut generator = SchemaSettings::draft2020_12().into_generator();
        let mut schema = generator.subschema_for::<T>().to_value();
        expand(&mut schema, generator.definitions());
        schema.try_into().expect("a schema is an object")
    }
}

/// Inlines references, and drops Kubernetes' descriptions, which would outgrow a CRD's size limit.
fn expand(schema: &mut Value, definitions: &Map<String, Value>) {
    if let Some(name) = schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()) {
        *schema = embeddable(name, definitions[name].clone());
    }
    if let Some(keywords) = schema.as_object_mut() {
        keywords.remove("description");
    }
    for child in children(schema) {
        expand(child, definitions);
    }
}

/// Adapts the schema of a built-in type to life inside a custom resource.
fn embeddable(name: &str, mut schema: Value) -> Value {
    let name = name.rsplit('.').next().unwrap_or(name);
    match name {
        "Quantity" => return Quantity::schema().to_value(),
        "ObjectMeta" => {
            let kept = ["name", "namespace", "labels", "annotations", "finalizers", "creationTimestamp"];
            if let Some(fields) = schema["properties"].as_object_mut() {
                fields.retain(|field, _| kept.contains(&field.as_str()));
            }
        }
        // An overlay need not repeat what the operator supplies.
        "PodSpec" => make_optional(&mut schema, "containers"),
        "PersistentVolumeClaim" => make_optional(&mut schema, "metadata"),
        _ => {}
    }
    for (field, default) in defaults(name) {
        schema["properties"][field]["default"] = default;
        make_optional(&mut schema, field);
    }
    schema
}

/// The defaults that Kubernetes declares and the bindings omit. Resources stored under upstream's CRDs
/// hold them, so without them an unchanged manifest, applied again, would count as an edit.
fn defaults(name: &str) -> Vec<(&'static str, Value)> {
    match name {
        "LocalObjectReference"
        | "ConfigMapEnvSource"
        | "ConfigMapKeySelector"
        | "ConfigMapProjection"
        | "ConfigMapVolumeSource"
        | "SecretEnvSource"
        | "SecretKeySelector"
        | "SecretProjection" => vec![("name", json!(""))],
        "ContainerPort" | "ServicePort" => vec![("protocol", json!("TCP"))],
        "FileKeySelector" => vec![("optional", json!(false))],
        "GRPCAction" => vec![("service", json!(""))],
        "AzureDiskVolumeSource" => vec![("fsType", json!("ext4")), ("readOnly", json!(false))],
        "ISCSIVolumeSource" => vec![("iscsiInterface", json!("default"))],
        "RBDVolumeSource" => {
            vec![("keyring", json!("/etc/ceph/keyring")), ("pool", json!("rbd")), ("user", json!("admin"))]
        }
        "ScaleIOVolumeSource" => vec![("fsType", json!("xfs")), ("storageMode", json!("ThinProvisioned"))],
        _ => Vec::new(),
    }
}

fn make_optional(schema: &mut Value, field: &str) {
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| name != field);
    }
}

/// An object with any fields, all of which the API server keeps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct FreeForm(#[schemars(schema_with = "any_object")] pub Map<String, Value>);

fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}

impl Deref for FreeForm {
    type Target = Map<String, Value>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
