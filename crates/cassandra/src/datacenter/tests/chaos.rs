//! Whatever happens on the way, there is one ring in the end, and no step on the way was unsafe.

use std::collections::BTreeSet;

use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::json;

use super::{
    plans::{one_rack, serving},
    world::World,
};
use crate::datacenter::applied::Applied;

#[derive(Clone, Copy, Debug)]
enum Event {
    /// Takes a few steps of a datacenter's plan, or starts its next pass. Plans grow old between the two.
    Operator(usize, usize),
    Kubernetes(usize),
    OperatorDies,
    RecordLost(usize),
    PodReplaced(usize),
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        24 => (0..2_usize, 1..12_usize).prop_map(|(datacenter, steps)| Event::Operator(datacenter, steps)),
        20 => (0..8_usize).prop_map(Event::Kubernetes),
        3 => Just(Event::OperatorDies),
        1 => (0..2_usize).prop_map(Event::RecordLost),
        1 => (0..8_usize).prop_map(Event::PodReplaced),
    ]
}

fn happen(world: &mut World, event: Event) {
    let (pods, datacenters) = (world.wanted_pods(), world.datacenters.len());
    let pod = |index: usize| pods.get(index % pods.len().max(1));
    match event {
        Event::Operator(index, steps) => {
            if world.datacenters[index % datacenters].steps.is_empty() {
                world.start_pass(index % datacenters);
            }
            (0..steps).for_each(|_| _ = world.take_step(index % datacenters));
        }
        Event::Kubernetes(index) => pod(index).into_iter().for_each(|pod| world.advance(pod)),
        Event::OperatorDies => world.datacenters.iter_mut().for_each(|datacenter| datacenter.steps.clear()),
        Event::RecordLost(index) => world.datacenters[index % datacenters].applied = Applied::default(),
        Event::PodReplaced(index) => drop(pod(index).and_then(|pod| world.pods.remove(pod))),
    }
}

proptest! {
    #![proptest_config(Config { cases: 96, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn one_ring_forms_under_crashes(sizes in vec(1..=4_usize, 1..=2), events in vec(event(), 0..300)) {
        let specs = sizes.iter().map(|size| json!({"size": size, "racks": [{"name": "r1"}]}));
        let mut world = World::with(&["east", "west"].into_iter().zip(specs).collect::<Vec<_>>());
        for event in events {
            happen(&mut world, event);
        }
        world.settle();

        for (index, size) in sizes.iter().enumerate() {
            let status = world.status(index);
            prop_assert!(status.contains("Healthy=True"), "{status}");
            prop_assert_eq!(world.factors[&world.datacenters[index].model.name] as usize, *size.min(&3));
        }
        let tokens: Vec<_> = world.volumes.values().flat_map(|volume| &volume.tokens).collect();
        prop_assert_eq!(tokens.iter().collect::<BTreeSet<_>>().len(), tokens.len());
        prop_assert_eq!(world.lock, None);
        prop_assert_eq!(world.settle(), "");
    }

    #[test]
    fn sizes_change_under_crashes_and_no_claim_with_data_goes(
        start in 1..=5_u32,
        edits in vec((1..=5_u32, vec(event(), 0..60)), 1..4),
    ) {
        let mut world = serving(&one_rack(start));
        for (size, events) in &edits {
            world.edit(&one_rack(*size));
            world.datacenters[0].steps.clear();
            // Without its record a datacenter takes a node that is to leave for a stray, and waits for the user.
            events.iter().filter(|event| !matches!(event, Event::RecordLost(_))).for_each(|event| happen(&mut world, *event));
        }
        world.settle();

        let (size, status) = (edits[edits.len() - 1].0, world.status(0));
        prop_assert!(status.contains("Healthy=True"), "{status}");
        prop_assert_eq!([world.ring.len(), world.pods.len()], [size as usize; 2]);
        prop_assert_eq!((world.factors["east"], world.lock), (size.min(3), None));
    }
}
