//! Brings new templates to the pods: all together where MinIO needs it, and otherwise one at a time.

use std::time::Duration;

use ballast_control::live::{Pod, StatefulSet};
use ballast_control::rollout::{self, Member, Next};
use ballast_control::{Action, kind};

use super::{Wait, pools::peers, status::set_size};
use crate::client::Info;
use crate::model::{Model, erasure};
use crate::objects::pod::PEERS_ANNOTATION;
use crate::observe::Observed;
use crate::{Plan, Subject};

/// No watch shows when a restarted server's drives are back.
const WHILE_RESTARTING: Duration = Duration::from_millis(500);

pub(super) fn plan(subject: &Subject<'_>, observed: &Observed, plan: &mut Plan) -> Option<Wait> {
    let wait = |message: String| Some(Wait { state: "Restarting MinIO", reason: "Restarting", message });
    // Until then no pod is known to be up to date, and restarting some pools would only make the outage longer.
    let in_transit = plan.applied.pools.iter().zip(&subject.model.pools).any(|(record, pool)| {
        let is_current = |set: &StatefulSet| {
            let earlier =
                subject.applied.pool(&record.shape.name).and_then(|earlier| earlier.template.as_ref());
            set.is_observed()
                && earlier == record.template.as_ref()
                && earlier.and_then(peers) == peers(&set.spec["template"])
        };
        !observed.set(&pool.set).is_some_and(is_current)
    });
    if in_transit {
        return wait("Waiting for every StatefulSet to have its template.".into());
    }
    let outdated: Vec<_> = observed.pods.iter().filter(|pod| observed.is_outdated(pod)).collect();
    if outdated.is_empty() {
        return None;
    }
    plan.recheck_in(WHILE_RESTARTING);

    let mut strangers: Vec<_> = outdated.iter().copied().filter(|pod| is_stranger(observed, pod)).collect();
    // With no service to keep up, a correction reaches every pod at once.
    let down = observed.servers.quorum == Some(false) || !observed.pods.iter().any(Pod::ready);
    if down && (!plan.applied.holds_data() || outdated.len() == subject.model.pod_names().count()) {
        strangers = outdated;
    }
    if !strangers.is_empty() {
        for pod in strangers.iter().filter(|pod| !pod.metadata.deleting()) {
            plan.push(Action::Delete(pod.metadata.reference(kind::POD)));
        }
        return wait("Restarting the servers together.".into());
    }
    wait(one_at_a_time(subject.model, observed, plan))
}

/// Whether a pod differs from its template in something that all servers must share.
fn is_stranger(observed: &Observed, pod: &Pod) -> bool {
    let set = observed.sets.iter().find(|set| set.outdates(pod));
    set.is_some_and(|set| peers(&set.spec["template"]) != pod.metadata.annotation(PEERS_ANNOTATION))
}

fn one_at_a_time(model: &Model, observed: &Observed, plan: &mut Plan) -> String {
    let servers = &observed.servers;
    let names: Vec<_> = model.pod_names().collect();
    let members = names.iter().map(|name| {
        let pod = observed.pod(name);
        let healthy = servers.may_stop.contains_key(name) && servers.has_drives_of(name, model);
        Member { name, pod, outdated: pod.is_some_and(|pod| observed.is_outdated(pod)), healthy }
    });
    let pod = match rollout::next(&members.collect::<Vec<_>>()) {
        Next::Done => return "Waiting for the last server to stop.".into(),
        Next::WaitFor(name) => {
            return format!("Restarting one server at a time, and waiting for {name} to serve.");
        }
        Next::Mend(pod) => pod,
        Next::Restart(pod) => {
            // Where no server can ever be spared, the check never passes, and the edit is worth the gap.
            let unsparable = servers.info.as_ref().is_some_and(|info| !can_spare_a_server(model, info));
            if servers.may_stop.get(pod.name()) != Some(&true) && !unsparable {
                return format!("MinIO's maintenance check does not let {} stop yet.", pod.name());
            }
            pod
        }
    };
    plan.push(Action::Delete(pod.metadata.reference(kind::POD)));
    format!("Restarting {}.", pod.name())
}

fn can_spare_a_server(model: &Model, info: &Info) -> bool {
    model.pools.iter().zip(0..).all(|(pool, index)| {
        let size = set_size(model, info, index).unwrap_or(1);
        size - size.div_ceil(pool.shape.servers) >= erasure::write_quorum(size, info.backend.parity)
    })
}
