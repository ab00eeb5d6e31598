//! Brings pods up to date, one at a time and the leader last.

use ballast_control::{
    kind,
    live::Pod,
    rollout::{self, Due, Next},
};
use ballast_core_api::Finding;

use super::{Cluster, Move};
use crate::{
    applied::{Applied, Phase},
    call::Call,
    defrag::Job,
    model::{FEWEST_TO_ROLL_EPHEMERAL, too_small_to_roll},
};

/// `in_transit` if the pods are not yet known to lack a new template.
pub fn due(cluster: Cluster, applied: &Applied, in_transit: bool) -> Option<Due> {
    let all = in_transit || applied.next_template.is_some();
    let pods = applied.names().filter(|name| {
        cluster.seat(name).live_pod().is_some() && (all || cluster.is_outdated(applied, name))
    });
    Due::of(pods, !cluster.directives.may_restart())
        .filter(|_| applied.phase == Phase::Running && cluster.model.size > 0)
}

/// While membership is `changing`, only a pod that is stuck anyway is replaced.
pub fn next(cluster: Cluster, applied: &mut Applied, changing: bool) -> Option<Move> {
    let names: Vec<_> = applied.names().map(String::from).collect();
    let mut members: Vec<_> = (names.iter())
        .map(|name| rollout::Member {
            name,
            pod: cluster.seat(name).pod.as_ref(),
            outdated: cluster.is_outdated(applied, name),
            healthy: cluster.is_alive(name),
        })
        .collect();
    members.sort_by_key(|member| cluster.is_leader(member.name));
    let restart = |pod: &Pod| Move::Restart(pod.metadata.reference(kind::POD));
    let outdated: Vec<_> = members
        .iter()
        .filter(|member| member.outdated)
        .filter_map(|member| cluster.seat(member.name).live_pod())
        .collect();

    let ephemeral = cluster.model.storage.claim().is_none();
    // With no quorum to keep, the correction may be what brings it back. A founder's pod holds its order.
    let all_down = cluster.observed.membership.is_none()
        && applied.phase != Phase::Founding
        && !members.iter().filter_map(|member| member.pod).any(Pod::ready);
    let costs_nothing = |pod: &&&Pod| {
        applied.phase == Phase::New || cluster.seat(pod.name()).is_empty() || (all_down && !ephemeral)
    };
    if let Some(pod) = outdated.iter().find(costs_nothing) {
        return Some(restart(pod));
    }
    let wait = |reason: &str| Some(Move::Wait(reason.into()));
    match rollout::next(&members) {
        Next::Done => None,
        Next::Mend(pod) if ephemeral && may_hold_the_only_copy(cluster, applied, pod) => {
            Some(Move::Blocked(Finding::error(
                "WouldLoseData",
                "spec.storage",
                format!("There is no quorum, and replacing pod {} would empty its volume.", pod.name()),
                "Run `ballast recover`, or delete the resource and apply it again to start empty.",
            )))
        }
        Next::Mend(pod) => Some(restart(pod)),
        _ if changing || !cluster.directives.may_restart() => None,
        Next::WaitFor(name) => wait(&format!("The next pod is replaced once {name} serves.")),
        Next::Restart(_) if !cluster.observed.secrets.faults.is_empty() => {
            wait("Pods are replaced once the cluster's Secrets are in order.")
        }
        Next::Restart(_) if cluster.entries().len() != members.len() => {
            wait("Pods are replaced once etcd lists only this cluster's own members.")
        }
        Next::Restart(_) if cluster.observed.defragmentations.iter().any(Job::is_running) => {
            wait("Pods are replaced once the defragmentation has ended.")
        }
        Next::Restart(pod) if cluster.needs_as_bridge(applied, pod.name()) => {
            wait("The next pod is replaced once the other members have found each other.")
        }
        Next::Restart(_) if ephemeral && cluster.voters() < FEWEST_TO_ROLL_EPHEMERAL => {
            Some(Move::Blocked(too_small_to_roll()))
        }
        Next::Restart(pod) => {
            if let Some((to, id)) =
                cluster.heir(applied, pod.name()).filter(|_| cluster.is_leader(pod.name()))
            {
                return Some(Move::Call(Call::MoveLeader { to, id }));
            }
            // From when the last pod takes a new release, there is no way back.
            if outdated.len() == 1
                && applied.next_template.is_none()
                && cluster.lacks_template(applied, pod.name())
            {
                applied.oldest =
                    cluster.model.version().map(|version| version.to_string()).or(applied.oldest.take());
            }
            Some(restart(pod))
        }
    }
}

fn may_hold_the_only_copy(cluster: Cluster, applied: &Applied, pod: &Pod) -> bool {
    let others_alive = applied.names().filter(|name| *name != pod.name() && cluster.is_alive(name)).count();
    let has_run = pod.container("etcd").is_some_and(|etcd| {
        etcd.state.waiting.is_none() || etcd.restart_count > 0 || etcd.last_state.terminated.is_some()
    });
    applied.phase != Phase::Founding && has_run && others_alive < crate::model::quorum(cluster.voters())
}
