//! The maintenance that tasks ask of a node, as part of the agent's API.

use serde::{Deserialize, Serialize};

/// What `nodetool` does under the same names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Chore {
    Cleanup(Scope),
    Flush(Scope),
    UpgradeSstables(Scope),
    GarbageCollect(Scope),
    Refresh(Scope),
    Compact {
        scope: Scope,
        split: bool,
        range: Option<(String, String)>,
    },
    Scrub {
        scope: Scope,
        snapshot: bool,
        skip_corrupted: bool,
        validate: bool,
    },
    Rebuild {
        source: Option<String>,
        keyspace: Option<String>,
    },
    Move {
        token: String,
    },
    ReloadCertificates,
    /// Of every table, in the place of any other with this tag.
    Snapshot {
        tag: String,
    },
    Repair(Repair),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    /// `None` is every keyspace.
    pub keyspace: Option<String>,
    /// Empty is every table.
    pub tables: Vec<String>,
    /// How many SSTables to work on at once.
    pub jobs: u32,
}

/// One of `segments` parts of the ranges for which this node is its datacenter's first replica.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Repair {
    pub keyspace: String,
    pub tables: Vec<String>,
    pub segment: u32,
    pub segments: u32,
    /// After this the node's repair sessions are ended, and the operation fails.
    pub timeout_seconds: u64,
}
