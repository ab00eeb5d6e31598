//! EtcdBackupSchedule: creates EtcdBackups, one at a time.

use std::convert::Infallible;

use anyhow::Result;
use ballast_control::{
    Action, Driver, Kind, Object, Plan, Reader, Resolved, Settings, Subject, Watch, job,
    live::Meta,
    schedule::{Schedule, beyond_history},
};
use ballast_core_api::{Condition, Finding};
use ballast_etcd_api::{
    v1alpha1::{EtcdBackupSchedule, EtcdBackupStatus},
    v1alpha2::EtcdSnapshotSpec,
};
use serde::Deserialize;
use serde_json::json;

use super::{
    location,
    request::{self, DESTINATION},
};

pub(super) struct BackupSchedule;

pub(super) struct Model {
    namespace: String,
    backup: EtcdSnapshotSpec,
    schedule: Schedule,
    /// How many runs of each phase stay on record.
    history: [(&'static str, usize); 2],
    settings: Settings,
}

pub(super) struct Observed {
    runs: Vec<Run>,
    faults: Vec<Finding>,
}

#[derive(Deserialize)]
struct Run {
    metadata: Meta,
    #[serde(default)]
    status: EtcdBackupStatus,
}

impl Run {
    fn is(&self, phase: &str) -> bool {
        self.status.phase.as_deref() == Some(phase)
    }

    fn ready(&self) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.kind == "Ready")
    }
}

impl Driver for BackupSchedule {
    const KIND: Kind = super::SCHEDULE;
    const IS_DATABASE: bool = false;

    type Resource = EtcdBackupSchedule;
    type Model = Model;
    type Applied = ();
    type Observed = Observed;
    type Call = Infallible;

    fn watches() -> Vec<Watch> {
        vec![Watch::all(super::BACKUP)]
    }

    fn resolve(resource: &EtcdBackupSchedule, settings: &Settings) -> Resolved<Model> {
        let spec = &resource.spec;
        let backup = EtcdSnapshotSpec::deserialize(json!(spec)).unwrap_or_default();
        let findings = request::review(&backup);
        let limit =
            |given: Option<i32>, usual| given.and_then(|limit| limit.try_into().ok()).unwrap_or(usual);
        let history = [
            ("Complete", limit(spec.successful_jobs_history_limit, 3)),
            ("Failed", limit(spec.failed_jobs_history_limit, 1)),
        ];
        let (namespace, settings) =
            (resource.metadata.namespace.clone().unwrap_or_default(), settings.clone());
        match Schedule::parse(&spec.schedule, "spec.schedule") {
            Ok(schedule) => Resolved::new(Model { namespace, backup, schedule, history, settings }, findings),
            Err(fault) => Resolved::refused([findings, vec![fault]].concat()),
        }
    }

    async fn check_references(model: &Model, reader: &Reader) -> Result<Vec<Finding>> {
        let Model { namespace, backup, settings, .. } = model;
        let cluster =
            crate::driver::find(reader, namespace, &backup.cluster_ref.name, true, settings).await?;
        let storage = location::open(&backup.destination, namespace, DESTINATION, reader).await?;
        Ok(cluster.err().into_iter().chain(storage.err()).collect())
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Observed> {
        let runs = reader.controlled_by(super::BACKUP, subject.reference).await?;
        Ok(Observed { runs, faults: Self::check_references(subject.model, reader).await? })
    }

    fn plan(subject: &Subject<'_, Self>, Observed { runs, faults }: &Observed) -> Plan<(), Infallible> {
        let (model, resource) = (subject.model, subject.resource);
        let previous = resource.status.clone().unwrap_or_default();
        let (last, known) =
            (job::time(previous.last_schedule_time.as_ref()), runs.iter().map(|run| &run.metadata));
        let turn = model.schedule.turn(&resource.metadata, last, &known.collect::<Vec<_>>(), subject.now);
        let successes = runs.iter().filter(|run| run.is("Complete"));
        let successes = successes.filter_map(|run| run.ready()?.last_transition_time.as_ref()?.parse().ok());
        let success = successes.chain(job::time(previous.last_successful_backup_time.as_ref())).max();

        let mut plan = Plan::new(());
        plan.status = json!({"lastScheduleTime": turn.last.map(job::seconds), "lastSuccessfulBackupTime": success.map(job::seconds)});
        plan.findings.clone_from(faults);
        plan.recheck_in(if faults.is_empty() { turn.wait } else { job::RECHECK * 5 });
        plan.ready(
            "Scheduled",
            turn.next.map_or_default(|next| format!("The next run is due at {next:.0}.")),
        );
        let (ended, running): (Vec<_>, Vec<_>) =
            runs.iter().partition(|run| run.is("Complete") || run.is("Failed"));
        if let Some(name) = turn.due.filter(|_| running.is_empty() && faults.is_empty()) {
            let annotations = job::inherited(&resource.metadata);
            let body = json!({"metadata": {"annotations": annotations}, "spec": model.backup});
            plan.push(Action::Create(Object::new(super::BACKUP, &model.namespace, &name, body)));
        }
        // The last run and the last good one always stay, since status and the metrics speak of them.
        let good =
            ended.iter().filter(|run| run.is("Complete")).max_by_key(|run| run.metadata.creation_timestamp);
        let latest = ended.iter().max_by_key(|run| run.metadata.creation_timestamp);
        let failure = latest.filter(|run| run.is("Failed")).and_then(|run| run.status.findings.first());
        plan.set(Condition::new("Failed", failure.is_some(), failure.map_or("", |_| "BackupFailed"), ""));
        plan.findings.extend(failure.map(|failure| {
            Finding::warning("BackupFailed", "spec", &failure.cause, "The next run tries again.")
        }));
        for (phase, limit) in model.history {
            let spent =
                beyond_history(ended.iter().filter(|run| run.is(phase)).map(|run| &run.metadata), limit);
            for run in spent
                .into_iter()
                .filter(|run| latest.into_iter().chain(good).all(|kept| kept.metadata.uid != run.uid))
            {
                plan.push(Action::Delete(run.reference(super::BACKUP)));
            }
        }
        plan
    }
}
