//! What a cluster's datacenters report.

use anyhow::Result;
use ballast_cassandra_api::{CassandraDatacenterStatus, ReaperStatus};
use ballast_control::{
    ObjectRef, Reader, Subject, grant, kind,
    live::{Bare, Claim, Meta},
    secret::Secret,
};
use ballast_core_api::{Finding, Severity};
use serde::Deserialize;

use super::{
    Cluster, medusa,
    model::{Datacenter as Wanted, HOME_FIELD, Model},
};
use crate::{
    backup, datacenter,
    names::{CLUSTER_LABEL, OWNER_NAME_LABEL, label_value},
    repairs,
};

#[derive(Debug, Default)]
pub(crate) struct Observed {
    pub(super) datacenters: Vec<Datacenter>,
    /// The Services, schedules and storage Secret that Ballast made for the cluster.
    pub(super) made: Vec<ObjectRef>,
    pub(super) reapers: Vec<Reaper>,
    pub(super) superuser: Option<Secret>,
    pub(super) backups: Option<medusa::Observed>,
    /// Why nothing may be written to the datacenters' namespace.
    pub(super) barred: Option<Finding>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Datacenter {
    pub metadata: Meta,
    #[serde(default)]
    pub status: CassandraDatacenterStatus,
}

#[derive(Debug, Deserialize)]
pub(super) struct Reaper {
    pub metadata: Meta,
    #[serde(default)]
    pub status: ReaperStatus,
}

pub(super) async fn observe(subject: &Subject<'_, Cluster>, reader: &Reader) -> Result<Observed> {
    let (model, owner) = (subject.model, subject.reference);
    let mut observed = Observed {
        superuser: reader.get(kind::SECRET, &model.namespace, &model.superuser_secret).await?,
        made: reader.made_for(owner, &[kind::SERVICE, backup::SCHEDULE, repairs::KIND]).await?,
        reapers: reader.controlled_by(repairs::KIND, owner).await?,
        barred: refusal(model, reader).await?,
        ..Observed::default()
    };
    if !model.settings.covers(&model.home) {
        return Ok(observed);
    }
    observed.datacenters =
        reader.labelled(datacenter::KIND, &model.home, (OWNER_NAME_LABEL, &owner.name)).await?;
    // A deleted namesake's may still be there. k8ssandra-operator's have no controller.
    observed.datacenters.retain(|Datacenter { metadata, .. }| {
        model.owns(metadata) && metadata.controller().is_none_or(|other| other.uid == owner.uid)
    });
    let mut unowned = vec![(kind::SECRET, model.storage_secret())];
    for Wanted { resource, contact_points, .. } in model.datacenters.iter().filter(|_| model.is_away()) {
        unowned.extend([resource, contact_points].map(|object| (object.kind, object.name().into())));
        unowned.extend([
            (backup::SCHEDULE, model.purge_schedule(resource.name())),
            (kind::SECRET, model.superuser_secret.clone()),
        ]);
    }
    for (kind, name) in unowned {
        let Some(Bare { metadata }) = reader.get(kind, &model.home, &name).await? else { continue };
        if !model.owns(&metadata) && model.is_away() {
            let cause = format!(
                "{} {name} exists in namespace {}, and is not this cluster's.",
                kind.name, model.home
            );
            observed.barred.get_or_insert(Finding::error(
                "NameTaken",
                HOME_FIELD,
                cause,
                "Remove it, or choose another name.",
            ));
        } else if model.owns(&metadata)
            && metadata.made_by_ballast()
            && kind != datacenter::KIND
            && name != model.superuser_secret
        {
            observed.made.push(metadata.reference(kind));
        }
    }
    let is_ours = observed.datacenters.iter().all(|datacenter| datacenter.metadata.made_by_ballast());
    if let Some(medusa) = model.medusa.as_ref().filter(|_| is_ours && observed.barred.is_none()) {
        observed.backups = Some(medusa.observe(model, reader).await?);
    }
    Ok(observed)
}

async fn refusal(model: &Model, reader: &Reader) -> Result<Option<Finding>> {
    grant::refusal(reader, &model.settings, (&model.namespace, &model.home), HOME_FIELD).await
}

pub(super) async fn references(model: &Model, reader: &Reader) -> Result<Vec<Finding>> {
    let mut findings = Vec::from_iter(refusal(model, reader).await?);
    if let Some(medusa) = &model.medusa {
        let fault =
            medusa.destination(model, reader).await?.err().filter(|fault| !medusa.faults.contains(fault));
        findings.extend(fault.map(|fault| Finding { severity: Severity::Warning, ..fault }));
    }
    Ok(findings)
}

pub(super) async fn has_volumes(model: &Model, reader: &Reader) -> Result<bool> {
    let label = (CLUSTER_LABEL, &*label_value(&model.cluster_name));
    let claims: Vec<Claim> = reader.labelled(kind::CLAIM, &model.home, label).await?;
    Ok(claims.iter().any(|claim| claim.has_volume() && !claim.metadata.deleting()))
}
