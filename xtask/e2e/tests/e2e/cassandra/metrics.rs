//! What a node serves on port 9000.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use ballast_harness::cassandra::Cql;
use serde_json::Value;

const PREFIX: &str = "org_apache_cassandra_metrics_";
/// Those that k8ssandra's dashboards query, but for `table_dropped_mutations`, which 5.0 does not count.
const CASSANDRAS: &str = "client_connected_native_clients client_request_condition_not_met \
    client_request_contention_histogram_count client_request_failures_total client_request_latency_bucket \
    client_request_latency_count client_request_timeouts_total client_request_unavailables_total \
    client_request_unfinished_commit compaction_completed_tasks dropped_message_dropped_total storage_total_hints \
    storage_total_hints_in_progress table_compaction_bytes_written table_coordinator_read_latency_bucket \
    table_coordinator_scan_latency_bucket table_live_disk_space_used \
    table_live_ss_table_count table_memtable_off_heap_size table_memtable_on_heap_size table_memtable_switch_count \
    table_pending_compactions table_pending_flushes table_range_latency_bucket table_read_latency_bucket \
    table_read_total_latency table_tombstone_scanned_histogram_count table_total_disk_space_used \
    table_write_latency_bucket thread_pools_active_tasks thread_pools_completed_tasks thread_pools_pending_tasks \
    thread_pools_total_blocked_tasks";
const JVMS: [&str; 3] = ["jvm_memory_bytes_used", "jvm_memory_heap_max", "jvm_memory_heap_used"];

pub async fn scrape(pod: &Value, port: u16) -> Result<String> {
    let url = format!("http://{}:{port}/metrics", pod["status"]["podIP"].as_str().context("no address")?);
    let began = std::time::Instant::now();
    let text = reqwest::get(url).await?.error_for_status()?.text().await?;
    ballast_corpus::say(&format!("{} lines of metrics took {:.1?}", text.lines().count(), began.elapsed()));
    Ok(text)
}

fn value(text: &str, name: &str, labels: &[&str]) -> Result<f64> {
    let start = format!("{PREFIX}{name}{{");
    let line =
        text.lines().find(|line| line.starts_with(&start) && labels.iter().all(|label| line.contains(label)));
    Ok(line
        .and_then(|line| line.rsplit(' ').next())
        .with_context(|| format!("no {name} with {labels:?}"))?
        .parse()?)
}

/// The pod has a replica of every row of `sample.pairs`, and every write needs it.
pub async fn expect_dashboards(pod: &Value, cql: &Cql) -> Result<()> {
    const WRITES: u8 = 20;
    for number in 0..WRITES {
        cql.put(&format!("counted-{number}"), "value").await?;
    }
    let text = scrape(pod, 9000).await?;
    let series: Vec<_> =
        text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' ')).collect();
    ensure!(
        series.iter().map(|(name, _)| name).collect::<BTreeSet<_>>().len() == series.len(),
        "a series is there twice"
    );
    let names: BTreeSet<_> = series.iter().filter_map(|(series, _)| series.split('{').next()).collect();
    let wanted = CASSANDRAS.split(' ').map(|name| format!("{PREFIX}{name}")).chain(JVMS.map(String::from));
    let missing: Vec<_> = wanted.filter(|name| !names.contains(&**name)).collect();
    ensure!(missing.is_empty(), "it lacks {missing:?}");

    let table = [
        r#"cluster="Bob's Ring""#,
        r#"datacenter="dc1""#,
        r#"rack="r1""#,
        r#"keyspace="sample""#,
        r#"table="pairs""#,
    ];
    let count = value(&text, "table_write_latency_count", &table)?;
    // Cassandra's own sum of microseconds shows that the buckets have the same unit.
    let share =
        value(&text, "table_write_latency_sum", &table)? / value(&text, "table_write_total_latency", &table)?;
    ensure!(
        count >= WRITES.into() && (0.8..1.3).contains(&share),
        "{count} writes, and {share} of their time"
    );
    Ok(())
}
