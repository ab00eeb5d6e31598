//! Where nodes find one another, although pods change their addresses.

use std::net::IpAddr;

use ballast_agent::cassandra::protocol::{Member, Phase};
use ballast_control::{Action, kind};

use super::Planner;
use crate::{
    datacenter::{applied::Stage, observe::Node},
    names::SERVER_CONTAINER,
};

pub(super) const SEEDS: usize = 3;

impl Planner<'_> {
    /// The addresses of nodes that are up, this datacenter's first.
    pub(super) fn seeds(&self) -> impl Iterator<Item = IpAddr> {
        let serving = self.observed.all_nodes().filter(|node| node.serves());
        serving.filter_map(Node::address).chain(self.model.outside.addresses.iter().copied())
    }

    /// Names are looked up in the pod, which says so if none has an address.
    pub(super) fn has_seeds(&self) -> bool {
        self.seeds().next().is_some() || !self.model.outside.names.is_empty()
    }

    /// What datacenters elsewhere are told.
    pub(super) fn published_seeds(&self) -> Vec<IpAddr> {
        let nodes =
            self.pods.iter().filter_map(|pod| self.observed.nodes.get(pod)).filter(|node| node.pod.ready());
        nodes.filter_map(|node| self.known_as(node)).take(SEEDS).collect()
    }

    fn known_as(&self, node: &Node) -> Option<IpAddr> {
        if self.model.node.host_ip_for_peers { node.pod.status.host_ip } else { node.address() }
    }

    /// Cassandra refuses to start at an address where the ring last saw another node. A new pod gets another.
    pub(super) fn free_taken_addresses(&mut self) {
        let observed = self.observed;
        let Some(view) = observed.all_nodes().filter(|node| node.serves()).find_map(Node::view) else {
            return;
        };
        for (pod, node) in &observed.nodes {
            let member = self.plan.applied.members.get(pod).filter(|member| member.stage == Stage::Open);
            let Some((own, address)) = member.and_then(|member| member.host_id.as_ref()).zip(node.address())
            else {
                continue;
            };
            let is_anothers = |(id, other): (&String, &Member)| {
                id != own && !other.up && other.address.parse() == Ok(address)
            };
            let has_failed = node
                .pod
                .container(SERVER_CONTAINER)
                .is_some_and(|server| server.last_state.terminated.is_some())
                && (node.state().is_none() || node.is(Phase::Starting));
            if has_failed && node.pod.spec["hostNetwork"] != true && view.members.iter().any(is_anothers) {
                self.plan.push(Action::Delete(node.pod.metadata.reference(kind::POD)));
            }
        }
    }
}
