mod chaos;
mod neighbours;
mod plans;
mod security;
mod sight;
mod specs;
mod telemetry;
mod topology;
mod world;

use ballast_cassandra_api::CassandraDatacenter;
use ballast_control::{Resolved, Settings, merge};
use serde_json::{Value, json};

use super::model::{self, Model};

/// Three nodes in three racks, with `change` laid over the manifest.
fn resource(name: &str, change: &Value) -> CassandraDatacenter {
    let mut manifest = json!({
        "apiVersion": "cassandra.datastax.com/v1beta1",
        "kind": "CassandraDatacenter",
        "metadata": {"name": name, "namespace": "db"},
        "spec": {
            "clusterName": "Shop",
            "serverType": "cassandra",
            "serverVersion": "4.1.10",
            "size": 3,
            "racks": [{"name": "r1"}, {"name": "r2"}, {"name": "r3"}],
            "storageConfig": {"cassandraDataVolumeClaimSpec": {"resources": {"requests": {"storage": "1Gi"}}}},
        },
    });
    merge::overlay(&mut manifest, change);
    serde_json::from_value(manifest).unwrap()
}

fn resolve(spec: &Value) -> Resolved<Model> {
    model::resolve(&resource("east", &json!({"spec": spec})), &Settings::default())
}
