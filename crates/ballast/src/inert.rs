//! The kinds that are stored but have no driver.

use ballast_control::{Controller, Kind};

const KINDS: [(&str, Kind); 2] = [
    ("cassandra", Kind::new("config.k8ssandra.io/v1beta1", "ClientConfig", "clientconfigs")),
    ("cassandra", Kind::new("stargate.k8ssandra.io/v1alpha1", "Stargate", "stargates")),
];

pub fn controllers(system: &str) -> impl Iterator<Item = Controller> {
    KINDS.iter().filter(move |(owner, _)| *owner == system).map(|(_, kind)| Controller::inert(*kind))
}
