//! EtcdCluster, in both APIs.

mod changes;
mod healing;
mod rotation;

use anyhow::{Result, ensure};
use ballast_control::pki::{self, Identity, Pair, Usage};
use ballast_harness::{
    Namespace, Writer,
    etcd::Etcdctl,
    eventually, images,
    kind::{self, ETCD_V1ALPHA1, ETCD_V1ALPHA2, Kind},
    load_image, manifests, operator, test, test_alone,
};
use serde_json::{Value, json};

use crate::{backup::etcd::expect_snapshot, expect_rest};

pub const NAME: &str = "store";

pub fn cluster(kind: Kind, mut spec: Value) -> Value {
    if kind == ETCD_V1ALPHA2 && spec["version"].is_null() {
        spec["version"] = json!("3.5.21");
    }
    manifests::object(kind, NAME, json!({"spec": spec}))
}

fn client_service(kind: Kind) -> &'static str {
    if kind == ETCD_V1ALPHA1 { NAME } else { "store-client" }
}

pub async fn prepare(namespace: &Namespace) -> Result<()> {
    for image in [images::ETCD, images::ETCD_3_5_12, images::ETCD_3_6] {
        load_image(image).await?;
    }
    namespace.restrict().await
}

/// Waits for `Ready`, and then for the Service to lead to that many voters.
pub async fn serving(namespace: &Namespace, kind: Kind, voters: usize) -> Result<Etcdctl> {
    namespace.wait_ready(kind, NAME).await?;
    let etcd = Etcdctl::through(namespace, client_service(kind)).await?;
    eventually("the Service", async || etcd.members().await).await?;
    etcd.expect_voters(voters).await.map(|()| etcd)
}

#[tokio::test]
async fn seed_004_runs_on_empty_dirs_and_refills_a_lost_member() -> Result<()> {
    let Some(seed) = manifests::seed("004-etcdcluster-emptydir.yaml")? else { return Ok(()) };
    test("seed-004", async |namespace| {
        let name = "etcdcluster-sample";
        prepare(namespace).await?;
        namespace.apply(&seed).await?;
        namespace.wait_ready(ETCD_V1ALPHA1, name).await?;
        ensure!(namespace.get(kind::STATEFUL_SET, name).await?["status"]["readyReplicas"] == 3);
        ensure!(namespace.list(kind::CLAIM, "").await?.is_empty(), "it has a claim");
        let etcd = Etcdctl::through(namespace, name).await?;
        eventually("a write", async || etcd.put("key", "kept").await).await?;
        etcd.expect_voters(3).await?;
        expect_rest(namespace).await?;

        namespace.delete(kind::POD, "etcdcluster-sample-0").await?;
        eventually("every member to hold the key", async || {
            let addresses = namespace.pod_ips("").await?;
            ensure!(addresses.len() == 3, "a pod is missing");
            for address in addresses {
                let member = Etcdctl::new(&format!("http://{address}:2379"))?;
                ensure!(
                    member.run(&["get", "key", "--consistency=s"]).await? == "key\nkept\n",
                    "{address} lacks it"
                );
            }
            etcd.expect_voters(3).await
        })
        .await?;
        namespace.wait_ready(ETCD_V1ALPHA1, name).await.map(drop)
    })
    .await
}

async fn comes_back_with_its_data(namespace: &Namespace, kind: Kind, seed: u64) -> Result<()> {
    let manifest = [cluster(kind, json!({"replicas": 3}))];
    prepare(namespace).await?;
    let bring_up = async || {
        namespace.apply(&manifest).await?;
        namespace.wait_ready(kind, NAME).await
    };
    operator::crash_during(namespace, seed, 3, bring_up()).await?;
    let etcd = serving(namespace, kind, 3).await?;
    etcd.put("key", "kept").await?;
    let members = etcd.members().await?;

    namespace.delete(kind, NAME).await?;
    namespace.wait_until_no_pods().await?;
    operator::crash_during(namespace, seed + 1, 2, bring_up()).await?;
    let etcd = serving(namespace, kind, 3).await?;
    ensure!(etcd.get("key").await? == "kept" && etcd.members().await? == members);
    ensure!(namespace.list(kind::CLAIM, "").await?.len() == 3);
    Ok(())
}

#[tokio::test]
#[ignore = "soak"]
async fn v1alpha1_on_claims_outlives_its_resource_and_the_operator() -> Result<()> {
    test_alone("aenix-again", async |namespace| comes_back_with_its_data(namespace, ETCD_V1ALPHA1, 10).await)
        .await
}

#[tokio::test]
#[ignore = "soak"]
async fn v1alpha2_on_claims_outlives_its_resource_and_the_operator() -> Result<()> {
    test_alone("cozy-again", async |namespace| comes_back_with_its_data(namespace, ETCD_V1ALPHA2, 20).await)
        .await
}

/// Makes the edits in turn while a client writes. No write that was acknowledged may be missing afterwards.
async fn changes_under_load(
    namespace: &Namespace,
    kind: Kind,
    spec: Value,
    edits: &[(Value, usize)],
) -> Result<()> {
    prepare(namespace).await?;
    namespace.apply(&[cluster(kind, spec)]).await?;
    let editing = async {
        for (edit, voters) in edits {
            namespace.patch(kind, NAME, json!({"spec": edit})).await?;
            serving(namespace, kind, *voters).await?;
        }
        Ok(())
    };
    serving(namespace, kind, 3).await?.writes_during(editing).await?;
    let pods = namespace.list(kind::POD, "").await?;
    ensure!(pods.iter().all(|pod| pod.to_string().contains("--snapshot-count=5000")), "a pod lacks the edit");
    Ok(())
}

#[tokio::test]
#[ignore = "soak"]
async fn v1alpha1_grows_shrinks_and_rolls() -> Result<()> {
    let edits = [
        (json!({"replicas": 4}), 4),
        (json!({"replicas": 3}), 3),
        (json!({"options": {"snapshot-count": "5000"}}), 3),
    ];
    test("aenix-edits", async |namespace| {
        changes_under_load(namespace, ETCD_V1ALPHA1, json!({"replicas": 3}), &edits).await?;
        ensure!(
            namespace.list(kind::CLAIM, "").await?.len() == 3,
            "the claim of the member that left remains"
        );

        let smaller =
            json!({"volumeClaimTemplate": {"spec": {"resources": {"requests": {"storage": "1Gi"}}}}});
        namespace.patch(ETCD_V1ALPHA1, NAME, json!({"spec": {"storage": smaller}})).await?;
        namespace.wait_refused(ETCD_V1ALPHA1, NAME, "StorageShrinks").await.map(drop)
    })
    .await
}

#[tokio::test]
async fn v1alpha2_in_memory_grows_shrinks_and_rolls_on_3_6() -> Result<()> {
    let spec = json!({"version": "3.6.17", "storage": {"medium": "Memory", "size": "512Mi"}});
    let edits = [
        (json!({"replicas": 4}), 4),
        (json!({"replicas": 3}), 3),
        (json!({"options": {"snapshotCount": 5000}}), 3),
    ];
    test("cozy-edits", async |namespace| {
        changes_under_load(namespace, ETCD_V1ALPHA2, spec, &edits).await?;
        ensure!(namespace.list(kind::CLAIM, "").await?.is_empty(), "it has a claim");
        expect_rest(namespace).await
    })
    .await
}

/// Puts a certificate for the members and one for `root` into Secrets `members` and `root`, and returns a client
/// that trusts them, with the latter.
async fn certify(
    namespace: &Namespace,
    headless: &str,
    service: &str,
) -> Result<(impl Fn() -> Result<Etcdctl>, Pair)> {
    let authority = pki::new_authority("test", pki::YEAR)?;
    let host = format!("{service}.{}.svc.cluster.local", namespace.name);
    let members = format!("*.{headless}.{}.svc", namespace.name);
    let names = vec![host.clone(), format!("{members}.cluster.local"), members];
    let issue = |common_name: &str, names| {
        let identity = Identity { common_name: common_name.into(), organization: None, names };
        pki::issue(&authority, &identity, Usage::Both, pki::YEAR)
    };
    let root = issue("root", Vec::new())?;
    for (name, pair) in [("members", &issue("members", names)?), ("root", &root)] {
        let entries =
            [("tls.crt", &*pair.certificate), ("tls.key", &pair.key), ("ca.crt", &authority.certificate)];
        namespace.apply(&[manifests::secret(name, &entries)]).await?;
    }
    let client =
        move || Etcdctl::new(&format!("https://{host}:2379"))?.with_file("CACERT", &authority.certificate);
    Ok((client, root))
}

#[tokio::test]
async fn v1alpha1_with_mutual_tls_knows_root_by_its_certificate() -> Result<()> {
    test("aenix-tls", async |namespace| {
        prepare(namespace).await?;
        let (client, root) = certify(namespace, "store-headless", NAME).await?;
        let tls = json!({
            "serverSecret": "members", "peerSecret": "members", "peerTrustedCASecret": "members",
            "clientSecret": "root", "clientTrustedCASecret": "root",
        });
        namespace
            .apply(&[cluster(ETCD_V1ALPHA1, json!({"security": {"tls": tls, "enableAuth": true}}))])
            .await?;
        namespace.wait_ready(ETCD_V1ALPHA1, NAME).await?;
        let etcd = client()?.with_file("CERT", &root.certificate)?.with_file("KEY", &root.key)?;
        eventually("a write", async || etcd.put("key", "value").await).await?;
        ensure!(etcd.run(&["auth", "status"]).await?.contains("Status: true"));
        ensure!(client()?.get("key").await.is_err(), "a client with no certificate got in");
        expect_snapshot(namespace).await
    })
    .await
}

#[tokio::test]
async fn v1alpha2_waits_for_its_password_and_then_demands_it() -> Result<()> {
    test("cozy-tls", async |namespace| {
        prepare(namespace).await?;
        let (client, _) = certify(namespace, NAME, "store-client").await?;
        let members = json!({"name": "members"});
        let spec = json!({
            "tls": {"client": {"serverSecretRef": members}, "peer": {"secretRef": members}},
            "auth": {"enabled": true, "rootCredentialsSecretRef": {"name": "login"}},
        });
        namespace.apply(&[cluster(ETCD_V1ALPHA2, spec)]).await?;
        namespace.wait_refused(ETCD_V1ALPHA2, NAME, "SecretMissing").await?;
        namespace.apply(&[manifests::secret("login", &[("password", "a \"long\" one")])]).await?;
        ensure!(namespace.wait_ready(ETCD_V1ALPHA2, NAME).await?["status"]["authEnabled"] == true);
        let etcd = client()?.with("USER", "root:a \"long\" one");
        eventually("a write", async || etcd.put("key", "value").await).await?;
        ensure!(client()?.get("key").await.is_err(), "a client with no password got in");
        expect_snapshot(namespace).await?;
        expect_rest(namespace).await
    })
    .await
}
