//! What fetches a datacenter's metrics and logs: a ServiceMonitor, and Vector in each pod.

use ballast_agent::cassandra::protocol::{ENV_POD_NAME, ENV_RACK, LOG_DIR};
use ballast_control::{Kind, Object, pod};
use serde_json::{Value, json};

use super::metadata;
use crate::{
    datacenter::model::{Model, Rack},
    names::{CLUSTER_LABEL, DATACENTER_LABEL, LOGGER_CONTAINER, METRICS_LABEL},
};

pub(crate) const MONITOR: Kind = Kind::new("monitoring.coreos.com/v1", "ServiceMonitor", "servicemonitors");
/// In the Secret of the pods' configuration.
pub(super) const VECTOR_KEY: &str = "vector.toml";

pub(in crate::datacenter) fn monitor_name(model: &Model) -> String {
    model.names.of_datacenter("cass-servicemonitor")
}

pub(in crate::datacenter) fn monitor(model: &Model) -> Option<Object> {
    let mut selector = model.names.selector();
    selector.insert(METRICS_LABEL.into(), "true".into());
    let scheme = if model.telemetry.metrics.endpoint.tls.is_some() { "https" } else { "http" };
    let spec = json!({
        "selector": {"matchLabels": selector},
        "namespaceSelector": {"matchNames": [model.namespace]},
        "targetLabels": [CLUSTER_LABEL, DATACENTER_LABEL],
        "endpoints": [{"port": "metrics", "path": "/metrics", "scheme": scheme, "interval": "15s", "scrapeTimeout": "15s"}],
    });
    let body = json!({"metadata": metadata(model, model.telemetry.monitor.as_ref()?), "spec": spec});
    Some(Object::new(MONITOR, &model.namespace, &monitor_name(model), body))
}

pub(super) fn vector(model: &Model, rack: &Rack) -> Option<Value> {
    let vector = model.telemetry.vector.as_ref()?;
    Some(json!({
        "name": LOGGER_CONTAINER,
        "image": vector.image,
        "resources": vector.resources,
        "env": [
            pod::text_env("VECTOR_CONFIG", &format!("/etc/vector/{VECTOR_KEY}")),
            pod::text_env("CLUSTER_NAME", &model.node.cluster_name),
            pod::text_env("DATACENTER_NAME", &model.node.datacenter),
            pod::text_env(ENV_RACK, &rack.name),
            pod::field_env("NAMESPACE", "metadata.namespace"),
            pod::field_env("NODE_NAME", "spec.nodeName"),
            pod::field_env(ENV_POD_NAME, "metadata.name"),
        ],
        "volumeMounts": [
            {"name": "server-logs", "mountPath": LOG_DIR},
            {"name": "vector-config", "mountPath": "/etc/vector"},
            {"name": "vector-lib", "mountPath": "/var/lib/vector"},
        ],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }))
}

pub(super) fn volumes(model: &Model, config_secret: &str) -> Vec<Value> {
    let config = json!({"secretName": config_secret, "items": [{"key": VECTOR_KEY, "path": VECTOR_KEY}]});
    let all = vec![
        json!({"name": "vector-config", "secret": config}),
        json!({"name": "vector-lib", "emptyDir": {}}),
    ];
    model.telemetry.vector.as_ref().map_or_default(|_| all)
}
