//! What the operator and the sidecar `medusa` agree on.
//!
//! The sidecar runs [`COMMAND`] in Cassandra's image, with the server's volumes. It is given the bucket and its
//! credentials with each request, so it mounts no Secret of the user's, and a change of either restarts nothing.
//!
//! | Call, over mutual TLS on [`PORT`] | Body | Answer |
//! |---|---|---|
//! | `POST` [`JOBS_PATH`] | `Request<`[`Job`]`>` | [`JobState`], at once |
//! | `GET` [`JOBS_PATH`] with an [`Inquiry`] as the query | | [`JobState`], or null for a job that it has not heard of |
//! | `POST` [`ACCESS_PATH`] | `Request<Storage>` | [`Access`] |
//!
//! The operator drives every released sidecar, so fields are only ever added, with defaults.

use std::collections::{BTreeMap, BTreeSet};

use ballast_backup::{
    Failure, Progress, Retention, Storage,
    medusa::{Backup, Contents, Purged, Verified},
};
use serde::{Deserialize, Serialize};

pub const COMMAND: [&str; 4] = ["/ballast/ballast", "agent", "cassandra", "sidecar"];
pub const PORT: u16 = 8444;
pub const JOBS_PATH: &str = "/v1/jobs";
pub const ACCESS_PATH: &str = "/v1/access";

/// Keyspace and table.
pub type Tables = BTreeSet<(String, String)>;

/// Sending an ID again starts nothing new, unless that job failed. A job that is not [`Work::only_reads`] ends
/// any other such job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub storage: Storage,
    pub work: Work,
}

/// All of it is safe to repeat, and resumes where it can.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Work {
    /// This node's part. `pods` has every pod of the datacenter, by host ID.
    Backup {
        name: String,
        differential: bool,
        pods: BTreeMap<String, String>,
    },
    /// Drop the snapshot of a backup that has been given up.
    Abandon,
    /// Every backup under the prefix, without its nodes.
    List,
    /// One complete backup, preferably of this datacenter, and those of its tables that `only` names.
    Survey {
        name: String,
        datacenter: String,
        only: Vec<String>,
    },
    Verify {
        name: String,
        datacenter: String,
    },
    Purge {
        datacenter: String,
        retention: Retention,
    },

    /// Download and check all of one node's files, for the agent to switch to.
    StageNode {
        key: String,
        name: String,
        source: String,
        in_place: bool,
    },
    /// Download and check some tables of any number of nodes, for [`Work::Load`].
    StageTables {
        key: String,
        name: String,
        sources: Vec<String>,
        tables: Tables,
        copies: u64,
    },
    /// Create the tables that are missing, and see that the others can take the backup's rows.
    Create {
        name: String,
        source: String,
        from_datacenter: String,
        datacenter: String,
        tables: Tables,
    },
    /// Keep this node's present files of the tables.
    SetAside {
        tables: Tables,
    },
    /// Empty the tables on every node.
    Truncate {
        tables: Tables,
    },
    /// Stream what is staged, or else what was set aside, to its replicas.
    Load {
        key: String,
        set_aside: bool,
    },
    /// Free what a restore has staged or set aside.
    Tidy {
        kept: bool,
    },

    /// Work of a later version, which this sidecar refuses.
    #[serde(other)]
    Unknown,
}

impl Work {
    pub fn only_reads(&self) -> bool {
        matches!(self, Self::List | Self::Survey { .. } | Self::Verify { .. })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Inquiry {
    pub id: String,
    pub pod: String,
    /// How long to hold the answer while the job runs.
    pub seconds: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobState {
    pub progress: Progress,
    /// `None` while it runs.
    pub outcome: Option<Result<Answer, Failure>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    Done,
    Listed(Vec<Backup>),
    Surveyed(Box<Survey>),
    Verified(Verified),
    Purged(BTreeMap<String, Purged>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    pub backup: Backup,
    pub contents: Contents,
    pub tables: Tables,
    /// Of the node that answers, as is `partitioner`.
    pub num_tokens: u64,
    pub partitioner: String,
}

/// Whether this pod can list, write, read and delete in a bucket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Access {
    Testing,
    Granted,
    Failed(String),
}
