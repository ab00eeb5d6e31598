//! EtcdBackup and EtcdSnapshot: one snapshot, taken once. They differ in the file's name and in how status is spelled.

use std::convert::Infallible;

use anyhow::Result;
use ballast_backup::{Retention, Storage, etcd};
use ballast_control::{
    Action, Driver, GoodBackup, Kind, ObjectRef, Plan, Reader, Resolved, Settings, Subject, Watch,
    job::{self, Effort},
    kind,
    live::{Bare, Pod},
};
use ballast_core_api::{Condition, Finding};
use ballast_etcd_api::{v1alpha1, v1alpha2};
use jiff::{SignedDuration, Timestamp};
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    VERIFY_ANNOTATION,
    errand::{Checked, Errand, Member, Task},
    location,
    pod::{self, Host},
};
use crate::{
    driver::{self, MANAGED},
    model,
    observe::{self, Seat},
};

pub(super) const DESTINATION: &str = "spec.destination";
const VERIFYING: &str = "Verifying";

/// `OLD` for `etcd.aenix.io`.
pub(super) struct Request<const OLD: bool>;

#[derive(Serialize, Deserialize)]
pub(super) struct Resource {
    metadata: ObjectMeta,
    spec: v1alpha2::EtcdSnapshotSpec,
    #[serde(default)]
    status: Value,
}

pub(super) struct Model {
    spec: v1alpha2::EtcdSnapshotSpec,
    patience: SignedDuration,
    settings: Settings,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Applied {
    /// The file's name, and when that was chosen.
    file: Option<(String, Timestamp)>,
    effort: Effort,
}

#[derive(Default)]
pub(super) struct Observed {
    pod: Option<Pod>,
    /// The pod and its Secret.
    made: Vec<ObjectRef>,
    /// Read only when a pod is due.
    start: Option<Result<Start, Finding>>,
}

struct Start {
    storage: Storage,
    cluster: Option<model::Model>,
    /// With its revision. Absent for a verification.
    member: Option<(Member, i64)>,
    schedule: Option<(String, Retention)>,
}

impl Resource {
    fn has_ended(&self) -> bool {
        ["Complete", "Failed"].iter().any(|phase| self.status["phase"] == *phase)
    }

    fn is_to_verify(&self) -> bool {
        self.status["phase"] == "Complete"
            && self.metadata.annotations.iter().any(|all| all.contains_key(VERIFY_ANNOTATION))
    }
}

impl<const OLD: bool> Request<OLD> {
    const FILE: &str = if OLD { "snapshot" } else { "artifact" };
}

impl<const OLD: bool> Driver for Request<OLD> {
    const KIND: Kind = if OLD { super::BACKUP } else { super::SNAPSHOT };
    const IS_DATABASE: bool = false;
    const GOOD_BACKUP: Option<fn(&Value) -> Option<GoodBackup>> = Some(good_backup::<OLD>);

    type Resource = Resource;
    type Model = Model;
    type Applied = Applied;
    type Observed = Observed;
    type Call = Infallible;

    fn watches() -> Vec<Watch> {
        vec![Watch::labelled(kind::POD, MANAGED)]
    }

    fn resolve(resource: &Resource, settings: &Settings) -> Resolved<Model> {
        let mut findings = review(&resource.spec);
        let patience = job::patience(&resource.metadata, &mut findings);
        findings.retain(|_| !resource.has_ended());
        Resolved::new(Model { spec: resource.spec.clone(), patience, settings: settings.clone() }, findings)
    }

    fn review_edit(_: &Model, _: &Model, applied: &Applied) -> Vec<Finding> {
        Vec::from_iter(applied.file.as_ref().map(|_| job::refuse_edit()))
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Observed> {
        let (namespace, name) = (&subject.reference.namespace, errand_name(subject.reference));
        let mut observed =
            Observed { pod: reader.get(kind::POD, namespace, &name).await?, ..Observed::default() };
        let secret: Option<Bare> = reader.get(kind::SECRET, namespace, &name).await?;
        observed.made.extend(
            observed
                .pod
                .iter()
                .filter(|pod| !pod.metadata.deleting())
                .map(|pod| pod.metadata.reference(kind::POD)),
        );
        observed.made.extend(secret.map(|secret| secret.metadata.reference(kind::SECRET)));
        if observed.pod.is_none() && (!subject.resource.has_ended() || subject.resource.is_to_verify()) {
            observed.start = Some(prepare::<OLD>(subject, reader).await?);
        }
        Ok(observed)
    }

    fn plan(subject: &Subject<'_, Self>, observed: &Observed) -> Plan<Applied, Infallible> {
        if subject.resource.has_ended() { after(subject, observed) } else { take(subject, observed) }
    }
}

pub(super) fn review(spec: &v1alpha2::EtcdSnapshotSpec) -> Vec<Finding> {
    let unnamed = spec
        .cluster_ref
        .get()
        .is_none()
        .then(|| Finding::error("Required", "spec.clusterRef.name", "It is empty.", "Name a cluster."));
    unnamed.into_iter().chain(location::review(&spec.destination, false, DESTINATION)).collect()
}

fn good_backup<const OLD: bool>(resource: &Value) -> Option<GoodBackup> {
    let status = Some(&resource["status"]).filter(|status| status["phase"] == "Complete")?;
    let conditions =
        status["conditions"].as_array()?.iter().filter(|condition| condition["status"] == "True");
    let ends = conditions.filter(|condition| condition["type"] == "Ready" || condition["type"] == "Complete");
    let text = |value: &Value| value.as_str().map(String::from);
    Some(GoodBackup {
        namespace: text(&resource["metadata"]["namespace"])?,
        of: ("EtcdCluster", text(&resource["spec"]["clusterRef"]["name"])?),
        name: text(&resource["metadata"]["name"])?,
        finished: ends
            .filter_map(|condition| condition["lastTransitionTime"].as_str()?.parse().ok())
            .min()?,
        bytes: status[Request::<OLD>::FILE]["sizeBytes"].as_u64(),
    })
}

fn errand_name(request: &ObjectRef) -> String {
    let name = request.name[..request.name.len().min(40)].trim_end_matches(['.', '-']);
    format!("{name}-{}", request.uid.split('-').next().unwrap_or_default())
}

async fn prepare<const OLD: bool>(
    subject: &Subject<'_, Request<OLD>>,
    reader: &Reader,
) -> Result<Result<Start, Finding>> {
    let (Model { spec, settings, .. }, namespace) = (subject.model, &subject.reference.namespace);
    let cluster = driver::find(reader, namespace, &spec.cluster_ref.name, OLD, settings).await?;
    let storage = location::open(&spec.destination, namespace, DESTINATION, reader).await?;
    let storage = storage.map(|storage| Storage { prefix: location::path(&spec.destination), ..storage });
    let (storage, cluster) = match (storage, cluster) {
        (Ok(storage), cluster) if subject.resource.has_ended() => {
            return Ok(Ok(Start { storage, cluster: cluster.ok(), member: None, schedule: None }));
        }
        (Ok(storage), Ok(cluster)) => (storage, cluster),
        (Err(fault), _) | (_, Err(fault)) => return Ok(Err(fault)),
    };
    let observed = observe::members(&cluster, reader).await?;
    // One that has just answered with a quorum has every acknowledged write.
    let member = observed.membership.as_ref().and_then(|membership| {
        let seat: &Seat = observed.seats.get(&membership.via)?;
        let member = Member {
            address: seat.live_pod()?.ip()?,
            host: cluster.host(&membership.via),
            keys: observed.secrets.keys.clone(),
        };
        Some((member, seat.status()?.header.revision))
    });
    if member.is_none() {
        let cause = format!("No member of EtcdCluster {} answers with a quorum.", cluster.name);
        return Ok(Err(Finding::error(
            "QuorumLost",
            "spec.clusterRef.name",
            cause,
            "Its own status says why.",
        )));
    }
    let mut schedule = None;
    if let Some(owner) = subject
        .resource
        .metadata
        .owner_references
        .iter()
        .flatten()
        .find(|owner| owner.kind == super::SCHEDULE.name)
    {
        let resource: Option<v1alpha1::EtcdBackupSchedule> =
            reader.get(super::SCHEDULE, namespace, &owner.name).await?;
        let limits = resource.and_then(|schedule| schedule.spec.retention).unwrap_or_default();
        let limit = |given: Option<i32>| given.and_then(|limit| limit.try_into().ok()).unwrap_or_default();
        let retention = Retention {
            max_count: limit(limits.max_count),
            max_age_days: limit(limits.max_age_days),
            grace_days: 0,
        };
        schedule = Some((owner.name.clone(), retention));
    }
    Ok(Ok(Start { storage, cluster: Some(cluster), member, schedule }))
}

fn launch<const OLD: bool>(
    plan: &mut Plan<Applied, Infallible>,
    subject: &Subject<Request<OLD>>,
    start: &Start,
    name: &str,
    task: Task,
) {
    let (namespace, settings) = (&subject.reference.namespace, &subject.model.settings);
    let host = Host {
        namespace,
        name: &errand_name(subject.reference),
        settings,
        cluster: start.cluster.as_ref(),
        certificates: None,
    };
    let errand = Errand { storage: start.storage.clone(), name: name.into(), task };
    pod::launch(plan, pod::objects(&host, &errand, &subject.model.spec.destination));
}

fn take<const OLD: bool>(subject: &Subject<Request<OLD>>, observed: &Observed) -> Plan<Applied, Infallible> {
    let (mut plan, now) = (Plan::new(subject.applied.clone()), subject.now);
    let (mut trouble, mut failure) = (None, None);
    match (&observed.start, &observed.pod) {
        (Some(Ok(start @ Start { member: Some((member, revision)), schedule, .. })), _) => {
            let name = match schedule {
                Some((schedule, _)) => etcd::scheduled_name(schedule, *revision, now),
                None if OLD => format!("{}-rev{revision}{}", subject.reference.name, etcd::SUFFIX),
                None => format!("{}{}", subject.reference.name, etcd::SUFFIX),
            };
            let (name, requested) = plan.applied.file.get_or_insert((name, now)).clone();
            let purge = schedule.clone().filter(|(_, retention)| *retention != Retention::default());
            launch(&mut plan, subject, start, &name, Task::Save { member: member.clone(), requested, purge });
        }
        (Some(Err(fault)), _) => {
            trouble = Some(fault.cause.clone());
            plan.findings.push(fault.clone());
        }
        (_, Some(pod)) => match pod::report(pod) {
            Some(Ok(checked)) if plan.applied.file.is_some() => return complete(plan, subject, checked),
            Some(Err(fault)) if fault.lasting => failure = Some(format!("{fault}.")),
            Some(report) => {
                trouble = report.err().map(|fault| format!("{fault}."));
                pod::retry(&mut plan, pod, now);
            }
            None if pod.status.phase == "Running" => {}
            None => {
                trouble =
                    Some(pod.trouble().unwrap_or_else(|| format!("Pod {} has yet to start.", pod.name())));
            }
        },
        _ => {}
    }
    if trouble.is_some() {
        plan.recheck_in(job::RECHECK);
    }
    // A new pod's start must not hide why the last one failed.
    let earlier = plan.applied.effort.trouble().map(String::from);
    let trouble = trouble.map(|new| earlier.filter(|_| new.ends_with("has yet to start.")).unwrap_or(new));
    let failure = failure.or(plan.applied.effort.note(0, trouble, subject.model.patience, now));
    let phase = if plan.applied.file.is_some() { "Started" } else { "Pending" };
    if let Some(cause) = failure {
        plan.steps.clear();
        plan.findings =
            vec![Finding::error("BackupFailed", "spec", cause, "Remove the cause, and create another.")];
        set_phase::<OLD>(&mut plan, "Failed", "");
    } else {
        let trouble = plan.applied.effort.trouble().filter(|trouble| !trouble.ends_with("has yet to start."));
        let message = format!("Taking the snapshot. {}", trouble.unwrap_or_default());
        set_phase::<OLD>(&mut plan, phase, message.trim_end());
    }
    plan
}

fn complete<const OLD: bool>(
    mut plan: Plan<Applied, Infallible>,
    subject: &Subject<Request<OLD>>,
    checked: Checked,
) -> Plan<Applied, Infallible> {
    let (destination, name) =
        (&subject.model.spec.destination, plan.applied.file.as_ref().map_or("", |(name, _)| name));
    let key = Storage { prefix: location::path(destination), ..Storage::default() }.key(name);
    let uri =
        destination.s3.as_ref().map_or(format!("file:///{key}"), |s3| format!("s3://{}/{key}", s3.bucket));
    set_phase::<OLD>(&mut plan, "Complete", &format!("The snapshot is {uri}."));
    plan.status[Request::<OLD>::FILE] =
        json!({"uri": uri, "sizeBytes": checked.size, "checksum": format!("sha256:{}", checked.sha256)});
    let warning = |why| {
        Finding::warning(
            "StepFailed",
            DESTINATION,
            format!("Old snapshots stay: {why}."),
            "The next backup tries again.",
        )
    };
    plan.findings.extend(checked.purge_fault.map(warning));
    plan
}

fn set_phase<const OLD: bool>(plan: &mut Plan<Applied, Infallible>, phase: &str, message: &str) {
    plan.status["phase"] = json!(phase);
    plan.set(Condition::new("Ready", phase == "Complete", phase, message));
    if OLD && phase != "Pending" {
        plan.set(Condition::new("Started", true, "Started", ""));
        plan.set(Condition::new(phase, true, phase, ""));
    }
}

/// Whoever ended it, its status stands for good.
fn after<const OLD: bool>(subject: &Subject<Request<OLD>>, observed: &Observed) -> Plan<Applied, Infallible> {
    let (mut plan, status) = (Plan::new(Applied::default()), &subject.resource.status);
    plan.status = status.clone();
    plan.conditions = serde_json::from_value(status["conditions"].clone()).unwrap_or_default();
    plan.findings = serde_json::from_value(status["findings"].clone()).unwrap_or_default();
    plan.findings.retain(|finding| finding.code != "NotSupported");
    if !plan
        .conditions
        .iter()
        .any(|condition| condition.kind == "Ready" && condition.reason != "NotSupported")
    {
        let phase = status["phase"].as_str().unwrap_or_default();
        plan.set(Condition::new("Ready", phase == "Complete", phase, "Another operator took it."));
    }
    if !subject.resource.is_to_verify() {
        plan.prune(&observed.made);
        return plan;
    }
    let file = &status[Request::<OLD>::FILE];
    let is_verifying = plan.conditions.iter().any(|condition| condition.reason == VERIFYING);
    let outcome = match (&observed.start, &observed.pod) {
        (Some(Ok(start)), _) if is_verifying => {
            let name = file["uri"].as_str().and_then(|uri| uri.rsplit('/').next()).unwrap_or_default();
            launch(&mut plan, subject, start, name, Task::Verify);
            None
        }
        (Some(Err(fault)), _) if is_verifying => Some(Err(fault.cause.clone())),
        (_, Some(pod)) if is_verifying && !pod.metadata.deleting() => {
            pod::report(pod).map(|report| match report {
                Ok(checked)
                    if file["checksum"]
                        .as_str()
                        .is_some_and(|sum| sum != format!("sha256:{}", checked.sha256)) =>
                {
                    Err("The file is a whole snapshot, but not the one that was stored.".into())
                }
                Ok(checked) => Ok(format!("All {} bytes are as they were stored.", checked.size)),
                Err(failure) => Err(format!("{failure}.")),
            })
        }
        // A pod from before says nothing about the file as it is now.
        (_, Some(_)) => {
            plan.prune(&observed.made);
            return plan;
        }
        _ => None,
    };
    plan.set(match &outcome {
        None => Condition::new("Verified", false, VERIFYING, "Reading the snapshot back."),
        Some(Ok(message)) => Condition::new("Verified", true, "Intact", message),
        Some(Err(message)) => Condition::new("Verified", false, "Failed", message),
    });
    if outcome.is_some() {
        plan.push(Action::Patch(
            subject.reference.clone(),
            json!({"metadata": {"annotations": {VERIFY_ANNOTATION: null}}}),
        ));
    }
    plan
}
