//! From nothing, or from volumes that were left behind, to a running cluster.

use ballast_control::{Action, kind, live::Pod, merge};
use serde_json::{Value, json};

use super::{Cluster, Move, Plan, diagnosis};
use crate::{
    applied::{Applied, Member, Phase},
    model::Version,
    objects::ORDER_ANNOTATION,
    observe::{Seat, hex},
};

/// Brings the record in line with a resource that it has not met: a new one, one whose record was lost,
/// or the namesake of a deleted one.
pub fn recall(cluster: Cluster, applied: &mut Applied) {
    let Cluster { model, observed, .. } = cluster;
    if applied.resource_uid == model.uid && applied.phase != Phase::Upstream {
        return;
    }
    if applied.members.is_empty() || applied.phase == Phase::Upstream {
        let set = observed.set.as_ref().filter(|set| is_ours(cluster, &set.metadata));
        let members = found_members(cluster);
        *applied = Applied {
            phase: if members.is_empty() && !observed.unlabelled_claims {
                Phase::New
            } else {
                Phase::Recalled
            },
            token: observed.reported["clusterToken"].as_str().map_or_else(|| model.new_token(), String::from),
            members,
            pod_template: set.map(|set| set.spec["template"].clone()),
            claim_template: set.and_then(|set| set.spec["volumeClaimTemplates"].get(0).cloned()),
            ..Applied::default()
        };
        // An ordinal that has no claim may still be a member.
        if applied.phase == Phase::Recalled && model.uses_stateful_set() {
            applied.fill(model);
            applied.members.iter_mut().for_each(|member| member.unverified = true);
        }
    } else {
        // The volumes may have been swapped since, so nothing is taken for granted until they run.
        *applied = Applied {
            phase: Phase::Recalled,
            cluster_id: None,
            pod_template: None,
            claim_template: None,
            next_template: None,
            discard: None,
            recovery: None,
            ..applied.clone()
        };
    }
    applied.resource_uid.clone_from(&model.uid);
}

fn is_ours(cluster: Cluster, object: &ballast_control::live::Meta) -> bool {
    object.made_by_ballast() && object.controller().is_none_or(|owner| owner.uid == cluster.model.uid)
}

/// The members of which something is left.
pub fn found_members(cluster: Cluster) -> Vec<Member> {
    let Cluster { model, observed, .. } = cluster;
    let remains = |seat: &Seat| {
        seat.pod.is_some()
            || seat.claim.as_ref().is_some_and(|claim| !claim.metadata.deleting())
            || seat
                .object
                .as_ref()
                .is_some_and(|object| observed.upstream || is_ours(cluster, &object.metadata))
    };
    let found = observed.seats.iter().filter(|(_, seat)| remains(seat)).map(|(name, _)| name.clone());
    let names: Vec<_> = if model.uses_stateful_set() {
        let ordinals =
            found.filter_map(|name| name.strip_prefix(&format!("{}-", model.name))?.parse::<u8>().ok());
        ordinals
            .max()
            .into_iter()
            .flat_map(|last| 0..=last)
            .map(|ordinal| model.member_name(ordinal.into()))
            .collect()
    } else {
        found.collect()
    };
    names.into_iter().map(|name| Member { name, unverified: true, ..Member::default() }).collect()
}

/// Moves between the phases, on the evidence of the members' answers.
pub fn advance(cluster: Cluster, applied: &mut Applied) {
    let seats = || applied.names().map(|name| cluster.seat(name));
    // Founders begin in term 1, and an election raises it. Only an elected cluster answers clients at all.
    let has_run = seats().filter_map(Seat::status).any(|status| status.raft_term > 1);
    let all_empty = seats().all(Seat::is_empty);
    match applied.phase {
        Phase::New | Phase::Founding | Phase::Recalled if has_run => applied.phase = Phase::Running,
        Phase::Founding | Phase::Recalled if all_empty => {
            (applied.phase, applied.oldest, applied.token) = (Phase::New, None, cluster.model.new_token());
            for member in &mut applied.members {
                (member.ordered, member.unverified) = (None, false);
            }
        }
        _ => {}
    }
    if applied.phase == Phase::New {
        while let Some(last) = applied.members.last().filter(|_| applied.members.len() > cluster.model.size) {
            applied.retire(&last.name.clone());
        }
        if applied.retired.is_empty() {
            applied.fill(cluster.model);
        }
    }
    if let Some(membership) = &cluster.observed.membership {
        applied.cluster_id.get_or_insert_with(|| hex(membership.cluster_id));
        let versions = applied
            .names()
            .map(|name| cluster.seat(name).status().and_then(|status| Version::parse(&status.version)));
        // A member that does not answer may be the oldest.
        if let Some(oldest) = versions.min().flatten() {
            applied.oldest = Some(oldest.to_string());
        }
    }
}

/// Why nothing may be created yet, if so.
pub fn hold(cluster: Cluster, plan: &mut Plan) -> Option<Move> {
    let Cluster { model, observed, .. } = cluster;
    let wait = |reason: &str| Some(Move::Wait(reason.into()));
    if plan.applied.phase != Phase::Running && observed.predecessors {
        return wait("The pods of an earlier cluster of this name are still there.");
    }
    if plan.applied.phase == Phase::New {
        if !observed.secrets.faults.is_empty() {
            return wait("The cluster is founded once its Secrets are in order.");
        }
        if model.tls.is_used() && observed.secrets.copy.is_none() {
            return wait("Copying the certificates for the pods.");
        }
        if let Some(uncovered) = diagnosis::uncovered_peer(cluster, &plan.applied) {
            return Some(Move::Blocked(uncovered));
        }
        if start_over(cluster, plan) {
            return wait("Clearing away volumes that were never used.");
        }
        if model.restore.is_some() && observed.restore.address().is_none() {
            return wait("Fetching and checking the snapshot to start from.");
        }
    }
    if plan.applied.claim_template.is_none() {
        plan.applied.claim_template = model.storage.claim().cloned();
    }
    None
}

/// Until the first order, a wrong storage class and the like can be corrected, though claims and sets are immutable.
fn start_over(cluster: Cluster, plan: &mut Plan) -> bool {
    let Cluster { model, observed, .. } = cluster;
    let set = observed.set.as_ref().filter(|set| is_ours(cluster, &set.metadata));
    let claims = || observed.seats.values().filter_map(|seat| seat.claim.as_ref());
    let wanted = json!(model.storage.claim());
    let (recorded, live) = (json!(plan.applied.claim_template), set.map(|set| &set.spec));
    let set_differs = live.is_some_and(|spec: &Value| {
        spec["serviceName"] != model.headless_service.name
            || spec["volumeClaimTemplates"][0].is_null() != wanted.is_null()
    });
    let same_claims =
        merge::contains(&recorded, &wanted) && merge::contains(&wanted["spec"], &recorded["spec"]);
    let claims_differ = !recorded.is_null() && !same_claims;
    if !set_differs && !claims_differ {
        return claims().any(|claim| claim.metadata.deleting()) && set.is_none() && recorded.is_null();
    }
    let pods =
        observed.seats.values().filter_map(|seat| seat.pod.as_ref()).map(|pod| (kind::POD, &pod.metadata));
    let stale: Vec<_> = (set.iter().map(|set| (kind::STATEFUL_SET, &set.metadata)))
        .chain(pods)
        .chain(claims().map(|claim| (kind::CLAIM, &claim.metadata)))
        .collect();
    for (kind, object) in stale.iter().filter(|(_, object)| !object.deleting()) {
        plan.push(Action::Delete(object.reference(*kind)));
    }
    if stale.is_empty() {
        plan.applied.claim_template = None;
    }
    !stale.is_empty()
}

/// Orders all founders at once, and only when each has a node. Up to then any edit can still be taken.
pub fn give_orders(cluster: Cluster, applied: &mut Applied) {
    let placed = |name: &str| {
        let fit = |pod: &&Pod| {
            pod.spec["nodeName"].is_string() && pod.metadata.annotation(ORDER_ANNOTATION).is_none()
        };
        cluster.seat(name).live_pod().filter(fit).map(|pod| pod.metadata.uid.clone())
    };
    let pods: Option<Vec<String>> = applied.names().map(placed).collect();
    let up_to_date = !applied.names().any(|name| cluster.is_outdated(applied, name));
    if let Some(pods) =
        pods.filter(|pods| pods.len() == cluster.model.size && up_to_date && applied.phase == Phase::New)
    {
        applied.phase = Phase::Founding;
        applied.members.iter_mut().zip(pods).for_each(|(member, pod)| member.ordered = Some(pod));
    }
}
