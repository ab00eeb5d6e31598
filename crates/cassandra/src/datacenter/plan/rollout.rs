//! Restarts the pods that lack an edit, and keeps the labels that tell what each pod is.

use std::collections::{BTreeMap, BTreeSet};

use ballast_agent::cassandra::protocol::{Phase, SIMPLE_FACTOR};
use ballast_control::{
    Action, kind,
    live::Pod,
    rollout::{self, Due, Member, Next},
};
use serde_json::json;

use super::{Planner, addresses::SEEDS, departure::is_leaving, ring::strangers};
use crate::{
    datacenter::{applied::Stage, model::Model, observe::Node, perform::Call},
    names::{RESTART_POD_ANNOTATION, SEED_LABEL, STATE_LABEL, ordinal, set_of},
};

/// A task's request to restart the pod, as the number of its rack that may go at once.
pub(super) fn asked_at_once(pod: &Pod) -> Option<usize> {
    pod.metadata.annotation(RESTART_POD_ANNOTATION).map(|count| count.parse().unwrap_or(1))
}

/// Whether a pod keeps its shape, since it serves and only canaries take an edit.
pub(super) fn is_spared(model: &Model, node: &Node) -> bool {
    let (pod, first) = (node.pod.name(), &model.racks[0]);
    let is_canary =
        |count| set_of(pod) == first.stateful_set && ordinal(pod) >= first.size.saturating_sub(count);
    node.pod.trouble().is_none() && model.rollout.canaries.is_some_and(|count| !is_canary(count))
}

impl Planner<'_> {
    pub(super) fn restart_pods(&mut self) {
        if self.model.stopped {
            return;
        }
        let (model, observed, directives) = (self.model, self.observed, self.directives);
        let applied = self.plan.applied.clone();
        let is_requested = |node: &Node| directives.restarts(&node.pod) || asked_at_once(&node.pod).is_some();
        let is_due = |(pod, node): &(&String, &Node)| {
            applied.stage(pod) == Some(Stage::Open)
                && (is_requested(node) || (self.lacks_edit(node) && !is_spared(model, node)))
        };
        self.plan.restart =
            Due::of(observed.nodes.iter().filter(is_due).map(|(pod, _)| pod), !directives.may_restart());
        // Deleting a pod before its StatefulSet knows the new template would bring it back as it was.
        let replaceable = |node: &Node| {
            let is_occupied =
                model.hold.as_deref() == Some(node.pod.name()) || is_leaving(node) || node.is(Phase::Left);
            !node.pod.metadata.deleting()
                && !is_occupied
                && observed.set(set_of(node.pod.name())).is_some_and(|set| {
                    (set.outdates(&node.pod) && !is_spared(model, node))
                        || (set.is_observed() && is_requested(node))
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
        let members: Vec<_> = members.collect();
        match rollout::next(&members) {
            Next::Mend(pod) => self.delete(pod),
            Next::Restart(first)
                if directives.may_restart()
                    && self.can_spare_a_node()
                    && self.has_rested()
                    && self.lock() =>
            {
                let due = members.iter().filter(|member| member.outdated).filter_map(|member| member.pod);
                let in_rack = due.filter(|pod| set_of(pod.name()) == set_of(first.name()));
                in_rack.take(self.at_once(first)).for_each(|pod| self.delete(pod));
            }
            Next::Restart(_) | Next::WaitFor(_) | Next::Done => {}
        }
    }

    pub(super) fn lacks_edit(&self, node: &Node) -> bool {
        let rack = self.plan.applied.racks.get(set_of(node.pod.name()));
        rack.is_some_and(|rack| rack.next.is_some()) || self.outdated(node)
    }

    /// More than one only where no rack has two replicas of any range.
    fn at_once(&self, first: &Pod) -> usize {
        let (model, view) = (self.model, self.observed.nodes.get(first.name()).and_then(Node::view));
        let racks: BTreeSet<_> = self.plan.applied.members.keys().map(|pod| set_of(pod)).collect();
        let is_spread = |factors: &BTreeMap<String, u32>| {
            !factors.contains_key(SIMPLE_FACTOR)
                && factors.get(&model.node.datacenter).is_none_or(|factor| *factor as usize <= racks.len())
        };
        let allowed = model.rollout.at_once(model.rack_of(first.name()).map_or(1, |rack| rack.size));
        let is_safe = view.is_some_and(|view| view.keyspaces.values().all(is_spread));
        if is_safe { allowed.max(asked_at_once(first).unwrap_or(1)) } else { 1 }
    }

    fn has_rested(&mut self) -> bool {
        let ready =
            self.observed.nodes.values().filter_map(|node| node.pod.condition("Ready")?.last_transition_time);
        let least = self.model.rollout.min_ready;
        let left = ready.max().map(|latest| least - self.now.duration_since(latest));
        let left = left.filter(|left| least.is_positive() && left.is_positive());
        left.map(|left| self.plan.recheck_in(left.unsigned_abs())).is_none()
    }

    /// A node that calls itself ready is not enough: its peers must send it requests again.
    pub(super) fn can_spare_a_node(&mut self) -> bool {
        let is_busy = self.observed.all_nodes().any(is_leaving)
            || self
                .plan
                .calls()
                .any(|call| matches!(call, Call::Join { .. } | Call::Start { .. } | Call::Park { .. }));
        let mut siblings = self.observed.siblings.iter();
        let busy =
            siblings.find(|node| !node.is(Phase::Empty) && !node.pod.ready() && node.pod.trouble().is_none());
        let reason =
            busy.map(|node| format!("Pod {} of another datacenter has to serve first.", node.pod.name()));
        let reason = reason.or_else(|| strangers(&self.observed.all_nodes().filter(|node| node.serves())));
        reason.map(|reason| self.wait(reason)).is_none() && !is_busy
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
                _ if is_leaving(node) || node.is(Phase::Left) => Some("Decommissioning"),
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
