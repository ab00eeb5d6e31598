//! Chooses the next move from what was observed. At most one member is ever changed or stopped at a time.

mod certificates;
mod cluster;
mod diagnosis;
mod founding;
mod healing;
mod membership;
mod orders;
mod recovery;
mod restart;
mod space;
mod status;
mod template;
mod workload;

use std::time::Duration;

use ballast_control::{Action, ObjectRef, directive::Directives};
use ballast_core_api::Finding;
use jiff::Timestamp;

pub use self::{cluster::Cluster, recovery::BEST};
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
    directives: &Directives,
    now: Timestamp,
) -> Plan {
    let edited = before.is_some_and(|before| objects::pod_template(before) != objects::pod_template(model));
    let model = &*applied.recovering(model);
    let cluster = Cluster { model, observed, directives };
    if observed.upstream {
        return observe_only(cluster, now);
    }
    let mut plan = Plan::new(applied.clone());
    founding::recall(cluster, &mut plan.applied);
    recovery::advance(cluster, &mut plan, now);
    recovery::take_request(cluster, &mut plan, now);
    template::update(cluster, &mut plan.applied, edited);
    founding::advance(cluster, &mut plan.applied);
    let loaded = template::is_everywhere(cluster, &plan.applied, applied);
    certificates::maintain(cluster, &mut plan, loaded, now);

    if model.restore.is_some() {
        let all_serve = plan.applied.names().all(|name| cluster.serves(name));
        restore::maintain(model, &observed.restore, all_serve, &mut plan, now);
    }
    let next = founding::hold(cluster, &mut plan).or_else(|| {
        let before_objects = plan.steps.len();
        let next = recovery::next(cluster, &mut plan).or_else(|| choose(cluster, &mut plan, applied, now));
        // A pod that takes another's place must find the objects as this plan leaves them.
        let deletions = plan.steps.split_off(before_objects);
        workload::maintain(cluster, &mut plan, now);
        orders::deliver(cluster, &mut plan);
        plan.steps.extend(deletions);
        next
    });
    match &next {
        Some(Move::Call(call)) => plan.call(call.clone()),
        Some(Move::Restart(pod)) => plan.push(Action::Delete(pod.clone())),
        Some(Move::Blocked(finding)) => plan.findings.push(finding.clone()),
        Some(Move::Wait(_)) | None => {}
    }
    if !matches!(next, Some(Move::Call(_) | Move::Restart(_))) {
        space::maintain(cluster, &mut plan, now);
    }
    plan.findings.extend(diagnosis::findings(cluster, &plan.applied, now));

    let changing = next.is_some() || (model.size > 0 && plan.applied.phase != Phase::Running);
    let since = plan.applied.changing_since.filter(|_| before.is_none());
    plan.applied.changing_since = changing.then(|| since.unwrap_or(now)).filter(|_| !directives.paused);
    let pending = next.as_ref().map(Move::describe);
    if !status::report(cluster, &mut plan, pending, now) || plan.findings.iter().any(Finding::is_error) {
        plan.recheck_in(recheck(cluster, &plan.applied, now));
    }
    // No watch shows an alarm or a certificate's expiry.
    plan.recheck_in(LATEST_RECHECK);
    plan
}

/// `recorded` is the state that this pass began with.
fn choose(cluster: Cluster, plan: &mut Plan, recorded: &Applied, now: Timestamp) -> Option<Move> {
    let healing = healing::next(cluster, plan, now);
    let applied = &mut plan.applied;
    if cluster.model.size == 0 {
        return None;
    }
    let in_transit = template::is_in_transit(cluster, applied, recorded);
    let is_new = applied.pod_template != recorded.pod_template;
    let was_due = cluster.observed.reported["restart"].is_object();
    plan.restart = restart::due(cluster, applied, in_transit && (is_new || was_due));
    founding::give_orders(cluster, applied);
    let change = healing.or_else(|| auth(cluster, applied)).or_else(|| membership::next(cluster, applied));
    if matches!(change, Some(Move::Call(_))) {
        return change;
    }
    if in_transit {
        return change.or(Some(Move::Wait("Applying the new pod template.".into())));
    }
    restart::next(cluster, applied, change.is_some()).or(change)
}

fn auth(cluster: Cluster, applied: &mut Applied) -> Option<Move> {
    if let Some(pod) =
        cluster.observed.any_ready().filter(|_| cluster.observed.new_password_works == Some(false))
    {
        return Some(Move::Call(Call::ChangePassword { via: pod.name().into() }));
    }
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
