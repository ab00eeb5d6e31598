mod places;

use std::collections::BTreeMap;

use ballast_cassandra_api::K8ssandraCluster;
use ballast_control::{
    DIGEST_ANNOTATION, Driver, ObjectRef, Plan, Settings, Subject, directive::Directives, merge::overlay,
    secret::Secret,
};
use ballast_core_api::Finding;
use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{
    Applied, Call, Cluster,
    model::Model,
    observe::{Observed, Visit},
};
use crate::place::Place;

fn resource(spec: &Value) -> K8ssandraCluster {
    let mut manifest = json!({
        "apiVersion": "k8ssandra.io/v1alpha1",
        "kind": "K8ssandraCluster",
        "metadata": {"name": "shop", "namespace": "db"},
        "spec": {"cassandra": {
            "serverVersion": "4.1.10",
            "storageConfig": {"cassandraDataVolumeClaimSpec": {"resources": {"requests": {"storage": "1Gi"}}}},
            "datacenters": [{"metadata": {"name": "east"}, "size": 3}],
        }},
    });
    overlay(&mut manifest["spec"], spec);
    serde_json::from_value(manifest).unwrap()
}

fn model(spec: &Value) -> Model {
    Cluster::resolve(&resource(spec), &Settings::default()).model.unwrap()
}

fn datacenters(entries: &Value) -> Value {
    json!({"cassandra": {"datacenters": entries}})
}

/// A pass over a cluster whose datacenter `east` has this metadata and status.
fn plan(spec: &Value, applied: &Applied, metadata: &Value, status: &Value) -> Plan<Applied, Call> {
    let mut live = json!({"metadata": {"name": "east", "generation": 2}, "status": status});
    overlay(&mut live["metadata"], metadata);
    let visit = Visit { datacenters: vec![serde_json::from_value(live).unwrap()], ..Visit::default() };
    pass(spec, None, applied, [(Place::new(None, None, "db"), Ok(visit))].into())
}

fn pass(
    spec: &Value,
    before: Option<&Model>,
    applied: &Applied,
    places: BTreeMap<Place, Result<Visit, Finding>>,
) -> Plan<Applied, Call> {
    let superuser = Secret::of_manifest(&json!({"metadata": {"name": "shop-superuser"}}));
    let observed = Observed { places, shared: vec![superuser], backups: None };
    let reference =
        &ObjectRef { kind: Cluster::KIND, namespace: "db".into(), name: "shop".into(), uid: "1".into() };
    let (resource, model, now) = (&resource(spec), &model(spec), jiff::Timestamp::UNIX_EPOCH);
    Cluster::plan(
        &Subject { reference, resource, model, before, applied, directives: &Directives::default(), now },
        &observed,
    )
}

fn ours() -> Value {
    json!({"annotations": {DIGEST_ANNOTATION: "ours"}})
}

fn ready(generation: u32) -> Value {
    json!({"observedGeneration": generation, "conditions": [{"type": "Ready", "status": "True"}], "nodeStatuses": {"pod": {}}})
}

#[test]
fn a_cluster_from_before_backups_keeps_its_pods() {
    let medusa = json!({"medusa": {"storageProperties": {"storageProvider": "s3", "bucketName": "store"}}});
    let earlier = plan(&json!({}), &Applied::default(), &ours(), &ready(2)).applied;
    assert_eq!(plan(&medusa, &earlier, &ours(), &ready(2)).applied, earlier);
    assert_ne!(plan(&medusa, &Applied::default(), &ours(), &ready(2)).applied, earlier);
}

#[test]
fn a_cluster_becomes_its_datacenters() {
    let model = model(&json!({"cassandra": {
        "clusterName": "The Shop",
        "superuserSecretRef": {"name": ""},
        "softPodAntiAffinity": true,
        "metadata": {"commonLabels": {"team": "a"}, "services": {"allPodsService": {"annotations": {"scrape": "yes"}}}},
        "racks": [{"name": "r1"}],
        "initContainers": [{"name": "server-config-init", "resources": {"limits": {"cpu": 1}}}],
        "datacenters": [{
            "metadata": {"name": "east", "pods": {"labels": {"tier": "db"}}},
            "datacenterName": "Far East",
            "size": 2,
            "serverVersion": "5.0.9",
            "racks": [{"name": "r2"}],
            "perNodeConfigMapRef": {"name": "tokens"},
            "extraVolumes": {"pvcs": [{"name": "logs", "mountPath": "/logs", "pvcSpec": {"resources": {"requests": {"storage": "1Gi"}}}}]},
        }],
    }}));
    let mut objects = Cluster::objects(&model, &Applied::default());
    let config = objects[0].body["spec"].as_object_mut().unwrap().remove("config").unwrap();
    assert_eq!(config["cassandra-yaml"]["authenticator"], "PasswordAuthenticator");
    assert_snapshot!(serde_saphyr::to_string(&objects).unwrap());
}

#[test]
fn findings_name_the_field_where_the_user_wrote_it() {
    let east = json!({"metadata": {"name": "east"}, "size": 1});
    let stores = json!({"keystoreSecretRef": {"name": "a"}, "truststoreSecretRef": {"name": "b"}});
    let encrypted = json!({"cassandraYaml": {"client_encryption_options": {"enabled": true}}});
    let specs = [
        datacenters(&json!([])),
        datacenters(&json!([east, east])),
        datacenters(&json!([{"metadata": {"name": "East_1"}, "size": 1}])),
        datacenters(
            &json!([{"metadata": {"name": "east", "namespace": "other"}, "k8sContext": "eu", "size": 1}]),
        ),
        datacenters(
            &json!([east, {"metadata": {"name": "west"}, "size": 1, "racks": [{"name": "r1"}, {"name": "r2"}]}]),
        ),
        json!({"cassandra": {"serverType": "hcd"}}),
        json!({"cassandra": {"containers": [{"name": "cassandra", "args": ["-R"]}], "mgmtAPIHeap": "64Mi"}}),
        json!({"cassandra": {"config": encrypted, "clientEncryptionStores": stores, "serverEncryptionStores": stores}}),
        json!({"stargate": {"size": 1}, "cassandra": {"telemetry": {"mcac": {"enabled": true}}}}),
        json!({"reaper": {}, "medusa": {"medusaConfigurationRef": {"name": "a", "namespace": "other"}}}),
    ];
    let row = |spec: &Value| {
        let findings = Cluster::resolve(&resource(spec), &Settings::default()).findings;
        let lines = findings.iter().map(|found| format!("  {:?} {} {found}", found.severity, found.code));
        [spec.to_string()].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
    };
    assert_snapshot!(specs.iter().map(row).collect::<Vec<_>>().join("\n"));
}

#[test]
fn ready_follows_the_datacenters_present_spec_and_passes_on_its_errors() {
    let spec = json!({});
    let first = plan(&spec, &Applied::default(), &ours(), &ready(2));
    let mut refusing = ready(2);
    refusing["findings"] =
        json!([{"code": "No", "severity": "Error", "field": "spec.size", "cause": "No.", "fix": "Do."}]);
    let later = [ready(1), ready(2), refusing]
        .map(|status| plan(&spec, &first.applied, &ours(), &status).to_string());
    assert_snapshot!(format!("{first}\n{}", later.join("\n")));
}

#[test]
fn a_datacenter_with_nodes_is_never_renamed() {
    let renamed = datacenters(&json!([{"metadata": {"name": "west"}, "size": 3}]));
    let started = plan(&json!({}), &Applied::default(), &ours(), &ready(2)).applied;
    assert_eq!(Cluster::review_edit(&model(&json!({})), &model(&renamed), &started)[0].code, "WouldLoseData");
    assert_eq!(Cluster::review_edit(&model(&json!({})), &model(&renamed), &Applied::default()), []);

    let deletes =
        |status| plan(&renamed, &Applied::default(), &ours(), &status).to_string().contains("delete");
    assert!(!deletes(ready(2)) && deletes(json!({})));
}

#[test]
fn what_upstream_made_is_only_observed() {
    let plan = plan(&json!({}), &Applied::default(), &json!({}), &ready(2));
    assert!(plan.steps.is_empty());
    assert!(plan.to_string().contains("Ready=True"), "{plan}");
    assert_eq!(plan.status["datacenters"]["east"]["cassandra"]["observedGeneration"], 2);
    assert_eq!(
        Cluster::review_edit(&model(&json!({})), &model(&json!({})), &plan.applied)[0].code,
        "ObservedOnly"
    );
}
