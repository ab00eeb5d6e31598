//! Both directions of the format, with the real Medusa working on a real node's volume.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ballast_harness::{
    Namespace,
    cassandra::PODS,
    images,
    kind::{self, K8SSANDRA_CLUSTER},
    run,
    store::Store,
    test,
};
use ballast_sandbox::files;
use serde_json::json;
use tokio::process::Command;

use super::{TABLE, cluster, expect_output, log_in, start};

const IMAGE: &str = images::CASSANDRA_4_0;
const POD: &str = "both-dc1-default-sts-0";

struct Medusa<'a> {
    store: &'a Store,
    folder: &'a Path,
    settings: String,
    volume: PathBuf,
}

impl<'a> Medusa<'a> {
    /// It sees the volume from outside the pod, and reaches `nodetool` through `kubectl`.
    async fn beside(
        namespace: &Namespace,
        store: &'a Store,
        folder: &'a Path,
        address: &str,
    ) -> Result<Self> {
        let claim = namespace.get(kind::CLAIM, &format!("server-data-{POD}")).await?;
        let volume = namespace
            .get(kind::VOLUME, claim["spec"]["volumeName"].as_str().context("it is unbound")?)
            .await?;
        let volume = PathBuf::from(volume["spec"]["local"]["path"].as_str().context("it has no path")?);
        let [yaml, nodetool] = ["cassandra.yaml", "nodetool"].map(|name| folder.join(name));
        let configuration = json!({
            "data_file_directories": [volume.join("data")], "commitlog_directory": volume.join("commitlog"),
            "saved_caches_directory": volume.join("saved_caches"), "listen_address": address, "rpc_address": address,
            "seed_provider": [{"class_name": "SimpleSeedProvider", "parameters": [{"seeds": address}]}],
        });
        files::write(&yaml, configuration.to_string())?;
        let script = format!(
            "#!/bin/sh\nexec kubectl exec -n {} {POD} -c cassandra -- nodetool \"$@\"\n",
            namespace.name
        );
        files::write(&nodetool, script)?;
        files::set_mode(&nodetool, 0o755)?;
        let (yaml, nodetool, password) =
            (yaml.display(), nodetool.display(), namespace.secret("both-superuser", "password").await?);
        let settings = format!(
            "[cassandra]\nconfig_file = {yaml}\nnodetool_executable = {nodetool}\nnodetool_flags =\nuse_sudo = False\n\
             resolve_ip_addresses = False\ncql_username = both-superuser\ncql_password = {password}\n"
        );
        Ok(Self { store, folder, settings, volume })
    }

    async fn run(&self, node: &str, more: &str, arguments: &[&str]) -> Result<String> {
        let mut medusa =
            self.store.medusa(self.folder, ("both", node), &format!("{}{more}", self.settings))?;
        run(medusa.args(arguments), "").await
    }
}

#[tokio::test]
async fn on_4_0_each_restores_what_the_other_wrote() -> Result<()> {
    test("medusa", async |namespace| {
        let (store, folder) = (Store::start("backups", false).await?, tempfile::tempdir()?);
        namespace.apply(&[store.secret()]).await?;
        let cql = start(namespace, IMAGE, &cluster("both", IMAGE, 1, &store.properties("both"))?).await?;
        let address = namespace.pod_ips(PODS).await?.remove(0);
        let medusa = Medusa::beside(namespace, &store, folder.path(), &address).await?;
        cql.create_table().await?;
        cql.query("CREATE INDEX ON sample.pairs (value)").await?;
        cql.fill(TABLE, 0..100).await?;
        // Above Medusa's threshold for uploads in parts.
        cql.query("CREATE TABLE sample.large (key int PRIMARY KEY, value blob) WITH compression = {'enabled': false}").await?;
        for key in 0..28 {
            cql.session.query_unpaged("INSERT INTO sample.large (key, value) VALUES (?, ?)", (key, vec![7_u8; 2 << 20])).await?;
        }
        for command in ["flush", "compact"] {
            run(Command::new(folder.path().join("nodetool")).args([command, "sample", "large"]), "").await?;
        }

        // As its old releases did, it names the node by its address. So this counts as another cluster's backup.
        medusa.run(&address, "", &["backup", "--backup-name=theirs"]).await?;
        let manifest = store.read(&format!("both/{address}/theirs/meta/manifest.json")).await?;
        ensure!(manifest.contains("-2\""), "no file has two parts: {manifest}");
        cql.fill(TABLE, 100..200).await?;
        namespace.back_up("ours").await?;
        expect_output(namespace, &["backup", "create", "k8c/both", "--name=ours-full", "--full"], 0, "files").await?;

        cql.query("DROP KEYSPACE sample").await?;
        namespace.restore("their-table", json!({"backup": "theirs", "tables": [TABLE]})).await?;
        cql.expect_rows(TABLE, 0..100).await?;
        cql.query("DROP KEYSPACE sample").await?;
        let job = namespace.restore("theirs", json!({"backup": "theirs"})).await?;
        ensure!(job["status"]["datacenterStopped"].is_string() && job["status"]["restoreMapping"]["in_place"] == false);
        let cql = log_in(namespace, "both").await?;
        cql.expect_rows(TABLE, 0..100).await?;
        ensure!(cql.query("SELECT key FROM sample.large").await?.len() == 28);

        let listed = medusa.run(POD, "", &["list-backups"]).await?;
        ensure!(listed.lines().filter(|line| line.starts_with("ours") && !line.contains("Incomplete")).count() == 2, "{listed}");
        for name in ["ours", "ours-full"] {
            let verdict = medusa.run(POD, "", &["verify", "--backup-name", name, "--enable-md5-checks"]).await?;
            ensure!(verdict.contains("Completion: OK") && verdict.contains("Manifest validated: OK"), "{verdict}");
        }
        restore_with_medusa(namespace, &medusa).await?;
        let cql = log_in(namespace, "both").await?;
        cql.expect_rows(TABLE, 0..200).await?;
        let query = format!("SELECT key FROM {TABLE} WHERE value = '{}'", cql.get("key-150").await?);
        ensure!(cql.query(&query).await? == [["key-150"]]);
        Ok(())
    })
    .await
}

async fn restore_with_medusa(namespace: &Namespace, medusa: &Medusa<'_>) -> Result<()> {
    let stop = async |stopped: bool| {
        let datacenters = json!([{"metadata": {"name": "dc1"}, "size": 1, "stopped": stopped}]);
        namespace
            .patch(K8SSANDRA_CLUSTER, "both", json!({"spec": {"cassandra": {"datacenters": datacenters}}}))
            .await
    };
    stop(true).await?;
    namespace.wait_until_no_pods().await?;
    let give_to =
        async |owner: &str| run(Command::new("chown").args(["-R", owner]).arg(&medusa.volume), "").await;
    // Medusa looks the owner up by name, and Cassandra's user has none outside the pod.
    give_to("0:0").await?;
    let in_a_pod = "[kubernetes]\nenabled = True\nuse_mgmt_api = True\n";
    let scratch = format!("--temp-dir={}", medusa.folder.display());
    medusa.run(POD, in_a_pod, &["restore-node", "--backup-name=ours", "--in-place", &scratch]).await?;
    give_to("999:999").await?;
    stop(false).await.map(drop)
}
