//! Turns the `config` of a resource into changes to the image's configuration files.

mod cluster;
mod collector;
mod env;
mod heap;
mod heritage;
mod jvm;
mod keys;
mod logback;
mod options;
mod report;
mod section;
#[cfg(test)]
mod tests;
mod yaml;

use ballast_agent::cassandra::protocol::Settings;
use ballast_core_api::Finding;
use serde_json::Value;

pub use cluster::from_cluster;
pub use heritage::Heritage;
use report::{At, Report};

const POD_OVERRIDES: &str = "pod-overrides";

/// What `config` is read against.
#[derive(Clone, Copy, Debug)]
pub struct Server<'a> {
    /// `serverVersion`, such as `4.1.10`.
    pub version: &'a str,
    /// The container's memory limit in bytes, or else its request.
    pub memory: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Series {
    V3_11,
    V4_0,
    V4_1,
    V5_0,
}

impl Server<'_> {
    /// The nearest one. Whether the version can run at all is the model's to say.
    fn series(self) -> Series {
        match self.numbers() {
            [..=3, ..] => Series::V3_11,
            [4, 0, _] => Series::V4_0,
            [4, ..] => Series::V4_1,
            _ => Series::V5_0,
        }
    }

    fn numbers(self) -> [u32; 3] {
        let mut numbers = self.version.split(['.', '-']).map(|number| number.parse().unwrap_or(0));
        [(); 3].map(|()| numbers.next().unwrap_or(0))
    }
}

impl Series {
    fn name(self) -> &'static str {
        ["3.11", "4.0", "4.1", "5.0"][self as usize]
    }

    /// The Java in the official and the management API's images.
    fn usual_java(self) -> u8 {
        [8, 11, 11, 17][self as usize]
    }

    /// Every Java that it has an options file for.
    fn javas(self) -> &'static [u8] {
        match self {
            Self::V3_11 => &[8],
            Self::V4_0 | Self::V4_1 => &[8, 11],
            Self::V5_0 => &[11, 17, 21],
        }
    }
}

/// Translates a CassandraDatacenter's `config`, which is null when absent. `field` is its path.
pub fn translate(config: &Value, server: Server, field: &str) -> (Settings, Vec<Finding>) {
    let mut report = Report::default();
    let config = At::new(config, field);
    let mut settings = settings(&config, server, false, &mut report);
    for (pod, overrides) in config.get(POD_OVERRIDES).entries(&mut report) {
        let own = pod_settings(&config, &overrides, server, &mut report);
        settings.pods.insert(pod.into(), own);
    }
    (settings, report.findings)
}

/// How many tokens each node has. Translated settings always say.
pub fn num_tokens(settings: &Settings) -> u64 {
    settings.yaml.get("num_tokens").and_then(Value::as_u64).unwrap_or(1)
}

fn settings(config: &At, server: Server, one_pod: bool, report: &mut Report) -> Settings {
    let mut settings = Settings::default();
    let mut jvm = jvm::Wishes::default();
    for (name, section) in config.entries(report) {
        match name {
            "cassandra-yaml" | POD_OVERRIDES => {}
            "cassandra-env-sh" => env::read(&section, &mut settings, &mut jvm, report),
            "cassandra-rackdc-properties" => rack_properties(&section, &mut settings, report),
            "logback-xml" => {
                settings.files.insert("logback.xml".into(), logback::file(&section, report));
            }
            "cluster-info" | "datacenter-info" => report.no_effect(
                &section.path,
                "Names and seeds come from the resource's own fields.",
                "Remove it, and use clusterName, datacenterName or additionalSeeds.",
            ),
            _ => match section::java_of(name) {
                Some(scope) => section::read(name, scope, &section, server.series(), &mut jvm, report),
                None => report.unknown(&section.path, "Cassandra has no such configuration file."),
            },
        }
    }
    yaml::translate(&config.get("cassandra-yaml"), server, one_pod, &mut settings, report);
    jvm::translate(jvm, server, &mut settings, report);
    settings
}

/// Reads the datacenter's sections with one pod's laid over them, and reports only what is new.
fn pod_settings(config: &At, overrides: &At, server: Server, report: &mut Report) -> Settings {
    let mut merged = config.value.clone();
    for (name, section) in overrides.entries(report) {
        merge(&mut merged[name], section.value, false);
    }
    let mut own = Report::default();
    let settings = settings(&At::new(&merged, &config.path), server, true, &mut own);
    own.findings.retain(|finding| !report.findings.contains(finding));
    for finding in own.findings {
        let field = finding.field.replacen(&config.path, &overrides.path, 1);
        report.findings.push(Finding { field, ..finding });
    }
    settings
}

fn merge(base: &mut Value, over: &Value, append: bool) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value, key == section::ADDITIONAL);
            }
        }
        (Value::Array(base), Value::Array(over)) if append => base.extend(over.iter().cloned()),
        (base, _) => base.clone_from(over),
    }
}

fn rack_properties(section: &At, settings: &mut Settings, report: &mut Report) {
    for (key, entry) in section.entries(report) {
        match key {
            "prefer_local" => {
                settings.rackdc.extend(entry.boolean(report).map(|on| (key.into(), on.to_string())));
            }
            "dc" | "rack" | "dc_suffix" => report.no_effect(
                &entry.path,
                "A node's datacenter and rack come from the resource's own fields.",
                "Remove it, and use datacenterName or racks.",
            ),
            _ => report.unknown(&entry.path, "cassandra-rackdc.properties has no such key."),
        }
    }
}
