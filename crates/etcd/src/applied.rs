//! What is remembered about a cluster. This is a stored format.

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
    /// The release series that the members last reported, such as `3.5`.
    pub series: Option<String>,
    /// Everyone who has, or is to get, a pod. A StatefulSet's are in the order of their ordinals.
    pub members: Vec<Member>,
    /// How many names have been given out.
    pub named: usize,
    /// The member whose removal has begun. It is seen through even if the size is put back.
    pub leaving: Option<String>,
    /// Former members whose claims are still to be deleted.
    pub retired: Vec<String>,
    pub pod_template: Option<Value>,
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
