//! v1alpha2's EtcdMember, claim and pod for each member.

use ballast_control::{Kind, Object, digest, kind, merge};
use ballast_etcd_api::v1alpha2::EtcdClusterSpec;
use serde_json::{Value, json};

use super::object;
use crate::{
    applied::Applied,
    model::{CLUSTER_LABEL, Model},
};

pub const MEMBER: Kind = Kind::new("etcd-operator.cozystack.io/v1alpha2", "EtcdMember", "etcdmembers");
pub const ROLE_LABEL: &str = "etcd-operator.cozystack.io/role";
pub const VOTER: &str = "voter";
/// The digest of the template that a pod was made from.
pub const TEMPLATE_ANNOTATION: &str = "ballast.dev/template";
const COMPONENT_LABEL: &str = "app.kubernetes.io/component";

pub fn objects(model: &Model, spec: &EtcdClusterSpec, applied: &Applied, template: &Value) -> Vec<Object> {
    let spec = member_spec(model, spec, applied);
    let mut objects = Vec::new();
    for name in applied.names() {
        let body = |spec: &Value| json!({"metadata": {"labels": {COMPONENT_LABEL: name}}, "spec": spec});
        objects.push(object(model, MEMBER, name, body(&spec)));
        if let Some(claim) = model.storage.claim() {
            objects.push(object(model, kind::CLAIM, &model.claim_name(name), body(&claim["spec"])).kept());
        }
        if model.size > 0 {
            objects.push(pod(model, name, template));
        }
    }
    objects
}

pub fn member_selector(model: &Model, member: &str) -> String {
    format!("{CLUSTER_LABEL}={},{COMPONENT_LABEL}={member}", model.name)
}

fn member_spec(model: &Model, cluster: &EtcdClusterSpec, applied: &Applied) -> Value {
    let tls = &model.tls;
    let mut spec = json!({
        "clusterName": model.name,
        "version": cluster.version,
        "storage": cluster.storage,
        "initialCluster": applied.initial_cluster(model),
        "clusterToken": applied.token,
        "dormant": (model.size == 0).then_some(true),
        "tls": (tls.server.is_some() || tls.peers.is_some()).then(|| json!({
            "clientServerSecretRef": tls.server.as_ref().map(|secret| json!({"name": secret.name})),
            "clientMTLS": tls.clients.as_ref().map(|_| true),
            "peerSecretRef": tls.peers.as_ref().map(|peers| json!({"name": peers.certificate.name})),
        })),
    });
    merge::overlay(&mut spec, &json!(cluster.pod));
    spec
}

fn pod(model: &Model, name: &str, template: &Value) -> Object {
    let claim = json!({"name": "data", "persistentVolumeClaim": {"claimName": model.claim_name(name)}});
    let own = json!({
        "metadata": {
            "labels": {COMPONENT_LABEL: name, ROLE_LABEL: VOTER},
            "annotations": {TEMPLATE_ANNOTATION: digest(template)},
        },
        "spec": {
            "hostname": name,
            "subdomain": model.headless_service.name,
            "volumes": model.storage.claim().map(|_| [claim]),
        },
    });
    let mut body = template.clone();
    merge::overlay(&mut body, &own);
    Object::new(kind::POD, &model.namespace, name, body)
}
