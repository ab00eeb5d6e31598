//! Restarts the pods that lack an edit, and keeps the labels that tell what each pod is.

use ballast_agent::cassandra::protocol::Phase;
use ballast_control::{
    Action, kind,
    live::Pod,
    rollout::{self, Due, Member, Next},
};
use serde_json::json;

use super::{Planner, ring::strangers};
use crate::{
    datacenter::{applied::Stage, observe::Node},
    names::{SEED_LABEL, STATE_LABEL, set_of},
};

const SEEDS: usize = 3;

impl Planner<'_> {
    pub(super) fn restart_pods(&mut self) {
        if self.model.stopped {
            return;
        }
        let (observed, directives, applied) = (self.observed, self.directives, self.plan.applied.clone());
        let is_due = |(pod, node): &(&String, &Node)| {
            let has_edit = applied.racks.get(set_of(pod)).is_some_and(|rack| rack.next.is_some());
            applied.stage(pod) == Some(Stage::Open)
                && (has_edit || self.outdated(node) || directives.restarts(&node.pod))
        };
        self.plan.restart =
            Due::of(observed.nodes.iter().filter(is_due).map(|(pod, _)| pod), !directives.may_restart());
        // Deleting a pod before its StatefulSet knows the new template would bring it back as it was.
        let replaceable = |node: &Node| {
            !node.pod.metadata.deleting()
                && observed.set(set_of(node.pod.name())).is_some_and(|set| {
                    set.outdates(&node.pod) || (set.is_observed() && directives.restarts(&node.pod))
                })
        };
        for (pod, node) in observed.nodes.iter().filter(|(_, node)| replaceable(node)) {
            let harmless = match applied.stage(pod) {
                None => true,
                Some(Stage::Founding) if !applied.any(Stage::Open) => true,
                Some(Stage::Founding | Stage::Joining) => node.pod.trouble().is_some(),
                Some(Stage::Presumed | Stage::Open) => false,
            };
            if harmless {
                self.delete(&node.pod);
            }
        }

        let pods = self.pods.clone();
        let members = pods.iter().rev().filter_map(|name| {
            let (node, stage) = (observed.nodes.get(name), applied.stage(name)?);
            let outdated = matches!(stage, Stage::Presumed | Stage::Open) && node.is_some_and(replaceable);
            Some(Member { name, pod: node.map(|node| &node.pod), outdated, healthy: observed.serves(name) })
        });
        match rollout::next(&members.collect::<Vec<_>>()) {
            Next::Mend(pod) => self.delete(pod),
            Next::Restart(pod) if directives.may_restart() && self.can_spare_a_node() && self.lock() => {
                self.delete(pod);
            }
            Next::Restart(_) | Next::WaitFor(_) | Next::Done => {}
        }
    }

    /// A node that calls itself ready is not enough: its peers must send it requests again.
    fn can_spare_a_node(&mut self) -> bool {
        let joining = self.plan.calls().any(|call| matches!(call, super::Call::Join { .. }));
        let mut siblings = self.observed.siblings.iter();
        let busy =
            siblings.find(|node| !node.is(Phase::Empty) && !node.pod.ready() && node.pod.trouble().is_none());
        let reason =
            busy.map(|node| format!("Pod {} of another datacenter has to serve first.", node.pod.name()));
        let reason = reason.or_else(|| strangers(&self.observed.all_nodes().filter(|node| node.serves())));
        reason.map(|reason| self.wait(reason)).is_none() && !joining
    }

    fn delete(&mut self, pod: &Pod) {
        self.plan.push(Action::Delete(pod.metadata.reference(kind::POD)));
    }

    /// Seeds are the first pods that serve: three, or one for each rack if there are more racks.
    pub(super) fn label_pods(&mut self) {
        let observed = self.observed;
        let ready =
            self.pods.iter().filter(|pod| observed.nodes.get(*pod).is_some_and(|node| node.pod.ready()));
        let seeds: Vec<_> = ready.take(SEEDS.max(self.model.racks.len())).collect();
        for (name, node) in observed.nodes.iter().filter(|(_, node)| !node.pod.metadata.deleting()) {
            let present = |label| node.pod.metadata.label(label);
            let state = match (node.state().map(|state| state.phase), present(STATE_LABEL)) {
                _ if node.pod.ready() => Some("Started"),
                (_, Some("Started" | "Started-not-Ready")) => Some("Started-not-Ready"),
                (Some(Phase::Starting | Phase::Closed), _) => Some("Starting"),
                (_, unchanged) => unchanged,
            };
            let seed = seeds.contains(&name).then_some("true");
            if (state, seed) != (present(STATE_LABEL), present(SEED_LABEL)) {
                let patch = json!({"metadata": {"labels": {STATE_LABEL: state, SEED_LABEL: seed}}});
                self.plan.push_side_concern(
                    "spec.racks",
                    Action::Patch(node.pod.metadata.reference(kind::POD), patch),
                );
            }
        }
    }
}
