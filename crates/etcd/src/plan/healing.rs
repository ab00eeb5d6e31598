//! Replaces a member whose data is corrupt or out of reach. Its volume goes only once etcd has let go of its ID,
//! which proves that the others hold every acknowledged write.

use ballast_control::{
    directive::{self, REPLACE},
    volume::{self, Discard},
};
use jiff::Timestamp;

use super::{Cluster, Move, Plan, membership};
use crate::{applied::Applied, call::Call, client::wire::Alarm, model::quorum};

pub fn next(cluster: Cluster, plan: &mut Plan, now: Timestamp) -> Option<Move> {
    note_stranded(cluster, &mut plan.applied, now);
    let requested = cluster.directives.replace.as_deref().filter(|name| {
        let objection = objection(cluster, &plan.applied, name);
        plan.refusals.extend(objection.map(|(why, fix)| {
            directive::refusal(REPLACE, format!("{name} is not replaced, since {why}."), fix)
        }));
        objection.is_none()
    });
    cluster.observed.membership.as_ref()?;
    if plan.applied.discard.is_none() {
        let name = requested.map(String::from).or_else(|| beyond_repair(cluster, &plan.applied, now));
        plan.applied.discard = name.map(|name| cluster.discard(&name));
    }
    let Some(discard) = plan.applied.discard.clone() else { return disarm(cluster, &plan.applied) };
    let name = &discard.member;
    if cluster.entry(name).is_some() {
        return Some(removal(cluster, &plan.applied, name));
    }
    if !proceed(cluster, plan, &discard) {
        plan.applied.discard = None;
        plan.applied.forget(name);
    }
    Some(Move::Wait(format!("Giving {name} a new volume.")))
}

/// False once the pod and the claim are gone.
pub fn proceed(cluster: Cluster, plan: &mut Plan, discard: &Discard) -> bool {
    let seat = cluster.seat(&discard.member);
    discard.proceed(plan, seat.pod.as_ref(), &seat.claim)
}

fn removal(cluster: Cluster, applied: &Applied, name: &str) -> Move {
    let others = applied.names().filter(|other| *other != name && cluster.is_alive(other)).count();
    let call = membership::removal(cluster, applied, name).filter(|_| others >= quorum(cluster.voters()));
    call.map_or_else(
        || Move::Wait(format!("{name} is replaced once the others have a quorum without it.")),
        Move::Call,
    )
}

/// Why not, and what to do.
fn objection(cluster: Cluster, applied: &Applied, name: &str) -> Option<(&'static str, &'static str)> {
    if !applied.has(name) {
        Some(("it is no member", "Name one of the cluster's pods."))
    } else if cluster.observed.membership.is_none() {
        Some(("there is no quorum to refill it", "Bring members back, or run `ballast recover`."))
    } else if cluster.is_alive(name) {
        Some(("it is a working member", "To move it, cordon its node and delete its pod first."))
    } else {
        applied.discard.as_ref().map(|_| ("another member is being replaced", "Ask again afterwards."))
    }
}

/// Time counts only while the others carry on without it.
fn note_stranded(cluster: Cluster, applied: &mut Applied, now: Timestamp) {
    for member in &mut applied.members {
        if cluster.observed.membership.is_none() || cluster.is_alive(&member.name) {
            member.stranded_since = None;
        } else if is_stranded(cluster, &member.name, now) {
            member.stranded_since.get_or_insert(now);
        }
    }
}

fn is_stranded(cluster: Cluster, name: &str, now: Timestamp) -> bool {
    cluster.seat(name).pod.as_ref().is_some_and(|pod| volume::is_stranded(pod, now))
}

fn beyond_repair(cluster: Cluster, applied: &Applied, now: Timestamp) -> Option<String> {
    let odd_one = odd_one_out(cluster, applied);
    let mut members = applied.members.iter().filter(|member| !member.unverified);
    let member = members.find(|member| {
        let waited = member
            .stranded_since
            .zip(cluster.model.upkeep.replace_after)
            .is_some_and(|(since, limit)| now.duration_since(since) >= limit);
        let is_lost = cluster.seat(&member.name).cannot_read_its_data
            || (waited && is_stranded(cluster, &member.name, now));
        odd_one == Some(&member.name) || (is_lost && !cluster.is_alive(&member.name))
    });
    member.map(|member| member.name.clone())
}

/// The alarm may blame a sound member, as it does when the leader's data is the corrupt one. So they are compared.
fn odd_one_out<'a>(cluster: Cluster, applied: &'a Applied) -> Option<&'a str> {
    let hashes = hashes(cluster, applied)?;
    let is_outvoted = |hash| {
        let agreeing = |hash| hashes.iter().filter(|(_, other)| other == hash).count();
        hashes.iter().any(|(_, other)| other != hash && agreeing(other) >= quorum(cluster.voters()))
    };
    hashes.iter().find(|(_, hash)| is_outvoted(hash)).map(|(name, _)| *name)
}

/// Every voter's, while the alarm of corruption is up.
fn hashes<'a>(cluster: Cluster, applied: &'a Applied) -> Option<Vec<(&'a str, (u32, i64))>> {
    applied
        .names()
        .filter(|name| cluster.is_voter(name))
        .map(|name| Some((name, cluster.seat(name).hash?)))
        .collect()
}

fn disarm(cluster: Cluster, applied: &Applied) -> Option<Move> {
    let hashes = hashes(cluster, applied)?;
    let all_agree = hashes.len() > 1
        && hashes.len() == cluster.voters()
        && hashes.iter().all(|(_, hash)| *hash == hashes[0].1);
    all_agree.then_some(Move::Call(Call::Disarm(Alarm::Corrupt)))
}
