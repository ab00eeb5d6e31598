//! Three etcd members on claims.

use anyhow::Result;
use ballast_harness::{Namespace, etcd::Etcdctl, eventually, images, manifests};
use futures::FutureExt;
use serde_json::json;

use crate::{Contest, knock};

pub const CONTEST: Contest = Contest {
    system: "etcd",
    floor: |namespace| floor(namespace).boxed_local(),
    entries: &[
        ("etcd, v1alpha1", |namespace| v1alpha1(namespace).boxed_local()),
        ("etcd, v1alpha2", |namespace| v1alpha2(namespace).boxed_local()),
    ],
    target: |floor| floor + 2.0,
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
