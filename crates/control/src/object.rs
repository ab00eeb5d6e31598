//! A Kubernetes object that Ballast wants to exist.

use std::fmt;

use aws_lc_rs::digest::SHA256;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::{Kind, merge};

/// Marks an object as Ballast's, and holds the digest of what was last applied to it.
pub const DIGEST_ANNOTATION: &str = "ballast.dev/digest";

/// Held as JSON, so that fields newer than our bindings survive.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub kind: Kind,
    pub body: Value,
    pub owner: Owner,
}

/// Whose deletion takes an object with it.
#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    /// The resource being reconciled. Kubernetes allows that only within its namespace.
    Resource,
    /// Nobody's: data and credentials outlive their resource.
    Nobody,
    Other(ObjectRef),
}

/// One incarnation of a live object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectRef {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl Object {
    /// `body` is the rest of the object, and may hold more `metadata`. Nulls in it mean unset.
    pub fn new(kind: Kind, namespace: &str, name: &str, mut body: Value) -> Self {
        body["apiVersion"] = json!(kind.api_version);
        body["kind"] = json!(kind.name);
        body["metadata"]["name"] = json!(name);
        if kind.namespaced {
            body["metadata"]["namespace"] = json!(namespace);
        }
        merge::drop_nulls(&mut body);
        Self { kind, body, owner: Owner::Resource }
    }

    /// Keeps the object when the resource is deleted.
    pub fn kept(self) -> Self {
        Self { owner: Owner::Nobody, ..self }
    }

    pub fn owned_by(self, owner: ObjectRef) -> Self {
        Self { owner: Owner::Other(owner), ..self }
    }

    pub fn name(&self) -> &str {
        self.body["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.body["metadata"]["namespace"].as_str().unwrap_or_default()
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.body.serialize(serializer)
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name, self.name())
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name, self.name)
    }
}

/// Sixteen hex digits that name some content, short enough for a label or the end of a name.
pub fn digest(content: &Value) -> String {
    hex::encode(&aws_lc_rs::digest::digest(&SHA256, content.to_string().as_bytes()).as_ref()[..8])
}
