//! `telemetry.vector`: the user's pipeline, with the sources and transforms that upstream offers it.

use std::collections::BTreeSet;

use ballast_agent::cassandra::protocol::{LOG_DIR, MetricsEndpoint};
use ballast_cassandra_api::{Vector as Given, VectorStage as Stage};
use ballast_core_api::Finding;
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::findings::given;

const FIELD: &str = "spec.telemetry.vector";
const IMAGE: &str = "docker.io/timberio/vector:0.54.0-distroless-libc";
const ENTRY: &str = "^(TRACE|DEBUG|INFO|WARN|ERROR|FATAL)";
const PARSE_LOG: &str = r#"
text = string!(.message)
fields, error = parse_regex(text, r'^(?P<loglevel>[A-Z]+)\s+\[(?P<thread>.*?)\]\s+(?P<time>\d\S+ \S+)\s+(?P<class>[^:\s]+):(?P<line>\d+)\s+-\s+(?P<message>(?s:.*))')
if error == null {
  . = fields
  .timestamp = parse_timestamp(del(.time), "%F %T,%3f") ?? now()
}
.cluster = get_env_var("CLUSTER_NAME") ?? null
.datacenter = get_env_var("DATACENTER_NAME") ?? null
.namespace = get_env_var("NAMESPACE") ?? null
.node_name = get_env_var("NODE_NAME") ?? null
.pod_name = get_env_var("POD_NAME") ?? null
.rack = get_env_var("RACK_NAME") ?? null
"#;
const TAG_METRICS: &str = r#".tags.namespace = get_env_var("NAMESPACE") ?? """#;

#[derive(Clone, Debug)]
pub(crate) struct Vector {
    pub image: String,
    pub resources: Value,
    pub toml: String,
}

impl Vector {
    pub fn of(spec: &Given, endpoint: &MetricsEndpoint, findings: &mut Vec<Finding>) -> Self {
        let interval =
            given(spec.scrape_interval.as_ref()).map_or(Ok(SignedDuration::from_secs(30)), str::parse);
        let seconds = interval.map_or(0, |interval| interval.as_secs());
        if seconds < 1 {
            let (cause, fix) = ("It is no duration of a second or more.", "Write one such as 30s.");
            findings.push(Finding::error("InvalidValue", format!("{FIELD}.scrapeInterval"), cause, fix));
        }
        let toml = pipeline(spec, &offered(endpoint, seconds)).unwrap_or_else(|error| {
            findings.push(Finding::error(
                "InvalidConfig",
                FIELD,
                format!("It is not TOML: {error}."),
                "Correct its config.",
            ));
            String::new()
        });
        let resources =
            json!({"requests": {"cpu": "200m", "memory": "128Mi"}, "limits": {"cpu": "2", "memory": "2Gi"}});
        Self {
            image: given(spec.image.as_ref()).unwrap_or(IMAGE).into(),
            resources: spec.resources.as_ref().map_or(resources, |given| json!(given)),
            toml,
        }
    }
}

/// Each with its section and name. What one takes its input from comes after it.
fn offered(endpoint: &MetricsEndpoint, seconds: i64) -> [(&'static str, &'static str, Value); 5] {
    let scheme = if endpoint.tls.is_some() { "https" } else { "http" };
    let host = given(endpoint.address.as_ref()).unwrap_or("localhost");
    let url = format!("{scheme}://{host}:{}/metrics", endpoint.port().unwrap_or_default());
    let mut scrape =
        json!({"type": "prometheus_scrape", "endpoints": [url], "scrape_interval_secs": seconds});
    if let Some(tls) = &endpoint.tls {
        scrape["tls"] = json!({"ca_file": tls.authority, "crt_file": tls.certificate, "key_file": tls.key});
    }
    let log = json!({
        "type": "file",
        "include": [format!("{LOG_DIR}/system.log")],
        "multiline": {"start_pattern": ENTRY, "condition_pattern": ENTRY, "mode": "halt_before", "timeout_ms": 5000},
    });
    let remap = |input: &str, source: &str| json!({"type": "remap", "inputs": [input], "source": source});
    [
        (
            "sinks",
            "console_log",
            json!({"type": "console", "inputs": ["systemlog"], "encoding": {"codec": "text"}}),
        ),
        ("transforms", "parse_cassandra_log", remap("systemlog", PARSE_LOG)),
        ("transforms", "cassandra_metrics", remap("cassandra_metrics_raw", TAG_METRICS)),
        ("sources", "systemlog", log),
        ("sources", "cassandra_metrics_raw", scrape),
    ]
}

/// A component's `config` may open tables by their full names, so the parts are joined as text.
fn pipeline(spec: &Given, offered: &[(&str, &str, Value)]) -> Result<String, String> {
    let components = spec.components.clone().unwrap_or_default();
    let sources = components.sources.into_iter();
    let sources =
        sources.map(|it| Stage { name: it.name, kind: it.kind, config: it.config, inputs: Vec::new() });
    let mut parts = Vec::from_iter(spec.config.clone());
    for (section, stages) in
        [("sources", sources.collect()), ("transforms", components.transforms), ("sinks", components.sinks)]
    {
        for Stage { name, kind, inputs, config } in stages {
            parts.push(format!("[{section}.{}]\ntype = {}", json!(name), json!(kind)));
            parts.extend(
                (!inputs.is_empty()).then(|| format!("inputs = {}", json!(inputs))).into_iter().chain(config),
            );
        }
    }
    // The whole message would quote the line, which may hold a token.
    let mut all: toml::Table =
        parts.join("\n").parse().map_err(|error: toml::de::Error| error.message().to_owned())?;
    for (section, name, component) in offered {
        let view = json!(all);
        let members =
            ["transforms", "sinks"].into_iter().filter_map(|section| view[section].as_object()).flatten();
        let inputs: BTreeSet<_> = members
            .filter_map(|(_, member)| member["inputs"].as_array())
            .flatten()
            .filter_map(Value::as_str)
            .collect();
        let is_meant =
            |input: &&str| input.strip_suffix('*').map_or(input == name, |start| name.starts_with(start));
        // Vector warns of a component that nothing reads.
        if *section == "sinks" || inputs.iter().any(is_meant) {
            let table = all.entry(*section).or_insert(toml::Table::new().into()).as_table_mut();
            let component = toml::Value::try_from(component).map_err(|error| error.to_string())?;
            table.ok_or(format!("{section} is no table"))?.entry(*name).or_insert(component);
        }
    }
    Ok(all.to_string())
}
