//! The user's say in the pod, less whatever would take away a step that a node needs.

use ballast_agent::cassandra::protocol::LOG_DIR;
use ballast_cassandra_api::CassandraDatacenterSpec;
use ballast_control::merge;
use ballast_core_api::Finding;
use serde_json::{Value, json};

use crate::{
    findings::{given, no_effect},
    names::{BACKUP_CONTAINER, CONFIG_CONTAINER, INSTALL_CONTAINER, LOGGER_CONTAINER, SERVER_CONTAINER},
};

/// Containers of the upstream operators that these pods do without.
const UPSTREAM_CONTAINERS: [&str; 6] = [
    "server-config-init-base",
    LOGGER_CONTAINER,
    "per-node-config",
    BACKUP_CONTAINER,
    "medusa-restore",
    "jmx-credentials",
];

pub(super) fn of(spec: &CassandraDatacenterSpec, findings: &mut Vec<Finding>) -> Value {
    let mut overlay = json!({"spec": {}});
    merge::overlay(&mut overlay, &json!(spec.pod_template_spec));
    let backups = given(spec.backup_storage_secret.as_ref()).is_some();
    let vector = json!(spec.telemetry)["vector"]["enabled"] == true;
    for list in ["initContainers", "containers"] {
        let mut containers = overlay["spec"][list].as_array().cloned().unwrap_or_default();
        containers.retain_mut(|container| review(container, list, (backups, vector), findings));
        overlay["spec"][list] = json!(containers);
    }

    let mut tolerations = overlay["spec"]["tolerations"].as_array().cloned().unwrap_or_default();
    tolerations.extend(spec.tolerations.iter().map(|toleration| json!(toleration)));
    let host_network =
        spec.networking.as_ref().is_some_and(|networking| networking.host_network == Some(true));
    let fields = json!({
        "tolerations": (!tolerations.is_empty()).then_some(tolerations),
        "nodeSelector": (!spec.node_selector.is_empty()).then_some(&spec.node_selector),
        "serviceAccountName": given(spec.service_account_name.as_ref()).or(given(spec.service_account.as_ref())),
        "hostNetwork": host_network.then_some(true),
        "dnsPolicy": host_network.then_some("ClusterFirstWithHostNet"),
    });
    merge::overlay(&mut overlay["spec"], &fields);
    overlay
}

/// Null if the overlay does not name it.
pub(crate) fn container<'a>(overlay: &'a Value, list: &str, name: &str) -> &'a Value {
    let mut containers = overlay["spec"][list].as_array().into_iter().flatten();
    containers.find(|container| container["name"] == name).unwrap_or(&Value::Null)
}

/// Whether the container stays.
fn review(
    container: &mut Value,
    list: &str,
    (backups, vector): (bool, bool),
    findings: &mut Vec<Finding>,
) -> bool {
    let Some(fields) = container.as_object_mut() else { return false };
    fields.retain(|_, value| ![json!(""), json!({}), json!([])].contains(value));
    let name = fields.get("name").and_then(Value::as_str).unwrap_or_default().to_owned();
    let field = format!("spec.podTemplateSpec.spec.{list}[{name}]");
    let ours: &[&str] = match (list, name.as_str()) {
        ("containers", SERVER_CONTAINER) => &["command", "args"],
        ("containers", BACKUP_CONTAINER) if backups => {
            &["image", "command", "args", "livenessProbe", "readinessProbe"]
        }
        ("containers", LOGGER_CONTAINER) if vector => &[],
        ("initContainers", CONFIG_CONTAINER) => &["image", "command", "args", "restartPolicy"],
        ("initContainers", INSTALL_CONTAINER) => &["command", "args", "restartPolicy"],
        _ if fields.contains_key("image") => {
            if name == LOGGER_CONTAINER {
                let logs = json!({"name": "server-logs", "mountPath": LOG_DIR});
                let user = std::mem::replace(container, json!({"volumeMounts": [logs]}));
                merge::overlay(container, &user);
            }
            return true;
        }
        // A name alone only sets the order.
        _ if fields.len() == 1 && UPSTREAM_CONTAINERS.contains(&name.as_str()) => return false,
        _ => {
            findings.push(no_effect(
                field,
                &format!("the pods have no container {name}, and this one has no image"),
            ));
            return false;
        }
    };
    for key in ours.iter().filter(|key| fields.remove(**key).is_some()) {
        findings.push(no_effect(
            format!("{field}.{key}"),
            "the container runs Ballast's agent, which a node needs",
        ));
    }
    true
}
