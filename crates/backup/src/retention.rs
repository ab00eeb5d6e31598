//! How long backups are kept.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// A limit of 0 is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Retention {
    pub max_count: u32,
    pub max_age_days: u32,
    /// How long a shared file stays after its upload, although no backup names it.
    pub grace_days: u32,
}

impl Retention {
    /// `newer` counts the complete backups that started later. Without one, a backup always stays.
    pub fn expires(self, started: Timestamp, newer: usize, now: Timestamp) -> bool {
        let too_many = self.max_count > 0 && newer >= self.max_count as usize;
        let too_old = self.max_age_days > 0 && now.duration_since(started) > days(self.max_age_days);
        newer > 0 && (too_many || too_old)
    }

    pub fn in_grace(self, uploaded: Timestamp, now: Timestamp) -> bool {
        self.grace_days > 0 && now.duration_since(uploaded) < days(self.grace_days)
    }
}

fn days(count: u32) -> SignedDuration {
    SignedDuration::from_hours(24 * i64::from(count))
}
