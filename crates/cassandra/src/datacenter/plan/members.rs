//! Which pods hold a node. The agents are believed; the record speaks for those that do not answer.

use std::collections::BTreeSet;

use ballast_agent::cassandra::protocol::{Phase, State};
use ballast_control::live::Claim;
use ballast_core_api::Finding;
use serde_json::json;

use super::Planner;
use crate::{datacenter::applied::Stage, names::DATA_VOLUME};

/// The pod whose data a claim holds, if it has a volume.
pub(super) fn holder(claim: &Claim) -> Option<&str> {
    claim.metadata.name.strip_prefix(DATA_VOLUME)?.strip_prefix('-').filter(|_| claim.has_volume())
}

impl Planner<'_> {
    pub(super) fn survey_members(&mut self) {
        let (model, observed) = (self.model, self.observed);
        let claims = || observed.claims.iter().filter(|claim| model.owns(&claim.metadata));
        let with_volumes: BTreeSet<&str> = claims().filter_map(holder).collect();
        let applied = &mut self.plan.applied;
        applied.bound = claims().any(Claim::has_volume);
        if !std::mem::replace(&mut applied.surveyed, true) {
            for pod in &with_volumes {
                applied.enrol(pod, Stage::Presumed);
            }
        }
        applied
            .members
            .retain(|pod, member| member.stage != Stage::Presumed || with_volumes.contains(pod.as_str()));
        for (pod, node) in &observed.nodes {
            if let Some(state) = node.state().filter(|_| !self.plan.applied.departed.contains_key(pod)) {
                self.believe(pod, state);
            }
        }
        self.survey_founders();
    }

    fn believe(&mut self, pod: &str, answer: &State) {
        let applied = &mut self.plan.applied;
        let stage = match (answer.phase, &answer.order) {
            (Phase::Unknown, _) => return,
            (Phase::Empty, _) => return self.found_empty(pod),
            (_, Some(order)) if !order.done && order.founding => Stage::Founding,
            (_, Some(order)) if !order.done => Stage::Joining,
            _ => Stage::Open,
        };
        if stage == Stage::Open && applied.stage(pod) != Some(Stage::Open) {
            applied.last_node_started = Some(self.now);
        }
        let has_joined = stage == Stage::Open && applied.stage(pod) == Some(Stage::Joining);
        let member = applied.enrol(pod, stage);
        let has_replaced = member.replaces.take_if(|_| has_joined).is_some();
        let in_ring = answer.node.as_ref().filter(|_| matches!(answer.phase, Phase::Closed | Phase::Serving));
        if let Some(node) = in_ring {
            member.host_id = Some(node.host_id.clone());
        }
        if has_replaced {
            // Each range was streamed from one replica, which may have missed writes that the old node took.
            self.order_task("repair", &json!({}));
        } else if has_joined && applied.members.len() > 1 {
            applied.cleanup_due = true;
        }
    }

    /// A node that was in the ring is never quietly started anew: it would come back with other tokens and no data.
    fn found_empty(&mut self, pod: &str) {
        let opened = self
            .observed
            .nodes
            .values()
            .filter_map(|node| node.state()?.order.as_ref())
            .any(|order| order.done);
        let applied = &mut self.plan.applied;
        if applied.members.get(pod).is_some_and(|member| member.replaces.is_some()) {
            applied.enrol(pod, Stage::Joining);
            return;
        }
        let lost = match applied.members.get(pod).map(|member| (member.stage, member.host_id.is_some())) {
            Some((Stage::Open, _) | (Stage::Joining, true)) => true,
            Some((Stage::Founding, _)) => opened || applied.any(Stage::Open),
            Some((Stage::Presumed | Stage::Joining, _)) | None => false,
        };
        if lost {
            applied.enrol(pod, Stage::Open);
        } else if applied.stage(pod) != Some(Stage::Founding) {
            applied.members.remove(pod);
        }
    }

    fn survey_founders(&mut self) {
        let (applied, nodes) = (&mut self.plan.applied, &self.observed.nodes);
        let empty = |pod: &String| nodes.get(pod).is_some_and(|node| node.is(Phase::Empty));
        // A founding that no agent has heard of is decided again, since another datacenter may have been quicker.
        if !applied.any(Stage::Open) && applied.founders.iter().all(empty) {
            applied.members.retain(|pod, _| !applied.founders.contains(pod));
        }
        if !applied.any(Stage::Founding) {
            applied.founders.clear();
        } else if applied.founders.is_empty() {
            // The record was lost. An order lists an address for each founder, and they are the first pods.
            let orders = nodes.values().filter_map(|node| node.state()?.order.as_ref());
            let count = orders.filter(|order| order.founding).map(|order| order.seeds.len()).max();
            applied.founders = self.pods.iter().take(count.unwrap_or_default()).cloned().collect();
        }
    }

    /// A member that an edit leaves out keeps its pod, so there are strays only when the record was lost.
    pub(super) fn has_strays(&mut self) -> bool {
        let Some(pod) = self.plan.applied.members.iter().find_map(|(pod, member)| {
            (member.retiring.is_none() && !self.wanted.contains(pod)).then_some(pod)
        }) else {
            return false;
        };
        let cause = format!("Claim {DATA_VOLUME}-{pod} may hold a node, and the spec has no pod {pod}.");
        let fix = "Restore the size and racks that the datacenter had, or delete the claim if its data is not needed.";
        self.plan.findings.push(Finding::error("VolumeLeftOut", "spec.size", cause, fix));
        true
    }
}
