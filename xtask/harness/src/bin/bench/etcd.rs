//! Three etcd members on claims.

use anyhow::{Result, ensure};
use ballast_harness::{
    Namespace,
    etcd::Etcdctl,
    eventually, images,
    kind::{self, ETCD_V1ALPHA2},
    manifests,
};
use futures::FutureExt;
use serde_json::json;

use crate::{Contest, Operation, knock};

pub const CONTEST: Contest = Contest {
    system: "etcd",
    floor: |namespace| floor(namespace).boxed_local(),
    entries: &[
        ("etcd, v1alpha1", |namespace| v1alpha1(namespace).boxed_local()),
        ("etcd, v1alpha2", |namespace| v1alpha2(namespace).boxed_local()),
    ],
    target: |floor| floor + 2.0,
    operations: &[
        Operation {
            name: "etcd: replace a member that lost its data",
            set_up: |namespace| in_memory(namespace).boxed_local(),
            trial: |namespace| replace(namespace).boxed_local(),
            target: |floor| floor + 1.0,
        },
        Operation {
            name: "etcd: 3 members to 5",
            set_up: |namespace| v1alpha2(namespace).boxed_local(),
            trial: |namespace| grow(namespace).boxed_local(),
            // etcd adds the second only 5 s after the first has joined.
            target: |floor| 2.0 * floor + 5.0,
        },
    ],
};

async fn floor(namespace: &Namespace) -> Result<()> {
    namespace.apply(&manifests::parse(include_str!("../../../floor/etcd.yaml"))?).await?;
    write(namespace, "etcd").await
}

async fn v1alpha1(namespace: &Namespace) -> Result<()> {
    let containers = [json!({"name": "etcd", "image": images::ETCD})];
    let spec = json!({"replicas": 3, "podTemplate": {"spec": {"containers": containers}}});
    namespace
        .apply(&[manifests::object(ballast_harness::kind::ETCD_V1ALPHA1, "config", json!({"spec": spec}))])
        .await?;
    write(namespace, "config").await
}

async fn v1alpha2(namespace: &Namespace) -> Result<()> {
    namespace.apply(&manifests::example("etcd.yaml")?).await?;
    write(namespace, "config-client").await
}

async fn in_memory(namespace: &Namespace) -> Result<()> {
    let mut manifest = manifests::example("etcd.yaml")?;
    manifest[0]["spec"]["storage"] = json!({"medium": "Memory", "size": "512Mi"});
    namespace.apply(&manifest).await?;
    write(namespace, "config-client").await
}

async fn replace(namespace: &Namespace) -> Result<()> {
    let etcd = Etcdctl::through(namespace, "config-client").await?;
    let lost = etcd.members().await?.remove(0);
    namespace.delete(kind::POD, lost["name"].as_str().unwrap_or_default()).await?;
    namespace
        .wait(ETCD_V1ALPHA2, "config", "miss it", |cluster| cluster["status"]["readyMembers"] == 2)
        .await?;
    namespace.wait_ready(ETCD_V1ALPHA2, "config").await?;
    ensure!(etcd.members().await?.iter().all(|member| member["ID"] != lost["ID"]));
    etcd.expect_voters(3).await
}

async fn grow(namespace: &Namespace) -> Result<()> {
    namespace.patch(ETCD_V1ALPHA2, "config", json!({"spec": {"replicas": 5}})).await?;
    namespace.wait_ready(ETCD_V1ALPHA2, "config").await?;
    Etcdctl::through(namespace, "config-client").await?.expect_voters(5).await
}

async fn write(namespace: &Namespace, service: &str) -> Result<()> {
    let address = eventually("the Service", async || namespace.service_ip(service).await).await?;
    let etcd = Etcdctl::through(namespace, service).await?;
    eventually("a write", async || {
        knock(&address, 2379).await?;
        etcd.expect_voters(3).await?;
        etcd.put("key", "value").await
    })
    .await
}
