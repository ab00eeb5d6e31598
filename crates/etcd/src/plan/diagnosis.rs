//! What is wrong with a live cluster, in words.

use ballast_control::{diagnosis::quorum_lost, live::Pod};
use ballast_core_api::Finding;
use jiff::{SignedDuration, Timestamp};

use super::Cluster;
use crate::{
    applied::{Applied, Phase, Stage},
    client::wire::Alarm,
    model::{Auth, quorum},
    observe::Answer,
};

const TIME_TO_START: SignedDuration = SignedDuration::from_secs(20);

pub fn findings(cluster: Cluster, applied: &Applied, now: Timestamp) -> Vec<Finding> {
    let is_mending = applied.recovery.as_ref().is_some_and(|recovery| recovery.stage != Stage::Ending);
    let quorum =
        data_lost(cluster, applied).or_else(|| no_quorum(cluster, applied, now)).filter(|_| !is_mending);
    let checks = [stranger, rejected, outsider, unknown_member, alarm];
    quorum.into_iter().chain(checks.into_iter().filter_map(|check| check(cluster, applied))).collect()
}

/// The members' own probes say so, which tells it from an operator that cannot reach them.
fn no_quorum(cluster: Cluster, applied: &Applied, now: Timestamp) -> Option<Finding> {
    let pods = || applied.names().filter_map(|name| cluster.seat(name).pod.as_ref());
    let is_meant_to_run = applied.phase == Phase::Running && cluster.model.size > 0;
    if !is_meant_to_run || cluster.observed.membership.is_some() || pods().any(Pod::ready) {
        return None;
    }
    let silent: Vec<_> = applied.names().filter(|name| cluster.seat(name).status().is_none()).collect();
    let cause = match silent.join(", ") {
        names if names.is_empty() => "Every member runs, but they elect no leader.".into(),
        names => format!(
            "etcd has no quorum, since these of its {} members do not answer: {names}.",
            applied.members.len()
        ),
    };
    let lost = quorum_lost(cause, "spec.replicas", pods(), TIME_TO_START, now)?;
    Some(Finding { fix: format!("{} If they are gone for good, run `ballast recover`.", lost.fix), ..lost })
}

/// Why a member does not serve. A stuck pod comes first, since the others may only be waiting for it.
pub fn not_serving(cluster: Cluster, applied: &Applied) -> Option<String> {
    let down = || applied.names().filter(|name| !cluster.serves(name));
    down()
        .find_map(|name| trouble(cluster, name))
        .or_else(|| down().next().map(|name| of_member(cluster, name)))
}

pub fn trouble(cluster: Cluster, name: &str) -> Option<String> {
    cluster.seat(name).pod.as_ref().and_then(Pod::trouble)
}

pub fn of_member(cluster: Cluster, name: &str) -> String {
    let seat = cluster.seat(name);
    trouble(cluster, name).unwrap_or_else(|| match (&seat.pod, &seat.answer) {
        (None, _) if cluster.observed.set.is_some() => {
            format!(
                "Pod {name} does not exist. If this lasts, the events of StatefulSet {} say why.",
                cluster.model.name
            )
        }
        (None, _) => format!("Pod {name} does not exist."),
        (Some(pod), _) if pod.metadata.deleting() => format!("Pod {name} is stopping."),
        (_, Answer::Empty) => format!("Member {name} has an empty volume, and waits to be let in."),
        (Some(pod), Answer::Silent(why)) if pod.ready() => {
            format!("Pod {name} is ready, but the operator cannot talk to it on port 2379: {why}.")
        }
        (_, Answer::Status(status)) if status.leader == 0 => format!("Member {name} has no leader."),
        _ => format!("Member {name} does not serve yet."),
    })
}

/// Members check each other's certificates by name, and a wildcard against the caller's full reverse name.
pub fn uncovered_peer(cluster: Cluster, applied: &Applied) -> Option<Finding> {
    let model = cluster.model;
    let (secret, certificate) =
        model.tls.peers.as_ref().zip(cluster.observed.secrets.peer_certificate.as_ref())?;
    let checks_callers = !model.flags.iter().any(|flag| flag.contains("skip-client-san-verification"));
    let missing = applied.names().map(|name| model.host(name)).find_map(|host| {
        let full = format!("{host}.{}", model.settings.cluster_domain);
        let needs_full = checks_callers && !certificate.dns_names.contains(&host);
        [Some(host), needs_full.then_some(full)].into_iter().flatten().find(|name| !certificate.covers(name))
    })?;
    Some(Finding::error(
        "CertificateLacksName",
        secret.certificate.field,
        format!("The certificate in Secret {} does not cover {missing}.", secret.certificate.name),
        format!("Issue it for {0} and {0}.{1}.", model.host("*"), model.settings.cluster_domain),
    ))
}

fn data_lost(cluster: Cluster, applied: &Applied) -> Option<Finding> {
    let empty: Vec<_> = applied.names().filter(|name| cluster.seat(name).is_empty()).collect();
    let total = applied.members.len();
    let has_quorum = cluster.observed.membership.is_some();
    let judged = match applied.phase {
        Phase::New | Phase::Upstream => false,
        // If the rest turn out to be empty too, the cluster is founded again.
        Phase::Founding | Phase::Recalled => {
            applied.names().all(|name| empty.contains(&name) || has_started(cluster, name))
        }
        Phase::Running => true,
    };
    (judged && !has_quorum && total - empty.len() < quorum(total) && !empty.is_empty()).then(|| {
        let with_claims = if cluster.model.storage.claim().is_some() { " and its claims" } else { "" };
        Finding::error(
            "QuorumLost",
            "spec.storage",
            format!("{} of {total} members have an empty volume ({}), so too few are left to refill them.", empty.len(), empty.join(", ")),
            format!("Run `ballast recover`, from a survivor or a backup. To start empty, delete the resource{with_claims} and apply it again."),
        )
    })
}

/// Whether etcd itself runs in the pod, and waits for a quorum without answering.
fn has_started(cluster: Cluster, name: &str) -> bool {
    matches!(&cluster.seat(name).answer, Answer::Silent(why) if why == crate::client::NO_ANSWER)
}

fn stranger(cluster: Cluster, applied: &Applied) -> Option<Finding> {
    let name = applied.names().find(|name| cluster.is_stranger(applied, name))?;
    Some(Finding::error(
        "SplitBrain",
        "spec.storage",
        format!("Member {name} runs on the data of another cluster."),
        format!("Put its own volume back, or have it refilled with `ballast replace KIND/NAME {name}`."),
    ))
}

fn rejected(cluster: Cluster, _: &Applied) -> Option<Finding> {
    let cause =
        format!("etcd does not accept the operator as `root`: {}.", cluster.observed.rejection.as_ref()?);
    let (field, fix) = match &cluster.model.auth {
        Auth::Password(secret) => (secret.field, "Put root's present password into the Secret."),
        _ => (
            cluster.model.per_api("spec.security", "spec.auth"),
            "Give the operator root's credentials, or turn authentication off in etcd.",
        ),
    };
    Some(Finding::error("AuthCredentialsRejected", field, cause, fix))
}

/// One that was removed by hand, and keeps failing on its old data.
fn outsider(cluster: Cluster, applied: &Applied) -> Option<Finding> {
    cluster.observed.membership.as_ref()?;
    let member = applied.members.iter().take(cluster.model.size).find(|member| {
        let seat = cluster.seat(&member.name);
        let restarted =
            seat.live_pod().and_then(|pod| pod.container("etcd")).is_some_and(|etcd| etcd.restart_count > 0);
        let had_data = member.ordered.is_some() || member.unverified;
        had_data
            && applied.discard.is_none()
            && applied.recovery.is_none()
            && restarted
            && !seat.is_empty()
            && cluster.entry(&member.name).is_none()
    })?;
    let cause = format!("{} holds data, but etcd no longer counts it as a member.", member.name);
    Some(Finding::error(
        "NotAMember",
        "spec.replicas",
        cause,
        format!("Have it join afresh with `ballast replace KIND/NAME {}`.", member.name),
    ))
}

fn unknown_member(cluster: Cluster, applied: &Applied) -> Option<Finding> {
    let ours: Vec<_> = applied.names().filter_map(|name| cluster.entry(name)).map(|entry| entry.id).collect();
    let entry = cluster.entries().iter().find(|entry| !ours.contains(&entry.id))?;
    let cause = format!("etcd lists a member at {} that Ballast does not run.", entry.peer_urls.join(", "));
    let fix = format!("Run `etcdctl member remove {:x}` when it is no longer needed.", entry.id);
    Some(Finding::warning("UnknownMember", "spec.replicas", cause, fix))
}

fn alarm(cluster: Cluster, _: &Applied) -> Option<Finding> {
    let (cause, fix) = if cluster.has_alarm(Alarm::Corrupt) {
        (
            "etcd has found a member whose data differs from the others'.",
            "Ballast replaces one that a majority outvotes. If this lasts, there is none: restore a backup.",
        )
    } else if cluster.has_alarm(Alarm::NoSpace) {
        (
            "The database has reached its quota, and etcd refuses writes.",
            "Writes go on once a tenth of the quota is free. If this lasts, delete keys or raise the quota.",
        )
    } else {
        return None;
    };
    Some(Finding::error("Alarm", "spec.storage", cause, fix))
}
