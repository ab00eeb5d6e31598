//! Certificates, CAs and passwords that change while the cluster serves.

use std::time::Duration;

use anyhow::{Result, ensure};
use ballast_control::certificates::{ISSUER_ANNOTATION, OWN_ISSUER};
use ballast_harness::{
    Namespace, Writer,
    etcd::Etcdctl,
    eventually,
    kind::{self, ETCD_V1ALPHA1, ETCD_V1ALPHA2, Kind},
    manifests, test,
};
use serde_json::json;

use super::{NAME, certify, cluster, prepare};

/// Until the members trust only the CA in `secret`.
async fn expect_rotation(namespace: &Namespace, kind: Kind, secret: &str) -> Result<()> {
    eventually("the old CA to go", async || {
        let (trusted, wanted) = (
            namespace.secret("store-ballast-tls", "peers.ca").await?,
            namespace.secret(secret, "ca.crt").await?,
        );
        let pods = namespace.list(kind::POD, "").await?;
        let has_restarted_twice =
            |pod: &&serde_json::Value| pod["metadata"]["annotations"]["ballast.dev/trust"] == "2";
        ensure!(trusted == wanted && pods.iter().filter(has_restarted_twice).count() == 3, "{trusted}");
        Ok(())
    })
    .await?;
    namespace.wait_ready(kind, NAME).await.map(drop)
}

#[tokio::test]
#[ignore = "soak"]
async fn ballast_issues_in_cert_managers_place_and_changes_the_password_and_the_peers_ca() -> Result<()> {
    let issuer = json!({"name": "absent"});
    let spec = json!({
        "tls": {
            "client": {"certManager": {"serverIssuerRef": issuer, "operatorClientIssuerRef": issuer}},
            "peer": {"certManager": {"issuerRef": issuer}},
        },
        "auth": {"enabled": true, "rootCredentialsSecretRef": {"name": "login"}},
    });
    test("issued", async |namespace| {
        prepare(namespace).await?;
        let log_in_with =
            async |password| namespace.apply(&[manifests::secret("login", &[("password", password)])]).await;
        log_in_with("first").await?;
        namespace.apply(&[cluster(ETCD_V1ALPHA2, spec)]).await?;
        namespace.wait_refused(ETCD_V1ALPHA2, NAME, "CertManagerNotInstalled").await?;
        namespace.annotate(ETCD_V1ALPHA2, NAME, json!({ISSUER_ANNOTATION: OWN_ISSUER})).await?;
        namespace.wait_ready(ETCD_V1ALPHA2, NAME).await?;

        let mut etcd =
            Etcdctl::new(&format!("https://store-client.{}.svc.cluster.local:2379", namespace.name))?;
        for (option, key) in [("CACERT", "ca.crt"), ("CERT", "tls.crt"), ("KEY", "tls.key")] {
            etcd = etcd.with_file(option, &namespace.secret("store-operator-client-tls", key).await?)?;
        }
        log_in_with("second").await?;
        let etcd = etcd.with("USER", "root:second");
        let rotation = async {
            let pods = namespace.incarnations().await?;
            namespace.delete(kind::SECRET, "store-peer-tls").await?;
            namespace.settle(Duration::from_secs(2)).await?;
            ensure!(
                namespace.secret("store-ballast-tls", "peers.tls.crt").await?
                    == namespace.secret("store-peer-tls", "tls.crt").await?
            );
            ensure!(namespace.incarnations().await? == pods, "a renewal restarted a member");

            namespace.delete(kind::SECRET, "store-ballast-peer-ca").await?;
            expect_rotation(namespace, ETCD_V1ALPHA2, "store-peer-tls").await
        };
        etcd.writes_during(rotation).await.map(drop)
    })
    .await
}

#[tokio::test]
#[ignore = "soak"]
async fn secrets_that_get_a_new_ca_all_at_once_cost_no_quorum() -> Result<()> {
    test("new-ca", async |namespace| {
        prepare(namespace).await?;
        certify(namespace, "store-headless", NAME).await.map(drop)?;
        let tls = json!({"peerSecret": "members", "peerTrustedCASecret": "root"});
        namespace.apply(&[cluster(ETCD_V1ALPHA1, json!({"security": {"tls": tls}}))]).await?;
        let etcd = super::serving(namespace, ETCD_V1ALPHA1, 3).await?;
        let rotation = async {
            certify(namespace, "store-headless", NAME).await.map(drop)?;
            expect_rotation(namespace, ETCD_V1ALPHA1, "root").await
        };
        // A write that is under way when its member stops fails; a lost quorum would fail many.
        let refused = etcd.writes_during(rotation).await?;
        ensure!(refused <= 6, "{refused} writes were refused");
        Ok(())
    })
    .await
}
