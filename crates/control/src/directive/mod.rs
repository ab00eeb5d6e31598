//! What people tell a cluster beside its spec, by annotation: to pause, when to restart, and one-time requests.

mod policy;

use ballast_core_api::{Finding, StringMap};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::policy::Policy;
use crate::live::Pod;

pub const PAUSED: &str = "ballast.dev/paused";
/// On a resource whose paused parent is in another Kubernetes cluster.
pub const PAUSED_BY_PARENT: &str = "ballast.dev/paused-by-parent";
pub const RESTARTS: &str = "ballast.dev/restarts";
pub const WINDOW: &str = "ballast.dev/maintenance-window";
/// Each new value of these four counts once, so a tool that applies a manifest again repeats nothing.
pub const APPROVED: &str = "ballast.dev/restart-approved";
pub const RESTART: &str = "ballast.dev/restart-requested";
pub const REPLACE: &str = "ballast.dev/replace";
pub const RECOVER: &str = "ballast.dev/recover";

/// Which restarts of serving pods may go ahead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leave {
    None,
    /// Not an outage that only a changed Secret asks for.
    #[default]
    Edits,
    All,
}

/// What one pass is told.
#[derive(Clone, Debug, Default)]
pub struct Directives {
    /// The plan is then made only for its status.
    pub paused: bool,
    pub leave: Leave,
    /// The UIDs of the pods that a request is to restart.
    pub restart: Vec<String>,
    /// The pod to give a new volume. A request shows for one pass, whose plan records or refuses it.
    pub replace: Option<String>,
    /// What to recover from.
    pub recover: Option<String>,
}

impl Directives {
    pub fn restarts(&self, pod: &Pod) -> bool {
        self.restart.contains(&pod.metadata.uid)
    }

    pub fn may_restart(&self) -> bool {
        self.leave > Leave::None
    }
}

/// Any value but an explicit no pauses.
pub fn is_paused(annotations: &StringMap) -> bool {
    annotations.get(PAUSED).is_some_and(|value| !value.trim().eq_ignore_ascii_case("false"))
}

/// A request's value without the `@…` that only tells it from the one before.
pub fn target(request: &str) -> &str {
    request.split('@').next().unwrap_or_default().trim()
}

pub fn refusal(annotation: &str, cause: impl Into<String>, fix: impl Into<String>) -> Finding {
    Finding::warning("RequestRefused", field(annotation), cause, fix)
}

pub fn field(annotation: &str) -> String {
    format!("metadata.annotations[{annotation}]")
}

pub(crate) fn annotations(manifest: &Value) -> StringMap {
    StringMap::deserialize(&manifest["metadata"]["annotations"]).unwrap_or_default()
}

/// The requests that have had their effect. It is part of the Applied record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Heard {
    /// By annotation.
    values: StringMap,
    restarting: Vec<String>,
    /// Shown for as long as the request stays.
    pub refusals: Vec<Finding>,
}

impl Heard {
    /// With no record, nothing tells that a request is new.
    pub fn everything(annotations: &StringMap) -> Self {
        let mut heard = Self::default();
        for key in [APPROVED, RESTART, REPLACE, RECOVER] {
            heard.note(annotations, key);
        }
        heard
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn unheard<'a>(&self, annotations: &'a StringMap, key: &str) -> Option<&'a str> {
        let value = annotations.get(key).filter(|value| self.values.get(key) != Some(value));
        value.map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn directives(&self, annotations: &StringMap, leave: Leave) -> Directives {
        let request = |key| self.unheard(annotations, key).map(|value| target(value).to_owned());
        let restart = self.restarting.clone();
        Directives { paused: false, leave, restart, replace: request(REPLACE), recover: request(RECOVER) }
    }

    /// Takes in a pass. An approval lasts until nothing is due any more.
    pub fn after(
        mut self,
        annotations: &StringMap,
        pods: &[&Pod],
        is_due: bool,
        refusals: Vec<Finding>,
    ) -> Self {
        let requested = self.unheard(annotations, RESTART).is_some();
        let uids = pods.iter().map(|pod| pod.metadata.uid.clone());
        self.restarting = uids.filter(|uid| requested || self.restarting.contains(uid)).collect();
        let spent = (!is_due && !requested).then_some(APPROVED);
        for key in [RESTART, REPLACE, RECOVER].into_iter().chain(spent) {
            self.note(annotations, key);
        }
        self.refusals.extend(refusals);
        self
    }

    fn note(&mut self, annotations: &StringMap, key: &str) {
        let earlier = match annotations.get(key) {
            Some(value) => self.values.insert(key.into(), value.clone()),
            None => self.values.remove(key),
        };
        if earlier.as_ref() != annotations.get(key) {
            self.refusals.retain(|refusal| refusal.field != field(key));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn annotated(key: &str, value: &str) -> StringMap {
        [(key.into(), value.into())].into()
    }

    #[test]
    fn a_request_counts_once_and_its_refusal_shows_until_the_next() {
        let (first, second) = (annotated(REPLACE, "db-1@1"), annotated(REPLACE, "db-1@2"));
        let asked = |heard: &Heard, annotations| heard.directives(annotations, Leave::Edits).replace;
        assert_eq!(asked(&Heard::default(), &first).unwrap(), "db-1");
        assert_eq!(asked(&Heard::everything(&first), &first), None);

        let heard = Heard::default().after(&first, &[], false, vec![refusal(REPLACE, "It serves.", "")]);
        let heard = heard.after(&first, &[], false, Vec::new());
        assert_eq!((asked(&heard, &first), heard.refusals.len()), (None, 1));
        assert!(asked(&heard, &second).is_some());
        assert!(heard.after(&StringMap::new(), &[], false, Vec::new()).is_empty());
    }

    #[test]
    fn a_requested_restart_takes_each_pod_once_and_spends_its_approval() {
        let [old, new] =
            ["old", "new"].map(|uid| Pod::deserialize(json!({"metadata": {"uid": uid}})).unwrap());
        let annotations = [(RESTART.into(), "1".into()), (APPROVED.into(), "1".into())].into();
        let heard = Heard::default().after(&annotations, &[&old], false, Vec::new());
        let heard = heard.after(&annotations, &[&old, &new], true, Vec::new());
        let directives = heard.directives(&annotations, Leave::All);
        assert!(directives.restarts(&old) && !directives.restarts(&new));
        assert!(heard.unheard(&annotations, APPROVED).is_some());
        assert_eq!(
            heard.after(&annotations, &[&new], false, Vec::new()).unheard(&annotations, APPROVED),
            None
        );
    }
}
