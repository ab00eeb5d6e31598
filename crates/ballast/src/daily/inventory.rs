//! The objects that belong to the resources of a namespace.

use anyhow::Result;
use ballast_control::{Kind, Reader, kind};
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::resource;
use crate::rules::text;

const MEMBER: Kind = Kind::new("etcd-operator.cozystack.io/v1alpha2", "EtcdMember", "etcdmembers");

pub(super) struct Inventory(pub Vec<Value>);

impl Inventory {
    pub async fn of(reader: &Reader, namespace: &str) -> Result<Self> {
        let others =
            [MEMBER, kind::STATEFUL_SET, kind::POD, kind::CLAIM, kind::SERVICE, kind::DISRUPTION_BUDGET];
        let kinds: Vec<_> = resource::kinds().into_iter().chain(others).collect();
        let lists = try_join_all(kinds.iter().map(|kind| list(reader, *kind, namespace))).await?;
        Ok(Self(lists.into_iter().flatten().collect()))
    }

    /// Its controller, or for a claim the pod that uses it.
    pub fn parent(&self, object: &Value) -> Option<&Value> {
        let metadata = &object["metadata"];
        let uses_it = |pod: &&Value| {
            pod["metadata"]["namespace"] == metadata["namespace"]
                && volumes(pod).any(|volume| volume["persistentVolumeClaim"]["claimName"] == metadata["name"])
        };
        if object["kind"] == kind::CLAIM.name {
            return self.0.iter().find(uses_it);
        }
        let owner =
            metadata["ownerReferences"].as_array()?.iter().find(|owner| owner["controller"] == true)?;
        self.0.iter().find(|other| other["metadata"]["uid"] == owner["uid"])
    }

    /// The object, and then each that it belongs to.
    pub fn lineage<'a>(&'a self, object: &'a Value) -> impl Iterator<Item = &'a Value> {
        const DEEPEST: usize = 8;
        std::iter::successors(Some(object), |object| self.parent(object)).take(DEEPEST)
    }

    /// The object with this UID and all that belongs to it.
    pub fn below(&self, uid: &str) -> Vec<&Value> {
        self.0
            .iter()
            .filter(|object| self.lineage(object).any(|above| above["metadata"]["uid"] == uid))
            .collect()
    }
}

/// The items of a list of built-in objects come without their kind.
pub(super) async fn list(reader: &Reader, kind: Kind, namespace: &str) -> Result<Vec<Value>> {
    let mut objects: Vec<Value> = reader.query(kind, namespace, "").await?;
    for object in &mut objects {
        (object["apiVersion"], object["kind"]) = (json!(kind.api_version), json!(kind.name));
    }
    Ok(objects)
}

pub(super) fn title(object: &Value) -> String {
    format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"]))
}

pub(super) fn volumes(pod: &Value) -> impl Iterator<Item = &Value> {
    pod["spec"]["volumes"].as_array().into_iter().flatten()
}
