//! When a cluster's pods may restart without anybody's approval.

use ballast_core_api::{Finding, StringMap};
use jiff::{SignedDuration, Timestamp};

use super::{Leave, RESTARTS, WINDOW, field};
use crate::schedule::Schedule;

#[derive(Debug)]
pub(crate) enum Policy {
    AtOnce,
    Approval,
    Window(Schedule, SignedDuration),
}

impl Policy {
    /// What cannot be read was meant to hold restarts, and so does.
    pub fn read(annotations: &StringMap, findings: &mut Vec<Finding>) -> Self {
        let given = |key| annotations.get(key).map(|value| value.trim()).filter(|value| !value.is_empty());
        let mut warn =
            |code, key, cause: &str, fix: &str| findings.push(Finding::warning(code, field(key), cause, fix));
        match (given(RESTARTS), given(WINDOW).map(window)) {
            (None, None) => return Self::AtOnce,
            (None, Some(Some(window))) => return window,
            (None, Some(None)) => warn(
                "InvalidSchedule",
                WINDOW,
                "It is not a window, so restarts wait for approval.",
                "Give a cron line and a length, as in \"0 2 * * SAT for 4h\".",
            ),
            (Some("approval"), None) => {}
            (Some("approval"), Some(_)) => {
                warn("NoEffect", WINDOW, "Restarts wait for approval at any hour.", "Remove one of the two.");
            }
            (Some(_), _) => warn(
                "InvalidValue",
                RESTARTS,
                "Its only value is \"approval\", and it is taken for that.",
                "Correct or remove it.",
            ),
        }
        Self::Approval
    }

    pub fn leave(&self, now: Timestamp) -> Leave {
        match self {
            Self::AtOnce => Leave::Edits,
            _ if self.opens(now).is_some_and(|time| time <= now) => Leave::All,
            _ => Leave::None,
        }
    }

    /// The start of the window that is open, or else of the next.
    pub fn opens(&self, now: Timestamp) -> Option<Timestamp> {
        let Self::Window(schedule, length) = self else { return None };
        schedule.after(now.checked_sub(*length).ok()?)
    }
}

fn window(text: &str) -> Option<Policy> {
    let (line, length) = text.rsplit_once(" for ")?;
    let schedule =
        Schedule::parse(line, "").ok().filter(|schedule| matches!(schedule, Schedule::Cron(..)))?;
    Some(Policy::Window(schedule, length.trim().parse().ok().filter(SignedDuration::is_positive)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(key: &str, value: &str) -> (Policy, usize) {
        let mut findings = Vec::new();
        (Policy::read(&[(key.into(), value.into())].into(), &mut findings), findings.len())
    }

    #[test]
    fn a_window_is_open_from_its_start_for_its_length() {
        let (policy, _) = read(WINDOW, "TZ=Europe/Paris 0 23 * * SAT for 4h");
        let leave = |time: &str| policy.leave(format!("2027-01-{time}:00Z").parse().unwrap());
        assert_eq!(
            ["09T21:59", "09T22:00", "10T01:59", "10T02:00"].map(leave),
            [Leave::None, Leave::All, Leave::All, Leave::None]
        );
    }

    #[test]
    fn a_slip_holds_restarts_and_is_named() {
        let windows =
            ["0 2 * * SAT", "0 2 * * SAT for 4", "0 2 * * SAT for -1h", "@every 1h for 1h", "never for 1h"];
        for (key, value) in windows.map(|value| (WINDOW, value)).into_iter().chain([(RESTARTS, "manual")]) {
            assert!(matches!(read(key, value), (Policy::Approval, 1)), "{value}");
        }
    }
}
