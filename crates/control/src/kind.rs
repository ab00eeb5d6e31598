//! Kubernetes kinds, as plain constants.

use kube::{
    Api, Client, Resource,
    api::{ApiResource, GroupVersionKind},
    core::DynamicResourceScope,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
}

pub const CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
pub const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap", "configmaps");
pub const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment", "deployments");
pub const DISRUPTION_BUDGET: Kind = Kind::new("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
pub const ENDPOINT_SLICE: Kind = Kind::new("discovery.k8s.io/v1", "EndpointSlice", "endpointslices");
pub const EVENT: Kind = Kind::new("v1", "Event", "events");
pub const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "Lease", "leases");
pub const NAMESPACE: Kind = Kind::new("v1", "Namespace", "namespaces").cluster_scoped();
pub const NETWORK_POLICY: Kind = Kind::new("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies");
pub const NODE: Kind = Kind::new("v1", "Node", "nodes").cluster_scoped();
pub const POD: Kind = Kind::new("v1", "Pod", "pods");
pub const SECRET: Kind = Kind::new("v1", "Secret", "secrets");
pub const SERVICE: Kind = Kind::new("v1", "Service", "services");
pub const SERVICE_ACCOUNT: Kind = Kind::new("v1", "ServiceAccount", "serviceaccounts");
pub const STATEFUL_SET: Kind = Kind::new("apps/v1", "StatefulSet", "statefulsets");
pub const STORAGE_CLASS: Kind =
    Kind::new("storage.k8s.io/v1", "StorageClass", "storageclasses").cluster_scoped();
pub const VOLUME: Kind = Kind::new("v1", "PersistentVolume", "persistentvolumes").cluster_scoped();

impl Kind {
    pub const fn new(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self { api_version, name, plural, namespaced: true }
    }

    /// Objects of such a kind have the empty namespace, and are out of reach when the operator is confined.
    pub const fn cluster_scoped(self) -> Self {
        Self { namespaced: false, ..self }
    }

    pub fn group(&self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn version(&self) -> &'static str {
        self.api_version.split_once('/').map_or(self.api_version, |(_, version)| version)
    }

    /// An untyped client for this kind in one namespace, or in all if it is empty.
    pub fn api<K>(&self, client: Client, namespace: &str) -> Api<K>
    where
        K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        let gvk = GroupVersionKind::gvk(self.group(), self.version(), self.name);
        let resource = ApiResource::from_gvk_with_plural(&gvk, self.plural);
        match namespace {
            "" => Api::all_with(client, &resource),
            _ => Api::namespaced_with(client, namespace, &resource),
        }
    }

    /// The API path of this kind's objects in one namespace, or in all if it is empty.
    pub fn path(&self, namespace: &str) -> String {
        let root = if self.group().is_empty() { "api" } else { "apis" };
        match namespace {
            "" => format!("/{root}/{}/{}", self.api_version, self.plural),
            _ => format!("/{root}/{}/namespaces/{namespace}/{}", self.api_version, self.plural),
        }
    }
}
