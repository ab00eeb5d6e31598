//! cass-operator's status fields and conditions.

use std::collections::BTreeSet;

use ballast_agent::cassandra::protocol::{Phase, UNKNOWN_DATACENTER};
use ballast_cassandra_api::{CassandraDatacenter, CassandraDatacenterStatus};
use ballast_control::quantity;
use ballast_core_api::{Condition, Finding, codes::Origin};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{
    Plan, Planner,
    rollout::{asked_at_once, is_spared},
};
use crate::{
    datacenter::{
        applied::Stage,
        observe::{Node, Observed},
    },
    names::{RACK_LABEL, set_of},
};

/// The condition, and the reason, by which a cluster knows that a datacenter has come or gone.
pub(crate) const REBUILT: &str = "Rebuilt";
pub(crate) const DECOMMISSIONED: &str = "Decommissioned";

impl Planner<'_> {
    pub(super) fn report(&mut self, resource: &CassandraDatacenter) {
        let previous = resource.status.clone().unwrap_or_default();
        let was = |kind: &str| previous.conditions.iter().any(|old| old.kind == kind && old.holds());
        let (applied, observed, stopped) = (&self.plan.applied, self.observed, self.model.stopped);
        let open: Vec<_> = self.pods.iter().filter(|pod| applied.stage(pod) == Some(Stage::Open)).collect();
        let down = open.iter().filter(|pod| !observed.serves(pod)).count();
        let all_serve = self.pods.iter().all(|pod| observed.serves(pod));
        let initialized = was("Initialized") || all_serve;
        let edits_wait = self.plan.restart.as_ref().is_some_and(|due| !due.held);
        let replacing = applied.members.values().any(|member| member.replaces.is_some());
        let shrinking = !stopped
            && (applied.members.values().any(|member| member.retiring.is_some())
                || applied.departed.values().any(Option::is_some));
        let nodes = || observed.nodes.values();
        let spares = nodes().any(|node| is_spared(self.model, node) && self.lacks_edit(node));
        let held = self
            .model
            .hold
            .as_ref()
            .filter(|pod| observed.nodes.get(*pod).is_some_and(|node| node.is(Phase::Parked)));
        let running = initialized && !stopped && !all_serve;
        let updating = initialized && !stopped && (edits_wait || (was("Updating") && down > 0));
        let joining = self.wanted.iter().any(|pod| !open.contains(&pod));
        let cleaning = was("ScalingUp") && self.model.cleanup.tracked && self.is_cleaning_up();
        let scaling = cleaning || (running && !replacing && (joining || (was("ScalingUp") && !shrinking)));
        let resuming = running && (was("Stopped") || was("Resuming"));
        let trouble = self.pods.iter().find_map(|pod| observed.nodes.get(pod)?.pod.trouble());
        // As upstream, a datacenter that serves stays ready while it changes size or restarts its pods.
        let by_design = (updating || scaling || shrinking)
            && !resuming
            && down <= 1
            && down < open.len()
            && trouble.is_none();
        let passage = self.passage(all_serve);
        let ready = !stopped && (all_serve || by_design) && passage.is_none() && !self.is_rebuilding();

        let (reason, message) = match (stopped, all_serve && !updating && !shrinking && !scaling) {
            _ if let Some(passage) = passage => passage,
            (true, _) if observed.nodes.is_empty() => ("Stopped", "The datacenter is stopped.".into()),
            (true, _) => ("Stopping", format!("{} pods have yet to stop.", observed.nodes.len())),
            (false, true) if spares => {
                ("Serving", "Every node serves, and only the canaries have the last edit.".into())
            }
            (false, true) => ("Serving", format!("Every node serves, {} in all.", self.pods.len())),
            (false, false) => match trouble {
                Some(trouble) => ("PodStuck", trouble),
                None if held.is_some() => ("Held", self.hold_up()),
                None if replacing => ("ReplacingNodes", self.hold_up()),
                None if cleaning && all_serve => ("ScalingUp", "The nodes clean up.".into()),
                None if shrinking && !scaling => ("ScalingDown", self.hold_up()),
                None if updating => ("Updating", self.hold_up()),
                None if scaling => ("ScalingUp", self.hold_up()),
                None => ("Starting", self.hold_up()),
            },
        };
        // The loop refuses an edit on its own, so the refusal is seen here one pass later.
        let refusal =
            previous.findings.iter().find(|finding| finding.is_error() && finding.origin() <= Origin::Edit);
        let settled =
            (reason == "Serving" || reason == "Stopped") && !previous.findings.iter().any(Finding::is_error);
        let flag = |kind: &str, holds: bool| Condition::new(kind, holds, if holds { kind } else { "" }, "");
        let mut conditions = vec![
            Condition::new("Ready", ready, reason, &message),
            refusal.map_or(flag("Valid", true), |error| {
                Condition::new("Valid", false, &error.code, error.to_string())
            }),
            flag("Initialized", initialized),
            flag("Stopped", reason == "Stopped" || (stopped && was("Stopped"))),
            flag("Resuming", resuming),
            flag("Updating", updating),
            flag("ScalingUp", scaling),
            flag("ReplacingNodes", replacing),
            flag("ScalingDown", shrinking),
            flag(
                "RollingRestart",
                updating && (was("RollingRestart") || nodes().any(|node| self.is_asked_to_restart(node))),
            ),
            flag("ResizingVolumes", self.is_resizing()),
            Condition::new(
                "Decommission",
                self.model.retiring,
                if self.model.retiring { reason } else { "" },
                "",
            ),
            flag("RequiresUpdate", spares),
        ];
        conditions.extend(self.plan.applied.rebuilt.then(|| flag(REBUILT, true)));
        // Argo CD calls a datacenter healthy when its newest condition, the first among equals, is of this type.
        conditions.insert(if settled { 0 } else { conditions.len() }, flag("Healthy", settled));
        self.plan.conditions = conditions;
        self.plan.status = self.fields(settled);
        let others = self.other_datacenters().unwrap_or(previous.other_datacenters);
        self.plan.applied.shares_ring = !others.is_empty();
        self.plan.status["otherDatacenters"] = json!((!others.is_empty()).then_some(others));
    }

    /// `None` while no node serves.
    fn other_datacenters(&self) -> Option<Vec<String>> {
        let view = self.observed.nodes.values().filter(|node| node.serves()).find_map(Node::view)?;
        let mut names: BTreeSet<_> = view.members.values().map(|member| member.datacenter.clone()).collect();
        names.retain(|name| *name != self.model.node.datacenter && name != UNKNOWN_DATACENTER);
        Some(names.into_iter().collect())
    }

    /// Why it is not for clients although its nodes may serve: it is entering the ring, or leaving it.
    fn passage(&self, all_serve: bool) -> Option<(&'static str, String)> {
        if self.has_retired() {
            Some((DECOMMISSIONED, "Every node has left the ring.".into()))
        } else if self.model.retiring && self.model.stopped {
            Some(("Decommissioning", "Its nodes cannot leave the ring while it is stopped.".into()))
        } else if self.model.retiring {
            Some(("Decommissioning", self.hold_up()))
        } else if self.is_rebuilding() && all_serve {
            Some(("Rebuilding", self.waiting.clone().unwrap_or("It has yet to get its data.".into())))
        } else {
            None
        }
    }

    fn is_asked_to_restart(&self, node: &Node) -> bool {
        self.directives.restarts(&node.pod) || asked_at_once(&node.pod).is_some()
    }

    fn is_resizing(&self) -> bool {
        self.sized_claims().into_iter().any(|(claim, size)| {
            quantity::bytes_of(&claim.status.capacity["storage"])
                .is_some_and(|has| Some(has) < quantity::bytes_of(size))
        })
    }

    fn fields(&self, settled: bool) -> Value {
        let applied = &self.plan.applied;
        let node_statuses: Map<_, _> = (applied.members.iter())
            .map(|(pod, member)| {
                let rack = self.model.rack_of(pod);
                let ip = self.observed.nodes.get(pod).and_then(|node| node.pod.ip());
                (
                    pod.clone(),
                    json!({"hostID": member.host_id, "ip": ip, "rack": rack.map(|rack| &rack.name)}),
                )
            })
            .collect();
        let seconds = |time: Timestamp| format!("{time:.0}");
        let roles_written = applied.roles.as_ref().map(|roles| seconds(roles.written));
        let replaced = applied.members.iter().filter(|(_, member)| member.replaces.is_some());
        let replaced: Vec<_> = replaced.map(|(pod, _)| pod).collect();
        let tasks = self.observed.tasks.iter().filter(|task| !task.has_ended()).map(|task| &task.metadata);
        let tasks: Vec<_> =
            tasks.map(|task| json!({"name": task.name, "namespace": task.namespace})).collect();
        json!({
            "nodeReplacements": (!replaced.is_empty()).then_some(replaced),
            "trackedTasks": (!tasks.is_empty()).then_some(tasks),
            "cassandraOperatorProgress": if settled { "Ready" } else { "Updating" },
            "datacenterName": self.model.name,
            "seeds": Some(self.published_seeds()).filter(|seeds| !seeds.is_empty()),
            "metadataVersion": 1,
            "nodeStatuses": node_statuses,
            "lastServerNodeStarted": applied.last_node_started.map(seconds),
            "superUserUpserted": roles_written,
            "usersUpserted": roles_written,
        })
    }

    /// The most telling reason why not every pod serves.
    fn hold_up(&self) -> String {
        let reasons = self.pods.iter().filter(|pod| !self.observed.serves(pod)).map(|pod| {
            let Some(node) = self.observed.nodes.get(pod) else {
                return (2, format!("StatefulSet {} has yet to create pod {pod}.", set_of(pod)));
            };
            let joining = self.plan.applied.stage(pod) == Some(Stage::Joining);
            match node.answer.as_ref().map(|state| (state.phase, &state.problem)) {
                _ if node.pod.metadata.deleting() => (1, format!("Pod {pod} is stopping.")),
                Ok((Phase::Left, _)) => {
                    (1, format!("Pod {pod} has left the ring, and its peers have yet to say so."))
                }
                Ok((_, Some(problem))) => (0, format!("Pod {pod}: {problem}")),
                Err(_) if node.pod.status.phase != "Running" => (2, format!("Pod {pod} is starting.")),
                Err(why) => (1, format!("The agent of pod {pod} does not answer: {why}.")),
                Ok((Phase::Starting, _)) if joining => (3, format!("Pod {pod} is joining the ring.")),
                Ok((Phase::Starting, _)) => (3, format!("Cassandra is starting in pod {pod}.")),
                Ok((Phase::Empty, _)) => (6, format!("Pod {pod} waits for its turn to join the ring.")),
                Ok((Phase::Closed, _)) => {
                    (5, format!("Pod {pod} is in the ring, and about to let clients in."))
                }
                Ok(_) => (5, format!("Pod {pod} is not ready.")),
            }
        });
        let best =
            reasons.chain(self.waiting.clone().map(|reason| (4, reason))).min_by_key(|(rank, _)| *rank);
        let otherwise = if self.plan.restart.is_some() {
            "Pods restart one at a time."
        } else {
            "Nodes leave one at a time."
        };
        best.map_or_else(|| otherwise.into(), |(_, reason)| reason)
    }
}

/// For what cass-operator made. Only what the pods show is brought up to date; the rest stays as it wrote it.
pub(super) fn report_upstream(plan: &mut Plan, resource: &CassandraDatacenter, observed: &Observed) {
    let mut status: CassandraDatacenterStatus = resource.status.clone().unwrap_or_default();
    for (pod, node) in &observed.nodes {
        let entry = status.node_statuses.entry(pod.clone()).or_default();
        entry.ip = node.pod.ip().map(|ip| ip.to_string()).or(entry.ip.take());
        entry.rack = entry.rack.take().or(node.pod.metadata.label(RACK_LABEL).map(String::from));
    }
    plan.conditions = std::mem::take(&mut status.conditions);
    plan.status = json!(status);

    let wanted: u64 = observed.sets.iter().filter_map(|set| set.spec["replicas"].as_u64()).sum();
    let ready = observed.nodes.values().filter(|node| node.pod.ready()).count() as u64;
    let trouble = observed.nodes.values().find_map(|node| node.pod.trouble());
    let message = trouble.unwrap_or_else(|| {
        format!(
            "{ready} of {wanted} pods are ready. cass-operator created them, and Ballast only observes them."
        )
    });
    plan.set(Condition::new("Ready", wanted > 0 && ready >= wanted, "Observed", message));
}
