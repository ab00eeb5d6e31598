//! Whose turn it is, and what status says.

use std::time::Duration;

use ballast_control::{Action, Subject, directive::Directives, job};
use ballast_core_api::Finding;
use ballast_etcd_api::v1alpha2::DefragMember;
use jiff::SignedDuration;
use serde_json::json;

use super::{Applied, Defrag, Defragment, Observed, Size};
use crate::plan::Cluster;

type Plan = ballast_control::Plan<Applied, Defragment>;

const DEFRAGMENTED: &str = "Defragmented";

enum Verdict {
    Done,
    Working(String),
    /// For as long as it takes.
    Queued(String),
    /// Until its patience ends.
    HeldUp(String),
    Failed(String),
}

pub(super) fn plan(subject: &Subject<'_, Defrag>, observed: &Observed) -> Plan {
    let Some(cluster) = &observed.cluster else { return linger(subject) };
    let mut plan = Plan::new(subject.applied.clone());
    let verdict = match (cluster, &observed.earlier) {
        (Err(missing), _) => Verdict::HeldUp(missing.cause.clone()),
        (_, Some(earlier)) => Verdict::Queued(format!("EtcdDefrag {earlier} goes first.")),
        (Ok((model, _)), _) if model.upkeep.paused => {
            Verdict::Queued(format!("EtcdCluster {} is paused.", model.name))
        }
        (Ok((model, observed)), _) => {
            work(subject, Cluster { model, observed, directives: &Directives::default() }, &mut plan)
        }
    };
    let finished = plan.applied.members.iter().filter(|member| member.outcome.is_some()).count();
    let trouble = if let Verdict::HeldUp(why) = &verdict { Some(why.clone()) } else { None };
    let given_up = plan.applied.effort.note(finished as u64, trouble, subject.model.patience, subject.now);
    report(given_up.map_or(verdict, Verdict::Failed), subject, &mut plan);
    plan
}

fn work(subject: &Subject<'_, Defrag>, cluster: Cluster, plan: &mut Plan) -> Verdict {
    let (model, members) = (subject.model, &mut plan.applied.members);
    let now = serde_json::from_value(json!(job::seconds(subject.now))).ok();
    let bytes = |size: u64| i64::try_from(size).ok();
    if let Some(turn) = members.iter_mut().find(|member| member.outcome.is_none()) {
        match (model.results.get(&turn.name), Size::of(cluster.seat(&turn.name))) {
            (Some(Some(complaint)), _) => {
                (turn.outcome, turn.reason, turn.finished_at) =
                    (Some("Failed".into()), Some(complaint.clone()), now);
                return Verdict::Failed(format!("{} could not be defragmented: {complaint}.", turn.name));
            }
            (Some(None), after) => {
                turn.db_size_after = after.and_then(|size| bytes(size.total));
                turn.reclaimed_bytes = turn
                    .db_size_before
                    .zip(turn.db_size_after)
                    .map(|(before, after)| (before - after).max(0));
                (turn.outcome, turn.finished_at) = (Some(DEFRAGMENTED.into()), now.clone());
            }
            (None, _) => {}
        }
    }
    members.retain(|member| member.outcome.is_some());

    let mut names: Vec<_> = cluster.entries().iter().map(|entry| entry.name.as_str()).collect();
    if names.is_empty() || !names.iter().all(|name| cluster.serves(name)) {
        return Verdict::HeldUp(format!("Not every member of EtcdCluster {} serves.", cluster.model.name));
    }
    plan.applied.started.get_or_insert(subject.now);
    names.retain(|name| members.iter().all(|member| member.name != *name));
    names.sort_by_key(|name| (cluster.is_leader(name), *name));
    for name in names {
        let size = Size::of(cluster.seat(name));
        let role = Some(if cluster.is_leader(name) { "leader" } else { "follower" }.into());
        let turn = DefragMember {
            name: name.into(),
            role,
            db_size_before: size.and_then(|size| bytes(size.total)),
            ..DefragMember::default()
        };
        if size.is_some_and(|size| model.rule.selects(&size)) {
            members.push(turn);
            // The cluster stops no pod once it sees this phase.
            if subject
                .resource
                .status
                .as_ref()
                .is_some_and(|status| status.phase.as_deref() == Some("Running"))
            {
                plan.call(Defragment(name.into()));
            }
            return Verdict::Working(format!("Defragmenting {name}."));
        }
        members.push(DefragMember {
            outcome: Some("Skipped".into()),
            reason: Some("BelowThreshold".into()),
            finished_at: now.clone(),
            ..turn
        });
    }
    Verdict::Done
}

fn report(verdict: Verdict, subject: &Subject<'_, Defrag>, plan: &mut Plan) {
    let count =
        plan.applied.members.iter().filter(|member| member.outcome.as_deref() == Some(DEFRAGMENTED)).count();
    let underway = if plan.applied.started.is_some() { "Running" } else { "Pending" };
    let phase = match verdict {
        Verdict::Done => {
            plan.ready(
                "Complete",
                format!("{count} of {} members were defragmented.", plan.applied.members.len()),
            );
            "Complete"
        }
        Verdict::Failed(cause) => {
            plan.findings.push(Finding::error(
                "TaskFailed",
                "spec.clusterRef.name",
                cause,
                "Remove the cause, and create another.",
            ));
            "Failed"
        }
        Verdict::Working(message) | Verdict::Queued(message) | Verdict::HeldUp(message) => {
            plan.not_ready(underway, message);
            plan.recheck_in(job::RECHECK);
            underway
        }
    };
    plan.status = json!({
        "phase": phase,
        "startedAt": plan.applied.started.map(job::seconds),
        "completedAt": (phase != underway).then(|| job::seconds(subject.now)),
        "defragmented": count,
        "members": Some(&plan.applied.members).filter(|members| !members.is_empty()),
    });
}

/// Keeps the status of a pass that has ended, until its time is up.
fn linger(subject: &Subject<'_, Defrag>) -> Plan {
    let (mut plan, status) =
        (Plan::new(Applied::default()), subject.resource.status.clone().unwrap_or_default());
    let kept = subject
        .resource
        .spec
        .ttl_seconds_after_finished
        .map(|seconds| SignedDuration::from_secs(seconds.into()));
    if let Some((ended, kept)) = job::time(status.completed_at.as_ref()).zip(kept) {
        match Duration::try_from(kept - subject.now.duration_since(ended)) {
            Ok(left) => plan.recheck_in(left),
            Err(_) => plan.push(Action::Delete(subject.reference.clone())),
        }
    }
    (plan.status, plan.conditions, plan.findings) = (json!(status), status.conditions, status.findings);
    plan
}
