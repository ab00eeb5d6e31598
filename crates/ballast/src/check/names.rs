//! Names that two resources among the files would both need.

use std::collections::HashMap;

use ballast_control::Object;
use ballast_core_api::Finding;
use serde_json::Value;

use crate::rules::text;

/// For each object, by kind, namespace and name, the first resource that becomes it.
#[derive(Default)]
pub(super) struct Names(HashMap<[String; 3], String>);

impl Names {
    /// A warning, since a folder may hold alternatives. Two versions of one resource do not collide.
    pub fn take(&mut self, manifest: &Value, objects: &[Object]) -> Option<Finding> {
        let [version, kind, name] =
            [&manifest["apiVersion"], &manifest["kind"], &manifest["metadata"]["name"]].map(text);
        let (resource, mut collision) = (format!("{kind}/{name} of {version}"), None);
        for object in objects {
            let key = [object.kind.name, object.namespace(), object.name()].map(String::from);
            let first = self.0.entry(key).or_insert_with(|| resource.clone());
            if *first != resource && collision.is_none() {
                collision =
                    Some(format!("It needs {} {}, and so does {first}.", object.kind.name, object.name()));
            }
        }
        let fix = "If both are to be applied, rename one or move it to another namespace.";
        collision.map(|cause| Finding::warning("DuplicateName", "metadata.name", cause, fix))
    }
}
