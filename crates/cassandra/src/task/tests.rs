//! Tasks against nodes that do as they are told, or fail.

use std::collections::BTreeMap;

use ballast_agent::cassandra::protocol::{self as agent, Chore, Grace, LEVEL, Outcome, Phase, State};
use ballast_cassandra_api::CassandraTask;
use ballast_control::{Driver, ObjectRef, Plan, Settings, Subject, directive::Directives, merge};
use insta::assert_snapshot;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Applied, KIND, Listed, Observed, Start, Task};
use crate::{
    backup::site::{Member, Site},
    datacenter::observe::Node,
    names::{Names, data_claim},
    target::Ring,
};

const PODS: [&str; 3] = ["r1-0", "r1-1", "r2-0"];

fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn reference() -> ObjectRef {
    ObjectRef { kind: KIND, namespace: "db".into(), name: "own".into(), uid: "own".into() }
}

fn manifest(command: &str, arguments: &Value, mut spec: Value) -> Value {
    spec["datacenter"] = json!({"name": "east"});
    spec["jobs"] = json!([{"name": "job", "command": command, "args": arguments}]);
    let metadata =
        json!({"name": "own", "uid": "own", "namespace": "db", "creationTimestamp": "2027-01-01T00:00:00Z"});
    json!({"apiVersion": KIND.api_version, "kind": KIND.name, "metadata": metadata, "spec": spec})
}

#[derive(Default)]
struct Run {
    manifest: Value,
    applied: Applied,
    now: Timestamp,
    operations: BTreeMap<String, BTreeMap<String, Outcome>>,
    /// The pod on which every operation fails, and the one that is down.
    failing: &'static str,
    down: &'static str,
    /// By pod, where it differs from what the pod had at first.
    metadata: Value,
    others: Vec<Listed>,
    calls: Vec<Start>,
}

impl Run {
    fn new(command: &str, arguments: &Value, spec: Value) -> Self {
        Self { manifest: manifest(command, arguments, spec), ..Self::default() }
    }

    fn node(&self, pod: &str) -> Node {
        let member = |pod: &str| {
            (pod.into(), agent::Member { up: pod != self.down, normal: true, ..agent::Member::default() })
        };
        let keyspaces = [
            ("logs", 3, 3600),
            ("scratch", 1, 60),
            ("shop", 3, 0),
            ("system_auth", 3, 7_776_000),
            ("system_traces", 3, 0),
        ];
        let view = agent::Node {
            host_id: pod.into(),
            members: PODS.map(member).into(),
            keyspaces: keyspaces
                .map(|(name, factor, _)| (name.into(), [("east".into(), factor)].into()))
                .into(),
            grace: keyspaces
                .map(|(name, _, seconds)| (name.into(), Grace { table: "t".into(), seconds }))
                .into(),
            ..agent::Node::default()
        };
        let operations = self.operations.get(pod).cloned().unwrap_or_default();
        let state =
            State { phase: Phase::Serving, level: LEVEL, node: Some(view), operations, ..State::default() };
        let mut live = json!({"metadata": {"name": pod, "uid": pod}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        merge::overlay(&mut live["metadata"], self.metadata.get(pod).unwrap_or(&json!({})));
        Node {
            pod: parse(live),
            answer: (pod != self.down).then_some(state).ok_or(String::new()),
            client: None,
        }
    }

    fn observe(&self) -> Observed {
        let site = Site {
            reference: reference(),
            names: Names::new("shop", "east"),
            datacenter: "east".into(),
            version: "4.1.10".into(),
            has_siblings: false,
            paused: false,
            initialized: true,
            restarting: false,
            members: PODS.map(|pod| (pod.into(), Member { host_id: None, rack: pod[..2].into() })).into(),
            pods: Vec::new(),
            certificates: None,
            destination: Err(String::new()),
        };
        let ring = Ring { site, nodes: PODS.map(|pod| (pod.into(), self.node(pod))).into() };
        let tasks = [parse(self.manifest.clone())].into_iter().chain(self.others.clone()).collect();
        let claims = PODS.map(|pod| parse(json!({"metadata": {"name": data_claim(pod), "uid": pod}})));
        Observed { ring: Ok(ring), tasks, claims: claims.into() }
    }

    /// The record is written, and the calls are the caller's to make or lose.
    fn plan(&mut self) -> Plan<Applied, Start> {
        let resource: &CassandraTask = &parse(self.manifest.clone());
        let model = &Task::resolve(resource, &Settings::default()).model.unwrap();
        let (reference, directives, now) = (&reference(), &Directives::default(), self.now);
        let subject =
            Subject { reference, resource, model, before: None, applied: &self.applied, directives, now };
        let observed = self.manifest["status"]["completionTime"].is_null().then(|| self.observe());
        let plan = Task::plan(&subject, &observed);
        self.applied = plan.applied.clone();
        self.manifest["status"] = plan.status.clone();
        self.manifest["status"]["conditions"] = json!(plan.conditions);
        self.manifest["status"]["findings"] = json!(plan.findings);
        self.now += SignedDuration::from_secs(10);
        plan
    }

    /// The pods that were called in each pass that called any, and the last pass.
    fn settle(&mut self) -> (Vec<String>, String) {
        let mut batches = Vec::new();
        for _ in 0..80 {
            let plan = self.plan();
            for Start { pod, id, chore } in plan.calls() {
                let outcome = if pod == self.failing {
                    Outcome::Failed { reason: "Disk error.".into() }
                } else {
                    Outcome::Done
                };
                self.operations.entry(pod.clone()).or_default().insert(id.clone(), outcome);
                self.calls.push(Start { pod: pod.clone(), id: id.clone(), chore: chore.clone() });
            }
            batches.push(plan.calls().map(|call| call.pod.as_str()).collect::<Vec<_>>().join(" "));
        }
        batches.retain(|batch| !batch.is_empty());
        (batches, self.plan().to_string())
    }
}

#[test]
fn a_command_runs_rack_by_rack_and_never_again() {
    let mut run = Run::new("flush", &json!({}), json!({"maxConcurrentPods": 5}));
    let (batches, end) = run.settle();
    assert_eq!(batches, ["r1-0 r1-1", "r2-0"]);
    assert!(end.contains("Complete=True") && run.manifest["status"]["succeeded"] == 3, "{end}");
    run.now += SignedDuration::from_hours(24);
    assert!(run.plan().to_string().contains("delete CassandraTask own"));
}

#[test]
fn a_pod_that_keeps_failing_fails_the_task_by_name() {
    let mut run = Run { failing: "r1-1", ..Run::new("compact", &json!({}), json!({"retries": 2})) };
    let (batches, end) = run.settle();
    assert_eq!(batches, ["r1-0", "r1-1", "r1-1", "r1-1", "r2-0"]);
    assert!(end.contains("Failed=True") && end.contains("1 of 3 pods. On r1-1: Disk error."), "{end}");
    assert_eq!(run.manifest["status"]["podStatuses"]["r1-1"]["retries"], 2);
}

#[test]
fn a_call_that_was_lost_is_made_again_under_the_same_id() {
    let mut run = Run::new("cleanup", &json!({}), json!({}));
    let [first, second] = [(); 2].map(|()| run.plan().calls().next().unwrap().id.clone());
    assert_eq!(first, second);
}

#[test]
fn a_repair_takes_the_nearest_deadline_first_and_waits_for_every_node() {
    let mut run = Run { down: "r2-0", ..Run::new("repair", &json!({"segments": 2}), json!({})) };
    let (batches, waiting) = run.settle();
    assert!(batches.is_empty() && waiting.contains("Pod r2-0 has to serve first"), "{waiting}");
    run.down = "";
    assert!(run.settle().1.contains("Complete=True"));
    let segment = |call: &Start| match &call.chore {
        Chore::Repair(work) => format!("{} {}/{}", work.keyspace, work.segment, work.segments),
        other => panic!("{other:?}"),
    };
    let each = ["logs 0/2", "logs 1/2", "system_auth 0/1", "shop 0/2", "shop 1/2"];
    assert_eq!(run.calls.iter().map(segment).collect::<Vec<_>>(), each.repeat(3));
}

#[test]
fn a_paused_task_starts_nothing_and_goes_on_where_it_was() {
    let mut run = Run::new("flush", &json!({}), json!({}));
    let first = run.plan().calls().next().unwrap().id.clone();
    run.operations.insert(PODS[0].into(), [(first, Outcome::Done)].into());
    run.manifest["metadata"]["annotations"] = json!({"ballast.dev/paused": "true"});
    assert_eq!(run.settle().0.first(), None);
    run.manifest["metadata"]["annotations"] = json!({});
    assert_eq!(run.settle().0, PODS[1..]);
}

#[test]
fn an_older_task_goes_first_unless_both_allow_company_or_it_is_a_repair() {
    for (command, policy, waits) in
        [("flush", "Forbid", true), ("flush", "Allow", false), ("repair", "Forbid", false)]
    {
        let mut other = manifest(command, &json!({}), json!({"concurrencyPolicy": policy}));
        other["metadata"] =
            json!({"name": "older", "namespace": "db", "creationTimestamp": "2026-01-01T00:00:00Z"});
        let mut run = Run::new("flush", &json!({}), json!({"concurrencyPolicy": "Allow"}));
        run.others.push(parse(other));
        assert_eq!(
            run.plan().to_string().contains("Task older has to end first"),
            waits,
            "{command} {policy}"
        );
    }
}

#[test]
fn a_restart_ends_only_when_another_pod_serves() {
    let mut run = Run::new("restart", &json!({"pod_name": "r1-1"}), json!({}));
    assert!(run.plan().to_string().contains("patch Pod r1-1"));
    let asked = json!({"annotations": {"ballast.dev/restart-pod": "1"}});
    for (metadata, down, ends) in
        [(asked, "", false), (json!({"uid": "new"}), "r1-1", false), (json!({"uid": "new"}), "", true)]
    {
        (run.metadata, run.down) = (json!({"r1-1": metadata}), down);
        let plan = run.plan();
        assert_eq!((plan.steps.len(), plan.to_string().contains("Complete=True")), (0, ends));
    }
}

#[test]
fn a_node_with_the_only_copy_of_a_keyspace_is_not_replaced() {
    let mut run = Run::new("replacenode", &json!({"rack": "r1"}), json!({}));
    let end = run.settle().1;
    assert!(end.contains("only copy of part of keyspace scratch"), "{end}");
    assert_eq!(run.manifest["status"]["podStatuses"]["r1-1"]["status"], "WAITING");
}

#[test]
fn what_a_task_cannot_do_is_named() {
    let cases = [
        ("clean", json!({})),
        ("flush", json!({"tables": ["shop.orders"], "split_output": true})),
        ("replacenode", json!({})),
        ("move", json!({"new_tokens": {"r1-0": "ten"}})),
        ("compact", json!({"keyspace_name": "shop", "start_token": "1"})),
        ("repair", json!({"segments": 0, "intensity": 101})),
    ];
    let findings = cases.iter().flat_map(|(command, arguments)| {
        Task::resolve(&parse(manifest(command, arguments, json!({}))), &Settings::default()).findings
    });
    assert_snapshot!(findings.map(|finding| finding.to_string()).collect::<Vec<_>>().join("\n"));
}
