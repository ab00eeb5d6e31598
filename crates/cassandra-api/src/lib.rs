//! The CRD types of Cassandra, Medusa, Reaper and Stargate.

#![expect(clippy::duplicated_attributes, reason = "it takes printer columns of one type for duplicates")]

mod backup;
mod cdc;
mod cluster;
mod common;
mod datacenter;
mod datacenter_status;
mod jvm;
mod medusa;
mod reaper;
mod remote;
mod stargate;
mod task;
mod telemetry;

use ballast_core_api::definition;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

pub use self::{
    backup::*, cdc::*, cluster::*, common::*, datacenter::*, datacenter_status::*, jvm::*, medusa::*,
    reaper::*, remote::*, stargate::*, task::*, telemetry::*,
};

pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        definition::<K8ssandraCluster>(),
        definition::<CassandraDatacenter>(),
        definition::<CassandraTask>(),
        definition::<K8ssandraTask>(),
        definition::<ScheduledTask>(),
        definition::<ClientConfig>(),
        definition::<ReplicatedSecret>(),
        definition::<MedusaConfiguration>(),
        definition::<MedusaBackupJob>(),
        definition::<MedusaBackup>(),
        definition::<MedusaBackupSchedule>(),
        definition::<MedusaRestoreJob>(),
        definition::<MedusaTask>(),
        definition::<Reaper>(),
        definition::<Stargate>(),
    ]
}
