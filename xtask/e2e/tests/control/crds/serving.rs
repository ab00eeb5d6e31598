//! What the API server accepts and keeps under our CRDs.

use kube::api::{ListParams, Patch, PatchParams};
use serde_json::{Value, json};

use super::{
    corpus::{self, CRDS, Sample, lost},
    server::{Server, assert_refused, resource},
};

async fn assert_all_read_back(server: &Server, samples: &[Sample]) {
    let mut faults = Vec::new();
    for (file, resource) in samples {
        match server.try_out(resource).await {
            Ok(stored) => {
                for part in ["spec", "scheduler"] {
                    faults.extend(lost(&resource[part], &stored[part], &format!("{file} {part}")));
                }
            }
            Err(reason) => faults.push(format!("{file}: {reason}")),
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[tokio::test]
async fn every_version_of_every_kind_is_served() {
    let server = Server::start("served").await;
    assert_eq!(CRDS.len(), 24);
    for spec in CRDS.iter().map(|crd| &crd["spec"]) {
        for version in spec["versions"].as_array().unwrap() {
            let api_version =
                format!("{}/{}", spec["group"].as_str().unwrap(), version["name"].as_str().unwrap());
            let api = server.api(&json!({"apiVersion": api_version, "kind": spec["names"]["kind"]}));
            assert_eq!(api.list(&ListParams::default()).await.unwrap().items.first(), None);
        }
    }
}

#[tokio::test]
async fn the_corpus_applies_strictly_and_loses_no_field() {
    let Some(samples) = corpus::valid() else { return };
    assert_all_read_back(&Server::start("corpus").await, &samples).await;
}

#[tokio::test]
async fn manifests_for_older_releases_apply_too() {
    let Some(samples) = corpus::read(&[
        "corpus/wild/dated/etcd-pod-template-without-containers.yaml",
        "corpus/wild/dated/tenant-2021-console-external-cert.yaml",
        "corpus/wild/dated/tenant-kubectl-plugin-output.yaml",
        "corpus/wild/dated/tenant-null-security-context.yaml",
    ]) else {
        return;
    };
    assert_eq!(samples.len(), 4);
    assert_all_read_back(&Server::start("dated").await, &samples).await;
}

#[tokio::test]
async fn what_upstream_stored_is_stored_the_same() {
    let Some(samples) = corpus::recorded() else { return };
    let server = Server::start("recorded").await;
    for (file, recorded) in samples {
        server.apply(&recorded).await.unwrap();
        let stored = server.apply_status(&recorded).await.unwrap();
        // A default of our own would look like an edit to a cluster that is being taken over.
        assert_eq!(stored["spec"], recorded["spec"], "{file}");
        assert_eq!(lost(&recorded["status"], &stored["status"], "status"), [""; 0], "{file}");
    }
}

#[tokio::test]
async fn an_unknown_field_is_refused() {
    let server = Server::start("unknown").await;
    for spec in CRDS.iter().map(|crd| &crd["spec"]) {
        let version = spec["versions"][0]["name"].as_str().unwrap();
        let api_version = format!("{}/{version}", spec["group"].as_str().unwrap());
        let kind = spec["names"]["kind"].as_str().unwrap();
        if kind != "CassandraDatacenter" {
            let typo = resource(&api_version, kind, "a", &json!({"typo": 1}));
            assert_refused(server.try_out(&typo).await, ".typo: field not declared");
        }
    }
    let embedded = json!({"cassandra": {"containers": [{"name": "a", "resources": {"typo": 1}}]}});
    assert_refused(server.try_out(&k8ssandra(&embedded)).await, ".resources.typo: field not declared");
}

#[tokio::test]
async fn a_datacenter_keeps_unknown_fields_only_at_the_top_of_its_spec() {
    let server = Server::start("datacenter").await;
    let spec = json!({
        "clusterName": "ring", "serverType": "cassandra", "serverVersion": "5.0.4", "size": 1,
        "storageConfig": {}, "typo": 1,
    });
    let datacenter = resource("cassandra.datastax.com/v1beta1", "CassandraDatacenter", "a", &spec);
    let stored = server.apply(&datacenter).await.unwrap();
    let typed: ballast_cassandra_api::CassandraDatacenter = serde_json::from_value(stored).unwrap();
    assert_eq!(json!(typed.spec.unknown), json!({"typo": 1}));

    // Server-side apply would drop this one unseen: it checks nothing below a free-form object.
    let deeper = Patch::Merge(json!({"spec": {"networking": {"typo": 1}}}));
    let reply =
        server.api(&datacenter).patch("a", &PatchParams::default().validation_strict(), &deeper).await;
    assert!(reply.unwrap_err().to_string().contains("spec.networking.typo"));
}

fn k8ssandra(spec: &Value) -> Value {
    resource("k8ssandra.io/v1alpha1", "K8ssandraCluster", "a", spec)
}

#[tokio::test]
async fn embedded_types_take_partial_containers_and_numbers_for_quantities() {
    let server = Server::start("embedded").await;
    let with_cpu = |cpu: Value| {
        let container =
            json!({"name": "a", "ports": [{"containerPort": 1}], "resources": {"limits": {"cpu": cpu}}});
        k8ssandra(&json!({"cassandra": {"containers": [container]}}))
    };
    for cpu in [json!(1), json!("500m")] {
        let stored = server.try_out(&with_cpu(cpu.clone())).await.unwrap();
        let container = &stored["spec"]["cassandra"]["containers"][0];
        assert_eq!(container["resources"]["limits"]["cpu"], cpu);
        assert_eq!(container["ports"][0]["protocol"], "TCP");
    }
    assert_refused(server.try_out(&with_cpu(json!("plenty"))).await, "limits.cpu");
}

#[tokio::test]
async fn a_policy_binding_written_in_one_version_is_read_in_the_other() {
    let server = Server::start("versions").await;
    let spec =
        json!({"application": {"namespace": "apps", "serviceaccount": "web"}, "policies": ["readonly"]});
    server.apply(&resource("sts.min.io/v1alpha1", "PolicyBinding", "web", &spec)).await.unwrap();
    let api = server.api(&json!({"apiVersion": "sts.min.io/v1beta1", "kind": "PolicyBinding"}));
    assert_eq!(api.get("web").await.unwrap().data["spec"], spec);
}

#[tokio::test]
async fn an_etcd_cluster_scales_through_its_subresource() {
    let server = Server::start("scale").await;
    let mut cluster =
        resource("etcd-operator.cozystack.io/v1alpha2", "EtcdCluster", "a", &json!({"version": "3.5.21"}));
    server.apply(&cluster).await.unwrap();
    cluster["status"] = json!({"readyMembers": 2, "selector": "cluster=a"});
    server.apply_status(&cluster).await.unwrap();

    let api = server.api(&cluster);
    let grow = Patch::Merge(json!({"spec": {"replicas": 5}}));
    let scale = api.patch_scale("a", &PatchParams::default(), &grow).await.unwrap();
    assert_eq!(json!(scale.status), json!({"replicas": 2, "selector": "cluster=a"}));
    assert_eq!(api.get("a").await.unwrap().data["spec"]["replicas"], 5);
}
