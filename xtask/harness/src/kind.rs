//! The kinds that tests handle.

pub use ballast_cassandra::backup::{
    BACKUP as MEDUSA_BACKUP, CONFIGURATION as MEDUSA_CONFIGURATION, JOB as BACKUP_JOB,
    RESTORE as RESTORE_JOB, SCHEDULE as MEDUSA_SCHEDULE, TASK as MEDUSA_TASK,
};
pub use ballast_cassandra::repairs::KIND as REAPER;
pub use ballast_cassandra::task::{CLUSTER_TASK, KIND as CASSANDRA_TASK, SCHEDULE as SCHEDULED_TASK};
pub use ballast_control::{Kind, kind::*};
pub use ballast_etcd::DEFRAG as ETCD_DEFRAG;
pub use ballast_etcd::backup::{BACKUP as ETCD_BACKUP, SCHEDULE as ETCD_SCHEDULE, SNAPSHOT as ETCD_SNAPSHOT};

pub const CASSANDRA_DATACENTER: Kind =
    Kind::new("cassandra.datastax.com/v1beta1", "CassandraDatacenter", "cassandradatacenters");
pub const CLIENT_CONFIG: Kind = Kind::new("config.k8ssandra.io/v1beta1", "ClientConfig", "clientconfigs");
pub const ETCD_V1ALPHA1: Kind = Kind::new("etcd.aenix.io/v1alpha1", "EtcdCluster", "etcdclusters");
pub const ETCD_V1ALPHA2: Kind =
    Kind::new("etcd-operator.cozystack.io/v1alpha2", "EtcdCluster", "etcdclusters");
pub const ETCD_MEMBER: Kind = Kind::new("etcd-operator.cozystack.io/v1alpha2", "EtcdMember", "etcdmembers");
pub const K8SSANDRA_CLUSTER: Kind =
    Kind::new("k8ssandra.io/v1alpha1", "K8ssandraCluster", "k8ssandraclusters");
pub const POLICY_BINDING: Kind = Kind::new("sts.min.io/v1beta1", "PolicyBinding", "policybindings");
pub const PROBE: Kind = Kind::new("monitoring.coreos.com/v1", "Probe", "probes");
pub const REPLICATED_SECRET: Kind =
    Kind::new("replication.k8ssandra.io/v1alpha1", "ReplicatedSecret", "replicatedsecrets");
pub const SERVICE_MONITOR: Kind = Kind::new("monitoring.coreos.com/v1", "ServiceMonitor", "servicemonitors");
pub const STARGATE: Kind = Kind::new("stargate.k8ssandra.io/v1alpha1", "Stargate", "stargates");
pub const TENANT: Kind = Kind::new("minio.min.io/v2", "Tenant", "tenants");

/// The resources that describe a database.
pub const DATABASES: [Kind; 5] =
    [ETCD_V1ALPHA1, ETCD_V1ALPHA2, TENANT, K8SSANDRA_CLUSTER, CASSANDRA_DATACENTER];
