//! Reads the Secrets that a cluster names, and says what is wrong with them before a pod has to.

use anyhow::Result;
use ballast_control::{Reader, kind, pki, secret::Secret};
use ballast_core_api::Finding;
use jiff::Timestamp;

use crate::{
    client::{Access, Keys, ROOT},
    model::{Auth, Model, SecretRef},
};

#[derive(Default)]
pub struct Secrets {
    pub keys: Keys,
    pub access: Access,
    pub peer_certificate: Option<pki::Details>,
    /// With any of these, a pod might not start again, so none is stopped.
    pub faults: Vec<Finding>,
}

struct Shelf<'a> {
    reader: &'a Reader,
    namespace: &'a str,
    faults: Vec<Finding>,
}

struct Certificate {
    pem: String,
    key: String,
    details: pki::Details,
}

pub async fn read(model: &Model, reader: &Reader) -> Result<Secrets> {
    let mut shelf = Shelf { reader, namespace: &model.namespace, faults: Vec::new() };
    let mut secrets = Secrets::default();
    if let Some(server) = &model.tls.server
        && let Some(certificate) = shelf.certificate(server).await?
    {
        let mut trusted = vec![certificate.pem];
        for source in [Some(server), model.tls.server_issuer.as_ref()].into_iter().flatten() {
            let secret = shelf.secret(source).await?;
            trusted.extend(["ca.crt", "tls.crt"].iter().filter_map(|key| secret.as_ref()?.text(key)));
        }
        secrets.keys.trusted = Some(trusted.join("\n"));
    }
    if let Some(clients) = &model.tls.clients {
        shelf.entry(&clients.issuer, "ca.crt").await?;
        if let Some(Certificate { pem, key, details }) = shelf.certificate(&clients.certificate).await? {
            if model.auth == Auth::Certificate && details.common_name.as_deref() != Some(ROOT) {
                let cause = "has a certificate for another user than `root`, so authentication would lock everyone out";
                shelf.refuse(&clients.certificate, cause, "Issue it with the common name `root`.");
            }
            secrets.keys.identity = Some((pem, key));
        }
    }
    if let Some(peers) = &model.tls.peers {
        shelf.entry(&peers.issuer, "ca.crt").await?;
        secrets.peer_certificate = shelf.certificate(&peers.certificate).await?.map(|found| found.details);
    }
    if let Auth::Password(source) = &model.auth {
        secrets.keys.password = shelf.entry(source, "password").await?;
    }
    (secrets.access, secrets.faults) = (secrets.keys.access()?, shelf.faults);
    Ok(secrets)
}

impl Shelf<'_> {
    async fn secret(&mut self, source: &SecretRef) -> Result<Option<Secret>> {
        let secret = self.reader.get(kind::SECRET, self.namespace, &source.name).await?;
        if secret.is_none() {
            let cause = format!("Secret {} does not exist.", source.name);
            self.note(Finding::error(
                "SecretMissing",
                source.field,
                cause,
                "Create it, or correct the name.",
            ));
        }
        Ok(secret)
    }

    async fn entry(&mut self, source: &SecretRef, key: &str) -> Result<Option<String>> {
        let Some(secret) = self.secret(source).await? else { return Ok(None) };
        let text = secret.text(key).filter(|text| !text.is_empty());
        if text.is_none() {
            let cause = format!("Secret {} has no key {key}.", source.name);
            self.note(Finding::error("KeyMissing", source.field, cause, "Add it."));
        }
        Ok(text)
    }

    async fn certificate(&mut self, source: &SecretRef) -> Result<Option<Certificate>> {
        let Some((pem, key)) = self.entry(source, "tls.crt").await?.zip(self.entry(source, "tls.key").await?)
        else {
            return Ok(None);
        };
        match pki::details(&pem) {
            Ok(details) => {
                if details.not_after < Timestamp::now() {
                    let cause = format!(
                        "The certificate in Secret {} expired at {}.",
                        source.name, details.not_after
                    );
                    self.note(Finding::error("CertificateExpired", source.field, cause, "Renew it."));
                }
                Ok(Some(Certificate { pem, key, details }))
            }
            Err(error) => {
                self.refuse(source, &format!("has a `tls.crt` that cannot be read: {error}"), "Replace it.");
                Ok(None)
            }
        }
    }

    fn refuse(&mut self, source: &SecretRef, cause: &str, fix: &str) {
        self.note(Finding::error(
            "InvalidCertificate",
            source.field,
            format!("Secret {} {cause}.", source.name),
            fix,
        ));
    }

    fn note(&mut self, fault: Finding) {
        if !self.faults.iter().any(|other| other.field == fault.field) {
            self.faults.push(fault);
        }
    }
}
