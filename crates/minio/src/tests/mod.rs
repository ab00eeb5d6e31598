mod plans;
mod specs;

use ballast_control::{Resolved, Settings, merge};
use ballast_minio_api::Tenant;
use serde_json::{Value, json};

use crate::model::{self, Model};

fn pool(name: &str, servers: i32, drives: i32) -> Value {
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let template = json!({"metadata": {"name": "data"}, "spec": claim});
    json!({"name": name, "servers": servers, "volumesPerServer": drives, "volumeClaimTemplate": template})
}

/// Four servers of one drive, with `change` laid over the spec.
fn tenant(change: &Value) -> Tenant {
    let mut spec = json!({"configuration": {"name": "settings"}, "pools": [pool("first", 4, 1)]});
    merge::overlay(&mut spec, change);
    let metadata = json!({"name": "store", "namespace": "db"});
    let manifest =
        json!({"apiVersion": "minio.min.io/v2", "kind": "Tenant", "metadata": metadata, "spec": spec});
    serde_json::from_value(manifest).unwrap()
}

fn resolve(change: &Value) -> Resolved<Model> {
    model::resolve(&tenant(change), &Settings::default())
}

fn model(change: &Value) -> Model {
    resolve(change).accepted().unwrap().clone()
}
