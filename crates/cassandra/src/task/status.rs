//! What a task says of itself, while it runs and afterwards.

use ballast_cassandra_api::CassandraTaskStatus;
use ballast_control::{Action, ObjectRef, Plan, job};
use ballast_core_api::{Condition, Finding};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Map, json};

use super::{Applied, Progress, Start, has_failed};

/// A task that has ended keeps its status, and never runs again.
pub(super) fn ended<A: Default, C>(
    status: &impl Serialize,
    task: &ObjectRef,
    time_to_live: Option<SignedDuration>,
    now: Timestamp,
) -> Plan<A, C> {
    let mut plan = Plan::new(A::default());
    plan.status = json!(status);
    let status = CassandraTaskStatus::deserialize(&plan.status).unwrap_or_default();
    plan.conditions.clone_from(&status.conditions);
    if plan.conditions.iter().all(|condition| condition.kind != "Ready") {
        plan.set(Condition::new("Ready", !has_failed(&status), "Finished", "Another operator ran it."));
    }
    plan.findings.extend(status.findings.iter().filter(|finding| finding.code == "TaskFailed").cloned());
    let left = job::time(status.completion_time.as_ref())
        .zip(time_to_live)
        .map(|(end, life)| life - now.duration_since(end));
    match left {
        Some(left) if left.is_positive() => plan.recheck_in(left.unsigned_abs()),
        Some(_) => plan.push(Action::Delete(task.clone())),
        None => {}
    }
    plan
}

/// Upstream's three conditions and `Ready`, for a task that has succeeded, has failed or says what it is at.
pub(super) fn conclude<A, C>(plan: &mut Plan<A, C>, verdict: Verdict, now: Timestamp) {
    let flag = |kind: &str, holds: bool| Condition::new(kind, holds, kind, "");
    let (running, complete, failed) = match verdict {
        Verdict::Waiting(message) => {
            plan.not_ready("Waiting", message);
            (plan.status["startTime"].is_string(), false, false)
        }
        Verdict::Running(message) => {
            plan.not_ready("Running", message);
            (true, false, false)
        }
        Verdict::Complete(message) => {
            plan.ready("Complete", message);
            (false, true, false)
        }
        Verdict::Failed(cause) => {
            plan.findings.push(Finding::error(
                "TaskFailed",
                "spec",
                cause,
                "Remove the cause, and create another task.",
            ));
            (false, false, true)
        }
    };
    plan.conditions.extend([flag("Running", running), flag("Complete", complete), flag("Failed", failed)]);
    plan.status["completionTime"] = json!((complete || failed).then(|| job::seconds(now)));
}

pub(super) enum Verdict {
    Waiting(String),
    Running(String),
    Complete(String),
    Failed(String),
}

pub(super) fn report(plan: &mut Plan<Applied, Start>) {
    let stage = |progress: &Progress| match (progress.started, progress.ended, &progress.error) {
        (_, Some(_), Some(_)) => "ERROR",
        (_, Some(_), None) => "COMPLETED",
        (Some(_), None, _) => "RUNNING",
        (None, None, _) => "WAITING",
    };
    let pods = &plan.applied.pods;
    let count = |name| pods.values().filter(|progress| stage(progress) == name).count();
    let entry = |(pod, progress): (&String, &Progress)| {
        let status = json!({
            "status": stage(progress),
            "jobId": progress.running.as_ref().map(|(id, _)| id),
            "startTime": progress.started.map(job::seconds),
            "completionTime": progress.ended.map(job::seconds),
            "retries": progress.retries,
            "error": progress.error,
        });
        (pod.clone(), status)
    };
    plan.status = json!({
        "startTime": plan.applied.started.map(job::seconds),
        "active": count("RUNNING"),
        "succeeded": count("COMPLETED"),
        "failed": count("ERROR"),
        "podStatuses": pods.iter().map(entry).collect::<Map<_, _>>(),
    });
}
