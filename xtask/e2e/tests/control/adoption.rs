//! Ballast starts among the objects that upstream's operators left.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use ballast_harness::{
    Namespace, condition, eventually,
    kind::{self, Kind},
    manifests,
};
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::{Value, json};

use crate::{namespace, rig::Rig};

#[tokio::test]
async fn cass_operator() -> Result<()> {
    only_reports("cassandra", kind::CASSANDRA_DATACENTER, json!({"size": 6})).await
}

#[tokio::test]
async fn minio_operator() -> Result<()> {
    only_reports("minio", kind::TENANT, json!({"image": "minio:newer"})).await
}

#[tokio::test]
async fn aenix_etcd_operator() -> Result<()> {
    only_reports("etcd-v1alpha1", kind::ETCD_V1ALPHA1, json!({"replicas": 5})).await
}

#[tokio::test]
async fn cozystack_etcd_operator() -> Result<()> {
    only_reports("etcd-v1alpha2", kind::ETCD_V1ALPHA2, json!({"replicas": 5})).await
}

async fn only_reports(recording: &str, kind: Kind, edit: Value) -> Result<()> {
    let Some(file) = ballast_corpus::shared(&format!("adoption/{recording}/live.yaml")) else {
        return Ok(());
    };
    let namespace = namespace(&format!("adopt-{recording}")).await?;
    load(&namespace, manifests::read(&file)?).await?;
    let before = workloads(&namespace).await?;

    let rig = Rig::start(&namespace).await?;
    let resources = namespace.list(kind, "").await?;
    ensure!(!resources.is_empty() && before.len() > 3, "the recording was not loaded");
    for name in resources.iter().map(manifests::name) {
        let reported = |resource: &Value| condition(resource, "Ready")["observedGeneration"] == 1;
        namespace.wait(kind, name, "be reported on", reported).await?;
        rig.settle().await?;
        namespace.patch(kind, name, json!({"spec": edit})).await?;
        namespace.wait_refused(kind, name, "ObservedOnly").await?;
    }
    rig.settle().await?;

    let is_report = |write: &String| {
        let own_status = write.contains(kind.plural) && write.ends_with("/status");
        own_status || write.contains("/secrets/ballast.") || write.ends_with("/events")
    };
    ensure!(rig.writes().iter().all(is_report), "it wrote {:#?}", rig.writes());
    ensure!(workloads(&namespace).await? == before, "a pod, claim or StatefulSet changed");
    Ok(())
}

async fn workloads(namespace: &Namespace) -> Result<Vec<Value>> {
    let mut found = Vec::new();
    for kind in [kind::STATEFUL_SET, kind::POD, kind::CLAIM] {
        let essence = |object: &Value| {
            json!([object["metadata"]["uid"], object["metadata"]["deletionTimestamp"], object["spec"]])
        };
        found.extend(namespace.list(kind, "").await?.iter().map(essence));
    }
    Ok(found)
}

/// StatefulSets come last and adopt their pods, or they would create others.
async fn load(namespace: &Namespace, mut objects: Vec<Value>) -> Result<()> {
    objects.retain(|object| object["kind"] != "EndpointSlice");
    objects.sort_by_key(|object| ["Pod", "StatefulSet"].iter().position(|kind| object["kind"] == *kind));
    let mut uids = BTreeMap::new();
    for mut object in objects {
        let metadata = &mut object["metadata"];
        let old_uid = metadata["uid"].take().to_string();
        metadata["resourceVersion"].take();
        metadata["namespace"] = json!(namespace.name);
        if let Some(owners) = metadata["ownerReferences"].as_array_mut() {
            owners.retain_mut(|owner| {
                uids.get(&owner["uid"].to_string()).map(|uid| owner["uid"] = json!(uid)).is_some()
            });
        }
        if object["kind"] == "Service" && object["spec"]["clusterIP"] != "None" {
            (object["spec"]["clusterIP"], object["spec"]["clusterIPs"]) = (Value::Null, Value::Null);
        }
        // A pod on a node that does not exist would be collected.
        if object["kind"] == "Pod" {
            object["spec"]["nodeName"].take();
            object["spec"]["schedulerName"] = json!("none");
        }
        let api = namespace.api_of(&object);
        let created = api.create(&PostParams::default(), &serde_json::from_value(object.clone())?).await?;
        uids.insert(old_uid, created.metadata.uid);
        if object["status"].is_object() && object["kind"] != "StatefulSet" {
            let status = Patch::Merge(json!({"status": object["status"]}));
            api.patch_status(manifests::name(&object), &PatchParams::default(), &status).await?;
        }
    }
    eventually("every pod to have its owner", async || {
        let pods = namespace.list(kind::POD, "").await?;
        ensure!(pods.iter().all(|pod| pod["metadata"]["ownerReferences"].is_array()), "one has none");
        Ok(())
    })
    .await
}
