//! The kinds that are stored but have no driver.

use ballast_control::{Controller, Kind};

const TASKS: &str = "control.k8ssandra.io/v1alpha1";

const KINDS: [(&str, Kind); 6] = [
    ("cassandra", Kind::new(TASKS, "CassandraTask", "cassandratasks")),
    ("cassandra", Kind::new(TASKS, "K8ssandraTask", "k8ssandratasks")),
    ("cassandra", Kind::new(TASKS, "ScheduledTask", "scheduledtasks")),
    ("cassandra", Kind::new("config.k8ssandra.io/v1beta1", "ClientConfig", "clientconfigs")),
    ("cassandra", Kind::new("reaper.k8ssandra.io/v1alpha1", "Reaper", "reapers")),
    ("cassandra", Kind::new("stargate.k8ssandra.io/v1alpha1", "Stargate", "stargates")),
];

pub fn controllers(system: &str) -> impl Iterator<Item = Controller> {
    KINDS.iter().filter(move |(owner, _)| *owner == system).map(|(_, kind)| Controller::inert(*kind))
}
