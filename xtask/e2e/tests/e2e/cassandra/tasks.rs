//! The commands that are one call to each node. Their signatures differ between releases.

use anyhow::{Result, ensure};
use ballast_harness::{
    Namespace,
    backup::DATACENTER,
    cassandra::Cql,
    images,
    kind::{CASSANDRA_TASK, CLUSTER_TASK, K8SSANDRA_CLUSTER},
    manifests, test_alone,
};
use serde_json::{Value, json};

use super::{SECRET, cluster, edit, expect_service, found};

const ROWS: usize = 60;

pub fn task(command: &str, arguments: &Value) -> Value {
    json!({"datacenter": {"name": DATACENTER}, "jobs": [{"name": command, "command": command, "args": arguments}]})
}

/// Gives the task's name.
pub async fn start(namespace: &Namespace, spec: Value) -> Result<String> {
    let name = format!("task-{:08x}", rand::random::<u32>());
    namespace.apply(&[manifests::object(CASSANDRA_TASK, &name, json!({"spec": spec}))]).await?;
    Ok(name)
}

pub async fn run(namespace: &Namespace, command: &str, arguments: Value) -> Result<()> {
    let name = start(namespace, task(command, &arguments)).await?;
    namespace.wait_succeeded(CASSANDRA_TASK, &name).await.map(drop)
}

/// Makes `<keyspace>.pairs` with two replicas, of which only one has each row.
pub async fn diverge(cql: &Cql, keyspace: &str) -> Result<()> {
    fill_one_replica(cql, keyspace).await?;
    cql.query(&format!("ALTER KEYSPACE {keyspace} {}", replication("'dc1': 2"))).await.map(drop)
}

pub fn replication(factors: &str) -> String {
    format!("WITH replication = {{'class': 'NetworkTopologyStrategy', {factors}}}")
}

async fn fill_one_replica(cql: &Cql, keyspace: &str) -> Result<()> {
    let (table, plain) = (format!("{keyspace}.pairs"), "compression = {'enabled': 'false'}");
    cql.query(&format!("CREATE KEYSPACE {keyspace} {}", replication("'dc1': 1"))).await?;
    cql.query(&format!("CREATE TABLE {table} (key text PRIMARY KEY, value text) WITH {plain}")).await?;
    cql.fill(&table, 0..ROWS).await
}

/// The SSTables of `<keyspace>.pairs` on each volume.
async fn sstables(namespace: &Namespace, keyspace: &str) -> Result<Vec<Vec<Vec<u8>>>> {
    let of_volume = |folder: &std::path::PathBuf| {
        let files =
            walkdir::WalkDir::new(folder.join("data").join(keyspace)).max_depth(2).into_iter().flatten();
        let files = files.filter(|file| file.file_name().to_string_lossy().ends_with("Data.db"));
        files.map(|file| Ok(std::fs::read(file.path())?)).collect()
    };
    namespace.volume_folders().await?.iter().map(of_volume).collect()
}

/// Whether every volume has every row. It reads the files, since a query would repair what it reads.
pub async fn replicas_agree(namespace: &Namespace, keyspace: &str) -> Result<bool> {
    run(namespace, "flush", json!({"keyspace_name": keyspace})).await?;
    let has_all = |files: &Vec<Vec<u8>>| {
        let text = String::from_utf8_lossy(&files.concat()).into_owned();
        (0..ROWS).all(|number| text.contains(&ballast_harness::cassandra::row(number).1))
    };
    Ok(sstables(namespace, keyspace).await?.iter().all(has_all))
}

/// On a datacenter of two nodes.
pub async fn run_each_command(namespace: &Namespace, cql: &Cql, image: &str) -> Result<()> {
    diverge(cql, "chores").await?;
    ensure!(!replicas_agree(namespace, "chores").await?, "there is nothing to repair");
    run(namespace, "repair", json!({"keyspace_name": "chores", "segments": 3})).await?;
    ensure!(replicas_agree(namespace, "chores").await?, "the repair left rows out");

    let table = json!({"keyspace_name": "chores", "tables": ["pairs"]});
    run(namespace, "compact", table.clone()).await?;
    ensure!(
        sstables(namespace, "chores").await?.iter().all(|files| files.len() == 1),
        "nothing was compacted"
    );
    for command in ["cleanup", "garbagecollect", "scrub", "upgradesstables", "refresh"] {
        run(namespace, command, table.clone()).await?;
    }
    run(namespace, "compact", json!({"keyspace_name": "chores", "start_token": "-5", "end_token": "5"}))
        .await?;
    cql.expect_rows("chores.pairs", 0..ROWS).await?;

    let mut refused =
        vec![(task("flush", &json!({"keyspace_name": "chores", "tables": ["absent"]})), "absent")];
    if image == images::CASSANDRA_3_11 {
        refused.push((task("tsreload", &json!({})), "only as it starts"));
    } else {
        run(namespace, "tsreload", json!({})).await?;
    }
    for (mut spec, words) in refused {
        spec["restartPolicy"] = json!("Never");
        namespace.wait_failed(CASSANDRA_TASK, &start(namespace, spec).await?, words).await?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "soak"]
async fn a_new_datacenter_is_rebuilt_and_a_node_moves() -> Result<()> {
    let mut cluster = cluster(images::CASSANDRA_4_1, 1)?;
    cluster["spec"]["cassandra"]["config"]["cassandraYaml"] = json!({"num_tokens": 1});
    test_alone("cassandra-rebuild", async |namespace| {
        found(namespace, images::CASSANDRA_4_1, K8SSANDRA_CLUSTER, &cluster).await?;
        let cql = expect_service(namespace, SECRET, 1).await?;
        fill_one_replica(&cql, "chores").await?;
        let datacenters = ["dc1", "dc2"].map(|name| json!({"metadata": {"name": name}, "size": 1}));
        edit(namespace, json!({"datacenters": datacenters})).await?;
        namespace.wait_ready(K8SSANDRA_CLUSTER, "demo").await?;
        cql.query(&format!("ALTER KEYSPACE chores {}", replication("'dc1': 1, 'dc2': 1"))).await?;
        ensure!(!replicas_agree(namespace, "chores").await?, "there is nothing to rebuild");

        let jobs = &task("rebuild", &json!({"source_datacenter": "dc1", "keyspace_name": "chores"}))["jobs"];
        let spec = json!({"cluster": {"name": "demo"}, "datacenters": ["dc2"], "template": {"jobs": jobs}});
        namespace.apply(&[manifests::object(CLUSTER_TASK, "fill", json!({"spec": spec}))]).await?;
        let status = &namespace.wait_succeeded(CLUSTER_TASK, "fill").await?["status"];
        ensure!(status["datacenters"]["dc2"]["succeeded"] == 1, "{status}");
        ensure!(replicas_agree(namespace, "chores").await?, "the rebuild left rows out");

        let pod = "demo-dc1-default-sts-0";
        run(namespace, "move", json!({"new_tokens": {pod: "42"}})).await?;
        let info = namespace.exec(pod, "cassandra", &["nodetool", "info"]).await?;
        ensure!(info.lines().any(|line| line.starts_with("Token") && line.ends_with(" 42")), "{info}");
        cql.expect_rows("chores.pairs", 0..ROWS).await
    })
    .await
}
