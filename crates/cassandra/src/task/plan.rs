//! Moves a task on: rack by rack, and within a rack so many pods at once.

use ballast_agent::cassandra::protocol::Outcome;
use ballast_control::{Action, Subject, digest, directive::PAUSED, grant, job, kind};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{
    Applied, Listed, OPERATION_PREFIX, Observed, Progress, Start, Task,
    model::Model,
    repair::{self, Course},
    status::{Verdict, conclude, report},
};
use crate::{
    datacenter::{
        observe::Node,
        plan::{
            replacement::sole_copy,
            ring::{mixed_series, unsettled},
        },
    },
    findings::agent_too_old,
    names::{REPLACE_POD_ANNOTATION, RESTART_POD_ANNOTATION, data_claim, set_of},
    target::Ring,
};

type Plan = ballast_control::Plan<Applied, Start>;

const AFTER_A_FAILURE: SignedDuration = SignedDuration::from_secs(5);

struct Run<'a> {
    model: &'a Model,
    observed: &'a Observed,
    ring: &'a Ring,
    uid: &'a str,
    now: Timestamp,
    plan: &'a mut Plan,
}

pub(super) fn plan(subject: &Subject<'_, Task>, observed: &Observed) -> Plan {
    let (model, now, mut plan) = (subject.model, subject.now, Plan::new(subject.applied.clone()));
    if model.target.is_away() {
        plan.recheck_in(grant::RECHECK);
    }
    let verdict = match &observed.ring {
        Ok(ring) => {
            Run { model, observed, ring, uid: &subject.reference.uid, now, plan: &mut plan }.advance()
        }
        Err(fault) => {
            plan.findings.push(fault.clone());
            Verdict::Waiting(String::new())
        }
    };
    report(&mut plan);
    conclude(&mut plan, verdict, now);
    plan
}

/// A long repair holds no other work up, and nothing holds up the replacement that it may be waiting for.
fn lane(command: &str) -> Option<&str> {
    ["repair", "replacenode"].contains(&command).then_some(command)
}

impl Run<'_> {
    fn advance(&mut self) -> Verdict {
        if self.plan.applied.started.is_none()
            && let Err(verdict) = self.begin()
        {
            return verdict;
        }
        let members = &self.ring.site.members;
        self.plan.applied.pods.retain(|pod, _| members.contains_key(pod) || members.is_empty());
        let disturbance = self.disturbance();
        if let Some(view) =
            self.ring.view().filter(|_| self.model.command() == "repair" && disturbance.is_none())
            && self.plan.applied.repair.as_ref().is_none_or(|course| !course.is_for(view))
        {
            self.plan.applied.repair = Some(Course::new(self.model, self.ring, view));
            self.choose_pods();
        }

        let (mut pods, mut said) = (std::mem::take(&mut self.plan.applied.pods), None);
        let (mut rack, mut busy) = (None, 0);
        let has_failed = pods.values().any(|one| one.ended.is_some() && one.error.is_some());
        // After a node that could not move or be replaced, no other is touched.
        let halts = matches!(self.model.command(), "move" | "replacenode") && has_failed;
        for (pod, progress) in pods.iter_mut().filter(|(_, progress)| progress.ended.is_none() && !halts) {
            if busy == self.model.at_once || rack.is_some_and(|rack| rack != set_of(pod)) {
                break;
            }
            let news = match self.model.command() {
                "restart" | "replacenode" => self.request(pod, progress),
                _ => self.operate(pod, progress, disturbance.as_deref()),
            };
            if progress.ended.is_none() {
                (rack, busy) = (Some(set_of(pod)), busy + 1);
                said.get_or_insert(news);
            } else if progress.error.is_some() {
                // The next pass decides whether the others go on.
                self.plan.recheck_in(std::time::Duration::ZERO);
                said.get_or_insert(news);
                break;
            }
        }
        self.plan.applied.pods = pods;
        said.unwrap_or_else(|| self.outcome())
    }

    fn begin(&mut self) -> Result<(), Verdict> {
        let (model, site) = (self.model, &self.ring.site);
        if let Some(time) = model.not_before.filter(|time| *time > self.now) {
            self.plan.recheck_in(self.now.duration_until(time).unsigned_abs());
            return Err(Verdict::Waiting(format!("It is scheduled for {time:.0}.")));
        }
        if !site.initialized || site.members.is_empty() {
            return Err(Verdict::Waiting(format!("Datacenter {} has yet to start.", model.target.name)));
        }
        if let Some(other) = self.ahead() {
            return Err(Verdict::Waiting(format!("Task {} has to end first.", other.metadata.name)));
        }
        if let Some(pod) = model.arguments.new_tokens.keys().find(|pod| !site.members.contains_key(*pod)) {
            return Err(Verdict::Failed(format!("The datacenter has no pod {pod}.")));
        }
        self.choose_pods();
        if self.plan.applied.pods.is_empty() {
            return Err(Verdict::Failed("No pod of the datacenter has that pod_name and rack.".into()));
        }
        self.plan.applied.started = Some(self.now);
        Ok(())
    }

    fn choose_pods(&mut self) {
        let covered =
            self.ring.site.members.iter().filter(|(pod, member)| self.model.covers(pod, &member.rack));
        self.plan.applied.pods = covered.map(|(pod, _)| (pod.clone(), Progress::default())).collect();
    }

    /// Tasks start in the order of their creation. Two run side by side only if both allow it.
    fn ahead(&self) -> Option<&Listed> {
        let (model, tasks) = (self.model, &self.observed.tasks);
        let place = |task: &Listed| (task.metadata.creation_timestamp, task.metadata.name.clone());
        let own = tasks.iter().find(|task| task.metadata.uid == self.uid).map(place);
        tasks.iter().find(|other| {
            let template = &other.spec.template;
            let is_next = Some(place(other)) < own
                && job::time(template.scheduled_time.as_ref()).is_none_or(|time| time <= self.now)
                && !other.status.findings.iter().any(ballast_core_api::Finding::is_error);
            other.metadata.uid != self.uid
                && !other.has_ended()
                && (other.status.start_time.is_some() || is_next)
                && other.is_for(&model.target.namespace, &model.target.name)
                && other.job().is_some_and(|job| lane(&job.command) == lane(model.command()))
                && (model.alone || template.concurrency_policy.as_deref() != Some("Allow"))
        })
    }

    /// Why work that involves other nodes has to wait, as a sentence.
    fn disturbance(&self) -> Option<String> {
        let Ring { site, nodes } = self.ring;
        if !self.model.needs_whole_ring() {
            return None;
        }
        if site.restarting {
            return Some("The datacenter's pods are restarting.".into());
        }
        let down = site.members.keys().find(|pod| !self.ring.serves(pod));
        let serving = nodes.values().filter(|node| node.serves());
        down.map(|pod| format!("Pod {pod} has to serve first."))
            .or_else(|| mixed_series(serving.clone()))
            .or_else(|| unsettled(&serving))
    }

    fn pause(&self) -> Option<String> {
        match (self.model.paused, self.ring.site.paused) {
            (true, _) => Some(format!("It is paused. Remove the annotation {PAUSED} to go on.")),
            (_, true) => Some("The datacenter is paused.".into()),
            _ => None,
        }
    }

    fn operate(&mut self, pod: &str, progress: &mut Progress, disturbance: Option<&str>) -> Verdict {
        let node = self.ring.nodes.get(pod).filter(|node| node.state().is_some());
        if let Some((node, (id, since))) = node.zip(progress.running.clone()) {
            match node.outcome(&id) {
                Some(Outcome::Running) => return Verdict::Running(self.describe(pod, progress)),
                Some(Outcome::Done) => {
                    let rest = repair::rest(self.model, self.now.duration_since(since));
                    (progress.step, progress.failures, progress.error) = (progress.step + 1, 0, None);
                    progress.not_before = Some(self.now + rest);
                }
                Some(Outcome::Failed { reason }) => {
                    self.note_failure(progress, reason, disturbance.is_some());
                }
                // The call was lost, or the agent has restarted.
                None => {}
            }
            progress.running.take_if(|_| node.outcome(&id).is_some());
        }
        let course = self.plan.applied.repair.as_ref();
        if progress.step >= course.map_or(1, Course::steps) || progress.failures > self.model.retries {
            progress.ended = Some(self.now);
            return Verdict::Running(self.describe(pod, progress));
        }
        if let Some(reason) = self.pause().or(disturbance.map(String::from)) {
            return Verdict::Waiting(reason);
        }
        let chore = course.map_or_else(
            || self.model.chore(pod),
            |course| course.chore(self.model, progress.step, progress.failures),
        );
        let Some((node, chore)) = node.filter(|node| node.serves()).zip(chore) else {
            return Verdict::Waiting(format!("Pod {pod} has to serve first."));
        };
        if node.has_old_agent() {
            self.plan.findings.push(agent_too_old("spec.datacenter", pod));
        } else if let Some(time) = progress.not_before.filter(|time| *time > self.now) {
            self.plan.recheck_in(self.now.duration_until(time).unsigned_abs());
        } else {
            // The ID is on record before the call, so a crash starts nothing twice.
            let id = || (format!("{OPERATION_PREFIX}{}", digest(&json!([self.uid, self.now]))), self.now);
            let id = progress.running.get_or_insert_with(id).0.clone();
            progress.started.get_or_insert(self.now);
            self.plan.call(Start { pod: pod.into(), id, chore });
        }
        Verdict::Running(self.describe(pod, progress))
    }

    /// A failure while nodes come and go is not the task's own.
    fn note_failure(&self, progress: &mut Progress, reason: &str, is_excused: bool) {
        progress.failures += u32::from(!is_excused);
        progress.retries += u32::from(progress.failures <= self.model.retries);
        progress.error = Some(reason.into());
        progress.not_before = Some(self.now + AFTER_A_FAILURE * progress.failures.clamp(1, 60).cast_signed());
    }

    /// The datacenter restarts and replaces pods itself, behind its own gates. The pod's annotation asks it to.
    fn request(&mut self, pod: &str, progress: &mut Progress) -> Verdict {
        let (ring, replaces) = (self.ring, self.model.command() == "replacenode");
        let live = ring.nodes.get(pod).map(|node: &Node| &node.pod.metadata);
        let mut claims = self.observed.claims.iter().map(|claim| &claim.metadata);
        let subject = if replaces { claims.find(|claim| claim.name == data_claim(pod)) } else { live };
        if progress.uid.is_none() {
            if let Some(reason) = self.pause() {
                return Verdict::Waiting(reason);
            }
            let Some((subject, _)) = subject.zip(live) else {
                return Verdict::Waiting(format!("Pod {pod} does not exist."));
            };
            let alone = (ring.site.members.len() == 1).then(|| "no other node has its data".to_owned());
            let loss = alone
                .or_else(|| sole_copy(ring.view()?, &ring.site.datacenter, &[pod], ring.site.members.keys()));
            if let Some(why) = loss.filter(|_| replaces) {
                (progress.error, progress.ended) =
                    (Some(format!("it is not replaced, since {why}")), Some(self.now));
                return Verdict::Running(self.describe(pod, progress));
            }
            (progress.uid, progress.started) = (Some(subject.uid.clone()), Some(self.now));
        }
        let (key, value) = if replaces {
            (REPLACE_POD_ANNOTATION, progress.uid.clone().unwrap_or_default())
        } else {
            (RESTART_POD_ANNOTATION, self.model.at_once.min(ring.nodes.len()).to_string())
        };
        if let Some((subject, live)) = subject.zip(live) {
            if progress.uid.as_ref() != Some(&subject.uid) {
                progress.ended = ring.serves(pod).then_some(self.now);
            } else if live.annotation(key) != Some(&value) && !subject.deleting() {
                let patch = json!({"metadata": {"annotations": {key: value}}});
                self.plan.push(Action::Patch(live.reference(kind::POD), patch));
            }
        }
        Verdict::Running(format!(
            "It is the turn of pod {pod}. The datacenter's status says how far that has come."
        ))
    }

    fn describe(&self, pod: &str, progress: &Progress) -> String {
        let steps = self.plan.applied.repair.as_ref().map(Course::steps);
        let share = steps.map(|steps| format!(", with {} of {steps} segments done", progress.step));
        let trouble = progress.error.as_ref().map(|error| format!(" The last try failed: {error}"));
        format!(
            "Pod {pod} runs {}{}.{}",
            self.model.command(),
            share.unwrap_or_default(),
            trouble.unwrap_or_default()
        )
    }

    fn outcome(&self) -> Verdict {
        let (pods, command) = (&self.plan.applied.pods, self.model.command());
        let mut failed = pods.iter().filter_map(|(pod, progress)| Some((pod, progress.error.as_ref()?)));
        match failed.next() {
            Some((pod, error)) => {
                let (count, error) = (failed.count() + 1, error.trim_end_matches('.'));
                Verdict::Failed(format!(
                    "{command} failed on {count} of {} pods. On {pod}: {error}.",
                    pods.len()
                ))
            }
            None => Verdict::Complete(format!("Every pod has done its {command}, {} in all.", pods.len())),
        }
    }
}
