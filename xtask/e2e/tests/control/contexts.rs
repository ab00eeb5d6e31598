//! A control plane and a data plane, each with an API server of its own.

use anyhow::{Result, ensure};
use ballast_harness::{
    Namespace, Neighbour, eventually, finding,
    kind::{
        self, CASSANDRA_DATACENTER, CASSANDRA_TASK, CLIENT_CONFIG, CLUSTER_TASK, K8SSANDRA_CLUSTER, Kind,
        REPLICATED_SECRET,
    },
    manifests,
};
use serde_json::{Value, json};

use crate::{PROGRAM, namespace, needs_storage, rig::Rig};

async fn await_none(namespace: &Namespace, kind: Kind, labels: &str) -> Result<()> {
    eventually(&format!("the last {} to go", kind.name), async || {
        ensure!(namespace.list(kind, labels).await?.is_empty(), "one remains");
        Ok(())
    })
    .await
}

fn remote_cluster() -> Result<Value> {
    let mut cluster = manifests::example("cassandra.yaml")?.remove(0);
    cluster["spec"]["cassandra"]["datacenters"][0]["k8sContext"] = json!(Neighbour::CONTEXT);
    cluster["spec"]["reaper"] = json!({});
    Ok(cluster)
}

#[tokio::test]
async fn what_is_placed_in_another_kubernetes_follows_its_resource() -> Result<()> {
    let (home, keeper) = (namespace("contexts").await?, namespace("contexts-keeper").await?);
    let mut west = Neighbour::start(PROGRAM, &home, 0).await?;
    west.run_operator(PROGRAM, &[])?;
    let _rig = Rig::among(&[&home, &keeper]).await?;
    keeper.apply(&west.client_config()).await?;
    keeper.wait_ready(CLIENT_CONFIG, Neighbour::CONTEXT).await?;
    home.apply(&[remote_cluster()?]).await?;
    home.wait_refused(K8SSANDRA_CLUSTER, "demo", "TargetMissing").await?;

    keeper.annotate(kind::NAMESPACE, &keeper.name, json!({"ballast.dev/allow-from": home.name})).await?;
    let there = &west.namespace;
    let status = home
        .wait(K8SSANDRA_CLUSTER, "demo", "pass on what the data plane finds", needs_storage)
        .await?["status"]
        .take();
    ensure!(status["datacenters"]["dc1"]["contextName"] == Neighbour::CONTEXT, "{status}");
    ensure!(
        home.list(CASSANDRA_DATACENTER, "").await?.is_empty()
            && there.list(kind::REAPER, "").await?.len() == 1
    );
    ensure!(
        there.secret("demo-superuser", "password").await?
            == home.secret("demo-superuser", "password").await?
    );
    for paused in [true, false] {
        home.annotate(K8SSANDRA_CLUSTER, "demo", json!({"ballast.dev/paused": paused.to_string()})).await?;
        there
            .wait(CASSANDRA_DATACENTER, "dc1", "follow the pause", |live| {
                finding(live, "Paused").is_object() == paused
            })
            .await?;
    }
    tasks_and_secrets_go_there(&home, there).await?;

    there.apply(&[remote_cluster()?]).await?;
    there.wait_refused(K8SSANDRA_CLUSTER, "demo", "NotSupported").await?;
    let mut reading = west.kubeconfig.clone();
    reading["users"][0]["user"] = json!({"tokenFile": "/var/lib/token"});
    keeper.apply(&[manifests::secret(Neighbour::CONTEXT, &[("kubeconfig", &reading.to_string())])]).await?;
    let refusal = home.wait_refused(K8SSANDRA_CLUSTER, "demo", "ContextUnreachable").await?;
    ensure!(refusal["cause"].to_string().contains("in files"), "{refusal}");

    keeper.apply(&west.client_config()).await?;
    home.delete(K8SSANDRA_CLUSTER, "demo").await?;
    await_none(there, CASSANDRA_DATACENTER, "").await?;
    await_none(there, kind::REAPER, "").await?;
    there.get(kind::SECRET, "demo-superuser").await.map(drop)
}

async fn tasks_and_secrets_go_there(home: &Namespace, there: &Namespace) -> Result<()> {
    let spec =
        json!({"cluster": {"name": "demo"}, "template": {"jobs": [{"name": "flush", "command": "flush"}]}});
    home.apply(&[manifests::object(CLUSTER_TASK, "flush", json!({"spec": spec}))]).await?;
    home.wait(CLUSTER_TASK, "flush", "say what its task waits for", |task| {
        task["status"].to_string().contains("has yet to start")
    })
    .await?;
    there.get(CASSANDRA_TASK, "flush-dc1").await?;
    home.delete(CLUSTER_TASK, "flush").await?;
    await_none(there, CASSANDRA_TASK, "").await?;

    let spec = json!({"selector": {"matchLabels": {"share": "yes"}}, "replicationTargets": [{"k8sContextName": Neighbour::CONTEXT}]});
    home.apply(&[manifests::object(REPLICATED_SECRET, "shared", json!({"spec": spec}))]).await?;
    for value in ["old", "new"] {
        let mut source = manifests::secret("login", &[("key", value)]);
        source["metadata"]["labels"] = json!({"share": "yes"});
        home.apply(std::slice::from_ref(&source)).await?;
        there.wait(kind::SECRET, "login", "follow its source", |copy| copy["data"] == source["data"]).await?;
    }
    home.delete(REPLICATED_SECRET, "shared").await?;
    await_none(there, kind::SECRET, "share").await?;
    home.get(kind::SECRET, "login").await.map(drop)
}
