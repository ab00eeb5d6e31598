//! What every backup, restore and task shares: it goes on through trouble, and ends with a reason if that lasts.

use std::time::Duration;

use ballast_core_api::{Finding, Time};
use jiff::{SignedDuration, Timestamp};
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const PATIENCE_ANNOTATION: &str = "ballast.dev/give-up-after";
const PATIENCE: SignedDuration = SignedDuration::from_mins(15);
/// How often a job looks again while something holds it up.
pub const RECHECK: Duration = Duration::from_secs(2);

/// How long trouble may last with no progress in between.
pub fn patience(metadata: &ObjectMeta, findings: &mut Vec<Finding>) -> SignedDuration {
    let Some(given) = metadata.annotations.as_ref().and_then(|all| all.get(PATIENCE_ANNOTATION)) else {
        return PATIENCE;
    };
    given.trim().parse().ok().filter(SignedDuration::is_positive).unwrap_or_else(|| {
        let field = format!("metadata.annotations[{PATIENCE_ANNOTATION}]");
        let cause = format!("{given:?} is no duration, so {PATIENCE:#} is used.");
        findings.push(Finding::warning("InvalidValue", field, cause, "Write one such as 90s or 2h."));
        PATIENCE
    })
}

/// The annotations that a schedule's runs get from it.
pub fn inherited(schedule: &ObjectMeta) -> Value {
    json!({PATIENCE_ANNOTATION: schedule.annotations.as_ref().and_then(|all| all.get(PATIENCE_ANNOTATION))})
}

/// Part of a job's stored state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Effort {
    /// The furthest that any attempt has come.
    reached: u64,
    troubled: Option<(Timestamp, String)>,
}

impl Effort {
    /// Takes in how things stand, and says why if it is time to give up.
    pub fn note(
        &mut self,
        progress: u64,
        trouble: Option<String>,
        patience: SignedDuration,
        now: Timestamp,
    ) -> Option<String> {
        if progress > self.reached {
            (self.reached, self.troubled) = (progress, None);
        }
        let (trouble, since) = (trouble?, self.troubled.as_ref().map_or(now, |(since, _)| *since));
        let verdict = format!("It got no further for {patience:#}. {trouble}");
        self.troubled = Some((since, trouble));
        (now.duration_since(since) >= patience).then_some(verdict)
    }

    /// What last went wrong, until an attempt gets further than the ones before.
    pub fn trouble(&self) -> Option<&str> {
        self.troubled.as_ref().map(|(_, trouble)| trouble.as_str())
    }
}

/// A job that has begun is not steered by edits.
pub fn refuse_edit() -> Finding {
    Finding::error(
        "Immutable",
        "spec",
        "It cannot change once the work has begun.",
        "Revert it, and create another.",
    )
}

/// A time as status shows it.
pub fn seconds(time: Timestamp) -> String {
    format!("{time:.0}")
}

pub fn time(written: Option<&Time>) -> Option<Timestamp> {
    written?.as_str()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_new_progress_renews_the_patience() {
        let mut effort = Effort::default();
        let mut note = |progress, troubled: bool, second| {
            let (trouble, now) = (troubled.then(|| "Down.".into()), Timestamp::from_second(second).unwrap());
            effort.note(progress, trouble, SignedDuration::from_secs(60), now)
        };
        assert_eq!(
            [note(5, true, 0), note(6, true, 59), note(0, true, 100), note(6, false, 200)],
            [const { None }; 4]
        );
        assert_eq!(note(6, true, 201).unwrap(), "It got no further for 1m. Down.");
    }
}
