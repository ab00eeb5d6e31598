//! Which pod template is in force. A new one waits until pods may restart, so that an evicted pod comes back as it was.

use ballast_control::certificates::TRUST_ANNOTATION;
use serde_json::json;

use super::{Cluster, diagnosis};
use crate::{
    applied::{Applied, Phase},
    objects,
};

/// `edited` if an edit in this pass affects pods. A newer Ballast changes nothing by itself.
pub fn update(cluster: Cluster, applied: &mut Applied, edited: bool) {
    let mut is_stale = edited;
    if let Some(trust) = cluster.observed.secrets.copy.as_ref().map(objects::certificates::Credentials::trust)
    {
        let changed = applied.trust.replace(trust.clone()).is_some_and(|known| known != trust);
        applied.trust_changes += u32::from(changed);
        is_stale |= changed;
    }
    // The template of a cluster that was not founded from a snapshot has no means to fetch one.
    if cluster.model.restore.is_some() && applied.phase == Phase::New {
        applied.pod_template = None;
    }
    if is_stale || applied.pod_template.is_none() {
        let mut wanted = objects::pod_template(cluster.model);
        if applied.trust_changes > 0 {
            wanted["metadata"]["annotations"][TRUST_ANNOTATION] = json!(applied.trust_changes.to_string());
        }
        applied.next_template = Some(wanted).filter(|wanted| applied.pod_template.as_ref() != Some(wanted));
    }
    let is_idle =
        applied.pod_template.is_none() || applied.phase != Phase::Running || cluster.model.size == 0;
    let is_broken = applied.names().any(|name| diagnosis::trouble(cluster, name).is_some());
    if let Some(next) =
        applied.next_template.take_if(|_| is_idle || is_broken || cluster.directives.may_restart())
    {
        applied.pod_template = Some(next);
    }
}

/// Whether every pod is known to have the latest template. `recorded` is the state that this pass began with.
pub fn is_everywhere(cluster: Cluster, applied: &Applied, recorded: &Applied) -> bool {
    !is_in_transit(cluster, applied, recorded)
        && applied.next_template.is_none()
        && !applied.names().any(|name| cluster.lacks_template(applied, name))
}

/// Whether what was observed about the pods predates their template.
pub fn is_in_transit(cluster: Cluster, applied: &Applied, recorded: &Applied) -> bool {
    let trust = |template: &serde_json::Value| template["metadata"]["annotations"][TRUST_ANNOTATION].clone();
    let set_lags = cluster.observed.set.as_ref().is_some_and(|set| {
        !set.is_observed()
            || applied
                .pod_template
                .as_ref()
                .is_some_and(|template| trust(template) != trust(&set.spec["template"]))
    });
    set_lags || (applied.pod_template != recorded.pod_template && recorded.pod_template.is_some())
}
