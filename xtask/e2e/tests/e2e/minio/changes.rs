//! Pools that come and go, and certificates that change, while a client writes.

use anyhow::{Context, Result, ensure};
use ballast_control::pki::{self, Identity, Pair, Usage};
use ballast_harness::{
    Namespace, Writer, eventually,
    kind::{self, TENANT},
    manifests,
    minio::{ALIAS, Login, Mc},
    test,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value, json};

use super::{NAME, edit, example, prepare, root, start};
use crate::expect_rest;

#[tokio::test]
#[ignore = "soak"]
async fn a_tenant_takes_a_bucket_and_a_pool_and_gives_up_its_first_pool_once_that_is_empty() -> Result<()> {
    test("pools", async |namespace| {
        let first = start(namespace, (1, 2), json!({})).await?["spec"]["pools"][0].take();
        let mut second = first.clone();
        second["name"] = json!("pool-1");
        let (mc, pods) = (root(namespace).await?, namespace.incarnations().await?);
        edit(namespace, json!({"buckets": [{"name": "demo"}, {"name": "locked", "objectLock": true}]}))
            .await?;
        mc.run(&["retention", "set", "--default", "governance", "1d", &format!("{ALIAS}/locked")]).await?;
        mc.put("locked/key", "kept").await?;
        ensure!(namespace.incarnations().await? == pods, "a new bucket restarted a server");

        mc.writes_during(async {
            namespace.patch(TENANT, NAME, json!({"spec": {"pools": [second]}})).await?;
            namespace.wait_refused(TENANT, NAME, "PoolRemoved").await?;
            edit(
                namespace,
                json!({"pools": [first, second], "env": [{"name": "MINIO_NOTE", "value": "$(a) b"}]}),
            )
            .await?;
            eventually("both pools", async || mc.expect_drives(4).await).await?;
            ensure!(
                namespace.exec("store-pool-0-0", "minio", &["sh", "-c", "echo $MINIO_NOTE"]).await?
                    == "$(a) b\n"
            );
            edit(namespace, json!({"pools": [second]})).await?;
            eventually("one pool", async || mc.expect_drives(2).await).await
        })
        .await?;
        ensure!(mc.get("locked/key").await? == "kept");
        Mc::through_service(namespace, &Login::new("demo", "change-this-one-too")).await?.buckets().await?;
        ensure!(
            namespace.find(kind::STATEFUL_SET, "store-pool-0").await?.is_none()
                && namespace.list(kind::CLAIM, "").await?.len() == 4
        );

        namespace.delete(kind::SECRET, "ballast.tenant.minio.min.io.store").await?;
        expect_rest(namespace).await?;
        namespace.wait_ready(TENANT, NAME).await?;
        namespace.patch(TENANT, NAME, json!({"spec": {"pools": [second, first]}})).await?;
        namespace.wait_refused(TENANT, NAME, "LeftoverClaim").await.map(drop)
    })
    .await
}

/// As cert-manager would write it.
async fn certify(namespace: &Namespace, authority: &Pair) -> Result<String> {
    let names =
        ["minio", "*.store-hl"].map(|host| format!("{host}.{}.svc.cluster.local", namespace.name)).into();
    let pair = pki::issue(authority, &Identity { names, ..Identity::default() }, Usage::Server, pki::YEAR)?;
    let entries =
        [("tls.crt", &*pair.certificate), ("tls.key", &pair.key), ("ca.crt", &authority.certificate)];
    namespace.apply(&[manifests::secret("serving", &entries)]).await.map(|()| pair.certificate)
}

async fn expect_served(namespace: &Namespace, certificate: &str) -> Result<()> {
    let wanted = CertificateDer::from_pem_slice(certificate.as_bytes())?;
    ballast_harness::within(std::time::Duration::from_mins(8), "the new certificate", async || {
        // A new client, since a resumed session shows the certificate that it began with.
        let http = reqwest::Client::builder().tls_danger_accept_invalid_certs(true).tls_info(true).build()?;
        for address in namespace.pod_ips("").await? {
            let answer = http.get(format!("https://{address}:9000/minio/health/live")).send().await?;
            let served =
                answer.extensions().get::<reqwest::tls::TlsInfo>().and_then(|tls| tls.peer_certificate());
            ensure!(served.context("no certificate")? == wanted.as_ref(), "{address} has the old one");
        }
        Ok(())
    })
    .await?;
    namespace.wait_ready(TENANT, NAME).await.map(drop)
}

#[tokio::test]
#[ignore = "soak"]
async fn a_renewal_restarts_nothing_and_a_new_ca_one_server_at_a_time() -> Result<()> {
    let spec = json!({"requestAutoCert": false, "externalCertSecret": [{"name": "serving", "type": "cert-manager.io/v1"}]});
    test("minio-ca", async |namespace| {
        prepare(namespace).await?;
        let (old, new) = (pki::new_authority("CA", pki::YEAR)?, pki::new_authority("CA", pki::YEAR)?);
        certify(namespace, &old).await?;
        namespace.apply(&example((4, 1), &spec)?).await?;
        namespace.wait_ready(TENANT, NAME).await?;
        let url = format!("https://minio.{}.svc.cluster.local", namespace.name);
        let mc = Mc::new(
            &url,
            &Login::new("demo", "change-this-one-too"),
            &[&*old.certificate, &new.certificate].concat(),
        )?;
        let rotation = async {
            let pods = namespace.incarnations().await?;
            expect_served(namespace, &certify(namespace, &old).await?).await?;
            ensure!(namespace.incarnations().await? == pods, "a renewal restarted a server");
            expect_served(namespace, &certify(namespace, &new).await?).await?;
            // It makes new connections to every peer.
            namespace.delete(kind::POD, "store-pool-0-0").await?;
            namespace
                .wait(TENANT, NAME, "be whole", |tenant: &Value| tenant["status"]["healthStatus"] == "green")
                .await?;
            eventually("every drive", async || mc.expect_drives(4).await).await
        };
        let refused = mc.writes_during(rotation).await?;
        ensure!(refused <= 5, "{refused} writes were refused");
        Ok(())
    })
    .await
}
