//! What every job on a datacenter does: have sidecars do one step, outlast trouble, report, and end once.

use std::{collections::BTreeMap, fmt, time::Duration};

use anyhow::{Context, Result};
use ballast_agent::cassandra::sidecar::protocol::{Answer, Job, JobState, Work};
use ballast_backup::Progress;
use ballast_control::{
    Action, Halt, Object, ObjectRef, Plan, Reader, Watch,
    job::{self, Effort},
    kind,
    live::Meta,
};
use ballast_core_api::{Condition, Finding};
use futures::{
    FutureExt,
    future::{BoxFuture, join_all, select_all},
};
use jiff::{SignedDuration, Timestamp};
use kube::api::ObjectMeta;
use serde::Serialize;
use serde_json::{Value, json};

use super::{sidecar::Sidecar, site::Site, switch, task::Started};
use crate::{
    datacenter::{self, lock::Lock},
    names::CLUSTER_LABEL,
};

/// How often progress is reported.
const POLL: Duration = Duration::from_secs(2);
pub(super) const DATACENTER_FIELD: &str = "spec.cassandraDatacenter";

/// One step: its ID, and what each pod does in it.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Assignment {
    pub id: String,
    pub work: BTreeMap<String, Work>,
}

impl Assignment {
    pub fn single(id: String, pod: String, work: Work) -> Self {
        Self { id, work: [(pod, work)].into() }
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Call {
    /// Hands these pods their part of the assignment that was observed.
    Start(Vec<String>),
    Switch {
        key: String,
        steps: switch::Steps,
    },
}

#[derive(Default)]
pub(super) struct Seen {
    pub site: Option<Site>,
    /// Its holder may write to the datacenter's part of the bucket, or restore.
    pub lock: Lock,
    /// The lock, if its holder was deleted with `--cascade=orphan`.
    stray_lock: Option<ObjectRef>,
    pub assignment: Assignment,
    /// By pod: the job, if the sidecar has heard of it, or why it gives no answer.
    pub jobs: BTreeMap<String, Result<Option<JobState>, String>>,
}

pub(super) enum Verdict {
    Done(BTreeMap<String, Answer>),
    Underway,
    /// With a sentence.
    Failed(String),
}

pub(super) fn watches() -> Vec<Watch> {
    vec![
        Watch::all(datacenter::KIND),
        Watch::all(kind::CONFIG_MAP),
        Watch::labelled(kind::POD, CLUSTER_LABEL),
    ]
}

impl Seen {
    pub async fn read(
        reader: &Reader,
        job: &ObjectRef,
        datacenter: &str,
        assign: impl FnOnce(&Site) -> Assignment,
    ) -> Result<Self> {
        let Some(site) = Site::read(reader, &job.namespace, datacenter).await? else {
            return Ok(Self::default());
        };
        let (lock, stray_lock) = turn(reader, job, &site).await?;
        let assignment = assign(&site);
        let ask = async |pod: String| {
            let state = match site.sidecar(&pod) {
                Some(sidecar) => sidecar.state(&assignment.id, Duration::ZERO).await,
                None => Err(anyhow::anyhow!("it is not running")),
            };
            (pod, state.map_err(|error| error.root_cause().to_string()))
        };
        let jobs = join_all(assignment.work.keys().cloned().map(ask)).await.into_iter().collect();
        Ok(Self { site: Some(site), lock, stray_lock, assignment, jobs })
    }

    pub async fn start(&self, pods: &[String]) -> Result<()> {
        let site = self.site.as_ref().context("the datacenter is gone")?;
        // What only touches the volume must go on without a bucket.
        let storage = site.destination.as_ref().map_or_default(|destination| destination.storage.clone());
        let start = async |pod: String| {
            let job = Job { storage: storage.clone(), work: self.assignment.work[&pod].clone() };
            let started =
                site.sidecar(&pod).context("it is not running")?.start(&self.assignment.id, &job).await;
            started.with_context(|| format!("Pod {pod} has yet to take up its work"))
        };
        let outcomes: Result<Vec<_>> = join_all(pods.iter().cloned().map(start)).await.into_iter().collect();
        outcomes.map(drop).map_err(|error| Halt::Waiting(format!("{error:#}")).into())
    }

    /// Ends with the first job that does, or else when it is time to report progress.
    pub fn any_change(&self) -> Option<BoxFuture<'static, ()>> {
        let wait = |sidecar: Sidecar| {
            let id = self.assignment.id.clone();
            async move { drop(sidecar.state(&id, POLL).await) }.boxed()
        };
        let sidecars = self
            .pods(|job| job.outcome.is_none())
            .into_iter()
            .filter_map(|pod| self.site.as_ref()?.sidecar(&pod));
        let waits: Vec<_> = sidecars.map(wait).collect();
        (!waits.is_empty()).then(|| select_all(waits).map(drop).boxed())
    }

    pub fn pods(&self, wanted: impl Fn(&JobState) -> bool) -> Vec<String> {
        let chosen = self.jobs.iter().filter(|(_, job)| matches!(job, Ok(Some(job)) if wanted(job)));
        chosen.map(|(pod, _)| pod.clone()).collect()
    }

    pub fn done(&self) -> Vec<String> {
        self.pods(|job| matches!(job.outcome, Some(Ok(_))))
    }

    pub fn undone(&self) -> Vec<String> {
        let done = self.done();
        self.jobs.keys().filter(|pod| !done.contains(pod)).cloned().collect()
    }

    fn progress(&self) -> Progress {
        let each = self.jobs.values().flatten().flatten().map(|job| job.progress);
        each.fold(Progress::default(), |sum, one| Progress {
            done: sum.done + one.done,
            total: sum.total + one.total,
        })
    }
}

async fn turn(reader: &Reader, job: &ObjectRef, site: &Site) -> Result<(Lock, Option<ObjectRef>)> {
    // A foreground deletion takes a restore's lock while it still has the old data to put back.
    let restores: Vec<Started> = reader.all(super::RESTORE, &job.namespace).await?;
    let is_undoing = |other: &&Started| other.metadata.deleting() && other.status.finish_time.is_none();
    if let Some(other) = restores.iter().filter(is_undoing).find(|other| other.metadata.uid != job.uid) {
        return Ok((Lock::HeldBy(format!("{} {}", super::RESTORE.name, other.metadata.name)), None));
    }
    let mut stray = None;
    let is_ours = |lock: &Meta| {
        stray = Some(lock.reference(kind::CONFIG_MAP));
        false
    };
    Ok((Lock::read(reader, &site.names.backup_lock(), job, is_ours).await?, stray))
}

/// One pass over a job, in the making.
pub(super) struct Run<'a, A> {
    pub plan: Plan<A, Call>,
    pub seen: &'a Seen,
    pub effort: Effort,
    pub patience: SignedDuration,
    pub now: Timestamp,
}

impl<'a, A> Run<'a, A> {
    /// The site if work can go on there, or else what that means for the job.
    pub fn site(&mut self, datacenter: &str) -> Result<&'a Site, Verdict> {
        let trouble = match &self.seen.site {
            None => format!("CassandraDatacenter {datacenter} does not exist."),
            Some(Site { destination: Err(why), .. }) => why.clone(),
            Some(site) => return Ok(site),
        };
        Err(self.endure(0, Some(trouble)))
    }

    /// Takes the datacenter's lock, and says whether this job has it. Waiting is no trouble: its holder will end.
    pub fn has_turn(&mut self, site: &Site) -> bool {
        self.plan.prune(&self.seen.stray_lock);
        match &self.seen.lock {
            Lock::Free => {
                self.plan.push(Action::Create(lock(&site.reference.namespace, &site.names.backup_lock())));
            }
            Lock::HeldBy(holder) => self.plan.not_ready("Queued", format!("{holder} goes first.")),
            Lock::Ours(_) => return true,
        }
        false
    }

    /// Starts the parts that are missing or failed, and sums up the rest.
    pub fn drive(&mut self) -> Verdict {
        let (mut answers, mut due, mut trouble) = (BTreeMap::new(), Vec::new(), None);
        for (pod, job) in &self.seen.jobs {
            match job.as_ref().map(|job| job.as_ref().map(|job| &job.outcome)) {
                Err(why) => {
                    trouble = Some(format!("The backup sidecar of pod {pod} does not answer: {why}."));
                }
                Ok(None) => due.push(pod.clone()),
                Ok(Some(None)) => {}
                Ok(Some(Some(Ok(answer)))) => drop(answers.insert(pod.clone(), answer.clone())),
                Ok(Some(Some(Err(failure)))) if failure.lasting && self.patience != SignedDuration::MAX => {
                    return Verdict::Failed(format!("Pod {pod}: {failure}."));
                }
                Ok(Some(Some(Err(failure)))) => {
                    trouble = Some(format!("Pod {pod}: {failure}."));
                    due.push(pod.clone());
                }
            }
        }
        if answers.len() == self.seen.jobs.len() {
            self.effort = Effort::default();
            return Verdict::Done(answers);
        }
        let Progress { done, total } = self.seen.progress();
        self.plan.status["transfer"] =
            json!((total > 0).then(|| json!({"doneBytes": done, "totalBytes": total})));
        self.plan.status["inProgress"] = json!(self.seen.undone());
        let verdict = self.endure(done + answers.len() as u64, trouble);
        if matches!(verdict, Verdict::Underway) && !due.is_empty() {
            self.plan.call(Call::Start(due));
        }
        verdict
    }

    pub fn endure(&mut self, progress: u64, trouble: Option<String>) -> Verdict {
        if trouble.is_some() {
            self.plan.recheck_in(job::RECHECK);
        }
        self.effort
            .note(progress, trouble, self.patience, self.now)
            .map_or(Verdict::Underway, Verdict::Failed)
    }

    /// Says what the job does, unless it has just ended or waits for its turn.
    pub fn report(&mut self, reason: &str, doing: &str) {
        if self.plan.conditions.is_empty() {
            self.plan.not_ready(
                reason,
                format!("{doing} {}", self.effort.trouble().unwrap_or_default()).trim_end(),
            );
            let warning =
                |trouble| Finding::warning("JobHeldUp", DATACENTER_FIELD, trouble, "Ballast tries again.");
            self.plan.findings.extend(self.effort.trouble().map(warning));
        }
    }

    pub fn succeed(&mut self, message: impl Into<String>) {
        self.end();
        self.plan.ready("Complete", message);
    }

    pub fn fail(&mut self, code: &str, cause: impl fmt::Display, fix: &str) {
        self.end();
        self.plan.not_ready(code, "");
        self.plan.findings.push(Finding::error(code, "spec", cause.to_string(), fix));
    }

    fn end(&mut self) {
        let status = &mut self.plan.status;
        (status["finishTime"], status["inProgress"]) = (json!(job::seconds(self.now)), Value::Null);
    }
}

pub(super) fn lock(namespace: &str, name: &str) -> Object {
    Object::new(kind::CONFIG_MAP, namespace, name, json!({}))
}

/// The locks that a job still has. Unlike [`Seen`], this does not wake it with every change of a pod.
pub(super) async fn held_locks(reader: &Reader, job: &ObjectRef) -> Result<Vec<ObjectRef>> {
    reader.made_for(job, &[kind::CONFIG_MAP]).await
}

/// For a job that has ended, whoever ran it: its status stands for good, and its record and its locks go.
pub(super) fn ended<A: Default>(status: &impl Serialize, locks: &[ObjectRef]) -> Plan<A, Call> {
    let mut plan = Plan::new(A::default());
    plan.status = json!(status);
    plan.conditions = serde_json::from_value(plan.status["conditions"].clone()).unwrap_or_default();
    plan.findings = serde_json::from_value(plan.status["findings"].clone()).unwrap_or_default();
    if !plan
        .conditions
        .iter()
        .any(|condition| condition.kind == "Ready" && condition.reason != "NotSupported")
    {
        let succeeded =
            plan.status["failed"].is_null() && plan.status["message"].as_str().is_none_or(str::is_empty);
        plan.conditions = vec![Condition::new("Ready", succeeded, "Finished", "Another operator ran it.")];
        plan.findings.clear();
    }
    plan.prune(locks);
    plan
}

/// As upstream, what has no owner goes with its datacenter.
pub(super) fn adoption<C>(
    job: &ObjectRef,
    metadata: &ObjectMeta,
    datacenter: &ObjectRef,
) -> Option<Action<C>> {
    let ObjectRef { kind, name, uid, .. } = datacenter;
    let owner = json!({"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": uid});
    let is_unowned = metadata.owner_references.as_ref().is_none_or(Vec::is_empty);
    is_unowned.then(|| Action::Patch(job.clone(), json!({"metadata": {"ownerReferences": [owner]}})))
}
