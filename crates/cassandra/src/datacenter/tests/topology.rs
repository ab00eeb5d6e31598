//! Nodes that leave, are replaced, are held or take another release.

use ballast_agent::cassandra::protocol::Outcome;
use ballast_control::live::StateDetail;
use insta::assert_snapshot;
use jiff::SignedDuration;
use serde_json::json;

use super::{
    plans::{one_rack, serving, story},
    world::{Course, Progress, World},
};

const LAST: &str = "shop-east-r1-sts-2";

fn lose_volume(world: &mut World, pod: &str) {
    world.pods.remove(pod);
    world.volumes.remove(pod);
}

fn until_leaving(world: &mut World) {
    while world.volumes[LAST].course == Course::Staying {
        world.start_pass(0);
        while world.take_step(0) {}
    }
}

#[test]
fn nodes_leave_one_at_a_time_and_their_claims_go_last() {
    let mut world = serving(&one_rack(4));
    world.edit(&one_rack(2));
    assert_snapshot!(story(&mut world));
    assert_eq!((world.volumes.len(), world.factors["east"]), (2, 2));
}

#[test]
fn a_new_rack_joins_before_the_one_that_it_replaces_leaves() {
    let mut world = serving(&json!({}));
    world.edit(&json!({"racks": [{"name": "r1"}, {"name": "r2"}, {"name": "r4"}]}));
    assert_snapshot!(story(&mut world));
    assert!(!world.sets.contains_key("shop-east-r3-sts"));
}

#[test]
fn no_node_leaves_while_a_keyspace_needs_it_or_another_is_down() {
    let mut world = serving(&one_rack(3));
    world.user_factors = [("east".into(), 3)].into();
    world.edit(&one_rack(2));
    assert_eq!(world.settle(), "");
    assert!(world.status(0).contains("TooFewNodes"), "{}", world.status(0));

    world.user_factors = [("east".into(), 2)].into();
    world.pods.remove("shop-east-r1-sts-0");
    (0..3).for_each(|_| world.start_pass(0));
    assert!(world.datacenters[0].steps.iter().all(|step| !step.to_string().contains("Decommission")));
    assert!(world.settle().contains("Decommission"));
}

#[test]
fn no_node_leaves_for_which_the_others_have_no_room() {
    let mut world = serving(&one_rack(3));
    world.edit(&one_rack(2));
    let mut observed = world.observe(0);
    observed.nodes.get_mut(LAST).unwrap().answer.as_mut().unwrap().usage.data = 16;
    let plan = world.plan(0, &observed);
    assert_eq!((plan.findings[0].code.as_str(), plan.calls().count()), ("TooLittleRoom", 0));
}

#[test]
fn a_decommission_that_fails_keeps_the_claim_and_is_tried_again() {
    let mut world = serving(&one_rack(3));
    world.edit(&one_rack(2));
    until_leaving(&mut world);
    let failed = Outcome::Failed { reason: "Stream failed".into() };
    world.pods.get_mut(LAST).unwrap().operations.insert("decommission".into(), failed);
    world.start_pass(0);
    assert!(world.status(0).contains("Stream failed"), "{}", world.status(0));
    assert_eq!(world.plan(0, &world.observe(0)).calls().count(), 0);
    assert!(world.volumes.contains_key(LAST));
    world.now += SignedDuration::from_mins(1);
    assert!(world.settle().contains("Decommission"));
    assert_eq!(world.volumes.len(), 2);
}

#[test]
fn a_node_that_has_begun_to_leave_joins_anew_if_the_edit_is_reverted() {
    let mut world = serving(&one_rack(3));
    world.edit(&one_rack(2));
    until_leaving(&mut world);
    world.edit(&one_rack(3));
    assert_snapshot!(story(&mut world));
    assert_eq!((world.ring.len(), world.factors["east"]), (3, 3));
}

#[test]
fn an_empty_volume_is_refilled_and_then_repaired() {
    let mut world = serving(&one_rack(3));
    lose_volume(&mut world, LAST);
    assert_snapshot!(story(&mut world));
    assert_eq!(world.ring.len(), 3);
}

#[test]
fn an_empty_volume_stays_empty_where_a_range_may_have_no_other_replica() {
    for (factor, lost, why) in [(1, 1, "only copy"), (2, 2, "only copies")] {
        let mut world = serving(&one_rack(3));
        world.user_factors = [("east".into(), factor)].into();
        (0..lost).for_each(|number| lose_volume(&mut world, &format!("shop-east-r1-sts-{number}")));
        assert_eq!(world.settle(), "");
        let status = world.status(0);
        assert!(status.contains("VolumeLost") && status.contains(why), "{status}");
    }
}

#[test]
fn a_held_pod_stays_up_without_cassandra_and_nothing_else_stops_meanwhile() {
    let mut world = serving(&one_rack(3));
    let mut spec = one_rack(3);
    spec["serverImage"] = json!("newer");
    world.edit_manifest(&json!({"metadata": {"annotations": {"ballast.dev/hold": LAST}}, "spec": spec}));
    let held = story(&mut world);
    assert!(world.down().eq([LAST]));
    world.edit(&spec);
    assert_snapshot!(format!("{held}\n{}", story(&mut world)));
}

#[test]
fn an_upgrade_begins_with_snapshots_and_keeps_the_tokens() {
    let mut world = serving(&json!({"serverVersion": "3.11.17"}));
    let tokens = |world: &World| {
        let racks = world.datacenters[0].applied.racks.values();
        racks.map(|rack| crate::config::num_tokens(&rack.shape.settings().unwrap())).collect::<Vec<_>>()
    };
    let (before, mut told) = (tokens(&world), String::new());
    for version in ["4.1.10", "5.0.9"] {
        world.edit(&json!({"serverVersion": version}));
        told += &story(&mut world);
        assert!(world.volumes.values().all(|volume| volume.release == version));
        assert_eq!(tokens(&world), before);
    }
    assert_snapshot!(told);
}

#[test]
fn only_canaries_take_an_edit_until_that_is_turned_off() {
    let mut world = serving(&json!({"size": 6}));
    world.edit(&json!({"size": 6, "serverImage": "newer", "canaryUpgrade": true, "canaryUpgradeCount": 1}));
    assert_eq!(world.settle(), "delete Pod shop-east-r1-sts-1");
    assert!(world.status(0).contains("RequiresUpdate=True"), "{}", world.status(0));
    world.edit(&json!({"size": 6, "serverImage": "newer"}));
    assert_eq!(world.settle().matches("delete Pod").count(), 5);
}

#[test]
fn a_rack_restarts_at_once_only_where_it_holds_one_replica() {
    for (factor, most) in [(3, 2), (4, 1)] {
        let mut world = serving(&json!({"size": 6}));
        world.user_factors = [("east".into(), factor)].into();
        world.edit(&json!({"size": 6, "serverImage": "newer", "maxUnavailable": "100%"}));
        let down = (0..60).map(|_| {
            world.round();
            world.down().count()
        });
        assert_eq!(down.max(), Some(most));
    }
}

#[test]
fn two_lost_nodes_are_replaced_in_turn_if_a_copy_of_everything_remains() {
    let mut world = serving(&one_rack(3));
    world.user_factors = [("east".into(), 3)].into();
    lose_volume(&mut world, "shop-east-r1-sts-1");
    lose_volume(&mut world, LAST);
    assert_eq!(world.settle().matches("replaces: Some").count(), 2);
    assert!(world.status(0).contains("Ready=True"), "{}", world.status(0));
}

#[test]
fn a_pod_that_fails_at_another_nodes_address_is_made_anew() {
    let mut world = serving(&one_rack(3));
    for pod in ["shop-east-r1-sts-1", LAST] {
        world.pods.get_mut(pod).unwrap().progress = Progress::AgentUp;
    }
    let deletes = |has_failed: bool| {
        let (mut observed, taken) = (world.observe(0), world.pods[LAST].address().to_string());
        let state = observed.nodes.get_mut("shop-east-r1-sts-0").unwrap().answer.as_mut().unwrap();
        let mut members = state.node.as_mut().unwrap().members.values_mut();
        members.find(|member| member.address == "shop-east-r1-sts-1").unwrap().address = taken;
        let server = &mut observed.nodes.get_mut(LAST).unwrap().pod.status.container_statuses[0];
        server.last_state.terminated = has_failed.then(StateDetail::default);
        world.plan(0, &observed).to_string().contains(&format!("delete Pod {LAST}"))
    };
    assert!(deletes(true) && !deletes(false));
}
