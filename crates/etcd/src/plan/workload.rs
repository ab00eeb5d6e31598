//! Keeps the Kubernetes objects in step with the list of members.

use ballast_control::{Action, Object, kind, live::Claim, merge, volume};
use ballast_core_api::Finding;
use jiff::Timestamp;
use serde_json::json;

use super::{Cluster, Plan, status};
use crate::objects::{self, MEMBER, ROLE_LABEL, VOTER};

pub fn maintain(cluster: Cluster, plan: &mut Plan, now: Timestamp) {
    for object in objects::objects(cluster.model, &plan.applied) {
        match object.kind {
            kind::POD => create_pod(cluster, plan, object),
            kind::CLAIM => plan.push(Action::Create(object)),
            _ => plan.push(Action::Apply(object)),
        }
    }
    apply_budget(cluster, plan);
    plan.prune(&cluster.observed.made);
    for name in plan.applied.names().map(String::from).collect::<Vec<_>>() {
        if let Some(claim) = &cluster.seat(&name).claim {
            update_claim(cluster, plan, claim);
        }
        if !cluster.model.uses_stateful_set() {
            tend_member(cluster, plan, &name, now);
        }
    }
    clear_retired(cluster, plan);
}

fn apply_budget(cluster: Cluster, plan: &mut Plan) {
    let applied = &plan.applied;
    let is_unsure = |name: &&str| {
        cluster.observed.membership.is_some()
            && (!cluster.serves(name) || cluster.is_unlinked(applied, name, ""))
    };
    let budget =
        objects::disruption_budget(cluster.model, applied, applied.names().filter(is_unsure).count());
    let is_covered = applied
        .pod_template
        .as_ref()
        .is_some_and(|template| cluster.observed.foreign_budgets.covers(template));
    let field = cluster.model.per_api("spec.podDisruptionBudgetTemplate", "spec.replicas");
    match budget {
        Some(budget) if !is_covered => plan.push_side_concern(field, Action::Apply(budget)),
        Some(_) if cluster.model.budget.limit.is_some() => {
            let cause = "Another disruption budget selects the pods, and a pod with two is never evicted.";
            plan.findings.push(Finding::warning("NoEffect", field, cause, "Remove one of them."));
        }
        _ => {}
    }
}

/// A pod is made once its EtcdMember exists to own it.
fn create_pod(cluster: Cluster, plan: &mut Plan, mut pod: Object) {
    let seat = cluster.seat(pod.name());
    let claim_is_going = seat.claim.as_ref().is_some_and(|claim| claim.metadata.deleting());
    let Some(owner) = seat.object.as_ref().filter(|_| seat.pod.is_none() && !claim_is_going) else { return };
    if cluster.observed.membership.is_some() && !cluster.is_voter(pod.name()) {
        pod.body["metadata"]["labels"][ROLE_LABEL].take();
    }
    plan.push(Action::Create(pod.owned_by(owner.metadata.reference(MEMBER))));
}

/// Does for a bare pod what a StatefulSet would, and reports on its EtcdMember.
fn tend_member(cluster: Cluster, plan: &mut Plan, name: &str, now: Timestamp) {
    let seat = cluster.seat(name);
    if let Some(pod) = seat.pod.as_ref().filter(|pod| !pod.metadata.deleting()) {
        let reference = pod.metadata.reference(kind::POD);
        let role = cluster.is_voter(name).then_some(VOTER);
        if pod.finished() || cluster.model.size == 0 {
            plan.push(Action::Delete(reference));
        } else if cluster.observed.membership.is_some() && pod.metadata.label(ROLE_LABEL) != role {
            plan.push(Action::Patch(reference, json!({"metadata": {"labels": {ROLE_LABEL: role}}})));
        }
    }
    if let Some(object) = &seat.object {
        let status = status::of_member(cluster, name, object, now);
        plan.push(Action::SetStatus(object.metadata.reference(MEMBER), status));
    }
}

fn update_claim(cluster: Cluster, plan: &mut Plan, claim: &Claim) {
    let storage = &cluster.model.storage;
    let reference = claim.metadata.reference(kind::CLAIM);
    let wanted = objects::claim_metadata(cluster.model);
    if !merge::contains(
        &json!({"labels": claim.metadata.labels, "annotations": claim.metadata.annotations}),
        &wanted,
    ) {
        plan.push_side_concern("spec.storage", Action::Patch(reference, json!({"metadata": wanted})));
    }
    volume::grow(plan, claim, storage.size(), "spec.storage");
}

/// The claim goes after the pod, or a StatefulSet could bring the ordinal back with its old data.
fn clear_retired(cluster: Cluster, plan: &mut Plan) {
    for name in std::mem::take(&mut plan.applied.retired) {
        let seat = cluster.seat(&name);
        if let (None, Some(claim)) =
            (&seat.pod, seat.claim.as_ref().filter(|claim| !claim.metadata.deleting()))
        {
            plan.push(Action::Delete(claim.metadata.reference(kind::CLAIM)));
        }
        if seat.pod.is_some() || seat.claim.is_some() || seat.object.is_some() {
            plan.applied.retired.push(name);
        }
    }
}
