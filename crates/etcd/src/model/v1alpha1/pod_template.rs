//! Takes apart `podTemplate`: what says how etcd is run, and the overlay that remains.

use ballast_control::pod;
use ballast_core_api::{Finding, Metadata};
use ballast_etcd_api::v1alpha1::{PodTemplate, TemplateMetadata};
use k8s_openapi::api::core::v1::PodSpec;
use serde_json::{Value, json};

use super::{DEFAULT_IMAGE, check_flag};
use crate::model::Storage;

const ETCD: &str = "spec.podTemplate.spec.containers[etcd]";

pub struct Lowered {
    pub image: String,
    pub program: String,
    pub args: Vec<String>,
    /// The flags that the user sets through `ETCD_*` variables.
    pub configured: Vec<String>,
    pub overlay: Value,
}

pub fn lower(template: Option<&PodTemplate>, storage: &Storage, findings: &mut Vec<Finding>) -> Lowered {
    let PodTemplate { metadata, spec } = template.cloned().unwrap_or_default();
    let TemplateMetadata { name, labels, annotations } = metadata.unwrap_or_default();
    if name.is_some_and(|name| !name.is_empty()) {
        let field = "spec.podTemplate.metadata.name";
        findings.push(Finding::warning("NoEffect", field, "Pods are named after the cluster.", "Remove it."));
    }
    let mut spec = json!(spec.unwrap_or_default());
    if let Some(malformed) = check_form(&spec) {
        findings.push(malformed);
        spec = json!({});
    }
    if entries(&spec["volumes"]).any(|volume| volume["name"] == storage.volume_name()) {
        let field = format!("spec.podTemplate.spec.volumes[{}]", storage.volume_name());
        let cause = "It would take the place of the volume that holds the data.";
        findings.push(Finding::error("Reserved", field, cause, "Rename it, or use spec.storage."));
    }

    let etcd = take_launch_settings(&mut spec);
    let command = strings(&etcd["command"]);
    if command.len() > 1 {
        let cause = "Ballast must give etcd its flags, so this can only be the path of the binary.";
        findings.push(Finding::error(
            "Reserved",
            format!("{ETCD}.command"),
            cause,
            "Move flags to spec.options.",
        ));
    }
    let args = strings(&etcd["args"]);
    for arg in args.iter().filter(|arg| arg.starts_with('-')) {
        let (flag, value) = arg.split_once('=').unwrap_or((arg, ""));
        findings.extend(check_flag(flag.trim_start_matches('-'), value, &format!("{ETCD}.args")));
    }
    let mut configured = Vec::new();
    for name in entries(&etcd["env"]).filter_map(|variable| variable["name"].as_str()) {
        let Some(flag) = name.strip_prefix("ETCD_").map(|flag| flag.to_lowercase().replace('_', "-")) else {
            continue;
        };
        findings.extend(check_flag(&flag, "", &format!("{ETCD}.env[{name}]")));
        configured.push(flag);
    }
    Lowered {
        image: etcd["image"].as_str().filter(|image| !image.is_empty()).unwrap_or(DEFAULT_IMAGE).into(),
        program: command.into_iter().next().unwrap_or_else(|| "etcd".into()),
        args,
        configured,
        overlay: json!({"metadata": Metadata { labels, annotations }, "spec": without_imageless(spec, findings)}),
    }
}

/// The field has no schema, so the API server has checked nothing.
fn check_form(spec: &Value) -> Option<Finding> {
    let mut spec = spec.clone();
    quote_quantities(&mut spec, false);
    let error = serde_path_to_error::deserialize::<_, PodSpec>(&spec).err()?;
    let field = format!("spec.podTemplate.spec.{}", error.path());
    Some(Finding::error(
        "Malformed",
        field,
        format!("It cannot be read: {}.", error.inner()),
        "Write it as in a pod.",
    ))
}

/// Kubernetes takes a number for a quantity, and its Rust bindings do not.
fn quote_quantities(value: &mut Value, is_quantity: bool) {
    match value {
        Value::Number(number) if is_quantity => *value = json!(number.to_string()),
        Value::Array(entries) => entries.iter_mut().for_each(|entry| quote_quantities(entry, false)),
        Value::Object(map) => {
            for (key, value) in map {
                let named =
                    ["limits", "requests", "overhead", "sizeLimit", "divisor"].contains(&key.as_str());
                quote_quantities(value, is_quantity || named);
            }
        }
        _ => {}
    }
}

/// Returns the container `etcd` as it was given, and leaves it without what the model holds apart.
fn take_launch_settings(spec: &mut Value) -> Value {
    let mut containers = spec.get_mut("containers").and_then(Value::as_array_mut).into_iter().flatten();
    let Some(Value::Object(etcd)) = containers.find(|container| container["name"] == "etcd") else {
        return Value::Null;
    };
    let given = json!(etcd);
    etcd.retain(|key, _| !["image", "command", "args"].contains(&key.as_str()));
    given
}

/// Sets aside the container `etcd`, whose image the model supplies, while the others are judged.
fn without_imageless(spec: Value, findings: &mut Vec<Finding>) -> Value {
    let etcd = entries(&spec["containers"]).find(|container| container["name"] == "etcd").cloned();
    let mut template = json!({});
    template["spec"] = spec;
    for name in pod::drop_imageless(&mut template).into_iter().filter(|name| name != "etcd") {
        findings.push(Finding::warning(
            "NoEffect",
            format!("spec.podTemplate.spec.containers[{name}]"),
            "It has no image, and only the container named `etcd` can be changed.",
            "Rename it, give it an image, or remove it.",
        ));
    }
    if let (Some(etcd), Some(Value::Array(containers))) = (etcd, template["spec"].get_mut("containers")) {
        containers.insert(0, etcd);
    }
    template["spec"].take()
}

fn entries(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn strings(list: &Value) -> Vec<String> {
    entries(list).filter_map(Value::as_str).map(String::from).collect()
}
