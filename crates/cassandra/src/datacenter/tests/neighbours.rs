//! Datacenters that join a ring which they cannot see, get their data, and leave it again.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{
    plans::{one_rack, serving},
    world::World,
};
use crate::names::{DECOMMISSION_ANNOTATION, PEERS_ANNOTATION, REBUILD_ANNOTATION, RETIRE_ANNOTATION};

const WEST: usize = 1;

fn annotate(world: &mut World, mut annotations: Value) {
    let seeds = world.pods.values().filter(|pod| pod.datacenter == 0).map(|pod| pod.address().to_string());
    annotations[PEERS_ANNOTATION] = json!(seeds.collect::<Vec<_>>().join(","));
    world.edit_at(WEST, &json!({"metadata": {"annotations": annotations}, "spec": one_rack(2)}));
}

/// East serves a keyspace, and west is told this in another namespace.
fn beside_east(annotations: Value) -> World {
    let mut world = serving(&one_rack(3));
    (world.apart, world.user_factors) = (true, [("east".into(), 3)].into());
    world.add("west", &one_rack(2));
    annotate(&mut world, annotations);
    world
}

fn rebuild(keyspaces: &Value) -> Value {
    json!({REBUILD_ANNOTATION: json!({"keyspaces": keyspaces}).to_string()})
}

fn end_tasks(world: &mut World, conditions: &Value) {
    let status = json!({"completionTime": "1970-01-01T00:00:00Z", "conditions": conditions});
    world.tasks.values_mut().for_each(|task| task.clone_from(&status));
}

#[test]
fn one_that_is_told_of_a_ring_never_founds_another() {
    let mut world = World::with(&[("west", one_rack(2))]);
    world.edit_manifest(&json!({"metadata": {"annotations": {PEERS_ANNOTATION: ""}}, "spec": one_rack(2)}));
    assert!(!world.settle().contains("Found"));
    assert!(world.status(0).contains("there is none to join"), "{}", world.status(0));
}

#[test]
fn a_new_one_is_ready_only_once_its_rebuild_has_succeeded() {
    let mut world = beside_east(rebuild(&json!({"shop": 2})));
    assert_snapshot!(format!("{}\n{}", world.settle(), world.status(WEST)));
    assert_eq!((world.factors["west"], world.user_factors["west"]), (2, 2));

    end_tasks(&mut world, &json!([{"type": "Failed", "status": "True"}]));
    world.settle();
    assert!(world.status(WEST).contains("NotRebuilt"), "{}", world.status(WEST));
    world.tasks.clear();
    assert!(world.settle().contains("west-rebuild"));
    end_tasks(&mut world, &json!([]));
    assert!(world.settle().contains("west-repair"));
    assert!(world.status(WEST).contains("Ready=True") && world.status(WEST).contains("Rebuilt=True"));
}

#[test]
fn a_rebuild_that_began_before_more_replicas_were_asked_for_does_not_count() {
    let mut world = beside_east(rebuild(&json!({"shop": 1})));
    world.settle();
    annotate(&mut world, rebuild(&json!({"shop": 2})));
    end_tasks(&mut world, &json!([]));
    assert!(world.settle().contains("west-rebuild"));
    assert!(world.status(WEST).contains("Ready=False"), "{}", world.status(WEST));
}

#[test]
fn no_keyspace_is_altered_by_an_unsound_wish() {
    for (keyspaces, cause) in [
        (json!({}), "how many replicas keyspace shop"),
        (json!({"shop": 3}), "3 replicas on 2 nodes"),
        (json!({"shop": 2, "shpo": 1}), "no keyspace shpo"),
    ] {
        let mut world = beside_east(rebuild(&keyspaces));
        assert!(!world.settle().contains("Alter"));
        assert!(world.status(WEST).contains(cause), "{}", world.status(WEST));
    }
}

#[test]
fn one_leaves_only_when_no_keyspace_needs_it_and_system_auth_drops_it_last() {
    let mut world = beside_east(json!({}));
    world.settle();
    world.user_factors.insert("west".into(), 2);
    annotate(&mut world, json!({RETIRE_ANNOTATION: "true"}));
    assert_eq!(world.settle(), "");
    assert!(world.status(WEST).contains("StillNeeded"), "{}", world.status(WEST));

    world.user_factors.remove("west");
    assert_snapshot!(format!("{}\n{}", world.settle(), world.status(WEST)));
    assert_eq!((world.volumes.len(), world.factors.keys().len()), (3, 1));
}

#[test]
fn a_datacenter_that_is_only_down_keeps_its_replicas() {
    let mut world = beside_east(json!({}));
    world.settle();
    world.pods.retain(|_, pod| pod.datacenter == 0);
    assert_eq!(world.plan(0, &world.observe(0)).calls().count(), 0);
}

#[test]
fn the_only_datacenter_is_deleted_without_leaving_its_ring() {
    let mut world = serving(&one_rack(2));
    let metadata = json!({
        "annotations": {DECOMMISSION_ANNOTATION: "true"},
        "deletionTimestamp": "1970-01-01T00:00:00Z",
        "finalizers": ["ballast.dev/decommission"],
    });
    world.edit_manifest(&json!({"metadata": metadata, "spec": one_rack(2)}));
    let plan = world.plan(0, &world.observe(0));
    assert!(plan.to_string().contains("remove finalizer") && plan.calls().count() == 0, "{plan}");
}
