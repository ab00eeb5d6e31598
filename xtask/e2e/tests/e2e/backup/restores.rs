//! One ring's backups through crashes, and every way of restoring them.

use anyhow::{Context, Result, ensure};
use ballast_harness::{
    Namespace, Sandbox,
    backup::job,
    cassandra::{Cql, PODS},
    eventually, finding, images,
    kind::{self, BACKUP_JOB, K8SSANDRA_CLUSTER, MEDUSA_BACKUP, MEDUSA_SCHEDULE, MEDUSA_TASK, RESTORE_JOB},
    manifests, operator,
    store::Store,
    test_alone,
};
use serde_json::{Value, json};

use super::{TABLE, cluster, expect_output, log_in, start};

const IMAGE: &str = images::CASSANDRA_5_0;
const POD: &str = "shop-dc1-default-sts-0";
/// Medusa drops a table of such a name in a restore into another cluster.
const PEERS: &str = "sample.peers_log";
const SCHEMA: [&str; 5] = [
    "CREATE TYPE sample.place (street text)",
    "CREATE TABLE sample.peers_log (key text PRIMARY KEY, value text, home frozen<place>, dropped int)",
    "CREATE INDEX ON sample.peers_log (value)",
    "CREATE INDEX ON sample.pairs (value) USING 'sai'",
    "CREATE MATERIALIZED VIEW sample.by_value AS SELECT key, value FROM sample.pairs \
     WHERE key IS NOT NULL AND value IS NOT NULL PRIMARY KEY (value, key)",
];

fn with_views(mut cluster: Value) -> Value {
    cluster["spec"]["cassandra"]["config"]["cassandraYaml"] = json!({"materialized_views_enabled": true});
    cluster
}

async fn expect_data(cql: &Cql) -> Result<()> {
    for table in [TABLE, PEERS, "sample.by_value"] {
        eventually("the rows", async || cql.expect_rows(table, 0..300).await).await?;
    }
    let value = cql.get("key-7").await?;
    for table in [TABLE, PEERS] {
        let query = format!("SELECT key FROM {table} WHERE value = '{value}'");
        let found = eventually("the index", async || cql.query(&query).await).await?;
        ensure!(found == [["key-7"]], "the index of {table} gives {found:?}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "soak"]
async fn on_5_0_backups_outlast_crashes_and_restores_lose_nothing() -> Result<()> {
    test_alone("restores", async |namespace| {
        let mut store = Store::start("backups", false).await?;
        namespace.apply(&[store.secret()]).await?;
        let cql = start(namespace, IMAGE, &with_views(cluster("shop", IMAGE, 2, &store.properties("shop"))?))
            .await?;
        cql.create_table().await?;
        for statement in SCHEMA {
            cql.query(statement).await?;
        }
        tokio::try_join!(cql.fill(TABLE, 0..300), cql.fill(PEERS, 0..300))?;
        cql.query("UPDATE sample.peers_log SET dropped = 1 WHERE key = 'key-1'").await?;

        resumes(namespace, &mut store).await?;
        cql.query("ALTER TABLE sample.peers_log DROP dropped").await?;
        shares_and_purges(namespace, &store).await?;
        fails_harmlessly(namespace, &store, &cql).await?;
        restores_tables(namespace).await?;
        restores_in_place(namespace).await?;
        namespace.delete(K8SSANDRA_CLUSTER, "shop").await?;
        restores_into_one_node(&store).await
    })
    .await
}

async fn set_storage(namespace: &Namespace, properties: Value) -> Result<()> {
    namespace
        .patch(K8SSANDRA_CLUSTER, "shop", json!({"spec": {"medusa": {"storageProperties": properties}}}))
        .await?;
    namespace.wait_ready(K8SSANDRA_CLUSTER, "shop").await.map(drop)
}

/// The store, a sidecar and the operator all die in the middle of one backup.
async fn resumes(namespace: &Namespace, store: &mut Store) -> Result<()> {
    set_storage(namespace, json!({"transferMaxBandwidth": "10KB/s"})).await?;
    namespace.apply(&[job(BACKUP_JOB, "first", json!({}))]).await?;
    namespace
        .wait(BACKUP_JOB, "first", "upload", |job| job["status"]["transfer"]["doneBytes"].as_u64() > Some(0))
        .await?;
    store.kill().await?;
    namespace
        .wait(BACKUP_JOB, "first", "name the trouble", |job| finding(job, "JobHeldUp").is_object())
        .await?;
    set_storage(namespace, json!({"transferMaxBandwidth": "0"})).await?;
    let pod = namespace.get(kind::POD, POD).await?;
    let (node, sidecar) =
        (pod["spec"]["nodeName"].as_str(), pod["status"]["containerStatuses"][1]["containerID"].as_str());
    Sandbox::current()?.kill_container(node.context("no node")?, sidecar.context("no sidecar")?)?;
    operator::kill().await?;
    store.revive().await?;
    namespace.wait_succeeded(BACKUP_JOB, "first").await?;

    // All files are from one snapshot, which is gone now.
    let keys = store.keys(&format!("shop/{POD}/data")).await?;
    let snapshots: std::collections::BTreeSet<_> = keys.iter().map(|key| key.split('/').nth(5)).collect();
    ensure!(snapshots.len() == 1, "{snapshots:?}");
    let left =
        namespace.exec(POD, "medusa", &["find", "/var/lib/cassandra/data", "-name", "medusa-*"]).await?;
    ensure!(left.is_empty(), "{left}");

    store.kill().await?;
    let mut hasty = job(BACKUP_JOB, "hasty", json!({}));
    hasty["metadata"]["annotations"] = json!({"ballast.dev/give-up-after": "1s"});
    namespace.apply(&[hasty]).await?;
    let failed = namespace.wait_failed(BACKUP_JOB, "hasty", "refused").await?;
    ensure!(failed["status"]["failed"][0] == POD, "{}", failed["status"]);
    store.revive().await
}

async fn shares_and_purges(namespace: &Namespace, store: &Store) -> Result<()> {
    let pairs = async || {
        anyhow::Ok(
            store
                .keys(&format!("shop/{POD}/data/sample"))
                .await?
                .into_iter()
                .filter(|key| key.contains("/pairs-"))
                .collect::<Vec<_>>(),
        )
    };
    let before = pairs().await?;
    let spec = json!({"cronSchedule": "@every 2s", "backupSpec": {"cassandraDatacenter": "dc1"}});
    namespace.apply(&[manifests::object(MEDUSA_SCHEDULE, "often", json!({"spec": spec}))]).await?;
    namespace
        .wait(MEDUSA_SCHEDULE, "often", "run", |schedule| schedule["status"]["lastExecution"].is_string())
        .await?;
    namespace.delete(MEDUSA_SCHEDULE, "often").await?;
    for run in namespace.list(BACKUP_JOB, "ballast.dev/schedule").await? {
        namespace.wait_succeeded(BACKUP_JOB, manifests::name(&run)).await?;
    }
    ensure!(!before.is_empty() && pairs().await? == before, "an unchanged table was uploaded again");

    expect_output(namespace, &["backup", "create", "k8c/shop", "--name=kept", "--full"], 0, "The backup has")
        .await?;
    set_storage(namespace, json!({"maxBackupCount": 1})).await?;
    namespace.apply(&[job(MEDUSA_TASK, "purge", json!({"operation": "purge"}))]).await?;
    let purged = &namespace.wait_succeeded(MEDUSA_TASK, "purge").await?["status"]["finished"][1];
    ensure!(
        purged["nbBackupsPurged"].as_u64() >= Some(2)
            && purged["totalObjectsWithinGcGrace"].as_u64() > Some(0),
        "{purged}"
    );
    namespace.wait_succeeded(MEDUSA_TASK, "purge-sync").await?;
    ensure!(
        namespace
            .find(MEDUSA_BACKUP, "first")
            .await?
            .or(namespace.find(BACKUP_JOB, "first").await?)
            .is_none()
    );
    expect_output(namespace, &["backup", "verify", "kept"], 0, "are as they were stored").await.map(drop)
}

/// A damaged object stops no node, and data on which Cassandra will not start is given up for the old.
async fn fails_harmlessly(namespace: &Namespace, store: &Store, cql: &Cql) -> Result<()> {
    cql.fill(TABLE, 300..310).await?;
    let key = format!("shop/{POD}/kept/meta/manifest.json");
    let (original, stray) = (store.read(&key).await?, format!("shop/{POD}/kept/data/stray/zz-1-big-Data.db"));
    store.write(&stray, "rows").await?;
    let with_stray = |blake3: Value| {
        let object = json!({"path": stray, "size": 4, "blake3": blake3});
        let table =
            json!({"keyspace": "sample", "columnfamily": format!("stray-{:032}", 1), "objects": [object]});
        original.replacen('[', &format!("[{table},"), 1)
    };
    store.write(&key, &with_stray(json!("00"))).await?;
    expect_output(namespace, &["restore", "k8c/shop", "kept"], 1, "Add --yes").await?;
    let output =
        expect_output(namespace, &["restore", "k8c/shop", "kept", "--yes"], 1, "does not have the digest")
            .await?;
    ensure!(!output.contains("Stopping"), "{output}");

    store.write(&key, &with_stray(Value::Null)).await?;
    namespace.apply(&[job(RESTORE_JOB, "unreadable", json!({"backup": "kept"}))]).await?;
    namespace.wait_failed(RESTORE_JOB, "unreadable", "on the restored data").await?;
    let cql = eventually("a login", async || log_in(namespace, "shop").await).await?;
    cql.expect_rows(TABLE, 0..310).await?;

    // Medusa's manifests vouch for no such file, so only Cassandra can refuse it, once the table is empty.
    let mut manifest: Value = serde_json::from_str(&original)?;
    let tables = manifest.as_array_mut().context("it is no list")?.iter_mut();
    let mut objects = tables.filter_map(|table| table["objects"].as_array_mut()).flatten();
    let is_it = |path: &str| path.contains("/pairs-") && path.ends_with("-Statistics.db");
    let object =
        objects.find(|object| object["path"].as_str().is_some_and(is_it)).context("no statistics")?;
    let garbled = object["path"].as_str().unwrap_or_default().replace("/data/", "/data/stray/");
    store.write(&garbled, "garbled").await?;
    *object = json!({"path": garbled, "size": 7});
    store.write(&key, &manifest.to_string()).await?;
    let mut hasty = job(RESTORE_JOB, "garbled", json!({"backup": "kept", "tables": [TABLE]}));
    hasty["metadata"]["annotations"] = json!({"ballast.dev/give-up-after": "3s"});
    namespace.apply(&[hasty]).await?;
    namespace.wait_failed(RESTORE_JOB, "garbled", "cannot stream").await?;
    store.write(&key, &original).await?;
    cql.expect_rows(TABLE, 0..310).await
}

async fn restores_tables(namespace: &Namespace) -> Result<()> {
    let (cql, pods) = (log_in(namespace, "shop").await?, namespace.incarnations().await?);
    cql.query("DELETE FROM sample.pairs WHERE key = 'key-7'").await?;
    cql.query("DROP TABLE sample.peers_log").await?;
    cql.query("CREATE TABLE sample.peers_log (key text PRIMARY KEY, value int)").await?;
    let restore = |tables| ["restore", "cassdc/dc1", "kept", "--yes", "--tables", tables];
    expect_output(namespace, &restore("sample.pears"), 1, "no user table").await?;
    expect_output(namespace, &restore("sample"), 1, "has no column").await?;
    cql.query("DROP TABLE sample.peers_log").await?;
    let output = expect_output(namespace, &restore("sample"), 0, "streamed 2 tables").await?;
    ensure!(!output.contains("Stopping") && namespace.incarnations().await? == pods, "{output}");
    expect_data(&cql).await
}

async fn restores_in_place(namespace: &Namespace) -> Result<()> {
    let cql = log_in(namespace, "shop").await?;
    cql.fill(TABLE, 300..310).await?;
    cql.query("DROP TABLE sample.peers_log").await?;
    let restoring = async {
        namespace.apply(&[job(RESTORE_JOB, "whole", json!({"backup": "kept"}))]).await?;
        namespace
            .wait(RESTORE_JOB, "whole", "stop the nodes", |job| {
                job["status"]["datacenterStopped"].is_string()
            })
            .await?;
        namespace.delete(kind::POD, POD).await?;
        namespace.wait_succeeded(RESTORE_JOB, "whole").await
    };
    let job = operator::crash_during(namespace, 50, 6, Box::pin(restoring)).await?;
    ensure!(job["status"]["restoreMapping"]["in_place"] == true, "{}", job["status"]);
    let cql = log_in(namespace, "shop").await?;
    expect_data(&cql).await?;

    cql.fill(TABLE, 300..310).await?;
    operator::kill().await?;
    namespace.settle(std::time::Duration::from_secs(3)).await?;
    ensure!(
        namespace.get(RESTORE_JOB, "whole").await?["status"] == job["status"],
        "the finished job changed"
    );
    ensure!(namespace.list(kind::POD, PODS).await?.len() == 2);
    cql.expect_rows(TABLE, 0..310).await
}

async fn restores_into_one_node(store: &Store) -> Result<()> {
    let other = Namespace::create(&format!("resized-{}", store.port)).await?;
    let restored = async {
        other.apply(&[store.secret()]).await?;
        let cql =
            start(&other, IMAGE, &with_views(cluster("small", IMAGE, 1, &store.properties("shop"))?)).await?;
        let job = other.restore("resized", json!({"backup": "kept"})).await?;
        let sources = &job["status"]["restoreMapping"]["host_map"]["small-dc1-default-sts-0"]["source"];
        ensure!(sources.as_array().map(Vec::len) == Some(2), "{}", job["status"]);
        cql.query(
            "ALTER KEYSPACE sample WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}",
        )
        .await?;
        expect_data(&cql).await
    };
    let restored = restored.await;
    if restored.is_err() {
        eprintln!("{}", other.report().await);
    }
    restored.and(other.delete_itself().await)
}
