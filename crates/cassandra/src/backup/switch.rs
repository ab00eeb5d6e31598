//! Which step each node takes when a datacenter keeps or gives up restored data.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use ballast_agent::cassandra::protocol::{Phase, Switch};
use ballast_control::Halt;
use futures::future::join_all;

use crate::{datacenter::observe::Node, names::SERVER_CONTAINER};

/// By pod.
pub(crate) type Steps = Vec<(String, Switch)>;
pub(crate) type Nodes = BTreeMap<String, Node>;

pub(crate) fn to_each(nodes: &Nodes, step: Switch, is_due: impl Fn(&Node) -> bool) -> Steps {
    let due = nodes.iter().filter(|(_, node)| node.state().is_some() && is_due(node));
    due.map(|(pod, _)| (pod.clone(), step)).collect()
}

pub(crate) fn keep(nodes: &Nodes) -> Steps {
    to_each(nodes, Switch::Keep, |node| node.restore().is_some_and(|restore| !restore.kept))
}

/// No node starts on old data while another may run on new data. `tried` is whether any was ever told to.
pub(crate) fn revert(nodes: &Nodes, tried: bool) -> Steps {
    let may_run_new = |node: &Node| {
        let is_switched = node.restore().is_some_and(|restore| restore.switched);
        // One that has stopped comes back held.
        let runs = node.pod.container(SERVER_CONTAINER).is_some_and(|server| server.state.running.is_some());
        if node.state().is_some() { is_switched && !node.is(Phase::Held) } else { tried && runs }
    };
    if nodes.values().any(may_run_new) {
        return to_each(nodes, Switch::Hold, |node| node.restore().is_some_and(|restore| !restore.held));
    }
    to_each(nodes, Switch::Revert, |node| node.is(Phase::Held))
}

pub(crate) async fn perform(nodes: &Nodes, key: &str, steps: &Steps) -> Result<()> {
    let take = async |(pod, step): (String, Switch)| {
        let client = nodes.get(&pod).and_then(|node| node.client.as_deref()).context("it has no address")?;
        client.switch(key, step).await.with_context(|| format!("Pod {pod} has yet to take the step {step:?}"))
    };
    let outcomes: Result<()> = join_all(steps.iter().cloned().map(take)).await.into_iter().collect();
    outcomes.map_err(|error| Halt::Waiting(format!("{error:#}")).into())
}
