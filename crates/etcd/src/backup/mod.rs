//! Snapshots: taking them, on request or on a schedule, and founding a cluster from one.
//!
//! A short-lived pod runs each [`errand`], so that no snapshot passes through the operator, and claims can be used.

mod errand;
mod location;
mod pod;
mod request;
pub(crate) mod restore;
mod schedule;

use ballast_control::{Controller, Kind};
use ballast_etcd_api::v1alpha2::Location;
use serde_json::Value;

pub use self::errand::run as run_errand;

pub const BACKUP: Kind = Kind::new("etcd.aenix.io/v1alpha1", "EtcdBackup", "etcdbackups");
pub const SCHEDULE: Kind = Kind::new("etcd.aenix.io/v1alpha1", "EtcdBackupSchedule", "etcdbackupschedules");
pub const SNAPSHOT: Kind = Kind::new("etcd-operator.cozystack.io/v1alpha2", "EtcdSnapshot", "etcdsnapshots");
/// On a complete backup, it has the file read back. It is removed once the condition `Verified` has the result.
pub const VERIFY_ANNOTATION: &str = "ballast.dev/verify";

/// Where a complete backup's file is.
pub fn file_of(backup: &Value) -> Option<Location> {
    let status = Some(&backup["status"]).filter(|status| status["phase"] == "Complete")?;
    let uri = status["snapshot"]["uri"].as_str().or(status["artifact"]["uri"].as_str())?;
    let mut file = backup["spec"]["destination"].clone();
    let folder = if file["s3"].is_object() { &mut file["s3"]["key"] } else { &mut file["pvc"]["subPath"] };
    let path =
        format!("{}/{}", folder.as_str().unwrap_or_default().trim_matches('/'), uri.rsplit('/').next()?);
    *folder = path.trim_start_matches('/').into();
    serde_json::from_value(file).ok()
}

pub(crate) fn controllers() -> [Controller; 3] {
    [
        Controller::of::<request::Request<true>>(),
        Controller::of::<request::Request<false>>(),
        Controller::of::<schedule::BackupSchedule>(),
    ]
}
