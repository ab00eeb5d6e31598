//! Brings pods up to date, one at a time and the leader last.

use ballast_control::{
    kind,
    live::Pod,
    rollout::{self, Next},
};
use ballast_core_api::Finding;

use super::{Cluster, Move};
use crate::{
    applied::{Applied, Phase},
    model::{FEWEST_TO_ROLL_EPHEMERAL, too_small_to_roll},
};

/// While membership is `changing`, only a pod that is stuck anyway is replaced.
pub fn next(cluster: Cluster, applied: &Applied, changing: bool) -> Option<Move> {
    let mut members: Vec<_> = (applied.names())
        .map(|name| rollout::Member {
            name,
            pod: cluster.seat(name).pod.as_ref(),
            outdated: cluster.is_outdated(applied, name),
            healthy: cluster.is_alive(name),
        })
        .collect();
    members.sort_by_key(|member| cluster.is_leader(member.name));
    let restart = |pod: &Pod| Move::Restart(pod.metadata.reference(kind::POD));
    let mut outdated = members.iter().filter(|member| member.outdated);

    let holds_nothing = |name: &str| applied.phase == Phase::New || cluster.seat(name).is_empty();
    if let Some(pod) = outdated
        .find_map(|member| cluster.seat(member.name).live_pod().filter(|_| holds_nothing(member.name)))
    {
        return Some(restart(pod));
    }
    let ephemeral = cluster.model.storage.claim().is_none();
    match rollout::next(&members) {
        Next::Done => None,
        Next::Mend(pod) if ephemeral && may_hold_the_only_copy(cluster, applied, pod) => {
            Some(Move::Blocked(Finding::error(
                "WouldLoseData",
                "spec.storage",
                format!("There is no quorum, and replacing pod {} would empty its volume.", pod.name()),
                "Delete the resource and apply it again to start empty.",
            )))
        }
        Next::Mend(pod) => Some(restart(pod)),
        _ if changing => None,
        Next::WaitFor(name) => Some(Move::Wait(format!("The next pod is replaced once {name} serves."))),
        Next::Restart(_) if !cluster.observed.secrets.faults.is_empty() => {
            Some(Move::Wait("Pods are replaced once the cluster's Secrets are in order.".into()))
        }
        Next::Restart(_) if cluster.entries().len() != members.len() => {
            Some(Move::Wait("Pods are replaced once etcd lists only this cluster's own members.".into()))
        }
        Next::Restart(_) if ephemeral && cluster.voters() < FEWEST_TO_ROLL_EPHEMERAL => {
            Some(Move::Blocked(too_small_to_roll()))
        }
        Next::Restart(pod) => Some(restart(pod)),
    }
}

fn may_hold_the_only_copy(cluster: Cluster, applied: &Applied, pod: &Pod) -> bool {
    let others_alive = applied.names().filter(|name| *name != pod.name() && cluster.is_alive(name)).count();
    let has_run = pod.container("etcd").is_some_and(|etcd| {
        etcd.state.waiting.is_none() || etcd.restart_count > 0 || etcd.last_state.terminated.is_some()
    });
    applied.phase != Phase::Founding && has_run && others_alive < crate::model::quorum(cluster.voters())
}
