//! The kinds that tests handle.

pub use ballast_control::{Kind, kind::*};

pub const CASSANDRA_DATACENTER: Kind =
    Kind::new("cassandra.datastax.com/v1beta1", "CassandraDatacenter", "cassandradatacenters");
pub const ETCD_V1ALPHA1: Kind = Kind::new("etcd.aenix.io/v1alpha1", "EtcdCluster", "etcdclusters");
pub const ETCD_V1ALPHA2: Kind =
    Kind::new("etcd-operator.cozystack.io/v1alpha2", "EtcdCluster", "etcdclusters");
pub const ETCD_MEMBER: Kind = Kind::new("etcd-operator.cozystack.io/v1alpha2", "EtcdMember", "etcdmembers");
pub const K8SSANDRA_CLUSTER: Kind =
    Kind::new("k8ssandra.io/v1alpha1", "K8ssandraCluster", "k8ssandraclusters");
pub const NAMESPACE: Kind = Kind::new("v1", "Namespace", "namespaces").cluster_scoped();
pub const TENANT: Kind = Kind::new("minio.min.io/v2", "Tenant", "tenants");

/// The resources that describe a database.
pub const DATABASES: [Kind; 5] =
    [ETCD_V1ALPHA1, ETCD_V1ALPHA2, TENANT, K8SSANDRA_CLUSTER, CASSANDRA_DATACENTER];
