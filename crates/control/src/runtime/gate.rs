//! Makes a plan under a cluster's directives, and says what they hold back.

use std::time::Duration;

use anyhow::Result;
use ballast_core_api::{Condition, Finding, RestartStatus, StringMap};
use jiff::Timestamp;
use serde_json::json;

use super::pass::{Pass, is_restarting};
use crate::{
    Action, Driver, Plan, Subject, digest,
    directive::{self, APPROVED, Directives, Heard, Leave, PAUSED, Policy},
    live::Bare,
    rollout::Due,
    schedule::LONGEST_WAIT,
};

const MOST_NAMED: usize = 16;
/// Nothing that a paused plan waits for is under way, so there is no hurry.
const WHILE_PAUSED: Duration = Duration::from_secs(4);

pub(super) struct Gate<'a> {
    pass: &'a Pass,
    annotations: StringMap,
    policy: Policy,
    heard: Heard,
    findings: Vec<Finding>,
    pub directives: Directives,
}

impl<'a> Gate<'a> {
    /// `heard` is from the record, if there is one.
    pub async fn new<D: Driver>(pass: &'a Pass, heard: Option<&Heard>, now: Timestamp) -> Result<Self> {
        let annotations =
            if D::IS_DATABASE { directive::annotations(&pass.manifest) } else { StringMap::new() };
        let heard = heard.cloned().unwrap_or_else(|| Heard::everything(&annotations));
        let mut findings = Vec::new();
        let policy = Policy::read(&annotations, &mut findings);
        let approved = heard.unheard(&annotations, APPROVED).is_some();
        let directives = if !pass.is_leaving::<D>() && is_paused::<D>(pass, &annotations).await? {
            Directives { paused: true, ..heard.directives(&StringMap::new(), Leave::None) }
        } else {
            heard.directives(&annotations, if approved { Leave::All } else { policy.leave(now) })
        };
        Ok(Self { pass, annotations, policy, heard, findings, directives })
    }

    /// Also gives what the record is to say of the requests. `edit_waits` for the end of a pause.
    pub fn plan<D: Driver>(
        &self,
        subject: &Subject<'_, D>,
        observed: &D::Observed,
        edit_waits: bool,
    ) -> (Plan<D::Applied, D::Call>, Heard) {
        let (pass, mut plan) = (self.pass, D::plan(subject, observed));
        let approved = self.heard.unheard(&self.annotations, APPROVED).is_some();
        let limit = if approved { 0 } else { pass.settings.max_restarts };
        let wants_place = plan.restart.as_ref().is_some_and(|due| !due.held);
        let is_crowded = wants_place && !pass.fleet.enter(&pass.key(), limit, &pass.reader.wake);
        if is_crowded {
            let directives = &Directives { leave: Leave::None, ..self.directives.clone() };
            plan = D::plan(&Subject { directives, ..*subject }, observed);
        }

        let pods = D::workload(subject.model, observed).pods;
        let is_whole = is_ready(&plan.conditions) && pods.iter().all(|pod| pod.ready());
        let status = match plan.restart.take() {
            Some(due) if due.held => Some(self.held(&due, is_crowded, subject.now, &mut plan)),
            Some(due) => Some(running(&due.pods)),
            // It keeps its place until its last pod serves, so that a bad change does not spread.
            None => (is_restarting(&pass.manifest) && !is_whole).then(|| running(&[])),
        };
        if status.as_ref().is_none_or(|status| status.phase != RestartStatus::RUNNING) {
            pass.fleet.leave(&pass.key());
        }
        let is_due = status.as_ref().is_some_and(|status| !status.pods.is_empty());
        plan.status["restart"] = json!(status);

        let refusals = std::mem::take(&mut plan.refusals);
        let heard = if plan.defers {
            self.heard.clone()
        } else {
            self.heard.clone().after(&self.annotations, &pods, is_due, refusals)
        };
        plan.findings.extend(self.findings.iter().chain(&heard.refusals).cloned());
        if self.directives.paused {
            pause(&mut plan, edit_waits);
        }
        (plan, heard)
    }

    fn held<A, C>(
        &self,
        due: &Due,
        is_crowded: bool,
        now: Timestamp,
        plan: &mut Plan<A, C>,
    ) -> RestartStatus {
        let waits_for = match self.policy.opens(now) {
            _ if self.directives.paused => "the end of the pause".into(),
            _ if is_crowded => format!(
                "its turn, since at most {} clusters restart at once",
                self.pass.settings.max_restarts
            ),
            Some(time) => {
                plan.recheck_in(now.duration_until(time).unsigned_abs().min(LONGEST_WAIT));
                format!("the maintenance window at {time:.0}")
            }
            None => "approval".into(),
        };
        let resource = self.pass.resource();
        let target = format!(
            "-n {} {}.{}/{}",
            resource.namespace,
            resource.kind.plural,
            resource.kind.group(),
            resource.name
        );
        let cause = format!("{} The restart waits for {waits_for}.", due.reason);
        let unused = &digest(&json!(self.annotations.get(APPROVED)))[..8];
        let fix = format!(
            "To go ahead, run `ballast restart {target}`, or: kubectl annotate {target} --overwrite {APPROVED}={unused}"
        );
        plan.findings.push(Finding::warning("RestartPending", due.field, cause, fix));
        RestartStatus {
            phase: RestartStatus::WAITING.into(),
            waits_for: Some(waits_for),
            ..running(&due.pods)
        }
    }
}

async fn is_paused<D: Driver>(pass: &Pass, annotations: &StringMap) -> Result<bool> {
    let parent: Option<Bare> =
        match D::parent(&pass.manifest).filter(|(_, namespace, _)| pass.settings.covers(namespace)) {
            Some((kind, namespace, name)) => pass.reader.get(kind, namespace, name).await?,
            None => None,
        };
    Ok(directive::is_paused(annotations)
        || annotations.contains_key(directive::PAUSED_BY_PARENT)
        || parent.is_some_and(|parent| directive::is_paused(&parent.metadata.annotations)))
}

fn running(pods: &[String]) -> RestartStatus {
    let pods = pods.iter().take(MOST_NAMED).cloned().collect();
    RestartStatus { phase: RestartStatus::RUNNING.into(), pods, waits_for: None }
}

fn is_ready(conditions: &[Condition]) -> bool {
    conditions.iter().any(|condition| condition.kind == "Ready" && condition.holds())
}

fn pause<A, C>(plan: &mut Plan<A, C>, edit_waits: bool) {
    plan.steps.retain(|step| matches!(step.action, Action::SetStatus(..) | Action::Pause(..)));
    plan.recheck = plan.recheck.map(|delay| delay.max(WHILE_PAUSED));
    match plan.conditions.iter().find(|condition| condition.kind == "Ready" && !condition.holds()) {
        Some(ready) => {
            plan.not_ready("Paused", format!("This waits for the end of the pause: {}", ready.message));
        }
        None if edit_waits => plan.not_ready("Paused", "An edit waits for the end of the pause."),
        None => {}
    }
    let cause = "Ballast changes nothing and mends nothing.";
    plan.findings.push(Finding::warning(
        "Paused",
        directive::field(PAUSED),
        cause,
        "Remove the annotation to go on.",
    ));
}
