//! Moves a restore on by one step. A step is on record before any of its work is handed out.

use std::collections::BTreeMap;

use ballast_agent::cassandra::{
    protocol::{Phase, Switch},
    sidecar::protocol::Answer,
};
use ballast_control::{
    Action, Subject,
    job::{self, Effort},
};
use jiff::SignedDuration;
use serde_json::json;

use super::{
    Observed, Restore,
    route::{Route, Target, Way},
    steps::{Applied, Step},
};
use crate::{
    backup::{
        run::{self, Call, Run, Verdict},
        site::Site,
        switch,
    },
    datacenter::{lock::Lock, observe::Node, plan::ring::strangers},
};

type Plan = ballast_control::Plan<Applied, Call>;

const FINALIZER: &str = "ballast.dev/restore";

struct Planner<'a> {
    run: Run<'a, Applied>,
    subject: &'a Subject<'a, Restore>,
    observed: &'a Observed,
}

pub(super) fn plan(subject: &Subject<'_, Restore>, observed: &Observed) -> Plan {
    let (model, applied, job) = (subject.model, subject.applied, subject.reference);
    let finalizer = |present| Action::Finalizer { on: job.clone(), name: FINALIZER.into(), present };
    if model.ended {
        let mut plan = run::ended(&subject.resource.status, &observed.locks);
        plan.push(finalizer(false));
        return plan;
    }
    let patience = applied.step.fallback().map_or(SignedDuration::MAX, |_| model.patience);
    let (plan, effort) = (Plan::new(applied.clone()), applied.effort.clone());
    let mut planner = Planner {
        run: Run { plan, seen: &observed.seen, effort, patience, now: subject.now },
        subject,
        observed,
    };
    if !planner.is_deleted() && applied.step != Step::End {
        planner.run.plan.push(finalizer(true));
    }
    let verdict = planner.work();
    planner.conclude(verdict);
    planner.report();
    planner.run.plan
}

impl Planner<'_> {
    fn is_deleted(&self) -> bool {
        self.subject.resource.metadata.deletion_timestamp.is_some()
    }

    fn work(&mut self) -> Verdict {
        let (model, step) = (self.subject.model, self.subject.applied.step);
        if let Some(reason) = self.refusal().filter(|_| step.fallback().is_some()) {
            return Verdict::Failed(reason.into());
        }
        let site = match &self.observed.seen.site {
            _ if step == Step::End => return Verdict::Underway,
            // The rest needs no bucket.
            Some(site) if !matches!(step, Step::Survey | Step::Stage | Step::Create) => site,
            _ => match self.run.site(&model.datacenter) {
                Ok(site) => site,
                Err(verdict) => return verdict,
            },
        };
        if site.paused && step == Step::Survey {
            self.run.plan.not_ready("Queued", format!("Datacenter {} is paused.", model.datacenter));
            return Verdict::Underway;
        }
        let is_optional = step.fallback().is_some() && !matches!(step, Step::Serve | Step::Tidy);
        if is_optional && !self.run.has_turn(site) {
            return Verdict::Underway;
        }
        if let Some(verdict) = self.guard_ring(site, is_optional) {
            return verdict;
        }
        match step {
            Step::Survey => self.survey(site),
            Step::Settle => self.settle(),
            step if step.asks_agents() => self.switch(step),
            _ => self.run.drive(),
        }
    }

    /// Why it must not go on.
    fn refusal(&self) -> Option<&'static str> {
        let (applied, status) = (self.subject.applied, self.subject.resource.status.as_ref());
        let is_new = applied.started.is_none();
        if matches!(applied.step, Step::Serve | Step::Tidy | Step::End) {
            None
        } else if self.is_deleted() {
            Some("The job was deleted.")
        } else if is_new && status.is_some_and(|status| status.progress.start_time.is_some()) {
            Some("Another operator began it, or its record was lost, and no restore is run twice.")
        } else if is_new
            && status.is_some_and(|status| status.findings.iter().any(|old| old.code == "NotSupported"))
        {
            Some("It was created under a release that did not restore, and the data may have moved on since.")
        } else {
            None
        }
    }

    /// `None` if the step may go on.
    fn guard_ring(&mut self, site: &Site, is_optional: bool) -> Option<Verdict> {
        let applied = self.subject.applied;
        let pods = applied.route.iter().flat_map(|route| route.sources.keys());
        match (&self.observed.ring_lock, applied.step.holds_ring()) {
            (Lock::Ours(lock), false) => self.run.plan.push(Action::Delete(lock.clone())),
            (Lock::Free, true) if is_optional => {
                self.run
                    .plan
                    .push(Action::Create(run::lock(&site.reference.namespace, &site.names.ring_lock())));
                return Some(Verdict::Underway);
            }
            (Lock::HeldBy(holder), true) if is_optional => {
                return Some(self.run.endure(0, Some(format!("{holder} is changing the ring."))));
            }
            (_, true) if is_optional && !pods.eq(site.members.keys()) => {
                return Some(Verdict::Failed(
                    "The datacenter's nodes have changed since the restore began.".into(),
                ));
            }
            _ => {}
        }
        None
    }

    fn survey(&mut self, site: &Site) -> Verdict {
        let verdict = self.run.drive();
        let Verdict::Done(answers) = &verdict else { return verdict };
        let target = Target {
            members: &site.members,
            datacenter: &site.datacenter,
            version: &site.version,
            has_siblings: site.has_siblings,
            whole: self.subject.model.only.is_empty(),
        };
        let route = match answers.values().next() {
            Some(Answer::Surveyed(survey)) if !site.members.is_empty() => Route::choose(survey, &target),
            _ => Err("The datacenter has no nodes.".into()),
        };
        route.map_or_else(Verdict::Failed, |route| {
            self.run.plan.applied.route = Some(route);
            verdict
        })
    }

    /// Rows that arrived after the tables were emptied again would stay.
    fn settle(&mut self) -> Verdict {
        let seen = self.run.seen;
        let busy = seen.pods(|job| job.outcome.is_none());
        let silent = seen.jobs.iter().find(|(_, job)| job.is_err()).map(|(pod, _)| pod);
        self.until(busy.first().or(silent).map(|pod| format!("Pod {pod} may still be streaming.")))
    }

    fn switch(&mut self, step: Step) -> Verdict {
        let (nodes, applied) = (&self.observed.nodes, self.subject.applied);
        let pods = || applied.route.iter().flat_map(|route| route.sources.keys());
        let laggard = |is_there: fn(&Node) -> bool, task: &str| {
            let pod = pods()
                .find(|pod| !nodes.get(*pod).is_some_and(|node| node.state().is_some() && is_there(node)))?;
            Some(format!("Pod {pod} has yet to {task}."))
        };
        let (steps, waiting) = match step {
            Step::Hold => {
                // A node that keeps crashing is caught between two crashes.
                let is_reachable = |node: &Node| node.state().is_some() || node.pod.trouble().is_some();
                let silent = pods().find(|pod| !nodes.get(*pod).is_some_and(is_reachable));
                let steps =
                    switch::to_each(nodes, Switch::Hold, |node| silent.is_none() && node.restore().is_none());
                let silence = silent.map(|pod| format!("The agent of pod {pod} does not answer."));
                (steps, silence.or_else(|| laggard(|node| node.is(Phase::Held), "stop")))
            }
            Step::Try => {
                let failure = |(pod, node): (&String, &Node)| {
                    Some(format!("Pod {pod}: {}.", node.restore()?.failure.as_ref()?))
                };
                if let Some(failure) = nodes.iter().find_map(failure) {
                    return Verdict::Failed(failure);
                }
                let waiting = laggard(|node| node.is(Phase::Closed) && node.restore().is_some(), "start");
                (
                    switch::to_each(nodes, Switch::Try, |node| node.is(Phase::Held)),
                    waiting.or_else(|| strangers(&nodes.values())),
                )
            }
            Step::Keep => (
                switch::keep(nodes),
                laggard(|node| node.restore().is_none_or(|restore| restore.kept), "keep its data"),
            ),
            Step::Revert => {
                let is_back = |node: &Node| node.restore().is_none();
                (switch::revert(nodes, applied.stopped.is_some()), laggard(is_back, "take its old data back"))
            }
            _ => (Vec::new(), laggard(Node::serves, "serve")),
        };
        let verdict = self.until(waiting);
        if matches!(verdict, Verdict::Underway) && !steps.is_empty() {
            self.run.plan.call(Call::Switch { key: self.subject.reference.uid.clone(), steps });
        }
        verdict
    }

    fn until(&mut self, waiting: Option<String>) -> Verdict {
        if waiting.is_some() { self.run.endure(0, waiting) } else { Verdict::Done(BTreeMap::new()) }
    }

    fn conclude(&mut self, verdict: Verdict) {
        let is_gone = self.is_deleted() && self.observed.seen.site.is_none();
        let (applied, now) = (&mut self.run.plan.applied, self.run.now);
        let step = applied.step;
        applied.started.get_or_insert(now);
        match verdict {
            // Should the datacenter come back on its volumes, it sees its nodes through by itself.
            _ if is_gone && step != Step::End => {
                (applied.step, applied.failure) =
                    (Step::End, Some("The job and its datacenter were deleted.".into()));
            }
            Verdict::Underway => {}
            Verdict::Done(_) => {
                applied.step = step.next(applied.route.as_ref().map(|route| &route.way));
                applied.stopped = applied.stopped.or((step == Step::Hold).then_some(now));
                applied.kept |= step == Step::Try;
            }
            Verdict::Failed(_) if step == Step::Tidy => applied.step = Step::End,
            Verdict::Failed(cause) => {
                (applied.step, applied.failure) = (step.fallback().unwrap_or(step), Some(cause));
            }
        }
        if applied.step != step {
            self.run.effort = Effort::default();
        }
        applied.effort = self.run.effort.clone();
    }

    fn report(&mut self) {
        let Applied { step, route, started, stopped, kept, failure, .. } = self.run.plan.applied.clone();
        let status = &mut self.run.plan.status;
        status["restoreKey"] = json!(self.subject.reference.uid);
        (status["startTime"], status["datacenterStopped"]) =
            (json!(started.map(job::seconds)), json!(stopped.map(job::seconds)));
        (status["restorePrepared"], status["restoreMapping"]) =
            (json!(route.is_some()), json!(route.as_ref().map(Route::mapping)));
        let pods = json!(route.as_ref().map(|route| route.sources.keys().collect::<Vec<_>>()));
        // Only once that is on record, so that the record never goes before the last step's work has.
        if self.subject.applied.step != Step::End {
            let doing = format!("{} {}", failure.unwrap_or_default(), step.describe());
            // Waiting for a node to stop or start is no cause for a warning.
            if step.asks_agents() && self.run.plan.conditions.is_empty() {
                let waiting = self.run.effort.trouble().unwrap_or_default();
                self.run.plan.not_ready(&format!("{step:?}"), format!("{doing} {waiting}").trim());
            }
            return self.run.report(&format!("{step:?}"), doing.trim());
        }
        status[if failure.is_some() { "failed" } else { "finished" }] = pods;
        match (failure, route.map(|route| route.way)) {
            (Some(cause), _) if kept => self.run.fail(
                "RestoreFailed",
                cause,
                "The data is restored; the datacenter's status says what it lacks.",
            ),
            (Some(cause), _) => self.run.fail(
                "RestoreFailed",
                cause,
                "The data is as it was. Remove the cause, and create another job.",
            ),
            (None, Some(Way::Load { tables, .. })) => {
                self.run.succeed(format!("It streamed {} tables into the running ring.", tables.len()));
            }
            (None, _) => self.run.succeed("Every node serves the restored data."),
        }
    }
}
