//! The spec's say in how pods restart.

use ballast_cassandra_api::CassandraDatacenterSpec;
use ballast_core_api::Finding;
use jiff::SignedDuration;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub(crate) struct Rollout {
    /// How many pods of the first rack alone take an edit.
    pub canaries: Option<usize>,
    /// How many pods of one rack may restart at once: a count, or with `true` a percentage.
    at_once: (usize, bool),
    /// How long a pod serves before the next one stops.
    pub min_ready: SignedDuration,
    /// The two fields that ask for something once, and are then cleared.
    pub restart_requested: bool,
    pub replace_nodes: Vec<String>,
}

impl Rollout {
    pub(super) fn of(spec: &CassandraDatacenterSpec, findings: &mut Vec<Finding>) -> Self {
        let count = spec.canary_upgrade_count.and_then(|count| usize::try_from(count).ok());
        let at_once = match json!(spec.max_unavailable) {
            Value::Null => Some((1, false)),
            Value::String(text) => {
                text.trim_end_matches('%').parse().ok().map(|share| (share, text.ends_with('%')))
            }
            number => serde_json::from_value(number).ok().map(|count| (count, false)),
        };
        let at_once = at_once.filter(|(count, _)| *count > 0).unwrap_or_else(|| {
            let (cause, fix) =
                ("It is no number or percentage above zero, so 1 is used.", "Write one such as 2 or 50%.");
            findings.push(Finding::warning("InvalidValue", "spec.maxUnavailable", cause, fix));
            (1, false)
        });
        Self {
            canaries: (spec.canary_upgrade == Some(true))
                .then(|| count.filter(|count| *count > 0).unwrap_or(usize::MAX)),
            at_once,
            min_ready: SignedDuration::from_secs(spec.min_ready_seconds.unwrap_or_default().into()),
            restart_requested: spec.rolling_restart_requested == Some(true),
            replace_nodes: spec.replace_nodes.clone(),
        }
    }

    pub fn at_once(&self, rack_size: usize) -> usize {
        let (count, is_share) = self.at_once;
        if is_share { rack_size.saturating_mul(count).div_ceil(100) } else { count }
    }
}
