//! Runs Cassandra clusters: a K8ssandraCluster becomes CassandraDatacenters, and each of those a StatefulSet per rack.

pub mod backup;
mod client;
mod cluster;
pub mod config;
mod credentials;
mod datacenter;
mod findings;
mod names;
pub mod repairs;
mod replicated;
mod target;
pub mod task;
mod tokens;

use ballast_control::{Controller, System};

pub fn system() -> System {
    System {
        name: "cassandra",
        crds: ballast_cassandra_api::CRDS,
        images: vec![datacenter::model::default_image("<version>")],
        controllers: [
            Controller::of::<cluster::Cluster>(),
            Controller::of::<datacenter::Datacenter>(),
            Controller::of::<replicated::Replicated>(),
            Controller::of::<repairs::Repairs>(),
        ]
        .into_iter()
        .chain(backup::controllers())
        .chain(task::controllers())
        .collect(),
    }
}

pub const DATACENTER: ballast_control::Kind = datacenter::KIND;
