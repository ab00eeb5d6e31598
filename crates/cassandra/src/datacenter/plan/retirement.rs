//! When a whole datacenter may leave the ring. Its nodes then go as they do when it shrinks.

use ballast_agent::cassandra::protocol::Node as View;
use ballast_core_api::Finding;

use super::Planner;
use crate::{
    datacenter::observe::Node,
    keyspaces::{AUTH, by_datacenter, is_system},
};

impl Planner<'_> {
    pub(super) fn has_retired(&self) -> bool {
        let applied = &self.plan.applied;
        self.model.retiring && applied.members.is_empty() && applied.departed.values().all(Option::is_none)
    }

    /// Whether its nodes know of no other datacenter.
    pub(super) fn is_whole_ring(&self) -> bool {
        let mut views =
            self.observed.nodes.values().filter(|node| node.serves()).filter_map(Node::view).peekable();
        let is_alone =
            |view: &View| view.members.values().all(|member| member.datacenter == self.model.node.datacenter);
        views.peek().is_some() && views.all(is_alone)
    }

    /// What would be lost with it.
    pub(super) fn still_needed(&self, view: &View) -> Option<Finding> {
        let here = &self.model.node.datacenter;
        let is_here = |name: &&String| {
            by_datacenter(view, name).and_then(|factors| factors.get(here)).is_some_and(|factor| *factor > 0)
        };
        let needed: Vec<_> = view
            .keyspaces
            .keys()
            .filter(is_here)
            .filter(|name| !is_system(view, name))
            .map(String::as_str)
            .collect();
        let has_only_logins =
            by_datacenter(view, AUTH).is_some() && view.shared_keyspaces(here).all(|name| name != AUTH);
        let (cause, fix) = if self.is_whole_ring() {
            ("The ring has no other datacenter.".into(), "Keep this one, or delete the whole cluster.")
        } else if !needed.is_empty() {
            let fix = "Move its clients away, repair those keyspaces, and take it out of their replication. Or keep the datacenter.";
            (format!("These keyspaces have replicas in {here}: {}.", needed.join(", ")), fix)
        } else if has_only_logins {
            (
                format!("Only {here} has replicas of {AUTH}."),
                "Replicate it to another datacenter, and repair it.",
            )
        } else {
            return None;
        };
        Some(Finding::error("StillNeeded", "spec", format!("{cause} No node leaves."), fix))
    }
}
