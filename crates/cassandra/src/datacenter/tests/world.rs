//! A small Kubernetes with small Cassandras in it, which fails a test as soon as a step is unsafe.

use std::collections::{BTreeMap, VecDeque};

use ballast_agent::cassandra::protocol::{Chore, Operation, OrderState, Outcome};
use ballast_cassandra_api::CassandraDatacenter;
use ballast_control::{
    Action, Object, ObjectRef, Plan, Settings, Subject, digest, directive::Directives, kind,
};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    datacenter::{
        KIND,
        applied::Applied,
        edits,
        model::{self, Model},
        observe::Observed,
        perform::Call,
        plan,
    },
    names::{DATA_VOLUME, set_of},
};

#[derive(Default)]
pub struct World {
    pub datacenters: Vec<Datacenter>,
    pub pods: BTreeMap<String, Pod>,
    pub volumes: BTreeMap<String, Volume>,
    pub sets: BTreeMap<String, (usize, Object)>,
    pub lock: Option<usize>,
    /// Of `system_auth`. Empty while it has `SimpleStrategy`.
    pub factors: BTreeMap<String, u32>,
    /// The pod at whose address the ring knows each node, by its volume's number.
    pub ring: BTreeMap<u16, (String, usize)>,
    /// Of a user's keyspace, which exists unless this is empty.
    pub user_factors: BTreeMap<String, u32>,
    /// Whether each datacenter is in a namespace of its own.
    pub apart: bool,
    /// Each Secret's version.
    pub secrets: BTreeMap<String, u32>,
    /// No volume is bound, and so no pod starts.
    pub no_storage: bool,
    /// Every call and deletion.
    pub log: Vec<String>,
    pub directives: Directives,
    /// The tasks that were created, by name, with their status.
    pub tasks: BTreeMap<String, Value>,
    pub now: Timestamp,
    founder: Option<usize>,
    roles_written: bool,
    made: u16,
}

pub struct Datacenter {
    pub resource: CassandraDatacenter,
    pub model: Model,
    before: Option<Model>,
    pub applied: Applied,
    /// What is left of the last plan.
    pub steps: VecDeque<Action<Call>>,
}

pub struct Pod {
    pub datacenter: usize,
    pub number: u16,
    pub template: Value,
    pub progress: Progress,
    pub operations: BTreeMap<String, Outcome>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Scheduled,
    AgentUp,
    InRing,
    CrashLoop,
}

#[derive(Default)]
pub struct Volume {
    pub datacenter: usize,
    pub number: u16,
    pub labels: Value,
    pub order: Option<OrderState>,
    pub tokens: Vec<String>,
    pub course: Course,
    /// The release of Cassandra that last ran on it, and that of its snapshot.
    pub release: String,
    snapshot: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Course {
    #[default]
    Staying,
    Parked,
    Leaving,
    Left,
}

pub fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub fn reference(kind: ballast_control::Kind, name: &str) -> ObjectRef {
    ObjectRef { kind, namespace: "db".into(), name: name.into(), uid: name.into() }
}

impl World {
    pub fn with(datacenters: &[(&str, Value)]) -> Self {
        let mut world = Self::default();
        for (name, spec) in datacenters {
            world.add(name, spec);
        }
        world
    }

    pub fn add(&mut self, name: &str, spec: &Value) {
        let resource = super::resource(name, &json!({"spec": spec}));
        let model = model::resolve(&resource, &Settings::default()).accepted().unwrap().clone();
        let (applied, steps) = (Applied::default(), VecDeque::new());
        self.datacenters.push(Datacenter { resource, model, before: None, applied, steps });
    }

    /// Replaces the first datacenter's spec, which must be an edit that is accepted.
    pub fn edit(&mut self, spec: &Value) {
        self.edit_manifest(&json!({"spec": spec}));
    }

    pub fn edit_manifest(&mut self, change: &Value) {
        self.edit_at(0, change);
    }

    pub fn edit_at(&mut self, index: usize, change: &Value) {
        let datacenter = &mut self.datacenters[index];
        let resource = super::resource(&datacenter.model.name, change);
        let model = model::resolve(&resource, &Settings::default()).accepted().unwrap().clone();
        assert_eq!(edits::review(&datacenter.model, &model, &datacenter.applied), []);
        datacenter.resource.metadata = resource.metadata;
        datacenter.before.get_or_insert(std::mem::replace(&mut datacenter.model, model));
    }

    /// Runs until nothing is left to do, and gives the calls and deletions that it took.
    pub fn settle(&mut self) -> String {
        for _ in 0..120 {
            let before = self.fingerprint();
            self.round();
            if self.fingerprint() == before {
                return std::mem::take(&mut self.log).join("\n");
            }
        }
        panic!("it never comes to rest: {:#?}", self.log);
    }

    /// A pass of each datacenter, and then a stage of each pod.
    pub fn round(&mut self) {
        for index in 0..self.datacenters.len() {
            self.start_pass(index);
            while self.take_step(index) {}
        }
        for pod in self.wanted_pods() {
            self.advance(&pod);
        }
    }

    fn fingerprint(&self) -> String {
        let applied: Vec<_> =
            self.datacenters.iter().map(|each| (&each.applied, &each.resource.status)).collect();
        let pods: Vec<_> = self.pods.values().map(|pod| (pod.number, pod.progress as u8)).collect();
        digest(&json!([applied, pods, self.lock, self.log.len(), self.sets.len(), self.secrets, self.ring]))
    }

    pub fn plan(&self, index: usize, observed: &Observed) -> Plan<Applied, Call> {
        let Datacenter { resource, model, before, applied, .. } = &self.datacenters[index];
        let (reference, now) = (&reference(KIND, &model.name), self.now);
        plan::plan(
            &Subject {
                reference,
                resource,
                model,
                before: before.as_ref(),
                applied,
                directives: &self.directives,
                now,
            },
            observed,
        )
    }

    /// The conditions that hold, and the findings.
    pub fn status(&self, index: usize) -> String {
        let mut plan = self.plan(index, &self.observe(index));
        plan.steps.clear();
        plan.conditions.retain(|condition| condition.holds() || condition.kind == "Ready");
        plan.to_string()
    }

    pub fn start_pass(&mut self, index: usize) {
        let plan = self.plan(index, &self.observe(index));
        let datacenter = &mut self.datacenters[index];
        datacenter.resource.status =
            Some(parse(json!({"conditions": plan.conditions, "findings": plan.findings})));
        (datacenter.applied, datacenter.before) = (plan.applied, None);
        datacenter.steps = plan.steps.into_iter().map(|step| step.action).collect();
    }

    /// False if there was none.
    pub fn take_step(&mut self, index: usize) -> bool {
        let Some(action) = self.datacenters[index].steps.pop_front() else { return false };
        let before = self.wanted_pods();
        if matches!(&action, Action::Call(_))
            || matches!(&action, Action::Delete(gone) if gone.kind != kind::CONFIG_MAP)
            || matches!(&action, Action::Create(made) if made.kind == crate::task::KIND)
        {
            self.log.push(action.to_string());
        }
        match action {
            Action::Apply(set) if set.kind == kind::STATEFUL_SET => {
                drop(self.sets.insert(set.name().into(), (index, set)));
            }
            Action::Create(task) if task.kind == crate::task::KIND => {
                self.tasks.entry(task.name().into()).or_insert(json!({}));
            }
            Action::Create(_) => self.lock = self.lock.or(Some(index)),
            Action::Delete(target) | Action::Abandon(target) => self.delete(&target),
            Action::Call(call) if self.call(index, &call).is_none() => self.datacenters[index].steps.clear(),
            _ => {}
        }
        let wanted = self.wanted_pods();
        self.pods.retain(|name, _| wanted.contains(name));
        for (pod, _) in self.ring.values().filter(|(pod, _)| before.contains(pod) && !wanted.contains(pod)) {
            assert!(self.datacenters[index].model.stopped, "{pod} was stopped while it owned data");
        }
        true
    }

    fn delete(&mut self, target: &ObjectRef) {
        match target.kind {
            kind::CONFIG_MAP => self.lock = None,
            kind::STATEFUL_SET => drop(self.sets.remove(&target.name)),
            kind::CLAIM => {
                let pod = &target.name[DATA_VOLUME.len() + 1..];
                let Some(volume) =
                    self.volumes.get(pod).filter(|volume| volume.number.to_string() == target.uid)
                else {
                    return;
                };
                let is_replaced = self.datacenters[volume.datacenter]
                    .applied
                    .members
                    .get(pod)
                    .is_some_and(|member| member.replaces.is_some());
                let is_spare = volume.course == Course::Left || (is_replaced && self.down().eq([pod]));
                assert!(self.no_storage || is_spare, "claim {} had data", target.name);
                self.volumes.remove(pod);
                self.pods.remove(pod);
            }
            kind::POD
                if self.pods.get(&target.name).is_some_and(|pod| pod.number.to_string() == target.uid) =>
            {
                self.pods.remove(&target.name);
            }
            _ => {}
        }
    }

    /// `None` if the call fails.
    fn call(&mut self, index: usize, call: &Call) -> Option<()> {
        match call {
            Call::IssueCertificates => drop(self.secrets.insert("shop-agent-tls".into(), 1)),
            Call::GenerateSuperuser => drop(self.secrets.insert("shop-superuser".into(), 1)),
            Call::Found { pod, seeds, place, partitioner, tokens } => {
                let volume = self.order(pod, true, seeds)?;
                let tokens = partitioner.tokens(*place, seeds.len(), *tokens);
                assert!(volume.tokens.is_empty() || volume.tokens == tokens, "{pod} got other tokens");
                volume.tokens = tokens;
                assert_eq!(*self.founder.get_or_insert(index), index, "a second ring was founded");
            }
            Call::Join { pod, seeds, replaces } => {
                let own = self.volumes.get(pod).map(|volume| volume.number);
                let dead =
                    self.ring.iter().find(|(number, (other, _))| other == pod && Some(**number) != own);
                let is_in = own.is_some_and(|number| self.ring.contains_key(&number));
                assert!(
                    is_in || replaces.as_ref() == dead.map(|_| pod),
                    "{pod} joins beside its predecessor"
                );
                assert!(self.roles_written && !seeds.is_empty(), "{pod} has no ring to join");
                self.order(pod, false, seeds)?;
                let unfinished = self
                    .volumes
                    .values()
                    .filter_map(|volume| volume.order.as_ref())
                    .filter(|order| !order.done);
                assert_eq!(unfinished.count(), 1, "{pod} joins beside another");
            }
            Call::Replicate { pod, factors } => {
                self.in_ring(pod)?;
                let members = self.datacenters[index].applied.members.values();
                let staying =
                    u32::try_from(members.filter(|member| member.retiring.is_none()).count()).unwrap();
                let is_kept = |(name, factor): (&String, &u32)| {
                    let is_own = *name == self.datacenters[index].model.name;
                    let has_nodes =
                        self.ring.values().any(|(_, at)| self.datacenters[*at].model.name == *name);
                    !has_nodes
                        || factors.get(name) >= Some(if is_own { factor.min(&staying) } else { factor })
                };
                assert!(self.factors.iter().all(is_kept), "a factor fell");
                self.factors.clone_from(factors);
            }
            Call::WriteRoles { pod, id } => {
                self.in_ring(pod)?.operations.insert(id.clone(), Outcome::Done);
                assert!(!self.factors.is_empty(), "roles were written to one replica");
                self.roles_written = true;
            }
            Call::Start { pod, id, operation } => self.start(pod, id, operation)?,
            Call::Park { pod, parked } => {
                assert!(!parked || self.down().all(|other| other == pod), "{pod} was stopped beside another");
                let live = self.pods.get_mut(pod)?;
                live.progress = Progress::AgentUp;
                self.volumes.get_mut(pod)?.course = if *parked { Course::Parked } else { Course::Staying };
            }
            Call::Alter { pod, factors, .. } => {
                self.in_ring(pod)?;
                assert!(self.down().next().is_none(), "a keyspace was altered while a node was down");
                self.user_factors.clone_from(factors);
            }
            Call::Switch { .. } | Call::Certify(_) => panic!("{call:?} is not simulated"),
            Call::Open { pods } => pods.iter().try_for_each(|pod| self.open(index, pod))?,
        }
        Some(())
    }

    fn start(&mut self, pod: &str, id: &str, operation: &Operation) -> Option<()> {
        let is_done = matches!(operation, Operation::Maintain { chore: Chore::Snapshot { .. } });
        let outcome = if is_done { Outcome::Done } else { Outcome::Running };
        self.in_ring(pod)?.operations.insert(id.into(), outcome);
        let is_busy = |(other, volume): (&String, &Volume)| {
            other != pod
                && (volume.course == Course::Leaving
                    || volume.order.as_ref().is_some_and(|order| !order.done))
        };
        assert!(is_done || !self.volumes.iter().any(is_busy), "{pod} leaves beside another change");
        let volume = self.volumes.get_mut(pod)?;
        if is_done {
            volume.snapshot = Some(volume.release.clone());
        } else if volume.course == Course::Staying {
            volume.course = Course::Leaving;
        }
        Some(())
    }

    /// The pods whose nodes the ring lists as down.
    pub fn down(&self) -> impl Iterator<Item = &str> {
        self.ring
            .iter()
            .filter(|(number, (pod, _))| !self.is_up(**number, pod))
            .map(|(_, (pod, _))| pod.as_str())
    }

    pub fn is_up(&self, number: u16, pod: &str) -> bool {
        self.pods.get(pod).is_some_and(|pod| pod.progress == Progress::InRing)
            && self.volumes[pod].number == number
    }

    fn order(&mut self, pod: &str, founding: bool, seeds: &[std::net::IpAddr]) -> Option<&mut Volume> {
        self.pods.get(pod).filter(|pod| matches!(pod.progress, Progress::AgentUp | Progress::InRing))?;
        let volume = self.volumes.get_mut(pod)?;
        assert!(
            volume.order.as_ref().is_none_or(|order| !order.done && order.founding == founding),
            "{pod} has a node"
        );
        volume.order = Some(OrderState { founding, seeds: seeds.into(), ..OrderState::default() });
        Some(volume)
    }

    fn in_ring(&mut self, pod: &str) -> Option<&mut Pod> {
        self.pods.get_mut(pod).filter(|pod| pod.progress == Progress::InRing)
    }

    fn open(&mut self, index: usize, pod: &str) -> Option<()> {
        self.in_ring(pod)?;
        let is_own = |volume: &&Volume| volume.datacenter == index && volume.course != Course::Left;
        let own = || self.volumes.values().filter(is_own).filter(|volume| volume.order.is_some());
        assert!(self.roles_written, "cassandra/cassandra could log in to {pod}");
        assert!(
            own().all(|volume| self.ring.contains_key(&volume.number)),
            "{pod} was opened before the ring was whole"
        );
        let factor = self.factors[&self.datacenters[index].model.node.datacenter];
        assert!(
            (own().count().min(3)..=3).contains(&(factor as usize)),
            "{pod} was opened with too few replicas"
        );
        self.volumes.get_mut(pod)?.order.as_mut()?.done = true;
        Some(())
    }

    pub fn wanted_pods(&self) -> Vec<String> {
        let replicas = |set: &Object| set.body["spec"]["replicas"].as_u64().unwrap();
        self.sets
            .iter()
            .flat_map(|(name, (_, set))| (0..replicas(set)).map(move |at| format!("{name}-{at}")))
            .collect()
    }

    /// Takes a pod one stage on, as Kubernetes and its agent would.
    pub fn advance(&mut self, name: &str) {
        let (datacenter, set) = &self.sets[set_of(name)];
        let (datacenter, template) = (*datacenter, set.body["spec"]["template"].clone());
        let labels = template["metadata"]["labels"].clone();
        let addresses: Vec<_> = self.pods.values().map(Pod::address).collect();
        self.made += u16::from(!self.pods.contains_key(name));
        let new = Volume { datacenter, labels, number: self.made, ..Volume::default() };
        let volume = self.volumes.entry(name.into()).or_insert(new);
        let Some(pod) = self.pods.get_mut(name) else {
            let (number, progress, operations) = (self.made, Progress::Scheduled, BTreeMap::new());
            return drop(
                self.pods.insert(name.into(), Pod { datacenter, number, template, progress, operations }),
            );
        };
        let finds_seeds =
            |order: &OrderState| order.done || order.seeds.iter().any(|seed| addresses.contains(seed));
        match pod.progress {
            _ if self.no_storage => {}
            _ if pod.template["spec"]["containers"][0]["image"] == "broken" => {
                pod.progress = Progress::CrashLoop;
            }
            Progress::Scheduled => pod.progress = Progress::AgentUp,
            Progress::InRing
                if volume.course == Course::Leaving && pod.operations.contains_key("decommission") =>
            {
                (pod.progress, volume.course) = (Progress::AgentUp, Course::Left);
                self.ring.remove(&volume.number);
            }
            // A node that restarts while it leaves is back in the ring.
            Progress::AgentUp
                if matches!(volume.course, Course::Staying | Course::Leaving)
                    && volume.order.as_ref().is_some_and(finds_seeds) =>
            {
                let image = pod.template["spec"]["containers"][0]["image"].as_str().unwrap();
                let release = image.split_once("cassandra:").map_or("4.1.10", |(_, release)| release);
                let before = std::mem::replace(&mut volume.release, release.into());
                let is_upgraded = !before.is_empty() && model::series(&before) != model::series(release);
                assert!(
                    !is_upgraded || volume.snapshot == Some(before),
                    "{name} was upgraded without a snapshot"
                );
                (pod.progress, volume.course) = (Progress::InRing, Course::Staying);
                self.ring.retain(|_, (other, _)| other != name);
                self.ring.insert(volume.number, (name.into(), datacenter));
            }
            _ => {}
        }
    }
}

impl Pod {
    pub fn address(&self) -> std::net::IpAddr {
        let [high, low] = self.number.to_be_bytes();
        [10, 0, high, low].into()
    }
}
