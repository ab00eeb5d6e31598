//! Ends a loss of quorum, only on request: from the member that has come furthest, or from a snapshot.

use ballast_control::{
    digest,
    directive::{self, RECOVER},
    volume::{self, Discard},
};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{Cluster, Move, Plan, healing};
use crate::{
    applied::{Phase, Recovery, Source, Stage},
    call::Call,
};

/// The request that leaves the choice of a member to Ballast.
pub const BEST: &str = "survivor";
const TIME_TO_START: SignedDuration = SignedDuration::from_mins(1);
const PATIENCE: SignedDuration = SignedDuration::from_mins(2);

pub fn take_request(cluster: Cluster, plan: &mut Plan, now: Timestamp) {
    let Some(request) = &cluster.directives.recover else { return };
    // One that is about to run may have come further than those that do.
    let is_starting = |name: &str| {
        let seat = cluster.seat(name);
        let born = seat
            .live_pod()
            .filter(|pod| !volume::is_stranded(pod, now))
            .and_then(|pod| pod.metadata.creation_timestamp);
        seat.progress.is_none()
            && !seat.is_empty()
            && born.is_some_and(|born| now.duration_since(born) < TIME_TO_START)
    };
    plan.defers = cluster.observed.requested_snapshot.is_none()
        && !has_quorum(cluster, plan)
        && plan.applied.names().any(is_starting);
    if plan.defers {
        return;
    }
    match source(cluster, plan, request) {
        Ok(source) => {
            // An old majority that came back would be a second cluster. One that runs on an emptyDir may yet be needed.
            let may_stop = |name: &&str| {
                let seat = cluster.seat(name);
                matches!(&source, Source::Member(survivor) if survivor != name)
                    && !seat.is_empty()
                    && (seat.claim.is_some() || seat.progress.is_none())
            };
            let discards = plan
                .applied
                .names()
                .filter(may_stop)
                .map(|name| Discard::new(name, cluster.seat(name).pod.as_ref(), []))
                .collect();
            let applied = &mut plan.applied;
            applied.recovery = Some(Recovery { source, stage: Stage::Preparing, since: now, discards });
            (applied.phase, applied.discard) = (Phase::Running, None);
        }
        Err((why, fix)) => plan.refusals.push(directive::refusal(
            RECOVER,
            format!("Nothing is recovered, since {why}."),
            fix,
        )),
    }
}

/// Or why there is none, and what to do.
fn source(cluster: Cluster, plan: &Plan, request: &str) -> Result<Source, (String, &'static str)> {
    let applied = &plan.applied;
    if has_quorum(cluster, plan) {
        return Err(("the cluster has a quorum".into(), "To go back to a backup, run `ballast restore`."));
    }
    if !matches!(applied.phase, Phase::Running | Phase::Recalled) || cluster.model.size == 0 {
        return Err(("the cluster is not running".into(), "Ask again if it does not come up."));
    }
    if let Some(found) = &cluster.observed.requested_snapshot {
        return found
            .clone()
            .map(Source::Snapshot)
            .map_err(|why| (why, "`ballast backup list` shows the backups."));
    }
    let candidates = applied
        .names()
        .filter(|name| (request == BEST || request == *name) && !cluster.is_stranger(applied, name));
    let best = candidates.filter_map(|name| Some((cluster.seat(name).progress?, name))).max();
    let why = if request == BEST {
        "no member runs on its data".into()
    } else {
        format!("{request:?} is no member that runs on its data")
    };
    best.map(|(_, name)| Source::Member(name.into()))
        .ok_or((why, "Write survivor, such a member's name, or backup/NAME."))
}

/// The members' own probes count too, in case it is the operator that is cut off.
fn has_quorum(cluster: Cluster, plan: &Plan) -> bool {
    let is_ready =
        |name: &&str| cluster.seat(name).pod.as_ref().is_some_and(ballast_control::live::Pod::ready);
    cluster.observed.membership.is_some()
        || plan.applied.names().filter(is_ready).count() * 2 > plan.applied.members.len()
}

/// Moves the record on. It comes before the objects, which say who may start.
pub fn advance(cluster: Cluster, plan: &mut Plan, now: Timestamp) {
    let Some(mut recovery) = plan.applied.recovery.take() else { return };
    let abandon = |plan: &mut Plan, why: &str| {
        plan.refusals.push(directive::refusal(
            RECOVER,
            format!("The recovery has ended, since {why}."),
            "Ask again if need be.",
        ));
    };
    match (&recovery.source, recovery.stage) {
        (Source::Member(survivor), Stage::Preparing)
            if cluster.entries().len() == 1 && cluster.is_alive(survivor) =>
        {
            let others =
                plan.applied.names().filter(|name| name != survivor && !cluster.seat(name).is_empty());
            (recovery.discards, recovery.stage) =
                (others.map(|name| cluster.discard(name)).collect(), Stage::Clearing);
        }
        (Source::Member(survivor), Stage::Preparing) if cluster.seat(survivor).is_empty() => {
            return abandon(plan, "the survivor has lost its data");
        }
        (Source::Member(_), Stage::Preparing) if now.duration_since(recovery.since) > PATIENCE => {
            recovery.since = now;
        }
        (Source::Snapshot(_), Stage::Preparing) if has_quorum(cluster, plan) => {
            recovery.stage = Stage::Ending;
        }
        // The old data goes only once the snapshot has been fetched and checked.
        (Source::Snapshot(_), Stage::Preparing) if cluster.observed.restore.address().is_some() => {
            (recovery.discards, recovery.stage) =
                (plan.applied.names().map(|name| cluster.discard(name)).collect(), Stage::Clearing);
            plan.applied.token = format!("{}-{}", cluster.model.new_token(), recovery.attempt());
        }
        (source, Stage::Clearing) if recovery.discards.is_empty() => {
            let names: Vec<_> = plan.applied.names().map(String::from).collect();
            for name in &names {
                plan.applied.forget(name);
            }
            if matches!(source, Source::Member(_)) {
                return;
            }
            (plan.applied.phase, plan.applied.cluster_id, recovery.stage) = (Phase::New, None, Stage::Ending);
        }
        (_, Stage::Ending) if plan.applied.phase == Phase::Running && cluster.observed.restore.is_over() => {
            return;
        }
        _ => {}
    }
    plan.applied.recovery = Some(recovery);
}

/// The steps, while the recovery has the cluster to itself.
pub fn next(cluster: Cluster, plan: &mut Plan) -> Option<Move> {
    let mut recovery = plan.applied.recovery.clone().filter(|recovery| recovery.stage != Stage::Ending)?;
    recovery.discards.retain(|discard| healing::proceed(cluster, plan, discard));
    let next = match (&recovery.source, recovery.stage) {
        (Source::Member(survivor), Stage::Preparing) => {
            let container = format!("recover-{}", recovery.attempt());
            let is_due = cluster.seat(survivor).live_pod().is_some_and(|pod| {
                let mut added = pod.spec["ephemeralContainers"].as_array().into_iter().flatten();
                pod.container("etcd").is_some_and(|etcd| etcd.state.running.is_some())
                    && added.all(|added| added["name"] != container)
            });
            if is_due && recovery.discards.is_empty() {
                Move::Call(Call::RestartInPlace { member: survivor.clone(), container })
            } else {
                Move::Wait(format!("Waiting for {survivor} to start as the only member."))
            }
        }
        (_, Stage::Preparing) => Move::Wait("Fetching and checking the snapshot to recover from.".into()),
        _ => Move::Wait("Clearing away the old volumes.".into()),
    };
    plan.applied.recovery = Some(recovery);
    Some(next)
}

impl Recovery {
    pub fn attempt(&self) -> String {
        digest(&json!(self.since))[..8].into()
    }
}
