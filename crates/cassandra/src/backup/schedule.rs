//! MedusaBackupSchedule: creates backup jobs or purge tasks.

use std::convert::Infallible;

use anyhow::Result;
use ballast_cassandra_api::{MedusaBackupSchedule, MedusaBackupScheduleSpec, ScheduledOperation};
use ballast_control::{
    Action, Driver, Kind, Object, ObjectRef, Plan, Reader, Resolved, Settings, Subject, Watch, job,
    live::Bare,
    schedule::{Schedule, beyond_history, run_label},
};
use ballast_core_api::Finding;
use serde_json::json;

use super::{job::review_name, run, task::Started};
use crate::{
    datacenter,
    findings::{given, missing_target},
};

/// How many purges and failed backups stay on record. A good backup's job goes with the backup.
const HISTORY: usize = 5;

pub(super) struct BackupSchedule;

pub(super) struct Model {
    spec: MedusaBackupScheduleSpec,
    schedule: Schedule,
    /// Of its runs.
    kind: Kind,
}

pub(super) struct Observed {
    datacenter: Option<ObjectRef>,
    runs: Vec<Started>,
}

impl Driver for BackupSchedule {
    const KIND: Kind = super::SCHEDULE;
    const IS_DATABASE: bool = false;

    type Resource = MedusaBackupSchedule;
    type Model = Model;
    type Applied = ();
    type Observed = Observed;
    type Call = Infallible;

    fn watches() -> Vec<Watch> {
        [datacenter::KIND, super::SCHEDULE, super::JOB, super::TASK].map(Watch::all).into()
    }

    fn resolve(resource: &MedusaBackupSchedule, _: &Settings) -> Resolved<Model> {
        let spec = resource.spec.clone();
        let kind = if spec.operation_type == ScheduledOperation::Backup { super::JOB } else { super::TASK };
        let run_name = format!("{}-0", resource.metadata.name.as_deref().unwrap_or_default());
        let mut findings = Vec::from_iter(
            review_name(&run_name, spec.backup_spec.backup_type).filter(|_| kind == super::JOB),
        );
        if !matches!(given(spec.concurrency_policy.as_ref()), None | Some("Allow" | "Forbid")) {
            let (cause, fix) = ("It is neither Allow nor Forbid, so Forbid is used.", "Choose one of them.");
            findings.push(Finding::warning("InvalidValue", "spec.concurrencyPolicy", cause, fix));
        }
        match Schedule::parse(&spec.cron_schedule, "spec.cronSchedule") {
            Ok(schedule) => Resolved::new(Model { spec, schedule, kind }, findings),
            Err(fault) => Resolved::refused([findings, vec![fault]].concat()),
        }
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Observed> {
        let (Model { spec, kind, .. }, ObjectRef { namespace, name, .. }) =
            (subject.model, subject.reference);
        let datacenter: Option<Bare> =
            reader.get(datacenter::KIND, namespace, &spec.backup_spec.cassandra_datacenter).await?;
        let (label, value) = run_label(name);
        Ok(Observed {
            datacenter: datacenter.map(|datacenter| datacenter.metadata.reference(datacenter::KIND)),
            runs: reader.labelled(*kind, namespace, (label, &value)).await?,
        })
    }

    fn plan(subject: &Subject<'_, Self>, observed: &Observed) -> Plan<(), Infallible> {
        let (Model { spec, schedule, kind }, resource) = (subject.model, subject.resource);
        let last = resource.status.as_ref().and_then(|status| job::time(status.last_execution.as_ref()));
        let runs: Vec<_> = observed.runs.iter().map(|run| &run.metadata).collect();
        let turn = schedule.turn(&resource.metadata, last, &runs, subject.now);
        let mut plan = Plan::new(());
        plan.status = json!({"lastExecution": turn.last.map(job::seconds)});
        let target = &spec.backup_spec.cassandra_datacenter;
        let Some(datacenter) = &observed.datacenter else {
            plan.findings.push(missing_target(
                "spec.backupSpec.cassandraDatacenter",
                datacenter::KIND.name,
                target,
            ));
            return plan;
        };
        if let Some(adoption) = run::adoption(subject.reference, &resource.metadata, datacenter) {
            plan.push(adoption);
        }
        if spec.disabled == Some(true) {
            plan.ready("Disabled", "It starts nothing.");
            return plan;
        }
        plan.status["nextSchedule"] = json!(turn.next.map(job::seconds));
        plan.recheck_in(turn.wait);
        plan.ready("Scheduled", "");

        let (ended, running): (Vec<_>, Vec<_>) =
            observed.runs.iter().partition(|run| run.status.finish_time.is_some());
        match (turn.due, running.first().filter(|_| spec.concurrency_policy.as_deref() != Some("Allow"))) {
            (Some(_), Some(run)) => {
                plan.ready("Waiting", format!("A run is due once {} has ended.", run.metadata.name));
            }
            (Some(name), None) => {
                let purge = json!({"cassandraDatacenter": target, "operation": "purge"});
                let (label, value) = run_label(&subject.reference.name);
                let body = json!({
                    "metadata": {"labels": {label: value}, "annotations": job::inherited(&resource.metadata)},
                    "spec": if *kind == super::JOB { json!(spec.backup_spec) } else { purge },
                });
                plan.push(Action::Create(Object::new(*kind, &datacenter.namespace, &name, body).kept()));
            }
            (None, _) => {}
        }
        let latest = ended.iter().max_by_key(|run| run.metadata.creation_timestamp);
        if let Some(run) = latest.filter(|run| !run.status.failed.is_empty()) {
            let (cause, code) = (
                format!("{} {} failed.", kind.name, run.metadata.name),
                if *kind == super::JOB { "BackupFailed" } else { "TaskFailed" },
            );
            plan.findings.push(Finding::warning(code, "spec.backupSpec", cause, "Its status says why."));
        }
        let spent = ended.iter().filter(|run| *kind == super::TASK || !run.status.failed.is_empty());
        for run in beyond_history(spent.map(|run| &run.metadata), HISTORY) {
            plan.push(Action::Delete(run.reference(*kind)));
        }
        plan
    }
}
