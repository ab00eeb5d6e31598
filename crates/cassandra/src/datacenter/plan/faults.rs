//! What is wrong with the nodes that run.

use std::time::Duration;

use ballast_agent::cassandra::protocol::State;
use ballast_control::diagnosis::{disk_full, quorum_lost};
use ballast_core_api::Finding;
use jiff::SignedDuration;

use super::Planner;
use crate::datacenter::applied::Stage;

const TIME_TO_START: SignedDuration = SignedDuration::from_secs(60);
const WHILE_DOWN: Duration = Duration::from_secs(8);

impl Planner<'_> {
    pub(super) fn report_faults(&mut self) {
        let (observed, applied) = (self.observed, &self.plan.applied);
        let full = observed.nodes.iter().find(|(_, node)| node.state().is_some_and(|state| state.disk_full));
        let full = full.map(|(pod, _)| {
            disk_full(&format!("The volume of pod {pod}"), "spec.storageConfig").about("Pod", pod)
        });
        self.plan.findings.extend(full);
        let said = |problem: fn(&State) -> &Option<String>| {
            observed.nodes.iter().find_map(|(pod, node)| Some((pod, problem(node.state()?).as_ref()?)))
        };
        if let Some((pod, why)) = said(|state| &state.stores_problem) {
            let cause = format!("Pod {pod} still uses its earlier key stores: {why}.");
            let fix = "Correct them, or load them with `ballast restart`.";
            self.plan.findings.push(Finding::warning("StoresNotLoaded", "spec.config", cause, fix));
        }
        if let Some((pod, why)) = said(|state| &state.metrics_problem) {
            let (cause, fix) =
                (format!("Pod {pod} serves no metrics: {why}."), "Correct the endpoint or the rules.");
            self.plan.findings.push(Finding::warning("NotScraped", "spec.telemetry.cassandra", cause, fix));
        }

        let members: Vec<_> =
            self.pods.iter().filter(|pod| applied.stage(pod) == Some(Stage::Open)).collect();
        // By their probes, since an operator that cannot reach a node does not know that it is down.
        let is_down = |pod: &&String| !observed.nodes.get(*pod).is_some_and(|node| node.pod.ready());
        let down: Vec<_> = members.iter().copied().filter(is_down).map(String::as_str).collect();
        // One at a time is how pods restart.
        let by_design = self.model.stopped
            || self.model.retiring
            || observed.nodes.values().any(|node| node.restore().is_some());
        if !by_design && down.len() > 1 && down.len() * 2 >= members.len() {
            let cause = format!(
                "Requests at QUORUM fail, since these of {} nodes are down: {}.",
                members.len(),
                down.join(", ")
            );
            let pods = observed.nodes.values().map(|node| &node.pod);
            self.plan.findings.extend(quorum_lost(cause, "spec.size", pods, TIME_TO_START, self.now));
            self.plan.recheck_in(WHILE_DOWN);
        }
    }
}
