//! Manifests for earlier releases of upstream's operators. A converted one means what the old one meant.

use ballast_control::merge;
use serde_json::{Value, json};

use crate::rules::{Rules, text};

pub(super) fn modernise(manifest: &mut Value, rules: &Rules, notes: &mut Vec<String>) {
    if rules.controller(manifest).is_none() || !manifest["spec"].is_object() {
        return;
    }
    let name = format!("{}/{}", text(&manifest["kind"]), text(&manifest["metadata"]["name"]));
    let mut left_out = |field: &str, why: &str| notes.push(format!("{name}: {field} is left out. {why}"));
    if manifest["kind"] == "Tenant" {
        tenant(manifest, &mut left_out);
    } else if manifest["apiVersion"] == "etcd.aenix.io/v1alpha1" && manifest["kind"] == "EtcdCluster" {
        merge::overlay(&mut manifest["spec"], &json!({"storage": {}}));
    }
    // It never had an effect. Moving it to where it belongs could change where a cluster keeps its data.
    for unknown in
        rules.admit(&mut manifest.clone(), "default").iter().filter(|finding| finding.code == "UnknownField")
    {
        let pointer = format!("/{}", unknown.field.replace(']', "").replace(['.', '['], "/"));
        if manifest.pointer_mut(&pointer).map(Value::take).is_some() {
            left_out(
                &unknown.field,
                &format!("There is no such field. {}", unknown.fix.trim_end_matches("Remove it.")),
            );
        }
    }
}

fn tenant(manifest: &mut Value, left_out: &mut impl FnMut(&str, &str)) {
    let is_v1 = std::mem::replace(&mut manifest["apiVersion"], json!("minio.min.io/v2")) == "minio.min.io/v1";
    let spec = &mut manifest["spec"];
    if is_v1 {
        spec["pools"] = spec["zones"].take();
    }
    for (index, pool) in
        spec["pools"].as_array_mut().into_iter().flatten().enumerate().filter(|(_, pool)| pool.is_object())
    {
        // These are the names that its StatefulSet and its claims already have.
        if text(&pool["name"]).is_empty() {
            pool["name"] = json!(format!("{}-{index}", if is_v1 { "zone" } else { "ss" }));
        }
        if pool["reclaimStorage"].take() == true {
            left_out(&format!("spec.pools[{index}].reclaimStorage"), "Claims always outlive their tenant.");
        }
    }
    let credentials = spec["credsSecret"].take();
    if let Some(secret) = credentials["name"].as_str().filter(|name| !name.is_empty()) {
        if text(&spec["configuration"]["name"]).is_empty() {
            let from = |name, key| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}});
            let root = [from("MINIO_ROOT_USER", "accesskey"), from("MINIO_ROOT_PASSWORD", "secretkey")];
            spec["env"] =
                root.into_iter().chain(spec["env"].as_array().cloned().unwrap_or_default()).collect();
        } else {
            left_out("spec.credsSecret", "See that spec.configuration sets the root credentials.");
        }
    }
    if spec["s3"].take()["bucketDNS"] == true {
        merge::overlay(spec, &json!({"features": {"bucketDNS": true}}));
    }
    if spec["prometheusOperator"].is_object() {
        spec["prometheusOperator"] = json!(true);
    }
    for field in ["console", "log", "prometheus"].into_iter().filter(|field| !spec[field].take().is_null()) {
        left_out(&format!("spec.{field}"), "MinIO's operator dropped what it described.");
    }
    merge::drop_nulls(manifest);
}
