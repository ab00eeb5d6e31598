//! Gives a dead node's place in the ring to a new one, on request.

use ballast_agent::cassandra::protocol::Node as View;
use ballast_control::{
    directive::{self, REPLACE},
    live::Claim,
    volume::Discard,
};

use super::Planner;
use crate::datacenter::{observe::Node, perform::Call};

impl<'a> Planner<'a> {
    pub(super) fn replace_node(&mut self) {
        if let Some(pod) = &self.directives.replace {
            match self.dead_address(pod) {
                Ok(address) => {
                    self.plan.applied.discard = Some(Discard::new(pod, self.pod(pod), self.claims_of(pod)));
                    self.plan
                        .applied
                        .members
                        .entry(pod.clone())
                        .and_modify(|member| member.replaces = Some(address));
                }
                Err(why) => {
                    let cause = format!("{pod} is not replaced, since {why}.");
                    self.plan.refusals.push(directive::refusal(
                        REPLACE,
                        cause,
                        "Ask again once that has changed.",
                    ));
                }
            }
        }
        if let Some(discard) = self.plan.applied.discard.take() {
            let (pod, claims) = (self.pod(&discard.member), self.claims_of(&discard.member));
            self.plan.applied.discard = discard.proceed(&mut self.plan, pod, claims).then_some(discard);
        }
    }

    /// The order for a pod that is to enter the ring. One that replaces a node never joins beside it.
    pub(super) fn entry(&self, pod: &str) -> Call {
        let replaces = self.plan.applied.members.get(pod).and_then(|member| member.replaces.clone());
        Call::Join { pod: pod.into(), seeds: self.seeds(), replaces }
    }

    /// Where the ring last knew the node, if the others can give a successor all of its data.
    fn dead_address(&self, pod: &str) -> Result<String, String> {
        let members = &self.plan.applied.members;
        let id = members
            .get(pod)
            .and_then(|member| member.host_id.as_ref())
            .ok_or("it is no node of this datacenter")?;
        if let Some(other) = members.keys().find(|other| *other != pod && !self.observed.serves(other)) {
            return Err(format!("{other} is down too"));
        }
        let serving = self.observed.all_nodes().filter(|node| node.serves());
        let views: Vec<&View> =
            serving.filter_map(Node::state).filter_map(|state| state.node.as_ref()).collect();
        let view = views.first().ok_or("no other node has its data")?;
        if views.iter().any(|view| view.members.get(id).is_some_and(|member| member.up)) {
            return Err("the ring sees it as up".into());
        }
        if let Some((keyspace, _)) =
            view.keyspaces.iter().find(|(_, factors)| factors.values().sum::<u32>() == 1)
        {
            return Err(format!("it has the only copy of part of keyspace {keyspace}"));
        }
        Ok(view.members.get(id).ok_or("the ring does not list it")?.address.clone())
    }

    fn pod(&self, name: &str) -> Option<&'a ballast_control::live::Pod> {
        self.observed.nodes.get(name).map(|node| &node.pod)
    }

    fn claims_of(&self, pod: &str) -> Vec<&'a Claim> {
        let names: Vec<_> = self.model.claims().map(|(volume, _)| format!("{}-{pod}", volume.name)).collect();
        self.observed.claims.iter().filter(|claim| names.contains(&claim.metadata.name)).collect()
    }
}
