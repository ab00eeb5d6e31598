//! The certificate that Ballast issues for a datacenter's nodes, under an authority that the cluster shares.
//!
//! A new authority is trusted before it signs, and the old one is dropped last.

use std::collections::BTreeSet;

use anyhow::Result;
use ballast_agent::cassandra::protocol::ISSUED_VERSION_KEY;
use ballast_control::{
    Writer,
    certificates::{AUTHORITY, Authority},
    merge::overlay,
    pki::{self, Identity, Pair, Usage, YEAR},
    secret::{self, Secret},
};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{
    model::{Model, series},
    objects,
};
use crate::names::{CLUSTER_LABEL, Names};

/// Other datacenters are not asked what they trust, so each step leaves them time.
const BEFORE_SIGNING: SignedDuration = SignedDuration::from_mins(15);
const BEFORE_DROPPING: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Clone, Debug, Default)]
pub(crate) struct Issued {
    /// The certificates in the authority's Secret, of which the first signs.
    pub authorities: Option<String>,
    pub mounted: Option<Secret>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    CreateAuthority,
    Trust,
    Sign,
    DropOthers,
}

pub(crate) fn authority<'a>(namespace: &'a str, names: &Names) -> Authority<'a> {
    Authority {
        namespace,
        secret: names.authority_secret(),
        labels: json!({CLUSTER_LABEL: names.cluster_label}),
    }
}

fn host_names(model: &Model) -> Vec<String> {
    let (names, namespace, domain) = (&model.names, &model.namespace, &model.settings.cluster_domain);
    let services = [
        names.of_datacenter("service"),
        names.contact_points_service(),
        format!("*.{}", names.all_pods_service()),
    ];
    let ends = [
        String::new(),
        format!(".{namespace}"),
        format!(".{namespace}.svc"),
        format!(".{namespace}.svc.{domain}"),
    ];
    services.iter().flat_map(|service| ends.iter().map(move |end| format!("{service}{end}"))).collect()
}

pub(super) fn identity(model: &Model) -> Identity {
    Identity { common_name: model.node.datacenter.clone(), organization: None, names: host_names(model) }
}

impl Issued {
    /// When the pods' Secret last changed.
    pub fn version(&self) -> Option<String> {
        self.mounted.as_ref()?.text(ISSUED_VERSION_KEY)
    }

    fn part(&self, key: &str) -> Option<String> {
        self.mounted.as_ref()?.text(key)
    }

    /// The next step and when it is due. `loaded` if every node has the pods' Secret as it is.
    pub fn next(
        &self,
        model: &Model,
        loaded: bool,
        alone: bool,
        now: Timestamp,
    ) -> Option<(Step, Timestamp)> {
        let Some(authorities) = &self.authorities else { return Some((Step::CreateAuthority, now)) };
        let wanted: Vec<_> = pki::split(authorities).collect();
        let certificate = self.part("tls.crt").unwrap_or_default();
        let Some(details) = pki::details(&certificate).ok().filter(|details| now < details.not_after) else {
            return Some((Step::Sign, now));
        };
        let trusted: BTreeSet<_> = pki::split(&self.part(AUTHORITY).unwrap_or_default()).collect();
        let changed = self.version().and_then(|time| time.parse().ok()).unwrap_or(now);
        let after = |wait| if alone { now } else { changed + wait };
        let renewal = if details.is_current(&host_names(model), now) { details.renew_at() } else { now };
        if !wanted.iter().all(|authority| trusted.contains(authority)) {
            Some((Step::Trust, now))
        } else if !pki::vouches(wanted.first()?, &certificate) {
            loaded.then(|| (Step::Sign, after(BEFORE_SIGNING)))
        } else if loaded && trusted.len() > wanted.len() && after(BEFORE_DROPPING) <= renewal {
            Some((Step::DropOthers, after(BEFORE_DROPPING)))
        } else {
            Some((Step::Sign, renewal))
        }
    }

    pub async fn take(&self, step: Step, model: &Model, writer: &Writer) -> Result<()> {
        let authority = authority(&model.namespace, &model.names);
        if step == Step::CreateAuthority {
            return authority.create(writer).await;
        }
        let signer = authority.read(writer).await?;
        let others = self.part(AUTHORITY).filter(|_| step != Step::DropOthers).unwrap_or_default();
        let trusted: BTreeSet<_> = pki::split(&signer.certificate).chain(pki::split(&others)).collect();
        let Pair { certificate, key } = match self.part("tls.crt").zip(self.part("tls.key")) {
            Some((certificate, key)) if step != Step::Sign => Pair { certificate, key },
            _ => {
                // 3.11 would need a restart for each renewal.
                let years = if series(&model.version) == "3.11" { 10 } else { 1 };
                pki::issue(&signer, &identity(model), Usage::Both, years * YEAR)?
            }
        };
        let entries = [
            (AUTHORITY, trusted.into_iter().collect()),
            ("tls.crt", certificate),
            ("tls.key", key),
            (ISSUED_VERSION_KEY, Timestamp::now().to_string()),
        ];
        let mut secret = secret::object(&model.namespace, &model.names.issued_secret(), &entries);
        overlay(&mut secret.body["metadata"], &objects::metadata(model, &model.names.selector()));
        writer.apply(&secret).await
    }
}
