//! Four MinIO servers of four drives each, with TLS and three buckets.

use std::time::Duration;

use anyhow::{Result, ensure};
use ballast_control::pki::{self, Identity, Usage};
use ballast_harness::{
    Namespace, eventually, kind, manifests,
    minio::{ALIAS, Login, Mc},
};
use futures::FutureExt;
use serde_json::json;

use crate::{Contest, Operation, knock};

const BUCKETS: [&str; 3] = ["first", "second", "third"];

pub const CONTEST: Contest = Contest {
    system: "minio",
    floor: |namespace| floor(namespace).boxed_local(),
    entries: &[("MinIO", |namespace| tenant(namespace).boxed_local())],
    target: |floor| floor + 3.0,
    operations: &[
        Operation {
            name: "MinIO: add a bucket",
            set_up: |namespace| tenant(namespace).boxed_local(),
            trial: |namespace| add_bucket(namespace).boxed_local(),
            target: |floor| floor / 10.0,
        },
        Operation {
            name: "MinIO: change env",
            set_up: |namespace| tenant(namespace).boxed_local(),
            trial: |namespace| change_environment(namespace).boxed_local(),
            target: |floor| floor + 3.0,
        },
    ],
};

async fn floor(namespace: &Namespace) -> Result<()> {
    let names = ["minio", "*.minio-hl"].map(|host| format!("{host}.{}.svc.cluster.local", namespace.name));
    let identity = Identity { common_name: "minio".into(), organization: None, names: names.to_vec() };
    let authority = pki::new_authority("floor", pki::YEAR)?;
    let pair = pki::issue(&authority, &identity, Usage::Server, pki::YEAR)?;
    let entries =
        [("tls.crt", &*pair.certificate), ("tls.key", &pair.key), ("ca.crt", &authority.certificate)];
    namespace.apply(&[manifests::secret("minio-tls", &entries)]).await?;
    namespace.apply(&manifests::parse(include_str!("../../../floor/minio.yaml"))?).await?;

    let address = await_quorum(namespace).await?;
    let host = format!("{}:443", names[0]);
    let login = Login::new("placeholder", "placeholder");
    let mc = Mc::new(&format!("https://{host}"), &login, &authority.certificate)?.resolving(&host, &address);
    let buckets = BUCKETS.map(|bucket| format!("{ALIAS}/{bucket}"));
    let make = ["mb", "--ignore-existing", &buckets[0], &buckets[1], &buckets[2]];
    eventually("the buckets", async || mc.run(&make).await).await?;
    write(&mc).await
}

async fn tenant(namespace: &Namespace) -> Result<()> {
    let mut objects = manifests::example("minio.yaml")?;
    let spec = &mut manifests::find(&mut objects, kind::TENANT)?["spec"];
    spec["pools"][0]["volumesPerServer"] = json!(4);
    spec["buckets"] = json!(BUCKETS.map(|name| json!({"name": name})));
    spec["features"] = json!({"enableSFTP": true});
    spec["users"] = json!([]);
    namespace.apply(&objects).await?;

    await_quorum(namespace).await?;
    write(&Mc::through_service(namespace, &Login::root(namespace, "store-configuration").await?).await?).await
}

async fn edit(namespace: &Namespace, spec: serde_json::Value) -> Result<Mc> {
    namespace.patch(kind::TENANT, "store", json!({"spec": spec})).await?;
    namespace.wait_ready(kind::TENANT, "store").await?;
    Mc::through_service(namespace, &Login::root(namespace, "store-configuration").await?).await
}

async fn add_bucket(namespace: &Namespace) -> Result<()> {
    edit(namespace, json!({"buckets": [{"name": "fourth"}]})).await?.put("fourth/key", "value").await
}

async fn change_environment(namespace: &Namespace) -> Result<()> {
    write(&edit(namespace, json!({"env": [{"name": "MINIO_BROWSER", "value": "off"}]})).await?).await
}

/// Returns the Service's address.
async fn await_quorum(namespace: &Namespace) -> Result<String> {
    let address = eventually("the Service", async || namespace.service_ip("minio").await).await?;
    // It only tells when to start `mc`, which does verify the server.
    let unverified = reqwest::Client::builder().tls_danger_accept_invalid_certs(true);
    let http = unverified.timeout(Duration::from_secs(1)).pool_max_idle_per_host(0).build()?;
    eventually("a quorum", async || {
        knock(&address, 443).await?;
        Ok(http.get(format!("https://{address}/minio/health/cluster")).send().await?.error_for_status()?)
    })
    .await?;
    Ok(address)
}

async fn write(mc: &Mc) -> Result<()> {
    eventually("a write", async || {
        ensure!(mc.buckets().await?.len() == BUCKETS.len(), "a bucket is missing");
        mc.expect_drives(16).await?;
        mc.put("third/key", "value").await
    })
    .await
}
