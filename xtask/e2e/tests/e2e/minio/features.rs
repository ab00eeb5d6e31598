//! What a chart renders, and what a tenant offers besides its store.

use anyhow::{Result, ensure};
use ballast_harness::{
    BOUNDED_CLASS, Namespace, eventually,
    kind::{self, TENANT},
    manifests,
    minio::{ALIAS, Login, Mc},
    stand_in, test,
};
use serde_json::{Value, json};

use super::{NAME, edit, example, prepare, root};
use crate::expect_rest;

#[tokio::test]
async fn buckets_get_names_claims_grow_and_a_second_tenant_shares_the_namespace() -> Result<()> {
    let side_car =
        json!({"name": "helper", "image": ballast_harness::images::BUSYBOX, "command": ["sleep", "3600"]});
    let spec = json!({
        "features": {"bucketDNS": true, "domains": {"minio": ["s3.example.test"]}},
        "exposeServices": {"minio": true},
        "sideCars": {"containers": [side_car]},
        "prometheusOperator": true,
    });
    let mut manifest = example((1, 1), &spec)?;
    let tenant = manifests::find(&mut manifest, TENANT)?;
    tenant["metadata"]["annotations"] = json!({"prometheus.io/scrape": "true"});
    let claim = &mut tenant["spec"]["pools"][0]["volumeClaimTemplate"]["spec"];
    (claim["storageClassName"], claim["resources"]["requests"]["storage"]) =
        (json!(BOUNDED_CLASS), json!("400Mi"));
    let mut pools = tenant["spec"]["pools"].clone();
    let mut second = manifests::find(&mut example((1, 1), &json!({}))?, TENANT)?.clone();
    second["metadata"]["name"] = json!("second");
    test("features", async |namespace| {
        prepare(namespace).await?;
        stand_in::install(kind::PROBE).await?;
        namespace.apply(&manifest).await?;
        let status = namespace.wait_ready(TENANT, NAME).await?;
        ensure!(
            ballast_harness::finding(&status, "NotScraped").is_object()
                && status["status"]["usage"]["rawCapacity"].is_number()
        );
        ensure!(namespace.get(kind::SERVICE, "minio").await?["spec"]["type"] == "LoadBalancer");
        let pod = namespace.get(kind::POD, "store-pool-0-0").await?;
        ensure!(
            pod["metadata"]["annotations"]["prometheus.io/scrape"] == "true"
                && pod["spec"]["containers"][1]["name"] == "helper"
        );
        namespace.apply(&[second]).await?;

        let mc = root(namespace).await?;
        mc.run(&["mb", &format!("{ALIAS}/by-hand"), &format!("{ALIAS}/store-hl")]).await?;
        mc.put("by-hand/key", "text").await?;
        mc.run(&["anonymous", "set", "download", &format!("{ALIAS}/by-hand")]).await?;
        namespace.wait(kind::SERVICE, "by-hand", "exist", |_| true).await?;
        let authority = reqwest::Certificate::from_pem(namespace.cluster_authority().await?.as_bytes())?;
        let (http, url) = (
            reqwest::Client::builder().tls_certs_only([authority]).build()?,
            format!("https://by-hand.{}.svc.cluster.local/key", namespace.name),
        );
        ensure!(
            eventually("the bucket's name", async || Ok(http.get(&url).send().await?.text().await?)).await?
                == "text"
        );
        ensure!(namespace.get(kind::SERVICE, "store-hl").await?["spec"]["clusterIP"] == "None");
        scrape(namespace, &http).await?;

        pools[0]["volumeClaimTemplate"]["spec"]["resources"]["requests"]["storage"] = json!("500Mi");
        edit(namespace, json!({"pools": pools})).await?;
        let has_grown = |claim: &Value| claim["status"]["capacity"]["storage"] == "500Mi";
        namespace.wait(kind::CLAIM, "data0-store-pool-0-0", "grow", has_grown).await?;
        ensure!(
            namespace.get(kind::POD, "store-pool-0-0").await?["metadata"]["uid"] == pod["metadata"]["uid"]
        );

        namespace.wait_ready(TENANT, "second").await?;
        let (url, login) = (
            format!("https://second-minio.{}.svc.cluster.local", namespace.name),
            Login::new("demo", "change-this-one-too"),
        );
        let other = Mc::new(&url, &login, &namespace.cluster_authority().await?)?;
        ensure!(eventually("its Service", async || other.buckets().await).await? == ["demo"]);
        // Status learns of the larger drive a little later.
        eventually("rest", async || expect_rest(namespace).await).await
    })
    .await
}

/// Does what Prometheus would with the tenant's Probe.
async fn scrape(namespace: &Namespace, http: &reqwest::Client) -> Result<()> {
    let probe = namespace.wait(kind::PROBE, "store-minio-0", "exist", |_| true).await?;
    let [scheme, host, path] =
        ["scheme", "url", "path"].map(|key| probe["spec"]["prober"][key].as_str().unwrap_or_default());
    // A pod's resolver would add the cluster's domain.
    let request = || http.get(format!("{scheme}://{}{path}", host.replace(".svc:", ".svc.cluster.local:")));
    let token = namespace.secret("store-prometheus", "token").await?;
    let metrics = request().bearer_auth(token).send().await?.error_for_status()?.text().await?;
    ensure!(metrics.contains("minio_cluster_"), "{metrics}");
    ensure!(request().send().await?.status() == 403, "the metrics need no token");
    Ok(())
}
