//! Each fault is named in the resource's own status, and mending it is all that recovery takes.

mod network;
mod pods;
mod storage;

use anyhow::{Result, ensure};
use ballast_harness::{
    Namespace, condition, eventually, finding, images,
    kind::{self, ETCD_V1ALPHA1, Kind},
    load_image, manifests,
};
use serde_json::{Value, json};

use crate::{ballast, etcd::NAME};

/// Applies an etcd cluster of one member, with `edit` laid over its spec.
async fn apply_etcd(namespace: &Namespace, edit: Value) -> Result<()> {
    load_image(images::ETCD).await?;
    let mut spec = json!({"replicas": 1, "storage": {}, "podTemplate": pod(json!({"image": images::ETCD}))});
    ballast_control::merge::overlay(&mut spec, &edit);
    namespace.apply(&[manifests::object(ETCD_V1ALPHA1, NAME, json!({"spec": spec}))]).await
}

/// A pod template whose container `etcd` has these fields.
fn pod(mut container: Value) -> Value {
    container["name"] = json!("etcd");
    if container["image"].is_null() {
        container["image"] = json!(images::ETCD);
    }
    json!({"spec": {"containers": [container]}})
}

/// Waits until `Ready` gives `code` with all of `words`. Then it must be in one event, in `kubectl get`, and in
/// `ballast why`, whose output is returned.
async fn expect_cause(
    namespace: &Namespace,
    kind: Kind,
    name: &str,
    code: &str,
    words: &[&str],
) -> Result<String> {
    let target = format!("{}.{}/{name}", kind.plural, kind.group());
    let names_it = |object: &Value| {
        let ready = condition(object, "Ready");
        ready["reason"] == code
            && words.iter().all(|word| ready["message"].as_str().unwrap_or_default().contains(word))
    };
    let resource = namespace.wait(kind, name, &format!("say {code} and {words:?}"), names_it).await?;
    eventually("one event, and the command line to agree", async || {
        let events = namespace.list(kind::EVENT, "").await?;
        let is_it = |event: &&Value| {
            event["reason"] == code && event["involvedObject"]["uid"] == resource["metadata"]["uid"]
        };
        ensure!(events.iter().filter(is_it).count() == 1, "the events are {events:?}");
        let table = namespace.kubectl(&["get", &target]).await?;
        ensure!(table.contains(code), "{table}");
        let (status, why) = ballast(namespace, &["why", &target], "").await?;
        ensure!(
            status == 1 && why.contains(finding(&resource, code)["fix"].as_str().unwrap_or("a fix")),
            "{why}"
        );
        Ok(why)
    })
    .await
}

async fn expect_etcd_cause(namespace: &Namespace, code: &str, words: &[&str]) -> Result<String> {
    expect_cause(namespace, ETCD_V1ALPHA1, NAME, code, words).await
}

async fn expect_etcd_recovery(namespace: &Namespace) -> Result<()> {
    let status = &namespace.wait_ready(ETCD_V1ALPHA1, NAME).await?["status"];
    ensure!(status["findings"].is_null(), "{status}");
    Ok(())
}
