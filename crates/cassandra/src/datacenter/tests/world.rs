//! A small Kubernetes with small Cassandras in it, which fails a test as soon as a step is unsafe.

use std::collections::{BTreeMap, VecDeque};

use ballast_agent::cassandra::protocol::{self as agent, OrderState, Outcome, Phase, State};
use ballast_cassandra_api::CassandraDatacenter;
use ballast_control::{
    Action, Object, ObjectRef, Plan, Settings, Subject, digest, directive::Directives, kind, secret,
};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    credentials::{Certificates, Login},
    datacenter::{
        KIND,
        applied::Applied,
        edits,
        model::{self, Model},
        observe::{Lock, Node, Observed},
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
    /// Each Secret's version.
    pub secrets: BTreeMap<String, u32>,
    /// No volume is bound, and so no pod starts.
    pub no_storage: bool,
    /// Every call and deletion.
    pub log: Vec<String>,
    pub directives: Directives,
    founder: Option<usize>,
    roles_written: bool,
    pods_made: u16,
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
    datacenter: usize,
    number: u16,
    template: Value,
    pub progress: Progress,
    operations: BTreeMap<String, Outcome>,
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
    datacenter: usize,
    labels: Value,
    pub order: Option<OrderState>,
    pub tokens: Vec<String>,
    /// Whether peers know its node.
    joined: bool,
}

fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn reference(kind: ballast_control::Kind, name: &str) -> ObjectRef {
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
        let datacenter = &mut self.datacenters[0];
        let resource = super::resource(&datacenter.model.name, &json!({"spec": spec}));
        let model = model::resolve(&resource, &Settings::default()).accepted().unwrap().clone();
        assert_eq!(edits::review(&datacenter.model, &model, &datacenter.applied), []);
        datacenter.before.get_or_insert(std::mem::replace(&mut datacenter.model, model));
    }

    /// Runs until nothing is left to do, and gives the calls and deletions that it took.
    pub fn settle(&mut self) -> String {
        for _ in 0..120 {
            let before = self.fingerprint();
            for index in 0..self.datacenters.len() {
                self.start_pass(index);
                while self.take_step(index) {}
            }
            for pod in self.wanted_pods() {
                self.advance(&pod);
            }
            if self.fingerprint() == before {
                return std::mem::take(&mut self.log).join("\n");
            }
        }
        panic!("it never comes to rest: {:#?}", self.log);
    }

    fn fingerprint(&self) -> String {
        let applied: Vec<_> =
            self.datacenters.iter().map(|each| (&each.applied, &each.resource.status)).collect();
        let pods: Vec<_> = self.pods.values().map(|pod| (pod.number, pod.progress as u8)).collect();
        digest(&json!([applied, pods, self.lock, self.log.len(), self.sets.len(), self.secrets]))
    }

    pub fn plan(&self, index: usize, observed: &Observed) -> Plan<Applied, Call> {
        let Datacenter { resource, model, before, applied, .. } = &self.datacenters[index];
        let (reference, now) = (&reference(KIND, &model.name), Timestamp::UNIX_EPOCH);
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
        if matches!(&action, Action::Call(_))
            || matches!(&action, Action::Delete(gone) if gone.kind != kind::CONFIG_MAP)
        {
            self.log.push(action.to_string());
        }
        match action {
            Action::Apply(set) if set.kind == kind::STATEFUL_SET => {
                drop(self.sets.insert(set.name().into(), (index, set)));
            }
            Action::Create(_) => self.lock = self.lock.or(Some(index)),
            Action::Delete(target) => self.delete(&target),
            Action::Call(call) if self.call(index, &call).is_none() => self.datacenters[index].steps.clear(),
            _ => {}
        }
        let wanted = self.wanted_pods();
        self.pods.retain(|name, _| wanted.contains(name));
        true
    }

    fn delete(&mut self, target: &ObjectRef) {
        match target.kind {
            kind::CONFIG_MAP => self.lock = None,
            kind::STATEFUL_SET => drop(self.sets.remove(&target.name)),
            kind::CLAIM => {
                assert!(self.no_storage, "claim {} had a volume", target.name);
                self.volumes.remove(&target.name[DATA_VOLUME.len() + 1..]);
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
            Call::Join { pod, seeds, .. } => {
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
                assert!(
                    self.factors.iter().all(|(name, factor)| factors.get(name) >= Some(factor)),
                    "a factor fell"
                );
                self.factors.clone_from(factors);
            }
            Call::WriteRoles { pod, id } => {
                self.in_ring(pod)?.operations.insert(id.clone(), Outcome::Done);
                assert!(!self.factors.is_empty(), "roles were written to one replica");
                self.roles_written = true;
            }
            Call::Switch { .. } => panic!("no node is in a restore"),
            Call::Open { pods } => pods.iter().try_for_each(|pod| self.open(index, pod))?,
        }
        Some(())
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
        let own =
            || self.volumes.values().filter(|volume| volume.datacenter == index && volume.order.is_some());
        assert!(self.roles_written, "cassandra/cassandra could log in to {pod}");
        assert!(own().all(|volume| volume.joined), "{pod} was opened before the ring was whole");
        let factor = self.factors[&self.datacenters[index].model.node.datacenter];
        assert_eq!(factor as usize, own().count().min(3), "{pod} was opened with too few replicas");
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
        let volume =
            self.volumes.entry(name.into()).or_insert(Volume { datacenter, labels, ..Volume::default() });
        let Some(pod) = self.pods.get_mut(name) else {
            self.pods_made += 1;
            let (number, progress, operations) = (self.pods_made, Progress::Scheduled, BTreeMap::new());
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
            Progress::AgentUp if volume.order.as_ref().is_some_and(finds_seeds) => {
                (pod.progress, volume.joined) = (Progress::InRing, true);
            }
            _ => {}
        }
    }

    pub fn observe(&self, index: usize) -> Observed {
        let model = &self.datacenters[index].model;
        let login = |name: &str, superuser| {
            let mut body = secret::object("db", name, &[("username", name), ("password", "hunter2")]).body;
            let live = self.secrets.get(name).map(|version| {
                body["metadata"]["resourceVersion"] = json!(version.to_string());
                parse(body)
            });
            Login::read(live.as_ref(), name, superuser, "spec.secret")
        };
        let users = model.users.iter().map(|(name, superuser)| login(name, *superuser));
        let certificates =
            Certificates { authority: String::new(), identity: String::new(), renew_at: Timestamp::MAX };
        let nodes = |own: bool| {
            let pods = self.pods.iter().filter(move |(_, pod)| (pod.datacenter == index) == own);
            pods.map(|(name, pod)| (name.clone(), self.node(name, pod)))
        };
        let claim = |(pod, volume): (&String, &Volume)| {
            let metadata = json!({"name": format!("{DATA_VOLUME}-{pod}"), "labels": volume.labels});
            parse(
                json!({"metadata": metadata, "spec": {"volumeName": if self.no_storage { "" } else { pod }}}),
            )
        };
        Observed {
            lock: match self.lock {
                None => Lock::Free,
                Some(holder) if holder == index => Lock::Ours(reference(kind::CONFIG_MAP, "lock")),
                Some(holder) => {
                    Lock::HeldBy(format!("CassandraDatacenter {}", self.datacenters[holder].model.name))
                }
            },
            sets: self
                .sets
                .values()
                .filter(|(owner, _)| *owner == index)
                .map(|(_, set)| live_set(set))
                .collect(),
            nodes: nodes(true).collect(),
            siblings: nodes(false).map(|(_, node)| node).collect(),
            claims: self.volumes.iter().map(claim).collect(),
            certificates: self.secrets.contains_key("shop-agent-tls").then_some(certificates),
            superuser_secret_exists: self.secrets.contains_key(&model.superuser.secret),
            logins: [login(&model.superuser.secret, true)].into_iter().chain(users).collect(),
            ..Observed::default()
        }
    }

    fn node(&self, name: &str, pod: &Pod) -> Node {
        let order = self.volumes[name].order.clone();
        let phase = match (pod.progress, &order) {
            (Progress::Scheduled | Progress::CrashLoop, _) => Phase::Unknown,
            (_, None) => Phase::Empty,
            (Progress::AgentUp, _) => Phase::Starting,
            (_, Some(order)) if order.done => Phase::Serving,
            _ => Phase::Closed,
        };
        let node = (pod.progress == Progress::InRing).then(|| self.ring_seen_by(name));
        let state = State { phase, order, node, operations: pod.operations.clone(), ..State::default() };
        let mut live = pod.template.clone();
        let owner = json!({"uid": set_of(name), "controller": true});
        live["metadata"]["labels"]["controller-revision-hash"] = json!(digest(&pod.template));
        let metadata = json!({"name": name, "uid": pod.number.to_string(), "ownerReferences": [owner]});
        let ready =
            json!({"type": "Ready", "status": if phase == Phase::Serving { "True" } else { "False" }});
        let reason = if pod.progress == Progress::CrashLoop { "ErrImagePull" } else { "" };
        let container = json!({"name": "cassandra", "state": {"waiting": {"reason": reason}}});
        let status = json!({"podIP": pod.address(), "conditions": [ready], "containerStatuses": [container]});
        ballast_control::merge::overlay(&mut live, &json!({"metadata": metadata, "status": status}));
        Node {
            pod: parse(live),
            answer: (phase != Phase::Unknown).then_some(state).ok_or(String::new()),
            client: None,
        }
    }

    fn ring_seen_by(&self, name: &str) -> agent::Node {
        let member = |(name, _): (&String, &Volume)| {
            let up = self.pods.get(name).is_some_and(|pod| pod.progress == Progress::InRing);
            (
                name.clone(),
                agent::Member { address: name.clone(), up, normal: true, ..agent::Member::default() },
            )
        };
        let simple = [("replication_factor".into(), 1)].into();
        agent::Node {
            host_id: name.into(),
            members: self.volumes.iter().filter(|(_, volume)| volume.joined).map(member).collect(),
            keyspaces: [(
                "system_auth".into(),
                if self.factors.is_empty() { simple } else { self.factors.clone() },
            )]
            .into(),
            ..agent::Node::default()
        }
    }
}

impl Pod {
    fn address(&self) -> std::net::IpAddr {
        let [high, low] = self.number.to_be_bytes();
        [10, 0, high, low].into()
    }
}

fn live_set(set: &Object) -> ballast_control::live::StatefulSet {
    let mut live = set.body.clone();
    live["metadata"]["uid"] = json!(set.name());
    live["metadata"]["annotations"][ballast_control::DIGEST_ANNOTATION] = json!("ours");
    live["status"]["updateRevision"] = json!(digest(&live["spec"]["template"]));
    parse(live)
}
