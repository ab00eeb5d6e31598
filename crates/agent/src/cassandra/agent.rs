//! What the agent's tasks share, and the [`State`] that follows from it.

use std::{
    collections::VecDeque,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;
use tokio::sync::watch;

use super::{
    configure::Pod,
    jolokia::Jolokia,
    protocol::{LEVEL, NodeConfig, Outcome, Phase, Role, State, Switch, Usage},
    ring::View,
    volume::Volume,
    yaml::Yaml,
};

pub struct Agent {
    pub config: NodeConfig,
    pub pod: Pod,
    /// `cassandra.yaml` as the init containers left it.
    pub yaml: Yaml,
    pub jolokia: Jolokia,
    /// Held from asking the JVM until its answer is recorded, so that an older view never replaces a newer.
    pub looking: tokio::sync::Mutex<()>,
    facts: Mutex<Facts>,
    state: watch::Sender<State>,
}

#[expect(clippy::struct_excessive_bools, reason = "each can change while the others do not")]
pub struct Facts {
    pub volume: Volume,
    /// Absent while the JVM does not answer.
    pub view: Option<View>,
    /// The JVM was told to keep its client ports closed, and has not been told otherwise.
    pub closed: bool,
    pub stopping: bool,
    /// The JVM runs, or is about to.
    pub launched: bool,
    /// A restore does not let it run.
    pub held: bool,
    /// Nor does the operator, for manual work.
    pub parked: bool,
    /// Why Cassandra has not been started.
    pub holdup: Option<String>,
    /// Oldest first.
    pub operations: VecDeque<(String, Outcome)>,
    pub superuser: Option<Role>,
    pub issued: Option<String>,
    pub stores_problem: Option<String>,
    pub metrics_problem: Option<String>,
}

impl Agent {
    pub fn new(config: NodeConfig, pod: Pod, yaml: Yaml, volume: Volume) -> Result<Self> {
        let facts = Facts {
            launched: false,
            held: volume.restore().is_some_and(|restore| !restore.is_kept()),
            parked: volume.is_parked(),
            volume,
            view: None,
            closed: false,
            stopping: false,
            holdup: None,
            operations: VecDeque::new(),
            superuser: None,
            issued: None,
            stores_problem: None,
            metrics_problem: None,
        };
        let agent = Self {
            config,
            pod,
            yaml,
            jolokia: Jolokia::with_new_password()?,
            looking: tokio::sync::Mutex::default(),
            facts: Mutex::new(facts),
            state: watch::Sender::default(),
        };
        agent.change(|_| ());
        Ok(agent)
    }

    pub fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the facts, and wakes whoever waits for the state if it differs.
    pub fn change<T>(&self, change: impl FnOnce(&mut Facts) -> T) -> T {
        let mut facts = self.facts();
        let result = change(&mut facts);
        let state = self.state_of(&facts);
        self.state.send_if_modified(|held| std::mem::replace(held, state) != *held);
        result
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    /// The usage is added only here, so that it wakes nobody.
    pub fn answer(&self) -> State {
        let facts = self.facts();
        let data = facts.view.as_ref().map_or(0, |view| view.load);
        State { usage: Usage { data, free: facts.volume.free().unwrap_or_default() }, ..self.state() }
    }

    pub async fn until(&self, condition: impl FnMut(&State) -> bool) {
        // The sender lives as long as `self`, so the wait cannot fail.
        drop(self.state.subscribe().wait_for(condition).await);
    }

    pub fn serves_cql(&self) -> bool {
        super::yaml::is_on(&self.yaml, "start_native_transport").unwrap_or(true)
    }

    fn state_of(&self, facts: &Facts) -> State {
        let (phase, problem) = facts.phase(self.serves_cql());
        let mut state = State {
            revision: String::new(),
            agent_version: env!("CARGO_PKG_VERSION").into(),
            level: LEVEL,
            parked: facts.parked,
            usage: Usage::default(),
            pod: self.pod.name.clone(),
            phase,
            order: facts.volume.order_state(),
            node: facts.view.as_ref().map(|view| view.node.clone()),
            operations: facts.operations.iter().cloned().collect(),
            restore: facts.volume.restore().map(|restore| restore.state(facts.held)),
            superuser: facts.superuser.clone(),
            issued: facts.issued.clone(),
            stores_problem: facts.stores_problem.clone(),
            metrics_problem: facts.metrics_problem.clone(),
            disk_full: facts.volume.is_full(),
            problem: problem.map(Into::into).or_else(|| facts.holdup.clone()),
        };
        let mut hasher = DefaultHasher::new();
        state.hash(&mut hasher);
        state.revision = format!("{:016x}", hasher.finish());
        state
    }
}

impl Facts {
    pub fn switch(&mut self, key: &str, step: Switch) -> Result<()> {
        let stopped = self.held && !self.launched;
        self.held = self.volume.switch(key, step, stopped)?.unwrap_or(self.held);
        Ok(())
    }

    pub fn park(&mut self, parked: bool) -> Result<()> {
        self.volume.park(parked).map(|()| self.parked = parked)
    }

    fn phase(&self, serves_cql: bool) -> (Phase, Option<&'static str>) {
        if self.volume.has_left() {
            return (Phase::Left, None);
        }
        if self.stopping {
            return (Phase::Stopping, None);
        }
        if self.held {
            let phase = if self.launched { Phase::Stopping } else { Phase::Held };
            return (phase, Some("Cassandra is stopped for a restore."));
        }
        if self.volume.is_empty() {
            return (Phase::Empty, None);
        }
        if self.parked {
            let phase = if self.launched { Phase::Stopping } else { Phase::Parked };
            return (phase, Some("Cassandra is held stopped, on request."));
        }
        let Some(view) = self.view.as_ref().filter(|view| view.started) else {
            return (Phase::Starting, None);
        };
        match view.node.mode.as_str() {
            "DRAINING" | "DRAINED" | "DECOMMISSIONED" => (Phase::Stopping, None),
            "JOINING" | "JOINING_FAILED" if !view.serves_cql => (
                Phase::Starting,
                Some(
                    "Cassandra has not finished its bootstrap. Its log says why; deleting the pod resumes it.",
                ),
            ),
            _ if self.closed => (Phase::Closed, None),
            _ if view.serves_cql || !serves_cql => (Phase::Serving, None),
            _ => (
                Phase::Starting,
                Some(
                    "Cassandra has closed its CQL port, as it does on `nodetool disablebinary` or a disk failure.",
                ),
            ),
        }
    }
}
