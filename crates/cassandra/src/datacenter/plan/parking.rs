//! Stops Cassandra in a pod that stays up: for manual work, or before its node is replaced.

use ballast_control::directive;

use super::Planner;
use crate::{datacenter::perform::Call, names::HOLD_ANNOTATION};

impl Planner<'_> {
    pub(super) fn park_nodes(&mut self) {
        let observed = self.observed;
        for (pod, node) in &observed.nodes {
            let is_held = self.model.hold.as_ref() == Some(pod);
            let parked =
                is_held || (self.is_asked_to_be_replaced(node) && self.successors_source(pod).is_ok());
            if node.state().is_none_or(|state| state.parked == parked)
                || !self.is_able(node, &directive::field(HOLD_ANNOTATION))
            {
                continue;
            }
            let others_serve = self.plan.applied.members.keys().all(|member| observed.serves(member));
            if !parked || !node.serves() || (others_serve && self.can_spare_a_node() && self.lock()) {
                self.plan.call(Call::Park { pod: pod.clone(), parked });
            } else {
                self.wait(format!("Cassandra stops in pod {pod} once the ring can spare it."));
            }
        }
    }
}
