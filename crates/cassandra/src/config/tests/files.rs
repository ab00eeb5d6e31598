use std::fs;

use ballast_agent::cassandra::configure;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{Node, VERSIONS, from_cluster, pod, server, translate};
use crate::config::num_tokens;

#[test]
fn a_node_is_named_whatever_the_config_says() {
    let yaml = json!({ "cluster_name": "other", "endpoint_snitch": "SimpleSnitch", "initial_token": "1" });
    let node = Node::of_datacenter(&json!({ "cassandra-yaml": yaml }), server("4.1.10"));
    let yaml = node.yaml();
    assert_eq!(
        [&yaml["cluster_name"], &yaml["listen_address"], &yaml["rpc_address"]],
        ["Demo: 1", "10.0.0.1", "0.0.0.0"]
    );
    assert_eq!(
        (&yaml["endpoint_snitch"], &yaml["initial_token"]),
        (&json!("GossipingPropertyFileSnitch"), &Value::Null)
    );
    assert_eq!(node.file("cassandra-rackdc.properties"), "dc=dc\\u005c\\u00e9\nrack=r1\n");
    assert_eq!(node.findings.len(), 3);
}

#[test]
fn the_number_of_tokens_defaults_as_it_does_upstream() {
    let of_datacenter = VERSIONS.map(|version| num_tokens(&translate(&Value::Null, server(version), "").0));
    assert_eq!(of_datacenter, [1, 1, 16, 16]);
    let of_cluster =
        VERSIONS.map(|version| Node::of_cluster(&Value::Null, server(version)).yaml()["num_tokens"].clone());
    assert_eq!(of_cluster, [256, 16, 16, 16]);
}

#[test]
fn authentication_is_a_default_that_the_user_can_override() {
    let config = json!({ "cassandraYaml": { "authorizer": "Mine" } });
    for (auth, authenticator) in [(true, "PasswordAuthenticator"), (false, "AllowAllAuthenticator")] {
        let yaml = &from_cluster(&config, server("4.1.10"), auth, "").0["cassandra-yaml"];
        assert_eq!([&yaml["authenticator"], &yaml["authorizer"]], [authenticator, "Mine"]);
    }
}

#[test]
fn an_old_spelling_displaces_the_image_s_new_one() {
    let node = Node::of_datacenter(
        &json!({ "cassandra-yaml": { "commitlog_sync_period_in_ms": 5 } }),
        server("5.0.9"),
    );
    assert_eq!(
        (&node.yaml()["commitlog_sync_period_in_ms"], node.yaml().get("commitlog_sync_period")),
        (&json!(5), None)
    );
}

#[test]
fn batch_syncing_displaces_the_image_s_period() {
    for version in VERSIONS {
        let node =
            Node::of_datacenter(&json!({ "cassandra-yaml": { "commitlog_sync": "batch" } }), server(version));
        assert!(!node.file("cassandra.yaml").contains("commitlog_sync_period"));
        assert_eq!(node.file("cassandra.yaml").contains("batch_window"), version < "4");
    }
}

#[test]
fn a_key_that_would_stop_cassandra_is_left_out_unless_the_release_is_newer_than_ours() {
    for (version, key, code, kept) in [
        ("4.1.10", "concurent_reads", "UnknownConfigKey", false),
        ("4.1.99", "concurent_reads", "UnknownConfigKey", true),
        ("4.1.99", "start_rpc", "NoEffect", false),
        ("4.0.17", "materialized_views_enabled", "NoEffect", false),
    ] {
        let node = Node::of_cluster(&json!({ "cassandraYaml": { key: true } }), server(version));
        assert_eq!(node.said(), [(code, format!("config.cassandraYaml.{key}").as_str())]);
        assert_eq!(node.yaml().get(key).is_some(), kept, "{key} on {version}");
    }
}

#[test]
fn a_value_that_would_stop_cassandra_is_refused_without_being_repeated() {
    for yaml in [
        json!({ "read_request_timeout": 5000 }),
        json!({ "read_request_timeout": "5s", "read_request_timeout_in_ms": 5000 }),
        json!({ "auto_snapshot": "hunter2" }),
        json!({ "num_tokens": 0 }),
        json!({ "num_tokens": -1 }),
        json!({ "commitlog_sync": "group" }),
        json!("num_tokens: 4"),
    ] {
        let findings = translate(&json!({ "cassandra-yaml": yaml }), server("4.1.10"), "config").1;
        assert!(matches!(&findings[..], [finding] if finding.is_error()), "{yaml}: {findings:?}");
        assert!(!findings[0].to_string().contains("hunter2"));
    }
}

#[test]
fn unknown_names_draw_a_warning_at_every_level() {
    let config = json!({
        "a": {}, "cassandra-env-sh": { "b": 1 }, "jvm-server-options": { "c": 1, "jmx-d": 1 },
        "logback-xml": { "e": 1 }, "cassandra-rackdc-properties": { "f": 1 },
        "pod-overrides": { "db-0": { "jvm-server-options": { "g": 1 } } },
    });
    let node = Node::of_datacenter(&config, server("4.1.10"));
    assert_eq!(node.said().iter().filter(|(code, _)| *code == "UnknownConfigKey").count(), 7);
    assert_eq!(node.said()[6].1, "config.pod-overrides.db-0.jvm-server-options.g");
}

#[test]
fn single_pods_take_their_own_settings_and_files() {
    let flags = |flag| json!({ "additional-jvm-opts": [flag] });
    let own = json!({ "cassandra-yaml": { "initial_token": "7" }, "jvm-server-options": flags("-Dmy=own") });
    let other = json!({ "cassandra-yaml": { "concurrent_reads": 4 } });
    let config =
        json!({ "jvm-server-options": flags("-Dmy.all"), "pod-overrides": { "db-0": own, "db-1": other } });
    let node = Node::of_datacenter(&config, server("4.1.10"));

    let mounted = tempfile::tempdir().unwrap();
    for (key, text) in [
        ("db-0_cassandra.yaml", "concurrent_writes: 5"),
        ("db-0_jvm-server.options", "-Dmy.file"),
        ("db-00_cassandra.yaml", "concurrent_reads: 6"),
    ] {
        fs::write(mounted.path().join(key), text).unwrap();
    }
    configure::apply_per_node(&pod(), mounted.path(), node.directory.path()).unwrap();

    let yaml = node.yaml();
    assert_eq!(
        json!([yaml["initial_token"], yaml["concurrent_writes"], yaml["concurrent_reads"]]),
        json!(["7", 5, null])
    );
    assert_eq!(node.flags_with("-Dmy"), ["-Dmy.all", "-Dmy=own", "-Dmy.file"]);
    assert_eq!(node.said(), []);
}

#[test]
fn logback_takes_levels_and_only_real_logger_names() {
    let loggers =
        json!([{ "name": "org.apache.cassandra", "level": "warn" }, { "name": "\"/><x", "level": "INFO" }]);
    let config = json!({ "logback-xml": { "debuglog-enabled": false, "loggers": loggers } });
    let node = Node::of_datacenter(&config, server("4.0.17"));
    let xml = node.file("logback.xml");
    assert!(xml.contains(r#"<logger name="org.apache.cassandra" level="WARN"/>"#));
    assert!(!xml.contains("debug.log") && !xml.contains("<x"));
    assert_eq!(node.said(), [("InvalidConfig", "config.logback-xml.loggers[1]")]);
}

fn any_json() -> impl Strategy<Value = Value> {
    let keys = "cassandra-yaml|cassandraYaml|jvmOptions|jvm-options|jvm11-server-options|cassandra-env-sh|logback-xml|\
                pod-overrides|additional-jvm-opts|additionalOptions|loggers|num_tokens|max_heap_size|heapSize|gc|\
                garbage_collector|jmx-port|jmx_remote_ssl_opts|commitlog_sync|";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        "(-Xm[xsn]|-XX:|--add-|\\$\\{)?.{0,4}".prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            3 => prop::collection::vec((keys, inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_json_draws_findings_that_point_into_it(config in any_json(), version in prop::sample::select(&VERSIONS)) {
        let findings = [translate(&config, server(version), "config").1, from_cluster(&config, server(version), true, "config").1];
        prop_assert!(findings.concat().iter().all(|finding| finding.field.starts_with("config")));
    }
}
