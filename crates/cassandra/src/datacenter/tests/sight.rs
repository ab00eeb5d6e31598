//! What the operator sees of the [`World`].

use ballast_agent::cassandra::protocol::{self as agent, LEVEL, Phase, State, Usage};
use ballast_control::{Object, digest, kind, secret};
use jiff::Timestamp;
use serde_json::json;

use super::world::{Course, Pod, Progress, Volume, World, parse, reference};
use crate::{
    credentials::{Certificates, Login},
    datacenter::observe::{Lock, Node, Observed},
    names::{DATA_VOLUME, set_of},
};

impl World {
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
            let metadata = json!({"name": format!("{DATA_VOLUME}-{pod}"), "uid": volume.number.to_string(), "labels": volume.labels});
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
            siblings: nodes(false).map(|(_, node)| node).filter(|_| !self.apart).collect(),
            claims: self
                .volumes
                .iter()
                .filter(|(_, volume)| !self.apart || volume.datacenter == index)
                .map(claim)
                .collect(),
            certificates: self.secrets.contains_key("shop-agent-tls").then_some(certificates),
            superuser_secret_exists: self.secrets.contains_key(&model.superuser.secret),
            tasks: self
                .tasks
                .iter()
                .map(|(name, status)| parse(json!({"metadata": {"name": name}, "status": status})))
                .collect(),
            logins: [login(&model.superuser.secret, true)].into_iter().chain(users).collect(),
            ..Observed::default()
        }
    }

    fn node(&self, name: &str, pod: &Pod) -> Node {
        let Volume { order, course, .. } = &self.volumes[name];
        let order = order.clone();
        let phase = match (pod.progress, &order) {
            (Progress::Scheduled | Progress::CrashLoop, _) => Phase::Unknown,
            (_, None) => Phase::Empty,
            _ if *course == Course::Left => Phase::Left,
            _ if *course == Course::Parked => Phase::Parked,
            (Progress::AgentUp, _) => Phase::Starting,
            (_, Some(order)) if order.done => Phase::Serving,
            _ => Phase::Closed,
        };
        let node = (pod.progress == Progress::InRing).then(|| self.ring_seen_by(name));
        let (operations, parked, usage) =
            (pod.operations.clone(), phase == Phase::Parked, Usage { data: 1, free: 9 });
        let problem = parked.then(|| "Cassandra is held stopped, on request.".into());
        let state = State {
            phase,
            order,
            node,
            operations,
            parked,
            problem,
            usage,
            level: LEVEL,
            ..State::default()
        };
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
        let id = |number| format!("node-{number}");
        let member = |(number, (pod, datacenter)): (&u16, &(String, usize))| {
            let member = agent::Member {
                address: pod.clone(),
                datacenter: self.datacenters[*datacenter].model.name.clone(),
                up: self.is_up(*number, pod),
                normal: self.volumes.get(pod).is_none_or(|volume| volume.course != Course::Leaving),
            };
            (id(*number), member)
        };
        let simple = [("replication_factor".into(), 1)].into();
        let system =
            ("system_auth".into(), if self.factors.is_empty() { simple } else { self.factors.clone() });
        let users = (!self.user_factors.is_empty()).then(|| ("shop".into(), self.user_factors.clone()));
        let volume = &self.volumes[name];
        agent::Node {
            host_id: id(volume.number),
            release_version: volume.release.clone(),
            mode: if volume.course == Course::Leaving { "LEAVING" } else { "NORMAL" }.into(),
            members: self.ring.iter().map(member).collect(),
            keyspaces: [system].into_iter().chain(users).collect(),
            ..agent::Node::default()
        }
    }
}

fn live_set(set: &Object) -> ballast_control::live::StatefulSet {
    let mut live = set.body.clone();
    live["metadata"]["uid"] = json!(set.name());
    live["metadata"]["annotations"][ballast_control::DIGEST_ANNOTATION] = json!("ours");
    live["status"]["updateRevision"] = json!(digest(&live["spec"]["template"]));
    parse(live)
}
