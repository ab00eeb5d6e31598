//! What to do next, as data.

use std::{fmt, time::Duration};

use ballast_core_api::{Condition, Finding};
use serde_json::{Value, json};

use crate::{Object, ObjectRef, remote::Remote, rollout::Due};

/// Its `Display` is one line for each step, condition and finding, which suits snapshot tests.
#[derive(Debug)]
pub struct Plan<Applied, Call> {
    /// Saved before any step is taken, so intent is on record before an irreversible call.
    pub applied: Applied,
    pub steps: Vec<Step<Call>>,
    /// Upstream's status fields, which replace the previous ones. Derive them from what was observed.
    pub status: Value,
    /// All the conditions, `Ready` among them. The loop adds times and the generation.
    pub conditions: Vec<Condition>,
    /// What only the live cluster shows. An error makes `Ready` false, but stops no step.
    pub findings: Vec<Finding>,
    /// Why one of the pass's requests is not carried out.
    pub refusals: Vec<Finding>,
    /// Has the pass's requests shown again in the next, since it is too early to judge them.
    pub defers: bool,
    pub restart: Option<Due>,
    /// When to look again even if nothing wakes the loop.
    pub recheck: Option<Duration>,
}

#[derive(Debug)]
pub struct Step<Call> {
    pub action: Action<Call>,
    /// The field behind a side concern. Its failure is a warning about that field, and later steps go on.
    pub side_concern: Option<String>,
    /// The Kubernetes cluster to write to, if it is another.
    pub remote: Option<Remote>,
}

#[derive(Debug)]
pub enum Action<Call> {
    /// See [`Writer::apply`](crate::Writer::apply).
    Apply(Object),
    /// Creates the object unless its name exists, and never changes it. For pods and claims.
    Create(Object),
    /// A JSON merge patch.
    Patch(ObjectRef, Value),
    /// Replaces the status of a child that has no driver of its own.
    SetStatus(ObjectRef, Value),
    /// Pauses or resumes a child that cannot see its parent. It is the one change that a paused resource makes.
    Pause(ObjectRef, bool),
    Delete(ObjectRef),
    /// Deletes a pod without waiting for its kubelet, which may never answer.
    Abandon(ObjectRef),
    /// Adds a finalizer to an object, or removes it.
    Finalizer {
        on: ObjectRef,
        name: String,
        present: bool,
    },
    Call(Call),
}

impl<Applied, Call> Plan<Applied, Call> {
    pub fn new(applied: Applied) -> Self {
        Self {
            applied,
            steps: Vec::new(),
            status: json!({}),
            conditions: Vec::new(),
            findings: Vec::new(),
            refusals: Vec::new(),
            defers: false,
            restart: None,
            recheck: None,
        }
    }

    /// Adds a step that later steps depend on.
    pub fn push(&mut self, action: Action<Call>) {
        self.steps.push(Step { action, side_concern: None, remote: None });
    }

    pub fn push_side_concern(&mut self, field: impl Into<String>, action: Action<Call>) {
        self.steps.push(Step { action, side_concern: Some(field.into()), remote: None });
    }

    /// Adds a step here or in another Kubernetes cluster, whose trouble then holds up no other step.
    pub fn push_at(&mut self, remote: Option<&Remote>, field: &str, action: Action<Call>) {
        self.steps.push(Step { action, side_concern: remote.map(|_| field.into()), remote: remote.cloned() });
    }

    pub fn apply(&mut self, objects: impl IntoIterator<Item = Object>) {
        objects.into_iter().for_each(|object| self.push(Action::Apply(object)));
    }

    pub fn call(&mut self, call: Call) {
        self.push(Action::Call(call));
    }

    /// Deletes those of `owned` that this plan does not apply or create.
    pub fn prune<'a>(&mut self, owned: impl IntoIterator<Item = &'a ObjectRef>) {
        for live in owned {
            let wanted = self.steps.iter().any(|step| {
                matches!(&step.action, Action::Apply(object) | Action::Create(object)
                    if object.kind == live.kind && object.name() == live.name)
            });
            if !wanted {
                self.push(Action::Delete(live.clone()));
            }
        }
    }

    /// Sets a condition, in the place of any other of its type.
    pub fn set(&mut self, condition: Condition) {
        set_condition(&mut self.conditions, condition);
    }

    pub fn ready(&mut self, reason: &str, message: impl Into<String>) {
        self.set(Condition::new("Ready", true, reason, message));
    }

    /// Says what the resource waits for.
    pub fn not_ready(&mut self, reason: &str, message: impl Into<String>) {
        self.set(Condition::new("Ready", false, reason, message));
    }

    /// The soonest request wins.
    pub fn recheck_in(&mut self, delay: Duration) {
        self.recheck = Some(self.recheck.map_or(delay, |other| other.min(delay)));
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.steps.iter().filter_map(|step| match &step.action {
            Action::Call(call) => Some(call),
            _ => None,
        })
    }
}

pub(crate) fn set_condition(conditions: &mut Vec<Condition>, condition: Condition) {
    match conditions.iter_mut().find(|other| other.kind == condition.kind) {
        Some(other) => *other = condition,
        None => conditions.push(condition),
    }
}

impl<Call: fmt::Debug> fmt::Display for Action<Call> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Apply(object) => write!(f, "apply {object}"),
            Self::Create(object) => write!(f, "create {object}"),
            Self::Patch(target, _) => write!(f, "patch {target}"),
            Self::SetStatus(target, _) => write!(f, "set the status of {target}"),
            Self::Pause(target, true) => write!(f, "pause {target}"),
            Self::Pause(target, false) => write!(f, "resume {target}"),
            Self::Delete(target) => write!(f, "delete {target}"),
            Self::Abandon(target) => write!(f, "abandon {target}"),
            Self::Finalizer { on, name, present: true } => write!(f, "add finalizer {name} to {on}"),
            Self::Finalizer { on, name, present: false } => write!(f, "remove finalizer {name} from {on}"),
            Self::Call(call) => write!(f, "call {call:?}"),
        }
    }
}

impl<Applied, Call: fmt::Debug> fmt::Display for Plan<Applied, Call> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for step in &self.steps {
            writeln!(f, "{}", step.action)?;
        }
        for Condition { kind, status, reason, message, .. } in &self.conditions {
            writeln!(f, "{}", format!("{kind}={status:?} {reason} {message}").trim_end())?;
        }
        for finding in self.findings.iter().chain(&self.refusals) {
            writeln!(f, "{:?} {} {finding}", finding.severity, finding.code)?;
        }
        Ok(())
    }
}
