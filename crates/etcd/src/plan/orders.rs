//! Puts an order on the one pod that may start a member on an empty volume, and takes it away once used.

use ballast_agent::etcd::{Order, Start};
use ballast_control::{Action, kind};
use serde_json::json;

use super::{Cluster, Plan};
use crate::{
    applied::{Applied, Member, Phase},
    client::wire,
    objects::ORDER_ANNOTATION,
    observe::hex,
};

pub fn deliver(cluster: Cluster, plan: &mut Plan) {
    let mut patches = Vec::new();
    for member in &plan.applied.members {
        let Some(pod) = cluster.seat(&member.name).live_pod() else { continue };
        let order = order(cluster, &plan.applied, member)
            .filter(|_| member.ordered.as_ref() == Some(&pod.metadata.uid));
        let text = order.map(|order| json!(order).to_string());
        if pod.metadata.annotation(ORDER_ANNOTATION) != text.as_deref() {
            let patch = json!({"metadata": {"annotations": {ORDER_ANNOTATION: text}}});
            patches.push(Action::Patch(pod.metadata.reference(kind::POD), patch));
        }
    }
    for patch in patches {
        plan.push(patch);
    }
}

/// Without a quorum there is nothing to join, so an order that has not been used is withdrawn until there is.
fn order(cluster: Cluster, applied: &Applied, member: &Member) -> Option<Order> {
    match applied.phase {
        Phase::Founding => {
            // No founder ever starts empty in the place of a snapshot.
            let snapshot_from = match cluster.model.restore {
                Some(_) => Some(cluster.observed.restore.address()?),
                None => None,
            };
            Some(Order {
                start: Start::Found,
                members: applied.initial_cluster(cluster.model),
                snapshot_from,
            })
        }
        Phase::Running if cluster.entry(&member.name)?.name.is_empty() => {
            let members: Vec<_> =
                cluster.entries().iter().flat_map(|entry| spell(cluster, applied, entry)).collect();
            Some(Order { start: Start::Join, members: members.join(","), snapshot_from: None })
        }
        _ => None,
    }
}

/// A joiner's list must match the membership exactly, so it is made from that.
fn spell(cluster: Cluster, applied: &Applied, entry: &wire::Member) -> Vec<String> {
    let ours = applied.names().find(|name| entry.peer_urls.contains(&cluster.model.peer_url(name)));
    let name = ours.map_or_else(|| hex(entry.id), String::from);
    entry.peer_urls.iter().map(|url| format!("{name}={url}")).collect()
}
