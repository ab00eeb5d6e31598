//! Cron lines, as upstream's operators read them.

use std::time::Duration;

use ballast_core_api::Finding;
use chrono::DateTime;
use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use kube::api::ObjectMeta;

use crate::{digest, live::Meta};

/// A timer does not follow the clock when that is set.
pub const LONGEST_WAIT: Duration = Duration::from_mins(10);

#[derive(Clone, Debug)]
pub enum Schedule {
    Every(SignedDuration),
    Cron(Box<Cron>, TimeZone),
}

impl Schedule {
    pub fn parse(line: &str, field: &str) -> Result<Self, Finding> {
        Self::read(line).map_err(|fault| {
            let cause = format!("It is not a schedule: {}.", fault.trim_end_matches('.'));
            let fix = "Give minute, hour, day, month and weekday, as in \"30 2 * * *\", or write @daily or @every 6h.";
            Finding::error("InvalidSchedule", field, cause, fix)
        })
    }

    fn read(line: &str) -> Result<Self, String> {
        let mut words: Vec<_> = line.split_whitespace().collect();
        let zone = match words.first().and_then(|word| word.trim_start_matches("CRON_").strip_prefix("TZ=")) {
            Some(name) => {
                words.remove(0);
                TimeZone::get(name).map_err(|_| format!("there is no time zone {name}"))?
            }
            None => TimeZone::UTC,
        };
        if let ["@every", period] = words[..] {
            let parsed = period.parse::<SignedDuration>().ok().filter(|period| period.as_secs() > 0);
            return parsed.map(Self::Every).ok_or(format!("{period:?} is no duration of a second or more"));
        }
        let parser =
            CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let cron = parser.build().parse(&words.join(" ").replace("@midnight", "@daily"));
        Ok(Self::Cron(Box::new(cron.map_err(|error| error.to_string())?), zone))
    }

    /// The first run after `time`, in whole seconds. `None` for a date that never comes.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let time = Timestamp::from_second(time.as_second()).ok()?;
        let (cron, zone) = match self {
            Self::Every(period) => return time.checked_add(SignedDuration::from_secs(period.as_secs())).ok(),
            Self::Cron(cron, zone) => (cron, zone),
        };
        // The library is given the zone's wall clock as if it were UTC.
        let wall = DateTime::from_timestamp(time.as_second() + i64::from(zone.to_offset(time).seconds()), 0)?;
        let mut runs = cron.iter_after(wall).filter_map(|wall| {
            zone.to_timestamp(TimeZone::UTC.to_datetime(Timestamp::from_second(wall.timestamp()).ok()?)).ok()
        });
        runs.find(|run| *run > time)
    }
}

/// Where a schedule stands.
pub struct Turn {
    pub last: Option<Timestamp>,
    pub next: Option<Timestamp>,
    /// The name of the run to create now. Missed runs collapse into one.
    pub due: Option<String>,
    pub wait: Duration,
}

impl Schedule {
    /// `last` is from its status. It moves on only once the run is seen to exist, so a crash loses none.
    pub fn turn(
        &self,
        schedule: &ObjectMeta,
        mut last: Option<Timestamp>,
        runs: &[&Meta],
        now: Timestamp,
    ) -> Turn {
        let name = schedule.name.as_deref().unwrap_or_default();
        let name = name[..name.len().min(180)].trim_end_matches(['.', '-']);
        let run_name = |time: Timestamp| format!("{name}-{}", time.as_second());
        let created = schedule.creation_timestamp.as_ref().map(|time| time.0.as_second());
        let created = created.and_then(|second| Timestamp::from_second(second).ok()).unwrap_or(now);
        let mut next = self.after(last.unwrap_or(created));
        if let Some(run) = next.and_then(|time| runs.iter().find(|run| run.name == run_name(time))) {
            last = run.creation_timestamp.max(next);
            next = last.and_then(|last| self.after(last));
        }
        let left = next.and_then(|next| Duration::try_from(now.duration_until(next)).ok());
        let due = next.filter(|next| *next <= now).map(run_name);
        Turn { last, next, due, wait: left.map_or(LONGEST_WAIT, |left| left.min(LONGEST_WAIT)) }
    }
}

/// The label of a schedule's runs. A name may be too long for one.
pub fn run_label(schedule: &str) -> (&'static str, String) {
    ("ballast.dev/schedule", digest(&schedule.into()))
}

/// All but the newest `limit`.
pub fn beyond_history<'a>(runs: impl Iterator<Item = &'a Meta>, limit: usize) -> Vec<&'a Meta> {
    let mut runs: Vec<_> = runs.filter(|run| !run.deleting()).collect();
    runs.sort_by_key(|run| (run.creation_timestamp, &run.name));
    runs.truncate(runs.len().saturating_sub(limit));
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_the_next_run() {
        let now: Timestamp = "2027-03-14T06:59:30.5Z".parse().unwrap();
        for (line, next) in [
            ("30 2 * * *", "2027-03-15T02:30:00Z"),
            (" */15  * * * MON-FRI", "2027-03-15T00:00:00Z"),
            ("0/5 * ? * *", "2027-03-14T07:00:00Z"),
            ("@midnight", "2027-03-15T00:00:00Z"),
            ("@every 1h30m", "2027-03-14T08:29:30Z"),
            ("CRON_TZ=Asia/Tokyo 0 0 * * 1", "2027-03-14T15:00:00Z"),
            // The clocks skip this time on that day.
            ("TZ=America/New_York 30 2 * * *", "2027-03-14T07:30:00Z"),
        ] {
            assert_eq!(Schedule::parse(line, "").unwrap().after(now), next.parse().ok(), "{line}");
        }
    }

    #[test]
    fn missed_runs_collapse_into_one_that_a_crash_does_not_repeat() {
        let at = |second| Timestamp::from_second(second).ok();
        let hourly = Schedule::parse("@hourly", "").unwrap();
        let schedule = ObjectMeta { name: Some("db".into()), ..ObjectMeta::default() };
        let turn = |runs: &[&Meta]| hourly.turn(&schedule, at(0), runs, at(20_000).unwrap());
        assert_eq!((turn(&[]).due.unwrap().as_str(), turn(&[]).last), ("db-3600", at(0)));
        let after =
            turn(&[&Meta { name: "db-3600".into(), creation_timestamp: at(19_999), ..Meta::default() }]);
        assert_eq!((after.due, after.last, after.next), (None, at(19_999), at(21_600)));
    }

    #[test]
    fn only_what_upstream_reads_is_a_schedule() {
        let wrong = [
            "",
            "daily",
            "0 0 * *",
            "0 0 0 * * *",
            "60 * * * *",
            "@every day",
            "@every 0s",
            "TZ=Mars @daily",
        ];
        for line in wrong {
            assert!(Schedule::parse(line, "").is_err(), "{line}");
        }
    }
}
