//! What specs and edits resolve to.

use ballast_core_api::Finding;
use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{resolve, world::World};
use crate::datacenter::{applied::Applied, edits, objects};

fn pod_spec(spec: &Value) -> Value {
    let model = resolve(spec).accepted().unwrap().clone();
    objects::shape(&model, &model.racks[0]).template["spec"].take()
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap()).collect()
}

fn table(specs: &[Value], findings: impl Fn(&Value) -> Vec<Finding>) -> String {
    let row = |spec: &Value| {
        let lines =
            findings(spec).into_iter().map(|found| format!("  {:?} {} {found}", found.severity, found.code));
        [spec.to_string()].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
    };
    specs.iter().map(row).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_datacenter_becomes_upstreams_objects() {
    let model = resolve(&json!({"size": 2, "racks": [{"name": "r1"}]})).model.unwrap();
    let mut rack = objects::new_rack(&model, &model.racks[0]);
    // The configuration has tests of its own, and its digest would put every change of it here.
    let volumes = rack.shape.template["spec"]["volumes"].as_array_mut().unwrap();
    volumes.iter_mut().find(|volume| volume["name"] == "ballast-config").unwrap()["secret"]["secretName"] =
        json!("config");
    rack.shape.config = json!({});
    let applied =
        Applied { racks: [(model.racks[0].stateful_set.clone(), rack)].into(), ..Applied::default() };
    assert_snapshot!(serde_saphyr::to_string(&objects::all(&model, &applied)).unwrap());
}

#[test]
fn the_first_racks_take_the_remainder_and_racks_take_turns() {
    let model = resolve(&json!({"size": 5})).model.unwrap();
    assert_eq!(model.racks.iter().map(|rack| rack.size).collect::<Vec<_>>(), [2, 2, 1]);
    let expected = ["r1-sts-0", "r2-sts-0", "r3-sts-0", "r1-sts-1", "r2-sts-1"];
    assert_eq!(model.pods(), expected.map(|pod| format!("shop-east-{pod}")));
}

#[test]
fn an_override_takes_effect_and_removes_no_step() {
    let init =
        |containers: Value| pod_spec(&json!({"podTemplateSpec": {"spec": {"initContainers": containers}}}));
    let own = json!({"name": "own", "image": "busybox"});
    let memory = json!({"limits": {"memory": "1Gi"}});
    let config =
        json!({"name": "server-config-init", "image": "builder", "args": ["build"], "resources": memory});

    assert_eq!(
        names(&init(json!([own]))["initContainers"]),
        ["ballast-install", "own", "server-config-init"]
    );
    let pod = init(
        json!([{"name": "server-config-init-base"}, config, {"name": "medusa-restore", "env": [{}]}, own]),
    );
    assert_eq!(names(&pod["initContainers"]), ["ballast-install", "server-config-init", "own"]);
    let mut expected = pod_spec(&json!({}))["initContainers"][1].take();
    expected["resources"] = memory;
    assert_eq!(pod["initContainers"][1], expected);
    assert_eq!(pod["initContainers"][2]["securityContext"]["capabilities"]["drop"], json!(["ALL"]));
}

#[test]
fn placement_adds_up() {
    let avoid = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]});
    let pod = pod_spec(&json!({
        "nodeAffinityLabels": {"pool": "db", "zone": "any"},
        "racks": [{"name": "r1", "nodeAffinityLabels": {"zone": "a"}, "affinity": {"podAntiAffinity": avoid}}],
        "tolerations": [{"key": "db"}],
        "podTemplateSpec": {"spec": {"tolerations": [{"key": "spot"}]}},
    }));
    assert_snapshot!(serde_saphyr::to_string(&[&pod["affinity"], &pod["tolerations"]]).unwrap());
    assert_eq!(pod_spec(&json!({"allowMultipleNodesPerWorker": true}))["affinity"], Value::Null);
}

#[test]
fn a_claim_can_take_the_place_of_the_log_volume() {
    let claim = json!({"resources": {"requests": {"storage": "1Gi"}}});
    let logs = json!({"name": "server-logs", "mountPath": "/var/log/cassandra", "pvcSpec": claim});
    let pod = pod_spec(&json!({"storageConfig": {"additionalVolumes": [logs]}}));
    assert!(!names(&pod["volumes"]).contains(&"server-logs"));
    assert_eq!(
        names(&pod["containers"][0]["volumeMounts"]).iter().filter(|name| **name == "server-logs").count(),
        1
    );
}

#[test]
fn an_empty_security_context_leaves_the_ids_to_the_platform() {
    let context = |given| {
        pod_spec(&json!({"podTemplateSpec": {"spec": {"securityContext": given}}}))["securityContext"].take()
    };
    assert_eq!(
        (&context(json!({}))["runAsUser"], &context(json!({}))["runAsNonRoot"]),
        (&Value::Null, &json!(true))
    );
    assert_eq!(context(json!({"fsGroup": 7}))["runAsUser"], 999);
}

#[test]
fn what_cannot_run_or_does_nothing_is_named() {
    let keystore = json!({"internode_encryption": "all", "keystore": "/etc/encryption/node-keystore.jks"});
    let server = |fields: Value| json!({"podTemplateSpec": {"spec": {"containers": [fields]}}});
    let specs = [
        json!({"serverType": "dse"}),
        json!({"serverVersion": "6.0.0"}),
        json!({"size": 2}),
        json!({"clusterName": "日本"}),
        json!({"clusterName": "a-cluster-whose-name-goes-on-for-far-too-long"}),
        json!({"racks": [{"name": "r_1"}, {"name": "R-1"}, {"name": "a.b"}]}),
        json!({"storageConfig": {"cassandraDataVolumeClaimSpec": {"resources": {"requests": {"storage": "0"}}}}}),
        json!({"storageConfig": {"additionalVolumes": [{"name": "extra", "mountPath": "/extra"}]}}),
        json!({"additionalLabels": {"cassandra.datastax.com/rack": "mine"}}),
        json!({"additionalSeeds": ["seed.example"]}),
        json!({"config": {"cassandra-yaml": {"partitioner": "org.apache.cassandra.dht.ByteOrderedPartitioner"}}}),
        json!({"config": {"cassandra-yaml": {"server_encryption_options": keystore}}}),
        server(
            json!({"name": "cassandra", "volumeMounts": [{"name": "tmp", "mountPath": "/var/lib/cassandra/"}]}),
        ),
        server(json!({"name": "cassandra", "command": ["sleep"]})),
        server(json!({"name": "server-system-logger", "resources": {"limits": {"cpu": 1}}})),
        json!({"sise": 3, "maxUnavailable": "many", "networking": {"nodePort": {"native": 30001}}}),
    ];
    assert_snapshot!(table(&specs, |spec| resolve(spec).findings));
}

#[test]
fn edits_that_are_not_carried_out_are_refused_once_there_is_a_node() {
    let racks = |names: &[&str]| names.iter().map(|name| json!({"name": name})).collect::<Value>();
    let storage =
        |size| json!({"cassandraDataVolumeClaimSpec": {"resources": {"requests": {"storage": size}}}});
    let specs = [
        json!({"size": 3}),
        json!({"size": 4, "racks": racks(&["r1", "r2"])}),
        json!({"size": 4, "racks": racks(&["r2", "r1", "r3"])}),
        json!({"size": 4, "racks": racks(&["r1", "r2", "r3", "r4"])}),
        json!({"size": 5, "racks": racks(&["r1", "r2", "r3", "r4"])}),
        json!({"size": 4, "clusterName": "Mall", "datacenterName": "far-east"}),
        json!({"size": 4, "serverVersion": "5.0.9"}),
        json!({"size": 4, "serverVersion": "4.0.17"}),
        json!({"size": 4, "serverVersion": "4.1.11"}),
        json!({"size": 4, "serverVersion": "4.1.11", "canaryUpgrade": true}),
        json!({"size": 4, "storageConfig": storage("2Gi")}),
        json!({"size": 4, "storageConfig": storage("1024Mi")}),
        json!({"size": 4, "storageConfig": storage("512Mi")}),
        json!({"size": 4, "config": {"cassandra-yaml": {"num_tokens": 5, "data_file_directories": ["/tmp"]}}}),
    ];
    let mut world = World::with(&[("east", json!({"size": 4}))]);
    world.settle();
    let running = &world.datacenters[0];
    let review =
        |spec: &Value, applied| edits::review(&running.model, resolve(spec).accepted().unwrap(), applied);
    assert_snapshot!(table(&specs, |spec| review(spec, &running.applied)));

    let (unborn, upstream) = (Applied::default(), Applied { observed_only: true, ..Applied::default() });
    assert!(specs.iter().all(|spec| review(spec, &unborn).is_empty()));
    assert!(specs.iter().all(|spec| review(spec, &upstream)[0].code == "ObservedOnly"));
}
