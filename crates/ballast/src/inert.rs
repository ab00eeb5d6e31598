//! The kinds that are stored but have no driver.

use ballast_control::{Controller, Kind};

const COZYSTACK: &str = "etcd-operator.cozystack.io/v1alpha2";
const TASKS: &str = "control.k8ssandra.io/v1alpha1";

const KINDS: [(&str, Kind); 8] = [
    ("cassandra", Kind::new(TASKS, "CassandraTask", "cassandratasks")),
    ("cassandra", Kind::new(TASKS, "K8ssandraTask", "k8ssandratasks")),
    ("cassandra", Kind::new(TASKS, "ScheduledTask", "scheduledtasks")),
    ("cassandra", Kind::new("config.k8ssandra.io/v1beta1", "ClientConfig", "clientconfigs")),
    ("cassandra", Kind::new("reaper.k8ssandra.io/v1alpha1", "Reaper", "reapers")),
    ("cassandra", Kind::new("stargate.k8ssandra.io/v1alpha1", "Stargate", "stargates")),
    ("etcd", Kind::new(COZYSTACK, "EtcdDefrag", "etcddefrags")),
    ("minio", Kind::new("sts.min.io/v1beta1", "PolicyBinding", "policybindings")),
];

pub fn controllers(system: &str) -> impl Iterator<Item = Controller> {
    KINDS.iter().filter(move |(owner, _)| *owner == system).map(|(_, kind)| Controller::inert(*kind))
}
