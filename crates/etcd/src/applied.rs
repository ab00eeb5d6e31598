//! What is remembered about a cluster. This is a stored format.

use std::borrow::Cow;

use ballast_control::volume::Discard;
use ballast_etcd_api::v1alpha2::Location;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::Model;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Applied {
    /// Tells the resource from a deleted namesake, whose data it inherits.
    pub resource_uid: String,
    pub phase: Phase,
    pub token: String,
    pub cluster_id: Option<String>,
    /// The oldest release that a member runs.
    pub oldest: Option<String>,
    /// Everyone who has, or is to get, a pod. A StatefulSet's are in the order of their ordinals.
    pub members: Vec<Member>,
    /// How many names have been given out.
    pub named: usize,
    /// The member whose removal has begun. It is seen through even if the size is put back.
    pub leaving: Option<String>,
    /// Former members whose claims are still to be deleted.
    pub retired: Vec<String>,
    pub pod_template: Option<Value>,
    /// One that waits until pods may restart.
    pub next_template: Option<Value>,
    /// A digest of the CAs that members are to trust, and how often it has changed.
    pub trust: Option<String>,
    pub trust_changes: u32,
    /// The member that is being given a new volume.
    pub discard: Option<Discard>,
    pub recovery: Option<Recovery>,
    /// As the StatefulSet was created with, since it cannot change there.
    pub claim_template: Option<Value>,
    /// Whether it is Ballast that turned authentication on, and so may turn it off.
    pub manages_auth: bool,
    /// Why the snapshot to start from could not be fetched at the last attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_fault: Option<String>,
    /// When the change in hand began.
    pub changing_since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// No volume can hold data, since no pod has been allowed to start etcd.
    #[default]
    New,
    /// The founders have their orders, and have not been seen to elect a leader.
    Founding,
    /// Volumes were found that may hold a cluster, which has not been seen to run yet.
    Recalled,
    /// From here on, an empty volume only ever joins.
    Running,
    /// Another operator made it.
    Upstream,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Member {
    pub name: String,
    /// The UID of the pod that may start this member's present ID on an empty volume. No second pod ever may.
    pub ordered: Option<String>,
    /// Its volume was found, and is not known to be this cluster's. Ballast never deletes such a one.
    pub unverified: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stranded_since: Option<Timestamp>,
}

/// A request to end a loss of quorum.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recovery {
    pub source: Source,
    pub stage: Stage,
    /// When the present attempt began.
    pub since: Timestamp,
    /// What this stage has yet to clear away.
    pub discards: Vec<Discard>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    Member(String),
    Snapshot(Box<Location>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// No volume is touched until the source has been shown to work.
    Preparing,
    Clearing,
    /// The snapshot stays on offer until every member serves.
    Ending,
}

impl Applied {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.members.iter().map(|member| member.name.as_str())
    }

    pub fn has(&self, name: &str) -> bool {
        self.names().any(|other| other == name)
    }

    /// Adds members until there are as many as the model asks for.
    pub fn fill(&mut self, model: &Model) {
        while self.members.len() < model.size {
            let name = model.member_name(model.per_api(self.members.len(), self.named));
            self.named += 1;
            if !self.has(&name) {
                self.members.push(Member { name, ..Member::default() });
            }
        }
    }

    /// For a member whose volume has gone.
    pub fn forget(&mut self, name: &str) {
        for member in self.members.iter_mut().filter(|member| member.name == name) {
            *member = Member { name: name.into(), ..Member::default() };
        }
    }

    /// The model, founded from the snapshot that a recovery has asked for.
    pub fn recovering<'a>(&self, model: &'a Model) -> Cow<'a, Model> {
        match self.recovery.as_ref().map(|recovery| &recovery.source) {
            Some(Source::Snapshot(source)) => {
                Cow::Owned(Model { restore: Some(*source.clone()), ..model.clone() })
            }
            _ => Cow::Borrowed(model),
        }
    }

    /// Whether the snapshot to start from has to be on offer.
    pub fn needs_snapshot(&self) -> bool {
        let is_waiting = |recovery: &Recovery| {
            matches!(recovery.source, Source::Snapshot(_)) && recovery.stage != Stage::Ending
        };
        matches!(self.phase, Phase::New | Phase::Founding) || self.recovery.as_ref().is_some_and(is_waiting)
    }

    /// Takes a member off the list. etcd must not count it as one.
    pub fn retire(&mut self, name: &str) {
        let gone = self.members.extract_if(.., |member| member.name == name);
        self.retired.extend(gone.filter(|member| !member.unverified).map(|member| member.name));
        self.leaving.take_if(|leaving| leaving == name);
    }

    /// The members as etcd's `name=URL` list.
    pub fn initial_cluster(&self, model: &Model) -> String {
        self.names().map(|name| format!("{name}={}", model.peer_url(name))).collect::<Vec<_>>().join(",")
    }
}
