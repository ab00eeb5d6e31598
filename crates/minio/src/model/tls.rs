//! Which certificates a tenant has, and who signs them.

use ballast_control::{
    Settings,
    certificates::{Authority, ISSUER_ANNOTATION},
    pki::{Identity, Usage},
};
use ballast_core_api::Finding;
use ballast_minio_api::{CertRef, Tenant};

use super::{Model, SHARED_SERVICE, TENANT_LABEL, given, is_dns_label};

pub const CERTS_DIR: &str = "/tmp/certs";

#[derive(Clone, Debug)]
pub struct Tls {
    /// Who signs the automatic certificate, if there is one.
    pub issuer: Option<Issuer>,
    /// Whether the tenant's own CA may stand in for a signer that does not sign.
    pub falls_back: bool,
    pub external: Vec<ExternalSecret>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Issuer {
    /// Every pod trusts it through its service account's `ca.crt`.
    Cluster,
    /// A CA that Ballast makes for the tenant.
    Ballast,
}

/// A certificate that Ballast obtains.
#[derive(Clone, Debug)]
pub struct Certificate {
    pub secret: String,
    pub issuer: Issuer,
    pub identity: Identity,
    pub usage: Usage,
}

/// A Secret of the user's that holds a certificate.
#[derive(Clone, Debug)]
pub struct ExternalSecret {
    pub field: String,
    pub name: String,
    pub role: Role,
    pub certificate_key: &'static str,
    /// `None` for a CA.
    pub private_key: Option<&'static str>,
    /// Whether it may hold its issuer too, as `ca.crt`.
    pub has_issuer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Server,
    Authority,
    Client,
    KesClient,
    /// One that KES itself uses.
    Kes,
}

impl Tls {
    pub(super) fn resolve(tenant: &Tenant, settings: &Settings, findings: &mut Vec<Finding>) -> Self {
        let spec = &tenant.spec;
        let chosen =
            tenant.metadata.annotations.as_ref().and_then(|annotations| annotations.get(ISSUER_ANNOTATION));
        if chosen.is_some_and(|name| {
            ![Issuer::Ballast, Issuer::Cluster].map(Issuer::name).contains(&name.as_str())
        }) {
            let field = format!("metadata.annotations[{ISSUER_ANNOTATION}]");
            findings.push(Finding::warning(
                "NoEffect",
                field,
                "Its values are \"ballast\" and \"cluster\".",
                "Correct or remove it.",
            ));
        }
        let own = settings.confined() || chosen.is_some_and(|name| name == Issuer::Ballast.name());
        let issuer = if own { Issuer::Ballast } else { Issuer::Cluster };

        let mut external = Vec::new();
        for (field, role, references) in [
            ("externalCertSecret", Role::Server, &spec.external_cert_secret),
            ("externalCaCertSecret", Role::Authority, &spec.external_ca_cert_secret),
            ("externalClientCertSecrets", Role::Client, &spec.external_client_cert_secrets),
        ] {
            let secrets = references.iter().enumerate();
            external.extend(secrets.filter_map(|(index, secret)| {
                ExternalSecret::new(format!("spec.{field}[{index}]"), role, secret)
            }));
        }
        let for_kes = spec.external_client_cert_secret.as_ref();
        external.extend(for_kes.and_then(|secret| {
            ExternalSecret::new("spec.externalClientCertSecret".into(), Role::KesClient, secret)
        }));
        let issuer = spec.request_auto_cert.unwrap_or(true).then_some(issuer);
        Self { issuer, falls_back: issuer == Some(Issuer::Cluster) && chosen.is_none(), external }
    }

    pub fn enabled(&self) -> bool {
        self.issuer.is_some() || self.with_role(Role::Server).next().is_some()
    }

    /// Whether the servers mount a copy of the user's certificates.
    pub fn is_copied(&self) -> bool {
        self.external.iter().any(|secret| matches!(secret.role, Role::Server | Role::Authority))
    }

    pub fn scheme(&self) -> &'static str {
        if self.enabled() { "https" } else { "http" }
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &ExternalSecret> {
        self.external.iter().filter(move |secret| secret.role == role)
    }
}

impl Issuer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cluster => "cluster",
            Self::Ballast => "ballast",
        }
    }
}

impl ExternalSecret {
    /// One that Ballast fills, and that no field names.
    pub fn automatic(name: String) -> Self {
        Self {
            field: String::new(),
            name,
            role: Role::Server,
            certificate_key: "public.crt",
            private_key: Some("private.key"),
            has_issuer: false,
        }
    }

    pub(super) fn new(field: String, role: Role, reference: &CertRef) -> Option<Self> {
        let kind = reference.kind.as_deref().unwrap_or_default();
        let cert_manager = ["cert-manager.io/v1", "cert-manager.io/v1alpha2"].contains(&kind);
        let standard = cert_manager || kind == "kubernetes.io/tls";
        let (certificate_key, private_key) =
            if standard { ("tls.crt", "tls.key") } else { ("public.crt", "private.key") };
        let is_authority = role == Role::Authority;
        Some(Self {
            field,
            name: given(Some(&reference.name))?.into(),
            role,
            certificate_key: if is_authority && cert_manager { "ca.crt" } else { certificate_key },
            private_key: (!is_authority).then_some(private_key),
            has_issuer: cert_manager && !is_authority,
        })
    }
}

impl Model {
    pub fn certificates_volume(&self) -> String {
        self.certificate_secret()
    }

    pub fn certificate_secret(&self) -> String {
        format!("{}-tls", self.name)
    }

    pub fn authority_secret(&self) -> String {
        format!("{}-ballast-ca", self.name)
    }

    pub fn authority(&self) -> Authority<'_> {
        Authority {
            namespace: &self.namespace,
            secret: self.authority_secret(),
            labels: serde_json::json!({TENANT_LABEL: self.name}),
        }
    }

    pub fn ca_bundle(&self) -> String {
        format!("{}-ca-bundle", self.name)
    }

    pub fn certificates_copy(&self) -> String {
        format!("{}-ballast-certs", self.name)
    }

    /// The servers' and those for KES.
    pub fn all_certificates(&self, has_shared_service: bool) -> Vec<Certificate> {
        self.certificates(has_shared_service).into_iter().chain(self.kes_certificates()).collect()
    }

    /// The automatic certificates. The cluster's signer vouches only for the tenant's own names, or a tenant
    /// could pose as any Service, the API server included; other names get a certificate from Ballast's CA.
    pub fn certificates(&self, has_shared_service: bool) -> Vec<Certificate> {
        let Some(issuer) = self.tls.issuer else { return Vec::new() };
        let config = self.spec.cert_config.clone().unwrap_or_default();
        let all_pods = self.pod_host("*");
        let certificate = |secret, issuer, names| {
            let (common_name, organization) = match issuer {
                Issuer::Cluster => (format!("system:node:{all_pods}"), Some("system:nodes".into())),
                Issuer::Ballast => (
                    given(config.common_name.as_ref()).unwrap_or(&self.name).into(),
                    Some(config.organization_name.join(", ")).filter(|name| !name.is_empty()),
                ),
            };
            Certificate {
                secret,
                issuer,
                identity: Identity { common_name, organization, names },
                usage: Usage::Server,
            }
        };
        let mut certificates =
            vec![certificate(self.certificate_secret(), issuer, self.own_names(has_shared_service))];
        let other_names = self.other_names();
        if !other_names.is_empty() {
            certificates.push(certificate(
                format!("{}-ballast-tls", self.name),
                Issuer::Ballast,
                other_names,
            ));
        }
        certificates
    }

    /// Every spelling that a pod's search list resolves, for each Service and each server.
    fn own_names(&self, has_shared_service: bool) -> Vec<String> {
        let headless = self.headless_service();
        let shared = has_shared_service.then(|| SHARED_SERVICE.into());
        let hosts = shared.into_iter().chain([
            self.own_service(),
            self.console_service(),
            format!("*.{headless}"),
            headless,
        ]);
        let namespace = &self.namespace;
        let spellings = |host: String| {
            [self.full_name(&host), format!("{host}.{namespace}.svc"), format!("{host}.{namespace}"), host]
        };
        hosts
            .flat_map(spellings)
            .chain(self.bucket_services.iter().map(|bucket| self.full_name(bucket)))
            .collect()
    }

    fn other_names(&self) -> Vec<String> {
        // Which certificates there are must not depend on the buckets.
        let mut own = self.own_names(true);
        own.truncate(own.len() - self.bucket_services.len());
        let is_own = |name: &String| {
            let wildcard = name.split_once('.').map(|(_, domain)| format!("*.{domain}"));
            own.contains(name) || wildcard.is_some_and(|wildcard| own.contains(&wildcard))
        };
        let asked = self.spec.cert_config.iter().flat_map(|config| &config.dns_names);
        asked.map(|name| name.to_lowercase()).filter(|name| !name.is_empty() && !is_own(name)).collect()
    }
}

pub(super) fn check_subject(model: &Model, findings: &mut Vec<Finding>) {
    let config = model.spec.cert_config.clone().unwrap_or_default();
    let has_subject = given(config.common_name.as_ref()).is_some() || !config.organization_name.is_empty();
    let certificates = model.certificates(true);
    let mut warn =
        |cause: &str| findings.push(Finding::warning("NoEffect", "spec.certConfig", cause, "Remove it."));
    if certificates.is_empty() && (has_subject || !config.dns_names.is_empty()) {
        warn("It describes the automatic certificate, and requestAutoCert is false.");
    } else if has_subject && certificates.iter().all(|certificate| certificate.issuer == Issuer::Cluster) {
        warn("The cluster's signer dictates the subject, so commonName and organizationName have no effect.");
    }
    for name in certificates.iter().skip(1).flat_map(|certificate| &certificate.identity.names) {
        // The server refuses to start with an address in any certificate but its first.
        let is_address = name.parse::<std::net::IpAddr>().is_ok();
        if is_address || !name.strip_prefix("*.").unwrap_or(name).split('.').all(is_dns_label) {
            let (cause, fix) = (format!("{name:?} is not a DNS name."), "Correct or remove it.");
            findings.push(Finding::error("InvalidName", "spec.certConfig.dnsNames", cause, fix));
        }
    }
    for secret in &model.tls.external {
        if certificates.iter().any(|certificate| certificate.secret == secret.name)
            && secret.role == Role::Server
        {
            let cause = format!("The automatic certificate goes into Secret {} too.", secret.name);
            let fix = "Set requestAutoCert to false, or give your Secret another name.";
            findings.push(Finding::error("DuplicateName", &secret.field, cause, fix));
        }
    }
}
