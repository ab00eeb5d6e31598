//! The Kubernetes objects of a cluster, under the names that each API gave them.

pub mod certificates;
mod members;
mod pod;

use ballast_agent::etcd::{METRICS_PORT, recovery};
use ballast_control::{Object, budget, kind, merge};
use serde_json::{Value, json};

pub use members::{MEMBER, ROLE_LABEL, TEMPLATE_ANNOTATION, VOTER, member_selector};
pub use pod::{ORDER_ANNOTATION, USER, restarter, template as pod_template};

use crate::{
    applied::{Applied, Recovery, Source},
    model::{Api, CLIENT_PORT, Model, PEER_PORT, Service, quorum},
};

/// What a new cluster becomes.
pub fn for_new_cluster(model: &Model) -> Vec<Object> {
    let mut applied = Applied { token: model.new_token(), ..Applied::default() };
    applied.fill(model);
    let budget = disruption_budget(model, &applied, 0);
    certificates::for_cert_manager(model).into_iter().chain(objects(model, &applied)).chain(budget).collect()
}

/// In the order in which they are needed.
pub fn objects(model: &Model, applied: &Applied) -> Vec<Object> {
    let template = applied.pod_template.clone().unwrap_or_else(|| pod_template(model));
    let mut objects = vec![headless_service(model), cluster_state(model, applied)];
    match &model.api {
        Api::V1alpha1 => objects.push(stateful_set(model, applied, &template)),
        Api::V1alpha2(spec) => objects.extend(members::objects(model, spec, applied, &template)),
    }
    objects.push(client_service(model));
    objects
}

/// The labels and annotations that a member's claim should have.
pub fn claim_metadata(model: &Model) -> Value {
    let given = model.storage.claim().map_or(&Value::Null, |claim| &claim["metadata"]);
    let mut wanted = json!({"labels": given["labels"], "annotations": given["annotations"]});
    merge::overlay(&mut wanted, &metadata(model));
    merge::drop_nulls(&mut wanted);
    wanted
}

/// The user's metadata, under the labels that selectors rely on.
fn metadata(model: &Model) -> Value {
    let mut metadata = json!(model.metadata);
    merge::overlay(&mut metadata, &json!({"labels": model.labels()}));
    metadata
}

pub fn object(model: &Model, kind: ballast_control::Kind, name: &str, mut body: Value) -> Object {
    merge::overlay(&mut body["metadata"], &metadata(model));
    Object::new(kind, &model.namespace, name, body)
}

fn service(model: &Model, service: &Service, mut spec: Value, ports: &[(&str, u16)]) -> Object {
    spec["selector"] = json!(model.selector());
    spec["ports"] =
        ports.iter().map(|(name, port)| json!({"name": name, "port": port, "targetPort": port})).collect();
    let mut body = json!({"spec": spec});
    merge::overlay(&mut body, &service.overlay);
    object(model, kind::SERVICE, &service.name, body)
}

/// Members must find each other before any of them can be ready.
fn headless_service(model: &Model) -> Object {
    let spec = json!({"clusterIP": "None", "publishNotReadyAddresses": true});
    service(model, &model.headless_service, spec, &[("client", CLIENT_PORT), ("peer", PEER_PORT)])
}

fn client_service(model: &Model) -> Object {
    let ports = [("client", CLIENT_PORT), ("metrics", METRICS_PORT)];
    service(model, &model.client_service, json!({}), &ports[..model.per_api(2, 1)])
}

fn cluster_state_name(model: &Model) -> String {
    format!("{}-cluster-state", model.name)
}

/// It never says `new`: only a pod's own order does.
fn cluster_state(model: &Model, applied: &Applied) -> Object {
    let state = match &applied.recovery {
        Some(recovery @ Recovery { source: Source::Member(survivor), .. }) => {
            recovery::state(survivor, &recovery.attempt())
        }
        _ => "existing".into(),
    };
    let data = json!({
        "ETCD_INITIAL_CLUSTER": applied.initial_cluster(model),
        "ETCD_INITIAL_CLUSTER_STATE": state,
        "ETCD_INITIAL_CLUSTER_TOKEN": applied.token,
    });
    object(model, kind::CONFIG_MAP, &cluster_state_name(model), json!({"data": data}))
}

fn stateful_set(model: &Model, applied: &Applied, template: &Value) -> Object {
    let claim = applied.claim_template.as_ref().or(model.storage.claim());
    let spec = json!({
        "replicas": if model.size == 0 { 0 } else { applied.members.len() },
        "serviceName": model.headless_service.name,
        "podManagementPolicy": "Parallel",
        "updateStrategy": {"type": "OnDelete"},
        "selector": {"matchLabels": model.selector()},
        "template": template,
        "volumeClaimTemplates": claim.map(|claim| [claim]),
    });
    object(model, kind::STATEFUL_SET, &model.name, json!({"spec": spec}))
}

/// `unsure` counts the members whose pods may turn ready before the quorum can rest on them.
pub fn disruption_budget(model: &Model, applied: &Applied, unsure: usize) -> Option<Object> {
    let mut selector = model.selector();
    selector.extend(model.per_api(None, Some((ROLE_LABEL, VOTER))));
    let (members, holds_data) = (model.size.max(applied.members.len()), model.storage.claim().is_none());
    // A cluster that can spare nobody would block a drain for ever. That is right only where its data is at stake.
    let needed = if holds_data { quorum(members) } else { quorum(members).min(members.checked_sub(1)?) };
    let protect_quorum = ("minAvailable", json!((needed + unsure).min(members)));
    let spec =
        budget::spec(&json!(selector), model.budget.limit.clone().unwrap_or(protect_quorum), holds_data);
    let body = json!({"metadata": model.budget.metadata, "spec": spec});
    (model.size > 0).then(|| object(model, kind::DISRUPTION_BUDGET, &model.name, body))
}
