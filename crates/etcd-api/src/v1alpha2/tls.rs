//! Where a cluster's certificates come from.

use ballast_core_api::{LocalRef, rule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Encryption for each of etcd's two listeners.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tls {
    /// TLS between clients and members.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<ClientTls>,
    /// Mutual TLS between members.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<PeerTls>,
}

/// TLS between clients and members.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = rule(
    "has(self.serverSecretRef) != has(self.certManager)",
    "Set either serverSecretRef or certManager."
))]
#[schemars(transform = rule(
    "!has(self.certManager) || !has(self.operatorClientSecretRef)",
    "With certManager, set certManager.operatorClientIssuerRef instead of operatorClientSecretRef."
))]
#[serde(rename_all = "camelCase")]
pub struct ClientTls {
    /// A Secret with the members' `tls.crt`, `tls.key` and `ca.crt`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_secret_ref: Option<LocalRef>,
    /// A Secret with the operator's certificate. Clients must then present one too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator_client_secret_ref: Option<LocalRef>,
    /// Has cert-manager issue the certificates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cert_manager: Option<ClientCertManager>,
}

/// The issuers for the client listener.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientCertManager {
    /// Signs the members' certificate.
    pub server_issuer_ref: IssuerRef,
    /// Signs the operator's certificate. Clients must then present one too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator_client_issuer_ref: Option<IssuerRef>,
}

/// Mutual TLS between members.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = rule(
    "has(self.secretRef) != has(self.certManager)",
    "Set either secretRef or certManager."
))]
#[serde(rename_all = "camelCase")]
pub struct PeerTls {
    /// A Secret with the members' `tls.crt`, `tls.key` and `ca.crt`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<LocalRef>,
    /// Has cert-manager issue the certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cert_manager: Option<PeerCertManager>,
}

/// The issuer for the peer listener.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PeerCertManager {
    /// Signs the members' certificate.
    pub issuer_ref: IssuerRef,
}

/// An issuer of cert-manager.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IssuerRef {
    /// Its name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// Whether it belongs to the namespace or to the whole Kubernetes cluster.
    #[serde(default)]
    pub kind: IssuerKind,
}

/// The two kinds of issuer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum IssuerKind {
    #[default]
    Issuer,
    ClusterIssuer,
}
