//! From Rust types to CRDs.
//!
//! Every kind turns off kube's own schema, which marks each optional field nullable. The API server
//! would then store a manifest's nulls instead of dropping them.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    CustomResourceExt,
    core::object::{HasSpec, HasStatus},
};
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

/// A CRD that is yet to be made. A large one takes milliseconds, which a check of another kind should not pay.
#[derive(Clone, Copy)]
pub struct Definition {
    /// Such as `tenants.minio.min.io`.
    pub name: fn() -> &'static str,
    /// As JSON, which takes half the time of the typed form.
    pub build: fn() -> Value,
}

impl Definition {
    /// That of the kind `K`, with its whole schema.
    pub const fn of<K>() -> Self
    where
        K: CustomResourceExt + HasSpec<Spec: JsonSchema> + HasStatus<Status: JsonSchema>,
    {
        let build =
            || assemble(&K::crd(), structural(K::Spec::json_schema), structural(K::Status::json_schema));
        Self { name: K::crd_name, build }
    }

    /// With only the keywords that the API server knows.
    pub fn typed(&self) -> CustomResourceDefinition {
        serde_json::from_value((self.build)()).expect("the wire types have structural schemas")
    }
}

fn assemble(crd: &CustomResourceDefinition, spec: Value, status: Value) -> Value {
    let (mut crd, text) = (json!(crd), json!({"type": "string"}));
    let root = &mut crd["spec"]["versions"][0]["schema"];
    *root = json!({"openAPIV3Schema": {
        "type": "object",
        "description": spec["description"],
        "properties": {"apiVersion": text, "kind": text, "metadata": {"type": "object"}},
    }});
    // The macro would copy them.
    let fields = &mut root["openAPIV3Schema"]["properties"];
    (fields["spec"], fields["status"]) = (spec, status);
    crd
}

/// Adds a field of type `T` beside `spec`.
pub fn add_root_field<T: JsonSchema>(crd: &mut Value, name: &str) {
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][name] = structural(T::json_schema);
}

/// A CEL rule, for `#[schemars(transform = rule(...))]`.
pub fn rule(rule: &'static str, message: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| {
        let rules = schema.ensure_object().entry("x-kubernetes-validations").or_insert(json!([]));
        if let Value::Array(rules) = rules {
            rules.push(json!({ "rule": rule, "message": message }));
        }
    }
}

fn structural(describe: fn(&mut SchemaGenerator) -> Schema) -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = describe(&mut settings.into_generator()).to_value();
    tidy(&mut schema);
    schema
}

/// Removes the null that `Option` allows, and the line breaks of doc comments.
fn tidy(schema: &mut Value) {
    if let Some(Value::Array(types)) = schema.get("type") {
        schema["type"] = types[0].clone();
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
    children(schema).into_iter().for_each(tidy);
}

/// The schemas of an object's fields, a map's values or a list's items.
pub(crate) fn children(schema: &mut Value) -> Vec<&mut Value> {
    let mut children = Vec::new();
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => children.extend(fields.values_mut()),
            ("items" | "additionalProperties", value) => children.push(value),
            _ => {}
        }
    }
    children
}
