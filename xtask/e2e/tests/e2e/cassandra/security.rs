//! Encryption and logins that change while Cassandra runs.

use anyhow::{Result, ensure};
use ballast_harness::{
    Namespace,
    cassandra::{Cql, Options, PODS},
    condition, eventually, finding, images,
    kind::{self, K8SSANDRA_CLUSTER, STARGATE},
    load_image, manifests, run, test_alone,
};
use ballast_sandbox::{cache, tools};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tokio::process::Command;

use super::{
    cluster, edit, first_pod, metrics,
    topology::{change, filled, unnoticed},
};
use crate::{ballast, expect_output, expect_rest};

const ISSUED: &str = "demo-dc1-node-tls";

#[tokio::test]
#[ignore = "soak"]
async fn on_5_0_a_running_ring_is_encrypted_and_given_another_authority() -> Result<()> {
    let cluster = cluster(images::CASSANDRA_5_0, 3)?;
    let internode = |scope: &str, optional: bool| {
        let options =
            json!({"internode_encryption": scope, "optional": optional, "require_client_auth": !optional});
        json!({"config": {"cassandraYaml": {"server_encryption_options": options}}})
    };
    test_alone("cassandra-issued", async |namespace| {
        let cql = filled(namespace, images::CASSANDRA_5_0, &cluster).await?;
        edit(namespace, internode("all", false)).await?;
        namespace.wait_refused(K8SSANDRA_CLUSTER, "demo", "WouldSplitRing").await?;
        for (scope, optional) in [("none", true), ("all", true), ("all", false)] {
            unnoticed(&cql, "a step towards encryption", change(namespace, internode(scope, optional)))
                .await?;
        }

        let (pods, old) = (namespace.incarnations().await?, namespace.secret(ISSUED, "ca.crt").await?);
        unnoticed(&cql, "a new authority", async {
            namespace.delete(kind::SECRET, "demo-ballast-ca").await?;
            eventually("the old authority to go", async || {
                let trusted = namespace.secret(ISSUED, "ca.crt").await?;
                ensure!(!trusted.contains(&old), "it is still trusted");
                Ok(())
            })
            .await
        })
        .await?;
        ensure!(namespace.incarnations().await? == pods, "a pod was restarted");
        // A node that knows only the new authority has to connect to those that never restarted.
        unnoticed(&cql, "a restart after it", async {
            namespace.delete(kind::POD, manifests::name(&first_pod(namespace).await?)).await?;
            eventually("all to see one another", async || {
                let (_, said) = ballast(
                    namespace,
                    &["nodetool", "k8c/demo", "--pod=demo-dc1-default-sts-0", "status"],
                    "",
                )
                .await?;
                ensure!(said.matches("\nUN ").count() == 3, "{said}");
                Ok(())
            })
            .await
        })
        .await?;
        namespace.wait_ready(K8SSANDRA_CLUSTER, "demo").await?;
        expect_rest(namespace).await
    })
    .await
}

/// Makes a Secret with a Java key store that trusts itself, and gives its certificate.
async fn apply_stores(namespace: &Namespace, name: &str, password: &str) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let keytool = async |store: &str, words: &str| {
        let mut command = Command::new(tools::java(11)?.join("bin/keytool"));
        command.args(words.split(' ')).args([
            "-alias",
            "node",
            "-storetype",
            "JKS",
            "-keystore",
            store,
            "-storepass",
            password,
        ]);
        run(command.current_dir(&folder), "\n").await
    };
    keytool("keystore", "-genkeypair -keyalg RSA -dname CN=node").await?;
    keytool("keystore", "-exportcert -rfc -file node.crt").await?;
    keytool("truststore", "-importcert -noprompt -file node.crt").await?;
    let line = format!("{password}\n");
    let mut secret = manifests::secret(name, &[("keystore-password", &line), ("truststore-password", &line)]);
    for store in ["keystore", "truststore"] {
        secret["data"][store] = json!(BASE64_STANDARD.encode(std::fs::read(folder.path().join(store))?));
    }
    namespace.apply(&[secret]).await?;
    nudge(namespace).await?;
    Ok(std::fs::read_to_string(folder.path().join("node.crt"))?)
}

/// Any change to a pod has the kubelet bring its Secrets up to date.
async fn nudge(namespace: &Namespace) -> Result<()> {
    for pod in namespace.list(kind::POD, PODS).await? {
        namespace
            .annotate(kind::POD, manifests::name(&pod), json!({"nudged": rand::random::<u32>().to_string()}))
            .await?;
    }
    Ok(())
}

/// Its stores, its superuser and `cqlsh` all come from outside.
fn supplied() -> Result<Value> {
    let mut cluster = cluster(images::CASSANDRA_4_1, 2)?;
    let stores =
        |name: &str| json!({"keystoreSecretRef": {"name": name}, "truststoreSecretRef": {"name": name}});
    let injected = json!([{"name": "vaulted", "path": "/etc/secrets/demo-superuser"}]).to_string();
    let tools = cache::root()?.join("tools");
    let path = format!("{}:/opt/cassandra/bin:/opt/java/bin:/usr/bin:/bin", tools::cqlsh()?.display());
    let container = json!({"name": "cassandra", "env": [{"name": "PATH", "value": path}], "volumeMounts": [{"name": "tools", "mountPath": tools}]});
    let spec = json!({"secretsProvider": "external", "stargate": {"size": 1}, "cassandra": {
        "config": {"cassandraYaml": {
            "client_encryption_options": {"enabled": true, "optional": false},
            "server_encryption_options": {"internode_encryption": "all", "require_client_auth": true},
        }},
        "clientEncryptionStores": stores("to-clients"),
        "serverEncryptionStores": stores("to-peers"),
        "metadata": {"pods": {"annotations": {"k8ssandra.io/inject-secret": injected}}},
        "containers": [container],
        "extraVolumes": {"volumes": [{"name": "tools", "hostPath": {"path": tools}}]},
        "telemetry": {"cassandra": {"endpoint": {"port": "9500"}}},
    }});
    ballast_control::merge::overlay(&mut cluster["spec"], &spec);
    Ok(cluster)
}

#[tokio::test]
#[ignore = "soak"]
async fn on_4_1_stores_and_a_login_from_outside_change_in_place() -> Result<()> {
    const PASSWORD: &str = "100%:#secret";
    let cluster = supplied()?;
    let login =
        |password: &str| manifests::secret("vaulted", &[("username", "admin\n"), ("password", password)]);
    test_alone("cassandra-stores", async |namespace| {
        let connect = async |password: &str, certificate: &str| {
            let options = Options { trusted: Some(certificate), ..Options::default() };
            Cql::open(&namespace.pod_ips(PODS).await?, Some(("admin", password)), &options).await
        };
        load_image(images::CASSANDRA_4_1).await?;
        apply_stores(namespace, "to-peers", "peers' password").await?;
        let old = apply_stores(namespace, "to-clients", PASSWORD).await?;
        namespace.apply(&[login("first"), cluster.clone()]).await?;
        namespace.wait_ready(K8SSANDRA_CLUSTER, "demo").await?;
        let (pods, cql) = (namespace.incarnations().await?, connect("first", &old).await?);
        ensure!(
            Cql::connect(&namespace.pod_ips(PODS).await?, Some(("admin", "first"))).await.is_err(),
            "it spoke in the clear"
        );
        let datacenter = namespace.get(kind::CASSANDRA_DATACENTER, "dc1").await?.to_string();
        ensure!(
            !datacenter.contains("100%") && namespace.find(kind::SECRET, "demo-superuser").await?.is_none()
        );
        expect_stargate(namespace, &cql).await?;
        let text = metrics::scrape(&first_pod(namespace).await?, 9500).await?;
        ensure!(
            text.contains("table_live_ss_table_count{") && !text.contains("table_bloom_filter_false_ratio{")
        );

        namespace.apply(&[login(PASSWORD)]).await?;
        let new = apply_stores(namespace, "to-clients", PASSWORD).await?;
        eventually("the new certificate and password", async || connect(PASSWORD, &new).await).await?;
        let query = ["cql", "k8c/demo", "--", "-e", "SELECT role FROM system_auth.roles"];
        expect_output(namespace, &query, 0, "admin").await?;
        // A Secret of that name takes the place of the files.
        namespace
            .apply(&[manifests::secret("demo-superuser", &[("username", "admin"), ("password", "th%ird")])])
            .await?;
        eventually("the third password", async || connect("th%ird", &new).await).await?;
        eventually("cqlsh to log in", async || {
            let (code, said) =
                ballast(namespace, &["cql", "k8c/demo"], "SELECT cluster_name FROM system.local;\n").await?;
            ensure!(code == 0 && said.contains("demo"), "{said}");
            Ok(())
        })
        .await?;
        let left = namespace
            .exec(manifests::name(&first_pod(namespace).await?), "cassandra", &["ls", "/tmp"])
            .await?;
        ensure!(!left.contains("login-"), "{left}");

        apply_stores(namespace, "to-clients", "another password").await?;
        namespace
            .wait(K8SSANDRA_CLUSTER, "demo", "warn", |live| finding(live, "StoresNotLoaded").is_object())
            .await?;
        connect("th%ird", &new).await?;
        // Stargate's pods come first.
        ensure!(namespace.incarnations().await?.ends_with(&pods[pods.len() - 2..]), "a pod was restarted");
        Ok(())
    })
    .await
}

/// The sandbox has no image of it, so this is as far as it gets.
async fn expect_stargate(namespace: &Namespace, cql: &Cql) -> Result<()> {
    let is_deploying =
        |live: &Value| condition(live, "Ready")["reason"] == "Deploying" && live["status"]["replicas"] == 1;
    let status =
        namespace.wait(STARGATE, "demo-dc1-stargate", "deploy", is_deploying).await?["status"].take();
    ensure!(status["deploymentRefs"] == json!(["demo-dc1-default-stargate-deployment"]), "{status}");
    namespace.get(kind::SERVICE, "demo-dc1-stargate-service").await?;
    ensure!(
        namespace
            .secret("demo-dc1-stargate-config", "cassandra.yaml")
            .await?
            .contains(r#""keystore_password":"peers' password""#)
    );
    ensure!(cql.replication("data_endpoint_auth").await? == json!({"dc1": "2"}));
    cql.query(r#"SELECT auth_token, username, created_timestamp FROM data_endpoint_auth."token""#)
        .await
        .map(drop)
}
