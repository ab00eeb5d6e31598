//! Replacing, adding and removing members. Every step starts from etcd's own list, read with a quorum.

use ballast_core_api::Finding;

use super::{Cluster, Move, diagnosis};
use crate::{
    applied::{Applied, Member},
    call::Call,
};

pub fn next(cluster: Cluster, applied: &mut Applied) -> Option<Move> {
    cluster.observed.membership.as_ref()?;
    reconcile_list(cluster, applied);
    // A dead voter goes first: etcd adds nobody while it is listed.
    remove_wiped(cluster, applied)
        .or_else(|| shrink(cluster, applied))
        .or_else(|| finish_joining(cluster, applied))
        .or_else(|| add_learner(cluster, applied))
        .or_else(|| grow(cluster, applied))
        .or_else(|| unfinished(cluster, applied))
}

/// Takes in what etcd knows better than the record.
fn reconcile_list(cluster: Cluster, applied: &mut Applied) {
    if let Some(leaving) = applied.leaving.clone().filter(|name| cluster.entry(name).is_none()) {
        applied.retire(&leaving);
    }
    for entry in cluster.entries() {
        let next_ordinal = cluster.model.member_name(applied.members.len());
        let fits = cluster.model.per_api(entry.name == next_ordinal, !applied.has(&entry.name));
        if fits && entry.peer_urls.contains(&cluster.model.peer_url(&entry.name)) {
            applied.members.push(Member { name: entry.name.clone(), unverified: true, ..Member::default() });
        }
    }
    // A claim is never deleted under a listed member.
    applied.retired.retain(|name| cluster.entry(name).is_none());
    for member in &mut applied.members {
        member.unverified &= !cluster.is_alive(&member.name) && !cluster.seat(&member.name).is_empty();
    }
}

/// An ID that has run, or may have, has made promises that an empty volume cannot keep.
fn remove_wiped(cluster: Cluster, applied: &Applied) -> Option<Move> {
    applied.members.iter().find_map(|member| {
        let seat = cluster.seat(&member.name);
        let (entry, pod) = (cluster.entry(&member.name)?, seat.live_pod().filter(|_| seat.is_empty())?);
        let used =
            !entry.name.is_empty() || member.ordered.as_ref().is_some_and(|uid| *uid != pod.metadata.uid);
        used.then(|| Move::Call(Call::Remove { member: member.name.clone(), id: entry.id }))
    })
}

fn shrink(cluster: Cluster, applied: &mut Applied) -> Option<Move> {
    let leaving = applied.leaving.clone().or_else(|| choose_leaver(cluster, applied))?;
    if cluster.entry(&leaving).is_none() {
        applied.retire(&leaving);
        return Some(Move::Wait(format!("Removing {leaving}.")));
    }
    // A live voter may be what holds the quorum up, or the only one with all the data.
    let others: Vec<_> = applied.names().filter(|name| *name != leaving && cluster.is_voter(name)).collect();
    let needed = cluster.is_voter(&leaving)
        && (!others.iter().all(|name| cluster.serves(name)) || cluster.needs_as_bridge(applied, &leaving));
    if needed && (cluster.is_alive(&leaving) || !others.iter().any(|name| cluster.serves(name))) {
        return None;
    }
    let call = removal(cluster, applied, &leaving)?;
    applied.leaving = Some(leaving);
    Some(Move::Call(call))
}

/// The next call that takes a listed member out. A leader hands over first.
pub fn removal(cluster: Cluster, applied: &Applied, name: &str) -> Option<Call> {
    let (to, id) = cluster.heir(applied, name)?;
    Some(if cluster.is_leader(name) {
        Call::MoveLeader { to, id }
    } else {
        Call::Remove { member: name.into(), id: cluster.entry(name)?.id }
    })
}

/// A StatefulSet can only lose its last pod. Otherwise the least useful member goes.
fn choose_leaver(cluster: Cluster, applied: &Applied) -> Option<String> {
    let names: Vec<_> = applied.names().collect();
    let leaver = if cluster.model.uses_stateful_set() {
        names.last()
    } else {
        names
            .iter()
            .rev()
            .min_by_key(|name| (cluster.is_voter(name), cluster.serves(name), cluster.is_leader(name)))
    };
    leaver.filter(|_| names.len() > cluster.model.size).map(|name| (*name).into())
}

/// Orders a listed member that has yet to start, and promotes one that has.
fn finish_joining(cluster: Cluster, applied: &mut Applied) -> Option<Move> {
    let mut next = None;
    for member in &mut applied.members {
        let (seat, Some(entry)) = (cluster.seat(&member.name), cluster.entry(&member.name)) else { continue };
        if entry.name.is_empty() && seat.is_empty() {
            member.ordered = seat.live_pod().map(|pod| pod.metadata.uid.clone());
        }
        if entry.is_learner {
            next = Some(match seat.status().filter(|_| !entry.name.is_empty()) {
                Some(_) => Move::Call(Call::Promote { member: member.name.clone(), id: entry.id }),
                None => Move::Wait(format!("Waiting for {} to start as a learner.", member.name)),
            });
        }
    }
    next
}

/// Only a pod that reports in is added: its name exists by then, and it can start at once.
fn add_learner(cluster: Cluster, applied: &mut Applied) -> Option<Move> {
    let waiting =
        |member: &&mut Member| cluster.entry(&member.name).is_none() && cluster.seat(&member.name).is_empty();
    let member = applied.members.iter_mut().take(cluster.model.size).find(waiting)?;
    member.ordered = None;
    Some(Move::Call(Call::AddLearner { member: member.name.clone() }))
}

/// All new pods start together; they then join one by one.
fn grow(cluster: Cluster, applied: &mut Applied) -> Option<Move> {
    if applied.members.len() >= cluster.model.size || applied.leaving.is_some() || !applied.retired.is_empty()
    {
        return None;
    }
    let mut grown = applied.clone();
    grown.fill(cluster.model);
    let leftover =
        grown.names().filter(|name| !applied.has(name)).find_map(|name| cluster.seat(name).claim.as_ref());
    if let Some(claim) = leftover {
        let cause = format!(
            "Claim {} is left from an earlier member, and a new one must start empty.",
            claim.metadata.name
        );
        return Some(Move::Blocked(Finding::error(
            "LeftoverClaim",
            "spec.replicas",
            cause,
            "Delete that claim.",
        )));
    }
    if let Some(uncovered) = diagnosis::uncovered_peer(cluster, &grown) {
        return Some(Move::Blocked(uncovered));
    }
    *applied = grown;
    None
}

fn unfinished(cluster: Cluster, applied: &Applied) -> Option<Move> {
    let reason = if let Some(name) = applied.retired.first() {
        format!("Deleting the pod and the volume of {name}.")
    } else if applied.members.len() > cluster.model.size {
        "A member is removed once all the others serve.".into()
    } else {
        let member = applied.members.iter().find(|member| cluster.entry(&member.name).is_none())?;
        let hint =
            " Its volume was found, and if that holds an earlier member's data, run `ballast replace`.";
        format!("Waiting for {} to join.{}", member.name, if member.unverified { hint } else { "" })
    };
    Some(Move::Wait(reason))
}
