//! `k8ssandra.io/inject-secret`, which upstream's webhook acts on: Secrets to mount into a pod's containers.

use ballast_control::merge::overlay;
use ballast_core_api::Finding;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::names::dns_label;

const ANNOTATION: &str = "k8ssandra.io/inject-secret";

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Injection {
    #[serde(alias = "secretName")]
    name: String,
    pub path: String,
    /// Empty means all of them.
    #[serde(default)]
    containers: Vec<String>,
}

impl Injection {
    pub(super) fn all(template: &Value, findings: &mut Vec<Finding>) -> Vec<Self> {
        let text = template["metadata"]["annotations"][ANNOTATION].as_str().unwrap_or("[]");
        serde_json::from_str(text).unwrap_or_else(|error| {
            let field = format!("spec.podTemplateSpec.metadata.annotations[{ANNOTATION}]");
            let fix = r#"Write a list such as [{"name": "login", "path": "/etc/secrets/login"}]."#;
            findings.push(Finding::warning(
                "Malformed",
                field,
                format!("No Secret is mounted: {error}."),
                fix,
            ));
            Vec::new()
        })
    }

    pub fn mount(&self, pod: &mut Value) {
        let volume = format!("{:.56}-secret", dns_label(&self.name.replace('.', "-")));
        overlay(pod, &json!({"volumes": [{"name": volume, "secret": {"secretName": self.name}}]}));
        for list in ["initContainers", "containers"] {
            for container in pod[list].as_array_mut().into_iter().flatten() {
                if self.containers.is_empty() || self.containers.iter().any(|name| container["name"] == *name)
                {
                    overlay(container, &json!({"volumeMounts": [{"name": volume, "mountPath": self.path}]}));
                }
            }
        }
    }
}
