//! What a cluster's datacenters report, wherever they are.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use ballast_cassandra_api::CassandraDatacenterStatus;
use ballast_control::{
    Kind, ObjectRef, Reader, Subject, kind,
    live::{Bare, Claim, Meta},
    secret::Secret,
};
use ballast_core_api::{Condition, Finding, Severity};
use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::Value;

use super::{Applied, Cluster, medusa, model::Model};
use crate::{
    backup, datacenter,
    names::{CLUSTER_LABEL, DATACENTER_LABEL, OWNER_NAME_LABEL, OWNER_NAMESPACE_LABEL, label_value},
    place::{Place, Way},
    repairs, stargate,
};

const COMPANIONS: [Kind; 3] = [backup::SCHEDULE, repairs::KIND, stargate::KIND];

#[derive(Debug, Default)]
pub(crate) struct Observed {
    /// Or why nothing is known of one.
    pub(super) places: BTreeMap<Place, Result<Visit, Finding>>,
    /// What every place gets a copy of: the superuser, the authority, and the Secrets that are labelled for it.
    pub(super) shared: Vec<Secret>,
    pub(super) backups: Option<medusa::Observed>,
}

#[derive(Debug, Default)]
pub(super) struct Visit {
    pub way: Way,
    pub datacenters: Vec<Datacenter>,
    /// The labels of the datacenters whose claims have volumes.
    pub with_volumes: BTreeSet<String>,
    /// What Ballast made beside the datacenters, and each one's status.
    pub made: Vec<(ObjectRef, Value)>,
    /// Those that have the name of a shared Secret.
    pub copies: Vec<Secret>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Datacenter {
    pub metadata: Meta,
    #[serde(default)]
    pub spec: Value,
    #[serde(default)]
    pub status: CassandraDatacenterStatus,
}

#[derive(Deserialize)]
struct Companion {
    metadata: Meta,
    #[serde(default)]
    status: Value,
}

impl Observed {
    pub(super) fn visit(&self, place: &Place) -> Option<&Visit> {
        self.places.get(place)?.as_ref().ok()
    }

    /// One that may be written to.
    pub(super) fn open(&self, place: &Place) -> Option<&Visit> {
        self.visit(place).filter(|visit| visit.way.refusal.is_none())
    }

    pub(super) fn visits(&self) -> impl Iterator<Item = (&Place, &Visit)> {
        self.places.iter().filter_map(|(place, visit)| Some((place, visit.as_ref().ok()?)))
    }

    pub(super) fn open_visits(&self) -> impl Iterator<Item = (&Place, &Visit)> {
        self.visits().filter(|(_, visit)| visit.way.refusal.is_none())
    }

    pub(super) fn live(&self, place: &Place, name: &str) -> Option<&Datacenter> {
        self.visit(place)?.datacenters.iter().find(|datacenter| datacenter.metadata.name == name)
    }

    pub(super) fn has_secret(&self, name: &str) -> bool {
        self.shared.iter().any(|secret| secret.metadata.name == name)
    }
}

impl Datacenter {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn holds(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(Condition::holds)
    }

    /// Why it is not ready. Its own `Ready` stays true while it grows or restarts, as upstream's does.
    pub fn hold_up(&self) -> Option<(&str, &str)> {
        let is_current = self.status.observed_generation >= Some(self.metadata.generation);
        let changing = self.status.cassandra_operator_progress.as_deref() == Some("Updating");
        match self.condition("Ready").filter(|_| is_current) {
            Some(ready) => (changing || !ready.holds()).then_some((&ready.reason, &ready.message)),
            None => Some(("Applying", "It has yet to take up its spec.")),
        }
    }

    pub fn is_at_rest(&self) -> bool {
        self.hold_up().is_none_or(|(reason, _)| reason == "Stopped")
    }
}

fn places<'a>(model: &'a Model, applied: &'a Applied) -> BTreeSet<&'a Place> {
    model.datacenters.iter().map(|datacenter| &datacenter.place).chain(applied.places.values()).collect()
}

pub(super) async fn observe(subject: &Subject<'_, Cluster>, reader: &Reader) -> Result<Observed> {
    let (model, places) = (subject.model, places(subject.model, subject.applied));
    let mut observed = Observed::default();
    for name in [model.superuser_secret.clone(), model.names("").authority_secret()] {
        observed.shared.extend(reader.get(kind::SECRET, &model.namespace, &name).await?);
    }
    if places.iter().any(|place| !place.is(&model.namespace)) {
        let selector = format!(
            "k8ssandra.io/replicated-by=k8ssandracluster-controller,{OWNER_NAME_LABEL}={},{OWNER_NAMESPACE_LABEL}={}",
            model.name, model.namespace
        );
        let mut labelled: Vec<Secret> = reader.secrets(&model.namespace, &selector).await?;
        labelled.retain(|secret| !observed.has_secret(&secret.metadata.name));
        observed.shared.extend(labelled);
    }
    let mut visits = Vec::new();
    for place in &places {
        visits.push(visit(subject, place, &observed.shared, reader));
    }
    let visits = try_join_all(visits).await?;
    observed.places = places.into_iter().cloned().zip(visits).collect();

    let is_ours =
        observed.visits().flat_map(|(_, visit)| &visit.datacenters).all(|one| one.metadata.made_by_ballast());
    if let Some(medusa) = model.medusa.as_ref().filter(|_| is_ours) {
        observed.backups = Some(medusa.observe(model, reader, |place| observed.open(place).is_some()).await?);
    }
    Ok(observed)
}

async fn visit(
    subject: &Subject<'_, Cluster>,
    place: &Place,
    shared: &[Secret],
    here: &Reader,
) -> Result<Result<Visit, Finding>> {
    let model = subject.model;
    let read = |way: Way| async move { look(subject, place, shared, way.reader(here)).await };
    let visit = place.visit((here, &model.settings, &model.namespace), &model.fields(place), read).await?;
    Ok(visit
        .map(|(way, (visit, taken))| Visit { way: Way { refusal: way.refusal.or(taken), ..way }, ..visit }))
}

/// Also says if somebody else has a name that the cluster needs there.
async fn look(
    subject: &Subject<'_, Cluster>,
    place: &Place,
    shared: &[Secret],
    reader: &Reader,
) -> Result<(Visit, Option<Finding>)> {
    let (model, namespace, label) =
        (subject.model, &place.namespace, (OWNER_NAME_LABEL, &*subject.model.name));
    // A deleted namesake's may still be there. k8ssandra-operator's have no controller.
    let is_ours = |meta: &Meta| {
        model.owns(meta) && meta.controller().is_none_or(|owner| owner.uid == subject.reference.uid)
    };
    let mut visit = Visit {
        datacenters: reader.labelled(datacenter::KIND, namespace, label).await?,
        with_volumes: with_volumes(model, namespace, reader).await?,
        ..Visit::default()
    };
    visit.datacenters.retain(|datacenter| is_ours(&datacenter.metadata));

    let mut found: Vec<(Kind, Companion)> = Vec::new();
    for kind in COMPANIONS {
        found.extend(reader.labelled(kind, namespace, label).await?.into_iter().map(|one| (kind, one)));
    }
    let recorded =
        subject.applied.places.iter().filter(|(_, other)| *other == place).map(|(name, _)| name.as_str());
    let names: BTreeSet<_> = model.at(place).map(super::model::Datacenter::name).chain(recorded).collect();
    let mut by_name: Vec<_> =
        names.into_iter().map(|name| (kind::SERVICE, model.names(name).contact_points_service())).collect();
    by_name.push((kind::SECRET, model.storage_secret()));
    for (kind, name) in by_name {
        found.extend(reader.get(kind, namespace, &name).await?.map(|one| (kind, one)));
    }
    let mut taken = None;
    for (kind, Companion { metadata, status }) in
        found.into_iter().filter(|(_, one)| !one.metadata.deleting())
    {
        if is_ours(&metadata) && metadata.made_by_ballast() {
            visit.made.push((metadata.reference(kind), status));
        } else if !model.owns(&metadata) && !COMPANIONS.contains(&kind) {
            taken = Some((kind, metadata.name));
        }
    }
    if place.is(&model.namespace) {
        // There, the owner reference tells whose an object is.
        return Ok((visit, None));
    }

    let mut unseen = Vec::new();
    for datacenter in model.at(place) {
        let companions = model
            .companions(datacenter)
            .into_iter()
            .map(|(_, object)| (object.kind, object.name().to_owned()));
        unseen.extend(companions.filter(|(kind, name)| {
            visit.made.iter().all(|(made, _)| (made.kind, &made.name) != (*kind, name))
        }));
        if visit.datacenters.iter().all(|live| live.metadata.name != datacenter.name()) {
            unseen.push((datacenter::KIND, datacenter.name().into()));
        }
    }
    for (kind, name) in unseen {
        if reader.get::<Bare>(kind, namespace, &name).await?.is_some_and(|live| !model.owns(&live.metadata)) {
            taken = Some((kind, name));
        }
    }
    for source in shared {
        let copy: Option<Secret> = reader.get(kind::SECRET, namespace, &source.metadata.name).await?;
        if copy.as_ref().is_some_and(|copy| copy.data != source.data && !model.owns(&copy.metadata)) {
            taken = Some((kind::SECRET, source.metadata.name.clone()));
        }
        visit.copies.extend(copy);
    }
    let refuse = |(kind, name): (Kind, String)| {
        let cause = format!("{} {name} exists in {place}, and is not this cluster's.", kind.name);
        Finding::error(
            "NameTaken",
            model.fields(place).namespace,
            cause,
            "Remove it, or choose another name.",
        )
    };
    Ok((visit, taken.map(refuse)))
}

async fn with_volumes(model: &Model, namespace: &str, reader: &Reader) -> Result<BTreeSet<String>> {
    let label = label_value(&model.cluster_name);
    let claims: Vec<Claim> = reader.labelled(kind::CLAIM, namespace, (CLUSTER_LABEL, &label)).await?;
    let bound = claims.iter().filter(|claim| claim.has_volume() && !claim.metadata.deleting());
    Ok(bound.map(|claim| claim.metadata.label(DATACENTER_LABEL).unwrap_or_default().into()).collect())
}

pub(super) async fn references(model: &Model, reader: &Reader) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for place in places(model, &Applied::default()).into_iter().filter(|place| place.context.is_none()) {
        let route = (&*model.namespace, &*place.namespace);
        findings.extend(
            ballast_control::grant::refusal(reader, &model.settings, route, &model.fields(place).namespace)
                .await?,
        );
    }
    if let Some(medusa) = &model.medusa {
        let fault =
            medusa.destination(model, reader).await?.err().filter(|fault| !medusa.faults.contains(fault));
        findings.extend(fault.map(|fault| Finding { severity: Severity::Warning, ..fault }));
    }
    Ok(findings)
}

/// A place that cannot be read may have some.
pub(super) async fn has_volumes(model: &Model, applied: &Applied, here: &Reader) -> Result<bool> {
    for place in places(model, applied) {
        let read = |way: Way| async move { with_volumes(model, &place.namespace, way.reader(here)).await };
        let seen = place.visit((here, &model.settings, &model.namespace), &model.fields(place), read).await?;
        if seen.map_or(applied.places.values().any(|used| used == place), |(_, found)| !found.is_empty()) {
            return Ok(true);
        }
    }
    Ok(false)
}
