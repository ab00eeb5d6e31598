//! The objects for programs that the sandbox does not run: cert-manager, the Prometheus Operator and KES.
//! Stand-in CRDs take any content, so only the names and the links between objects are tested.

use anyhow::{Result, ensure};
use ballast_harness::{
    eventually, finding,
    kind::{self, ETCD_V1ALPHA2, Kind, PROBE, SERVICE_MONITOR, TENANT},
    manifests,
    stand_in::install,
};
use serde_json::{Value, json};

use crate::{namespace, rig::Rig};

const CERTIFICATE: Kind = Kind::new("cert-manager.io/v1", "Certificate", "certificates");
const PROMETHEUS: Kind = Kind::new("monitoring.coreos.com/v1", "Prometheus", "prometheuses");

#[tokio::test]
async fn cert_manager_is_asked_for_each_of_etcds_secrets() -> Result<()> {
    install(CERTIFICATE).await?;
    let namespace = namespace("cert-manager").await?;
    let rig = Rig::start(&namespace).await?;
    let issuer = json!({"name": "ours", "kind": "ClusterIssuer"});
    let tls = json!({"client": {"certManager": {"serverIssuerRef": issuer, "operatorClientIssuerRef": issuer}}, "peer": {"certManager": {"issuerRef": issuer}}});
    namespace
        .apply(&[manifests::object(ETCD_V1ALPHA2, "db", json!({"spec": {"version": "3.5.21", "tls": tls}}))])
        .await?;
    namespace.wait_refused(ETCD_V1ALPHA2, "db", "SecretMissing").await?;
    for (name, host) in
        [("db-operator-client", None), ("db-peer", Some("*.db")), ("db-server", Some("db-client"))]
    {
        let spec = namespace.get(CERTIFICATE, name).await?["spec"].take();
        ensure!(
            spec["secretName"] == format!("{name}-tls") && spec["issuerRef"]["kind"] == "ClusterIssuer",
            "{spec}"
        );
        let host = host.map(|host| json!(format!("{host}.cert-manager.svc.cluster.local")));
        ensure!(
            host.is_none_or(|host| spec["dnsNames"].as_array().is_some_and(|names| names.contains(&host))),
            "{spec}"
        );
    }
    rig.settle().await
}

#[tokio::test]
async fn a_probe_is_in_the_tenants_namespace_with_the_labels_that_prometheus_selects() -> Result<()> {
    install(PROBE).await.and(install(PROMETHEUS).await)?;
    let namespace = namespace("scraped").await?;
    let rig = Rig::start(&namespace).await?;
    let mut manifest = manifests::example("minio.yaml")?;
    let spec = &mut manifests::find(&mut manifest, TENANT)?["spec"];
    (spec["prometheusOperator"], spec["env"]) =
        (json!(true), json!([{"name": "PROMETHEUS_NAMESPACE", "value": "monitoring"}]));
    namespace.apply(&manifest).await?;
    namespace.wait(TENANT, "store", "warn", |tenant| finding(tenant, "NotScraped").is_object()).await?;

    let selectors =
        json!({"probeSelector": {"matchLabels": {"release": "stack"}}, "probeNamespaceSelector": {}});
    let prometheus =
        serde_json::from_value(manifests::object(PROMETHEUS, "main", json!({"spec": selectors})))?;
    namespace.api(PROMETHEUS).create(&kube::api::PostParams::default(), &prometheus).await?;
    let probe = namespace
        .wait(PROBE, "store-minio-0", "be selected", |probe| {
            probe["metadata"]["labels"]["release"] == "stack"
        })
        .await?;
    ensure!(
        probe["spec"]["prober"]
            == json!({"url": "store-minio.scraped.svc:443", "scheme": "https", "path": "/minio/v2/metrics/cluster"})
    );
    ensure!(namespace.secret("store-prometheus", "token").await?.split('.').count() == 3);
    rig.settle().await?;

    namespace.patch(TENANT, "store", json!({"spec": {"prometheusOperator": false}})).await?;
    rig.settle().await?;
    ensure!(
        namespace.list(PROBE, "").await?.is_empty()
            && namespace.find(kind::SECRET, "store-prometheus").await?.is_none()
    );
    Ok(())
}

#[tokio::test]
async fn the_servers_wait_for_kes_which_knows_their_certificate() -> Result<()> {
    let namespace = namespace("keyed").await?;
    let rig = Rig::start(&namespace).await?;
    let mut manifest = manifests::example("minio.yaml")?;
    manifests::find(&mut manifest, TENANT)?["spec"]["kes"] =
        json!({"kesSecret": {"name": "keys"}, "replicas": 1});
    namespace.apply(&manifest).await?;
    ensure!(namespace.wait_refused(TENANT, "store", "SecretMissing").await?["field"] == "spec.kes.kesSecret");
    namespace.apply(&[manifests::secret("keys", &[("server-config.yaml", "address: :7373")])]).await?;
    let pod = namespace.wait(kind::POD, "store-kes-0", "exist", |_| true).await?;
    let identity = &pod["spec"]["containers"][0]["env"][0];
    ensure!(
        identity["name"] == "MINIO_KES_IDENTITY" && identity["value"].as_str().map(str::len) == Some(64),
        "{identity}"
    );
    let served = ballast_control::pki::details(&namespace.secret("store-kes-tls", "public.crt").await?)?;
    ensure!(served.covers("store-kes-hl-svc.keyed.svc.cluster.local"));
    rig.settle().await?;
    ensure!(namespace.find(kind::STATEFUL_SET, "store-pool-0").await?.is_none(), "the servers did not wait");

    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}).to_string();
    namespace.kubectl(&["patch", "pod/store-kes-0", "--subresource=status", "--patch", &ready]).await?;
    let has_kes = |pod: &Value| {
        ["https://store-kes-hl-svc.keyed.svc.cluster.local:7373", "CAs/kes.crt", "store-client-tls"]
            .iter()
            .all(|text| pod.to_string().contains(text))
    };
    namespace.wait(kind::POD, "store-pool-0-0", "use KES", has_kes).await.map(drop)
}

#[tokio::test]
async fn a_budget_of_the_users_own_takes_the_place_of_ballasts() -> Result<()> {
    let namespace = namespace("budgets").await?;
    let rig = Rig::start(&namespace).await?;
    namespace.apply(&manifests::example("minio.yaml")?).await?;
    namespace.wait(kind::DISRUPTION_BUDGET, "store-pool-0", "exist", |_| true).await?;
    let spec = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"v1.min.io/tenant": "store"}}});
    namespace.apply(&[manifests::object(kind::DISRUPTION_BUDGET, "own", json!({"spec": spec}))]).await?;
    rig.settle().await?;
    ensure!(namespace.list(kind::DISRUPTION_BUDGET, "").await?.len() == 1);
    Ok(())
}

#[tokio::test]
async fn a_service_monitor_comes_and_goes_with_its_field() -> Result<()> {
    install(SERVICE_MONITOR).await?;
    let namespace = namespace("monitored").await?;
    let rig = Rig::start(&namespace).await?;
    let mut manifest = manifests::example("cassandra.yaml")?;
    for enabled in [true, false] {
        manifest[0]["spec"]["cassandra"]["telemetry"] =
            json!({"prometheus": {"enabled": enabled}, "vector": {"enabled": true}});
        namespace.apply(&manifest).await?;
        eventually("the ServiceMonitor", async || {
            let monitor = namespace.find(SERVICE_MONITOR, "demo-dc1-cass-servicemonitor").await?;
            ensure!(monitor.is_some() == enabled, "{monitor:?}");
            Ok(())
        })
        .await?;
    }
    let set = namespace.get(kind::STATEFUL_SET, "demo-dc1-r1-sts").await?;
    ensure!(set["spec"]["template"]["spec"]["containers"][1]["name"] == "server-system-logger", "{set}");
    rig.settle().await
}
