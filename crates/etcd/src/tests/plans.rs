//! The steps that each change takes.

use ballast_control::{Action, directive::Leave, kind};
use insta::assert_snapshot;
use jiff::SignedDuration;
use serde_json::json;

use super::{APIS, Api, world::World};
use crate::{
    applied::{Applied, Phase},
    model::review_edit,
};

#[test]
fn an_edit_restarts_one_pod_at_a_time_and_the_leader_last() {
    let mut world = World::running(Api::V1alpha1, &json!({}));
    assert_eq!(world.edit(&Api::V1alpha1.snapshot_count(5)), []);
    world.unlinked = vec!["store-1".into(), "store-2".into()];
    assert_eq!(world.settle(), "delete Pod store-1\ndelete Pod store-2");
    assert!(world.status().contains("have found each other"), "{}", world.status());
    world.unlinked.clear();
    assert_eq!(world.settle(), "call MoveLeader { to: \"store-1\", id: 1002 }\ndelete Pod store-0");
}

#[test]
fn a_held_edit_reaches_no_pod_not_even_an_evicted_one() {
    for api in APIS {
        let mut world = World::running(api, &json!({}));
        world.directives.leave = Leave::None;
        world.edit(&api.snapshot_count(5));
        world.lose_pod(&world.names()[0]);
        assert_eq!(world.settle(), "");
        let edited = |world: &World| {
            world.pods.values().filter(|pod| pod.body.to_string().contains("count=5")).count()
        };
        assert!(
            edited(&world) == 0
                && world.status().starts_with("Ready=True")
                && world.plan().restart.unwrap().held
        );
        world.directives.leave = Leave::All;
        world.settle();
        assert!(edited(&world) == 3 && world.plan().restart.is_none());
    }
}

#[test]
fn a_stranded_member_leaves_before_its_claim_after_a_while_or_on_request() {
    for (api, is_asked) in APIS.into_iter().flat_map(|api| [(api, true), (api, false)]) {
        let mut world = World::running(api, &json!({}));
        let name = world.names().remove(1);
        world.lose_node(&name);
        assert_eq!(world.settle(), "");
        assert!(world.status().starts_with("Ready=False"));
        if is_asked {
            world.directives.replace = Some(name);
        } else {
            world.now += SignedDuration::from_mins(10);
        }
        let steps = world.settle();
        assert!(
            steps.starts_with("call Remove") && steps.contains("abandon Pod") && world.is_whole(),
            "{steps}"
        );
        assert_eq!(world.members.len(), 3);
    }
}

#[test]
fn without_a_quorum_no_stranded_member_is_given_up() {
    let mut world = World::running(Api::V1alpha1, &json!({}));
    for name in ["store-0", "store-1"] {
        world.lose_node(name);
    }
    world.settle();
    (world.now, world.directives.replace) =
        (world.now + SignedDuration::from_hours(24), Some("store-0".into()));
    assert!(world.status().contains("there is no quorum to refill it"));
    assert_eq!(world.settle(), "");
}

#[test]
fn a_pod_that_has_ended_or_lost_its_member_object_comes_back_on_its_volume() {
    let mut world = World::running(Api::V1alpha2, &json!({}));
    let (volumes, names) = (world.volumes.clone(), world.names());
    world.member_objects.remove(&names[0]);
    world.lose_pod(&names[0]);
    world.settle();
    world.lose_node(&names[1]);
    world.pods.get_mut(&names[1]).unwrap().body["status"] = json!({"phase": "Succeeded"});
    world.settle();
    assert!(world.is_whole() && world.volumes == volumes);
}

#[test]
fn the_budget_keeps_the_quorum_of_the_larger_size_and_blocks_no_drain_for_ever() {
    let needed = |world: &World| {
        let budget = world.plan().steps.into_iter().find_map(|step| match step.action {
            Action::Apply(object) if object.kind == kind::DISRUPTION_BUDGET => Some(object),
            _ => None,
        });
        budget.unwrap().body["spec"]["minAvailable"].as_u64().unwrap()
    };
    for api in APIS {
        assert_eq!(
            [1, 2, 3, 5].map(|size| needed(&World::running(api, &json!({"replicas": size})))),
            [0, 1, 2, 3]
        );
        let mut world = World::running(api, &json!({"replicas": 5}));
        world.edit(&json!({"replicas": 3}));
        assert_eq!(needed(&world), 3);
        world.settle();
        world.lose_volume(&world.names()[0]);
        assert_eq!(needed(&world), 3, "a learner may be ready, and has no vote");
    }
}

#[test]
fn an_upgrade_starts_from_a_late_enough_patch_and_can_be_reverted_only_while_members_differ() {
    let refusal = |oldest: &str, from: &str, to: &str| {
        let [before, after] = [from, to]
            .map(|version| super::resolve(Api::V1alpha2, "", &json!({"version": version})).model.unwrap());
        let applied = Applied { phase: Phase::Running, oldest: Some(oldest.into()), ..Applied::default() };
        review_edit(&before, &after, &applied).pop().map_or_default(|finding| finding.fix)
    };
    assert_eq!(refusal("3.5.21", "3.5.32", "3.6.17"), "Go to the latest 3.5 first.");
    assert_eq!(refusal("3.5.32", "3.6.17", "3.7.4"), "Go to 3.6 first.");
    assert!(refusal("3.6.17", "3.6.17", "3.5.32").starts_with("Put it back."));
    assert_eq!(
        [
            refusal("3.5.32", "3.5.32", "3.6.17"),
            refusal("3.5.32", "3.6.17", "3.5.32"),
            refusal("3.5.21", "3.5.21", "3.5.12")
        ],
        ["", "", ""]
    );
}

#[test]
fn members_join_as_learners_and_leave_before_their_claims() {
    let mut world = World::running(Api::V1alpha1, &json!({}));
    let steps = [5, 1].map(|size| {
        assert_eq!(world.edit(&json!({"replicas": size})), []);
        format!("== {size}\n{}\n{}", world.settle(), world.status())
    });
    assert_snapshot!(steps.concat());
}

#[test]
fn a_member_that_lost_its_data_gets_a_new_identity() {
    let mut world = World::running(Api::V1alpha1, &Api::V1alpha1.ephemeral());
    world.lose_pod("store-1");
    assert_snapshot!(world.settle());
}

#[test]
fn after_the_loss_of_a_quorum_nothing_is_founded_or_removed() {
    for (api, lost) in APIS.into_iter().flat_map(|api| [(api, 2), (api, 3)]) {
        let mut world = World::running(api, &api.ephemeral());
        world.names().iter().take(lost).for_each(|name| world.lose_pod(name));
        assert_eq!(world.settle(), "");
        assert!(
            world.status().contains("Error QuorumLost spec.storage") && !world.has_quorum(),
            "{}",
            world.status()
        );
    }
}

#[test]
fn claims_are_found_again_with_or_without_the_record() {
    for (api, has_record) in APIS.into_iter().flat_map(|api| [(api, true), (api, false)]) {
        let mut world = World::running(api, &json!({}));
        let volumes = world.volumes.clone();
        world.apply_again();
        if !has_record {
            world.applied = Applied::default();
        }
        assert_eq!(world.settle(), "");
        assert!(world.status().starts_with("Ready=True") && world.volumes == volumes, "{}", world.status());
    }
}

#[test]
fn no_replicas_is_a_pause() {
    for api in APIS {
        let mut world = World::running(api, &json!({}));
        let volumes = world.volumes.clone();
        for size in [0, 3] {
            assert_eq!(world.edit(&json!({"replicas": size})), []);
            world.settle();
            assert_eq!((world.pods.len(), &world.volumes), (size, &volumes));
        }
        assert!(world.is_whole());
    }
}

#[test]
fn edits_that_would_risk_data_are_refused() {
    let claim = |spec| json!({"storage": {"volumeClaimTemplate": {"spec": spec}}});
    let image = |image| json!({"podTemplate": {"spec": {"containers": [{"name": "etcd", "image": image}]}}});
    let small = json!({"replicas": 2, "storage": {"emptyDir": {}}});
    for (spec, edit, code) in [
        (json!({}), Api::V1alpha1.ephemeral(), "Immutable"),
        (json!({}), claim(json!({"storageClassName": "other"})), "Immutable"),
        (json!({}), claim(json!({"resources": {"requests": {"storage": "1Gi"}}})), "StorageShrinks"),
        (json!({}), json!({"headlessServiceTemplate": {"metadata": {"name": "other"}}}), "Immutable"),
        (json!({}), json!({"security": {"tls": {"serverSecret": "tls"}}}), "Immutable"),
        (json!({}), image("etcd:v3.6.0"), "UpgradeRefused"),
        (json!({}), image("etcd:latest"), "UpgradeRefused"),
        (small.clone(), json!({"replicas": 0}), "WouldLoseData"),
        (small, Api::V1alpha1.snapshot_count(5), "WouldLoseData"),
    ] {
        let refusals = World::running(Api::V1alpha1, &spec).edit(&edit);
        assert_eq!(refusals.iter().map(|finding| &finding.code).collect::<Vec<_>>(), [code], "{edit}");
    }
}
