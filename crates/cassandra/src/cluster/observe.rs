//! What a cluster's datacenters report.

use anyhow::Result;
use ballast_cassandra_api::CassandraDatacenterStatus;
use ballast_control::{
    ObjectRef, Reader, Subject, kind,
    live::{Bare, Claim, Meta},
};
use ballast_core_api::Finding;
use serde::Deserialize;

use super::{Cluster, model::Model};
use crate::{
    datacenter,
    names::{CLUSTER_LABEL, OWNER_NAME_LABEL, label_value},
};

#[derive(Debug, Default)]
pub(crate) struct Observed {
    pub(super) datacenters: Vec<Datacenter>,
    pub(super) services: Vec<ObjectRef>,
    pub(super) superuser_secret_exists: bool,
    pub(super) storage_fault: Option<Finding>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Datacenter {
    pub metadata: Meta,
    #[serde(default)]
    pub status: CassandraDatacenterStatus,
}

pub(super) async fn observe(subject: &Subject<'_, Cluster>, reader: &Reader) -> Result<Observed> {
    let (model, owner) = (subject.model, subject.reference);
    let exists = async |name: &str| {
        anyhow::Ok(reader.get::<Bare>(kind::SECRET, &model.namespace, name).await?.is_some())
    };
    let mut datacenters: Vec<Datacenter> =
        reader.labelled(datacenter::KIND, &model.namespace, (OWNER_NAME_LABEL, &owner.name)).await?;
    // A deleted namesake's may still be there. k8ssandra-operator's have no controller.
    datacenters
        .retain(|datacenter| datacenter.metadata.controller().is_none_or(|other| other.uid == owner.uid));
    Ok(Observed {
        datacenters,
        services: reader.made_for(owner, &[kind::SERVICE]).await?,
        superuser_secret_exists: exists(&model.superuser_secret).await?,
        storage_fault: missing_storage_secret(model, reader).await?,
    })
}

pub(super) async fn missing_storage_secret(model: &Model, reader: &Reader) -> Result<Option<Finding>> {
    let Some(name) = &model.storage_secret else { return Ok(None) };
    Ok(reader.get::<Bare>(kind::SECRET, &model.namespace, name).await?.is_none().then(|| {
        let field = "spec.medusa.storageProperties.storageSecretRef.name";
        let cause = format!("Secret {name} does not exist. Cassandra runs without it.");
        Finding::warning("SecretMissing", field, cause, "Create it, or remove the reference.")
    }))
}

pub(super) async fn has_volumes(model: &Model, reader: &Reader) -> Result<bool> {
    let label = (CLUSTER_LABEL, &*label_value(&model.cluster_name));
    let claims: Vec<Claim> = reader.labelled(kind::CLAIM, &model.namespace, label).await?;
    Ok(claims.iter().any(|claim| claim.has_volume() && !claim.metadata.deleting()))
}
