//! Empties a pool that has left the spec. Servers that start without it would come up healthy, without its objects.

use std::time::Duration;

use ballast_control::{Action, kind, rollout::Due};
use ballast_core_api::Finding;
use jiff::SignedDuration;
use serde_json::json;

use super::Wait;
use crate::{
    Plan, Subject,
    call::Call,
    client::{Drain, Info},
    model::Pool,
    objects::{DRAINED_ANNOTATION, POOL_LABEL},
    observe::Observed,
};

const WHILE_DRAINING: Duration = Duration::from_secs(2);
const BEFORE_ANOTHER_TRY: SignedDuration = SignedDuration::from_mins(5);

/// `is_still` if no other change is under way.
pub(super) fn plan(
    subject: &Subject<'_>,
    observed: &Observed,
    is_still: bool,
    plan: &mut Plan,
) -> Option<Wait> {
    let model = subject.model;
    let state = |pool: &Pool| observed.servers.drains.get(&model.pool_argument(pool));
    for pool in model.pools.iter().filter(|pool| !pool.leaving) {
        put_back(pool, state(pool), plan);
    }
    // MinIO drains one at a time.
    let pool = model
        .pools
        .iter()
        .filter(|pool| pool.leaving)
        .min_by_key(|pool| !state(pool).is_some_and(Drain::runs))?;
    let name = &pool.shape.name;
    let wait = |message: String| Some(Wait { state: "Decommissioning Pool", reason: "Draining", message });
    plan.recheck_in(WHILE_DRAINING);
    let (Some(drain), Some(info), true) = (state(pool), &observed.servers.info, is_still) else {
        return wait(format!("Pool {name} is drained once the servers are up and agree."));
    };
    if drain.is_complete() {
        return release(subject, observed, pool, plan)
            .then(|| wait(format!("Pool {name} is empty, and about to go.")))
            .flatten();
    }
    if drain.runs() {
        return wait(format!("Moving the objects of pool {name} to the others."));
    }
    let refuse = |cause: String, fix| Finding::error("DrainFailed", "spec.pools", cause, fix);
    let takes_objects = |pool: &Pool| {
        !pool.leaving && state(pool).is_some_and(|drain| !drain.canceled && !drain.is_complete())
    };
    if drain.failed {
        let cause = format!("MinIO could not move every object of pool {name}, which stays.");
        plan.findings.push(refuse(cause, "The servers' logs say why. Ballast tries again."));
    }
    if !has_room(info, &model.pools, name, takes_objects) {
        plan.findings.push(refuse(
            format!("The other pools have no room for the objects of pool {name}."),
            "Add a pool, or put this one back.",
        ));
    } else if !model.pod_names().all(|pod| observed.servers.has_drives_of(&pod, model)) {
        return wait(format!("Pool {name} is drained once every drive is online."));
    } else if !drain.failed
        || drain.last_update.is_none_or(|time| subject.now.duration_since(time) > BEFORE_ANOTHER_TRY)
    {
        plan.call(Call::Drain { pool: name.clone() });
    }
    wait(format!("Starting to drain pool {name}."))
}

fn put_back(pool: &Pool, drain: Option<&Drain>, plan: &mut Plan) {
    let name = &pool.shape.name;
    let Some((record, drain)) = plan
        .applied
        .pools
        .iter_mut()
        .find(|record| record.shape.name == *name && record.leaving.is_some())
        .zip(drain)
    else {
        return;
    };
    if drain.runs() {
        plan.call(Call::CancelDrain { pool: name.clone() });
    } else if drain.canceled || drain.failed || drain.complete {
        let cause = format!(
            "Pool {name} serves what it still holds, but MinIO puts no new object into a pool that it began to drain."
        );
        plan.findings.push(Finding::warning(
            "DrainFailed",
            &pool.field,
            cause,
            "Remove the pool after all, and add a new one.",
        ));
    } else {
        record.leaving = None;
    }
}

/// The claims are marked first, since the record may be lost. False if the restart has to wait.
fn release(subject: &Subject<'_>, observed: &Observed, pool: &Pool, plan: &mut Plan) -> bool {
    let claims =
        observed.claims.iter().filter(|claim| claim.metadata.label(POOL_LABEL) == Some(&pool.shape.name));
    let unmarked: Vec<_> =
        claims.filter(|claim| claim.metadata.annotation(DRAINED_ANNOTATION).is_none()).collect();
    let may_restart = subject.directives.may_restart();
    plan.restart = Due::of(subject.model.pod_names(), !may_restart).map(|due| Due {
        field: "spec.pools",
        reason: "A pool is empty, and all servers have to restart without it.",
        ..due
    });
    if may_restart {
        for claim in &unmarked {
            plan.push(Action::Patch(
                claim.metadata.reference(kind::CLAIM),
                json!({"metadata": {"annotations": {DRAINED_ANNOTATION: "true"}}}),
            ));
        }
        for record in plan.applied.pools.iter_mut().filter(|record| record.shape.name == pool.shape.name) {
            record.drained = unmarked.is_empty();
        }
    }
    may_restart
}

/// MinIO does not check, and would fill the other pools until they took no write.
fn has_room(info: &Info, pools: &[Pool], leaving: &str, takes_objects: impl Fn(&Pool) -> bool) -> bool {
    let (mut stored, mut free) = (0, None);
    for (index, pool) in pools.iter().enumerate() {
        if pool.shape.name == leaving {
            stored = info.stored_in(index);
        } else if takes_objects(pool) {
            *free.get_or_insert(0) += info.net(index, |drive| drive.free);
        }
    }
    free.is_some_and(|free| stored < free)
}
