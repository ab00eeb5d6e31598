//! Gives a node's place in the ring to a new one: on request, or when its volume has come back empty.

use std::collections::BTreeSet;

use ballast_agent::cassandra::protocol::{Member, Node as View, Phase, SIMPLE_FACTOR};
use ballast_control::{
    directive::{self, REPLACE},
    volume::Discard,
};
use ballast_core_api::Finding;

use super::{Planner, addresses::SEEDS};
use crate::{
    datacenter::{applied::Stage, observe::Node, perform::Call},
    keyspaces::Factors,
    names::{REPLACE_POD_ANNOTATION, data_claim, set_of},
};

/// Why these pods' nodes cannot be refilled from the others, as a clause. `pods` are all of the datacenter's.
pub(crate) fn sole_copy<'a>(
    view: &View,
    datacenter: &str,
    lost: &[&str],
    pods: impl Iterator<Item = &'a String>,
) -> Option<String> {
    let racks = pods.map(|pod| set_of(pod)).collect::<BTreeSet<_>>().len();
    let lost_racks = lost.iter().map(|pod| set_of(pod)).collect::<BTreeSet<_>>().len();
    let is_exposed = |factors: &Factors| {
        let gone = match factors.get(datacenter).map(|factor| *factor as usize) {
            // No rack has two replicas of a range.
            Some(factor) if factor <= racks => lost_racks.min(factor),
            Some(factor) => lost.len().min(factor),
            None if factors.contains_key(SIMPLE_FACTOR) => lost.len(),
            None => 0,
        };
        gone > 0 && gone >= factors.values().sum::<u32>() as usize
    };
    let (keyspace, _) = view.keyspaces.iter().find(|(_, factors)| is_exposed(factors))?;
    Some(match lost {
        [_] => format!("it has the only copy of part of keyspace {keyspace}"),
        _ => format!("{} may have the only copies of part of keyspace {keyspace}", lost.join(" and ")),
    })
}

impl<'a> Planner<'a> {
    pub(super) fn replace_node(&mut self) {
        let (model, observed) = (self.model, self.observed);
        if let Some(pod) = &self.directives.replace
            && let Err(why) = self.discard(pod)
        {
            let cause = format!("{pod} is not replaced, since {why}.");
            self.plan.refusals.push(directive::refusal(REPLACE, cause, "Ask again once that has changed."));
        }
        for (pod, node) in &observed.nodes {
            let member = self.plan.applied.members.get(pod).filter(|member| member.replaces.is_none());
            if member.is_none_or(|member| member.stage != Stage::Open) {
                continue;
            }
            if self.is_asked_to_be_replaced(node) {
                if let Err(why) = self.discard(pod) {
                    self.wait(format!("Pod {pod} has yet to be replaced, since {why}."));
                }
            } else if node.is(Phase::Empty)
                && self.plan.applied.members.values().all(|other| other.replaces.is_none())
                && let Err(why) = self.succeed(pod)
            {
                let cause =
                    format!("The volume of pod {pod} is empty, and its node is not refilled, since {why}.");
                let fix = "Bring the volume back, remove that cause, or restore a backup.";
                self.plan.findings.push(Finding::error("VolumeLost", "spec.storageConfig", cause, fix));
            }
        }
        if let Some(discard) = self.plan.applied.discard.take() {
            let (pod, claims) = (observed.pod(&discard.member), observed.claims_of(model, &discard.member));
            self.plan.applied.discard = discard.proceed(&mut self.plan, pod, claims).then_some(discard);
        }
    }

    /// The pods whose volumes have come back empty, and whose nodes have no successor yet.
    pub(super) fn lost(&self) -> impl Iterator<Item = &str> {
        let members = self.plan.applied.members.iter();
        let waiting = members.filter(|(_, member)| member.stage == Stage::Open && member.replaces.is_none());
        waiting
            .map(|(pod, _)| pod.as_str())
            .filter(|pod| self.observed.nodes.get(*pod).is_some_and(|node| node.is(Phase::Empty)))
    }

    pub(super) fn is_asked_to_be_replaced(&self, node: &Node) -> bool {
        let (name, uid) = (data_claim(node.pod.name()), node.pod.metadata.annotation(REPLACE_POD_ANNOTATION));
        let mut claims = self.observed.claims.iter().map(|claim| &claim.metadata);
        uid.is_some_and(|uid| claims.any(|claim| claim.name == name && claim.uid == uid))
    }

    fn discard(&mut self, pod: &str) -> Result<(), String> {
        self.succeed(pod)?;
        let claims = self.observed.claims_of(self.model, pod);
        self.plan.applied.discard = Some(Discard::new(pod, self.observed.pod(pod), claims));
        Ok(())
    }

    /// Records that the pod's next node takes over from this one.
    fn succeed(&mut self, pod: &str) -> Result<(), String> {
        let listed = self.successors_source(pod)?;
        if listed.iter().any(|member| member.up) {
            return Err("the ring sees it as up".into());
        }
        let address = &listed.first().ok_or("the ring does not list it")?.address;
        self.plan
            .applied
            .members
            .entry(pod.into())
            .and_modify(|member| member.replaces = Some(address.clone()));
        Ok(())
    }

    /// The order for a pod that is to enter the ring. One that replaces a node never joins beside it.
    pub(super) fn entry(&self, pod: &str) -> Call {
        let replaces = self.plan.applied.members.get(pod).and_then(|member| member.replaces.clone());
        Call::Join { pod: pod.into(), seeds: self.seeds().take(SEEDS).collect(), replaces }
    }

    /// The node as each of the others lists it, if they can give a successor all of its data.
    pub(super) fn successors_source(&self, pod: &str) -> Result<Vec<&'a Member>, String> {
        let members = &self.plan.applied.members;
        let id = members.get(pod).and_then(|member| member.host_id.as_ref());
        let id = id.ok_or("it is no node of this datacenter")?;
        let lost: Vec<_> = self.lost().filter(|other| *other != pod).chain([pod]).collect();
        if let Some(other) =
            members.keys().find(|other| !lost.contains(&other.as_str()) && !self.observed.serves(other))
        {
            return Err(format!("{other} is down too"));
        }
        let is_lost = |id: &String| lost.iter().any(|pod| members[*pod].host_id.as_ref() == Some(id));
        let serving = self.observed.all_nodes().filter(|node| node.serves() && node.pod.name() != pod);
        let views: Vec<&View> = serving.filter_map(Node::view).collect();
        let view = views.first().ok_or("no other node has its data")?;
        if let Some((_, other)) =
            view.members.iter().find(|(other, member)| !(is_lost(other) || (member.up && member.normal)))
        {
            return Err(format!("the node at {} is down, joining or leaving", other.address));
        }
        sole_copy(view, &self.model.node.datacenter, &lost, members.keys()).map_or(Ok(()), Err)?;
        Ok(views.iter().filter_map(|view| view.members.get(id)).collect())
    }
}
