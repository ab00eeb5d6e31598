//! A namespace on an API server that has the CRDs.

use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use serde_json::{Value, json};

use super::corpus::CRDS;

/// What was stored, or the API server's reason for refusing.
pub type Reply = Result<Value, String>;

pub struct Server {
    pub client: Client,
    namespace: String,
}

impl Server {
    pub async fn start(topic: &str) -> Self {
        let namespace = crate::namespace(&format!("crds-{topic}")).await.unwrap();
        Self { client: namespace.client, namespace: namespace.name }
    }

    /// Applies the resource on the server's side, under strict field validation.
    pub async fn apply(&self, resource: &Value) -> Reply {
        self.send(resource, None, &strict()).await
    }

    /// The same, but nothing is stored.
    pub async fn try_out(&self, resource: &Value) -> Reply {
        self.send(resource, None, &strict().dry_run()).await
    }

    pub async fn apply_status(&self, resource: &Value) -> Reply {
        self.send(resource, Some("status"), &strict()).await
    }

    async fn send(&self, resource: &Value, subresource: Option<&str>, params: &PatchParams) -> Reply {
        let name = resource["metadata"]["name"].as_str().unwrap();
        let mut body = resource.clone();
        body["metadata"] = json!({"name": name});
        let (api, patch) = (self.api(resource), Patch::Apply(body));
        let reply = match subresource {
            Some(subresource) => api.patch_subresource(subresource, name, params, &patch).await,
            None => api.patch(name, params, &patch).await,
        };
        reply.map(|stored| json!(stored)).map_err(|error| match error {
            kube::Error::Api(status) => status.message,
            error => panic!("{error}"),
        })
    }

    pub fn api(&self, resource: &Value) -> Api<DynamicObject> {
        let (group, version) = resource["apiVersion"].as_str().unwrap().split_once('/').unwrap();
        let kind = resource["kind"].as_str().unwrap();
        let crd =
            CRDS.iter().find(|crd| crd["spec"]["group"] == group && crd["spec"]["names"]["kind"] == kind);
        let crd = crd.unwrap_or_else(|| panic!("no CRD serves {kind} in {group}"));
        let plural = crd["spec"]["names"]["plural"].as_str().unwrap();
        let resource =
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural);
        Api::namespaced_with(self.client.clone(), &self.namespace, &resource)
    }
}

fn strict() -> PatchParams {
    PatchParams::apply("crd-tests").force().validation_strict()
}

pub fn resource(api_version: &str, kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

#[track_caller]
pub fn assert_refused(reply: Reply, reason: &str) {
    match reply {
        Ok(stored) => panic!("expected {reason:?}, but this was accepted: {}", stored["spec"]),
        Err(message) => assert!(message.contains(reason), "expected {reason:?} in: {message}"),
    }
}
