//! Real manifests over real stock files, and every field of the CRD.

use std::fs;

use ballast_agent::cassandra::flags;
use serde_json::{Value, json};

use super::{Node, Series, Server, VERSIONS, from_cluster, image, server};
use crate::config::keys;

/// The version and the datacenter's `config`, for each datacenter of a manifest.
fn datacenters(manifest: &Value) -> Vec<(String, Value)> {
    let (spec, cluster) = (&manifest["spec"], &manifest["spec"]["cassandra"]);
    let parts: Vec<&Value> = match manifest["kind"].as_str() {
        Some("CassandraDatacenter") if spec["serverType"] == "cassandra" => vec![spec],
        Some("K8ssandraCluster") if cluster["serverType"].as_str().is_none_or(|kind| kind == "cassandra") => {
            cluster["datacenters"].as_array().into_iter().flatten().chain([cluster]).collect()
        }
        _ => Vec::new(),
    };
    let lower = |part: &Value| {
        let version = part["serverVersion"].as_str().or(cluster["serverVersion"].as_str())?;
        if cluster.is_null() {
            return Some((version.into(), part["config"].clone()));
        }
        let (config, findings) = from_cluster(&part["config"], server(version), true, "config");
        assert!(findings.iter().all(|finding| !finding.is_error()), "{findings:?}");
        Some((version.into(), config))
    };
    parts.into_iter().filter_map(lower).collect()
}

/// What the launcher, the JVM and Cassandra's reader of YAML would refuse.
fn assert_would_start(node: &Node, path: &str) {
    let yaml = node.yaml();
    for key in yaml.as_object().unwrap().keys().filter_map(|name| keys::find(name)) {
        let twin = key.other_spellings(node.series).find(|other| yaml.get(other).is_some());
        assert_eq!(twin, None, "{path}: {}", key.name);
    }
    let all = node.flags();
    let count = |prefix| all.iter().filter(|flag| flag.starts_with(prefix)).count();
    assert!(count("-Xms") == count("-Xmx") && count("-Xmn") <= count("-Xmx"), "{path}: {all:?}");
    assert!(count("-Xmn") == 0 || count("-XX:+UseG1GC") == 0, "{path}: {all:?}");
    let mut collectors: Vec<_> = all.iter().filter_map(|flag| flags::belongs_to(flag)).collect();
    collectors.dedup();
    assert!(collectors.len() <= 1, "{path}: {all:?}");
}

#[test]
fn every_config_of_the_corpus_would_start_over_the_stock_files() {
    let (Some(files), Some(stock)) =
        (ballast_corpus::valid_manifests(), ballast_corpus::shared("corpus/cassandra-conf"))
    else {
        return;
    };
    let mut seen = Vec::new();
    for file in files {
        let path = &file.display().to_string();
        let manifests: Vec<Value> = serde_saphyr::from_multiple(&fs::read_to_string(&file).unwrap()).unwrap();
        for datacenter in manifests.iter().flat_map(datacenters) {
            if seen.contains(&datacenter) {
                continue;
            }
            let server = Server { version: &datacenter.0, memory: Some(64 << 30) };
            let image = image(server.series());
            for entry in fs::read_dir(&stock).unwrap().map(Result::unwrap) {
                // The stock files are of 4.1 and 5.0.
                let is_5_0_s = entry.file_name() == "cassandra_latest.yaml"
                    || entry.file_name() == "jvm11-server.options";
                if server.series() >= if is_5_0_s { Series::V5_0 } else { Series::V4_1 } {
                    fs::write(image.path().join(entry.file_name()), fs::read(entry.path()).unwrap()).unwrap();
                }
            }
            let node = Node::over(image.path(), &datacenter.1, server);
            assert!(node.findings.iter().all(|finding| !finding.is_error()), "{path}: {:?}", node.findings);
            assert_would_start(&node, path);
            assert_eq!(
                node.yaml()["sstable"]["selected_format"] == "bti",
                server.series() == Series::V5_0,
                "{path}"
            );
            seen.push(datacenter);
        }
    }
    assert!(seen.len() > 40, "only {} different configs", seen.len());
}

#[test]
fn every_field_of_jvm_options_acts_or_says_why() {
    let crd = ballast_core_api::Definition::of::<ballast_cassandra_api::K8ssandraCluster>().typed();
    let mut schema = json!(crd.spec.versions[0].schema)["openAPIV3Schema"].take();
    for step in ["spec", "cassandra", "config", "jvmOptions"] {
        schema = schema["properties"][step].take();
    }
    let fields = schema["properties"].as_object().unwrap();
    assert!(fields.len() > 70);
    for (name, field) in fields {
        let values = match field["type"].as_str() {
            _ if field["enum"].is_array() => field["enum"].as_array().unwrap().clone(),
            _ if name == "jmx_connection_type" => vec![json!("local-no-auth"), json!("remote-no-auth")],
            Some("boolean") => vec![json!(true), json!(false)],
            Some("integer") => vec![json!(2001), json!(2002)],
            Some("array") => vec![json!(["-Da"]), json!(["-Db"])],
            Some("string") => vec![json!("-Da"), json!("-Db")],
            _ => vec![json!("128Mi"), json!("256Mi")],
        };
        for version in VERSIONS {
            let [first, second] = [&values[0], &values[1]].map(|value| {
                let (config, findings) =
                    from_cluster(&json!({ "jvmOptions": { name: value } }), server(version), true, "");
                assert!(
                    findings.iter().all(|finding| !finding.is_error() && finding.code != "UnknownConfigKey"),
                    "{findings:?}"
                );
                (
                    super::translate(&config, server(version), "").0,
                    findings.iter().any(|finding| finding.field.contains(name)),
                )
            });
            assert!(first.0 != second.0 || first.1 || second.1, "{name} is ignored on {version}");
        }
    }
}
