//! A cluster over two Kubernetes clusters, of which either can be out of reach.

use std::collections::{BTreeMap, BTreeSet};

use ballast_control::{Action, DIGEST_ANNOTATION, Driver, merge};
use ballast_core_api::Finding;
use serde_json::{Value, json};

use super::{Applied, Cluster, Model, Visit, model, pass};
use crate::{
    context, datacenter,
    names::{PEERS_ANNOTATION, REBUILD_ANNOTATION, RETIRE_ANNOTATION},
    place::Place,
};

/// Each datacenter is in the context of its own name.
#[derive(Default)]
struct Fleet {
    spec: Value,
    before: Option<Model>,
    applied: Applied,
    live: BTreeMap<String, Value>,
    unreachable: BTreeSet<&'static str>,
    /// Those are out of reach for want of a ClientConfig.
    is_unconfigured: bool,
}

fn spec(names: &[&str], reads: u32) -> Value {
    let entry = |name: &&str| json!({"metadata": {"name": name}, "k8sContext": name, "size": 1});
    let config = json!({"cassandraYaml": {"concurrent_reads": reads}});
    json!({"cassandra": {"datacenters": names.iter().map(entry).collect::<Value>(), "config": config}})
}

impl Fleet {
    fn serving() -> Self {
        let mut fleet = Self { spec: spec(&["east", "west"], 8), ..Self::default() };
        fleet.pass();
        fleet.serve("east", "10.0.0.1", &[]);
        fleet.serve("west", "10.1.0.1", &["Rebuilt"]);
        assert!(fleet.pass().contains("Ready=True"));
        fleet
    }

    fn edit(&mut self, spec: Value) -> String {
        let before = model(&std::mem::replace(&mut self.spec, spec));
        assert_eq!(Cluster::review_edit(&before, &model(&self.spec), &self.applied), []);
        self.before = Some(before);
        self.pass()
    }

    fn pass(&mut self) -> String {
        let code = if self.is_unconfigured { context::MISSING } else { context::UNREACHABLE };
        let visit = |name: &'static str| {
            let datacenters = self.live.get(name).map(|live| serde_json::from_value(live.clone()).unwrap());
            let visit = Visit { datacenters: datacenters.into_iter().collect(), ..Visit::default() };
            let fault = self.unreachable.contains(name).then(|| Finding::error(code, "spec", name, ""));
            (Place::new(Some(&name.into()), None, "db"), fault.map_or(Ok(visit), Err))
        };
        let plan =
            pass(&self.spec, self.before.take().as_ref(), &self.applied, ["east", "west"].map(visit).into());
        for step in &plan.steps {
            match &step.action {
                Action::Apply(object) if object.kind == datacenter::KIND => {
                    let (mut body, old) =
                        (object.body.clone(), self.live.remove(object.name()).unwrap_or_default());
                    let generation = old["metadata"]["generation"].as_u64().unwrap_or(0)
                        + u64::from(old["spec"] != body["spec"]);
                    let metadata =
                        json!({"generation": generation, "annotations": {DIGEST_ANNOTATION: "ours"}});
                    merge::overlay(&mut body, &json!({"metadata": metadata, "status": old["status"]}));
                    merge::drop_nulls(&mut body);
                    self.live.insert(object.name().into(), body);
                }
                Action::Patch(target, patch) => {
                    merge::overlay(self.live.get_mut(&target.name).unwrap(), patch);
                }
                Action::Delete(target) => drop(self.live.remove(&target.name)),
                _ => {}
            }
        }
        self.applied = plan.applied.clone();
        plan.to_string()
    }

    fn serve(&mut self, name: &str, seed: &str, also: &[&str]) {
        let live = self.live.get_mut(name).unwrap();
        let conditions: Value =
            ["Ready"].iter().chain(also).map(|kind| json!({"type": kind, "status": "True"})).collect();
        let generation = &live["metadata"]["generation"];
        live["status"] = json!({"observedGeneration": generation, "conditions": conditions, "nodeStatuses": {"pod": {}}, "seeds": [seed]});
        self.pass();
    }

    fn annotation(&self, name: &str, key: &str) -> Option<&str> {
        self.live[name]["metadata"]["annotations"][key].as_str()
    }

    fn reads(&self) -> [u64; 2] {
        ["east", "west"].map(|name| {
            self.live[name]["spec"]["config"]["cassandra-yaml"]["concurrent_reads"].as_u64().unwrap()
        })
    }
}

#[test]
fn the_first_founds_the_ring_and_the_next_joins_it_with_a_rebuild() {
    let mut fleet = Fleet { spec: spec(&["east", "west"], 8), ..Fleet::default() };
    fleet.pass();
    fleet.pass();
    assert_eq!((fleet.live.len(), fleet.annotation("east", PEERS_ANNOTATION)), (1, None));
    fleet.serve("east", "10.0.0.1", &[]);
    assert_eq!(fleet.annotation("west", PEERS_ANNOTATION), Some("10.0.0.1"));
    assert!(fleet.annotation("west", REBUILD_ANNOTATION).is_some());
    fleet.serve("west", "10.1.0.1", &["Rebuilt"]);
    assert_eq!(fleet.annotation("west", REBUILD_ANNOTATION), None);
    assert_eq!(fleet.annotation("east", PEERS_ANNOTATION), Some("10.1.0.1"));
}

#[test]
fn a_cluster_out_of_reach_stalls_only_its_own_datacenter() {
    let mut fleet =
        Fleet { spec: spec(&["east", "west"], 8), unreachable: ["east"].into(), ..Fleet::default() };
    assert!(fleet.pass().contains("ContextUnreachable"));
    assert_eq!(fleet.annotation("west", PEERS_ANNOTATION), None);

    let mut fleet = Fleet { unreachable: ["east"].into(), ..Fleet::serving() };
    fleet.edit(spec(&["east", "west"], 9));
    assert_eq!((fleet.reads(), fleet.annotation("west", PEERS_ANNOTATION)), ([8, 9], Some("10.0.0.1")));
    fleet.unreachable.clear();
    fleet.serve("west", "10.1.0.1", &[]);
    assert_eq!(fleet.reads(), [9, 9]);
}

#[test]
fn a_founder_that_was_lost_sight_of_is_not_given_a_rival() {
    let mut fleet = Fleet { spec: spec(&["east", "west"], 8), ..Fleet::default() };
    fleet.pass();
    fleet.unreachable.insert("east");
    fleet.pass();
    assert!(!fleet.live.contains_key("west"));
}

#[test]
fn a_founder_that_has_lost_everything_joins_the_other() {
    for forgets in [false, true] {
        let mut fleet = Fleet::serving();
        fleet.live.remove("east");
        fleet.applied = if forgets { Applied::default() } else { fleet.applied };
        fleet.pass();
        assert_eq!(fleet.annotation("east", PEERS_ANNOTATION), Some("10.1.0.1"));
        assert!(fleet.annotation("east", REBUILD_ANNOTATION).is_some());
    }
}

#[test]
fn a_ring_that_was_founded_blind_never_meets_the_earlier_one() {
    let mut fleet = Fleet { applied: Applied::default(), unreachable: ["west"].into(), ..Fleet::serving() };
    fleet.live.remove("east");
    fleet.pass();
    fleet.serve("east", "10.0.0.9", &[]);
    fleet.unreachable.clear();
    let before = fleet.live.clone();
    assert!(fleet.pass().contains("TwoRings") && fleet.live == before);

    fleet.live.remove("east");
    assert!(!fleet.pass().contains("TwoRings"));
    assert_eq!(fleet.annotation("east", PEERS_ANNOTATION), Some("10.1.0.1"));
    assert!(fleet.annotation("east", REBUILD_ANNOTATION).is_some());
}

#[test]
fn a_datacenter_that_comes_into_sight_empty_joins() {
    let mut fleet =
        Fleet { spec: spec(&["east", "west"], 8), unreachable: ["west"].into(), ..Fleet::default() };
    fleet.pass();
    fleet.serve("east", "10.0.0.1", &[]);
    fleet.unreachable.clear();
    fleet.pass();
    fleet.serve("west", "10.1.0.1", &["Rebuilt"]);
    assert!(fleet.pass().contains("Ready=True"));
}

#[test]
fn a_datacenter_that_never_got_into_the_ring_is_simply_deleted() {
    let mut fleet = Fleet { spec: spec(&["east", "west"], 8), ..Fleet::default() };
    fleet.pass();
    fleet.serve("east", "10.0.0.1", &[]);
    fleet.serve("west", "10.1.0.1", &[]);
    fleet.edit(spec(&["east"], 8));
    assert!(!fleet.live.contains_key("west"));
}

#[test]
fn a_kubernetes_cluster_is_given_up_with_its_client_config() {
    let mut fleet = Fleet { unreachable: ["west"].into(), ..Fleet::serving() };
    assert!(fleet.edit(spec(&["east"], 8)).contains("ContextUnreachable"));
    assert!(fleet.applied.places.contains_key("west"));
    fleet.is_unconfigured = true;
    fleet.pass();
    assert!(
        !fleet.applied.places.contains_key("west") && fleet.annotation("west", RETIRE_ANNOTATION).is_none()
    );
}

#[test]
fn an_edit_goes_no_further_than_the_datacenter_that_it_breaks() {
    let mut fleet = Fleet::serving();
    fleet.edit(spec(&["east", "west"], 9));
    fleet.live.get_mut("east").unwrap()["status"]["conditions"][0]["status"] = json!("False");
    fleet.pass();
    assert_eq!(fleet.reads(), [9, 8]);
    fleet.edit(spec(&["east", "west"], 10));
    assert_eq!(fleet.reads(), [10, 8]);
    fleet.serve("east", "10.0.0.1", &[]);
    assert_eq!(fleet.reads(), [10, 10]);
}

#[test]
fn a_removed_datacenter_is_deleted_only_once_its_nodes_have_left() {
    let mut fleet = Fleet::serving();
    assert!(fleet.edit(spec(&["east"], 8)).contains("Ready=False Decommissioning"));
    fleet.pass();
    assert_eq!(fleet.annotation("west", RETIRE_ANNOTATION), Some("true"));
    fleet.live.get_mut("west").unwrap()["status"]["conditions"] =
        json!([{"type": "Decommission", "status": "True", "reason": "Decommissioned"}]);
    fleet.pass();
    assert!(fleet.pass().contains("Ready=True") && !fleet.live.contains_key("west"));
}

#[test]
fn a_datacenter_with_nodes_keeps_its_place() {
    let (fleet, mut moved) = (Fleet::serving(), spec(&["east", "west"], 8));
    moved["cassandra"]["datacenters"][1]["k8sContext"] = json!("north");
    let refusal = Cluster::review_edit(&model(&fleet.spec), &model(&moved), &fleet.applied).remove(0);
    assert_eq!((&*refusal.code, &*refusal.field), ("Immutable", "spec.cassandra.datacenters[1].k8sContext"));
}
