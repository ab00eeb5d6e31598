//! MedusaRestoreJob. Nothing live is touched until every byte is on the volumes and checked, and the old data is
//! kept until the new is in.

mod plan;
mod route;
mod steps;

use anyhow::Result;
use ballast_cassandra_api::MedusaRestoreJob;
use ballast_control::{
    Driver, Kind, ObjectRef, Plan, Reader, Resolved, Settings, Subject, Watch, Writer, job,
};
use ballast_core_api::Finding;
use futures::future::{BoxFuture, join_all};
use jiff::SignedDuration;
use serde_json::{Value, json};

use self::steps::Applied;
use super::{
    run::{self, Call, Seen},
    switch::{self, Nodes},
    task::Started,
};
use crate::datacenter::{
    lock::Lock,
    observe::{any_change, ask},
};

pub(super) struct Restore;

pub(super) struct Model {
    backup: String,
    datacenter: String,
    only: Vec<String>,
    patience: SignedDuration,
    ended: bool,
}

#[derive(Default)]
pub(super) struct Observed {
    seen: Seen,
    ring_lock: Lock,
    nodes: Nodes,
    locks: Vec<ObjectRef>,
}

/// Whether the job with this key exists and has not ended.
pub(crate) async fn runs_restore(reader: &Reader, namespace: &str, key: &str) -> Result<bool> {
    let jobs: Vec<Started> = reader.all(super::RESTORE, namespace).await?;
    Ok(jobs.iter().any(|job| job.metadata.uid == key && job.status.finish_time.is_none()))
}

impl Driver for Restore {
    const KIND: Kind = super::RESTORE;
    const IS_DATABASE: bool = false;

    type Resource = MedusaRestoreJob;
    type Model = Model;
    type Applied = Applied;
    type Observed = Observed;
    type Call = Call;

    fn watches() -> Vec<Watch> {
        run::watches()
    }

    fn resolve(resource: &MedusaRestoreJob, _: &Settings) -> Resolved<Model> {
        let (spec, mut findings) = (&resource.spec, Vec::new());
        let given = [("spec.backup", &spec.backup), (run::DATACENTER_FIELD, &spec.cassandra_datacenter)];
        let empty = given.into_iter().filter(|(_, name)| name.is_empty()).map(|(field, _)| field);
        // An empty list must not come to mean everything.
        let empty =
            empty.chain(spec.tables.as_ref().filter(|tables| tables.is_empty()).map(|_| "spec.tables"));
        findings.extend(empty.map(|field| Finding::error("Required", field, "It is empty.", "Name one.")));
        let model = Model {
            backup: spec.backup.clone(),
            datacenter: spec.cassandra_datacenter.clone(),
            only: spec.tables.clone().unwrap_or_default(),
            patience: job::patience(&resource.metadata, &mut findings),
            ended: resource.status.as_ref().is_some_and(|status| status.progress.finish_time.is_some()),
        };
        findings.retain(|_| !model.ended);
        Resolved::new(model, findings)
    }

    fn review_edit(_: &Model, _: &Model, applied: &Applied) -> Vec<Finding> {
        Vec::from_iter(applied.route.as_ref().map(|_| job::refuse_edit()))
    }

    /// A job that is being deleted still needs its record to put the old data back.
    fn outlives_resource(_: &Model) -> bool {
        true
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Observed> {
        let (Subject { model, applied, .. }, job) = (subject, subject.reference);
        if model.ended {
            return Ok(Observed { locks: run::held_locks(reader, job).await?, ..Observed::default() });
        }
        let seen =
            Seen::read(reader, job, &model.datacenter, |site| applied.assignment(model, &job.uid, site))
                .await?;
        let Some(site) = &seen.site else { return Ok(Observed::default()) };
        let ring_lock = Lock::read(reader, &site.names.ring_lock(), job, |_| false).await?;
        let pods = site.pods.iter().filter(|_| applied.step.asks_agents());
        let nodes = join_all(pods.map(|pod| ask(pod.clone(), site.certificates.as_ref()))).await;
        let nodes = nodes.into_iter().map(|node| (node.pod.name().to_owned(), node)).collect();
        Ok(Observed { seen, ring_lock, nodes, locks: Vec::new() })
    }

    fn plan(subject: &Subject<'_, Self>, observed: &Observed) -> Plan<Applied, Call> {
        plan::plan(subject, observed)
    }

    async fn perform(call: &Call, _: &Subject<'_, Self>, observed: &Observed, _: &Writer) -> Result<()> {
        match call {
            Call::Start(pods) => observed.seen.start(pods).await,
            Call::Switch { key, steps } => switch::perform(&observed.nodes, key, steps).await,
        }
    }

    fn long_poll(_: &Subject<'_, Self>, observed: &Observed) -> Option<BoxFuture<'static, ()>> {
        observed.seen.any_change().or_else(|| any_change(observed.nodes.values()))
    }

    fn report_error(status: &mut Value, finding: &Finding) {
        status["message"] = json!(finding.cause);
        if status["restoreKey"].is_null() {
            status["restoreKey"] = json!("");
        }
    }
}
