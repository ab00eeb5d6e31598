//! What is remembered about a datacenter. Later releases read this format.

use std::collections::BTreeMap;

use ballast_agent::cassandra::protocol::Settings;
use ballast_control::{digest, volume::Discard};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::Heritage;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "each can change while the others do not")]
pub(crate) struct Applied {
    /// cass-operator made the StatefulSets.
    pub observed_only: bool,
    /// Whether the claims that were there before this record have been counted among the members.
    pub surveyed: bool,
    /// Whether a claim has a volume. Until then the claims may still be edited.
    pub bound: bool,
    /// The pods whose volumes hold a node, or may.
    pub members: BTreeMap<String, Member>,
    /// The pods that found the ring, in the order of their tokens. Empty once all of them serve.
    pub founders: Vec<String>,
    /// By StatefulSet.
    pub racks: BTreeMap<String, Rack>,
    /// The `config` that was last accepted from `configSecret`.
    pub secret_config: Option<Value>,
    pub roles: Option<Roles>,
    pub last_node_started: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discard: Option<Discard>,
    /// The pods whose nodes are out of the ring, until their claims are gone. Without a proof, those are kept.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub departed: BTreeMap<String, Option<Discard>>,
    /// A node has joined, so the others hold rows that are no longer theirs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cleanup_due: bool,
    /// The jobs of the CassandraTasks that have yet to be created, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tasks: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<Upgrade>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heritage: Option<Heritage>,
    /// It is new, and has been given its data.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rebuilt: bool,
    /// The ring has other datacenters.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shares_ring: bool,
    /// The `server_encryption_options` that pods may still have, and their racks no longer do.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outgoing_encryption: Vec<Value>,
    /// It may have a ServiceMonitor, which no watch shows.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub monitored: bool,
    /// When to repeat a decommission or a snapshot that has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Timestamp>,
}

/// A move to another series of Cassandra, until every node runs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Upgrade {
    pub from: String,
    /// Of the snapshot that every node takes first.
    pub tag: String,
    /// Whether they all have. From then on pods take the new release, and there is no way back.
    pub begun: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Member {
    pub stage: Stage,
    pub host_id: Option<String>,
    /// The address of the dead node whose tokens this one is to take over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    /// An edit has left it out. This is its rack, which the spec may no longer have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retiring: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Stage {
    /// Its volume is older than the record, and its agent has yet to say what is on it.
    Presumed,
    Founding,
    Joining,
    /// Clients have been let in, so the volume may hold their data.
    Open,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Rack {
    /// What the StatefulSet has.
    pub shape: Shape,
    /// An edit that waits for this rack's turn to roll. Until then an evicted pod comes back as it was.
    pub next: Option<Shape>,
    /// The claim templates, which a StatefulSet cannot change.
    pub claims: Value,
    /// Whether the StatefulSet has earlier claim templates, and is to be made anew.
    pub replacing: bool,
}

/// All that makes a pod what it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub template: Value,
    /// The `NodeConfig` that the template mounts.
    pub config: Value,
}

/// The logins that were last written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Roles {
    pub digest: String,
    pub written: Timestamp,
}

impl Applied {
    pub fn stage(&self, pod: &str) -> Option<Stage> {
        self.members.get(pod).map(|member| member.stage)
    }

    pub fn any(&self, stage: Stage) -> bool {
        self.members.values().any(|member| member.stage == stage)
    }

    pub fn enrol(&mut self, pod: &str, stage: Stage) -> &mut Member {
        let member = self.members.entry(pod.into()).or_insert(Member {
            stage,
            host_id: None,
            replaces: None,
            retiring: None,
        });
        member.stage = stage;
        member
    }
}

impl Shape {
    /// Pods carry it, which tells at once whether they are up to date.
    pub const ANNOTATION: &str = "ballast.dev/shape";

    pub fn digest(&self) -> String {
        digest(&json!(self))
    }

    pub fn settings(&self) -> Option<Settings> {
        Settings::deserialize(&self.config["settings"]).ok()
    }
}
