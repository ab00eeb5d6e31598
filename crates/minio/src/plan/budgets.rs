//! A disruption budget for each pool, from the drives that are online and the write quorum.

use ballast_control::{Action, Object, budget, kind};
use serde_json::json;

use crate::{
    Plan,
    client::Info,
    model::{Model, Pool, erasure},
    objects,
    observe::Observed,
};

pub(super) fn plan(model: &Model, observed: &Observed, plan: &mut Plan) {
    for (index, pool) in model.pools.iter().enumerate().filter(|(_, pool)| pool.shape.servers > 1) {
        let template = observed.set(&pool.set).map(|set| &set.spec["template"]);
        if template.is_none_or(|template| observed.foreign_budgets.covers(template)) {
            continue;
        }
        let spare = match &observed.servers.info {
            Some(info) if observed.servers.has_quorum() => spare_now(info, index, pool),
            _ if observed.servers.has_quorum() => 0,
            // With no quorum to protect, a drain goes on at one server a time.
            _ => 1,
        };
        let spec = budget::spec(
            &json!(objects::selector(model, pool)),
            ("minAvailable", json!(pool.shape.servers.saturating_sub(spare))),
            false,
        );
        plan.push_side_concern(
            &pool.field,
            Action::Apply(Object::new(
                kind::DISRUPTION_BUDGET,
                &model.namespace,
                &pool.set,
                json!({"spec": spec}),
            )),
        );
    }
}

/// A pod is ready before its peers use its drives again, so readiness alone would let the next one go too early.
fn spare_now(info: &Info, index: usize, pool: &Pool) -> u32 {
    let Some(size) = info.set_size(index) else { return 0 };
    let is_sound = |set| {
        move |drive: &&crate::client::Drive| {
            info.is_used_by_all(drive) && u32::try_from(drive.set_index) == Ok(set)
        }
    };
    let sound = (0..pool.shape.servers * pool.shape.volumes / size)
        .map(|set| info.drives_of(index).filter(is_sound(set)).count());
    let fewest = sound.min().and_then(|count| count.try_into().ok()).unwrap_or(0);
    let spare = erasure::spare_servers(size, info.backend.parity, pool.shape.servers, fewest);
    // A pool that can spare nobody would block a drain for ever.
    spare.max((fewest == size).into())
}
