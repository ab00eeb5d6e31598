//! What both APIs mean, in one vocabulary.

pub mod certificates;
mod checks;
mod edit;
mod upkeep;
pub mod v1alpha1;
pub mod v1alpha2;
mod version;

use std::collections::BTreeMap;

use ballast_control::{Settings, digest, quantity};
use ballast_core_api::Metadata;
use ballast_etcd_api::v1alpha2::{EtcdClusterSpec, IssuerRef, Location};
use serde_json::{Value, json};

pub use edit::{FEWEST_TO_ROLL_EPHEMERAL, review_edit, too_small_to_roll};
pub use upkeep::Upkeep;
pub use version::Version;

pub const CLIENT_PORT: u16 = 2379;
pub const PEER_PORT: u16 = 2380;
pub const IMAGE_REPOSITORY: &str = "quay.io/coreos/etcd";
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
pub const MANAGER_LABEL: (&str, &str) = ("app.kubernetes.io/managed-by", "etcd-operator");
pub const CLUSTER_LABEL: &str = "etcd-operator.cozystack.io/cluster";

#[derive(Clone, Debug)]
pub struct Model {
    pub api: Api,
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub size: usize,
    pub image: String,
    /// The path or name of etcd's binary in the image.
    pub program: String,
    /// The user's flags and the API's implicit ones, with their dashes.
    pub flags: Vec<String>,
    pub storage: Storage,
    pub tls: Tls,
    pub auth: Auth,
    /// The snapshot that a new cluster starts from.
    pub restore: Option<Location>,
    pub pod_overlay: Value,
    pub headless_service: Service,
    pub client_service: Service,
    pub budget: Budget,
    pub upkeep: Upkeep,
    /// For every object.
    pub metadata: Metadata,
    pub settings: Settings,
}

#[derive(Clone, Debug)]
pub enum Api {
    /// One StatefulSet.
    V1alpha1,
    /// An EtcdMember, a pod and a claim for each member. Members and status repeat parts of the spec.
    V1alpha2(Box<EtcdClusterSpec>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Storage {
    /// The source of an emptyDir.
    Ephemeral(Value),
    /// A claim's `metadata` and `spec`. Its name is that of the volume, and the prefix of each claim's.
    Claim(Value),
}

/// A Secret, and the field that names it.
#[derive(Clone, Debug, PartialEq)]
pub struct SecretRef {
    pub name: String,
    pub field: &'static str,
    /// If cert-manager is to fill it.
    pub issuer: Option<IssuerRef>,
}

#[derive(Clone, Debug, Default)]
pub struct Tls {
    pub server: Option<SecretRef>,
    /// An issuer of `server`, besides the one in its own `ca.crt`.
    pub server_issuer: Option<SecretRef>,
    pub clients: Option<MutualTls>,
    pub peers: Option<MutualTls>,
}

#[derive(Clone, Debug)]
pub struct MutualTls {
    /// The operator's, towards members, or the members', towards each other.
    pub certificate: SecretRef,
    pub issuer: SecretRef,
}

/// How `root` is known.
#[derive(Clone, Debug, PartialEq)]
pub enum Auth {
    Off,
    Certificate,
    Password(SecretRef),
}

#[derive(Clone, Debug)]
pub struct Service {
    pub name: String,
    pub overlay: Value,
}

#[derive(Clone, Debug, Default)]
pub struct Budget {
    pub metadata: Metadata,
    /// `minAvailable` or `maxUnavailable`. With neither, the budget protects the quorum.
    pub limit: Option<(&'static str, Value)>,
}

pub fn quorum(voters: usize) -> usize {
    voters / 2 + 1
}

impl Model {
    pub fn uses_stateful_set(&self) -> bool {
        matches!(self.api, Api::V1alpha1)
    }

    /// Whichever of the two belongs to this model's API.
    pub fn per_api<T>(&self, v1alpha1: T, v1alpha2: T) -> T {
        if self.uses_stateful_set() { v1alpha1 } else { v1alpha2 }
    }

    pub fn version(&self) -> Option<Version> {
        Version::of_image(&self.image)
    }

    pub fn version_field(&self) -> &'static str {
        self.per_api("spec.podTemplate.spec.containers[etcd].image", "spec.version")
    }

    /// The labels of everything that belongs to the cluster.
    pub fn labels(&self) -> BTreeMap<&str, &str> {
        let common = [("app.kubernetes.io/name", "etcd"), (INSTANCE_LABEL, &self.name), MANAGER_LABEL];
        common.into_iter().chain(self.per_api(None, Some((CLUSTER_LABEL, self.name.as_str())))).collect()
    }

    pub fn selector(&self) -> BTreeMap<&str, &str> {
        self.per_api(self.labels(), [(CLUSTER_LABEL, self.name.as_str())].into())
    }

    /// The name of the member with a given ordinal (v1alpha1) or serial number (v1alpha2).
    pub fn member_name(&self, number: usize) -> String {
        let suffix = self.per_api(number.to_string(), digest(&json!([self.uid, number]))[..5].into());
        format!("{}-{suffix}", self.name)
    }

    pub fn host(&self, member: &str) -> String {
        format!("{member}.{}.{}.svc", self.headless_service.name, self.namespace)
    }

    /// v1alpha1's members sign their own certificates when they are given none.
    pub fn peer_scheme(&self) -> &'static str {
        if self.uses_stateful_set() || self.tls.peers.is_some() { "https" } else { "http" }
    }

    pub fn client_scheme(&self) -> &'static str {
        if self.tls.server.is_some() { "https" } else { "http" }
    }

    pub fn peer_url(&self, member: &str) -> String {
        format!("{}://{}:{PEER_PORT}", self.peer_scheme(), self.host(member))
    }

    pub fn claim_name(&self, member: &str) -> String {
        format!("{}-{member}", self.storage.volume_name())
    }

    /// It sets this cluster's ID apart from a namesake's, so that neither accepts the other's volumes.
    pub fn new_token(&self) -> String {
        format!("{}-{}-{}", self.namespace, self.name, self.uid)
    }
}

impl Storage {
    pub fn claim(&self) -> Option<&Value> {
        match self {
            Self::Claim(claim) => Some(claim),
            Self::Ephemeral(_) => None,
        }
    }

    pub fn volume_name(&self) -> &str {
        self.claim().and_then(|claim| claim["metadata"]["name"].as_str()).unwrap_or("data")
    }

    /// As the user wrote it. Null for an emptyDir without a limit.
    pub fn size(&self) -> &Value {
        match self {
            Self::Ephemeral(source) => &source["sizeLimit"],
            Self::Claim(claim) => &claim["spec"]["resources"]["requests"]["storage"],
        }
    }

    pub fn bytes(&self) -> Option<u64> {
        quantity::bytes_of(self.size())
    }
}

impl Tls {
    pub fn is_used(&self) -> bool {
        self.secrets().next().is_some()
    }

    pub fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        let mutual = [&self.clients, &self.peers]
            .into_iter()
            .flatten()
            .flat_map(|tls| [&tls.certificate, &tls.issuer]);
        self.server.iter().chain(&self.server_issuer).chain(mutual)
    }
}

impl SecretRef {
    /// An empty name means none.
    fn new(name: Option<&str>, field: &'static str) -> Option<Self> {
        name.filter(|name| !name.is_empty()).map(|name| Self { name: name.into(), field, issuer: None })
    }
}
