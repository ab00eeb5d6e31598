//! MedusaBackupJob: every node uploads its part, and the bucket then has to show a complete backup.

use std::collections::BTreeMap;

use anyhow::Result;
use ballast_agent::cassandra::sidecar::protocol::Work;
use ballast_backup::medusa::check_name;
use ballast_cassandra_api::{BackupType, MedusaBackupJob};
use ballast_control::{
    Action, Driver, Kind, ObjectRef, Plan, Reader, Resolved, Settings, Subject, Watch, Writer,
    job::{self, Effort},
};
use ballast_core_api::Finding;
use futures::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    entry::{self, Listed},
    run::{self, Assignment, Call, Run, Seen, Verdict},
    site::Site,
};

pub(super) struct BackupJob;

pub(super) struct Model {
    datacenter: String,
    differential: bool,
    patience: SignedDuration,
    ended: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Applied {
    started: Option<Timestamp>,
    /// The ring when it started: each pod by its host ID.
    pods: BTreeMap<String, String>,
    uploaded: bool,
    /// Why it was given up, and the pods that had not finished.
    failure: Option<(String, Vec<String>)>,
    effort: Effort,
}

#[derive(Default)]
pub(super) struct Observed {
    seen: Seen,
    entry: Option<Listed>,
    locks: Vec<ObjectRef>,
}

/// A name that Medusa's tools could not cope with.
pub(super) fn review_name(name: &str, backup_type: BackupType) -> Option<Finding> {
    let cause = check_name(name, backup_type == BackupType::Differential).err()?;
    Some(Finding::error("InvalidName", "metadata.name", cause, "Choose another name."))
}

impl Driver for BackupJob {
    const KIND: Kind = super::JOB;
    const IS_DATABASE: bool = false;

    type Resource = MedusaBackupJob;
    type Model = Model;
    type Applied = Applied;
    type Observed = Observed;
    type Call = Call;

    fn watches() -> Vec<Watch> {
        [run::watches(), [super::JOB, super::BACKUP].map(Watch::all).into()].concat()
    }

    fn resolve(resource: &MedusaBackupJob, _: &Settings) -> Resolved<Model> {
        let ended = resource.status.as_ref().is_some_and(|status| status.progress.finish_time.is_some());
        let (name, spec) = (resource.metadata.name.as_deref().unwrap_or_default(), &resource.spec);
        let mut findings = Vec::from_iter(review_name(name, spec.backup_type).filter(|_| !ended));
        let patience = job::patience(&resource.metadata, &mut findings);
        findings.retain(|_| !ended);
        let differential = spec.backup_type == BackupType::Differential;
        Resolved::new(
            Model { datacenter: spec.cassandra_datacenter.clone(), differential, patience, ended },
            findings,
        )
    }

    fn review_edit(_: &Model, _: &Model, applied: &Applied) -> Vec<Finding> {
        Vec::from_iter(applied.started.map(|_| job::refuse_edit()))
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Observed> {
        let (Subject { model, applied, .. }, job) = (subject, subject.reference);
        if model.ended {
            return Ok(Observed { locks: run::held_locks(reader, job).await?, ..Observed::default() });
        }
        let (id, work) = if applied.failure.is_some() {
            (format!("{}-abandon", job.uid), Work::Abandon)
        } else {
            let (name, pods) = (job.name.clone(), applied.pods.clone());
            (job.uid.clone(), Work::Backup { name, differential: model.differential, pods })
        };
        let pods = applied.pods.values().filter(|_| !applied.uploaded);
        let assignment = Assignment { id, work: pods.map(|pod| (pod.clone(), work.clone())).collect() };
        Ok(Observed {
            seen: Seen::read(reader, job, &model.datacenter, |_| assignment).await?,
            entry: reader.get(super::BACKUP, &job.namespace, &job.name).await?,
            locks: Vec::new(),
        })
    }

    fn plan(subject: &Subject<'_, Self>, observed: &Observed) -> Plan<Applied, Call> {
        let (model, applied, seen) = (subject.model, subject.applied, &observed.seen);
        if model.ended {
            return run::ended(&subject.resource.status, &observed.locks);
        }
        let (plan, effort) = (Plan::new(applied.clone()), applied.effort.clone());
        let mut run = Run { plan, seen, effort, patience: model.patience, now: subject.now };
        run.plan.status = json!({"startTime": applied.started.map(job::seconds), "finished": seen.done()});
        if let Some((cause, failed)) = &applied.failure {
            give_up(&mut run, cause, failed);
        } else {
            let verdict = run
                .site(&model.datacenter)
                .map_or_else(|verdict| verdict, |site| advance(&mut run, subject, observed, site));
            if let Verdict::Failed(cause) = verdict {
                run.plan.applied.failure = Some((cause, seen.undone()));
            }
        }
        run.report("BackingUp", "Backing up.");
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

fn advance(
    run: &mut Run<Applied>,
    subject: &Subject<BackupJob>,
    observed: &Observed,
    site: &Site,
) -> Verdict {
    let (applied, job) = (subject.applied, subject.reference);
    if let Some(adoption) = run::adoption(job, &subject.resource.metadata, &site.reference) {
        run.plan.push(adoption);
    }
    if !run.has_turn(site) {
        return Verdict::Underway;
    }
    if applied.started.is_none() {
        let known =
            site.members.iter().map(|(pod, member)| Ok((member.host_id.clone().ok_or(pod)?, pod.clone())));
        match known.collect() {
            Ok(pods) => run.plan.applied = Applied { started: Some(run.now), pods, ..Applied::default() },
            Err::<_, &String>(pod) => {
                return run.endure(0, Some(format!("Pod {pod} has yet to join the ring.")));
            }
        }
        run.effort = Effort::default();
        return Verdict::Underway;
    }
    if !applied.uploaded {
        let verdict = run.drive();
        run.plan.applied.uploaded = matches!(verdict, Verdict::Done(_));
        return verdict;
    }
    run.plan.status["finished"] = json!(applied.pods.values().collect::<std::collections::BTreeSet<_>>());
    let Some(entry) = &observed.entry else {
        let entry =
            entry::object(&job.namespace, &job.name, &subject.model.datacenter, subject.model.differential);
        run.plan.push(Action::Create(entry));
        return Verdict::Underway;
    };
    // One from well before this job describes another backup, in another bucket.
    let times = applied.started.zip(entry.metadata.creation_timestamp);
    if times.is_some_and(|(started, created)| started.duration_since(created).as_mins() > 0) {
        run.plan.push(Action::Delete(entry.metadata.reference(super::BACKUP)));
    } else if entry.is_complete() {
        let status = &entry.status;
        let (files, total) =
            (status.total_files.unwrap_or_default(), status.total_size.as_deref().unwrap_or_default());
        run.succeed(format!("The backup has {files} files, {total} in all."));
    } else if let Some(fault) = entry.status.findings.first() {
        return run.endure(0, Some(fault.cause.clone()));
    }
    Verdict::Underway
}

/// Snapshots pin disk space. A sidecar that cannot be told drops its own later.
fn give_up(run: &mut Run<Applied>, cause: &str, failed: &[String]) {
    let untold: Vec<_> =
        run.seen.jobs.iter().filter(|(_, job)| **job == Ok(None)).map(|(pod, _)| pod.clone()).collect();
    if !untold.is_empty() {
        run.plan.call(Call::Start(untold));
    } else if run.seen.pods(|job| job.outcome.is_none()).is_empty() {
        let pods = run.plan.applied.pods.values();
        run.plan.status["finished"] = pods.filter(|pod| !failed.contains(pod)).cloned().collect();
        // Scripts tell a failure by this list, so it is never empty.
        run.plan.status["failed"] = if failed.is_empty() { json!(["operator"]) } else { json!(failed) };
        run.fail("BackupFailed", cause, "Remove the cause, and create another job.");
    }
}
