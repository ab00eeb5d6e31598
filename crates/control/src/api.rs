//! Requests to the API server, in plain JSON.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use kube::{
    api::{DeleteParams, GetParams, PatchParams, PostParams, Preconditions},
    core::{Request, params::Patch},
};
use serde_json::Value;

use crate::{Halt, Kind, ObjectRef};

const FIELD_MANAGER: &str = "ballast";
pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);

/// A 409 comes back as [`Halt::Stale`], and a missing object as `None`.
#[derive(Clone)]
pub(crate) struct Api(pub kube::Client);

impl Api {
    pub async fn get(&self, kind: Kind, namespace: &str, name: &str) -> Result<Option<Value>> {
        self.send(Request::new(kind.path(namespace)).get(name, &GetParams::default())?).await
    }

    /// `query` is already escaped.
    pub async fn list(&self, kind: Kind, namespace: &str, query: &str) -> Result<Value> {
        let request = http::Request::get(format!("{}?{query}", kind.path(namespace))).body(Vec::new())?;
        Ok(self.send(request).await?.map_or(Value::Array(Vec::new()), |mut list| list["items"].take()))
    }

    pub async fn serves(&self, kind: Kind, namespace: &str) -> Result<bool> {
        Ok(self
            .send(http::Request::get(format!("{}?limit=1", kind.path(namespace))).body(Vec::new())?)
            .await?
            .is_some())
    }

    pub async fn has_group(&self, kind: Kind) -> Result<bool> {
        Ok(self
            .send(http::Request::get(format!("/apis/{}", kind.api_version)).body(Vec::new())?)
            .await?
            .is_some())
    }

    pub async fn log(&self, namespace: &str, pod: &str, container: &str) -> Result<String> {
        let path = format!(
            "{}/{pod}/log?container={container}&tailLines=200&limitBytes=262144",
            crate::kind::POD.path(namespace)
        );
        Ok(tokio::time::timeout(TIMEOUT, self.0.request_text(http::Request::get(path).body(Vec::new())?))
            .await??)
    }

    pub async fn create(&self, kind: Kind, namespace: &str, body: &Value) -> Result<Value> {
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
        let request = Request::new(kind.path(namespace)).create(&params, serde_json::to_vec(body)?)?;
        self.send(request).await?.with_context(|| format!("namespace {namespace} does not exist"))
    }

    pub async fn apply(&self, kind: Kind, namespace: &str, name: &str, body: &Value) -> Result<Value> {
        let params = PatchParams::apply(FIELD_MANAGER).force();
        let request = Request::new(kind.path(namespace)).patch(name, &params, &Patch::Apply(body))?;
        self.send(request).await?.with_context(|| format!("namespace {namespace} does not exist"))
    }

    pub async fn patch(
        &self,
        target: &ObjectRef,
        subresource: Option<&str>,
        patch: &Patch<&Value>,
    ) -> Result<Option<Value>> {
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let request = Request::new(target.kind.path(&target.namespace));
        self.send(match subresource {
            Some(subresource) => request.patch_subresource(subresource, &target.name, &params, patch)?,
            None => request.patch(&target.name, &params, patch)?,
        })
        .await
    }

    pub async fn delete(
        &self,
        target: &ObjectRef,
        grace_period_seconds: Option<u32>,
    ) -> Result<Option<Value>> {
        let same_object = Preconditions { uid: Some(target.uid.clone()), resource_version: None };
        let params =
            DeleteParams { grace_period_seconds, ..DeleteParams::background().preconditions(same_object) };
        self.send(Request::new(target.kind.path(&target.namespace)).delete(&target.name, &params)?).await
    }

    async fn send(&self, request: http::Request<Vec<u8>>) -> Result<Option<Value>> {
        let reply = tokio::time::timeout(TIMEOUT, self.0.request_text(request));
        match reply.await.context("the API server did not answer")? {
            Ok(text) => Ok(Some(serde_json::from_str(&text)?)),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            Err(kube::Error::Api(status)) if status.code == 409 => Err(Halt::Stale.into()),
            Err(kube::Error::Api(status)) => Err(anyhow!(status.message)),
            Err(error) => Err(error.into()),
        }
    }
}
