//! Lowers a K8ssandraCluster's `config` to a CassandraDatacenter's.

use ballast_control::quantity;
use ballast_core_api::Finding;
use serde_json::{Value, json};

use super::{
    Series, Server,
    options::{self, Form},
    report::{At, Report},
    section::{self, ADDITIONAL, COLLECTOR},
};

/// Lets a keyspace gain a datacenter while nodes are joining.
const ALTER_WHILE_JOINING: &str = "-Dcassandra.allow_alter_rf_during_range_movement=true";

/// Older fields, and the ones that they stand in for when those are absent.
const SHORTHANDS: [(&str, &[&str]); 2] = [
    ("heapSize", &["heap_initial_size", "heap_max_size"]),
    ("heapNewGenSize", &["gc_cms_heap_size_young_generation"]),
];

/// The datacenter's `config` as it grows, and the cluster's field behind each part of it.
struct Lowered {
    config: Value,
    origins: Vec<(String, String)>,
}

/// Lowers a K8ssandraCluster's `config`, already merged for one datacenter, to that datacenter's `config`.
/// `auth` is `spec.auth`. The findings include those of [`super::translate`], under the cluster's own field names.
pub fn from_cluster(config: &Value, server: Server, auth: bool, field: &str) -> (Value, Vec<Finding>) {
    let series = server.series();
    let mut report = Report::default();
    let config = At::new(config, field);
    let yaml = config.get("cassandraYaml");
    let mut lowered = Lowered {
        config: json!({ "cassandra-yaml": yaml.value.as_object().cloned().unwrap_or_default() }),
        origins: vec![(".cassandra-yaml".into(), yaml.path)],
    };
    for (name, section) in config.entries(&mut report) {
        match name {
            "cassandraYaml" => drop(section.entries(&mut report)),
            "jvmOptions" => lowered.add_jvm_options(&section, series, &mut report),
            "dseYaml" if section.value == &json!({}) => {}
            "dseYaml" => report.no_effect(&section.path, "Only DSE reads dse.yaml.", "Remove it."),
            _ => report.unknown(&section.path, "config has no such field."),
        }
    }
    lowered.add_defaults(series, auth);

    for finding in super::translate(&lowered.config, server, "").1 {
        let finding = Finding { field: lowered.origin_of(&finding.field).unwrap_or(field.into()), ..finding };
        // One shorthand can be behind two keys.
        if !report.findings.contains(&finding) {
            report.findings.push(finding);
        }
    }
    (lowered.config, report.findings)
}

impl Lowered {
    fn add_jvm_options(&mut self, options: &At, series: Series, report: &mut Report) {
        for (name, entry) in options.entries(report) {
            let Some((_, longhands)) = SHORTHANDS.iter().find(|(shorthand, _)| *shorthand == name) else {
                self.add_jvm_option(name, &entry, series, report);
                continue;
            };
            let absent: Vec<_> =
                longhands.iter().filter(|longhand| options.value[longhand].is_null()).collect();
            if absent.is_empty() {
                report.no_effect(
                    &entry.path,
                    format!("It yields to {}.", longhands.join(" and ")),
                    "Remove it.",
                );
            }
            for longhand in absent {
                self.add_jvm_option(longhand, &entry, series, report);
            }
        }
    }

    fn add_jvm_option(&mut self, name: &str, entry: &At, series: Series, report: &mut Report) {
        let common = section::common_name(series);
        let of_java = format!("jvm{}-server-options", series.usual_java());
        let of_collector = if series == Series::V3_11 { common } else { &of_java };
        let mut value = entry.value.clone();
        let (section, key) = match name {
            "gc" => (of_collector, COLLECTOR.into()),
            "additionalOptions" => ("cassandra-env-sh", ADDITIONAL.into()),
            "additionalJvmServerOptions" => (common, ADDITIONAL.into()),
            "additionalJvm8ServerOptions" => ("jvm8-server-options", ADDITIONAL.into()),
            "additionalJvm11ServerOptions" => ("jvm11-server-options", ADDITIONAL.into()),
            _ if name.starts_with("jmx_") => {
                if name == "jmx_remote_ssl_opts" {
                    value = json!([value]);
                }
                (common, name.replace('_', "-"))
            }
            _ => {
                let Some(named) = options::all().find(|named| named.field == name && !name.is_empty()) else {
                    return report.unknown(&entry.path, "jvmOptions has no such field.");
                };
                if [Form::Size, Form::Bytes].contains(&named.form) {
                    // Here `1G` is decimal, and in a datacenter's config it is binary.
                    let bytes =
                        entry.expect(quantity::bytes_of(&value), "a quantity", "one such as 512Mi", report);
                    value = json!(bytes);
                }
                (if name.starts_with("gc_") { of_collector } else { common }, named.key.into())
            }
        };
        self.origins.push((format!(".{section}.{key}"), entry.path.clone()));
        self.config[section][key] = value;
    }

    /// What k8ssandra-operator adds.
    fn add_defaults(&mut self, series: Series, auth: bool) {
        let mut defaults = vec![
            ("num_tokens", json!(if series == Series::V3_11 { 256 } else { 16 })),
            ("authenticator", json!(if auth { "PasswordAuthenticator" } else { "AllowAllAuthenticator" })),
            ("authorizer", json!(if auth { "CassandraAuthorizer" } else { "AllowAllAuthorizer" })),
            ("role_manager", json!("CassandraRoleManager")),
        ];
        if series == Series::V3_11 {
            defaults.push(("start_rpc", json!(false)));
        } else {
            let options = &mut self.config["cassandra-env-sh"][ADDITIONAL];
            let mut list = options.as_array().cloned().unwrap_or_default();
            if !list
                .iter()
                .any(|flag| flag.as_str().is_some_and(|flag| flag.contains("allow_alter_rf_during")))
            {
                list.push(ALTER_WHILE_JOINING.into());
            }
            *options = list.into();
        }
        for (key, value) in defaults {
            let entry = &mut self.config["cassandra-yaml"][key];
            if entry.is_null() {
                *entry = value;
            }
        }
    }

    fn origin_of(&self, path: &str) -> Option<String> {
        self.origins.iter().find_map(|(lowered, origin)| {
            let rest =
                path.strip_prefix(lowered).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))?;
            Some(format!("{origin}{rest}"))
        })
    }
}
