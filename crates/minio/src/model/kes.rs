//! MinIO's key server, and the certificates between it and the servers.

use ballast_control::pki::{Identity, Usage};
use ballast_core_api::Finding;
use ballast_minio_api::{self as api, TenantSpec};

use super::{CERTS_DIR, Certificate, ExternalSecret, Issuer, Model, Role, given};

pub const DEFAULT_KES_IMAGE: &str = "quay.io/minio/kes:2025-03-12T09-35-18Z";
pub const KES_PORT: u16 = 7373;
/// Below the servers' certificates.
pub const KES_AUTHORITY_FILE: &str = "CAs/kes.crt";

#[derive(Clone, Debug)]
pub struct Kes {
    pub spec: api::Kes,
    /// The user's own: the one that it serves with, and the one that it shows its key store.
    pub serving: Option<ExternalSecret>,
    pub client: Option<ExternalSecret>,
}

impl Kes {
    pub(super) fn resolve(tenant: &TenantSpec, findings: &mut Vec<Finding>) -> Option<Self> {
        let spec = tenant.kes.clone()?;
        let mut refuse = |code, field: &str, cause: &str, fix: &str| {
            findings.push(Finding::error(code, format!("spec.{field}"), cause, fix));
        };
        if spec.kes_secret.get().is_none() {
            refuse(
                "Required",
                "kes.kesSecret.name",
                "It is empty.",
                "Name a Secret with the key server-config.yaml.",
            );
        }
        if spec.replicas.is_some_and(|replicas| replicas < 0) {
            refuse("InvalidCount", "kes.replicas", "It is negative.", "Use 2.");
        }
        if given(spec.gcp_credential_secret_name.as_ref()).is_some()
            != given(spec.gcp_workload_identity_pool.as_ref()).is_some()
        {
            refuse(
                "Required",
                "kes",
                "gcpCredentialSecretName and gcpWorkloadIdentityPool only work together.",
                "Set both, or neither.",
            );
        }
        if tenant.pools.iter().any(|pool| pool.name == "kes") {
            refuse(
                "DuplicateName",
                "pools",
                "Pool kes would have the name of KES's StatefulSet.",
                "Rename it.",
            );
        }
        let secret = |field: &str, reference: &Option<api::CertRef>| {
            ExternalSecret::new(format!("spec.kes.{field}"), Role::Kes, reference.as_ref()?)
        };
        Some(Self {
            serving: secret("externalCertSecret", &spec.external_cert_secret),
            client: secret("clientCertSecret", &spec.client_cert_secret),
            spec,
        })
    }
}

impl Model {
    pub fn kes_set(&self) -> String {
        format!("{}-kes", self.name)
    }

    pub fn kes_service(&self) -> String {
        format!("{}-kes-hl-svc", self.name)
    }

    pub fn kes_server_pair(&self) -> Option<ExternalSecret> {
        let automatic = || ExternalSecret::automatic(format!("{}-kes-tls", self.name));
        Some(self.kes.as_ref()?.serving.clone().unwrap_or_else(automatic))
    }

    /// The one by which KES knows the servers.
    pub fn kes_client_pair(&self) -> Option<ExternalSecret> {
        let automatic =
            self.kes.as_ref().map(|_| ExternalSecret::automatic(format!("{}-client-tls", self.name)));
        self.tls.with_role(Role::KesClient).next().cloned().or(automatic)
    }

    /// Those of the two that Ballast issues.
    pub(super) fn kes_certificates(&self) -> impl Iterator<Item = Certificate> {
        let service = self.full_name(&self.kes_service());
        let pairs = [
            (self.kes_server_pair(), vec![format!("*.{service}"), service], Usage::Server),
            (self.kes_client_pair(), Vec::new(), Usage::Client),
        ];
        pairs.into_iter().filter_map(|(pair, names, usage)| {
            let secret = pair.filter(|pair| pair.field.is_empty())?.name;
            let identity = Identity { common_name: self.name.clone(), organization: None, names };
            Some(Certificate { secret, issuer: Issuer::Ballast, identity, usage })
        })
    }

    /// What sends the servers to KES.
    pub fn kes_variables(&self) -> Vec<(String, String)> {
        let Some(kes) = &self.kes else { return Vec::new() };
        let file = |name: &str| format!("{CERTS_DIR}/{name}");
        let variables = [
            ("ENDPOINT", format!("https://{}:{KES_PORT}", self.full_name(&self.kes_service()))),
            ("CERT_FILE", file("client.crt")),
            ("KEY_FILE", file("client.key")),
            ("CAPATH", file(KES_AUTHORITY_FILE)),
            ("CA_PATH", file(KES_AUTHORITY_FILE)),
            ("KEY_NAME", given(kes.spec.key_name.as_ref()).unwrap_or("my-minio-key").into()),
        ];
        variables.map(|(name, value)| (format!("MINIO_KMS_KES_{name}"), value)).into()
    }
}
