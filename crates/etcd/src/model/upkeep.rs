//! The annotations that say how a cluster is looked after.

use ballast_control::{
    certificates::{ISSUER_ANNOTATION, OWN_ISSUER},
    directive,
};
use ballast_core_api::Finding;
use jiff::SignedDuration;
use kube::api::ObjectMeta;

const REPLACE_AFTER: &str = "ballast.dev/replace-after";
const DEFRAGMENT: &str = "ballast.dev/defragment";
/// Longer than a node takes to reboot.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug)]
pub struct Upkeep {
    /// How long a member may be stranded on its node. `None` is for ever.
    pub replace_after: Option<SignedDuration>,
    /// Whether defragmentation starts by itself.
    pub defragments: bool,
    /// Whether Ballast issues the certificates that the spec names.
    pub issues: bool,
    pub paused: bool,
}

impl Upkeep {
    /// What cannot be read turns its concern off.
    pub fn resolve(metadata: &ObjectMeta, findings: &mut Vec<Finding>) -> Self {
        let annotations = metadata.annotations.clone().unwrap_or_default();
        let given = |key| annotations.get(key).map(|value| value.trim()).filter(|value| !value.is_empty());
        let replace_after = given(REPLACE_AFTER)
            .map_or(Some(PATIENCE), |text| text.parse().ok().filter(SignedDuration::is_positive));
        for (key, word, other) in [
            (REPLACE_AFTER, "never", replace_after.is_some()),
            (DEFRAGMENT, "never", false),
            (ISSUER_ANNOTATION, OWN_ISSUER, false),
        ] {
            if let Some(value) = given(key).filter(|value| *value != word && !other) {
                let or_time = if key == REPLACE_AFTER { ", or a time such as 30m" } else { "" };
                let cause = format!("{value:?} is unknown, so Ballast leaves this to you.");
                findings.push(Finding::warning(
                    "InvalidValue",
                    directive::field(key),
                    cause,
                    format!("Write {word}{or_time}."),
                ));
            }
        }
        Self {
            replace_after,
            defragments: given(DEFRAGMENT).is_none(),
            issues: given(ISSUER_ANNOTATION) == Some(OWN_ISSUER),
            paused: directive::is_paused(&annotations),
        }
    }
}
