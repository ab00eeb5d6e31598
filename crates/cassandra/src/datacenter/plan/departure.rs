//! Takes the nodes that an edit leaves out from the ring, one at a time, and only then their pods and claims.

use std::{borrow::Cow, collections::BTreeMap};

use ballast_agent::cassandra::protocol::{Node as View, Operation, Outcome, Phase, SIMPLE_FACTOR};
use ballast_control::{
    Subject,
    volume::{self, Discard},
};
use ballast_core_api::Finding;

use super::Planner;
use crate::{
    datacenter::{
        Datacenter,
        applied::{Applied, Stage},
        model::{Model, Rack},
        observe::{Node, Observed},
        perform::Call,
    },
    keyspaces::{AUTH, SYSTEM_REPLICAS, is_system},
    names::{data_claim, ordinal, set_of},
};

const DECOMMISSION: &str = "decommission";
const FIELD: &str = "spec.size";

/// Marks the members that an edit leaves out, and moves those that are out of the ring to the departed.
pub(super) fn note(subject: &Subject<'_, Datacenter>, observed: &Observed, applied: &mut Applied) {
    let model = subject.model;
    if let Some(before) = subject.before {
        let wanted = model.pods();
        for pod in before.pods().iter().filter(|pod| !wanted.contains(pod)) {
            let rack = before.rack_of(pod).map(|rack| rack.name.clone());
            applied.members.entry(pod.clone()).and_modify(|member| member.retiring = rack);
        }
    }
    for (pod, member) in applied.members.iter_mut().filter(|_| model.retiring) {
        member.retiring = member.retiring.take().or_else(|| Some(model.rack_of(pod)?.name.clone()));
    }
    let out = applied.members.iter().filter(|(_, member)| member.retiring.is_some()).find_map(|(pod, _)| {
        let node = observed.nodes.get(pod)?;
        let is_proved = node.is(Phase::Left);
        let is_dead = node.pod.trouble().is_some()
            || volume::is_stranded(&node.pod, subject.now)
            || node.is(Phase::Empty);
        let discard = || Discard::new(pod, Some(&node.pod), observed.claims_of(model, pod));
        // The last node's peers may all be out of sight.
        let is_last = is_proved && applied.members.len() == 1;
        (is_last || ((is_proved || is_dead) && is_forgotten(pod, model, observed, applied)))
            .then(|| (pod.clone(), is_proved.then(discard)))
    });
    if let Some((pod, discard)) = out {
        applied.members.remove(&pod);
        applied.departed.insert(pod, discard);
    }
}

/// Whether every other member answers, and no node lists one in this datacenter beside them.
fn is_forgotten(pod: &str, model: &Model, observed: &Observed, applied: &Applied) -> bool {
    let others = || applied.members.iter().filter(|(other, _)| *other != pod);
    let is_other = |id: &String| others().any(|(_, member)| member.host_id.as_ref() == Some(id));
    let lists_only_others = |view: &View| {
        view.members.iter().all(|(id, member)| member.datacenter != model.node.datacenter || is_other(id))
    };
    let mut peers = observed.all_nodes().filter(|node| node.serves() && node.pod.name() != pod).peekable();
    others().all(|(other, _)| observed.serves(other))
        && peers.peek().is_some()
        && peers.all(|node| node.view().is_some_and(lists_only_others))
}

/// The model with a pod for each node that has yet to leave, and none that would start on a departed one's claim.
pub(super) fn with_leavers<'a>(spec: &'a Model, applied: &Applied) -> Cow<'a, Model> {
    let mut model = Cow::Borrowed(spec);
    for (pod, _) in applied.departed.iter().filter(|(_, discard)| discard.is_none()) {
        for rack in model.to_mut().racks.iter_mut().filter(|rack| rack.stateful_set == set_of(pod)) {
            rack.size = rack.size.min(ordinal(pod));
        }
    }
    for (pod, name) in
        applied.members.iter().filter_map(|(pod, member)| Some((pod, member.retiring.clone()?)))
    {
        let (racks, size) = (&mut model.to_mut().racks, ordinal(pod) + 1);
        match racks.iter_mut().find(|rack| rack.stateful_set == set_of(pod)) {
            Some(rack) => rack.size = rack.size.max(size),
            None => racks.push(Rack { name, stateful_set: set_of(pod).into(), size, ..Rack::default() }),
        }
    }
    model
}

pub(super) fn is_leaving(node: &Node) -> bool {
    node.outcome(DECOMMISSION) == Some(&Outcome::Running)
        || node.view().is_some_and(|view| matches!(&*view.mode, "LEAVING" | "DECOMMISSION_FAILED"))
}

impl Planner<'_> {
    pub(super) fn shrink_ring(&mut self) {
        let (observed, members) = (self.observed, &self.plan.applied.members);
        let retiring =
            self.pods.iter().rev().filter(|pod| members.get(*pod).is_some_and(|one| one.retiring.is_some()));
        let retiring: Vec<String> = retiring.cloned().collect();
        let mut nodes = retiring.iter().filter_map(|pod| observed.nodes.get(pod));
        if let Some(node) = nodes.find(|node| is_leaving(node) || node.is(Phase::Left)) {
            return self.follow_leaver(node);
        }
        match retiring.iter().find(|pod| !self.wanted.contains(pod)) {
            Some(pod) if !self.model.stopped => self.start_leaver(pod),
            Some(_) => {}
            None => retiring.iter().for_each(|pod| self.keep(pod)),
        }
    }

    /// Once begun it goes on, even if the edit is reverted. The pod then joins anew.
    fn follow_leaver(&mut self, node: &Node) {
        let pod = node.pod.name();
        self.wait(format!("Pod {pod} hands its data over and leaves the ring."));
        let has_failed =
            matches!(node.outcome(DECOMMISSION), Some(Outcome::Failed { .. })) && !node.is(Phase::Left);
        if self.lock() && has_failed && self.is_due(node, DECOMMISSION, FIELD) {
            self.decommission(pod);
        }
    }

    fn start_leaver(&mut self, pod: &str) {
        let (observed, applied) = (self.observed, &self.plan.applied);
        let Some(node) = observed.nodes.get(pod).filter(|node| node.serves()) else { return };
        // New nodes join first, so that the ring is never smaller than before or after.
        let is_in = |pod: &String| applied.stage(pod) == Some(Stage::Open) && observed.serves(pod);
        if !self.wanted.iter().chain(applied.members.keys()).all(is_in) || !self.is_able(node, FIELD) {
            return;
        }
        let fault = match node.view().filter(|_| self.model.retiring) {
            Some(view) => self.still_needed(view).or_else(|| self.too_few_nodes(node)),
            None => self.too_few_nodes(node).or_else(|| self.too_little_room(node)),
        };
        if let Some(fault) = fault {
            // Neither wakes the loop when it is mended.
            self.plan.recheck_in(super::BETWEEN_TRIES.unsigned_abs());
            return self.plan.findings.push(fault);
        }
        if self.can_stream() && self.is_due(node, DECOMMISSION, FIELD) && self.lock() {
            let remaining = (self.plan.applied.members.len() - 1).max(1);
            let lowered = self.system_factors(node, |factor| factor.min(remaining));
            if let Some(factors) = lowered {
                self.plan.call(Call::Replicate { pod: pod.into(), factors });
            }
            self.decommission(pod);
        }
    }

    fn decommission(&mut self, pod: &str) {
        self.plan.call(Call::Start {
            pod: pod.into(),
            id: DECOMMISSION.into(),
            operation: Operation::Decommission,
        });
    }

    /// The edit was reverted in time. The system keyspaces may have been made ready for fewer nodes.
    fn keep(&mut self, pod: &str) {
        let Some(node) = self.observed.nodes.get(pod).filter(|node| node.serves()) else { return };
        let least = self.plan.applied.members.len().min(SYSTEM_REPLICAS as usize);
        match self.system_factors(node, |factor| factor.max(least)) {
            None => {
                self.plan.applied.members.entry(pod.into()).and_modify(|member| member.retiring = None);
            }
            Some(factors) if self.ring_is_whole() && self.lock() => {
                self.plan.call(Call::Replicate { pod: pod.into(), factors });
            }
            Some(_) => {}
        }
    }

    /// The system keyspaces' factors with this datacenter's changed, if that makes a difference.
    fn system_factors(&self, node: &Node, change: impl Fn(usize) -> usize) -> Option<BTreeMap<String, u32>> {
        let mut factors = node.view()?.keyspaces.get(AUTH)?.clone();
        let factor = factors.get_mut(&self.model.node.datacenter)?;
        let changed = u32::try_from(change(*factor as usize)).ok()?;
        (std::mem::replace(factor, changed) != changed).then_some(factors)
    }

    fn too_few_nodes(&self, node: &Node) -> Option<Finding> {
        let (view, datacenter, here) = (node.view()?, &self.model.node.datacenter, self.wanted.len());
        let in_all = here + view.members.values().filter(|member| member.datacenter != *datacenter).count();
        let mut keyspaces = view.keyspaces.iter().filter(|(name, _)| !is_system(view, name));
        keyspaces.find_map(|(name, factors)| {
            let local = factors.get(datacenter).map(|factor| (factor, here));
            let (factor, nodes) = local.or(factors.get(SIMPLE_FACTOR).map(|factor| (factor, in_all)))?;
            let cause = format!(
                "Keyspace {name} has {factor} replicas, and {nodes} nodes would remain. No node leaves."
            );
            let fix = "Raise the size again, or repair the keyspace and lower its replication.";
            (*factor as usize > nodes).then(|| Finding::error("TooFewNodes", FIELD, cause, fix))
        })
    }

    /// Where there are as many racks as replicas, the rest of a node's rack takes all of its data.
    fn too_little_room(&self, leaver: &Node) -> Option<Finding> {
        let (pod, data) = (leaver.pod.name(), leaver.state()?.usage.data);
        let others = || self.observed.nodes.values().filter(|node| node.pod.name() != pod && node.serves());
        let in_rack: Vec<_> = others().filter(|node| set_of(node.pod.name()) == set_of(pod)).collect();
        let heirs = if in_rack.is_empty() { others().collect() } else { in_rack };
        let share = data / heirs.len().max(1) as u64;
        let is_tight = |node: &&&Node| {
            !node.has_old_agent() && node.state().is_some_and(|state| state.usage.free < share + share / 4)
        };
        let tight = heirs.iter().find(is_tight)?.pod.name();
        let cause = format!(
            "Pod {tight} has too little room for its share of the data of pod {pod}. No node leaves."
        );
        Some(Finding::error("TooLittleRoom", FIELD, cause, "Grow the claims, or raise the size again."))
    }

    pub(super) fn clear_departed(&mut self) {
        for (pod, discard) in self.plan.applied.departed.clone() {
            let (live, claims) = (self.observed.pod(&pod), self.observed.claims_of(self.model, &pod));
            let is_wanted = self.wanted.contains(&pod);
            let remains = match discard {
                // Its StatefulSet stops it.
                _ if live.is_some() && !self.pods.contains(&pod) => true,
                Some(discard) => discard.proceed(&mut self.plan, live, claims),
                None if claims.iter().any(|claim| claim.metadata.name == data_claim(&pod)) => {
                    self.plan.findings.push(leftover(&pod, is_wanted));
                    true
                }
                None => false,
            };
            if !remains {
                self.plan.applied.departed.remove(&pod);
            }
        }
    }
}

fn leftover(pod: &str, is_in_the_way: bool) -> Finding {
    let cause = format!(
        "The ring no longer lists the node of pod {pod}, which never said that it handed its data over."
    );
    let fix = format!("Delete claim {} once you are sure that it holds nothing you need.", data_claim(pod));
    let finding = if is_in_the_way { Finding::error } else { Finding::warning };
    finding("LeftoverClaim", FIELD, cause, fix)
}
