//! `spec.medusa`: the sidecar, the purge schedules, and the Secret through which datacenters know the bucket.

use std::time::Duration;

use anyhow::Result;
use ballast_agent::cassandra::sidecar::protocol::Access;
use ballast_cassandra_api::{BackupStorage, Medusa as Given};
use ballast_control::{Object, Plan, Reader, grant, merge::overlay, secret};
use ballast_core_api::{Condition, Finding, Severity};
use futures::future::join_all;
use serde_json::{Value, json};

use super::{
    Applied, Call,
    model::{Datacenter, Model},
};
use crate::{
    backup::{
        self, sidecar,
        site::{NO_SIDECAR_FIX, Site},
        storage::{self, Destination, FIELD, Secrets},
    },
    findings::{given, no_effect},
    names::BACKUP_CONTAINER,
    place::Place,
};

const REFERENCE: &str = "spec.medusa.medusaConfigurationRef";
const WHILE_TESTING: Duration = Duration::from_millis(500);
const WHILE_FAILING: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(super) struct Medusa {
    properties: BackupStorage,
    /// Its namespace and name.
    pub configuration: Option<(String, String)>,
    purge: bool,
    container: Value,
    /// They refuse a new cluster or an edit. A cluster that already runs with them only draws warnings.
    pub faults: Vec<Finding>,
}

#[derive(Debug)]
pub(super) struct Observed {
    destination: Result<Destination, Finding>,
    /// By pod. `None` for one that has no sidecar.
    access: Vec<(String, Option<Access>)>,
    all_remote: bool,
}

impl Medusa {
    pub fn resolve(spec: &Given, cluster: &str, namespace: &str, findings: &mut Vec<Finding>) -> Self {
        let properties = spec.storage_properties.clone().unwrap_or_default();
        let reference = spec.medusa_configuration_ref.as_ref().filter(|reference| !reference.name.is_empty());
        let mut found = storage::review(&properties, FIELD);
        let lacks_prefix = given(properties.prefix.as_ref()).is_none();
        if reference.is_none() {
            found.extend(storage::review_whole(&properties, FIELD));
        }
        if lacks_prefix && (reference.is_some() || cluster.len() < 2) {
            let cause =
                "Clusters that share a MedusaConfiguration, or whose name is one character, need their own.";
            found.push(Finding::error("Required", format!("{FIELD}.prefix"), cause, "Set it."));
        }
        let elsewhere = reference.and_then(|reference| given(reference.namespace.as_ref()));
        if elsewhere.is_some() {
            let cause = "A MedusaConfiguration is found in the cluster's own namespace, and a new reference names none.";
            let fix = "Create it and its Secret there, and remove this field.";
            found.push(Finding::error("CrossNamespace", format!("{REFERENCE}.namespace"), cause, fix));
        }
        let (faults, warnings): (Vec<_>, Vec<_>) = found.into_iter().partition(Finding::is_error);
        findings.extend(warnings.into_iter().chain(inert(spec)));
        Self {
            configuration: reference
                .map(|reference| (elsewhere.unwrap_or(namespace).into(), reference.name.clone())),
            purge: spec.purge_backups,
            container: json!({"name": BACKUP_CONTAINER, "resources": spec.container_resources, "securityContext": spec.security_context}),
            properties,
            faults,
        }
    }

    /// Gives a datacenter's spec the sidecar. A container of its name in the spec has the last word.
    pub fn lower(&self, secret: &str, datacenter: &mut Value) {
        datacenter["backupStorageSecret"] = json!(secret);
        let pod = &mut datacenter["podTemplateSpec"]["spec"];
        let users = pod.clone();
        overlay(pod, &json!({"containers": [self.container]}));
        overlay(pod, &json!({"containers": users["containers"]}));
    }

    pub async fn destination(&self, model: &Model, reader: &Reader) -> Result<Result<Destination, Finding>> {
        let (mut properties, mut secrets) = (self.properties.clone(), Secrets::new());
        if let Some(fault) = self.faults.iter().find(|fault| fault.code != "CrossNamespace") {
            return Ok(Err(fault.clone()));
        }
        if let Some((namespace, name)) = &self.configuration {
            let (route, field) = ((&*model.namespace, &**namespace), format!("{REFERENCE}.namespace"));
            if let Some(refusal) = grant::refusal(reader, &model.settings, route, &field).await? {
                return Ok(Err(refusal));
            }
            let Some(shared) = reader.get::<Value>(backup::CONFIGURATION, namespace, name).await? else {
                let cause = format!("MedusaConfiguration {name} does not exist in namespace {namespace}.");
                return Ok(Err(Finding::error(
                    "TargetMissing",
                    format!("{REFERENCE}.name"),
                    cause,
                    "Create it.",
                )));
            };
            let shared: BackupStorage =
                serde_json::from_value(shared["spec"]["storageProperties"].clone()).unwrap_or_default();
            storage::read_secrets(reader, namespace, &shared, &mut secrets).await?;
            properties = storage::merged(&properties, &shared);
        }
        storage::read_secrets(reader, &model.namespace, &self.properties, &mut secrets).await?;
        let mut destination = storage::destination(&properties, &secrets, &model.name, FIELD);
        if let Ok(Destination { storage, .. }) = &mut destination {
            storage.authorities +=
                &reader.authority_for(storage.endpoint.as_deref(), &model.namespace).await?;
        }
        Ok(destination)
    }

    /// Only the pods in this Kubernetes cluster can be asked.
    pub async fn observe(
        &self,
        model: &Model,
        reader: &Reader,
        is_open: impl Fn(&Place) -> bool,
    ) -> Result<Observed> {
        let (destination, mut access) = (self.destination(model, reader).await?, Vec::new());
        for datacenter in
            model.datacenters.iter().filter(|one| one.place.context.is_none() && is_open(&one.place))
        {
            let (Some(site), Ok(destination)) =
                (Site::read(reader, &datacenter.place.namespace, datacenter.name()).await?, &destination)
            else {
                continue;
            };
            let ask = async |index: usize| {
                let pod = &site.pods[index];
                if !sidecar::is_in(pod) {
                    return Some((pod.name().to_owned(), None));
                }
                // One that has only just started is asked again, as is one that is still testing.
                let verdict =
                    site.sidecar(pod.name())?.access(&destination.storage).await.unwrap_or(Access::Testing);
                Some((pod.name().to_owned(), Some(verdict)))
            };
            access.extend(join_all((0..site.pods.len()).map(ask)).await.into_iter().flatten());
        }
        Ok(Observed {
            destination,
            access,
            all_remote: model.datacenters.iter().all(|one| one.place.context.is_some()),
        })
    }

    pub fn schedule(&self, model: &Model, datacenter: &Datacenter) -> Option<Object> {
        let name = datacenter.name();
        let spec = json!({"cronSchedule": "0 0 * * *", "operationType": "purge", "backupSpec": {"cassandraDatacenter": name}});
        let body = json!({"metadata": model.metadata, "spec": spec});
        self.purge.then(|| {
            Object::new(backup::SCHEDULE, &datacenter.place.namespace, &model.purge_schedule(name), body)
        })
    }
}

impl Observed {
    pub fn secret(&self, model: &Model, place: &Place) -> Object {
        let content =
            json!(self.destination.as_ref().map_err(|fault| format!("The bucket cannot be used. {fault}")));
        let mut secret =
            secret::object(&place.namespace, &model.storage_secret(), &[(storage::KEY, content.to_string())]);
        overlay(&mut secret.body["metadata"], &model.metadata);
        secret
    }

    /// Trouble with the bucket never makes the database unready.
    pub fn report(&self, medusa: &Medusa, plan: &mut Plan<Applied, Call>, sidecar_is_due: bool) {
        let pod_fault = self.access.iter().find_map(|(pod, access)| match access {
            Some(Access::Failed(why)) => {
                let fix = "No backup can be taken until this is mended. Ballast keeps testing.";
                Some(Finding::error("BucketUnreachable", FIELD, format!("Pod {pod}: {why}."), fix))
            }
            None if !sidecar_is_due => Some(Finding::error(
                "NoBackupSidecar",
                "spec.medusa",
                format!("Pod {pod} has no backup sidecar."),
                NO_SIDECAR_FIX,
            )),
            _ => None,
        });
        let granted = self.access.iter().filter(|(_, access)| *access == Some(Access::Granted)).count();
        let condition = |holds, reason: &str, message: String| {
            Condition::new("BackupStorageReady", holds, reason, message)
        };
        match (&self.destination, pod_fault.as_ref()) {
            (Err(fault), _) | (_, Some(fault)) => {
                plan.set(condition(false, &fault.code, fault.to_string()));
                if !medusa.faults.contains(fault) {
                    plan.findings.push(Finding { severity: Severity::Warning, ..fault.clone() });
                }
            }
            (Ok(destination), None) if granted > 0 && granted == self.access.len() => {
                plan.set(condition(true, "Tested", format!("The pods can use {}.", destination.storage)));
            }
            (Ok(_), None) if self.all_remote => {
                plan.set(condition(
                    false,
                    "NotTested",
                    "Pods in other Kubernetes clusters test it with their first backup.".into(),
                ));
            }
            (Ok(_), None) => {
                plan.set(condition(false, "Testing", "The pods test the bucket as they start.".into()));
            }
        }
        if medusa.faults.iter().any(|fault| fault.code == "CrossNamespace") {
            plan.recheck_in(grant::RECHECK);
        }
        for (_, access) in &self.access {
            match access {
                Some(Access::Testing) => plan.recheck_in(WHILE_TESTING),
                Some(Access::Failed(_)) => plan.recheck_in(WHILE_FAILING),
                Some(Access::Granted) | None => {}
            }
        }
    }
}

fn inert(spec: &Given) -> Vec<Finding> {
    const NO_CQL: &str = "the sidecar reaches Cassandra inside the pod, and needs no login or certificate";
    const NO_PROBE: &str = "the sidecar has no probes, so that it never takes Cassandra out of service";
    let given = json!(spec);
    let fields = [
        ("cassandraUserSecretRef", NO_CQL),
        ("certificatesSecretRef", NO_CQL),
        ("clientEncryptionStores", NO_CQL),
        ("containerImage", "the sidecar is Ballast's own agent"),
        ("initContainerResources", "the sidecar also does the restores"),
        ("livenessProbe", NO_PROBE),
        ("readinessProbe", NO_PROBE),
        ("serviceProperties", "the sidecar has a port of its own, and always requires mutual TLS"),
    ];
    let set = fields
        .into_iter()
        .filter(|(field, _)| ![Value::Null, json!({}), json!({"name": ""})].contains(&given[field]));
    set.map(|(field, why)| no_effect(format!("spec.medusa.{field}"), why)).collect()
}
