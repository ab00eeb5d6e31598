//! The Kubernetes objects of a datacenter.

mod affinity;
mod pod;
mod services;
pub(super) mod telemetry;

use ballast_agent::cassandra::protocol::NODE_CONFIG_KEY;
use ballast_control::{Object, budget, digest, kind, secret};
use ballast_core_api::StringMap;
use serde_json::{Value, json};

pub(super) use self::services::{
    OWN_SLICES, node_port as node_port_service, outside_seeds, own as services, seed as seed_service,
};
use super::{
    applied::{self, Applied, Shape},
    model::{Model, Rack},
};
use crate::names::{RACK_LABEL, label_value};

/// On StatefulSets, so that it outlasts the record.
pub(super) const HERITAGE_ANNOTATION: &str = "ballast.dev/heritage";

pub(super) fn all(model: &Model, applied: &Applied) -> Vec<Object> {
    let mut objects = services(model);
    objects.push(seed_service(model));
    let racks: Vec<_> = (model.racks.iter())
        .map(|rack| applied.racks.get(&rack.stateful_set).cloned().unwrap_or_else(|| new_rack(model, rack)))
        .collect();
    objects.extend(configs(model, &racks));
    objects.extend(model.racks.iter().zip(&racks).map(|(rack, state)| stateful_set(model, rack, state)));
    objects.extend(disruption_budget(model));
    objects.extend(
        node_port_service(model).into_iter().chain(outside_seeds(model)).chain(telemetry::monitor(model)),
    );
    objects
}

pub(super) fn new_rack(model: &Model, rack: &Rack) -> applied::Rack {
    applied::Rack {
        shape: shape(model, rack),
        next: None,
        claims: claim_templates(model, rack),
        replacing: false,
    }
}

pub(super) fn claim_templates(model: &Model, rack: &Rack) -> Value {
    let claims = model.claims().map(|(volume, spec)| {
        let mut metadata = metadata(model, &selector(model, rack));
        metadata["name"] = json!(volume.name);
        json!({"metadata": metadata, "spec": spec})
    });
    claims.collect()
}

pub(super) fn shape(model: &Model, rack: &Rack) -> Shape {
    let mut config = json!(model.node);
    if let Some(vector) = &model.telemetry.vector {
        config[telemetry::VECTOR_KEY] = json!(vector.toml);
    }
    Shape { template: pod::template(model, rack, &config_name(model, &config)), config }
}

/// Secrets rather than ConfigMaps, since `cassandra.yaml` can hold the passwords of keystores.
pub(super) fn configs<'a>(model: &Model, racks: impl IntoIterator<Item = &'a applied::Rack>) -> Vec<Object> {
    let mut secrets = Vec::new();
    for config in racks.into_iter().map(|rack| &rack.shape.config) {
        let vector =
            config[telemetry::VECTOR_KEY].as_str().map(|toml| (telemetry::VECTOR_KEY, toml.to_owned()));
        let entries: Vec<_> = [(NODE_CONFIG_KEY, config.to_string())].into_iter().chain(vector).collect();
        let mut secret = secret::object(&model.namespace, &config_name(model, config), &entries);
        secret.body["immutable"] = json!(true);
        ballast_control::merge::overlay(
            &mut secret.body["metadata"],
            &metadata(model, &model.names.selector()),
        );
        if !secrets.contains(&secret) {
            secrets.push(secret);
        }
    }
    secrets
}

pub(super) fn stateful_set(model: &Model, rack: &Rack, state: &applied::Rack) -> Object {
    let mut template = state.shape.template.clone();
    template["metadata"]["annotations"][Shape::ANNOTATION] = json!(state.shape.digest());
    let selector = selector(model, rack);
    let spec = json!({
        "replicas": if model.stopped { 0 } else { rack.size },
        "selector": {"matchLabels": selector},
        "serviceName": model.names.all_pods_service(),
        "podManagementPolicy": "Parallel",
        "updateStrategy": {"type": "OnDelete"},
        "template": template,
        "volumeClaimTemplates": state.claims,
    });
    let mut body = json!({"metadata": metadata(model, &selector), "spec": spec});
    if let Some(heritage) = &model.heritage {
        body["metadata"]["annotations"][HERITAGE_ANNOTATION] = json!(json!(heritage).to_string());
    }
    Object::new(kind::STATEFUL_SET, &model.namespace, &rack.stateful_set, body)
}

pub(super) fn disruption_budget(model: &Model) -> Option<Object> {
    let selector = model.names.selector();
    let spec = budget::spec(&json!(selector), ("minAvailable", json!(model.size().saturating_sub(1))), false);
    let body = json!({"metadata": metadata(model, &selector), "spec": spec});
    let name = format!("{}-pdb", model.name);
    model.disruption_budget.then(|| Object::new(kind::DISRUPTION_BUDGET, &model.namespace, &name, body))
}

/// Only one of a cluster's datacenters can create this. The one that did may found, join and restart nodes.
pub(super) fn ring_lock(model: &Model) -> Object {
    let body = json!({"metadata": metadata(model, &model.names.selector()), "data": {"holder": model.name}});
    Object::new(kind::CONFIG_MAP, &model.namespace, &model.names.ring_lock(), body)
}

/// The labels and annotations that every object has, with `labels` on top.
pub(super) fn metadata(model: &Model, labels: &StringMap) -> Value {
    let labels: StringMap = model.labels.clone().into_iter().chain(labels.clone()).collect();
    let mut metadata = json!({"labels": labels});
    if !model.annotations.is_empty() {
        metadata["annotations"] = json!(model.annotations);
    }
    metadata
}

fn selector(model: &Model, rack: &Rack) -> StringMap {
    let mut selector = model.names.selector();
    selector.insert(RACK_LABEL.into(), label_value(&rack.name));
    selector
}

fn config_name(model: &Model, config: &Value) -> String {
    model.names.of_datacenter(&format!("config-{}", digest(config)))
}
