//! Runs Cassandra clusters: a K8ssandraCluster becomes CassandraDatacenters, and each of those a StatefulSet per rack.

mod client;
mod cluster;
pub mod config;
mod credentials;
mod datacenter;
mod findings;
mod names;
mod tokens;

use ballast_control::{Controller, System};

pub fn system() -> System {
    System {
        name: "cassandra",
        crds: ballast_cassandra_api::CRDS,
        images: vec![datacenter::model::default_image("<version>")],
        controllers: vec![Controller::of::<cluster::Cluster>(), Controller::of::<datacenter::Datacenter>()],
    }
}
