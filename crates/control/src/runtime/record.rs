//! The Applied record: what Ballast remembers about a cluster, for as long as its data lives.

use anyhow::Result;
use ballast_core_api::Finding;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Halt, ObjectRef, Reader, Writer,
    directive::Heard,
    kind,
    secret::{self, Secret},
};

const FORMAT: u32 = 1;
const KEY: &str = "applied.json";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    format: u32,
    /// Tells the resource from a deleted namesake.
    pub resource_uid: String,
    /// The last accepted spec.
    pub spec: Value,
    /// The driver's own state.
    pub state: Value,
    #[serde(default, skip_serializing_if = "Heard::is_empty")]
    pub requests: Heard,
}

/// A record with the version of the Secret that it was read from.
pub(super) struct Stored {
    pub record: Record,
    pub secret: ObjectRef,
    version: String,
}

impl Record {
    pub fn new(resource: &ObjectRef, spec: Value, state: Value, requests: Heard) -> Self {
        Self { format: FORMAT, resource_uid: resource.uid.clone(), spec, state, requests }
    }

    /// Writes only over the version that this pass planned from.
    pub async fn save(
        &self,
        resource: &ObjectRef,
        stored: Option<&Stored>,
        kept: bool,
        writer: &Writer,
    ) -> Result<()> {
        if stored.is_some_and(|stored| stored.record == *self) {
            return Ok(());
        }
        let mut secret =
            secret::object(&resource.namespace, &name(resource), &[(KEY, &serde_json::to_string(self)?)]);
        secret.body["type"] = json!("ballast.dev/applied");
        let secret = if kept { secret.kept() } else { secret };
        writer.apply_over(&secret, stored.map(|stored| stored.version.as_str())).await
    }
}

pub(super) async fn load(resource: &ObjectRef, reader: &Reader) -> Result<Option<Stored>> {
    let Some(secret) = reader.get::<Secret>(kind::SECRET, &resource.namespace, &name(resource)).await? else {
        return Ok(None);
    };
    let content: Value = serde_json::from_slice(&secret.bytes(KEY).unwrap_or_default()).unwrap_or_default();
    if content["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
        let cause = format!("A newer release of Ballast wrote Secret {}.", name(resource));
        return Err(Halt::Fault(Finding::error(
            "RecordTooNew",
            "metadata.name",
            cause,
            "Run that release again.",
        ))
        .into());
    }
    let record = serde_json::from_value(content).map_err(|_| unreadable(resource))?;
    Ok(Some(Stored {
        record,
        secret: secret.metadata.reference(kind::SECRET),
        version: secret.metadata.resource_version,
    }))
}

/// Gives no detail, since a parser's message would quote the Secret.
pub(super) fn unreadable(resource: &ObjectRef) -> Halt {
    let cause = format!("Secret {}, Ballast's record of this cluster, is damaged.", name(resource));
    let fix = "Restore it, or delete it so that Ballast rebuilds it from what is running.";
    Halt::Fault(Finding::error("RecordUnreadable", "metadata.name", cause, fix))
}

/// The group is part of it because two APIs have an EtcdCluster.
fn name(resource: &ObjectRef) -> String {
    format!("ballast.{}.{}.{}", resource.kind.name.to_lowercase(), resource.kind.group(), resource.name)
}
