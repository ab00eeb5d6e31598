mod chaos;
mod plans;
mod specs;
mod world;

use ballast_control::{Resolved, Settings, merge};
use ballast_etcd_api::{v1alpha1, v1alpha2};
use serde_json::{Value, json};

use crate::{driver::Resource, model::Model};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Api {
    V1alpha1,
    V1alpha2,
}

const APIS: [Api; 2] = [Api::V1alpha1, Api::V1alpha2];

/// Three members on claims, with `change` laid over the spec.
fn resolve(api: Api, uid: &str, change: &Value) -> Resolved<Model> {
    fn of<R: Resource>(uid: &str, mut spec: Value, change: &Value) -> Resolved<Model> {
        merge::overlay(&mut spec, change);
        let metadata = json!({"name": "store", "namespace": "db", "uid": uid});
        let manifest = json!({"apiVersion": R::KIND.api_version, "kind": R::KIND.name, "metadata": metadata, "spec": spec});
        serde_json::from_value::<R>(manifest).unwrap().resolve(&Settings::default())
    }
    match api {
        Api::V1alpha1 => of::<v1alpha1::EtcdCluster>(uid, json!({"replicas": 3, "storage": {}}), change),
        Api::V1alpha2 => {
            of::<v1alpha2::EtcdCluster>(uid, json!({"replicas": 3, "version": "3.5.21"}), change)
        }
    }
}

impl Api {
    fn ephemeral(self) -> Value {
        match self {
            Self::V1alpha1 => json!({"storage": {"emptyDir": {}}}),
            Self::V1alpha2 => json!({"storage": {"medium": "Memory", "size": "1Gi"}}),
        }
    }

    /// An edit that changes the pods.
    fn snapshot_count(self, count: usize) -> Value {
        match self {
            Self::V1alpha1 => json!({"options": {"snapshot-count": count.to_string()}}),
            Self::V1alpha2 => json!({"options": {"snapshotCount": count}}),
        }
    }
}
