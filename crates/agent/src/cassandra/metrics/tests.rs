use serde_json::{Value, json};

use super::*;

fn scraped(readings: &[(&str, &str)], rules: &Value, few: bool, per_microsecond: f64) -> String {
    let full = |name: &str| {
        if name.starts_with("jvm") { name.into() } else { format!("org.apache.cassandra.metrics.{name}") }
    };
    let rules: Vec<settings::Relabel> = serde_json::from_value(rules.clone()).unwrap();
    let rules: Vec<_> = rules.iter().map(|rule| Rule::new(rule).unwrap()).collect();
    let names: Vec<_> = readings.iter().map(|(name, _)| full(name)).collect();
    let (mut typed, mut text) = Default::default();
    for series in catalogue(&names, &[("cluster".into(), "a\"b".into())].into(), &rules, few) {
        let (_, reading) = readings.iter().find(|(name, _)| full(name) == series.source).unwrap();
        series.write(reading, per_microsecond, &mut typed, &mut text);
    }
    text.replace("org_apache_cassandra_metrics_", "").replace(r#"cluster="a\"b""#, "c")
}

#[test]
fn names_and_labels_are_those_of_the_dashboards() {
    for (name, reading, line) in [
        (
            "Table.LiveSSTableCount.shop.carts",
            "gauge 2",
            r#"table_live_ss_table_count{c,keyspace="shop",table="carts"} 2"#,
        ),
        ("Table.LiveSSTableCount.all", "gauge 9", "table_live_ss_table_count_all{c} 9"),
        (
            "ClientRequest.Timeouts.Read",
            "meter 1",
            r#"client_request_timeouts_total{c,request_type="Read"} 1"#,
        ),
        ("ClientRequest.Timeouts.Read-ONE", "meter 1", "client_request_timeouts_read_one_total{c} 1"),
        (
            "ThreadPools.ActiveTasks.transport.Native-Transport-Requests",
            "gauge 0",
            r#"thread_pools_active_tasks{c,pool_name="Native-Transport-Requests",pool_type="transport"} 0"#,
        ),
        ("Client.connectedNativeClients", "gauge 3", "client_connected_native_clients{c} 3"),
        (
            "HintsService.Hint_delays-10.0.0.1",
            "summary 4 1",
            r#"hints_service_hint_delays_count{c,peer_ip="10.0.0.1"} 4"#,
        ),
        ("keyspace.Sizes.shop", "buckets 0 1 8 1", r#"keyspace_sizes{c,keyspace="shop",quantile="0.75"} 10"#),
        ("jvm_gc_G1 Young Generation_time", "gauge 5", "jvm_gc_g1_young_generation_time{c} 5"),
        ("jvm_memory_bytes_used|area|heap", "gauge 1.0E3", r#"jvm_memory_bytes_used{area="heap",c} 1000"#),
    ] {
        let text = scraped(&[(name, reading)], &json!([]), true, 1.0);
        assert!(text.lines().any(|other| other == line), "{text}");
    }
}

#[test]
fn latencies_are_in_microseconds_on_every_release() {
    // Bucket 20 ends at 86, and bucket 58 at 88148.
    for (reading, per_microsecond) in [("timer 20 3", 1.0), ("timer 58 3", 1000.0)] {
        let text = scraped(&[("Storage.Latency", reading)], &json!([]), false, per_microsecond);
        for line in [r#"le="35"} 0"#, r#"le="60"} 0"#, r#"le="103"} 3"#, r#"le="17436917"} 3"#, "_count{c} 3"]
        {
            assert!(text.contains(line), "{line} in {text}");
        }
    }
}

#[test]
fn rules_rename_and_drop_and_leave_no_series_twice() {
    let readings =
        [("Table.BloomSize.a.x", "gauge 1"), ("Table.BloomSize.a.y", "gauge 1"), ("Storage.Load", "gauge 7")];
    assert_eq!(scraped(&readings, &json!([]), true, 1.0), "# TYPE storage_load gauge\nstorage_load{c} 7\n");
    let rules = json!([
        {"action": "Drop", "sourceLabels": ["__origname__"], "regex": ".*Load"},
        {"sourceLabels": ["keyspace"], "targetLabel": "table", "replacement": "$1_all"},
    ]);
    let expected = "# TYPE table_bloom_size gauge\ntable_bloom_size{c,keyspace=\"a\",table=\"a_all\"} 1\n";
    assert_eq!(scraped(&readings, &rules, false, 1.0), expected);
}
