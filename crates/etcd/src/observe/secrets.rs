//! Reads the Secrets that a cluster names, and says what is wrong with them before a pod has to.

use std::collections::BTreeMap;

use anyhow::Result;
use ballast_control::{
    Reader, kind,
    pki::{self, Pair},
    secret::Secret,
};
use ballast_core_api::Finding;
use jiff::Timestamp;

use crate::{
    client::{Access, Keys, ROOT},
    model::{Auth, Model, SecretRef},
    objects::certificates::{Credentials, PAIR},
};

#[derive(Default)]
pub struct Secrets {
    pub keys: Keys,
    pub access: Access,
    /// What the Secrets hold. It is whole only if there are no faults.
    pub wanted: Credentials,
    /// What is in force.
    pub copy: Option<Credentials>,
    /// By name, with those of the cluster's own CAs.
    pub live: BTreeMap<String, Secret>,
    pub peer_certificate: Option<pki::Details>,
    /// With any of these, a pod might not start again, so none is stopped.
    pub faults: Vec<Finding>,
}

struct Shelf<'a> {
    live: &'a BTreeMap<String, Secret>,
    faults: Vec<Finding>,
}

pub async fn read(model: &Model, reader: &Reader) -> Result<Secrets> {
    let mut names: Vec<_> = model.tls.secrets().map(|secret| secret.name.clone()).collect();
    names.extend(model.tls.is_used().then(|| model.certificates_copy()));
    names.extend(
        model
            .certificate_requests()
            .into_iter()
            .filter(|_| model.upkeep.issues)
            .map(|request| request.authority.secret),
    );
    if let Auth::Password(source) = &model.auth {
        names.push(source.name.clone());
    }
    let mut live = BTreeMap::new();
    for name in names {
        live.extend(reader.get(kind::SECRET, &model.namespace, &name).await?.map(|secret| (name, secret)));
    }
    Secrets::of(model, live)
}

impl Secrets {
    pub fn of(model: &Model, live: BTreeMap<String, Secret>) -> Result<Self> {
        let mut shelf = Shelf { live: &live, faults: Vec::new() };
        let (mut wanted, mut peer_certificate) = (Credentials::default(), None);
        if let Some(server) = &model.tls.server {
            wanted.server.pairs.extend(shelf.certificate(server).map(|(pair, _)| (PAIR.into(), pair)));
            let own = shelf.secret(server).and_then(|secret| secret.text("ca.crt"));
            let issuer = model.tls.server_issuer.as_ref().and_then(|issuer| shelf.secret(issuer));
            let others = ["ca.crt", "tls.crt"].into_iter().filter_map(|key| issuer?.text(key));
            own.into_iter().chain(others).for_each(|pem| wanted.server.trust(&pem));
        }
        if let Some(clients) = &model.tls.clients {
            wanted.clients.trust(&shelf.authority(&clients.issuer));
            if let Some((pair, details)) = shelf.certificate(&clients.certificate) {
                if model.auth == Auth::Certificate && details.common_name.as_deref() != Some(ROOT) {
                    let cause = "has a certificate for another user than `root`, so authentication would lock everyone out";
                    shelf.refuse(&clients.certificate, cause, "Issue it with the common name `root`.");
                }
                wanted.clients.pairs.insert(PAIR.into(), pair);
            }
        }
        if let Some(peers) = &model.tls.peers {
            wanted.peers.trust(&shelf.authority(&peers.issuer));
            if let Some((pair, details)) = shelf.certificate(&peers.certificate) {
                wanted.peers.pairs.insert(PAIR.into(), pair);
                peer_certificate = Some(details);
            }
        }
        if let Auth::Password(source) = &model.auth {
            wanted.password = shelf.entry(source, "password");
        }
        let (faults, copy) = (shelf.faults, live.get(&model.certificates_copy()).map(Credentials::read));
        let keys = keys(&wanted, copy.as_ref().unwrap_or(&wanted));
        Ok(Self { access: keys.access()?, keys, wanted, copy, live, peer_certificate, faults })
    }
}

fn keys(wanted: &Credentials, in_force: &Credentials) -> Keys {
    let servers = [&wanted.server, &in_force.server];
    let leaves: Vec<_> =
        servers.iter().filter_map(|server| Some(server.pairs.get(PAIR)?.certificate.as_str())).collect();
    let others =
        servers.iter().flat_map(|server| &server.authorities).chain([&in_force.previous]).map(String::as_str);
    Keys {
        trusted: (!leaves.is_empty()).then(|| others.chain(leaves).collect::<Vec<_>>().join("\n")),
        identity: in_force.clients.pairs.get(PAIR).map(|pair| (pair.certificate.clone(), pair.key.clone())),
        password: wanted.password.clone().or(in_force.password.clone()),
    }
}

impl<'a> Shelf<'a> {
    fn secret(&mut self, source: &SecretRef) -> Option<&'a Secret> {
        let secret = self.live.get(&source.name);
        if secret.is_none() {
            let cause = format!("Secret {} does not exist.", source.name);
            self.note(Finding::error(
                "SecretMissing",
                source.field,
                cause,
                if source.issuer.is_some() {
                    "`kubectl describe certificates` says why cert-manager has not made it."
                } else {
                    "Create it, or correct the name."
                },
            ));
        }
        secret
    }

    fn entry(&mut self, source: &SecretRef, key: &str) -> Option<String> {
        let text = self.secret(source)?.text(key).filter(|text| !text.is_empty());
        if text.is_none() {
            let cause = format!("Secret {} has no key {key}.", source.name);
            self.note(Finding::error("KeyMissing", source.field, cause, "Add it."));
        }
        text
    }

    fn authority(&mut self, source: &SecretRef) -> String {
        let pem = self.entry(source, "ca.crt").unwrap_or_default();
        if pki::split(&pem).next().is_none() {
            self.refuse(source, "has a `ca.crt` with no certificate in PEM format", "Replace it.");
        }
        pem
    }

    fn certificate(&mut self, source: &SecretRef) -> Option<(Pair, pki::Details)> {
        let pair = Pair { certificate: self.entry(source, "tls.crt")?, key: self.entry(source, "tls.key")? };
        let unreadable = |error| format!("has a `tls.crt` that cannot be read: {error}");
        let details = pki::details(&pair.certificate)
            .map_err(|error| self.refuse(source, &unreadable(error), "Replace it."))
            .ok()?;
        if details.not_after < Timestamp::now() {
            let cause =
                format!("The certificate in Secret {} expired at {}.", source.name, details.not_after);
            self.note(Finding::error("CertificateExpired", source.field, cause, "Renew it."));
        }
        if pair.is_mismatched() {
            self.refuse(source, "has a `tls.key` that is another certificate's", "Replace both together.");
        }
        Some((pair, details))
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
