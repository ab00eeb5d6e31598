//! The steps that each change takes.

use insta::assert_snapshot;
use serde_json::json;

use super::{APIS, Api, world::World};
use crate::applied::Applied;

#[test]
fn an_edit_restarts_one_pod_at_a_time_and_the_leader_last() {
    let mut world = World::running(Api::V1alpha1, &json!({}));
    assert_eq!(world.edit(&Api::V1alpha1.snapshot_count(5)), []);
    assert_eq!(world.settle(), "delete Pod store-1\ndelete Pod store-2\ndelete Pod store-0");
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
        (json!({}), image("etcd:v3.6.0"), "Immutable"),
        (json!({}), image("etcd:latest"), "Immutable"),
        (small.clone(), json!({"replicas": 0}), "WouldLoseData"),
        (small, Api::V1alpha1.snapshot_count(5), "WouldLoseData"),
    ] {
        let refusals = World::running(Api::V1alpha1, &spec).edit(&edit);
        assert_eq!(refusals.iter().map(|finding| &finding.code).collect::<Vec<_>>(), [code], "{edit}");
    }
}
