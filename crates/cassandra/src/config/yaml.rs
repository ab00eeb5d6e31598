//! The section `cassandra-yaml`.

use ballast_agent::cassandra::protocol::Settings;
use serde_json::{Value, json};

use super::{
    Series, Server,
    keys::{self, Key},
    report::{At, Report},
};

/// Cassandra's own limit.
const MOST_TOKENS: u64 = 1536;

pub fn translate(section: &At, server: Server, one_pod: bool, settings: &mut Settings, report: &mut Report) {
    let series = server.series();
    for (name, entry) in section.entries(report) {
        if let Some(fix) = managed(name, entry.value).filter(|_| !one_pod || !may_differ_by_pod(name)) {
            report.no_effect(&entry.path, "Ballast sets this for each node.", fix);
        } else if is_accepted(name, &entry, server, report) {
            let key = keys::find(name);
            let value = key.map_or_else(|| Some(entry.value.clone()), |key| checked(key, &entry, report));
            settings.yaml.extend(value.map(|value| (name.into(), value)));
        }
    }
    // A null asks for Cassandra's built-in default in place of the image's value.
    let nulls = section.value.as_object().into_iter().flatten().filter(|(_, value)| value.is_null());
    let nulls = nulls.filter(|(name, value)| managed(name, value).is_none());
    settings.yaml_without.extend(nulls.map(|(name, _)| name.clone()));

    for (name, value) in defaults(series) {
        if !settings.yaml_without.iter().any(|removed| removed == name) || name == "num_tokens" {
            settings.yaml.entry(name).or_insert(value);
        }
    }
    drop_other_spellings(section, series, settings, report);
    commit_log(section, series, settings, report);
    if settings.yaml.contains_key("rpc_interface") {
        settings.yaml_without.push("rpc_address".into());
    }
    if !(1..=MOST_TOKENS).contains(&super::num_tokens(settings)) || !settings.yaml["num_tokens"].is_u64() {
        let fix = format!("Give a number from 1 to {MOST_TOKENS}; 16 suits most clusters.");
        report.invalid(&section.get("num_tokens").path, "A node cannot have this many tokens.", fix);
    }
}

/// What to do instead of setting a key that makes a node who it is.
fn managed(name: &str, value: &Value) -> Option<&'static str> {
    let is_our_snitch = value.as_str().is_some_and(|class| class.ends_with("GossipingPropertyFileSnitch"));
    Some(match name {
        "cluster_name" => "Remove it, and use clusterName.",
        "seed_provider" => "Remove it, and use additionalSeeds.",
        "endpoint_snitch" if !is_our_snitch => "Remove it, and use racks.",
        "listen_address" | "listen_interface" => "Remove it.",
        _ if may_differ_by_pod(name) => {
            "Remove it, or set it for single pods in pod-overrides or perNodeConfigMapRef."
        }
        _ => return None,
    })
}

fn may_differ_by_pod(name: &str) -> bool {
    matches!(name, "initial_token" | "broadcast_address" | "broadcast_rpc_address")
}

fn is_accepted(name: &str, entry: &At, server: Server, report: &mut Report) -> bool {
    let series = server.series();
    // From 4.1, `a.b: 1` stands for `a: {b: 1}`.
    let top = name.split('.').next().filter(|_| series >= Series::V4_1).unwrap_or(name);
    match keys::find(top) {
        Some(key) if key.is_in(series) => return true,
        Some(key) => {
            let fix = key
                .other_spellings(series)
                .next()
                .map_or("Remove it.".into(), |other| format!("Use {other}."));
            let cause =
                format!("Cassandra {} does not have this key, and would not start with it.", series.name());
            report.no_effect(&entry.path, cause, fix);
        }
        None if keys::may_have_more(server) => {
            let cause = format!(
                "Ballast does not know this key. It is passed on, and unless {} has added it, Cassandra will not start.",
                server.version
            );
            report.warn("UnknownConfigKey", &entry.path, cause, "Check its spelling.");
            return true;
        }
        None => {
            report
                .unknown(&entry.path, "No version of Cassandra has this key, and none would start with it.");
        }
    }
    false
}

fn checked(key: Key, entry: &At, report: &mut Report) -> Option<Value> {
    let (units, kind, example): (&[&str], _, _) = match key.kind {
        "boolean" => return entry.boolean(report).map(Value::from),
        "integer" => return entry.integer(report).map(Value::from),
        "duration" => (&["d", "h", "m", "s", "ms", "us", "µs", "ns"], "a duration", "500ms"),
        "size" => (&["GiB", "MiB", "KiB", "B"], "a size", "64MiB"),
        "rate" => (&["MiB/s", "KiB/s", "B/s"], "a rate", "64MiB/s"),
        _ => return Some(entry.value.clone()),
    };
    let has_unit = |text: &String| {
        let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
        unit.len() < text.len() && units.contains(&unit)
    };
    let form = format!("a whole number and a unit ({}), such as {example}", units.join(", "));
    entry.expect(entry.scalar().filter(has_unit), kind, &form, report).map(Value::from)
}

/// Where the defaults differ from the image's file. Most are cass-operator's, which wrote a file of its own before 4.1.
pub(super) fn defaults(series: Series) -> Vec<(&'static str, Value)> {
    // Pods' earlier addresses linger in gossip, and a starting node would wait all of the usual 10 s for them.
    let for_peers = ("block_for_peers_timeout_in_secs", json!(1));
    if series >= Series::V4_1 {
        return vec![("num_tokens", json!(16)), for_peers];
    }
    let mut defaults = vec![
        ("num_tokens", json!(1)),
        ("batch_size_warn_threshold_in_kb", json!(64)),
        ("batch_size_fail_threshold_in_kb", json!(640)),
        ("cross_node_timeout", json!(false)),
        ("dynamic_snitch_badness_threshold", json!(0.1)),
        ("trickle_fsync", json!(true)),
        ("enable_materialized_views", json!(true)),
        ("enable_sasi_indexes", json!(true)),
    ];
    defaults.push(if series == Series::V3_11 { ("start_rpc", json!(true)) } else { for_peers });
    defaults
}

/// Cassandra refuses a file that has both the old and the new spelling of a setting.
fn drop_other_spellings(section: &At, series: Series, settings: &mut Settings, report: &mut Report) {
    for key in settings.yaml.keys().filter_map(|name| keys::find(name)) {
        for other in key.other_spellings(series) {
            settings.yaml_without.push(other.into());
            if key.name < other && settings.yaml.contains_key(other) {
                let cause = format!("{other} is the same setting, and Cassandra refuses to have both.");
                report.invalid(&section.get(key.name).path, cause, "Remove one of the two.");
            }
        }
    }
}

/// Each way of syncing has its own timing key, and Cassandra refuses the others'.
fn commit_log(section: &At, series: Series, settings: &mut Settings, report: &mut Report) {
    const TIMINGS: [(&str, &str); 5] = [
        ("periodic", "commitlog_sync_period"),
        ("periodic", "commitlog_sync_period_in_ms"),
        ("batch", "commitlog_sync_batch_window_in_ms"),
        ("group", "commitlog_sync_group_window"),
        ("group", "commitlog_sync_group_window_in_ms"),
    ];
    let mode = section.get("commitlog_sync");
    let chosen = mode.value.as_str().unwrap_or("periodic");
    for (owner, key) in TIMINGS.into_iter().filter(|(owner, _)| *owner != chosen) {
        settings.yaml_without.extend((owner == "periodic").then(|| key.into()));
        if settings.yaml.remove(key).is_some() {
            let fix = format!("Remove it, or set commitlog_sync to {owner}.");
            report.no_effect(&section.get(key).path, format!("This times only {owner} syncing."), fix);
        }
    }
    let is_timed = TIMINGS.iter().any(|(_, key)| settings.yaml.contains_key(*key));
    if !is_timed && chosen == "batch" && series == Series::V3_11 {
        // 3.11 demands it, and its stock file suggests this.
        settings.yaml.insert("commitlog_sync_batch_window_in_ms".into(), json!(2));
    } else if !is_timed && chosen == "group" {
        report.invalid(&mode.path, "Group syncing needs a window.", "Set commitlog_sync_group_window_in_ms.");
    }
}
