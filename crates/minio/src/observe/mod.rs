//! What Kubernetes and the servers show of a tenant.

pub mod monitoring;
mod servers;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use ballast_control::live::{Bare, Claim, Meta, Pod, StatefulSet};
use ballast_control::secret::Secret;
use ballast_control::{ObjectRef, Reader, budget, kind};
use ballast_core_api::Finding;
use serde::Deserialize;
use serde_json::Value;

pub use monitoring::PROBE;
pub use servers::{Account, Servers, User, until_quorum};

use crate::client::Client;
use crate::model::environment::{Document, Documents, Snapshot};
use crate::model::{Issuer, Model, SHARED_SERVICE, TENANT_LABEL};
use crate::objects::{self, ROLE_LABEL, kes::KES_LABEL, pod::snapshot_of};
use crate::{Subject, TENANT, signing};

#[derive(Default)]
pub struct Observed {
    /// Without those of a deleted namesake, which are on their way out.
    pub sets: Vec<StatefulSet>,
    /// The pods of those sets.
    pub pods: Vec<Pod>,
    pub claims: Vec<Claim>,
    pub image_checks: Vec<Pod>,
    /// The UIDs of the pods that a request is to restart.
    pub requested: Vec<String>,
    pub kes_set: Option<StatefulSet>,
    pub kes_pods: Vec<Pod>,
    /// Those that the tenant controls.
    pub services: Vec<Bare>,
    pub foreign_budgets: budget::Foreign,
    pub monitoring: monitoring::Monitoring,
    pub shared_service: Option<Meta>,
    pub reservation: Option<Reservation>,
    /// Those with certificates or users, by name. A missing one is not here.
    pub secrets: BTreeMap<String, Secret>,
    pub signing_request: Option<signing::Request>,
    /// What the environment's sources say now. `None` only in tests.
    pub wanted: Option<Result<Snapshot, Finding>>,
    /// The snapshots that the record, a set or a pod names.
    pub snapshots: BTreeMap<String, Snapshot>,
    /// The Secrets, ConfigMaps and disruption budgets that Ballast made for the tenant.
    pub made: Vec<ObjectRef>,
    pub servers: Servers,
}

/// Which tenant Service `minio` is for.
pub struct Reservation {
    pub reference: ObjectRef,
    pub tenant: String,
    /// Whether that tenant is gone, and all its claims too.
    pub lapsed: bool,
}

#[derive(Deserialize)]
struct ConfigMap {
    metadata: Meta,
    #[serde(default)]
    data: BTreeMap<String, String>,
}

impl Observed {
    pub fn is_inherited(&self) -> bool {
        self.sets.iter().any(|set| !set.metadata.made_by_ballast())
    }

    pub fn set(&self, name: &str) -> Option<&StatefulSet> {
        self.sets.iter().find(|set| set.metadata.name == name)
    }

    pub fn pod(&self, name: &str) -> Option<&Pod> {
        self.pods.iter().find(|pod| pod.name() == name)
    }

    pub fn text(&self, secret: &str, key: &str) -> Option<String> {
        self.secrets.get(secret)?.text(key)
    }

    pub fn is_outdated(&self, pod: &Pod) -> bool {
        self.requested.contains(&pod.metadata.uid) || self.sets.iter().any(|set| set.outdates(pod))
    }

    pub fn services_of(&self, role: &str) -> Vec<ObjectRef> {
        let services = self
            .services
            .iter()
            .map(|service| &service.metadata)
            .filter(|service| service.label(ROLE_LABEL) == Some(role) && !service.deleting());
        services.map(|service| service.reference(kind::SERVICE)).collect()
    }

    /// The specs of the live templates and pods.
    pub fn pod_specs(&self) -> impl Iterator<Item = &Value> {
        self.sets.iter().map(|set| &set.spec["template"]["spec"]).chain(self.pods.iter().map(|pod| &pod.spec))
    }
}

pub async fn observe(subject: &Subject<'_>, reader: &Reader) -> Result<Observed> {
    let model = subject.model;
    let (namespace, label) = (&model.namespace, (TENANT_LABEL, model.name.as_str()));
    let mut observed = Observed {
        requested: subject.directives.restart.clone(),
        kes_set: reader
            .get(kind::STATEFUL_SET, namespace, &model.kes_set())
            .await?
            .filter(|set: &StatefulSet| set.metadata.label(KES_LABEL).is_some()),
        kes_pods: reader.labelled(kind::POD, namespace, (KES_LABEL, &model.kes_set())).await?,
        services: reader.controlled_by(kind::SERVICE, subject.reference).await?,
        foreign_budgets: budget::Foreign::read(reader, namespace).await?,
        claims: reader.labelled(kind::CLAIM, namespace, label).await?,
        image_checks: reader.controlled_by(kind::POD, subject.reference).await?,
        shared_service: reader
            .get::<Bare>(kind::SERVICE, namespace, SHARED_SERVICE)
            .await?
            .map(|service| service.metadata),
        reservation: reservation(model, reader).await?,
        made: reader
            .made_for(subject.reference, &[kind::SECRET, kind::CONFIG_MAP, kind::DISRUPTION_BUDGET])
            .await?,
        ..workload(model, &subject.reference.uid, subject.applied.environment.clone(), reader).await?
    };
    if model.tls.issuer == Some(Issuer::Cluster)
        && let Some(secret) = observed.secrets.get(&model.certificate_secret())
    {
        observed.signing_request = reader.get(signing::REQUEST, "", &signing::request_name(secret)).await?;
    }
    if model.is_scraped() || subject.applied.has_probes {
        observed.monitoring = monitoring::read(model, reader).await?;
    }
    observed.servers = servers::ask(subject, &observed).await;
    Ok(observed)
}

/// A client of one of the servers of the tenant with this UID.
pub async fn connect(model: &Model, uid: &str, reader: &Reader) -> Result<Client> {
    let servers = servers::find_quorum(model, &workload(model, uid, None, reader).await?).await;
    servers.client.filter(|_| servers.quorum.is_some()).context("no server answers")
}

/// The servers' pods, and what it takes to talk to them. `recorded` is the snapshot that the record names.
async fn workload(model: &Model, uid: &str, recorded: Option<String>, reader: &Reader) -> Result<Observed> {
    let (namespace, label) = (&model.namespace, (TENANT_LABEL, model.name.as_str()));
    let mut sets: Vec<StatefulSet> = reader.labelled(kind::STATEFUL_SET, namespace, label).await?;
    sets.retain(|set| set.metadata.controller().is_none_or(|owner| owner.uid == uid));
    let mut pods: Vec<Pod> = reader.labelled(kind::POD, namespace, label).await?;
    pods.retain(|pod| {
        pod.metadata.controller().is_some_and(|owner| sets.iter().any(|set| set.metadata.uid == owner.uid))
    });
    let mut observed = Observed { sets, pods, ..references(model, reader).await? };
    let named = observed.pod_specs().filter_map(snapshot_of).map(String::from);
    for name in named.chain(recorded).collect::<std::collections::BTreeSet<_>>() {
        if let Some(secret) = reader.get::<Secret>(kind::SECRET, namespace, &name).await? {
            observed.snapshots.insert(name.clone(), Snapshot { secret: name, variables: secret.texts() });
        }
    }
    Ok(observed)
}

/// Only the Secrets and ConfigMaps that the spec names.
pub async fn references(model: &Model, reader: &Reader) -> Result<Observed> {
    Ok(Observed {
        secrets: secrets(model, reader).await?,
        wanted: Some(model.environment.snapshot(&model.name, &documents(model, reader).await?)),
        ..Observed::default()
    })
}

pub async fn has_claims(reader: &Reader, namespace: &str, tenant: &str) -> Result<bool> {
    let claims: Vec<Claim> = reader.labelled(kind::CLAIM, namespace, (TENANT_LABEL, tenant)).await?;
    Ok(claims.iter().any(|claim| claim.has_volume() && !claim.metadata.deleting()))
}

async fn reservation(model: &Model, reader: &Reader) -> Result<Option<Reservation>> {
    let namespace = &model.namespace;
    let Some(mut map) = reader.get::<ConfigMap>(kind::CONFIG_MAP, namespace, objects::RESERVATION).await?
    else {
        return Ok(None);
    };
    let tenant = map.data.remove("tenant").unwrap_or_default();
    let lapsed = tenant != model.name
        && reader.get::<Bare>(TENANT, namespace, &tenant).await?.is_none()
        && !has_claims(reader, namespace, &tenant).await?;
    Ok(Some(Reservation { reference: map.metadata.reference(kind::CONFIG_MAP), tenant, lapsed }))
}

async fn secrets(model: &Model, reader: &Reader) -> Result<BTreeMap<String, Secret>> {
    let automatic = model.all_certificates(true).into_iter().map(|certificate| certificate.secret);
    let external = model.tls.external.iter().map(|secret| secret.name.clone());
    let users = model.users.iter().map(|(_, secret)| secret.clone());
    // A pod that has yet to restart may serve a certificate that the spec no longer asks for.
    let names: Vec<_> = [model.authority_secret(), model.certificate_secret(), model.certificates_copy()]
        .into_iter()
        .chain(automatic)
        .chain(external)
        .chain(users)
        .chain(model.kes.iter().map(|kes| kes.spec.kes_secret.name.clone()))
        .collect();
    let mut secrets = BTreeMap::new();
    for name in names {
        secrets.extend(reader.get(kind::SECRET, &model.namespace, &name).await?.map(|secret| (name, secret)));
    }
    Ok(secrets)
}

async fn documents(model: &Model, reader: &Reader) -> Result<Documents> {
    let mut documents = Documents::new();
    for (kind, name) in model.environment.documents().collect::<Vec<_>>() {
        let document = if kind == kind::SECRET {
            let secret = reader.get::<Secret>(kind, &model.namespace, &name).await?;
            secret.map(|secret| Document { entries: secret.texts(), uid: secret.metadata.uid })
        } else {
            let map = reader.get::<ConfigMap>(kind, &model.namespace, &name).await?;
            map.map(|map| Document { entries: map.data, uid: map.metadata.uid })
        };
        documents.extend(document.map(|document| ((kind, name), document)));
    }
    Ok(documents)
}
