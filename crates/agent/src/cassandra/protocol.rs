//! What the operator and Cassandra's agent agree on: the pod's shape, its configuration and the API.
//!
//! # The pod
//!
//! | Container | Image | Command | Mounts |
//! |---|---|---|---|
//! | first init | Ballast's | `ballast agent install /ballast --jars` | [`TOOLS_DIR`] |
//! | `server-config-init` | Cassandra's | [`CONFIGURE_COMMAND`] | [`TOOLS_DIR`], [`NODE_CONFIG_DIR`], [`CONFIG_DIR`], optionally [`PER_NODE_DIR`] |
//! | `cassandra` | Cassandra's | [`RUN_COMMAND`] | [`TOOLS_DIR`], [`NODE_CONFIG_DIR`], [`CONFIG_DIR`], [`LIVE_CONFIG_DIR`], [`TLS_DIR`], [`DATA_DIR`], [`LOG_DIR`], `/tmp` |
//!
//! Both of Cassandra's containers get [`ENV_POD_NAME`], [`ENV_POD_IP`], [`ENV_HOST_IP`] and [`ENV_RACK`].
//!
//! # The API
//!
//! JSON over mutual TLS on [`API_PORT`]. A refusal is a 4xx status with its reason as plain text.
//!
//! | Call | Body | Answer |
//! |---|---|---|
//! | `GET` [`STATE_PATH`] with a [`Poll`] as the query | | [`State`] |
//! | `POST` [`ORDER_PATH`] | [`Request<Order>`] | [`State`], once the order is on the volume |
//! | `POST` [`OPERATIONS_PATH`] | [`Request<Operation>`] | [`State`], at once; the outcome follows in [`State::operations`] |
//! | `POST` [`RESTORE_PATH`] | [`Request<Switch>`], whose ID is the restore's key | [`State`], once the step is on the volume |
//! | `POST` [`PARK_PATH`] | [`Request<bool>`]: whether Cassandra is to stay stopped | [`State`], once that is on the volume |
//!
//! A cluster is founded thus: [`Order::Found`] to every pod; wait until each [`Node`] is `NORMAL` and has
//! every founder up; [`Operation::Replicate`] and then [`Operation::WriteRoles`] on any one node;
//! [`Operation::Open`] on each.
//!
//! The operator drives every released agent, so fields are only ever added, with defaults.

use std::{collections::BTreeMap, fmt, net::IpAddr};

use serde::{Deserialize, Serialize};

pub use super::{
    chore::{Chore, Repair, Scope},
    metrics::settings::{METRICS_PORT, Metrics, MetricsEndpoint, MetricsTls, Relabel},
    settings::Settings,
};
pub use crate::mutual::{CLIENT_NAME, SERVER_NAME};

/// An emptyDir for the binary and the jars.
pub const TOOLS_DIR: &str = "/ballast";
/// The immutable ConfigMap or Secret that holds a [`NodeConfig`] as JSON under [`NODE_CONFIG_KEY`].
pub const NODE_CONFIG_DIR: &str = "/etc/ballast/config";
pub const NODE_CONFIG_KEY: &str = "node.json";
/// The ConfigMap of `perNodeConfigMapRef`, whose keys are `<pod>_<file>`.
pub const PER_NODE_DIR: &str = "/per-node-config";
/// An emptyDir for the rendered configuration, which later init containers may edit.
pub const CONFIG_DIR: &str = "/config";
/// An emptyDir for the configuration in force. `server-config-init` must see the image's own here.
pub const LIVE_CONFIG_DIR: &str = "/etc/cassandra";
/// A Secret with `ca.crt`, and `tls.crt` and `tls.key` for [`SERVER_NAME`]. It may change in place.
pub const TLS_DIR: &str = "/etc/ballast/tls";
/// A Secret with the certificates that Ballast issues for Cassandra itself, as PEM. It may change in place.
pub const ISSUED_DIR: &str = "/etc/ballast/issued";
/// The key in that Secret that changes whenever another does.
pub const ISSUED_VERSION_KEY: &str = "version";
/// The key store and the trust store that the agent makes of it.
pub const ISSUED_STORES: [&str; 2] =
    ["/etc/cassandra/issued-keystore.p12", "/etc/cassandra/issued-truststore.p12"];
/// A file with this after a store's name holds its password, and wins over `cassandra.yaml`.
pub const PASSWORD_SUFFIX: &str = ".password";
/// The sections of `cassandra.yaml` that name stores, and their keys for those.
pub const TLS_SECTIONS: [&str; 2] = ["client_encryption_options", "server_encryption_options"];
pub const STORES: [&str; 2] = ["keystore", "truststore"];
/// The data claim.
pub const DATA_DIR: &str = "/var/lib/cassandra";
/// An emptyDir for Cassandra's log files. The log also goes to the container's output.
pub const LOG_DIR: &str = "/var/log/cassandra";

pub const CONFIGURE_COMMAND: [&str; 4] = ["/ballast/ballast", "agent", "cassandra", "configure"];
pub const RUN_COMMAND: [&str; 4] = ["/ballast/ballast", "agent", "cassandra", "run"];

/// From `metadata.name`.
pub const ENV_POD_NAME: &str = "POD_NAME";
/// From `status.podIP`.
pub const ENV_POD_IP: &str = "POD_IP";
/// From `status.hostIP`.
pub const ENV_HOST_IP: &str = "HOST_IP";
/// The rack's name as Cassandra knows it.
pub const ENV_RACK: &str = "RACK_NAME";

/// Plain HTTP, on the management API's paths, since users' overrides of probes and hooks name them.
pub const PROBE_PORT: u16 = 8080;
/// Succeeds from the agent's first moment, also while it waits for an order.
pub const LIVENESS_PATH: &str = "/api/v0/probes/liveness";
/// Succeeds while the node is in the ring and serves clients.
pub const READINESS_PATH: &str = "/api/v0/probes/readiness";
/// `POST`, from loopback only. The pod needs no hook for this: SIGTERM drains too.
pub const DRAIN_PATH: &str = "/api/v0/ops/node/drain";

pub const API_PORT: u16 = 8443;
pub const STATE_PATH: &str = "/v1/state";
pub const ORDER_PATH: &str = "/v1/order";
pub const OPERATIONS_PATH: &str = "/v1/operations";
pub const RESTORE_PATH: &str = "/v1/restore";
pub const PARK_PATH: &str = "/v1/park";
/// Rises when the API gains something. 1 has parking, chores, repairs, the decommission and the token table.
pub const LEVEL: u32 = 1;

/// The configuration that all nodes of a datacenter share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeConfig {
    pub cluster_name: String,
    pub datacenter: String,
    /// The full name (`<name>.<namespace>.svc`) of a headless Service that lists this very pod and its
    /// peers, ready or not, with no help from the operator. A returning node finds the ring through it.
    pub peer_service: String,
    /// Names and addresses of more seeds, such as other datacenters'. One that does not resolve is skipped.
    /// A Service's name ends in `.svc`.
    pub additional_seeds: Vec<String>,
    /// Whom to tell the host's address in place of the pod's, as `networking.nodePort` needs.
    pub host_ip_for_peers: bool,
    pub host_ip_for_clients: bool,
    /// A folder with the superuser's `username` and `password`, which something else puts into the pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superuser_directory: Option<String>,
    pub metrics: Metrics,
    pub settings: Settings,
}

/// The query of a long poll.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Poll {
    /// Hold the answer while [`State::revision`] equals this.
    pub after: String,
    /// How long to hold it at most.
    pub seconds: u64,
}

/// An order or an operation, addressed to one pod.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request<T> {
    /// Chosen by the caller. Sending an ID again starts nothing new, unless that operation failed.
    pub id: String,
    /// The agent refuses another pod's request, since addresses pass from pod to pod.
    pub pod: String,
    pub body: T,
}

/// How the node on an empty volume comes to be. The agent keeps the order on the volume, and repeats it
/// with the client ports closed at every start until [`Operation::Open`] marks it done.
///
/// Sending an unfinished order again under its ID replaces its seeds. Any other order is refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Order {
    /// Start a new ring with all of `seeds` at once. Only for a cluster with no data anywhere.
    Found {
        /// Every founder's pod address.
        seeds: Vec<IpAddr>,
        /// As many as `num_tokens`, or none for random ones. A pod's own `initial_token` wins.
        tokens: Vec<String>,
    },
    /// Bootstrap into a ring that exists. The node is never its own seed.
    Join {
        /// Members that are up. [`NodeConfig::additional_seeds`] are added.
        seeds: Vec<IpAddr>,
        /// Empty lets Cassandra choose.
        tokens: Vec<String>,
    },
    /// Take over a dead node's tokens, and stream their data from the other replicas.
    Replace {
        seeds: Vec<IpAddr>,
        /// Where the ring last knew that node.
        address: String,
    },
}

impl Order {
    pub fn is_founding(&self) -> bool {
        matches!(self, Self::Found { .. })
    }

    pub fn seeds(&self) -> &[IpAddr] {
        let (Self::Found { seeds, .. } | Self::Join { seeds, .. } | Self::Replace { seeds, .. }) = self;
        seeds
    }

    pub fn tokens(&self) -> &[String] {
        match self {
            Self::Found { tokens, .. } | Self::Join { tokens, .. } => tokens,
            Self::Replace { .. } => &[],
        }
    }

    pub fn replaces(&self) -> Option<&str> {
        if let Self::Replace { address, .. } = self { Some(address) } else { None }
    }
}

/// Work on a running node. All of it is safe to repeat; an agent forgets operations when it restarts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Operation {
    /// Give `keyspaces` `NetworkTopologyStrategy` with these factors, and wait until the schema agrees.
    /// The rows of `system_auth` are copied to its new replicas. Every member must be up.
    Replicate {
        keyspaces: Vec<String>,
        factors: BTreeMap<String, u32>,
    },
    /// Create or update roles, and bar the role `cassandra` unless it is among them or has a password of
    /// its own. A founder that is not yet open writes to all replicas, any other node to a quorum.
    WriteRoles {
        roles: Vec<Role>,
        /// The ring is somebody else's too, who may depend on the role `cassandra`.
        #[serde(default)]
        spare_default: bool,
    },
    /// Mark the order done and let clients in. A founder refuses while `cassandra/cassandra` would work.
    Open,
    /// Hand every range over and leave the ring. The volume records the end, and Cassandra never starts on it again.
    Decommission,
    Maintain {
        chore: Chore,
    },
    /// Create [`TOKEN_KEYSPACE`] and its table, unless they exist. It is replicated as `system_auth` is.
    CreateTokenTable,
    /// An operation of a later version, which this agent refuses.
    #[serde(other)]
    Unknown,
}

/// The steps by which a node exchanges its data for what its sidecar has staged. Each is safe to repeat.
///
/// A node on old data must never meet one on new data, so every node is held before any is told to try or revert.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Switch {
    /// Stop Cassandra, and keep it stopped even if the pod is replaced.
    Hold,
    /// Set the old data aside and start on the new, with the client ports closed. Any stop holds the node again.
    Try,
    /// There is no way back after this. [`Operation::Open`] then ends the restore.
    Keep,
    /// Put the old data back, and start as ever.
    Revert,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RestoreState {
    pub key: String,
    /// Whether any of the old data has been moved.
    pub switched: bool,
    pub kept: bool,
    /// Cassandra is stopped, or is to stop.
    pub held: bool,
    /// Why Cassandra did not stay up on the new data.
    pub failure: Option<String>,
}

/// A role that can log in.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Role {
    pub name: String,
    /// bcrypt in the `$2a$` form, the only one that Cassandra reads.
    pub password_hash: String,
    pub superuser: bool,
}

impl Role {
    /// Takes tens of milliseconds.
    pub fn new(name: &str, password: &str, superuser: bool, salt: [u8; 16]) -> anyhow::Result<Self> {
        /// Cassandra's own default, which it also uses to check a login.
        const COST: u32 = 10;
        let password_hash =
            bcrypt::hash_with_salt(password, COST, salt)?.format_for_version(bcrypt::Version::TwoA);
        Ok(Self { name: name.into(), password_hash, superuser })
    }
}

impl fmt::Debug for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Role").field("name", &self.name).finish_non_exhaustive()
    }
}

/// All that an agent knows. Only [`State::usage`] changes while the cluster is at rest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// Differs whenever the rest does, apart from the usage.
    pub revision: String,
    pub agent_version: String,
    /// The agent's [`LEVEL`].
    pub level: u32,
    pub pod: String,
    pub phase: Phase,
    /// The order that made this node, if Ballast made it.
    pub order: Option<OrderState>,
    /// Absent while the JVM does not answer.
    pub node: Option<Node>,
    /// The latest operations, by ID.
    pub operations: BTreeMap<String, Outcome>,
    /// What holds the node up, in a sentence for the resource's status.
    pub problem: Option<String>,
    /// Whether the data volume has too little room left for a flush.
    pub disk_full: bool,
    pub restore: Option<RestoreState>,
    /// Cassandra is stopped for manual work, or is to stop.
    pub parked: bool,
    pub usage: Usage,
    /// What is in [`NodeConfig::superuser_directory`]. Pods that have the same files say the same.
    pub superuser: Option<Role>,
    /// The [version](ISSUED_VERSION_KEY) of the issued certificates that Cassandra has loaded.
    pub issued: Option<String>,
    /// Why Cassandra does not use the key stores that the pod has now, as a clause.
    pub stores_problem: Option<String>,
    /// Why no metrics are served, as a clause.
    pub metrics_problem: Option<String>,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Of live SSTables.
    pub data: u64,
    pub free: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Phase {
    /// The volume holds no node, and the agent waits for an order.
    Empty,
    /// The volume holds a node or an order, and Cassandra is on its way into the ring.
    Starting,
    /// In the ring, with the client ports closed until [`Operation::Open`].
    Closed,
    /// In the ring and serving clients.
    Serving,
    /// Draining, drained or decommissioned.
    Stopping,
    /// Cassandra is stopped for a restore.
    Held,
    /// Cassandra is stopped for manual work.
    Parked,
    /// [`Operation::Decommission`] has run to its end.
    Left,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OrderState {
    pub id: String,
    /// Whether it is [`Order::Found`].
    pub founding: bool,
    pub seeds: Vec<IpAddr>,
    pub done: bool,
}

/// Where Stargate keeps its clients' tokens.
pub const TOKEN_KEYSPACE: &str = "data_endpoint_auth";
/// What the snitch says of a member before gossip has told it.
pub const UNKNOWN_DATACENTER: &str = "UNKNOWN_DC";
/// The key of `SimpleStrategy`'s one factor.
pub const SIMPLE_FACTOR: &str = "replication_factor";

/// The ring as one node sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Node {
    pub host_id: String,
    pub release_version: String,
    /// Cassandra's operation mode, such as `JOINING`, `NORMAL` or `DRAINED`.
    pub mode: String,
    /// Every member, this one included, by host ID.
    pub members: BTreeMap<String, Member>,
    /// Replication factors by keyspace and datacenter. `SimpleStrategy`'s is under [`SIMPLE_FACTOR`].
    pub keyspaces: BTreeMap<String, BTreeMap<String, u32>>,
    /// For each keyspace that has tables, the one that needs repair most often.
    pub grace: BTreeMap<String, Grace>,
}

impl Node {
    /// The keyspaces that have replicas in this datacenter and in another.
    pub fn shared_keyspaces<'a>(&'a self, datacenter: &'a str) -> impl Iterator<Item = &'a str> {
        let is_shared = move |factors: &BTreeMap<String, u32>| {
            factors.get(datacenter).is_some_and(|here| *here > 0 && factors.values().sum::<u32>() > *here)
        };
        self.keyspaces.iter().filter(move |(_, factors)| is_shared(factors)).map(|(name, _)| name.as_str())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Grace {
    pub table: String,
    /// Its `gc_grace_seconds`. 0 only if no table keeps its tombstones.
    pub seconds: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Member {
    pub address: String,
    /// [`UNKNOWN_DATACENTER`] until gossip has told.
    pub datacenter: String,
    pub up: bool,
    /// Owns its tokens: it is not joining, leaving or moving.
    pub normal: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub enum Outcome {
    Running,
    Done,
    Failed { reason: String },
}
