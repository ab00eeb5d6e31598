//! Guards the data by what the claims themselves show. The Applied record may be lost, or may be behind.

use std::collections::{HashMap, HashSet};

use ballast_control::live::Claim;
use ballast_control::{Action, kind, volume};
use ballast_core_api::Finding;

use crate::model::{Model, Pool, edit};
use crate::objects::{self, CLAIMS_ANNOTATION, DRAINED_ANNOTATION, LAYOUT_ANNOTATION, POOL_LABEL};
use crate::observe::Observed;
use crate::{Plan, Subject};

pub(super) fn check(subject: &Subject<'_>, observed: &Observed, plan: &mut Plan) {
    let model = subject.model;
    let pools: HashMap<_, _> =
        model.pools.iter().flat_map(|pool| pool.claim_names().map(move |name| (name, pool))).collect();
    let drives = || {
        observed
            .claims
            .iter()
            .filter(|claim| claim.has_volume() && !claim.metadata.deleting() && is_drive(model, claim))
    };
    let pool_of = |claim: &Claim| pools.get(&claim.metadata.name).copied();

    let on_record = edit::hidden_data(model, &plan.applied).into_iter().next();
    let is_fault = |claim: &Claim| {
        let pool = pool_of(claim);
        if claim.metadata.annotation(DRAINED_ANNOTATION).is_some() {
            return pool.filter(|pool| !pool.leaving).map(|pool| drained(claim, pool));
        }
        // The record knows a pool's position, which changes when an earlier one leaves.
        let has_moved =
            pool.is_some_and(|pool| is_recorded(plan, pool) && has_only_moved(model, claim, pool));
        hidden(model, claim, pool).filter(|_| !has_moved)
    };
    let fault = on_record.or_else(|| drives().find_map(is_fault));
    if fault.is_none() && !model.pools.iter().any(|pool| pool.leaving) {
        for (claim, pool) in drives().filter_map(|claim| Some((claim, pool_of(claim)?))) {
            let layout = objects::layout(model, pool);
            if claim.metadata.annotation(LAYOUT_ANNOTATION).is_some_and(|then| then != layout) {
                let patch = serde_json::json!({"metadata": {"annotations": {LAYOUT_ANNOTATION: layout}}});
                plan.push_side_concern(
                    &pool.field,
                    Action::Patch(claim.metadata.reference(kind::CLAIM), patch),
                );
            }
        }
    }
    plan.findings.extend(fault);
    plan.findings.extend(drives().find_map(|claim| unlike_template(claim, pool_of(claim)?)));
}

/// A StatefulSet keeps the size that it was made with, so a claim that it makes later grows too.
pub(super) fn grow(model: &Model, observed: &Observed, plan: &mut Plan) {
    for pool in &model.pools {
        let names: HashSet<_> = pool.claim_names().collect();
        for claim in observed.claims.iter().filter(|claim| names.contains(&claim.metadata.name)) {
            volume::grow(plan, claim, pool.drive_size(), &format!("{}.volumeClaimTemplate", pool.field));
        }
    }
}

fn is_recorded(plan: &Plan, pool: &Pool) -> bool {
    plan.applied.pool(&pool.shape.name).is_some_and(|record| record.formatted)
}

fn has_only_moved(model: &Model, claim: &Claim, pool: &Pool) -> bool {
    let shape = |layout: &str| layout.split_once(": ").map(|(_, shape)| shape.to_owned());
    claim.metadata.annotation(LAYOUT_ANNOTATION).and_then(shape) == shape(&objects::layout(model, pool))
}

fn drained(claim: &Claim, pool: &Pool) -> Finding {
    let cause = format!(
        "Claim {} is left from a pool that was drained, and a new pool must start empty.",
        claim.metadata.name
    );
    Finding::error("LeftoverClaim", &pool.field, cause, "Delete that pool's claims, or use another name.")
}

/// Deletes the claims of a pool that an earlier template made and that never got a volume, as after a mistyped
/// storage class. True once there are none.
pub(super) fn clear_unbound(model: &Model, pool: &Pool, observed: &Observed, plan: &mut Plan) -> bool {
    let current = objects::claims_digest(model, pool);
    let outdated = |claim: &&Claim| {
        claim.metadata.label(POOL_LABEL) == Some(&pool.shape.name)
            && claim.metadata.annotation(CLAIMS_ANNOTATION).is_some_and(|digest| digest != current)
            && !claim.has_volume()
    };
    let claims: Vec<_> = observed.claims.iter().filter(outdated).collect();
    for claim in claims.iter().filter(|claim| !claim.metadata.deleting()) {
        plan.push(Action::Delete(claim.metadata.reference(kind::CLAIM)));
    }
    claims.is_empty()
}

/// Upstream's claims have no annotations; the names of its drives end in their number.
fn is_drive(model: &Model, claim: &Claim) -> bool {
    let metadata = &claim.metadata;
    if metadata.annotation(CLAIMS_ANNOTATION).is_some() {
        return metadata.annotation(LAYOUT_ANNOTATION).is_some();
    }
    let pod = format!("-{}-{}-", model.name, metadata.label(POOL_LABEL).unwrap_or_default());
    let Some((volume, _)) = metadata.name.rsplit_once(&pod) else { return false };
    let mut for_side_cars =
        model.spec.side_cars.iter().flat_map(|side_cars| &side_cars.volume_claim_templates);
    volume.ends_with(|last: char| last.is_ascii_digit())
        && !for_side_cars.any(|template| template["metadata"]["name"] == volume)
}

fn hidden(model: &Model, claim: &Claim, pool: Option<&Pool>) -> Option<Finding> {
    let name = &claim.metadata.name;
    let (field, cause) = match pool {
        None => ("spec.pools", format!("Claim {name} is a drive of this tenant, and no pool would use it.")),
        Some(pool) => {
            let (then, now) = (claim.metadata.annotation(LAYOUT_ANNOTATION)?, objects::layout(model, pool));
            (then != now).then(|| {
                (
                    pool.field.as_str(),
                    format!("Claim {name} was made for ({then}), and the spec says ({now})."),
                )
            })?
        }
    };
    let pool = claim.metadata.label(POOL_LABEL).unwrap_or_default();
    let fix = format!(
        "Make the spec match, or, if they hold nothing that you need, delete the claims of pool {pool}."
    );
    Some(Finding::error("HidesData", field, cause, fix))
}

fn unlike_template(claim: &Claim, pool: &Pool) -> Option<Finding> {
    let class = &pool.spec.volume_claim_template["spec"]["storageClassName"];
    let differs =
        class.as_str().is_some_and(|name| !name.is_empty()) && claim.spec["storageClassName"] != *class;
    differs.then(|| {
        let cause = format!("Claim {} is of another class, and is used as it is.", claim.metadata.name);
        Finding::warning(
            "NoEffect",
            format!("{}.volumeClaimTemplate", pool.field),
            cause,
            "Make the two agree.",
        )
    })
}
