//! What a spec becomes, and what is said about it.

use std::fmt::Write;

use insta::assert_snapshot;
use serde_json::json;

use super::{Api, resolve};
use crate::objects;

#[test]
fn each_api_keeps_its_own_names() {
    let names = |api| {
        let objects = objects::for_new_cluster(resolve(api, "first", &json!({})).accepted().unwrap());
        objects.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
    };
    assert_snapshot!([Api::V1alpha1, Api::V1alpha2].map(names).join("\n--\n"));
}

#[test]
fn what_cannot_run_or_does_nothing_is_named() {
    let etcd = |mut container: serde_json::Value| {
        container["name"] = json!("etcd");
        json!({"podTemplate": {"spec": {"containers": [container]}}})
    };
    let specs = [
        (Api::V1alpha1, json!({"replicas": 100})),
        (Api::V1alpha1, json!({"options": {"--name": "a", "force-new-cluster": ""}})),
        (Api::V1alpha1, etcd(json!({"image": "etcd:v3.3.27", "command": ["sh", "-c", "etcd"]}))),
        (
            Api::V1alpha1,
            etcd(json!({"args": ["--data-dir=/tmp"], "env": [{"name": "ETCD_NAME", "value": "a"}]})),
        ),
        (Api::V1alpha1, json!({"options": {"max-learners": "2", "snapshot-cuont": "1"}})),
        (Api::V1alpha1, etcd(json!({"env": "A=1"}))),
        (Api::V1alpha1, json!({"podTemplate": {"spec": {"volumes": [{"name": "data", "emptyDir": {}}]}}})),
        (Api::V1alpha1, json!({"podDisruptionBudgetTemplate": {"spec": {"minAvailable": 1}}})),
        (Api::V1alpha1, json!({"security": {"enableAuth": true, "tls": {"peerSecret": "peers"}}})),
        (Api::V1alpha2, json!({"storage": {"size": "0"}})),
        (Api::V1alpha2, json!({"auth": {"enabled": true, "rootCredentialsSecretRef": {"name": "root"}}})),
        (Api::V1alpha2, json!({"tls": {"peer": {"certManager": {"issuerRef": {"name": "ca"}}}}})),
    ];
    let mut table = String::new();
    for (api, spec) in specs {
        writeln!(table, "{spec}").unwrap();
        for finding in resolve(api, "first", &spec).findings {
            writeln!(table, "  {:?} {} {finding}", finding.severity, finding.code).unwrap();
        }
    }
    assert_snapshot!(table);
}
