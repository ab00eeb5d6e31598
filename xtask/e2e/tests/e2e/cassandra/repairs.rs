//! Repairs on a schedule and from the command line, and the tasks that create other tasks.

use anyhow::{Result, ensure};
use ballast_harness::{
    Namespace,
    cassandra::{Cql, PODS},
    eventually, finding, images,
    kind::{CASSANDRA_TASK, K8SSANDRA_CLUSTER, POD, REAPER, SCHEDULED_TASK},
    manifests, operator, test_alone,
};
use rand::distr::{Alphanumeric, SampleString};
use serde_json::{Value, json};

use super::{
    SECRET, cluster, expect_service, found,
    tasks::{self, diverge, replicas_agree, replication, task},
};
use crate::expect_output;

#[tokio::test]
#[ignore = "soak"]
async fn repairs_keep_deadlines_pause_and_outlast_the_operator() -> Result<()> {
    let mut cluster = cluster(images::CASSANDRA_4_1, 2)?;
    cluster["spec"]["reaper"] = json!({});
    // Whole files would pass the throttle that makes a segment hang.
    cluster["spec"]["cassandra"]["config"]["cassandraYaml"]["stream_entire_sstables"] = json!(false);
    test_alone("cassandra-repairs", async |namespace| {
        found(namespace, images::CASSANDRA_4_1, K8SSANDRA_CLUSTER, &cluster).await?;
        let cql = expect_service(namespace, SECRET, 2).await?;
        let nightly = json!({"spec": {"schedule": "* * * * *", "taskDetails": task("flush", &json!({}))}});
        namespace.apply(&[manifests::object(SCHEDULED_TASK, "often", nightly)]).await?;

        diverge(&cql, "asked").await?;
        operator::crash_during(namespace, 70, 3, Box::pin(pause_and_resume(namespace))).await?;
        ensure!(replicas_agree(namespace, "asked").await?, "the repair left rows out");

        Box::pin(outlast_a_hung_segment(namespace, &cql)).await?;

        diverge(&cql, "urgent").await?;
        cql.query("ALTER TABLE urgent.pairs WITH gc_grace_seconds = 5").await?;
        let warns =
            |cluster: &Value| finding(cluster, "RepairOverdue")["cause"].to_string().contains("urgent.pairs");
        namespace.wait(K8SSANDRA_CLUSTER, "demo", "warn", warns).await?;
        cql.query("ALTER TABLE urgent.pairs WITH gc_grace_seconds = 3600").await?;
        ensure!(!replicas_agree(namespace, "urgent").await?, "it was repaired with autoScheduling off");
        let scheduling =
            json!({"enabled": true, "initialDelayPeriod": "PT0S", "timeBeforeFirstSchedule": "PT1S"});
        namespace
            .patch(K8SSANDRA_CLUSTER, "demo", json!({"spec": {"reaper": {"autoScheduling": scheduling}}}))
            .await?;
        let all_repaired = |reaper: &Value| {
            let keyspaces = ["asked", "sample", "system_auth", "urgent"];
            keyspaces.iter().all(|name| reaper["status"]["keyspaces"][name]["lastRepair"].is_string())
        };
        namespace.wait(REAPER, "demo-dc1-reaper", "repair every keyspace", all_repaired).await?;
        ensure!(replicas_agree(namespace, "urgent").await?, "the scheduled repair left rows out");
        let shown = expect_output(namespace, &["repair", "show", "k8c/demo"], 0, "system_auth").await?;
        ballast_corpus::say(&shown);
        expect_output(namespace, &["repair", "start", "cassdc/dc1"], 0, "Every pod has done").await?;
        expect_output(namespace, &["repair", "pause", "k8c/demo"], 1, "no repair").await?;

        eventually("a scheduled flush", async || {
            let tasks = namespace.list(CASSANDRA_TASK, "").await?;
            let has_run =
                |task: &Value| manifests::name(task).starts_with("often") && task["status"]["succeeded"] == 2;
            ensure!(tasks.iter().any(has_run), "none has ended");
            Ok(())
        })
        .await?;
        namespace.delete(SCHEDULED_TASK, "often").await?;
        crate::expect_rest(namespace).await
    })
    .await
}

/// Megabytes of noise take many seconds to stream at one megabit.
async fn outlast_a_hung_segment(namespace: &Namespace, cql: &Cql) -> Result<()> {
    let throttle = async |megabits: &str| {
        for pod in namespace.list(POD, PODS).await? {
            let words = ["nodetool", "setstreamthroughput", megabits];
            namespace.exec(manifests::name(&pod), "cassandra", &words).await?;
        }
        anyhow::Ok(())
    };
    diverge(cql, "hung").await?;
    let factor = |count: u8| format!("ALTER KEYSPACE hung {}", replication(&format!("'dc1': {count}")));
    cql.query(&factor(1)).await?;
    for key in 0..80 {
        let noise = Alphanumeric.sample_string(&mut rand::rng(), 100_000);
        cql.query(&format!("INSERT INTO hung.pairs (key, value) VALUES ('noise-{key}', '{noise}')")).await?;
    }
    cql.query(&factor(2)).await?;
    throttle("1").await?;
    let name =
        tasks::start(namespace, task("repair", &json!({"keyspace_name": "hung", "timeout_seconds": 2})))
            .await?;
    let says_why = |task: &Value| task["status"].to_string().contains("the segment took longer than");
    namespace.wait(CASSANDRA_TASK, &name, "abort its segment", says_why).await?;
    throttle("200").await?;
    tasks::run(namespace, "repair", json!({"keyspace_name": "hung"})).await?;
    ensure!(replicas_agree(namespace, "hung").await?, "the repair left rows out");
    Ok(())
}

async fn pause_and_resume(namespace: &Namespace) -> Result<()> {
    let repair = async |arguments: &[&str], words| {
        expect_output(namespace, &[&["repair"], arguments, &["k8c/demo"]].concat(), 0, words).await
    };
    let shows = async |words| eventually(words, async || repair(&["show"], words).await).await;
    repair(&["start", "--keyspace=asked", "--segments=12", "--intensity=25", "--no-wait"], "Created").await?;
    shows("segments done").await?;
    repair(&["pause"], "Paused K8ssandraTask").await?;
    shows("It is paused").await?;
    ensure!(!replicas_agree(namespace, "asked").await?, "it ran to its end");
    repair(&["resume"], "Resumed").await?;
    shows("Every pod has done its repair").await.map(drop)
}
