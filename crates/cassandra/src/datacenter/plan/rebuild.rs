//! Gives a new datacenter its replicas of the user's keyspaces, and then their rows.

use ballast_agent::cassandra::protocol::{Node as View, SIMPLE_FACTOR};
use ballast_control::{Action, Object, digest, directive};
use ballast_core_api::Finding;
use serde_json::json;

use super::Planner;
use crate::{
    datacenter::{model::outside::Rebuild, perform::Call},
    keyspaces::{Factors, by_datacenter, is_system},
    names::REBUILD_ANNOTATION,
    task,
};

/// Reaper's, which upstream replicates without being told.
const OPTIONAL: &str = "reaper_db";

impl Planner<'_> {
    pub(super) fn is_rebuilding(&self) -> bool {
        self.model.outside.rebuild.is_some() && !self.plan.applied.rebuilt
    }

    pub(super) fn rebuild(&mut self, uid: &str) {
        self.plan.applied.rebuilt &= self.model.outside.rebuild.is_some();
        let Some(wish) = self.model.outside.rebuild.as_ref().filter(|_| self.is_rebuilding()) else { return };
        let Some(node) = self.at_rest().map(|nodes| nodes[0]) else { return };
        let Some(view) = node.view() else { return };
        let outcome = self.alterations(wish, view).and_then(|alterations| {
            if alterations.is_empty() {
                return self.stream(wish, view, uid);
            }
            if self.can_stream() && self.lock() {
                for (keyspace, factors) in alterations {
                    self.plan.call(Call::Alter { pod: node.pod.name().into(), keyspace, factors });
                }
            }
            Ok(())
        });
        if let Err((cause, fix)) = outcome {
            self.plan.findings.push(Finding::error(
                "NotRebuilt",
                directive::field(REBUILD_ANNOTATION),
                cause,
                fix,
            ));
        }
    }

    /// Nothing is altered unless all of it is sound.
    fn alterations(
        &self,
        wish: &Rebuild,
        view: &View,
    ) -> Result<Vec<(String, Factors)>, (String, &'static str)> {
        let (Some(wanted), here) = (&wish.keyspaces, &self.model.node.datacenter) else {
            return Ok(Vec::new());
        };
        let mut users = view
            .keyspaces
            .keys()
            .filter(|name| by_datacenter(view, name).is_some() && !is_system(view, name));
        if let Some(name) = users.find(|name| !wanted.contains_key(*name) && *name != OPTIONAL) {
            return Err((
                format!("It does not say how many replicas keyspace {name} gets in {here}."),
                "List it, with 0 for none.",
            ));
        }
        let mut alterations = Vec::new();
        for (name, factor) in wanted.iter().filter(|(_, factor)| **factor > 0) {
            let Some(present) = view.keyspaces.get(name) else {
                return Err((format!("There is no keyspace {name}."), "Correct its name, or leave it out."));
            };
            if present.is_empty() || present.contains_key(SIMPLE_FACTOR) {
                let fix = "Give it NetworkTopologyStrategy and repair it, or leave it out.";
                return Err((format!("Keyspace {name} is not replicated by datacenter."), fix));
            }
            if *factor as usize > self.wanted.len() {
                let cause =
                    format!("Keyspace {name} would have {factor} replicas on {} nodes.", self.wanted.len());
                return Err((cause, "Lower the number, or raise the size."));
            }
            if present.get(here).is_none_or(|present| present < factor) {
                alterations.push((
                    name.clone(),
                    present.clone().into_iter().chain([(here.clone(), *factor)]).collect(),
                ));
            }
        }
        Ok(alterations)
    }

    fn stream(&mut self, wish: &Rebuild, view: &View, uid: &str) -> Result<(), (String, &'static str)> {
        let (model, here) = (self.model, &self.model.node.datacenter);
        let keyspaces: Vec<_> = view.shared_keyspaces(here).filter(|name| !is_system(view, name)).collect();
        let Some(first) = keyspaces.first() else {
            self.plan.applied.rebuilt = true;
            return Ok(());
        };
        let has_all = |source: &&String| {
            *source != here
                && keyspaces
                    .iter()
                    .all(|name| view.keyspaces[*name].get(*source).is_some_and(|factor| *factor > 0))
        };
        let mut candidates = view.keyspaces[*first]
            .keys()
            .filter(|name| wish.source.as_ref().is_none_or(|source| source == *name));
        let Some(source) = candidates.find(has_all) else {
            let which = wish
                .source
                .as_ref()
                .map_or("No other datacenter has".into(), |name| format!("Datacenter {name} does not have"));
            let fix = "Set rebuild.sourceDc to one that has, or replicate fewer keyspaces here and rebuild the others by a task.";
            return Err((format!("{which} replicas of each of {}.", keyspaces.join(", ")), fix));
        };
        // A task covers only the nodes and the replicas that there were when it began.
        let nodes: Vec<_> = self.plan.applied.members.values().map(|member| &member.host_id).collect();
        let factors: Vec<_> = keyspaces.iter().map(|name| (name, view.keyspaces[*name].get(here))).collect();
        let name = format!("{}-rebuild-{}", model.name, &digest(&json!([uid, source, nodes, factors]))[..8]);
        self.wait(format!("Task {name} streams its data from {source}."));
        match self.observed.tasks.iter().find(|task| task.metadata.name == name) {
            Some(task) if task.has_failed() => {
                let why = task.status.findings.first().map_or("", |finding| &finding.cause);
                return Err((
                    format!("Task {name} has failed. {why}"),
                    "Remove the cause, and delete the task to try again.",
                ));
            }
            Some(task) if task.has_ended() => {
                self.plan.applied.rebuilt = true;
                // Each range came from one replica, which may have missed writes.
                self.order_task("repair", &json!({}));
            }
            Some(_) => {}
            None => {
                let job =
                    json!({"name": "rebuild", "command": "rebuild", "args": {"source_datacenter": source}});
                let at_once = wish.at_once.map(|count| if count == 0 { model.size() } else { count });
                let spec =
                    json!({"datacenter": {"name": model.name}, "jobs": [job], "maxConcurrentPods": at_once});
                self.plan.push(Action::Create(Object::new(
                    task::KIND,
                    &model.namespace,
                    &name,
                    json!({"spec": spec}),
                )));
            }
        }
        Ok(())
    }
}
