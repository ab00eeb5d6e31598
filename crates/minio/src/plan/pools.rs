//! Which pod templates are in force, and the StatefulSets that carry them.

use ballast_control::live::Pod;
use ballast_control::{Action, Restarts, kind, merge};
use serde_json::Value;

use super::{Wait, claims};
use crate::applied::{Applied, PoolRecord};
use crate::client::Info;
use crate::model::environment::{Environment, Snapshot, Variables};
use crate::model::{Model, Pool, SERVER_CONTAINER};
use crate::objects::pod::{self, PEERS_ANNOTATION};
use crate::objects::{self, CLAIMS_ANNOTATION};
use crate::observe::Observed;
use crate::{Plan, Subject};

const BUILDING: &str = "Provisioning MinIO Statefulset";

/// Notes which pools now hold data, and which an edit affects. The edit shows for one pass only, and may have to
/// wait for many.
pub(super) fn note_progress(subject: &Subject<'_>, observed: &Observed, plan: &mut Plan) {
    let template = |model: &Model, name: &str| unread_template(model, name, subject.applied);
    let drives = || observed.servers.info.iter().flat_map(Info::drives).filter(|drive| drive.is_online());
    let one_has_left = plan.applied.pools.extract_if(.., |record| record.drained).count() > 0;
    for (index, record) in (0..).zip(&mut plan.applied.pools) {
        let name = &record.shape.name;
        let pool = subject.model.pools.iter().find(|pool| pool.shape.name == *name && pool.leaving);
        record.leaving = pool.map(|pool| pool.spec.clone()).or(record.leaving.take());
        record.edited |= one_has_left;
        record.formatted |= drives().any(|drive| drive.pool_index == index);
        record.edited |=
            subject.before.is_some_and(|before| template(before, name) != template(subject.model, name));
        // It lies beside the spec, so the loop sees no edit.
        let scheduler = record.template.as_ref().map(|template| template["spec"]["schedulerName"].as_str());
        record.edited |= scheduler.is_some_and(|scheduler| scheduler != subject.model.scheduler.as_deref());
    }
}

/// A pool's template, as far as the spec alone decides it.
fn unread_template(model: &Model, name: &str, applied: &Applied) -> Option<Value> {
    let pool = model.pools.iter().find(|pool| pool.shape.name == name)?;
    Some(pod::template(
        model,
        pool,
        applied,
        &Snapshot { secret: String::new(), variables: Variables::new() },
    ))
}

pub fn restarts(before: &Model, after: &Model, applied: &Applied) -> Option<Restarts> {
    if before.pools.iter().any(|pool| after.pools.iter().all(|other| other.set != pool.set)) {
        return Restarts::new("all at once, when the pool has been drained", after.pod_names());
    }
    let templates =
        |pool: &Pool| [before, after].map(|model| unread_template(model, &pool.shape.name, applied));
    let differs_for_peers = |pool: &Pool| {
        let [old, new] = templates(pool);
        old.as_ref().and_then(peers) != new.as_ref().and_then(peers)
    };
    if before.environment.digest() != after.environment.digest() || before.pools.iter().any(differs_for_peers)
    {
        return Restarts::new("all at once", before.pod_names());
    }
    let edited = before.pools.iter().filter(|pool| matches!(templates(pool), [old, new] if old != new));
    Restarts::new("one at a time", edited.flat_map(Pool::pod_names))
}

/// Without a snapshot something is wrong, and the pools stay as they are. `needed` is what new servers still lack.
pub(super) fn plan(
    subject: &Subject<'_>,
    observed: &Observed,
    snapshot: Option<&Snapshot>,
    needed: Option<&str>,
    plan: &mut Plan,
) -> Option<Wait> {
    let model = subject.model;
    let Some(snapshot) = snapshot else {
        return Some(Wait {
            state: BUILDING,
            reason: "Provisioning",
            message: "The pools are left as they are.".into(),
        });
    };
    plan.applied.environment = Some(snapshot.secret.clone());
    plan.applied.environment_sources = model.environment.digest();
    plan.apply([objects::snapshot_secret(model, snapshot)]);

    let wanted: Vec<_> =
        model.pools.iter().map(|pool| (pool, pod::template(model, pool, &plan.applied, snapshot))).collect();
    let together = wanted.iter().any(|(pool, template)| needs_all_to_restart(&plan.applied, pool, template));
    let serves = observed.pods.iter().any(Pod::ready) && plan.applied.holds_data();
    let mends = !together && observed.pods.iter().any(|pod| pod.trouble().is_some());
    let lacks_leave = serves && !mends && !subject.directives.may_restart();
    let hold =
        if together && serves { before_outage(subject, observed, &wanted, needed, plan) } else { None };
    let checks: Vec<_> = observed
        .image_checks
        .iter()
        .filter(|pod| !pod.metadata.deleting())
        .map(|pod| pod.metadata.reference(kind::POD))
        .collect();
    plan.prune(&checks);

    let environment = Environment { model, snapshot: &snapshot.variables };
    let record = |(pool, template): (&Pool, Value)| {
        let earlier = plan.applied.pool(&pool.shape.name);
        let formatted = earlier.is_some_and(|earlier| earlier.formatted);
        let new = PoolRecord {
            formatted,
            leaving: earlier.and_then(|earlier| earlier.leaving.clone()),
            set_size: environment.set_size(pool),
            template: Some(template),
            ..PoolRecord::new(pool.shape.clone())
        };
        match earlier.filter(|earlier| earlier.template.is_some() && !observed.sets.is_empty()) {
            Some(earlier) if formatted && (hold.is_some() || lacks_leave) => PoolRecord {
                edited: (together || earlier.edited) && earlier.template != new.template,
                ..earlier.clone()
            },
            Some(earlier) if !together && !earlier.edited => {
                PoolRecord { template: earlier.template.clone(), ..new }
            }
            _ => new,
        }
    };
    plan.applied.pools = wanted.into_iter().map(record).collect();
    plan.applied.paths = model.paths.clone();
    let building = apply_sets(model, observed, plan);
    // A pool that has left the spec has no volumes, or is empty. The others need it until they restart.
    if !plan.applied.pools.iter().any(|record| record.edited) {
        let left = observed
            .sets
            .iter()
            .map(|set| &set.metadata)
            .filter(|set| !set.deleting() && model.pools.iter().all(|pool| pool.set != set.name));
        left.for_each(|set| plan.push(Action::Delete(set.reference(kind::STATEFUL_SET))));
    }
    hold.or(building)
}

/// A newer Ballast, which may make another template from the same spec, restarts nothing by itself.
fn needs_all_to_restart(applied: &Applied, pool: &Pool, wanted: &Value) -> bool {
    let Some(PoolRecord { template: Some(recorded), edited, .. }) = applied.pool(&pool.shape.name) else {
        return true;
    };
    let new_snapshot = pod::snapshot_of(&recorded["spec"]) != pod::snapshot_of(&wanted["spec"]);
    new_snapshot || (*edited && peers(recorded) != peers(wanted))
}

pub(super) fn peers(template: &Value) -> Option<&str> {
    template["metadata"]["annotations"][PEERS_ANNOTATION].as_str()
}

/// What has to be known to work before every server stops.
fn before_outage(
    subject: &Subject<'_>,
    observed: &Observed,
    wanted: &[(&Pool, Value)],
    needed: Option<&str>,
    plan: &mut Plan,
) -> Option<Wait> {
    let (first, template) = wanted.first()?;
    let image = |template: &Value| pod::server_of(&template["spec"])["image"].clone();
    let running = observed.set(&first.set).map(|set| image(&set.spec["template"]));
    if running.is_some_and(|running| running != image(template)) {
        let check = pod::image_check(subject.model, template);
        let live = observed.image_checks.iter().find(|pod| pod.name() == check.name());
        let message = format!(
            "The servers keep running until pod {} has shown that the new image works.",
            check.name()
        );
        plan.push(Action::Create(check));
        if live.is_none_or(|pod| pod.status.phase != "Succeeded") {
            let message =
                live.and_then(Pod::trouble).map_or(message.clone(), |trouble| format!("{message} {trouble}"));
            return Some(Wait { state: "Updating MinIO Version", reason: "CheckingImage", message });
        }
    }
    let is_new = |pool: &&Pool| !plan.applied.pool(&pool.shape.name).is_some_and(|record| record.formatted);
    let has_started = |pod: &Pod| {
        pod.container(SERVER_CONTAINER)
            .is_some_and(|server| server.state.running.is_some() || server.restart_count > 0)
    };
    let absent = subject
        .model
        .pools
        .iter()
        .filter(is_new)
        .flat_map(Pool::pod_names)
        .find(|name| !observed.pod(name).is_some_and(has_started));
    let message = match absent {
        Some(name) => {
            let trouble = observed.pod(&name).and_then(Pod::trouble).unwrap_or_default();
            format!("The servers keep running until pod {name} of the new pool has started. {trouble}")
                .trim_end()
                .into()
        }
        None => format!("The servers keep running for now. {}", needed?),
    };
    Some(Wait { state: BUILDING, reason: "Provisioning", message })
}

fn apply_sets(model: &Model, observed: &Observed, plan: &mut Plan) -> Option<Wait> {
    let mut wait = None;
    for (pool, record) in model.pools.iter().zip(plan.applied.pools.clone()) {
        let mut set = objects::stateful_set(model, pool, &record.template.unwrap_or_default());
        let digest = objects::claims_digest(model, pool);
        let live = observed.set(&pool.set);
        let outdated = live.filter(|live| live.metadata.annotation(CLAIMS_ANNOTATION) != Some(&digest));
        let serves = || {
            observed.servers.has_quorum()
                && pool.pod_names().any(|name| observed.servers.has_drives_of(&name, model))
        };
        let can_apply = match (live, outdated) {
            (None, _) => claims::clear_unbound(model, pool, observed, plan),
            // Kubernetes cannot change claim templates, so a pool that never served is made anew.
            (_, Some(live)) if !record.formatted && !serves() => {
                plan.push(Action::Delete(live.metadata.reference(kind::STATEFUL_SET)));
                false
            }
            (Some(live), _) => {
                let (ours, fixed) =
                    (&mut set.body["spec"]["volumeClaimTemplates"], &live.spec["volumeClaimTemplates"]);
                if !merge::contains(fixed, ours) {
                    ours.clone_from(fixed);
                }
                true
            }
        };
        if can_apply {
            plan.push(Action::Apply(set));
        }
        if !can_apply || live.is_none() {
            wait = Some(Wait {
                state: BUILDING,
                reason: "Provisioning",
                message: format!("Creating StatefulSet {}.", pool.set),
            });
        }
    }
    wait
}
