//! Puts empty pods into the ring: all at once if there is no ring yet, and otherwise one at a time.

use std::{collections::BTreeSet, net::IpAddr};

use ballast_agent::cassandra::protocol::{Phase, State};
use ballast_core_api::Finding;

use super::{Planner, members::holder};
use crate::{
    config,
    datacenter::{applied::Stage, model::series, observe::Node, perform::Call},
    findings::not_supported,
    names::DATACENTER_LABEL,
    tokens::Partitioner,
};

impl Planner<'_> {
    pub(super) fn grow_ring(&mut self) {
        let applied = &self.plan.applied;
        let joiner = self.pods.iter().find(|pod| applied.stage(pod) == Some(Stage::Joining)).cloned();
        let newcomer = self
            .wanted
            .iter()
            .find(|pod| applied.stage(pod).is_none() && !applied.departed.contains_key(*pod))
            .cloned();
        if self.model.stopped {
            return;
        }
        if applied.any(Stage::Founding) {
            self.order_founders();
        } else if let Some(pod) = joiner {
            self.follow_joiner(&pod);
        } else if let Some(pod) = newcomer {
            let in_ring = |node: &Node| node.state().is_some_and(|state| state.phase != Phase::Empty);
            if let Some(foreign) = self.observed.siblings.iter().find(|node| !node.has_agent()) {
                let what =
                    format!("joining a ring that cass-operator runs, as it does pod {}", foreign.pod.name());
                self.plan.findings.push(not_supported(
                    "spec.clusterName",
                    &what,
                    "Choose another clusterName.",
                ));
            } else if applied.members.is_empty()
                && !self.model.outside.has_ring
                && !self.observed.siblings.iter().any(in_ring)
            {
                self.found();
            } else {
                self.join(&pod);
            }
        }
    }

    /// Only when every volume of the cluster has been seen to be empty.
    fn found(&mut self) {
        if !self.pods.iter().all(|pod| self.awaits_order(pod))
            || !self.other_volumes_are_empty()
            || !self.lock()
        {
            return;
        }
        self.plan.applied.founders.clone_from(&self.pods);
        for pod in &self.pods {
            self.plan.applied.enrol(pod, Stage::Founding);
        }
        self.order_founders();
    }

    fn awaits_order(&self, pod: &str) -> bool {
        self.observed.nodes.get(pod).is_some_and(|node| node.is(Phase::Empty) && !self.outdated(node))
    }

    fn other_volumes_are_empty(&mut self) -> bool {
        let (model, observed) = (self.model, self.observed);
        for claim in observed.claims.iter().filter(|claim| !model.owns(&claim.metadata)) {
            let Some(pod) = holder(claim) else { continue };
            let (name, datacenter) =
                (&claim.metadata.name, claim.metadata.label(DATACENTER_LABEL).unwrap_or_default());
            let cause = format!("Claim {name} of datacenter {datacenter} may hold this cluster's ring");
            match observed.siblings.iter().find(|node| node.pod.name() == pod) {
                Some(node) if node.is(Phase::Empty) => continue,
                Some(_) => self.wait(format!("{cause}, and pod {pod} has yet to say.")),
                None => self.plan.findings.push(Finding::error(
                    "RingElsewhere",
                    "spec.clusterName",
                    format!("{cause}, and no pod runs on it."),
                    "Run that datacenter so that this one can join it, delete its claims, or choose another clusterName.",
                )),
            }
            return false;
        }
        true
    }

    /// Also tells founders of one another's new addresses, after a pod was replaced.
    fn order_founders(&mut self) {
        let (observed, founders) = (self.observed, self.plan.applied.founders.clone());
        let answering = |pod: &String| {
            let node =
                observed.nodes.get(pod).filter(|node| !self.outdated(node) || node.is(Phase::Serving))?;
            Some((node.address()?, node.state()?))
        };
        let nodes: Option<Vec<(IpAddr, &State)>> = founders.iter().map(answering).collect();
        let settings = &self.model.node.settings;
        let (true, Some(nodes), Some(partitioner)) = (self.lock(), nodes, Partitioner::of(settings)) else {
            return;
        };
        let seeds: Vec<_> = nodes.iter().map(|(address, _)| *address).collect();
        for (place, (pod, (_, state))) in founders.into_iter().zip(nodes).enumerate() {
            let due = match &state.order {
                Some(order) => !order.done && order.seeds != seeds,
                None => state.phase == Phase::Empty && self.plan.applied.stage(&pod) != Some(Stage::Open),
            };
            if due {
                self.plan.applied.enrol(&pod, Stage::Founding);
                let tokens = config::num_tokens(settings);
                self.plan.call(Call::Found { pod, seeds: seeds.clone(), place, partitioner, tokens });
            }
        }
    }

    fn join(&mut self, pod: &str) {
        let mut members = self.plan.applied.members.keys();
        if !members.all(|member| self.observed.serves(member)) || !self.awaits_order(pod) {
            return;
        }
        let mut siblings = self.observed.siblings.iter();
        if let Some(busy) =
            siblings.find(|node| node.state().is_some() && !node.is(Phase::Empty) && !node.serves())
        {
            return self.wait(format!("Pod {} of another datacenter has to serve first.", busy.pod.name()));
        }
        if !self.has_seeds() {
            return self.wait("No node of the ring serves, so there is none to join.".into());
        }
        if self.can_stream() && self.lock() {
            self.plan.applied.enrol(pod, Stage::Joining);
            self.plan.call(self.entry(pod));
        }
    }

    fn follow_joiner(&mut self, pod: &str) {
        let order = self.observed.nodes.get(pod).and_then(|node| node.state()?.order.as_ref());
        let seeds: Vec<_> = self.seeds().collect();
        let stranded = order.map_or(self.has_seeds() && self.awaits_order(pod), |order| {
            !seeds.is_empty() && !seeds.iter().any(|address| order.seeds.contains(address))
        });
        if self.lock() && stranded {
            self.plan.call(self.entry(pod));
        }
    }

    /// Whether every node in the ring sees all the others, and no member that is down, joining or leaving.
    pub(super) fn ring_is_whole(&mut self) -> bool {
        let in_ring =
            self.observed.all_nodes().filter(|node| node.is(Phase::Closed) || node.is(Phase::Serving));
        unsettled(&in_ring).map(|reason| self.wait(reason)).is_none()
    }

    /// Whether a node may join or leave. Nodes of two series cannot stream to one another.
    pub(super) fn can_stream(&mut self) -> bool {
        let mixed = mixed_series(self.observed.all_nodes()).map(|reason| self.wait(reason));
        let is_leaving = self.observed.all_nodes().any(super::departure::is_leaving);
        mixed.is_none() && !is_leaving && self.plan.applied.upgrade.is_none() && self.ring_is_whole()
    }
}

pub(crate) fn mixed_series<'a>(nodes: impl Iterator<Item = &'a Node>) -> Option<String> {
    let running: BTreeSet<_> =
        nodes.filter_map(Node::view).map(|view| series(&view.release_version)).collect();
    (running.len() > 1)
        .then(|| format!("The nodes run {}, until the upgrade ends.", Vec::from_iter(running).join(" and ")))
}

/// Why the ring is not whole as these nodes see it, in a sentence.
pub(crate) fn unsettled<'a>(nodes: &(impl Iterator<Item = &'a Node> + Clone)) -> Option<String> {
    let troubled = nodes.clone().find_map(|node| {
        let member = node.view()?.members.values().find(|member| !member.up || !member.normal)?;
        let state = if member.up { "joining or leaving" } else { "down" };
        Some(format!("Pod {} sees the node at {} as {state}.", node.pod.name(), member.address))
    });
    troubled.or_else(|| strangers(nodes))
}

/// Two of the nodes of which one does not see the other as up, in a sentence.
pub(crate) fn strangers<'a>(nodes: &(impl Iterator<Item = &'a Node> + Clone)) -> Option<String> {
    nodes.clone().find_map(|node| {
        let sees = |other: &&'a Node| {
            let member =
                node.view().zip(other.view()).and_then(|(own, other)| own.members.get(&other.host_id));
            member.is_some_and(|member| member.up && member.normal)
        };
        let unseen = nodes.clone().find(|other| !sees(other))?;
        Some(format!("Pod {} has yet to see pod {} in the ring.", node.pod.name(), unseen.pod.name()))
    })
}
