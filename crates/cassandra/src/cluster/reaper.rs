//! `spec.reaper`: a Reaper for each datacenter, which the operator itself then acts on.

use ballast_cassandra_api::ClusterReaper;
use ballast_control::Object;
use ballast_core_api::Finding;
use serde_json::json;

use super::model::{Datacenter, Model};
use crate::{
    findings::no_effect,
    repairs::{self, model::Policy},
};

pub(super) fn review(reaper: &ClusterReaper) -> Vec<Finding> {
    let mut findings = Vec::new();
    Policy::read(&reaper.settings, "spec.reaper", &mut findings);
    if reaper.reaper_ref.as_ref().is_some_and(|other| !other.name.is_empty()) {
        findings
            .push(no_effect("spec.reaper.reaperRef", "the cluster's own autoScheduling decides its repairs"));
    }
    findings
}

pub(super) fn name(model: &Model, datacenter: &str) -> String {
    format!("{}-{datacenter}-reaper", model.name)
}

pub(super) fn of(model: &Model, datacenter: &Datacenter) -> Option<Object> {
    let settings = json!(model.reaper.as_ref()?.settings);
    let spec = json!({
        "datacenterRef": {"name": datacenter.name(), "namespace": datacenter.place.namespace},
        "datacenterAvailability": "EACH",
        "autoScheduling": settings["autoScheduling"],
        "additionalEnvVars": settings["additionalEnvVars"],
    });
    let body = json!({"metadata": model.metadata, "spec": spec});
    Some(Object::new(repairs::KIND, &datacenter.place.namespace, &name(model, datacenter.name()), body))
}
