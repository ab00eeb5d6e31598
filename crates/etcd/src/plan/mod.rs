//! Chooses the next move from what was observed. At most one member is ever changed or stopped at a time.

mod cluster;
mod diagnosis;
mod founding;
mod membership;
mod orders;
mod restart;
mod status;
mod workload;

use std::time::Duration;

use ballast_control::{Action, ObjectRef, rollout};
use ballast_core_api::Finding;
use jiff::Timestamp;

use self::cluster::Cluster;
use crate::{
    applied::{Applied, Phase},
    backup::restore,
    call::Call,
    model::{Auth, Model},
    objects,
    observe::Observed,
};

pub type Plan = ballast_control::Plan<Applied, Call>;

const SOONEST_RECHECK: Duration = Duration::from_millis(200);
const LATEST_RECHECK: Duration = Duration::from_secs(8);

/// What takes the cluster closer to its model. With none, it is there.
#[derive(Debug)]
enum Move {
    Wait(String),
    Call(Call),
    Restart(ObjectRef),
    /// Only the user can help.
    Blocked(Finding),
}

pub fn plan(
    model: &Model,
    before: Option<&Model>,
    applied: &Applied,
    observed: &Observed,
    now: Timestamp,
) -> Plan {
    let cluster = Cluster { model, observed };
    if observed.upstream {
        return observe_only(cluster, now);
    }
    let mut plan = Plan::new(applied.clone());
    founding::recall(cluster, &mut plan.applied);
    // An earlier release's template has an agent that would found the cluster empty.
    if model.restore.is_some() && plan.applied.phase == Phase::New {
        plan.applied.pod_template = None;
    }
    plan.applied.pod_template = Some(rollout::template_in_force(
        plan.applied.pod_template.as_ref(),
        before.map(objects::pod_template).as_ref(),
        &objects::pod_template(model),
    ));
    founding::advance(cluster, &mut plan.applied);
    plan.findings.extend(observed.secrets.faults.clone());

    if model.restore.is_some() {
        let all_serve = plan.applied.names().all(|name| cluster.serves(name));
        restore::maintain(model, &observed.restore, all_serve, &mut plan, now);
    }
    let next = founding::hold(cluster, &mut plan).or_else(|| {
        let next = choose(cluster, &mut plan.applied, applied);
        workload::maintain(cluster, &mut plan, now);
        orders::deliver(cluster, &mut plan);
        next
    });
    match &next {
        Some(Move::Call(call)) => plan.call(call.clone()),
        Some(Move::Restart(pod)) => plan.push(Action::Delete(pod.clone())),
        Some(Move::Blocked(finding)) => plan.findings.push(finding.clone()),
        Some(Move::Wait(_)) | None => {}
    }
    plan.findings.extend(diagnosis::findings(cluster, &plan.applied, now));

    let changing = next.is_some() || (model.size > 0 && plan.applied.phase != Phase::Running);
    let since = plan.applied.changing_since.filter(|_| before.is_none());
    plan.applied.changing_since = changing.then(|| since.unwrap_or(now));
    let pending = next.as_ref().map(Move::describe);
    if !status::report(cluster, &mut plan, pending, now) || plan.findings.iter().any(Finding::is_error) {
        plan.recheck_in(recheck(cluster, &plan.applied, now));
    }
    // No watch shows an alarm or a certificate's expiry.
    plan.recheck_in(LATEST_RECHECK);
    plan
}

/// `recorded` is the state that this pass began with.
fn choose(cluster: Cluster, applied: &mut Applied, recorded: &Applied) -> Option<Move> {
    if cluster.model.size == 0 {
        return None;
    }
    founding::give_orders(cluster, applied);
    let change = auth(cluster, applied).or_else(|| membership::next(cluster, applied));
    if matches!(change, Some(Move::Call(_))) {
        return change;
    }
    // What was observed about the pods predates a template that only this plan applies.
    let in_transit = cluster.observed.set.as_ref().is_some_and(|set| !set.is_observed());
    if in_transit || (applied.pod_template != recorded.pod_template && recorded.pod_template.is_some()) {
        return change.or(Some(Move::Wait("Applying the new pod template.".into())));
    }
    restart::next(cluster, applied, change.is_some()).or(change)
}

fn auth(cluster: Cluster, applied: &mut Applied) -> Option<Move> {
    let membership = cluster.observed.membership.as_ref()?;
    let wanted = cluster.model.auth != Auth::Off;
    let Some(enabled) = membership.auth_enabled else {
        let asked = wanted || applied.manages_auth;
        return asked.then(|| Move::Wait("etcd does not say whether authentication is on.".into()));
    };
    applied.manages_auth = wanted || enabled;
    match (wanted, enabled) {
        (true, false) if !cluster.observed.secrets.faults.is_empty() => None,
        (true, false) => Some(Move::Call(Call::EnableAuth)),
        (false, true) => Some(Move::Call(Call::DisableAuth)),
        _ => None,
    }
}

fn observe_only(cluster: Cluster, now: Timestamp) -> Plan {
    let reported = &cluster.observed.reported;
    let mut plan = Plan::new(Applied {
        phase: Phase::Upstream,
        token: reported["clusterToken"].as_str().unwrap_or_default().into(),
        cluster_id: reported["clusterID"].as_str().map(String::from),
        members: founding::found_members(cluster),
        ..Applied::default()
    });
    status::report(cluster, &mut plan, None, now);
    plan
}

/// No watch shows what etcd or the agent would answer. Asking is frequent only shortly after something happened.
fn recheck(cluster: Cluster, applied: &Applied, now: Timestamp) -> Duration {
    let pods = applied.names().filter_map(|name| cluster.seat(name).pod.as_ref());
    let latest = pods.filter_map(|pod| pod.metadata.creation_timestamp).chain(applied.changing_since).max();
    let age = latest.map_or(Duration::MAX, |latest| now.duration_since(latest).unsigned_abs());
    (age / 20).clamp(SOONEST_RECHECK, LATEST_RECHECK)
}

impl Move {
    fn describe(&self) -> String {
        match self {
            Self::Wait(reason) => reason.clone(),
            Self::Call(call) => call.describe(),
            Self::Restart(pod) => format!("Replacing pod {} with an up-to-date one.", pod.name),
            Self::Blocked(finding) => finding.cause.clone(),
        }
    }
}
