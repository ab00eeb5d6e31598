//! What a JVM flag means, as far as laying one over another needs.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Collector {
    Cms,
    G1,
    Z,
    Shenandoah,
    /// Whatever the user's own flags choose.
    Custom,
}

/// Flags that stock files set for the sake of their collector, though others accept them too.
const SHARED_TUNING: [&str; 6] = [
    "-XX:SurvivorRatio",
    "-XX:MaxTenuringThreshold",
    "-XX:MaxGCPauseMillis",
    "-XX:InitiatingHeapOccupancyPercent",
    "-XX:ParallelRefProcEnabled",
    "-XX:NewSize",
];

/// What two flags share when the later overrides the earlier: `-XX:+A` and `-XX:-A`, `-Xmx1G` and `-Xmx2G`.
pub fn name(flag: &str) -> String {
    let before_value = |text: &str| text.split('=').next().unwrap_or(text).to_owned();
    if let Some(option) = flag.strip_prefix("-XX:") {
        let name = before_value(option.trim_start_matches(['+', '-']));
        // The JVM adds these up.
        let repeats = matches!(name.as_str(), "CompileCommand" | "OnError");
        return if repeats { flag.into() } else { format!("-XX:{name}") };
    }
    if flag.starts_with("-D") {
        return before_value(flag);
    }
    let prefixes = ["-Xms", "-Xmx", "-Xmn", "-Xss", "-Xloggc", "-agentlib:jdwp"];
    prefixes.into_iter().find(|prefix| flag.starts_with(prefix)).unwrap_or(flag).into()
}

/// The collector that this flag turns on.
pub fn chooses(flag: &str) -> Option<Collector> {
    match flag.strip_prefix("-XX:+Use")? {
        "ConcMarkSweepGC" => Some(Collector::Cms),
        "G1GC" => Some(Collector::G1),
        "ZGC" => Some(Collector::Z),
        "ShenandoahGC" => Some(Collector::Shenandoah),
        "ParallelGC" | "ParallelOldGC" | "SerialGC" | "EpsilonGC" => Some(Collector::Custom),
        _ => None,
    }
}

/// The one collector that this flag is about.
pub fn belongs_to(flag: &str) -> Option<Collector> {
    let name = name(flag);
    let option = name.strip_prefix("-XX:")?;
    let option = option.strip_prefix("Use").unwrap_or(option);
    let owners = [
        ("CMS", Collector::Cms),
        ("ConcMarkSweep", Collector::Cms),
        ("ParNew", Collector::Cms),
        ("G1", Collector::G1),
        ("Shenandoah", Collector::Shenandoah),
    ];
    let is_z = option.strip_prefix('Z').is_some_and(|rest| rest.starts_with(char::is_uppercase));
    let owner = owners.into_iter().find(|(prefix, _)| option.starts_with(prefix)).map(|(_, owner)| owner);
    owner.or(is_z.then_some(Collector::Z)).or_else(|| chooses(flag))
}

/// Whether a stock file has this flag for the sake of its collector.
pub fn tunes_collector(flag: &str) -> bool {
    belongs_to(flag).is_some() || SHARED_TUNING.contains(&name(flag).as_str())
}

/// Reads a size as the JVM does: `512m`, `2G`, or plain bytes.
pub fn size(text: &str) -> Option<u64> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let shift = ["", "k", "m", "g", "t"].iter().position(|known| unit.eq_ignore_ascii_case(known))?;
    text[..text.len() - unit.len()].parse::<u64>().ok()?.checked_mul(1 << (10 * shift))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_that_override_each_other_share_a_name() {
        for (a, b) in [("-XX:+UseNUMA", "-XX:-UseNUMA"), ("-Xmx1G", "-Xmx512m"), ("-Da=1", "-Da=b=2")] {
            assert_eq!(name(a), name(b));
        }
        for (a, b) in [
            ("--add-opens java.base/java.io=ALL-UNNAMED", "--add-opens java.base/java.nio=ALL-UNNAMED"),
            ("-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,a.B::c"),
            ("-javaagent:a.jar=1", "-javaagent:a.jar=2"),
            ("-Xms1G", "-Xmx1G"),
        ] {
            assert_ne!(name(a), name(b));
        }
    }

    #[test]
    fn flags_are_traced_to_their_collector() {
        assert_eq!(belongs_to("-XX:+UseCMSInitiatingOccupancyOnly"), Some(Collector::Cms));
        assert_eq!(belongs_to("-XX:G1HeapRegionSize=16m"), Some(Collector::G1));
        assert_eq!(belongs_to("-XX:+UseZGC"), Some(Collector::Z));
        assert_eq!(belongs_to("-XX:+ZeroTLAB"), None);
        assert_eq!(belongs_to("-XX:ParallelGCThreads=2"), None);
        assert_eq!(chooses("-XX:-UseG1GC"), None);
    }

    #[test]
    fn sizes_are_binary_and_checked() {
        assert_eq!(size("512m"), Some(512 << 20));
        assert_eq!(size("1024"), Some(1024));
        assert_eq!([size("1.5G"), size("G"), size("1Gi"), size("99999999999T")], [None; 4]);
    }
}
