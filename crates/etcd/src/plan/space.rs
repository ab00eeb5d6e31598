//! Gives free pages back before the quota is reached, and lets writes in again after it was.

use ballast_control::Action;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Cluster, Plan};
use crate::{
    call::Call,
    client::wire::Alarm,
    defrag::{self, Job, Rule, Size},
    objects,
};

const FIELD: &str = "spec.storage";
/// A pass stays this long, and no other of its name starts meanwhile.
const BETWEEN_PASSES: u32 = 3600;
const BETWEEN_RESCUES: SignedDuration = SignedDuration::from_secs(15);

/// Only for a cluster whose members all answer.
pub fn maintain(cluster: Cluster, plan: &mut Plan, now: Timestamp) {
    let sizes: Option<Vec<Size>> = plan.applied.names().map(|name| Size::of(cluster.seat(name))).collect();
    let jobs = &cluster.observed.defragmentations;
    let Some(sizes) =
        sizes.filter(|_| cluster.observed.membership.is_some() && jobs.iter().all(Job::has_ended))
    else {
        return;
    };
    if cluster.has_alarm(Alarm::NoSpace) {
        rescue(cluster, plan, &sizes, now);
    } else if cluster.model.upkeep.defragments {
        let min_reclaim = sizes.iter().map(|size| size.quota / 10).fold(Rule::MIN_RECLAIM, u64::min);
        let pressed = Rule { free_above: u64::MAX, usage_above: Some(80), min_reclaim };
        // A busy database always has free pages, and soon fills them again.
        let is_loose = |size: &Size| {
            Rule::default().selects(size) && size.free > size.total / 2 && cluster.directives.may_restart()
        };
        if sizes.iter().any(|size| pressed.selects(size) || is_loose(size)) {
            start(
                cluster,
                plan,
                &format!("{}-auto", cluster.model.name),
                &json!({"quotaUsageAbove": "80%", "minReclaim": min_reclaim.to_string()}),
            );
        }
    }
}

/// No write but a deletion is taken meanwhile, so there is one try for each revision.
fn rescue(cluster: Cluster, plan: &mut Plan, sizes: &[Size], now: Timestamp) {
    if sizes.iter().all(|size| size.total < size.quota / 10 * 9) {
        return plan.push_side_concern(FIELD, Action::Call(Call::Disarm(Alarm::NoSpace)));
    }
    let jobs = &cluster.observed.defragmentations;
    let is_recent = |job: &Job| {
        job.metadata.creation_timestamp.is_some_and(|time| now.duration_since(time) < BETWEEN_RESCUES)
    };
    let revision =
        plan.applied.names().filter_map(|name| Some(cluster.seat(name).status()?.header.revision)).min();
    let Some(revision) = revision.filter(|_| cluster.model.upkeep.defragments && !jobs.iter().any(is_recent))
    else {
        return;
    };
    let name = format!("{}-nospace-{revision}", cluster.model.name);
    match jobs.iter().find(|job| job.metadata.name == name) {
        None => {
            plan.call(Call::Compact { revision });
            start(cluster, plan, &name, &json!({"all": true}));
        }
        // A follower was still compacting.
        Some(job)
            if job.status["phase"] == "Complete" && sizes.iter().any(|size| size.free > size.quota / 10) =>
        {
            plan.push(Action::Delete(job.metadata.reference(defrag::KIND)));
        }
        Some(_) => {}
    }
}

fn start(cluster: Cluster, plan: &mut Plan, name: &str, rule: &Value) {
    let spec = json!({"clusterRef": {"name": cluster.model.name}, "rule": rule, "ttlSecondsAfterFinished": BETWEEN_PASSES});
    plan.push_side_concern(
        FIELD,
        Action::Create(objects::object(cluster.model, defrag::KIND, name, json!({"spec": spec}))),
    );
}
