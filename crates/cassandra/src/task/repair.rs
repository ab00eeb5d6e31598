//! How a repair is cut into steps: on each node, every keyspace in turn, and each of those in segments.

use ballast_agent::cassandra::protocol::{Chore, Node as View, Repair};
use ballast_control::digest;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::model::{MOST_SEGMENTS, Model};
use crate::{repairs::needs_repair, target::Ring};

const BYTES_PER_SEGMENT: u64 = 512 << 20;
const FIRST_TIMEOUT: u64 = 30 * 60;
const DEFAULT_INTENSITY: i32 = 90;

/// Part of a task's stored state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Course {
    /// Stands for the members. With others the ranges differ, and the repair starts over.
    ring: String,
    /// Each with its number of segments, the shortest `gc_grace_seconds` first.
    keyspaces: Vec<(String, u32)>,
}

fn members(view: &View) -> String {
    digest(&view.members.keys().cloned().collect())
}

impl Course {
    pub fn new(model: &Model, ring: &Ring, view: &View) -> Self {
        let data =
            ring.nodes.values().filter_map(|node| Some(node.state()?.usage.data)).max().unwrap_or_default();
        let by_size =
            u32::try_from(data.div_ceil(BYTES_PER_SEGMENT)).unwrap_or(u32::MAX).clamp(1, MOST_SEGMENTS);
        let segments = model.arguments.segments.and_then(|count| count.try_into().ok()).unwrap_or(by_size);
        let mut names: Vec<_> = match model.keyspace() {
            Some(name) => vec![name],
            None => view.grace.keys().map(String::as_str).filter(|name| needs_repair(view, name)).collect(),
        };
        names.sort_by_key(|name| view.grace.get(*name).map(|grace| grace.seconds.wrapping_sub(1)));
        let keyspaces =
            names.into_iter().map(|name| (name.into(), if name == "system_auth" { 1 } else { segments }));
        Self { ring: members(view), keyspaces: keyspaces.collect() }
    }

    pub fn is_for(&self, view: &View) -> bool {
        self.ring == members(view)
    }

    /// For each node.
    pub fn steps(&self) -> u32 {
        self.keyspaces.iter().map(|(_, segments)| segments).sum()
    }

    /// A segment that ran out of time gets more with each try.
    pub fn chore(&self, model: &Model, mut step: u32, failures: u32) -> Option<Chore> {
        let (keyspace, segments) = self
            .keyspaces
            .iter()
            .find(|(_, segments)| step.checked_sub(*segments).map(|rest| step = rest).is_none())?;
        Some(Chore::Repair(Repair {
            keyspace: keyspace.clone(),
            tables: model.arguments.tables.clone(),
            segment: step,
            segments: *segments,
            timeout_seconds: model.arguments.timeout_seconds.map_or(FIRST_TIMEOUT, i64::unsigned_abs)
                * u64::from(failures + 1),
        }))
    }
}

/// How long to rest after a segment that took so long.
pub(super) fn rest(model: &Model, took: SignedDuration) -> SignedDuration {
    let intensity =
        model.arguments.intensity.and_then(|share| share.try_into().ok()).unwrap_or(DEFAULT_INTENSITY);
    // The time includes any for which the operator was away.
    took.min(SignedDuration::from_secs(FIRST_TIMEOUT.cast_signed())) * (100 - intensity) / intensity
}
