//! Keeps the system keyspaces in step with the ring's other datacenters. Who is up plays no part in that.

use ballast_agent::cassandra::protocol::{Node as View, UNKNOWN_DATACENTER};
use ballast_control::Action;

use super::Planner;
use crate::{
    datacenter::{observe::Node, perform::Call},
    keyspaces::{AUTH, Factors, by_datacenter, replicas_for},
};

impl<'a> Planner<'a> {
    /// The nodes, if the datacenter has the size that it is to have and all of them serve.
    pub(super) fn at_rest(&self) -> Option<Vec<&'a Node>> {
        let serving = |pod: &String| self.observed.nodes.get(pod).filter(|node| node.serves());
        let nodes: Vec<_> = self.pods.iter().map(serving).collect::<Option<_>>()?;
        (self.pods == self.wanted && !nodes.is_empty()).then_some(nodes)
    }

    /// Drops a datacenter once its last node is out, which 4.1 allows no sooner, and adds the external ones.
    pub(super) fn follow_datacenters(&mut self) {
        let Some(nodes) = self.at_rest() else { return };
        let mut wishes = nodes.iter().map(|node| self.changed_factors(node.view()?));
        let Some(factors) = wishes.next().flatten() else { return };
        if wishes.all(|other| other.as_ref() == Some(&factors)) && self.ring_is_whole() && self.lock() {
            let call = Call::Replicate { pod: nodes[0].pod.name().into(), factors };
            self.plan.push_side_concern("spec", Action::Call(call));
        }
    }

    fn changed_factors(&self, view: &View) -> Option<Factors> {
        let size = |name: &str| view.members.values().filter(|member| member.datacenter == name).count();
        let present = by_datacenter(view, AUTH).filter(|_| size(UNKNOWN_DATACENTER) == 0)?;
        let mut factors = present.clone();
        for name in &self.model.outside.external {
            let factor = factors.entry(name.clone()).or_default();
            *factor = replicas_for(size(name)).max(*factor);
        }
        factors.retain(|name, _| size(name) > 0);
        (factors != *present && factors.contains_key(&self.model.node.datacenter)).then_some(factors)
    }
}
