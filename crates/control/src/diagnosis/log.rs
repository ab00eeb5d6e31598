//! The line that matters among a container's last words.

use serde_json::Value;

/// From the most telling to the least.
const SIGNS: [&[&str]; 4] = [
    &["flag provided but not defined", "invalid value", "unrecognized", "improperly specified"],
    &["fatal", "panic", "encountered during startup"],
    &["caused by", "exception"],
    &["error", "cannot", "unable", "failed", "invalid", "denied"],
];

pub fn telling_line(log: &str) -> String {
    let is_frame = |line: &&str| {
        line.starts_with("at ") || line.starts_with("... ") || line.contains(".go:") && !line.starts_with('{')
    };
    let lines: Vec<_> =
        log.lines().map(str::trim).filter(|line| !line.is_empty() && !is_frame(line)).collect();
    let has = |signs: &[&str], line: &str| signs.iter().any(|sign| line.to_lowercase().contains(sign));
    let best = SIGNS.iter().find_map(|signs| lines.iter().rfind(|line| has(signs, line)));
    best.or(lines.last()).map_or_else(|| "its log is empty".into(), |line| plain(line))
}

/// Without its time, which would make every crash look new.
fn plain(line: &str) -> String {
    if let Ok(entry) = serde_json::from_str::<Value>(line) {
        let parts = [&entry["msg"], &entry["message"], &entry["error"], &entry["error"]["message"]];
        return parts.iter().filter_map(|part| part.as_str()).collect::<Vec<_>>().join(": ");
    }
    line.split_once(".java:")
        .and_then(|(_, rest)| rest.split_once(" - "))
        .map_or(line, |(_, text)| text)
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_picked_from_what_each_database_prints() {
        for (log, line) in [
            (
                "flag provided but not defined: -typo\nUsage:\n  etcd [flags]\n  Start an etcd server.\n",
                "flag provided but not defined: -typo",
            ),
            (
                r#"{"level":"fatal","ts":"2027-01-01T00:00:00Z","caller":"etcdmain/etcd.go:204","msg":"discovery failed","error":"bad WAL"}"#,
                "discovery failed: bad WAL",
            ),
            (
                "INFO  [main] ok\nERROR [main] 2027-01-01 00:00:00,001 CassandraDaemon.java:887 - Exception encountered during startup: Invalid yaml\n\
                 \tat org.apache.Exception.run(A.java:1)\nERROR Cassandra ended with exit code 3",
                "Exception encountered during startup: Invalid yaml",
            ),
            (
                "Unrecognized VM option 'Typo'\nError: A fatal exception has occurred.",
                "Unrecognized VM option 'Typo'",
            ),
            ("one\ntwo\n", "two"),
            ("", "its log is empty"),
        ] {
            assert_eq!(telling_line(log), line);
        }
    }
}
