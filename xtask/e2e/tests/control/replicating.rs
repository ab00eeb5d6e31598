//! ReplicatedSecret, across namespaces.

use anyhow::{Result, ensure};
use ballast_harness::{
    Namespace, eventually,
    kind::{self, REPLICATED_SECRET},
    manifests,
};
use serde_json::{Value, json};

use crate::{namespace, rig::Rig};

fn labelled(name: &str, value: &str) -> Value {
    let mut secret = manifests::secret(name, &[("key", value)]);
    secret["metadata"]["labels"] = json!({"share": "yes", "private": "yes"});
    secret
}

async fn names(namespace: &Namespace) -> Result<Vec<String>> {
    Ok(namespace.list(kind::SECRET, "").await?.iter().map(|secret| manifests::name(secret).into()).collect())
}

#[tokio::test]
async fn copies_follow_their_sources_and_cleanup_spares_those() -> Result<()> {
    let (home, target, other) =
        (namespace("copy-home").await?, namespace("copy-target").await?, namespace("copy-other").await?);
    home.apply(&[labelled("first", "old"), manifests::secret("unlabelled", &[])]).await?;
    other.apply(&[labelled("foreign", "theirs")]).await?;
    target.apply(&[manifests::secret("taken", &[("key", "theirs")])]).await?;
    let targets =
        json!([{"namespace": target.name, "dropLabels": ["private"]}, {}, {"targetPrefix": "local-"}]);
    let spec = json!({"selector": {"matchExpressions": [{"key": "share", "operator": "In", "values": ["yes"]}]}, "replicationTargets": targets});
    home.apply(&[manifests::object(REPLICATED_SECRET, "shared", json!({"spec": spec}))]).await?;
    let rig = Rig::among(&[&home, &target, &other]).await?;

    home.wait_refused(REPLICATED_SECRET, "shared", "NotGranted").await?;
    ensure!(names(&target).await? == ["taken"]);
    target
        .patch(
            kind::NAMESPACE,
            &target.name,
            json!({"metadata": {"annotations": {"ballast.dev/allow-from": "a, copy-home"}}}),
        )
        .await?;
    home.wait_ready(REPLICATED_SECRET, "shared").await?;
    home.apply(&[labelled("first", "new"), labelled("second", "two"), labelled("taken", "ours")]).await?;
    home.wait_refused(REPLICATED_SECRET, "shared", "NameTaken").await?;
    eventually("the copies", async || {
        ensure!(
            target.secret("first", "key").await? == "new"
                && home.secret("local-second", "key").await? == "two"
        );
        Ok(())
    })
    .await?;
    rig.settle().await?;
    ensure!(
        names(&target).await? == ["first", "second", "taken"],
        "a Secret of another namespace was copied"
    );
    ensure!(target.get(kind::SECRET, "first").await?["metadata"]["labels"] == json!({"share": "yes"}));
    ensure!(home.find(kind::SECRET, "local-local-first").await?.is_none(), "a copy became a source");

    let orphan = json!({"metadata": {"annotations": {"replicatedresource.k8ssandra.io/orphan": "true"}}});
    target.patch(kind::SECRET, "second", orphan).await?;
    rig.settle().await?;
    home.delete(REPLICATED_SECRET, "shared").await?;
    ensure!(names(&home).await? == ["first", "second", "taken", "unlabelled"], "{:?}", names(&home).await?);
    ensure!(names(&target).await? == ["second", "taken"] && target.secret("taken", "key").await? == "theirs");
    Ok(())
}
