//! Members that run, and that the operator or their peers cannot talk to.

use std::{fs, time::Duration};

use anyhow::{Context, Result, ensure};
use ballast_control::pki::{self, Identity, Pair, Usage};
use ballast_harness::{
    Namespace, eventually, finding, images,
    kind::{self, TENANT},
    load_image, manifests,
    minio::{Login, Mc},
    run, test,
};
use serde_json::json;
use tokio::process::Command;

use super::{apply_etcd, expect_cause, expect_etcd_cause, expect_etcd_recovery};

/// Runs iptables in the network of each pod here. Nothing in the sandbox enforces a NetworkPolicy.
async fn iptables(namespace: &Namespace, rule: &str) -> Result<()> {
    for pod in namespace.list(kind::POD, "").await? {
        let id = pod["status"]["containerStatuses"][0]["containerID"].as_str().context("it does not run")?;
        let is_inside = |process: &fs::DirEntry| {
            let groups = fs::read_to_string(process.path().join("cgroup")).unwrap_or_default();
            groups.contains(id.trim_start_matches("containerd://"))
        };
        let process = fs::read_dir("/proc")?.flatten().find(is_inside).context("it has no process")?;
        let mut nsenter = Command::new("nsenter");
        run(
            nsenter
                .args(["--net", "--target"])
                .arg(process.file_name())
                .arg("iptables")
                .args(rule.split(' ')),
            "",
        )
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_member_that_refuses_connections_and_one_behind_a_network_policy() -> Result<()> {
    test("unreachable", async |namespace| {
        apply_etcd(namespace, json!({})).await?;
        expect_etcd_recovery(namespace).await?;
        iptables(namespace, "-A INPUT -i eth0 -p tcp --dport 2379 -j REJECT --reject-with tcp-reset").await?;
        expect_etcd_cause(namespace, "ConnectionRefused", &["store-0", "2379"]).await?;

        let policy = |name, labels| {
            manifests::object(
                kind::NETWORK_POLICY,
                name,
                json!({"spec": {"podSelector": {"matchLabels": labels}}}),
            )
        };
        namespace.apply(&[policy("others", json!({"app": "other"})), policy("deny-all", json!({}))]).await?;
        iptables(namespace, "-R INPUT 1 -i eth0 -p tcp --dport 2379 -j DROP").await?;
        expect_etcd_cause(namespace, "Unreachable", &["store-0", "in NetworkPolicy deny-all."]).await?;
        iptables(namespace, "-F INPUT").await?;
        expect_etcd_recovery(namespace).await
    })
    .await
}

#[tokio::test]
async fn lost_quorum() -> Result<()> {
    test("quorum", async |namespace| {
        apply_etcd(namespace, json!({"replicas": 3})).await?;
        expect_etcd_recovery(namespace).await?;
        iptables(namespace, "-A INPUT -p tcp --dport 2380 -j REJECT --reject-with tcp-reset").await?;
        expect_etcd_cause(namespace, "QuorumLost", &["no leader"]).await?;
        iptables(namespace, "-F INPUT").await?;
        expect_etcd_recovery(namespace).await
    })
    .await
}

#[tokio::test]
async fn a_certificate_that_is_untrusted_and_then_one_that_has_expired() -> Result<()> {
    test("certificates", async |namespace| {
        let (authority, stranger) =
            (pki::new_authority("ours", pki::YEAR)?, pki::new_authority("other", pki::YEAR)?);
        let certify = async |name: &str, issuer: &Pair, lifetime| {
            let members = format!("*.store-headless.{}.svc", namespace.name);
            let names = vec![format!("{members}.cluster.local"), members];
            let pair = pki::issue(
                issuer,
                &Identity { common_name: name.into(), organization: None, names },
                Usage::Both,
                lifetime,
            )?;
            let entries =
                [("tls.crt", &*pair.certificate), ("tls.key", &pair.key), ("ca.crt", &authority.certificate)];
            namespace.apply(&[manifests::secret(name, &entries)]).await
        };
        certify("server", &authority, pki::YEAR).await?;
        certify("client", &authority, pki::YEAR).await?;
        let tls =
            json!({"serverSecret": "server", "clientSecret": "client", "clientTrustedCASecret": "client"});
        apply_etcd(namespace, json!({"security": {"tls": tls}})).await?;
        expect_etcd_recovery(namespace).await?;

        certify("client", &stranger, pki::YEAR).await?;
        expect_etcd_cause(namespace, "CertificateUntrusted", &["spec.security.tls"]).await?;
        certify("client", &authority, Duration::ZERO).await?;
        expect_etcd_cause(namespace, "CertificateExpired", &["clientSecret", "Secret client"]).await?;
        certify("client", &authority, pki::YEAR).await?;
        expect_etcd_recovery(namespace).await
    })
    .await
}

#[tokio::test]
async fn a_certificate_that_is_never_signed_is_named_and_then_issued_by_the_tenants_own_ca() -> Result<()> {
    let mut manifest = manifests::example("minio.yaml")?;
    manifests::find(&mut manifest, TENANT)?["spec"]["pools"][0]["servers"] = json!(1);
    test("unsigned", async |namespace| {
        load_image(images::MINIO).await?;
        // It keeps the signer from answering this namespace's requests.
        let (name, api_version) = (&namespace.name, "admissionregistration.k8s.io/v1");
        let rule = json!({"apiGroups": ["certificates.k8s.io"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["certificatesigningrequests/status"]});
        let objects = json!({"apiVersion": "v1", "kind": "List", "items": [
            {"apiVersion": api_version, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": name}, "spec": {
                "matchConstraints": {"resourceRules": [rule]},
                "validations": [{"expression": format!("!object.metadata.name.contains('{name}')")}],
            }},
            {"apiVersion": api_version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": name},
                "spec": {"policyName": name, "validationActions": ["Deny"]}},
        ]});
        let kubectl = async |verb| run(Command::new("kubectl").args([verb, "--filename=-"]), &objects.to_string()).await;
        kubectl("create").await?;
        // The API server takes in new policies once a second, and does not say when.
        tokio::time::sleep(Duration::from_secs(3)).await;
        namespace.apply(&manifest).await?;
        expect_cause(namespace, TENANT, "store", "CertificateNotSigned", &["requestAutoCert"]).await?;
        let tenant = namespace.wait_ready(TENANT, "store").await;
        kubectl("delete").await?;
        ensure!(finding(&tenant?, "CertificateNotSigned")["cause"].to_string().contains("store-ca-bundle"));
        let bundle = namespace.get(kind::CONFIG_MAP, "store-ca-bundle").await?;
        let url = format!("https://minio.{name}.svc.cluster.local");
        let mc = Mc::new(&url, &Login::new("demo", "change-this-one-too"), bundle["data"]["ca.crt"].as_str().context("no CA")?)?;
        eventually("a write", async || mc.put("demo/key", "value").await).await
    })
    .await
}
