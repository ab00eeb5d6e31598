//! Medusa's kinds. The operator decides and keeps order; the sidecars alone reach the bucket.

mod configuration;
mod entry;
mod job;
mod restore;
mod run;
mod schedule;
pub(crate) mod sidecar;
pub(crate) mod site;
pub(crate) mod storage;
pub(crate) mod switch;
mod task;

use ballast_control::{Controller, Kind};

pub(crate) use self::restore::runs_restore;
pub use self::storage::of_manifests;

const API: &str = "medusa.k8ssandra.io/v1alpha1";
pub const BACKUP: Kind = Kind::new(API, "MedusaBackup", "medusabackups");
pub const CONFIGURATION: Kind = Kind::new(API, "MedusaConfiguration", "medusaconfigurations");
pub const JOB: Kind = Kind::new(API, "MedusaBackupJob", "medusabackupjobs");
pub const RESTORE: Kind = Kind::new(API, "MedusaRestoreJob", "medusarestorejobs");
pub const SCHEDULE: Kind = Kind::new(API, "MedusaBackupSchedule", "medusabackupschedules");
pub const TASK: Kind = Kind::new(API, "MedusaTask", "medusatasks");

pub(crate) fn controllers() -> [Controller; 6] {
    [
        Controller::of::<configuration::Configuration>(),
        Controller::of::<entry::Entry>(),
        Controller::of::<job::BackupJob>(),
        Controller::of::<restore::Restore>(),
        Controller::of::<schedule::BackupSchedule>(),
        Controller::of::<task::Task>(),
    ]
}
