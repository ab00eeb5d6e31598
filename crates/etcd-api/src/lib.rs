//! The CRD types of both etcd APIs.

#![expect(clippy::duplicated_attributes, reason = "it takes printer columns of one type for duplicates")]

use ballast_core_api::Definition;

/// The group `etcd.aenix.io`.
pub mod v1alpha1 {
    mod backup;
    mod cluster;

    pub use backup::*;
    pub use cluster::*;
}

/// The group `etcd-operator.cozystack.io`.
pub mod v1alpha2 {
    mod cluster;
    mod defrag;
    mod member;
    mod snapshot;
    mod tls;

    pub use cluster::*;
    pub use defrag::*;
    pub use member::*;
    pub use snapshot::*;
    pub use tls::*;
}

pub const CRDS: &[Definition] = &[
    Definition::of::<v1alpha1::EtcdCluster>(),
    Definition::of::<v1alpha1::EtcdBackup>(),
    Definition::of::<v1alpha1::EtcdBackupSchedule>(),
    Definition::of::<v1alpha2::EtcdCluster>(),
    Definition::of::<v1alpha2::EtcdMember>(),
    Definition::of::<v1alpha2::EtcdSnapshot>(),
    Definition::of::<v1alpha2::EtcdDefrag>(),
];
