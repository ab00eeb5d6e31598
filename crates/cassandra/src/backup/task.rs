//! MedusaTask: one sidecar purges, verifies or lists the bucket for the whole datacenter.

use std::collections::BTreeMap;

use anyhow::Result;
use ballast_agent::cassandra::sidecar::protocol::{Answer, Work};
use ballast_backup::medusa::{Backup, Purged};
use ballast_cassandra_api::{JobProgress, MedusaOperation as Operation, MedusaTask, MedusaTaskSpec};
use ballast_control::{
    Action, Driver, Kind, Object, ObjectRef, Plan, Reader, Resolved, Settings, Subject, Watch, Writer,
    job::{self, Effort},
    live::Meta,
};
use ballast_core_api::Finding;
use futures::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    entry::{self, Listed},
    run::{self, Assignment, Call, Run, Seen, Verdict},
    site::Site,
};
use crate::findings::given;

pub(super) struct Task;

pub(super) struct Model {
    spec: MedusaTaskSpec,
    patience: SignedDuration,
    ended: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Applied {
    started: Option<Timestamp>,
    effort: Effort,
}

#[derive(Default)]
pub(super) struct Observed {
    seen: Seen,
    entries: Vec<Listed>,
    jobs: Vec<Started>,
    has_sync: bool,
    locks: Vec<ObjectRef>,
}

/// What other kinds read of a job or a task.
#[derive(Deserialize)]
pub(super) struct Started {
    pub metadata: Meta,
    #[serde(default)]
    pub status: JobProgress,
}

impl Driver for Task {
    const KIND: Kind = super::TASK;
    const IS_DATABASE: bool = false;

    type Resource = MedusaTask;
    type Model = Model;
    type Applied = Applied;
    type Observed = Observed;
    type Call = Call;

    fn watches() -> Vec<Watch> {
        [run::watches(), [super::TASK, super::JOB, super::BACKUP].map(Watch::all).into()].concat()
    }

    fn resolve(resource: &MedusaTask, _: &Settings) -> Resolved<Model> {
        let (spec, mut findings) = (resource.spec.clone(), Vec::new());
        let names_backup = matches!(spec.operation, Operation::Verify | Operation::PrepareRestore);
        if names_backup && given(spec.backup_name.as_ref()).is_none() {
            findings.push(Finding::error(
                "Required",
                "spec.backupName",
                "This operation is about one backup.",
                "Name it.",
            ));
        }
        let patience = job::patience(&resource.metadata, &mut findings);
        let ended = resource.status.as_ref().is_some_and(|status| status.progress.finish_time.is_some());
        findings.retain(|_| !ended);
        Resolved::new(Model { spec, patience, ended }, findings)
    }

    fn review_edit(_: &Model, _: &Model, applied: &Applied) -> Vec<Finding> {
        Vec::from_iter(applied.started.map(|_| job::refuse_edit()))
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Observed> {
        let (spec, task) = (&subject.model.spec, subject.reference);
        if subject.model.ended {
            return Ok(Observed { locks: run::held_locks(reader, task).await?, ..Observed::default() });
        }
        let assign = |site: &Site| Assignment::single(task.uid.clone(), site.any_pod(), work(spec, site));
        let seen = Seen::read(reader, task, &spec.cassandra_datacenter, assign).await?;
        let mut observed = Observed { seen, ..Observed::default() };
        observed.has_sync =
            reader.get::<Started>(super::TASK, &task.namespace, &sync_name(task)).await?.is_some();
        if spec.operation == Operation::Sync {
            observed.entries = reader.all(super::BACKUP, &task.namespace).await?;
            observed.jobs = reader.all(super::JOB, &task.namespace).await?;
        }
        Ok(observed)
    }

    fn plan(subject: &Subject<'_, Self>, observed: &Observed) -> Plan<Applied, Call> {
        let (model, applied, seen) = (subject.model, subject.applied, &observed.seen);
        if model.ended {
            return run::ended(&subject.resource.status, &observed.locks);
        }
        let (plan, effort) = (Plan::new(applied.clone()), applied.effort.clone());
        let mut run = Run { plan, seen, effort, patience: model.patience, now: subject.now };
        let site = run.site(&model.spec.cassandra_datacenter);
        if let Verdict::Failed(cause) =
            site.map_or_else(|verdict| verdict, |site| advance(&mut run, subject, observed, site))
        {
            let failed = seen.jobs.keys().next().map_or("operator", String::as_str);
            run.plan.status["failed"] = json!([failed]);
            run.fail("TaskFailed", cause, "Remove the cause, and create another task.");
        }
        run.plan.status["startTime"] = json!(run.plan.applied.started.map(job::seconds));
        run.report("Running", "Working on the bucket.");
        run.plan.applied.effort = run.effort;
        run.plan
    }

    async fn perform(call: &Call, _: &Subject<'_, Self>, observed: &Observed, _: &Writer) -> Result<()> {
        let Call::Start(pods) = call else { return Ok(()) };
        observed.seen.start(pods).await
    }

    fn long_poll(_: &Subject<'_, Self>, observed: &Observed) -> Option<BoxFuture<'static, ()>> {
        observed.seen.any_change()
    }
}

fn work(spec: &MedusaTaskSpec, site: &Site) -> Work {
    let (name, datacenter) = (spec.backup_name.clone().unwrap_or_default(), site.datacenter.clone());
    let retention = site.destination.as_ref().map_or_default(|destination| destination.retention);
    match spec.operation {
        Operation::Sync => Work::List,
        Operation::Purge => Work::Purge { datacenter, retention },
        Operation::Verify => Work::Verify { name, datacenter },
        Operation::PrepareRestore => Work::Survey { name, datacenter, only: Vec::new() },
    }
}

fn sync_name(purge: &ObjectRef) -> String {
    format!("{}-sync", purge.name)
}

fn advance(run: &mut Run<Applied>, subject: &Subject<Task>, observed: &Observed, site: &Site) -> Verdict {
    let (spec, task) = (&subject.model.spec, subject.reference);
    if let Some(adoption) = run::adoption(task, &subject.resource.metadata, &site.reference) {
        run.plan.push(adoption);
    }
    if spec.operation == Operation::Purge && !run.has_turn(site) {
        return Verdict::Underway;
    }
    let started = *run.plan.applied.started.get_or_insert(run.now);
    let (pod, answer) = match run.drive() {
        Verdict::Done(answers) => answers.into_iter().next().unwrap_or((String::new(), Answer::Done)),
        other => return other,
    };
    let mut finished = json!([{"podName": pod}]);
    let message = match answer {
        Answer::Listed(backups) => sync(run, observed, site, &backups, started),
        Answer::Purged(_) if !observed.has_sync => {
            let spec = json!({"cassandraDatacenter": spec.cassandra_datacenter, "operation": "sync"});
            run.plan.push(Action::Create(Object::new(
                super::TASK,
                &task.namespace,
                &sync_name(task),
                json!({"spec": spec}),
            )));
            None
        }
        Answer::Purged(nodes) => {
            finished = results(&nodes);
            let backups = nodes.values().map(|node| node.backups).max().unwrap_or_default();
            Some(format!("It deleted {backups} backups."))
        }
        Answer::Verified(verified) => Some(verified.to_string()),
        Answer::Surveyed(_) | Answer::Done => Some("The backup is complete.".into()),
    };
    if let Some(message) = message {
        run.plan.status["finished"] = finished;
        run.succeed(message);
    }
    Verdict::Underway
}

/// Gives the result once nothing is left to do.
fn sync(
    run: &mut Run<Applied>,
    observed: &Observed,
    site: &Site,
    backups: &[Backup],
    started: Timestamp,
) -> Option<String> {
    let (ObjectRef { namespace, name: datacenter, .. }, steps) = (&site.reference, run.plan.steps.len());
    // Kubernetes cannot name every backup that Medusa can. Those are still restored by name.
    let is_name = |name: &str| {
        let is_label = |label: &str| {
            label == crate::names::label_value(label).to_lowercase().replace('_', "") && !label.is_empty()
        };
        name.len() <= 253 && name.split('.').all(is_label)
    };
    let own =
        backups.iter().filter(|backup| backup.datacenter == site.datacenter && backup.finished.is_some());
    let own: Vec<_> = own.filter(|backup| is_name(&backup.name)).collect();
    let mut unread = false;
    for backup in &own {
        match observed.entries.iter().find(|entry| entry.metadata.name == backup.name) {
            Some(entry) => unread |= !entry.is_complete() && entry.status.findings.is_empty(),
            None => run.plan.push(Action::Create(entry::object(
                namespace,
                &backup.name,
                datacenter,
                backup.differential,
            ))),
        }
    }
    for Listed { metadata, spec, .. } in &observed.entries {
        let is_older = metadata.creation_timestamp.is_some_and(|time| time.as_second() < started.as_second());
        let is_lost = backups.iter().all(|backup| backup.name != metadata.name);
        if spec.cassandra_datacenter == *datacenter && is_older && is_lost && !metadata.deleting() {
            let job = observed
                .jobs
                .iter()
                .find(|job| job.metadata.name == metadata.name && job.status.finish_time.is_some());
            job.inspect(|job| run.plan.push(Action::Delete(job.metadata.reference(super::JOB))));
            run.plan.push(Action::Delete(metadata.reference(super::BACKUP)));
        }
    }
    (!unread && run.plan.steps.len() == steps)
        .then(|| format!("The bucket has {} complete backups of it.", own.len()))
}

fn results(nodes: &BTreeMap<String, Purged>) -> Value {
    let result = |(pod, purged): (&String, &Purged)| {
        json!({
            "podName": pod,
            "nbBackupsPurged": purged.backups,
            "nbObjectsPurged": purged.objects,
            "totalPurgedSize": purged.bytes,
            "totalObjectsWithinGcGrace": purged.in_grace,
        })
    };
    nodes.iter().map(result).collect()
}
