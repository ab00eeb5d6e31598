//! Brings new templates to the pods: all together where MinIO needs it, and otherwise one at a time.

use std::time::Duration;

use ballast_control::live::{Pod, StatefulSet};
use ballast_control::rollout::{self, Due, Member, Next};
use ballast_control::{Action, certificates::TRUST_ANNOTATION, kind};

use super::{Wait, pools::peers};
use crate::client::Info;
use crate::model::{Model, erasure};
use crate::objects::pod::PEERS_ANNOTATION;
use crate::observe::Observed;
use crate::{Plan, Subject};

/// No watch shows when a restarted server's drives are back.
const WHILE_RESTARTING: Duration = Duration::from_millis(500);

pub(super) fn plan(subject: &Subject<'_>, observed: &Observed, plan: &mut Plan) -> Option<Wait> {
    let wait = |message: String| Some(Wait { state: "Restarting MinIO", reason: "Restarting", message });
    let in_transit = is_in_transit(subject, observed, plan);
    note_due(subject, observed, in_transit, plan);
    if in_transit {
        return wait("Waiting for every StatefulSet to have its template.".into());
    }
    let outdated: Vec<_> = observed.pods.iter().filter(|pod| observed.is_outdated(pod)).collect();
    if outdated.is_empty() {
        return None;
    }

    let mut strangers: Vec<_> = outdated.iter().copied().filter(|pod| is_stranger(observed, pod)).collect();
    // With no service to keep up, a correction reaches every pod at once.
    let down = observed.servers.quorum == Some(false) || !observed.pods.iter().any(Pod::ready);
    if down && (!plan.applied.holds_data() || outdated.len() == subject.model.pod_names().count()) {
        strangers = outdated;
    }
    for pod in strangers.iter().filter(|pod| !pod.metadata.deleting()) {
        plan.push(Action::Delete(pod.metadata.reference(kind::POD)));
    }
    let message = if strangers.is_empty() {
        one_at_a_time(subject, observed, plan)?
    } else {
        "Restarting the servers together.".into()
    };
    plan.recheck_in(WHILE_RESTARTING);
    wait(message)
}

/// Whether every pod is known to have its pool's template.
pub(super) fn is_over(subject: &Subject<'_>, observed: &Observed, plan: &Plan) -> bool {
    !is_in_transit(subject, observed, plan) && !observed.pods.iter().any(|pod| observed.is_outdated(pod))
}

/// Until then no pod is known to be up to date, and restarting some pools would only make the outage longer.
fn is_in_transit(subject: &Subject<'_>, observed: &Observed, plan: &Plan) -> bool {
    plan.applied.pools.iter().zip(&subject.model.pools).any(|(record, pool)| {
        let is_current = |set: &StatefulSet| {
            let earlier =
                subject.applied.pool(&record.shape.name).and_then(|earlier| earlier.template.as_ref());
            let agrees = |key| {
                earlier.map(|template| &template["metadata"]["annotations"][key])
                    == Some(&set.spec["template"]["metadata"]["annotations"][key])
            };
            set.is_observed()
                && earlier == record.template.as_ref()
                && agrees(PEERS_ANNOTATION)
                && agrees(TRUST_ANNOTATION)
        };
        !observed.set(&pool.set).is_some_and(is_current)
    })
}

/// A restart that may go ahead is shown in the place of one that only a Secret asks for.
fn note_due(subject: &Subject<'_>, observed: &Observed, in_transit: bool, plan: &mut Plan) {
    let was_running = subject
        .resource
        .status
        .as_ref()
        .and_then(|status| status.restart.as_ref())
        .is_some_and(|restart| restart.waits_for.is_none());
    let mut pods = Vec::new();
    for (record, pool) in
        plan.applied.pools.iter().zip(&subject.model.pools).filter(|(record, _)| record.formatted)
    {
        let is_new = subject
            .applied
            .pool(&record.shape.name)
            .is_some_and(|earlier| earlier.template != record.template);
        let all = record.edited || (in_transit && (is_new || was_running));
        pods.extend(
            pool.pod_names()
                .filter(|name| observed.pod(name).is_some_and(|pod| all || observed.is_outdated(pod))),
        );
    }
    plan.restart = Due::of(pods, !subject.directives.may_restart()).or(plan.restart.take());
}

/// Whether a pod differs from its template in something that all servers must share.
fn is_stranger(observed: &Observed, pod: &Pod) -> bool {
    let set = observed.sets.iter().find(|set| set.outdates(pod));
    set.is_some_and(|set| peers(&set.spec["template"]) != pod.metadata.annotation(PEERS_ANNOTATION))
}

/// `None` while the restart is held.
fn one_at_a_time(subject: &Subject<'_>, observed: &Observed, plan: &mut Plan) -> Option<String> {
    let (model, servers) = (subject.model, &observed.servers);
    let names: Vec<_> = model.pod_names().collect();
    let members = names.iter().map(|name| {
        let pod = observed.pod(name);
        let healthy = servers.may_stop.contains_key(name) && servers.has_drives_of(name, model);
        Member { name, pod, outdated: pod.is_some_and(|pod| observed.is_outdated(pod)), healthy }
    });
    let pod = match rollout::next(&members.collect::<Vec<_>>()) {
        Next::Done => return Some("Waiting for the last server to stop.".into()),
        Next::Mend(pod) => pod,
        _ if !subject.directives.may_restart() => return None,
        Next::WaitFor(name) => {
            return Some(format!("Restarting one server at a time, and waiting for {name} to serve."));
        }
        Next::Restart(pod) => {
            // Where no server can ever be spared, the check never passes, and the edit is worth the gap.
            let unsparable = servers.info.as_ref().is_some_and(|info| !can_spare_a_server(model, info));
            if servers.may_stop.get(pod.name()) != Some(&true) && !unsparable {
                return Some(format!("MinIO's maintenance check does not let {} stop yet.", pod.name()));
            }
            pod
        }
    };
    plan.push(Action::Delete(pod.metadata.reference(kind::POD)));
    Some(format!("Restarting {}.", pod.name()))
}

pub(super) fn can_spare_a_server(model: &Model, info: &Info) -> bool {
    model.pools.iter().enumerate().all(|(index, pool)| {
        info.set_size(index).is_some_and(|size| {
            erasure::spare_servers(size, info.backend.parity, pool.shape.servers, size) > 0
        })
    })
}
