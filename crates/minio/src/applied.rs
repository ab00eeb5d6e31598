//! What Ballast remembers about a tenant. This is a stored format.

use std::collections::{BTreeMap, BTreeSet};

use ballast_control::volume::Discard;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{Paths, Shape};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Applied {
    /// Whether upstream's operator made the StatefulSets, which are then only observed.
    pub inherited: bool,
    pub shared_service: SharedService,
    pub paths: Paths,
    pub pools: Vec<PoolRecord>,
    /// The Secret with the snapshot of the environment that is in force.
    pub environment: Option<String>,
    /// The digest of the spec's sources when that snapshot was taken.
    pub environment_sources: String,
    /// A fingerprint of each user that was seen to work. It is left alone until its Secret changes.
    pub users: BTreeSet<String>,
    /// The access key that each user's Secret last held.
    pub access_keys: BTreeMap<String, String>,
    /// Those that a Secret has given up for another, and whether each has been disabled.
    pub retired_keys: BTreeMap<String, bool>,
    /// Whether the tenant's own CA stands in for a signer that did not sign.
    pub own_issuer: bool,
    /// A digest of each of the user's CAs that the servers are to trust, and how often they have gained one.
    pub trusted: Option<BTreeSet<String>>,
    pub trust_changes: u32,
    pub bucket_services: BTreeSet<String>,
    pub has_probes: bool,
    /// The server that is being given new drives.
    pub discard: Option<Discard>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolRecord {
    pub shape: Shape,
    /// Whether a server has been seen to use its drives. From then on its shape is fixed.
    pub formatted: bool,
    pub set_size: Option<u32>,
    /// The pod template in force. An inherited pool has none.
    pub template: Option<Value>,
    /// Whether an accepted edit has yet to reach the template.
    pub edited: bool,
    /// What the spec said of it before it was removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leaving: Option<ballast_minio_api::Pool>,
    /// MinIO has emptied it, and the servers may start without it.
    #[serde(default)]
    pub drained: bool,
}

impl PoolRecord {
    pub fn new(shape: Shape) -> Self {
        Self {
            shape,
            formatted: false,
            set_size: None,
            template: None,
            edited: false,
            leaving: None,
            drained: false,
        }
    }
}

/// Whether the tenant has Service `minio`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SharedService {
    #[default]
    Held,
    /// Something that is no tenant has the name, for now.
    Blocked,
    /// Another tenant has or had it. Its clients must never reach this one instead.
    Ceded,
}

impl Applied {
    pub fn pool(&self, name: &str) -> Option<&PoolRecord> {
        self.pools.iter().find(|pool| pool.shape.name == name)
    }

    pub fn holds_data(&self) -> bool {
        self.pools.iter().any(|pool| pool.formatted)
    }

    pub fn has_shared_service(&self) -> bool {
        self.shared_service == SharedService::Held
    }
}
