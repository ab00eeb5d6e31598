//! Why a resource's pods do not run, in the same words for every system.
//!
//! A healthy or merely starting workload costs no request. Events and network policies are asked for only once
//! something has stood still for a while.

mod causes;
mod field;
mod log;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::Result;
use ballast_core_api::Finding;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::{
    causes::{of_refusal, storage_class_missing},
    field::Fields,
    log::telling_line,
};
use crate::{
    DIGEST_ANNOTATION, ObjectRef, Reader, kind,
    live::{Claim, Meta, Pod, StatefulSet},
};

/// A sound start passes through most of these states, and leaves each sooner than this.
const GRACE: SignedDuration = SignedDuration::from_secs(4);
/// No watch shows a new event.
const WHILE_STALLED: Duration = Duration::from_secs(4);

/// Any change to a StatefulSet ends its controller's back-off, which would grow to 17 minutes.
const RETRIED: &str = "ballast.dev/retried";
const BETWEEN_RETRIES: SignedDuration = SignedDuration::from_secs(10);

/// What a resource runs.
#[derive(Default)]
pub struct Workload<'a> {
    pub sets: Vec<&'a StatefulSet>,
    pub pods: Vec<&'a Pod>,
    pub claims: Vec<&'a Claim>,
    /// The pods that the operator could not talk to, each with the port and the error.
    pub silent: Vec<(&'a Pod, u16, &'a str)>,
}

#[derive(Default)]
pub(crate) struct Diagnosis {
    /// Errors, the likeliest root cause first, and one for each code.
    pub findings: Vec<Finding>,
    pub recheck: Option<Duration>,
    /// A patch that has a StatefulSet try again to create the pod that it was refused.
    pub retry: Option<(ObjectRef, Value)>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    reason: String,
    message: String,
    last_timestamp: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Policy {
    metadata: Meta,
    spec: Value,
}

/// `troubled_since` is when the resource stopped being ready.
pub(crate) async fn diagnose(
    workload: &Workload<'_>,
    manifest: &Value,
    troubled_since: Option<Timestamp>,
    reader: &Reader,
    now: Timestamp,
) -> Result<Diagnosis> {
    let (fields, mut diagnosis) = (Fields::of(manifest), Diagnosis::default());
    let mut has_stalled = |since: Option<Timestamp>| {
        let left = GRACE - since.map_or(SignedDuration::ZERO, |since| now.duration_since(since));
        let wait = if left.is_positive() { left.unsigned_abs() } else { WHILE_STALLED };
        diagnosis.recheck = Some(diagnosis.recheck.map_or(wait, |other| other.min(wait)));
        !left.is_positive()
    };
    let events = async |object: &Meta| {
        let query = format!("fieldSelector=involvedObject.uid%3D{}", object.uid);
        let mut events: Vec<Event> = reader.query(kind::EVENT, &object.namespace, &query).await?;
        events.sort_by_key(|event| std::cmp::Reverse(event.last_timestamp));
        anyhow::Ok(events)
    };
    let mut found = Vec::new();

    // Their fellows are stuck for the same reason, or will be asked about next.
    let unbound = workload.claims.iter().filter(|claim| !claim.has_volume() && !claim.metadata.deleting());
    if let Some(claim) = unbound.into_iter().find(|claim| has_stalled(claim.metadata.creation_timestamp)) {
        found.extend(causes::of_claim(claim, &workload.pods, &events(&claim.metadata).await?, &fields));
    }
    let is_short = |set: &&&StatefulSet| set.spec["replicas"].as_u64() > Some(set.status.replicas.into());
    if let Some(set) = workload.sets.iter().filter(is_short).find(|_| has_stalled(troubled_since)) {
        let refusal = causes::of_set(set, &workload.pods, &events(&set.metadata).await?, &fields);
        diagnosis.retry = refusal.as_ref().and_then(|_| retry(&set.metadata, now));
        found.extend(refusal);
    }
    let (claim_is_cause, mut asked) = (!found.is_empty(), false);
    for pod in workload
        .pods
        .iter()
        .filter(|pod| pod.has_lost_its_node() || (!pod.ready() && !pod.metadata.deleting()))
    {
        if let Some(finding) = causes::of_containers(pod, &fields) {
            found.push(finding);
        } else if pod.status.phase == "Pending" && has_stalled(pod.metadata.creation_timestamp) {
            if !pod.spec["nodeName"].is_string() {
                found.extend(causes::of_scheduler(pod, &fields).filter(|_| !claim_is_cause));
            } else if pod.ip().is_none() && !std::mem::replace(&mut asked, true) {
                found.extend(causes::of_kubelet(pod, &events(&pod.metadata).await?, &fields));
            }
        }
    }
    if let Some((pod, port, why)) =
        workload.silent.iter().find(|(pod, ..)| pod.ready() && has_stalled(troubled_since))
    {
        let policies: Vec<Policy> = reader.query(kind::NETWORK_POLICY, &pod.metadata.namespace, "").await?;
        found.push(causes::of_silence(pod, *port, why, &policies, &fields));
    }
    for finding in found {
        if diagnosis.findings.iter().all(|earlier| earlier.code != finding.code) {
            diagnosis.findings.push(finding);
        }
    }
    Ok(diagnosis)
}

fn retry(set: &Meta, now: Timestamp) -> Option<(ObjectRef, Value)> {
    let last = set.annotation(RETRIED).and_then(|time| time.parse().ok());
    let is_due = last.is_none_or(|last| now.duration_since(last) > BETWEEN_RETRIES);
    let patch = json!({"metadata": {"annotations": {RETRIED: now.to_string()}}});
    (is_due && set.annotation(DIGEST_ANNOTATION).is_some())
        .then(|| (set.reference(kind::STATEFUL_SET), patch))
}

/// For a cluster that has formed and is meant to run, once a restart of all of it should have ended.
pub fn quorum_lost<'a>(
    cause: String,
    field: &str,
    pods: impl IntoIterator<Item = &'a Pod>,
    time_to_start: SignedDuration,
    now: Timestamp,
) -> Option<Finding> {
    let oldest = pods.into_iter().filter_map(|pod| pod.metadata.creation_timestamp).min()?;
    let fix = "Bring the others back with their volumes; it then goes on by itself.";
    (now.duration_since(oldest) > time_to_start).then(|| Finding::error("QuorumLost", field, cause, fix))
}

/// `place` is the volume, as in "The volume of pod x".
pub fn disk_full(place: &str, field: &str) -> Finding {
    let fix = "Raise the size on its PersistentVolumeClaim, or free some space.";
    Finding::error("DiskFull", field, format!("{place} is full."), fix)
}
