//! Whatever happens on the way, one cluster of the right size serves in the end, and no step was unsafe.

use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use serde_json::json;

use super::{APIS, Api, world::World};
use crate::applied::{Applied, Member, Phase};

#[derive(Clone, Copy, Debug)]
enum Event {
    /// Takes a few steps of the plan, or starts the next pass. Plans grow old between the two.
    Operator(usize),
    Kubernetes(usize),
    OperatorDies,
    RecordLost,
    PodLost(usize),
    VolumeLost(usize),
    NodeLost(usize),
    Resize(usize),
    Edit(usize),
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        30 => (1..20_usize).prop_map(Event::Operator),
        40 => (0..60_usize).prop_map(Event::Kubernetes),
        4 => Just(Event::OperatorDies),
        1 => Just(Event::RecordLost),
        2 => (0..60_usize).prop_map(Event::PodLost),
        1 => (0..60_usize).prop_map(Event::VolumeLost),
        1 => (0..60_usize).prop_map(Event::NodeLost),
        1 => (3..=5_usize).prop_map(Event::Resize),
        1 => (1..100_usize).prop_map(Event::Edit),
    ]
}

fn happen(world: &mut World, api: Api, event: Event) {
    let names = world.names();
    let pod = |index: usize| names.get(index % names.len().max(1));
    // Nothing survives the loss of a quorum's data, so only one member at a time loses its own.
    let can_lose_data = world.is_whole() && world.members.len() > 2 && world.steps.is_empty();
    // A volume that the record does not vouch for is given up only on request.
    let is_vouched_for = world.applied.phase == Phase::Running
        && !world.applied.members.iter().any(|member| member.unverified);
    let has_dead_volume = world.pods.values().any(|pod| pod.stranded)
        || world.volumes.values().flatten().any(|id| world.members.iter().all(|member| member.id != *id));
    // Founders that lose their orders look like members that lost their data, so only one may.
    let has_its_order = |member: &Member| {
        let uid = world.pods.get(&member.name).and_then(|pod| pod.body["metadata"]["uid"].as_str());
        uid == member.ordered.as_deref()
    };
    let can_lose_pod = world.applied.phase == Phase::Running
        || (world.steps.is_empty() && world.applied.members.iter().all(has_its_order));
    match event {
        Event::Operator(steps) => {
            if world.steps.is_empty() {
                world.start_pass();
            }
            (0..steps).for_each(|_| _ = world.take_step());
        }
        Event::Kubernetes(index) => pod(index).into_iter().for_each(|name| world.advance(name)),
        Event::OperatorDies => world.steps.clear(),
        // Without the record, a founding that is half done looks like a cluster that lost its quorum.
        Event::RecordLost if world.applied.phase != Phase::Founding && !has_dead_volume => {
            (world.applied, world.steps) = (Applied::default(), [].into());
        }
        Event::PodLost(index) if can_lose_data || (can_lose_pod && world.model.storage.claim().is_some()) => {
            if let Some(name) = pod(index) {
                world.lose_pod(name);
            }
        }
        Event::VolumeLost(index) if can_lose_data => {
            if let Some(name) = pod(index) {
                world.lose_volume(name);
            }
        }
        Event::NodeLost(index) if can_lose_data && is_vouched_for => {
            if let Some(name) = pod(index).filter(|name| world.pods.contains_key(*name)) {
                world.lose_node(name);
            }
        }
        Event::Resize(size) => drop(world.edit(&json!({"replicas": size}))),
        Event::Edit(count) => drop(world.edit(&api.snapshot_count(count))),
        Event::RecordLost | Event::PodLost(_) | Event::VolumeLost(_) | Event::NodeLost(_) => {}
    }
}

proptest! {
    #![proptest_config(Config { cases: 96, rng_seed: RngSeed::Fixed(3), failure_persistence: None, max_shrink_iters: 4000, ..Config::default() })]

    #[test]
    fn one_cluster_serves_in_the_end(api in select(&APIS), ephemeral: bool, events in vec(event(), 0..300)) {
        let mut world = World::new(api, &if ephemeral { api.ephemeral() } else { json!({}) });
        for event in &events {
            happen(&mut world, api, *event);
        }
        world.settle();
        world.now += jiff::SignedDuration::from_hours(1);
        let steps = world.settle();

        let lost_record = events.iter().any(|event| matches!(event, Event::RecordLost));
        prop_assume!(!(lost_record && world.status().contains("Error LeftoverClaim")));
        prop_assert!(world.status().starts_with("Ready=True"), "{}{steps}\nafter {events:?}", world.status());
        prop_assert!(world.is_whole());
        prop_assert_eq!([world.members.len(), world.pods.len()], [world.model.size; 2]);
        prop_assert_eq!(world.settle(), "");
    }
}
