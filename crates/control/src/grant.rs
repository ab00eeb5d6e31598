//! A reference crosses into a namespace only where that namespace allows it.

use std::time::Duration;

use anyhow::Result;
use ballast_core_api::Finding;

use crate::{Reader, Rule, Settings, kind, live::Bare};

/// On a Namespace: the names of those that may reach into it, separated by commas.
pub const ANNOTATION: &str = "ballast.dev/allow-from";
pub const RULE: Rule = Rule::new(kind::NAMESPACE, &["get"]);
/// Namespaces are not watched, which a confined operator could not do.
pub const RECHECK: Duration = Duration::from_secs(10);

/// An error about `field` unless resources in `from` may reach into `into`.
pub async fn refusal(
    reader: &Reader,
    settings: &Settings,
    (from, into): (&str, &str),
    field: &str,
) -> Result<Option<Finding>> {
    if from == into {
        return Ok(None);
    }
    let refuse = |cause: String, fix: String| Ok(Some(Finding::error("NotGranted", field, cause, fix)));
    if !settings.covers(into) {
        return refuse(
            format!("The operator does not work in namespace {into}."),
            "Add it to --namespaces.".into(),
        );
    }
    let is_name = !into.is_empty() && into.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let namespace: Option<Bare> = if is_name { reader.get(kind::NAMESPACE, "", into).await? } else { None };
    let allowed = namespace.as_ref().and_then(|namespace| namespace.metadata.annotation(ANNOTATION));
    if allowed.is_some_and(|names| names.split(',').any(|name| name.trim() == from)) {
        return Ok(None);
    }
    refuse(
        format!("Namespace {into} does not exist, or does not allow references from {from}."),
        format!("Its owner can allow them with `kubectl annotate namespace {into} {ANNOTATION}={from}`."),
    )
}
