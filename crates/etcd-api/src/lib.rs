//! The CRD types of both etcd APIs.

#![expect(clippy::duplicated_attributes, reason = "it takes printer columns of one type for duplicates")]

use ballast_core_api::definition;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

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

pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        definition::<v1alpha1::EtcdCluster>(),
        definition::<v1alpha1::EtcdBackup>(),
        definition::<v1alpha1::EtcdBackupSchedule>(),
        definition::<v1alpha2::EtcdCluster>(),
        definition::<v1alpha2::EtcdMember>(),
        definition::<v1alpha2::EtcdSnapshot>(),
        definition::<v1alpha2::EtcdDefrag>(),
    ]
}
