//! `bootstrap.restore`: one pod fetches and checks the snapshot before any member exists, and every founder
//! restores those same bytes.

use std::net::IpAddr;

use anyhow::Result;
use ballast_agent::mutual::{CLIENT_NAME, SERVER_NAME};
use ballast_backup::Storage;
use ballast_control::{
    Object, ObjectRef, Reader, job, kind,
    live::{Bare, Pod},
    pki, secret,
};
use ballast_core_api::Finding;
use ballast_etcd_api::v1alpha2::Location;
use jiff::Timestamp;

use super::{
    errand::{Errand, Task},
    location,
    pod::{self, Host},
};
use crate::{
    applied::Applied,
    call::Call,
    model::{Model, Version},
    plan::Plan,
};

const FIELD: &str = "spec.bootstrap.restore.source";
/// The first whose `etcdutl` can bump the revision.
const OLDEST: Version = Version(3, 5, 10);

#[derive(Default)]
pub struct Observed {
    /// Read only while the cluster is founded.
    storage: Option<Result<Storage, Finding>>,
    pod: Option<Pod>,
    has_certificates: bool,
    /// The pod and the Secrets.
    made: Vec<ObjectRef>,
}

impl Observed {
    /// Where the checked snapshot is on offer.
    pub fn address(&self) -> Option<IpAddr> {
        self.pod.as_ref().filter(|pod| pod.ready())?.ip()
    }

    pub fn is_over(&self) -> bool {
        self.made.is_empty()
    }
}

/// The file of the backup that a recovery names, or why it cannot be used.
pub async fn of_backup(model: &Model, name: &str, reader: &Reader) -> Result<Result<Box<Location>, String>> {
    for kind in [super::BACKUP, super::SNAPSHOT] {
        if let Some(backup) = reader.get(kind, &model.namespace, name).await? {
            let source = super::file_of(&backup).ok_or(format!("backup {name} is not complete"));
            let fault = source.as_ref().ok().and_then(|source| fault(model, source));
            return Ok(
                fault.map_or(source.map(Box::new), |fault| Err(fault.cause.trim_end_matches('.').into()))
            );
        }
    }
    Ok(Err(format!("there is no backup {name}")))
}

fn errand_name(model: &Model) -> String {
    format!("{}-restore", model.name)
}

pub fn certificates_name(model: &Model) -> String {
    format!("{}-restore-tls", model.name)
}

pub fn certificates(model: &Model) -> Result<Object> {
    let entries = pki::mutual("Ballast's snapshot", SERVER_NAME, CLIENT_NAME, 10 * pki::YEAR)?;
    Ok(secret::object(&model.namespace, &certificates_name(model), &entries))
}

/// Only warnings, since a cluster that already runs does not depend on the field.
pub fn review(model: &Model, source: &Location) -> Option<Finding> {
    fault(model, source).map(|fault| Finding::warning(&fault.code, fault.field, fault.cause, fault.fix))
}

fn fault(model: &Model, source: &Location) -> Option<Finding> {
    let too_old = model.version().filter(|version| *version < OLDEST).map(|version| {
        let cause = format!("etcd {version} cannot restore a snapshot so that clients' watches start over.");
        Finding::error("VersionTooOld", model.version_field(), cause, format!("Use {OLDEST} or later."))
    });
    location::review(source, true, FIELD).or(too_old)
}

pub async fn observe(
    model: &Model,
    source: &Location,
    applied: &Applied,
    cluster: &ObjectRef,
    reader: &Reader,
) -> Result<Observed> {
    let (namespace, mut observed) = (&model.namespace, Observed::default());
    let is_ours = |object: &ballast_control::live::Meta| {
        object.controller().is_some_and(|owner| owner.uid == cluster.uid)
    };
    observed.pod = reader
        .get(kind::POD, namespace, &errand_name(model))
        .await?
        .filter(|pod: &Pod| is_ours(&pod.metadata));
    observed.made.extend(
        observed
            .pod
            .iter()
            .filter(|pod| !pod.metadata.deleting())
            .map(|pod| pod.metadata.reference(kind::POD)),
    );
    for name in [errand_name(model), certificates_name(model)] {
        let secret = reader
            .get(kind::SECRET, namespace, &name)
            .await?
            .filter(|secret: &Bare| is_ours(&secret.metadata));
        observed.has_certificates = secret.is_some();
        observed.made.extend(secret.map(|secret| secret.metadata.reference(kind::SECRET)));
    }
    if applied.needs_snapshot() {
        observed.storage = Some(match fault(model, source) {
            Some(fault) => Err(fault),
            None => location::open(source, namespace, FIELD, reader).await?,
        });
    }
    Ok(observed)
}

/// A slow founder may still be downloading when the others elect a leader, so the offer stands until `all_serve`.
pub fn maintain(model: &Model, observed: &Observed, all_serve: bool, plan: &mut Plan, now: Timestamp) {
    let is_due = plan.applied.needs_snapshot() && model.size > 0;
    let (true, Some(source), Some(storage)) = (is_due, &model.restore, &observed.storage) else {
        plan.applied.restore_fault = None;
        return plan.prune(observed.made.iter().filter(|_| all_serve && !is_due));
    };
    match (storage, &observed.pod) {
        (Err(fault), _) => {
            plan.findings.push(fault.clone());
            plan.recheck_in(job::RECHECK);
        }
        _ if !observed.has_certificates => plan.call(Call::IssueRestoreCertificates),
        (Ok(storage), None) => {
            let (name, certificates) = (errand_name(model), certificates_name(model));
            let Model { namespace, settings, .. } = model;
            let host = Host {
                namespace,
                name: &name,
                settings,
                cluster: Some(model),
                certificates: Some(&certificates),
            };
            let errand = Errand { storage: storage.clone(), name: location::path(source), task: Task::Offer };
            pod::launch(plan, pod::objects(&host, &errand, source));
        }
        (Ok(_), Some(pod)) if pod.ready() => plan.applied.restore_fault = None,
        (Ok(_), Some(pod)) => {
            let failure = pod::report(pod).and_then(Result::err).map(|failure| failure.reason);
            if failure.is_some() {
                pod::retry(plan, pod, now);
            }
            plan.applied.restore_fault = failure.or(pod.trouble()).or(plan.applied.restore_fault.take());
        }
    }
    if let Some(fault) = &plan.applied.restore_fault {
        let cause = format!("No cluster is founded without its snapshot: {}.", fault.trim_end_matches('.'));
        plan.findings.push(Finding::error(
            "NotRestored",
            FIELD,
            cause,
            "Remove the cause; Ballast keeps trying.",
        ));
    }
}
