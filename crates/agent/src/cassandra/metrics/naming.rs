//! From a name in Cassandra's registry to the name and labels that k8ssandra's dashboards query.

use std::collections::BTreeMap;

use regex_lite::Regex;

use super::settings::Relabel;

pub(super) type Labels = BTreeMap<String, String>;

pub(super) const NAME: &str = "__name__";
const ORIGINAL: &str = "__origname__";
const PREFIX: &str = "org.apache.cassandra.metrics.";
/// The groups whose names end in a scope, and the labels that its parts become.
const SCOPES: [(&str, &[&str]); 10] = [
    ("Cache", &["cache"]),
    ("ClientRequest", &["request_type"]),
    ("Connection", &["peer_ip"]),
    ("DroppedMessage", &["message_type"]),
    ("InboundConnection", &["peer_ip"]),
    ("IndexTable", &["keyspace", "table"]),
    ("Streaming", &["peer_ip"]),
    ("Table", &["keyspace", "table"]),
    ("ThreadPools", &["pool_type", "pool_name"]),
    ("keyspace", &["keyspace"]),
];
/// How the metrics of single tables that are served by default begin.
const FEW_PER_TABLE: [&str; 14] = [
    "all_memtables",
    "compaction_bytes_written",
    "coordinator_",
    "dropped_mutations",
    "live_disk_space_used",
    "live_ss_table_count",
    "memtable",
    "pending_compactions",
    "pending_flushes",
    "range",
    "read_",
    "tombstone_scanned",
    "total_disk_space_used",
    "write_",
];

/// Adds the name and the labels that a metric has before any rule.
pub(super) fn describe(original: &str, labels: &mut Labels) {
    let (name, own) = split(original);
    labels.extend(own.into_iter().map(|(key, value)| (key.into(), value.into())));
    labels.extend([(NAME.into(), snake_case(&name)), (ORIGINAL.into(), original.into())]);
}

/// The dashboards query the sizes of memtables by their names in 3.11, which later versions keep for JMX alone.
pub(super) fn former(name: &str) -> Option<String> {
    let is_renamed =
        name.strip_prefix(PREFIX)?.starts_with("Table.MemtableO") && name.contains("HeapDataSize.");
    is_renamed.then(|| name.replacen("HeapDataSize.", "HeapSize.", 1))
}

fn split(original: &str) -> (String, Vec<(&str, &str)>) {
    if let [name, label, value] = original.split('|').collect::<Vec<_>>()[..] {
        return (name.into(), vec![(label, value)]);
    }
    let rest = original.strip_prefix(PREFIX).unwrap_or_default();
    if let Some(peer) = rest.strip_prefix("HintsService.Hint_delays-") {
        return (format!("{PREFIX}HintsService.Hint_delays"), vec![("peer_ip", peer)]);
    }
    // A request's consistency level stays in its name, or sums over `request_type` would count it twice.
    if let [group, metric, scope] = rest.splitn(3, '.').collect::<Vec<_>>()[..]
        && let Some((_, keys)) = SCOPES.iter().find(|(name, _)| *name == group)
        && !(group == "ClientRequest" && scope.contains(['-', '.']))
        && scope.splitn(keys.len(), '.').count() == keys.len()
    {
        let labels = keys.iter().copied().zip(scope.splitn(keys.len(), '.'));
        return (format!("{PREFIX}{group}.{metric}"), labels.collect());
    }
    (original.into(), Vec::new())
}

pub(super) fn is_among_few(labels: &Labels) -> bool {
    let name = labels[NAME].strip_prefix("org_apache_cassandra_metrics_table_").unwrap_or_default();
    !labels.contains_key("table") || FEW_PER_TABLE.iter().any(|start| name.starts_with(start))
}

/// `live_ss_table_count` for `LiveSSTableCount`.
pub(super) fn snake_case(text: &str) -> String {
    let (bytes, mut name) = (text.as_bytes(), String::new());
    for (at, byte) in bytes.iter().enumerate() {
        let follows_capital = at > 0 && bytes[at - 1].is_ascii_uppercase();
        let begins_word = byte.is_ascii_uppercase()
            && (!follows_capital || bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase));
        if (begins_word || !byte.is_ascii_alphanumeric()) && !name.is_empty() && !name.ends_with('_') {
            name.push('_');
        }
        name.extend(byte.is_ascii_alphanumeric().then(|| char::from(byte.to_ascii_lowercase())));
    }
    name
}

pub struct Rule {
    given: Relabel,
    action: String,
    pattern: Regex,
    replacement: String,
}

impl Rule {
    pub const ACTIONS: [&str; 3] = ["replace", "keep", "drop"];

    pub fn new(given: &Relabel) -> Result<Self, regex_lite::Error> {
        let replacement = given.replacement.as_deref().unwrap_or("$1");
        Ok(Self {
            action: given.action.as_deref().unwrap_or(Self::ACTIONS[0]).to_lowercase(),
            pattern: Regex::new(&format!("^(?:{})$", given.regex.as_deref().unwrap_or("(.*)")))?,
            // As in Java, `$1_a` is group 1 and then `_a`.
            replacement: Regex::new(r"\$(\d+)")?.replace_all(replacement, "$${$1}").into(),
            given: given.clone(),
        })
    }

    /// Whether the metric stays.
    pub(super) fn apply(&self, labels: &mut Labels) -> bool {
        let values = self.given.source_labels.iter().map(|key| labels.get(key).map_or("", String::as_str));
        let joined = values.collect::<Vec<_>>().join(self.given.separator.as_deref().unwrap_or(";"));
        match (self.action.as_str(), self.pattern.captures(&joined), &self.given.target_label) {
            ("keep", None, _) | ("drop", Some(_), _) => return false,
            ("replace", Some(groups), Some(target)) => {
                let mut value = String::new();
                groups.expand(&self.replacement, &mut value);
                labels.insert(target.clone(), value);
            }
            _ => {}
        }
        true
    }
}
