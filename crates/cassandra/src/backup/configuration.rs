//! MedusaConfiguration: says whether it is sound, and whether its Secrets are there.

use std::convert::Infallible;

use anyhow::Result;
use ballast_backup::{Provider, Storage};
use ballast_cassandra_api::{BackupStorage, MedusaConfiguration};
use ballast_control::{Driver, Kind, Plan, Reader, Resolved, Settings, Subject, Watch};
use ballast_core_api::{Condition, Finding};

use super::storage::{self, Secrets, Shelf};

const FIELD: &str = "spec.storageProperties";

pub(super) struct Configuration;

impl Driver for Configuration {
    const KIND: Kind = super::CONFIGURATION;
    const IS_DATABASE: bool = false;

    type Resource = MedusaConfiguration;
    /// With its namespace.
    type Model = (String, BackupStorage);
    type Applied = ();
    type Observed = Vec<Finding>;
    type Call = Infallible;

    fn watches() -> Vec<Watch> {
        Vec::new()
    }

    /// It may lack what its clusters supply.
    fn resolve(resource: &MedusaConfiguration, _: &Settings) -> Resolved<Self::Model> {
        let properties = resource.spec.storage_properties.clone().unwrap_or_default();
        let findings = storage::review(&properties, FIELD);
        Resolved::new((resource.metadata.namespace.clone().unwrap_or_default(), properties), findings)
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Vec<Finding>> {
        Self::check_references(subject.model, reader).await
    }

    async fn check_references(
        (namespace, properties): &Self::Model,
        reader: &Reader,
    ) -> Result<Vec<Finding>> {
        let mut secrets = Secrets::new();
        storage::read_secrets(reader, namespace, properties, &mut secrets).await?;
        // Without a provider, the credentials have no format to be held to.
        let provider = properties.storage_provider.map_or(Provider::Directory, storage::provider);
        let shelf = Shelf { properties, secrets: &secrets, path: FIELD };
        Ok(Vec::from_iter(shelf.fill(&mut Storage { provider, ..Storage::default() }).err()))
    }

    fn plan(_: &Subject<'_, Self>, faults: &Vec<Finding>) -> Plan<(), Infallible> {
        let mut plan = Plan::new(());
        let reason = faults.first().map_or("SecretAvailable", |fault| &fault.code);
        plan.set(Condition::new("SecretAvailable", faults.is_empty(), reason, ""));
        plan.ready("Ready", "Each cluster that uses it says whether it reaches the bucket.");
        plan.findings.clone_from(faults);
        plan
    }
}
