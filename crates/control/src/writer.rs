//! The only code that changes Kubernetes objects.

use std::sync::Arc;

use anyhow::Result;
use ballast_core_api::Finding;
use kube::core::params::Patch;
use serde_json::{Value, json};

use crate::{
    DIGEST_ANNOTATION, Halt, Object, ObjectRef, Owner, Reader,
    cache::{Key, controller, text},
    digest,
    live::Bare,
    merge,
};

/// No live object has this version, so an apply that names it can only create.
const CREATE_ONLY: &str = "1";

/// Writes on behalf of one resource.
pub struct Writer {
    reader: Arc<Reader>,
    resource: ObjectRef,
}

impl Writer {
    pub(crate) fn new(reader: Arc<Reader>, resource: ObjectRef) -> Self {
        Self { reader, resource }
    }

    /// For work outside the loop. Its objects must have no owner.
    pub fn uncached(client: kube::Client) -> Self {
        Self::new(
            Arc::new(Reader::uncached(client)),
            crate::live::Meta::default().reference(crate::kind::NAMESPACE),
        )
    }

    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// A server-side apply, made only if something differs. Keys that others set survive, and keys that the
    /// object no longer has go. It refuses an object that Ballast did not make, or that another controls.
    pub async fn apply(&self, object: &Object) -> Result<()> {
        let mut body = self.stamped(object);
        match self.reader.get::<Value>(object.kind, object.namespace(), object.name()).await? {
            None => body["metadata"]["resourceVersion"] = json!(CREATE_ONLY),
            Some(live) => {
                check_ours(object, &body, &live)?;
                if merge::contains(&live, &body) {
                    return Ok(());
                }
                body["metadata"]["uid"] = live["metadata"]["uid"].clone();
            }
        }
        self.send_apply(object, &body).await
    }

    /// Applies only over the given version of the object, or, with none, only if it does not exist.
    pub(crate) async fn apply_over(&self, object: &Object, version: Option<&str>) -> Result<()> {
        let mut body = self.stamped(object);
        body["metadata"]["resourceVersion"] = json!(version.unwrap_or(CREATE_ONLY));
        self.send_apply(object, &body).await
    }

    /// Creates an object unless its name exists, whoever made that. Generated credentials are written this way,
    /// so that a repeated call never replaces them.
    pub async fn create(&self, object: &Object) -> Result<()> {
        if self.reader.get::<Bare>(object.kind, object.namespace(), object.name()).await?.is_some() {
            return Ok(());
        }
        self.apply_over(object, None).await
    }

    /// A JSON merge patch on this incarnation of the object, or on one of its subresources.
    pub async fn patch(&self, target: &ObjectRef, subresource: Option<&str>, mut patch: Value) -> Result<()> {
        patch["metadata"]["uid"] = json!(target.uid);
        self.send_patch(target, subresource, &Patch::Merge(&patch)).await
    }

    /// Replaces an object's status, if it differs.
    pub async fn set_status(&self, target: &ObjectRef, status: &Value) -> Result<()> {
        let live = self.current(target).await?;
        if live["status"] == *status {
            return Ok(());
        }
        let patch = serde_json::from_value(json!([
            {"op": "test", "path": "/metadata/uid", "value": target.uid},
            {"op": "add", "path": "/status", "value": status},
        ]))?;
        self.send_patch(target, Some("status"), &Patch::Json(patch)).await
    }

    pub async fn set_finalizer(&self, target: &ObjectRef, name: &str, present: bool) -> Result<()> {
        let live = self.current(target).await?;
        let mut finalizers = live["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
        if finalizers.iter().any(|other| other == name) == present {
            return Ok(());
        }
        finalizers.retain(|other| other != name);
        finalizers.extend(present.then(|| json!(name)));
        // The list is replaced whole, so it must not have changed since it was read.
        let version = &live["metadata"]["resourceVersion"];
        self.patch(target, None, json!({"metadata": {"finalizers": finalizers, "resourceVersion": version}}))
            .await
    }

    /// Deletes this incarnation of the object, and never a successor of the same name.
    pub async fn delete(&self, target: &ObjectRef) -> Result<()> {
        self.delete_within(target, None).await
    }

    pub(crate) async fn delete_within(&self, target: &ObjectRef, seconds: Option<u32>) -> Result<()> {
        let reply = self.reader.api.delete(target, seconds).await?;
        tracing::info!(object = %target, "deleted");
        match reply {
            Some(mut object) if object["metadata"]["deletionTimestamp"].is_string() && seconds.is_none() => {
                self.reader.cache.put_reply(target.kind, &mut object);
            }
            _ => {
                self.reader
                    .cache
                    .delete(&Key::new(target.kind, &target.namespace, &target.name), &target.uid);
            }
        }
        Ok(())
    }

    async fn current(&self, target: &ObjectRef) -> Result<Value> {
        let live = self.reader.get::<Value>(target.kind, &target.namespace, &target.name).await?;
        Ok(live.filter(|live| live["metadata"]["uid"] == target.uid).ok_or(Halt::Stale)?)
    }

    async fn send_apply(&self, object: &Object, body: &Value) -> Result<()> {
        let mut reply = self.reader.api.apply(object.kind, object.namespace(), object.name(), body).await?;
        tracing::info!(%object, "applied");
        self.reader.cache.put_reply(object.kind, &mut reply);
        Ok(())
    }

    async fn send_patch(
        &self,
        target: &ObjectRef,
        subresource: Option<&str>,
        patch: &Patch<&Value>,
    ) -> Result<()> {
        let mut reply = self.reader.api.patch(target, subresource, patch).await?.ok_or(Halt::Stale)?;
        tracing::debug!(object = %target, subresource, "patched");
        self.reader.cache.put_reply(target.kind, &mut reply);
        Ok(())
    }

    /// The object with its owner and its digest.
    fn stamped(&self, object: &Object) -> Value {
        let mut body = object.body.clone();
        merge::drop_nulls(&mut body);
        let owner = match &object.owner {
            Owner::Resource => {
                Some(&self.resource).filter(|resource| resource.namespace == object.namespace())
            }
            Owner::Nobody => None,
            Owner::Other(owner) => Some(owner),
        };
        // No `blockOwnerDeletion`: where permission for it is checked, a new CRD is unknown for up to 30 s.
        if let Some(ObjectRef { kind, name, uid, .. }) = owner {
            body["metadata"]["ownerReferences"] = json!([
                {"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": uid, "controller": true},
            ]);
        }
        body["metadata"]["annotations"][DIGEST_ANNOTATION] = json!(digest(&body));
        body
    }
}

fn check_ours(object: &Object, wanted: &Value, live: &Value) -> Result<(), Halt> {
    let taken = |cause: String| {
        Halt::Fault(Finding::error("NameTaken", "metadata.name", cause, "Remove it, or choose another name."))
    };
    let leaving = Halt::Waiting(format!("The previous {object} is being deleted."));
    match (controller(live), controller(wanted)) {
        _ if live["metadata"]["deletionTimestamp"].is_string() => Err(leaving),
        (Some(theirs), ours) if ours.is_none_or(|ours| ours["uid"] != theirs["uid"]) => {
            let namesake =
                |ours: &Value| ["apiVersion", "kind", "name"].iter().all(|key| ours[key] == theirs[key]);
            if ours.is_some_and(namesake) {
                return Err(leaving);
            }
            Err(taken(format!(
                "{object} exists and belongs to {} {}.",
                text(&theirs["kind"]),
                text(&theirs["name"])
            )))
        }
        _ if live["metadata"]["annotations"][DIGEST_ANNOTATION].is_null() => {
            Err(taken(format!("{object} exists and Ballast did not make it.")))
        }
        _ => Ok(()),
    }
}
