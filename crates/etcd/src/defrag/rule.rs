//! Which members are worth a defragmentation.

use ballast_control::quantity;
use ballast_etcd_api::v1alpha2::DefragRule;
use serde_json::json;

use crate::observe::Seat;

const DEFAULT_QUOTA: u64 = 2 << 30;

/// Of one member's database, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub total: u64,
    pub free: u64,
    pub quota: u64,
}

impl Size {
    pub fn of(seat: &Seat) -> Option<Self> {
        let status = seat.status()?;
        let etcd = seat.pod.as_ref()?.spec["containers"]
            .as_array()?
            .iter()
            .find(|container| container["name"] == "etcd")?;
        let list = |key: &str| etcd[key].as_array().into_iter().flatten();
        let flag =
            list("args").filter_map(|flag| flag.as_str()?.strip_prefix("--quota-backend-bytes=")).next_back();
        let variable =
            || list("env").find(|entry| entry["name"] == "ETCD_QUOTA_BACKEND_BYTES")?["value"].as_str();
        // Only 3.6 and later report it.
        let given = [Some(status.db_size_quota), flag.or_else(variable).and_then(|bytes| bytes.parse().ok())];
        let quota = given.into_iter().flatten().find(|quota| *quota > 0).unwrap_or(DEFAULT_QUOTA);
        Some(Self {
            total: status.db_size,
            free: status.db_size.saturating_sub(status.db_size_in_use),
            quota,
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub free_above: u64,
    /// The percentage of the quota beyond which `min_reclaim` is enough.
    pub usage_above: Option<u64>,
    pub min_reclaim: u64,
}

impl Default for Rule {
    fn default() -> Self {
        Self { free_above: 200 << 20, usage_above: None, min_reclaim: Self::MIN_RECLAIM }
    }
}

impl Rule {
    pub const MIN_RECLAIM: u64 = 32 << 20;

    pub fn of(given: &DefragRule) -> Self {
        let (usual, bytes) = (Self::default(), |size| quantity::bytes_of(&json!(size)));
        Self {
            free_above: if given.all == Some(true) {
                0
            } else {
                bytes(&given.free_space_above).unwrap_or(usual.free_above)
            },
            usage_above: given
                .quota_usage_above
                .as_ref()
                .and_then(|share| share.trim_end_matches('%').parse().ok()),
            min_reclaim: bytes(&given.min_reclaim).unwrap_or(usual.min_reclaim),
        }
    }

    pub fn selects(&self, size: &Size) -> bool {
        let is_pressed = self.usage_above.is_some_and(|share| size.total > size.quota / 100 * share);
        size.free >= self.free_above || (is_pressed && size.free >= self.min_reclaim)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_near_its_quota_is_worth_a_smaller_gain() {
        let selects = |rule, total: u64, free: u64| {
            Rule::of(&serde_json::from_value(rule).unwrap()).selects(&Size {
                total: total << 20,
                free: free << 20,
                quota: 1000 << 20,
            })
        };
        assert!(
            selects(json!({}), 300, 250)
                && !selects(json!({}), 900, 100)
                && selects(json!({"all": true}), 1, 0)
        );
        let near = json!({"quotaUsageAbove": "80%"});
        assert!(
            selects(near.clone(), 900, 40) && !selects(near.clone(), 900, 20) && !selects(near, 700, 100)
        );
    }
}
