//! Spells the cluster's state in each API's own fields and reasons.

use ballast_control::merge;
use ballast_core_api::{Condition, Finding};
use ballast_etcd_api::v1alpha2::{EtcdClusterSpec, Observed};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Cluster, Plan, diagnosis};
use crate::{
    applied::Phase,
    model::{Api, CLUSTER_LABEL, quorum},
    objects,
    observe::{MemberObject, hex},
};

struct Health {
    members: usize,
    serving: usize,
    /// Whether a cluster has ever formed.
    founded: bool,
    /// What keeps it from being ready.
    obstacle: Option<String>,
    message: String,
}

/// `pending` describes the change in hand. Returns whether the cluster is ready.
pub fn report(cluster: Cluster, plan: &mut Plan, pending: Option<String>, now: Timestamp) -> bool {
    let (applied, size) = (&plan.applied, cluster.model.size);
    let serving = applied.names().filter(|name| cluster.serves(name)).count();
    let obstacle = if size == 0 {
        let left = applied.names().find(|name| cluster.seat(name).pod.is_some());
        left.map(|name| format!("Pod {name} has yet to stop."))
    } else {
        let stuck = applied.names().find_map(|name| diagnosis::trouble(cluster, name));
        (stuck.or(pending).or_else(|| diagnosis::not_serving(cluster, applied))).or_else(|| {
            (serving != size).then(|| format!("{serving} members serve, and {size} are asked for."))
        })
    };
    let note = if applied.phase == Phase::Upstream {
        " Another operator created it, so Ballast only reports on it."
    } else {
        ""
    };
    let health = Health {
        members: if cluster.voters() > 0 { cluster.voters() } else { applied.members.len() },
        serving,
        founded: matches!(applied.phase, Phase::Running | Phase::Upstream),
        message: obstacle.clone().unwrap_or_else(|| format!("{serving} of {size} members serve.{note}")),
        obstacle,
    };
    match &cluster.model.api {
        Api::V1alpha1 => v1alpha1(cluster, plan, &health),
        Api::V1alpha2(spec) => v1alpha2(cluster, plan, &health, spec, now),
    }
    health.obstacle.is_none()
}

fn v1alpha1(cluster: Cluster, plan: &mut Plan, health: &Health) {
    let selector: Vec<_> =
        cluster.model.selector().into_iter().map(|(label, value)| format!("{label}={value}")).collect();
    plan.status = json!({"replicas": health.serving, "selector": selector.join(",")});
    let set = cluster.observed.set.as_ref();
    plan.set(match set {
        Some(_) => Condition::new("Initialized", true, "InitializationComplete", ""),
        None => Condition::new("Initialized", false, "InitializationStarted", ""),
    });
    // Scripts wait for this condition and then read the set, or the other way round.
    let set_agrees =
        set.is_some_and(|set| usize::try_from(set.status.ready_replicas) == Ok(cluster.model.size));
    match &health.obstacle {
        None if set_agrees => plan.ready("StatefulSetReady", &health.message),
        None => plan.not_ready("StatefulSetNotReady", "The StatefulSet has yet to count its pods."),
        Some(obstacle) if health.founded => plan.not_ready("StatefulSetNotReady", obstacle),
        Some(obstacle) => plan.not_ready("WaitingForFirstQuorum", obstacle),
    }
    if let Some(split) = plan.findings.iter().find(|finding| finding.code == "SplitBrain") {
        plan.set(Condition::new("Error", true, "Splitbrain", &split.cause));
    }
}

fn v1alpha2(cluster: Cluster, plan: &mut Plan, health: &Health, spec: &EtcdClusterSpec, now: Timestamp) {
    let Cluster { model, observed, .. } = cluster;
    let applied = &plan.applied;
    let allowed = SignedDuration::from_secs(spec.progress_deadline_seconds.into());
    let deadline = applied.changing_since.map(|since| since + allowed);
    let auth_enabled = observed.membership.as_ref().and_then(|membership| membership.auth_enabled);
    let broken =
        applied.names().filter(|name| cluster.seat(name).is_empty() && cluster.is_voter(name)).count();
    let target = Observed {
        replicas: spec.replicas,
        version: spec.version.clone(),
        storage: spec.storage.clone(),
        pod: spec.pod.clone(),
    };
    plan.status = json!({
        "readyMembers": health.serving,
        "brokenMembers": Some(broken).filter(|broken| *broken > 0),
        "clusterID": applied.cluster_id,
        "clusterToken": Some(&applied.token).filter(|token| !token.is_empty()),
        "authEnabled": auth_enabled.or(observed.reported["authEnabled"].as_bool()),
        "selector": format!("{CLUSTER_LABEL}={}", model.name),
        "observed": if observed.upstream { observed.reported["observed"].clone() } else { json!(target) },
        "progressDeadline": deadline.map(|deadline| format!("{deadline:.0}")),
    });

    let overdue = deadline.is_some_and(|deadline| deadline < now);
    let progressing = match (deadline.is_some(), overdue, health.founded) {
        (false, ..) => (false, "Reconciled"),
        (true, true, _) => (false, "DeadlineExceeded"),
        (true, false, false) => (true, "WaitingForSeed"),
        (true, false, true) => (true, "SpecChanged"),
    };
    let (mut available, degraded) = availability(cluster, health, overdue);
    if !health.founded && plan.findings.iter().any(|finding| finding.code == "CertManagerNotInstalled") {
        available = (false, "CertManagerNotInstalled");
    }
    for (kind, (holds, reason)) in
        [("Progressing", progressing), ("Available", available), ("Degraded", degraded)]
    {
        plan.set(Condition::new(kind, holds, reason, &health.message));
    }
    let reason = if progressing.0 {
        progressing.1
    } else if degraded.0 {
        degraded.1
    } else {
        available.1
    };
    plan.set(Condition::new("Ready", health.obstacle.is_none(), reason, &health.message));
    if overdue {
        let cause = format!(
            "The change has taken more than {} s. {}",
            spec.progress_deadline_seconds, health.message
        );
        let fix = "Remove the cause; Ballast keeps trying.";
        plan.findings.push(Finding::warning("DeadlineExceeded", "spec.progressDeadlineSeconds", cause, fix));
    }
}

type Verdict = (bool, &'static str);

/// `Available`, then `Degraded`.
fn availability(cluster: Cluster, health: &Health, overdue: bool) -> (Verdict, Verdict) {
    let unavailable = |reason| ((false, reason), (false, reason));
    if cluster.model.size == 0 {
        unavailable("Paused")
    } else if cluster.observed.rejection.is_some() {
        unavailable("AuthCredentialsRejected")
    } else if !health.founded {
        unavailable(if overdue { "BootstrapFailed" } else { "ClusterUnreachable" })
    } else if health.serving < quorum(health.members) {
        ((false, "QuorumLost"), (true, "QuorumLost"))
    } else if health.serving < health.members {
        ((true, "QuorumAvailable"), (true, "MembersUnhealthy"))
    } else {
        ((true, "QuorumHealthy"), (false, "QuorumHealthy"))
    }
}

/// The status of an EtcdMember. What cannot be seen just now stays as it was last seen.
pub fn of_member(cluster: Cluster, name: &str, object: &MemberObject, now: Timestamp) -> Value {
    let (seat, previous) = (cluster.seat(name), &object.status);
    let pod = seat.pod.as_ref();
    let version = seat.status().map(|status| status.version.as_str()).or(previous["version"].as_str());
    let mut conditions = vec![if cluster.serves(name) {
        Condition::new("Ready", true, "PodReady", "")
    } else {
        Condition::new("Ready", false, "PodNotReady", diagnosis::of_member(cluster, name))
    }];
    if let Some((running, wanted)) = version.zip(cluster.model.version()) {
        let drifted = running != wanted.to_string();
        let reason = if drifted { "VersionMismatch" } else { "VersionMatched" };
        conditions.push(Condition::new(
            "VersionDrifted",
            drifted,
            reason,
            format!("It runs etcd {running}."),
        ));
    }
    for condition in &mut conditions {
        let mut earlier = previous["conditions"].as_array().into_iter().flatten();
        let same =
            earlier.find(|old| old["type"] == condition.kind && old["status"] == json!(condition.status));
        let since = same.and_then(|old| old["lastTransitionTime"].as_str());
        condition.last_transition_time = Some(since.map_or_else(|| format!("{now:.0}"), String::from));
        condition.observed_generation = Some(object.metadata.generation);
    }
    let listed = cluster.observed.membership.is_some();
    let mut status = json!({
        "memberID": if listed { json!(cluster.entry(name).map(|entry| hex(entry.id))) } else { previous["memberID"].clone() },
        "isVoter": if listed { json!(cluster.is_voter(name)) } else { previous["isVoter"].clone() },
        "podName": pod.map(|pod| &pod.metadata.name),
        "podUID": pod.map(|pod| &pod.metadata.uid),
        "pvcName": seat.claim.as_ref().map(|claim| &claim.metadata.name),
        "version": version,
        "replicas": u8::from(pod.is_some()),
        "selector": objects::member_selector(cluster.model, name),
        "observedGeneration": object.metadata.generation,
        "conditions": conditions,
    });
    merge::drop_nulls(&mut status);
    status
}
