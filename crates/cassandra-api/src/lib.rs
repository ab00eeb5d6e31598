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

use ballast_core_api::Definition;

pub use self::{
    backup::*, cdc::*, cluster::*, common::*, datacenter::*, datacenter_status::*, jvm::*, medusa::*,
    reaper::*, remote::*, stargate::*, task::*, telemetry::*,
};

pub const CRDS: &[Definition] = &[
    Definition::of::<K8ssandraCluster>(),
    Definition::of::<CassandraDatacenter>(),
    Definition::of::<CassandraTask>(),
    Definition::of::<K8ssandraTask>(),
    Definition::of::<ScheduledTask>(),
    Definition::of::<ClientConfig>(),
    Definition::of::<ReplicatedSecret>(),
    Definition::of::<MedusaConfiguration>(),
    Definition::of::<MedusaBackupJob>(),
    Definition::of::<MedusaBackup>(),
    Definition::of::<MedusaBackupSchedule>(),
    Definition::of::<MedusaRestoreJob>(),
    Definition::of::<MedusaTask>(),
    Definition::of::<Reaper>(),
    Definition::of::<Stargate>(),
];
