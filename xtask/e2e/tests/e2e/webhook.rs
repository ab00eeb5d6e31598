//! What `kubectl apply` says.

use anyhow::{Result, ensure};
use ballast_harness::{
    Namespace, eventually,
    kind::{ETCD_V1ALPHA1, TENANT},
    manifests, run, test,
};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::etcd::NAME;

fn etcd(options: Value) -> Value {
    let mut cluster = manifests::object(ETCD_V1ALPHA1, NAME, json!({"spec": {"replicas": 0, "storage": {}}}));
    cluster["spec"]["options"] = options;
    cluster
}

/// What kubectl objects to, warnings included; empty if nothing.
async fn objections(namespace: &Namespace, manifest: &Value) -> String {
    let arguments = ["apply", "--warnings-as-errors", "--filename=-", "--namespace", &namespace.name];
    let outcome = run(Command::new("kubectl").args(arguments), &manifest.to_string()).await;
    outcome.err().map_or_default(|error| error.to_string())
}

/// It is allowed to fail open, as it does until the API server has learnt of its CA and of the namespace's labels.
async fn switch_on(namespace: &Namespace) -> Result<()> {
    namespace.use_webhook().await?;
    let probe = manifests::object(ETCD_V1ALPHA1, "probe", json!({"spec": {"options": {"data-dir": "/"}}}))
        .to_string();
    eventually("the webhook", async || {
        let arguments = ["create", "--dry-run=server", "--filename=-", "--namespace", &namespace.name];
        let outcome = run(Command::new("kubectl").args(arguments), &probe).await;
        ensure!(outcome.is_err_and(|error| error.to_string().contains("denied the request")));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn it_refuses_errors_shows_warnings_and_lets_references_come_later() -> Result<()> {
    test("webhook", async |namespace| {
        switch_on(namespace).await?;
        let said = objections(namespace, &etcd(json!({"data-dir": "/elsewhere"}))).await;
        ensure!(said.contains("[ReservedFlag] spec.options.data-dir"), "{said}");
        ensure!(namespace.find(ETCD_V1ALPHA1, NAME).await?.is_none(), "it was stored");

        let dated = manifests::object(ETCD_V1ALPHA1, NAME, json!({"spec": {"replicas": 0}}));
        let said = objections(namespace, &dated).await;
        ensure!(said.contains("Warning: [Dated] spec.storage"), "{said}");
        namespace.get(ETCD_V1ALPHA1, NAME).await?;

        let said =
            objections(namespace, manifests::find(&mut manifests::example("minio.yaml")?, TENANT)?).await;
        ensure!(said.is_empty(), "{said}");
        namespace.wait_refused(TENANT, "store", "SecretMissing").await.map(drop)
    })
    .await
}

#[tokio::test]
async fn an_old_fault_blocks_no_other_edit_no_finalizer_and_no_deletion() -> Result<()> {
    test("old-fault", async |namespace| {
        let mut faulty = etcd(json!({"data-dir": "/elsewhere"}));
        faulty["metadata"]["finalizers"] = json!(["example.com/hold"]);
        namespace.apply(&[faulty]).await?;
        switch_on(namespace).await?;
        let edit =
            async |options| namespace.patch(ETCD_V1ALPHA1, NAME, json!({"spec": {"options": options}})).await;
        edit(json!({"snapshot-count": "5000"})).await?;
        ensure!(edit(json!({"name": "mine"})).await.is_err(), "a new fault got in");
        namespace.kubectl(&["delete", "etcdclusters.etcd.aenix.io", NAME, "--wait=false"]).await?;
        namespace.patch(ETCD_V1ALPHA1, NAME, json!({"metadata": {"finalizers": null}})).await?;
        ensure!(namespace.find(ETCD_V1ALPHA1, NAME).await?.is_none(), "it remains");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_edit_that_would_lose_data_is_refused() -> Result<()> {
    test("lossy", async |namespace| {
        ballast_harness::load_image(ballast_harness::images::ETCD_3_5_12).await?;
        let in_memory = json!({"spec": {"replicas": 1, "storage": {"emptyDir": {}}}});
        namespace.apply(&[manifests::object(ETCD_V1ALPHA1, NAME, in_memory)]).await?;
        namespace.wait_ready(ETCD_V1ALPHA1, NAME).await?;
        switch_on(namespace).await?;
        let outcome = namespace.patch(ETCD_V1ALPHA1, NAME, json!({"spec": {"replicas": 0}})).await;
        ensure!(outcome.is_err_and(|error| error.to_string().contains("[WouldLoseData]")));
        Ok(())
    })
    .await
}
