//! What the planner does, from start to rest.

use ballast_control::{
    Action, DIGEST_ANNOTATION, ObjectRef, Settings, Subject,
    directive::{Directives, Leave},
};
use insta::assert_snapshot;
use serde_json::{Value, json};

use super::world::{Progress, Volume, World};
use crate::datacenter::{KIND, applied::Applied, model, plan};

pub fn serving(spec: &Value) -> World {
    let mut world = World::with(&[("east", spec.clone())]);
    world.settle();
    world
}

pub fn one_rack(size: u32) -> Value {
    json!({"size": size, "racks": [{"name": "r1"}]})
}

pub fn story(world: &mut World) -> String {
    format!("{}\n--\n{}", world.settle(), world.status(0))
}

#[test]
fn a_new_ring_is_founded_at_once_and_opened_last() {
    assert_snapshot!(story(&mut World::with(&[("east", json!({}))])));
}

#[test]
fn a_held_edit_reaches_no_rack_and_leaves_the_datacenter_ready() {
    let mut world = serving(&one_rack(3));
    let sets = json!(world.sets);
    world.directives.leave = Leave::None;
    world.edit(
        &json!({"size": 3, "racks": [{"name": "r1"}], "config": {"cassandra-yaml": {"concurrent_reads": 8}}}),
    );
    assert_eq!((world.settle(), json!(world.sets)), (String::new(), sets));
    assert!(world.status(0).contains("Serving"), "{}", world.status(0));
    world.directives.leave = Leave::All;
    assert_eq!(world.settle().matches("delete Pod").count(), 3);
}

#[test]
fn later_nodes_and_datacenters_join_one_at_a_time() {
    let mut world = serving(&one_rack(1));
    world.edit(&one_rack(3));
    world.add("west", &one_rack(1));
    assert_snapshot!(story(&mut world));
}

#[test]
fn clients_wait_for_a_named_superuser_secret_and_not_for_a_users() {
    let mut world = serving(
        &json!({"superuserSecretName": "admin", "users": [{"secretName": "app", "superuser": false}]}),
    );
    let mut told = world.status(0);
    for (secret, version) in [("admin", 1), ("app", 1), ("admin", 2)] {
        world.secrets.insert(secret.into(), version);
        told = format!("{told}\n== {secret} {version}\n{}", story(&mut world));
    }
    assert_snapshot!(told);
}

#[test]
fn an_edit_restarts_one_pod_at_a_time_and_reaches_a_rack_only_in_its_turn() {
    let mut world = serving(&json!({}));
    world.edit(&json!({"serverImage": "newer"}));
    for _ in 0..40 {
        world.start_pass(0);
        while world.take_step(0) {}
        assert!(world.pods.values().filter(|pod| pod.progress == Progress::InRing).count() >= 2);
        let status = world.status(0);
        assert!(status.contains("Ready=True"), "{status}");
        world.wanted_pods().iter().for_each(|pod| world.advance(pod));
    }
    assert_snapshot!(story(&mut world));
}

#[test]
fn a_bad_edit_stops_at_one_pod_and_its_correction_mends_that_pod() {
    let mut world = serving(&json!({}));
    world.edit(&json!({"serverImage": "broken"}));
    let broken = story(&mut world);
    let images =
        world.sets.values().map(|(_, set)| &set.body["spec"]["template"]["spec"]["containers"][0]["image"]);
    assert_eq!(images.filter(|image| *image == "broken").count(), 1);
    world.edit(&json!({}));
    assert_snapshot!(format!("{broken}\n{}", story(&mut world)));
}

#[test]
fn a_new_agent_image_restarts_nothing() {
    let mut world = serving(&json!({}));
    world.datacenters[0].model.settings.agent_image = "ballast:next".into();
    assert_eq!(world.settle(), "");
}

#[test]
fn stopping_and_resuming_order_nothing() {
    let mut world = serving(&json!({}));
    world.edit(&json!({"stopped": true}));
    let stopped = story(&mut world);
    assert!(world.pods.is_empty());
    world.edit(&json!({}));
    world.start_pass(0);
    assert_snapshot!(format!("{stopped}\n{}{}", world.status(0), story(&mut world)));
}

#[test]
fn without_its_record_a_datacenter_neither_founds_again_nor_shrinks() {
    let mut world = serving(&one_rack(3));
    world.pods.clear();
    world.datacenters[0].applied = Applied::default();
    assert!(!world.settle().contains("Found"));

    world.datacenters.clear();
    world.add("east", &one_rack(2));
    assert_snapshot!(story(&mut world));
    assert_eq!(world.pods.len(), 3);
}

#[test]
fn no_ring_is_founded_beside_the_volumes_of_an_absent_datacenter() {
    let mut world = serving(&one_rack(1));
    world.edit(&json!({"size": 1, "racks": [{"name": "r1"}], "stopped": true}));
    world.add("west", &one_rack(1));
    assert_eq!(world.settle(), "");
    assert_snapshot!(world.status(1));
}

#[test]
fn a_storage_class_that_never_gave_a_volume_can_be_corrected() {
    let class = |name| json!({"storageConfig": {"cassandraDataVolumeClaimSpec": {"storageClassName": name}}});
    let mut world = World::with(&[("east", class("typo"))]);
    world.no_storage = true;
    world.settle();
    world.edit(&class("fast"));
    assert_snapshot!(world.settle());
    assert_eq!(world.volumes.len(), 3);
    assert!(world.volumes.values().all(|Volume { order, .. }| order.is_none()));
    let mut claims = world.sets.values().map(|(_, set)| &set.body["spec"]["volumeClaimTemplates"][0]);
    assert!(claims.all(|claim| claim["spec"]["storageClassName"] == "fast"));
}

#[test]
fn the_config_secret_is_waited_for_and_may_not_change_the_tokens() {
    let mut world = serving(&json!({}));
    world.edit(&json!({"configSecret": "settings"}));
    let with = |world: &World, config| {
        let mut observed = world.observe(0);
        observed.secret_config = Some(Ok(json!({"cassandra-yaml": config})));
        world.plan(0, &observed)
    };
    let refused = with(&world, json!({"num_tokens": 5}));
    assert_eq!((refused.steps.len(), refused.findings[0].code.as_str()), (0, "Immutable"));
    let accepted = with(&world, json!({"concurrent_reads": 7}));
    let first = accepted.applied.racks.values().next().unwrap();
    assert_eq!(first.shape.settings().unwrap().yaml["concurrent_reads"], 7);
}

#[test]
fn what_upstream_made_is_only_observed() {
    let world = serving(&json!({}));
    let mut observed = world.observe(0);
    observed.sets[0].metadata.annotations.remove(DIGEST_ANNOTATION);
    let plan = world.plan(0, &observed);
    assert!(plan.steps.is_empty() && plan.applied.observed_only);
    assert!(plan.to_string().contains("Ready=True Observed 3 of 3"), "{plan}");
}

#[test]
fn claims_go_with_the_resource_only_on_request() {
    let mut world = serving(&json!({}));
    world.add("west", &json!({}));
    world.settle();
    let deleted = |annotation: &str| {
        let annotations = json!({"cassandra.datastax.com/delete-pvc": annotation});
        let resource = &super::resource("east", &json!({"metadata": {"annotations": annotations}}));
        let model = &model::resolve(resource, &Settings::default()).model.unwrap();
        let reference =
            &ObjectRef { kind: KIND, namespace: "db".into(), name: "east".into(), uid: "east".into() };
        let (applied, now) = (&world.datacenters[0].applied, jiff::Timestamp::UNIX_EPOCH);
        let plan = plan::deletion(
            &Subject {
                reference,
                resource,
                model,
                before: None,
                applied,
                directives: &Directives::default(),
                now,
            },
            &world.observe(0),
        );
        let name = |action| if let Action::Delete(claim) = action { Some(claim.name) } else { None };
        plan.steps.into_iter().filter_map(|step| name(step.action)).collect::<Vec<_>>()
    };
    assert!(deleted("false").is_empty() && deleted("").is_empty());
    assert_eq!(deleted("true"), ["r1", "r2", "r3"].map(|rack| format!("server-data-shop-east-{rack}-sts-0")));
}
