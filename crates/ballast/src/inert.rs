//! The kinds that are stored but have no driver.

use ballast_control::{Controller, Kind};

const AENIX: &str = "etcd.aenix.io/v1alpha1";
const COZYSTACK: &str = "etcd-operator.cozystack.io/v1alpha2";
const MEDUSA: &str = "medusa.k8ssandra.io/v1alpha1";
const TASKS: &str = "control.k8ssandra.io/v1alpha1";

const KINDS: [(&str, Kind); 18] = [
    ("cassandra", Kind::new(TASKS, "CassandraTask", "cassandratasks")),
    ("cassandra", Kind::new(TASKS, "K8ssandraTask", "k8ssandratasks")),
    ("cassandra", Kind::new(TASKS, "ScheduledTask", "scheduledtasks")),
    ("cassandra", Kind::new(MEDUSA, "MedusaBackup", "medusabackups")),
    ("cassandra", Kind::new(MEDUSA, "MedusaBackupJob", "medusabackupjobs")),
    ("cassandra", Kind::new(MEDUSA, "MedusaBackupSchedule", "medusabackupschedules")),
    ("cassandra", Kind::new(MEDUSA, "MedusaConfiguration", "medusaconfigurations")),
    ("cassandra", Kind::new(MEDUSA, "MedusaRestoreJob", "medusarestorejobs")),
    ("cassandra", Kind::new(MEDUSA, "MedusaTask", "medusatasks")),
    ("cassandra", Kind::new("config.k8ssandra.io/v1beta1", "ClientConfig", "clientconfigs")),
    ("cassandra", Kind::new("reaper.k8ssandra.io/v1alpha1", "Reaper", "reapers")),
    ("cassandra", Kind::new("replication.k8ssandra.io/v1alpha1", "ReplicatedSecret", "replicatedsecrets")),
    ("cassandra", Kind::new("stargate.k8ssandra.io/v1alpha1", "Stargate", "stargates")),
    ("etcd", Kind::new(AENIX, "EtcdBackup", "etcdbackups")),
    ("etcd", Kind::new(AENIX, "EtcdBackupSchedule", "etcdbackupschedules")),
    ("etcd", Kind::new(COZYSTACK, "EtcdDefrag", "etcddefrags")),
    ("etcd", Kind::new(COZYSTACK, "EtcdSnapshot", "etcdsnapshots")),
    ("minio", Kind::new("sts.min.io/v1beta1", "PolicyBinding", "policybindings")),
];

pub fn controllers(system: &str) -> impl Iterator<Item = Controller> {
    KINDS.iter().filter(move |(owner, _)| *owner == system).map(|(_, kind)| Controller::inert(*kind))
}
