//! The systems that this binary runs.

use ballast_control::{Controller, System};
use serde_json::{Value, json};

use crate::install::objects::SELECTOR;

pub fn all() -> Vec<System> {
    vec![ballast_cassandra::system(), ballast_etcd::system(), ballast_minio::system()]
}

pub fn names() -> Vec<&'static str> {
    all().iter().map(|system| system.name).collect()
}

pub fn controllers(systems: &[System]) -> Vec<Controller> {
    systems.iter().flat_map(|system| system.controllers.clone()).collect()
}

/// Deleting a CRD deletes every database of its kind, so each one tells Helm, Argo CD and Flux never to.
pub fn crds(systems: &[System]) -> Vec<Value> {
    let keep = json!({
        "helm.sh/resource-policy": "keep",
        "argocd.argoproj.io/sync-options": "Prune=false,Delete=false,ServerSideApply=true",
        "kustomize.toolkit.fluxcd.io/prune": "disabled",
    });
    let mut crds: Vec<Value> =
        systems.iter().flat_map(|system| system.crds).map(|crd| json!(crd.typed())).collect();
    for crd in &mut crds {
        crd["metadata"]["annotations"] = keep.clone();
        crd["metadata"]["labels"] = json!({SELECTOR.0: SELECTOR.1});
    }
    crds
}
