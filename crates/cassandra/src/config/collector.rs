//! Chooses the garbage collector, and knows each one's flags.

use ballast_agent::cassandra::flags::{self, Collector};

use super::{
    Series,
    jvm::Flag,
    report::{At, Report},
};

#[derive(Clone)]
pub struct Choice {
    collector: Collector,
    field: String,
}

impl Choice {
    pub fn read(entry: &At, report: &mut Report) -> Option<Self> {
        let name = entry.text(report)?;
        if name == "Graal" {
            let cause = "Graal is a compiler that Cassandra's images lack, and not a collector. G1 is used.";
            report.warn("CollectorUnavailable", &entry.path, cause, "Choose G1GC.");
            return Some(Self { collector: Collector::G1, field: entry.path.clone() });
        }
        let known = [Collector::G1, Collector::Cms, Collector::Z, Collector::Shenandoah, Collector::Custom];
        let found = known.into_iter().find(|collector| label(*collector) == name);
        let collector = entry.expect(found, "a collector", "G1GC, CMS, ZGC, Shenandoah or Custom", report)?;
        Some(Self { collector, field: entry.path.clone() })
    }
}

pub fn label(collector: Collector) -> &'static str {
    match collector {
        Collector::G1 => "G1GC",
        Collector::Cms => "CMS",
        Collector::Z => "ZGC",
        Collector::Shenandoah => "Shenandoah",
        Collector::Custom => "Custom",
    }
}

/// What runs when the image's own options are left alone.
pub fn stock(series: Series) -> Collector {
    if series == Series::V5_0 { Collector::G1 } else { Collector::Cms }
}

/// A raw flag wins over the named choice, which in a K8ssandraCluster is often just the schema's default.
/// `None` leaves the image's collector.
pub fn choose(
    named: Option<&Choice>,
    flags: &[Flag],
    series: Series,
    java: u8,
    report: &mut Report,
) -> Option<Collector> {
    let by_flag =
        |flag: &Flag| Some(Choice { collector: flags::chooses(&flag.text)?, field: flag.field.clone() });
    let raw = flags.iter().rev().find_map(by_flag);
    if let (Some(named), Some(raw)) = (named, &raw)
        && ![raw.collector, Collector::G1, Collector::Custom].contains(&named.collector)
    {
        report.no_effect(
            &named.field,
            "An additional option chooses another collector.",
            "Remove one of the two.",
        );
    }
    let Some(choice) = raw.as_ref().or(named) else {
        return (series <= Series::V4_0).then_some(Collector::G1);
    };
    let available = match choice.collector {
        Collector::Cms => java <= 11,
        Collector::Z | Collector::Shenandoah => java >= 11,
        Collector::G1 | Collector::Custom => true,
    };
    if !available {
        let cause = format!(
            "Java {java}, which runs Cassandra {}, has no {}. G1 is used.",
            series.name(),
            label(choice.collector)
        );
        report.warn("CollectorUnavailable", &choice.field, cause, "Choose G1GC.");
    }
    Some(if available { choice.collector } else { Collector::G1 })
}

/// The flags that cass-operator's builders give each collector.
pub fn defaults(collector: Collector, series: Series, java: u8) -> Vec<&'static str> {
    let flags = match (collector, series) {
        (Collector::G1, Series::V3_11) => {
            "-XX:+UseG1GC -XX:G1RSetUpdatingPauseTimePercent=5 -XX:MaxGCPauseMillis=500"
        }
        (Collector::G1, Series::V4_0) => {
            "-XX:+UseG1GC -XX:+ParallelRefProcEnabled -XX:G1RSetUpdatingPauseTimePercent=5 -XX:MaxGCPauseMillis=500"
        }
        (Collector::G1, Series::V4_1) => {
            "-XX:+UseG1GC -XX:+ParallelRefProcEnabled -XX:MaxTenuringThreshold=1 -XX:G1HeapRegionSize=16m \
             -XX:G1RSetUpdatingPauseTimePercent=5 -XX:MaxGCPauseMillis=300 -XX:InitiatingHeapOccupancyPercent=70"
        }
        // Its own files are tuned for G1.
        (Collector::G1, Series::V5_0) => "-XX:+UseG1GC",
        (Collector::Cms, _) => {
            "-XX:+UseConcMarkSweepGC -XX:+CMSParallelRemarkEnabled -XX:SurvivorRatio=8 -XX:MaxTenuringThreshold=1 \
             -XX:CMSInitiatingOccupancyFraction=75 -XX:+UseCMSInitiatingOccupancyOnly -XX:CMSWaitDuration=10000 \
             -XX:+CMSParallelInitialMarkEnabled -XX:+CMSEdenChunksRecordAlways -XX:+CMSClassUnloadingEnabled"
        }
        (Collector::Z, _) => "-XX:+UseZGC",
        (Collector::Shenandoah, _) => "-XX:+UseShenandoahGC",
        (Collector::Custom, _) => "",
    };
    let experimental = java == 11 && [Collector::Z, Collector::Shenandoah].contains(&collector);
    experimental
        .then_some("-XX:+UnlockExperimentalVMOptions")
        .into_iter()
        .chain(flags.split_whitespace())
        .collect()
}
