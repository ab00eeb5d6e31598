//! Keeps the nodes' issued certificate current, and sees that they load it.

use ballast_control::{Action, certificates, schedule::LONGEST_WAIT};
use serde_json::json;

use super::Planner;
use crate::datacenter::{observe::Node, perform::Call};

impl Planner<'_> {
    pub(super) fn certify_nodes(&mut self) {
        let (model, observed) = (self.model, self.observed);
        let Some(issued) = &observed.issued else { return };
        let version = issued.version();
        let is_behind = |node: &&Node| {
            node.state().is_some_and(|state| state.issued.is_some() && state.issued != version)
        };
        let behind: Vec<_> = observed.nodes.values().filter(is_behind).map(|node| &node.pod).collect();
        let loaded = behind.is_empty() && observed.nodes.values().all(|node| node.state().is_some());
        let alone = observed.siblings.is_empty() && !model.outside.has_ring && !model.outside.is_shared;
        match issued.next(model, loaded, alone, self.now) {
            Some((_, due)) if due > self.now => {
                self.plan.recheck_in(self.now.duration_until(due).unsigned_abs().min(LONGEST_WAIT));
            }
            Some((step, _)) => self.plan.push_side_concern("spec.config", Action::Call(Call::Certify(step))),
            None => {}
        }
        certificates::refresh(&mut self.plan, behind, &json!(version));
    }
}
