//! The objects of the validating webhook. An operator that is confined to namespaces has none.

use ballast_control::{Kind, Object, Rule, kind};
use serde_json::{Value, json};

use super::objects::{INSTALLATION_LABEL, NAME, grant, labels, merged};
use crate::{
    systems,
    webhook::{PATH, SERVICE, SKIP},
};

pub const CONFIGURATION: Kind = Kind::new(
    "admissionregistration.k8s.io/v1",
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
)
.cluster_scoped();
pub const HOOK: &str = "validate.ballast.dev";
pub const PORT: u16 = 9443;

pub fn configuration_name(namespace: &str) -> String {
    format!("{NAME}.{namespace}")
}

/// It names every system's groups. The operator lets through the kinds of a system that it does not run.
pub fn objects(namespace: &str) -> Vec<Object> {
    let spec = json!({"selector": labels(), "ports": [{"name": "https", "port": 443, "protocol": "TCP", "targetPort": "webhook"}]});
    let service = Object::new(
        kind::SERVICE,
        namespace,
        SERVICE,
        json!({"metadata": {"labels": labels()}, "spec": spec}),
    );

    let own_secret =
        [Rule::new(kind::SECRET, &["create"]), Rule::new(kind::SECRET, &["get"]).names(&[SERVICE])];
    let name = configuration_name(namespace);
    let mut own_configuration = merged([Rule::new(CONFIGURATION, &["get", "patch"])].into_iter());
    own_configuration[0]["resourceNames"] = json!([name]);
    let grants = [
        grant(namespace, SERVICE, Some(namespace), &merged(own_secret.into_iter())),
        grant(namespace, &format!("{SERVICE}:{namespace}"), None, &own_configuration),
    ];

    let controllers = systems::controllers(&systems::all());
    let groups: std::collections::BTreeSet<_> =
        controllers.iter().map(|controller| controller.kind.group()).collect();
    let unless_skipped =
        json!({"matchExpressions": [{"key": SKIP.0, "operator": "NotIn", "values": [SKIP.1]}]});
    let hook: Value = json!({
        "name": HOOK,
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": namespace, "name": SERVICE, "path": PATH}},
        "rules": [{"operations": ["CREATE", "UPDATE"], "apiGroups": groups, "apiVersions": ["*"], "resources": ["*"]}],
        "namespaceSelector": unless_skipped,
        "objectSelector": unless_skipped,
        "failurePolicy": "Ignore",
        "sideEffects": "None",
        "timeoutSeconds": 3,
    });
    let mut labels = labels();
    labels[INSTALLATION_LABEL] = json!(namespace);
    let configuration =
        Object::new(CONFIGURATION, "", &name, json!({"metadata": {"labels": labels}, "webhooks": [hook]}));
    [service].into_iter().chain(grants.into_iter().flatten()).chain([configuration]).collect()
}
