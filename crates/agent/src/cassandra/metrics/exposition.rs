//! Writes the shim's readings in Prometheus's text format.

use std::{fmt::Write, iter::successors, sync::LazyLock};

use super::naming::{self, Labels, NAME};

const QUANTILES: [f64; 6] = [0.5, 0.75, 0.95, 0.98, 0.99, 0.999];
/// The upper bounds of Cassandra's histograms: each is a fifth more than the last.
static BOUNDS: LazyLock<Vec<f64>> = LazyLock::new(|| {
    successors(Some(1.0_f64), |last| Some((last * 1.2).round().max(last + 1.0))).take(200).collect()
});

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Series {
    pub name: String,
    /// As they stand between the braces.
    labels: String,
    /// Its name in the registry.
    pub source: String,
}

impl Series {
    pub fn new(source: String, labels: &Labels) -> Self {
        let shown = labels.iter().filter(|(key, value)| !key.starts_with("__") && !value.is_empty());
        let pair = |(key, value): (&String, &String)| {
            let value = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            format!("{}=\"{value}\"", key.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
        };
        Self {
            name: naming::snake_case(&labels[NAME]),
            labels: shown.map(pair).collect::<Vec<_>>().join(","),
            source,
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (&self.name, &self.labels) == (&other.name, &other.labels)
    }

    /// `per_microsecond` is how many of a timer's units make one.
    pub fn write(&self, reading: &str, per_microsecond: f64, typed: &mut String, text: &mut String) {
        let mut words = reading.split(' ');
        let kind = words.next().unwrap_or_default();
        let numbers: Vec<f64> = words.flat_map(str::parse).collect();
        let (suffix, prometheus_type) = match (kind, &numbers[..]) {
            ("gauge", [_]) => ("", "gauge"),
            ("meter", [_]) => ("_total", "counter"),
            ("summary", [_, ..]) | ("buckets", _) => ("", "summary"),
            ("timer", _) => ("", "histogram"),
            _ => return,
        };
        let Self { name, labels, .. } = self;
        if typed != name {
            typed.clone_from(name);
            writeln!(text, "# TYPE {name}{suffix} {prometheus_type}").ok();
        }
        let mut line = |suffix: &str, label: &str, value: f64| {
            writeln!(text, "{name}{suffix}{{{labels}{label}}} {value}").ok();
        };
        let quantile = |share: f64| format!(",quantile=\"{share}\"");
        // Each is a bound and how many values fell below it.
        #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is an index")]
        let filled = || {
            numbers
                .as_chunks()
                .0
                .iter()
                .map(|[index, count]| (BOUNDS[(*index as usize).min(BOUNDS.len() - 1)], *count))
        };
        let up_to = |limit: f64| {
            filled().filter(|(bound, _)| *bound <= limit).fold(0.0, |sum, (_, count)| sum + count)
        };
        match kind {
            "summary" => {
                QUANTILES
                    .iter()
                    .zip(&numbers[1..])
                    .for_each(|(share, value)| line("", &quantile(*share), *value));
                line("_count", "", numbers[0]);
            }
            "buckets" => {
                let all = up_to(f64::INFINITY);
                for share in QUANTILES {
                    let reached = filled().map(|(bound, _)| bound).find(|bound| up_to(*bound) >= share * all);
                    line("", &quantile(share), reached.unwrap_or_default());
                }
                line("_count", "", all);
            }
            "timer" => {
                // Every third bound from 35 microseconds to 17 seconds, as upstream has them.
                for bound in BOUNDS.iter().skip_while(|bound| **bound < 35.0).step_by(3).take(25) {
                    line("_bucket", &format!(",le=\"{bound}\""), up_to(bound * per_microsecond));
                }
                line("_bucket", ",le=\"+Inf\"", up_to(f64::INFINITY));
                line(
                    "_sum",
                    "",
                    filled().fold(0.0, |sum, (bound, count)| sum + bound * count) / per_microsecond,
                );
                line("_count", "", up_to(f64::INFINITY));
            }
            _ => line(suffix, "", numbers[0]),
        }
    }
}
