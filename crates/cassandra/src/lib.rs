//! Runs Cassandra clusters: a K8ssandraCluster becomes CassandraDatacenters, and each of those a StatefulSet per rack.

pub mod backup;
mod client;
mod cluster;
pub mod config;
mod context;
mod credentials;
mod datacenter;
mod findings;
mod keyspaces;
pub mod names;
mod place;
pub mod repairs;
mod replicated;
mod stargate;
mod stores;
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
            Controller::of::<context::Contexts>(),
            Controller::of::<stargate::Gateways>(),
        ]
        .into_iter()
        .chain(backup::controllers())
        .chain(task::controllers())
        .collect(),
    }
}

pub const DATACENTER: ballast_control::Kind = datacenter::KIND;
