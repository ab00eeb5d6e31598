//! MedusaBackup: its status is read from the bucket, once.

use anyhow::Result;
use ballast_agent::cassandra::sidecar::protocol::{Answer, Survey, Work};
use ballast_backup::readable_size;
use ballast_cassandra_api::{MedusaBackup, MedusaBackupSpec, MedusaBackupStatus};
use ballast_control::{
    Driver, GoodBackup, Kind, Object, Plan, Reader, Resolved, Settings, Subject, Watch, Writer,
    job::{self, Effort},
    live::Meta,
    quantity,
};
use ballast_core_api::{Condition, Finding};
use futures::future::BoxFuture;
use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::{Value, json};

use super::run::{self, Assignment, Call, Run, Seen, Verdict};
use crate::datacenter;

const SUCCESS: &str = "SUCCESS";
/// A backup that the bucket lacks may be one that is still being written or copied.
const LOOK_AGAIN: SignedDuration = SignedDuration::from_mins(5);

pub(super) struct Entry;

/// What other kinds read of one.
#[derive(Deserialize)]
pub(super) struct Listed {
    pub metadata: Meta,
    pub spec: MedusaBackupSpec,
    #[serde(default)]
    pub status: MedusaBackupStatus,
}

impl Listed {
    pub fn is_complete(&self) -> bool {
        self.status.status.as_deref() == Some(SUCCESS)
    }
}

pub(super) fn object(namespace: &str, name: &str, datacenter: &str, differential: bool) -> Object {
    let spec = json!({"cassandraDatacenter": datacenter, "backupType": if differential { "differential" } else { "full" }});
    Object::new(super::BACKUP, namespace, name, json!({"spec": spec})).kept()
}

impl Driver for Entry {
    const KIND: Kind = super::BACKUP;
    const IS_DATABASE: bool = false;
    const GOOD_BACKUP: Option<fn(&Value) -> Option<GoodBackup>> = Some(good_backup);

    type Resource = MedusaBackup;
    type Model = String;
    type Applied = ();
    /// `None` once the status is known.
    type Observed = Option<Seen>;
    type Call = Call;

    fn watches() -> Vec<Watch> {
        run::watches()
    }

    fn resolve(resource: &MedusaBackup, _: &Settings) -> Resolved<String> {
        Resolved::new(resource.spec.cassandra_datacenter.clone(), Vec::new())
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Option<Seen>> {
        if subject.resource.status.as_ref().is_some_and(|status| status.status.as_deref() == Some(SUCCESS)) {
            return Ok(None);
        }
        let entry = subject.reference;
        let seen = Seen::read(reader, entry, subject.model, |site| {
            let id = format!("{}-{}", entry.uid, subject.now.as_second() / LOOK_AGAIN.as_secs());
            let work = Work::Survey {
                name: entry.name.clone(),
                datacenter: site.datacenter.clone(),
                only: Vec::new(),
            };
            Assignment::single(id, site.any_pod(), work)
        });
        seen.await.map(Some)
    }

    fn plan(subject: &Subject<'_, Self>, seen: &Option<Seen>) -> Plan<(), Call> {
        const COMPLETE: &str = "Every node finished it.";
        let mut plan = Plan::new(());
        plan.status = json!(subject.resource.status.clone().unwrap_or_default());
        let Some(seen) = seen else {
            plan.ready("Complete", COMPLETE);
            return plan;
        };
        let previous = plan.status.clone();
        let mut run = Run { plan, seen, effort: Effort::default(), patience: LOOK_AGAIN, now: subject.now };
        let verdict = run.site(subject.model).map_or_else(|verdict| verdict, |_| run.drive());
        run.plan.status = previous;
        match verdict {
            Verdict::Underway => run.report("Reading", "Reading it from the bucket."),
            Verdict::Failed(cause) => {
                let fix = "A sync task removes the resources of backups that the bucket has lost.";
                run.plan.findings.push(Finding::error("BackupUnusable", "metadata.name", cause, fix));
                run.plan.recheck_in(LOOK_AGAIN.unsigned_abs());
            }
            Verdict::Done(answers) => {
                if let Some(Answer::Surveyed(survey)) = answers.into_values().next() {
                    run.plan.status = status(&survey);
                    run.plan.set(Condition::new("Ready", true, "Complete", COMPLETE));
                }
            }
        }
        run.plan
    }

    async fn perform(call: &Call, _: &Subject<'_, Self>, seen: &Option<Seen>, _: &Writer) -> Result<()> {
        match (call, seen) {
            (Call::Start(pods), Some(seen)) => seen.start(pods).await,
            _ => Ok(()),
        }
    }

    fn long_poll(_: &Subject<'_, Self>, seen: &Option<Seen>) -> Option<BoxFuture<'static, ()>> {
        seen.as_ref()?.any_change()
    }
}

fn status(Survey { backup, contents, .. }: &Survey) -> Value {
    let nodes = backup.nodes.iter().map(|(host, node)| {
        // The field cannot hold those of RandomPartitioner.
        let tokens: Option<Vec<i64>> = node.tokens.iter().map(|token| token.parse().ok()).collect();
        json!({"host": host, "datacenter": backup.datacenter, "rack": node.rack, "tokens": tokens})
    });
    json!({
        "status": SUCCESS,
        "startTime": job::seconds(backup.started),
        "finishTime": backup.finished.map(job::seconds),
        "totalNodes": backup.nodes.len(),
        "finishedNodes": backup.nodes.len(),
        "totalFiles": contents.files,
        "totalSize": readable_size(contents.bytes),
        "nodes": nodes.collect::<Value>(),
    })
}

fn good_backup(resource: &Value) -> Option<GoodBackup> {
    let entry = Listed::deserialize(resource).ok().filter(Listed::is_complete)?;
    let size =
        entry.status.total_size.unwrap_or_default().replace(" B", "").replace(' ', "").replace('B', "i");
    Some(GoodBackup {
        namespace: entry.metadata.namespace,
        of: (datacenter::KIND.name, entry.spec.cassandra_datacenter),
        name: entry.metadata.name,
        finished: job::time(entry.status.finish_time.as_ref())?,
        bytes: quantity::bytes_of(&size.into()),
    })
}
