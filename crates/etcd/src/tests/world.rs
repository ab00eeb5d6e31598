//! A small Kubernetes with a small etcd in it, which fails a test as soon as a step is unsafe.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use ballast_agent::etcd::{Order, Start};
use ballast_control::{
    Action, DIGEST_ANNOTATION, Object, ObjectRef, digest, directive::Directives, kind, merge,
};
use ballast_core_api::Finding;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Api, resolve};
use crate::{
    applied::Applied,
    call::Call,
    client::{NO_ANSWER, wire},
    model::{self, Model, quorum},
    objects::{MEMBER, ORDER_ANNOTATION},
    observe::{Answer, Membership, Observed},
    plan::{self, Plan},
};

const CLUSTER_ID: u64 = 0xC1;

pub struct World {
    api: Api,
    spec: Value,
    pub model: Model,
    before: Option<Model>,
    pub applied: Applied,
    /// What is left of the last plan.
    pub steps: VecDeque<Action<Call>>,
    pub directives: Directives,
    pub now: Timestamp,
    /// The members that reach only the leader.
    pub unlinked: Vec<String>,
    set: Option<Object>,
    pub member_objects: BTreeSet<String>,
    pub pods: BTreeMap<String, Pod>,
    /// By member: the ID whose log is on the volume.
    pub volumes: BTreeMap<String, Option<u64>>,
    pub members: Vec<wire::Member>,
    leader: u64,
    /// The IDs that have been part of a quorum, and so may have made promises.
    promised: BTreeSet<u64>,
    serial: u64,
    /// Every call and deletion.
    log: Vec<String>,
}

pub struct Pod {
    pub body: Value,
    started: bool,
    /// Its node is gone.
    pub stranded: bool,
}

fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

impl World {
    pub fn new(api: Api, spec: &Value) -> Self {
        Self {
            api,
            spec: spec.clone(),
            model: resolve(api, "first", spec).accepted().unwrap().clone(),
            before: None,
            applied: Applied::default(),
            steps: VecDeque::new(),
            directives: Directives::default(),
            now: Timestamp::UNIX_EPOCH,
            unlinked: Vec::new(),
            set: None,
            member_objects: BTreeSet::new(),
            pods: BTreeMap::new(),
            volumes: BTreeMap::new(),
            members: Vec::new(),
            leader: 0,
            promised: BTreeSet::new(),
            serial: 0,
            log: Vec::new(),
        }
    }

    pub fn running(api: Api, spec: &Value) -> Self {
        let mut world = Self::new(api, spec);
        world.settle();
        assert!(world.is_whole(), "{}", world.status());
        world
    }

    /// Lays `change` over the spec, unless that edit is refused.
    pub fn edit(&mut self, change: &Value) -> Vec<Finding> {
        let mut spec = self.spec.clone();
        merge::overlay(&mut spec, change);
        let after = resolve(self.api, &self.model.uid, &spec).accepted().unwrap().clone();
        let refusals = model::review_edit(self.before.as_ref().unwrap_or(&self.model), &after, &self.applied);
        if refusals.is_empty() {
            self.spec = spec;
            self.before.get_or_insert(std::mem::replace(&mut self.model, after));
        }
        refusals
    }

    /// Deletes the resource, and applies it again once all that it owned has gone.
    pub fn apply_again(&mut self) {
        (self.set, self.member_objects, self.pods) = (None, BTreeSet::new(), BTreeMap::new());
        self.model = resolve(self.api, "second", &self.spec).accepted().unwrap().clone();
    }

    /// Runs until nothing is left to do, and gives the calls and deletions that it took.
    pub fn settle(&mut self) -> String {
        for _ in 0..200 {
            let before = self.fingerprint();
            self.start_pass();
            while self.take_step() {}
            self.names().iter().for_each(|name| self.advance(name));
            if self.fingerprint() == before {
                return std::mem::take(&mut self.log).join("\n");
            }
        }
        panic!("it never comes to rest: {:#?}", self.log);
    }

    fn fingerprint(&self) -> String {
        let pods: Vec<_> = self.pods.values().map(|pod| (&pod.body, pod.started)).collect();
        digest(&json!([self.applied, pods, self.volumes, self.log.len(), self.member_objects, self.set]))
    }

    pub fn plan(&self) -> Plan {
        plan::plan(
            &self.model,
            self.before.as_ref(),
            &self.applied,
            &self.observe(),
            &self.directives,
            self.now,
        )
    }

    /// `Ready` and the findings.
    pub fn status(&self) -> String {
        let mut plan = self.plan();
        plan.steps.clear();
        plan.conditions.retain(|condition| condition.kind == "Ready");
        plan.to_string()
    }

    pub fn start_pass(&mut self) {
        let plan = self.plan();
        self.steps = plan.steps.into_iter().map(|step| step.action).collect();
        (self.applied, self.before, self.directives.replace) = (plan.applied, None, None);
    }

    /// False if there was none.
    pub fn take_step(&mut self) -> bool {
        let Some(action) = self.steps.pop_front() else { return false };
        if matches!(action, Action::Call(_) | Action::Delete(_) | Action::Abandon(_)) {
            self.log.push(action.to_string());
        }
        let could_spare_one = self.is_whole() && self.members.len() > 2;
        match action {
            Action::Apply(set) if set.kind == kind::STATEFUL_SET => self.set = Some(set),
            Action::Apply(member) if member.kind == MEMBER => {
                _ = self.member_objects.insert(member.name().into());
            }
            Action::Create(claim) if claim.kind == kind::CLAIM => {
                self.volumes.entry(claim.name().trim_start_matches("data-").into()).or_default();
            }
            Action::Create(pod) => self.create_pod(pod.name(), pod.body.clone()),
            Action::Patch(target, patch) if target.kind == kind::POD => self.patch_pod(&target, &patch),
            Action::Delete(target) | Action::Abandon(target) => self.delete(&target),
            Action::Call(call) => self.call(&call),
            _ => {}
        }
        self.elect();
        assert!(!could_spare_one || self.has_quorum(), "a step cost the quorum: {:#?}", self.log);
        true
    }

    fn patch_pod(&mut self, target: &ObjectRef, patch: &Value) {
        let Some(pod) =
            self.pods.get_mut(&target.name).filter(|pod| pod.body["metadata"]["uid"] == target.uid)
        else {
            return;
        };
        for (map, entries) in patch["metadata"].as_object().unwrap() {
            entries
                .as_object()
                .unwrap()
                .iter()
                .for_each(|(key, value)| pod.body["metadata"][map][key] = value.clone());
        }
        merge::drop_nulls(&mut pod.body);
    }

    fn delete(&mut self, target: &ObjectRef) {
        match target.kind {
            kind::CLAIM => {
                let name = target.name.trim_start_matches("data-");
                let id = self.volumes.remove(name).flatten();
                assert!(self.members.iter().all(|member| Some(member.id) != id), "{name} is still a member");
            }
            MEMBER => {
                self.member_objects.remove(&target.name);
                self.lose_pod(&target.name);
            }
            kind::POD
                if self
                    .pods
                    .get(&target.name)
                    .is_some_and(|pod| pod.body["metadata"]["uid"] == target.uid) =>
            {
                self.lose_pod(&target.name);
            }
            _ => {}
        }
    }

    fn call(&mut self, call: &Call) {
        match call {
            _ if !self.has_quorum() => {}
            Call::AddLearner { member } if self.members.iter().all(|other| !other.is_learner) => {
                self.serial += 1;
                let peer_urls = vec![self.model.peer_url(member)];
                self.members.push(wire::Member {
                    id: self.serial,
                    peer_urls,
                    is_learner: true,
                    name: String::new(),
                });
            }
            Call::Promote { id, .. } => {
                self.members
                    .iter_mut()
                    .filter(|member| member.id == *id)
                    .for_each(|member| member.is_learner = false);
            }
            Call::Remove { id, .. } => self.members.retain(|member| member.id != *id),
            Call::MoveLeader { id, .. } => self.leader = *id,
            _ => {}
        }
    }

    pub fn lose_pod(&mut self, name: &str) {
        self.pods.remove(name);
        if self.model.storage.claim().is_none() {
            self.volumes.remove(name);
        }
        self.elect();
    }

    pub fn lose_node(&mut self, name: &str) {
        let pod = self.pods.get_mut(name).unwrap();
        (pod.started, pod.stranded) = (false, true);
        pod.body["status"] = json!({"conditions": [{"type": "ContainersReady", "status": "True"}]});
        self.elect();
    }

    pub fn lose_volume(&mut self, name: &str) {
        self.volumes.remove(name);
        self.lose_pod(name);
    }

    /// Every name that has, or is to have, a pod.
    pub fn names(&self) -> Vec<String> {
        let names: BTreeSet<_> = self.ordinals().chain(self.pods.keys().cloned()).collect();
        names.into_iter().collect()
    }

    fn ordinals(&self) -> impl Iterator<Item = String> {
        let replicas = self.set.as_ref().and_then(|set| set.body["spec"]["replicas"].as_u64());
        (0..replicas.unwrap_or(0)).map(|ordinal| format!("store-{ordinal}"))
    }

    /// Lets the StatefulSet controller, the kubelet and the agent take one step for one pod.
    pub fn advance(&mut self, name: &str) {
        let wanted = self.ordinals().any(|other| other == name);
        match (self.pods.get_mut(name), &self.set) {
            (Some(_), Some(_)) if !wanted => self.lose_pod(name),
            (None, Some(set)) if wanted => {
                let mut body = set.body["spec"]["template"].clone();
                body["metadata"]["labels"]["controller-revision-hash"] = json!(digest(&body));
                self.create_pod(name, body);
            }
            (Some(pod), _) if !pod.started => pod.started = !pod.stranded,
            (Some(pod), _) => {
                let order = pod.body["metadata"]["annotations"][ORDER_ANNOTATION].as_str();
                if let Some(order) = order.filter(|_| self.volumes[name].is_none()) {
                    let order = serde_json::from_str(order).unwrap();
                    self.obey(name, &order);
                }
            }
            (None, _) => {}
        }
        self.elect();
    }

    fn create_pod(&mut self, name: &str, mut body: Value) {
        self.serial += 1;
        let owner = json!([{"uid": "workload", "controller": true}]);
        let live = json!({"name": name, "uid": self.serial.to_string(), "ownerReferences": owner});
        merge::overlay(&mut body, &json!({"metadata": live, "spec": {"nodeName": "node"}}));
        merge::drop_nulls(&mut body);
        self.pods.entry(name.into()).or_insert(Pod { body, started: false, stranded: false });
        self.volumes.entry(name.into()).or_default();
    }

    fn obey(&mut self, name: &str, order: &Order) {
        let urls: Vec<_> =
            order.members.split(',').map(|member| member.split_once('=').unwrap().1.to_owned()).collect();
        if order.start == Start::Found && self.volumes.values().all(Option::is_none) {
            assert!(self.promised.is_empty(), "a second cluster was founded");
            let founder = |(id, url): (u64, &String)| wire::Member {
                id,
                peer_urls: vec![url.clone()],
                ..Default::default()
            };
            self.members = (1001..).zip(&urls).map(founder).collect();
        }
        // etcd exits unless the list is the membership.
        if self.members.len() != urls.len()
            || !self.members.iter().all(|member| urls.contains(&member.peer_urls[0]))
        {
            return;
        }
        let url = self.model.peer_url(name);
        let id = self.members.iter().find(|member| member.peer_urls[0] == url).unwrap().id;
        assert!(!self.promised.contains(&id), "{name} started on an empty volume under an ID that had voted");
        self.volumes.insert(name.into(), Some(id));
    }

    /// The member that this pod runs as.
    fn runs_as(&self, name: &str) -> Option<&wire::Member> {
        let id = self
            .volumes
            .get(name)
            .copied()
            .flatten()
            .filter(|_| self.pods.get(name).is_some_and(|pod| pod.started))?;
        self.members.iter().find(|member| member.id == id)
    }

    fn live_voters(&self) -> Vec<u64> {
        let running = self.pods.keys().filter_map(|name| self.runs_as(name));
        running.filter(|member| !member.is_learner).map(|member| member.id).collect()
    }

    pub fn has_quorum(&self) -> bool {
        self.live_voters().len() >= quorum(self.members.iter().filter(|member| !member.is_learner).count())
    }

    /// Whether every member runs and votes.
    pub fn is_whole(&self) -> bool {
        self.has_quorum() && self.live_voters().len() == self.members.len()
    }

    /// With a quorum there is a leader, and running members make their names known.
    fn elect(&mut self) {
        if !self.has_quorum() {
            return;
        }
        let voters = self.live_voters();
        if !voters.contains(&self.leader) {
            self.leader = voters[0];
        }
        for name in self.names() {
            let id = self.runs_as(&name).map(|member| member.id);
            self.promised.extend(id);
            self.members
                .iter_mut()
                .filter(|member| Some(member.id) == id)
                .for_each(|member| member.name.clone_from(&name));
        }
    }

    fn observe(&self) -> Observed {
        let mut observed = Observed::default();
        let metadata =
            |name: &str| json!({"name": name, "uid": "workload", "annotations": {DIGEST_ANNOTATION: ""}});
        observed.set = self.set.as_ref().map(|set| {
            let ready = if self.has_quorum() { self.live_voters().len() } else { 0 };
            let status =
                json!({"updateRevision": digest(&set.body["spec"]["template"]), "readyReplicas": ready});
            parse(json!({"metadata": metadata("store"), "spec": set.body["spec"], "status": status}))
        });
        for name in &self.member_objects {
            let seat = observed.seats.entry(name.clone()).or_default();
            observed.made.push(
                seat.object.insert(parse(json!({"metadata": metadata(name)}))).metadata.reference(MEMBER),
            );
        }
        for name in self.volumes.keys().filter(|_| self.model.storage.claim().is_some()) {
            let claim = json!({"metadata": {"name": format!("data-{name}"), "uid": format!("{:?}", self.volumes[name])}});
            observed.seats.entry(name.clone()).or_default().claim = Some(parse(claim));
        }
        for (name, pod) in &self.pods {
            let (seat, mut body) = (observed.seats.entry(name.clone()).or_default(), pod.body.clone());
            seat.answer = self.answer(name, pod);
            seat.links = self.unlinked.contains(name).then(|| vec![self.leader]);
            if seat.status().is_some_and(|status| !status.is_learner) {
                body["status"] = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            }
            seat.pod = Some(parse(body));
            if seat.status().is_some_and(|status| status.header.member_id == self.leader) {
                let (via, members) = (name.clone(), self.members.clone());
                observed.membership =
                    Some(Membership { cluster_id: CLUSTER_ID, via, members, auth_enabled: None });
            }
        }
        observed
    }

    fn answer(&self, name: &str, pod: &Pod) -> Answer {
        let has_order = pod.body["metadata"]["annotations"][ORDER_ANNOTATION].is_string();
        match self.runs_as(name) {
            Some(member) if self.has_quorum() => Answer::Status(wire::Status {
                header: wire::Header { cluster_id: CLUSTER_ID, member_id: member.id, revision: 1 },
                version: "3.5.21".into(),
                leader: self.leader,
                raft_term: 2,
                is_learner: member.is_learner,
                ..wire::Status::default()
            }),
            Some(_) => Answer::Silent(NO_ANSWER.into()),
            None if pod.started && self.volumes.get(name).is_none_or(Option::is_none) && !has_order => {
                Answer::Empty
            }
            None => Answer::Silent("connection refused".into()),
        }
    }
}
