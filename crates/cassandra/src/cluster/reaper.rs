//! `spec.reaper`: a Reaper for each datacenter, which the operator itself then acts on.

use ballast_cassandra_api::ClusterReaper;
use ballast_control::Object;
use ballast_core_api::Finding;
use serde_json::json;

use super::model::Model;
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

pub(super) fn objects(model: &Model) -> Vec<Object> {
    let Some(settings) = model.reaper.as_ref().map(|reaper| json!(reaper.settings)) else {
        return Vec::new();
    };
    let of = |datacenter: &str| {
        let spec = json!({
            "datacenterRef": {"name": datacenter, "namespace": model.home},
            "datacenterAvailability": "EACH",
            "autoScheduling": settings["autoScheduling"],
            "additionalEnvVars": settings["additionalEnvVars"],
        });
        let body = json!({"metadata": model.metadata, "spec": spec});
        Object::new(repairs::KIND, &model.namespace, &name(model, datacenter), body)
    };
    model.datacenters.iter().map(|datacenter| of(datacenter.resource.name())).collect()
}
