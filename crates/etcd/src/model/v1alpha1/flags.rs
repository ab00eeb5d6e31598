//! Which flags each release of etcd takes. It exits on any other.

use ballast_core_api::Finding;

use crate::model::Version;

const SERIES: [&str; 2] = ["3.5", "3.6"];

pub fn check(flag: &str, release: Option<Version>, field: &str) -> Option<Finding> {
    if let Some(release) =
        release.filter(|release| *release >= Version(3, 7, 0) && flag.starts_with("experimental-"))
    {
        let cause = format!("etcd {} exits on every experimental flag.", release.series());
        return Some(Finding::error(
            "InvalidFlag",
            field,
            cause,
            "Use the flag or the feature gate that took its place.",
        ));
    }
    let series = release
        .map(Version::series)
        .filter(|series| SERIES.contains(&series.as_str()) && !flag.starts_with('-'))?;
    let known = || include_str!("flags.txt").lines().skip(1).filter_map(|line| line.split_once(' '));
    match known().find(|(name, _)| *name == flag) {
        Some((_, takers)) if takers.contains(&series) => None,
        Some((_, takers)) => {
            let cause = format!("etcd {series} exits on this flag, which only {takers} has.");
            Some(Finding::error("InvalidFlag", field, cause, "Remove it."))
        }
        // A later patch release may have added it.
        None => {
            let names = known().filter(|(_, takers)| takers.contains(&series)).map(|(name, _)| name);
            let fix = ballast_control::spelling::closest(flag, names)
                .map_or("Check it against `etcd --help`.".into(), |name| format!("Did you mean `{name}`?"));
            let cause =
                format!("Ballast knows no such flag of etcd {series}, and etcd exits on one that it lacks.");
            Some(Finding::warning("InvalidFlag", field, cause, fix))
        }
    }
}
