//! K8ssandraTask: a CassandraTask for each datacenter of a cluster.

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use ballast_cassandra_api::{CassandraTaskStatus, K8ssandraTask, TaskTemplate};
use ballast_control::{
    Action, Driver, Kind, Object, Plan, Reader, Resolved, Rule, Settings, Subject, Watch, directive, grant,
    job, remote::Remote,
};
use ballast_core_api::Finding;
use futures::{
    FutureExt,
    future::{BoxFuture, select_all},
};
use serde_json::{Map, Value, json};

use super::{
    Listed, model,
    status::{Verdict, conclude, ended},
};
use crate::{
    cluster::Cluster,
    context,
    findings::missing_target,
    place::{Fields, Place, Way},
    target::Target,
};

/// A task in another Kubernetes cluster has no owner, so it carries its parent's UID, and the parent a finalizer.
const PARENT_LABEL: &str = "ballast.dev/task";
const FINALIZER: &str = "ballast.dev/tasks";
/// A write there wakes nothing.
const AFTER_A_REMOTE_WRITE: Duration = Duration::from_millis(500);

pub(super) struct ClusterTask;

pub(super) struct Model {
    cluster: Target,
    datacenters: Vec<String>,
    together: bool,
    template: TaskTemplate,
    settings: Settings,
}

pub(super) struct Observed {
    datacenters: Result<Vec<Branch>, Finding>,
}

/// One datacenter, and its task.
pub(super) struct Branch {
    name: String,
    place: Place,
    /// The way to another Kubernetes cluster, and the task if it exists.
    seen: Result<(Option<Remote>, Option<Listed>), Finding>,
}

impl Branch {
    fn child(&self) -> Option<&Listed> {
        self.seen.as_ref().ok()?.1.as_ref()
    }
}

impl Driver for ClusterTask {
    const KIND: Kind = super::CLUSTER_TASK;
    const IS_DATABASE: bool = false;
    const SPANS_CLUSTERS: bool = true;

    type Resource = K8ssandraTask;
    type Model = Model;
    type Applied = ();
    type Observed = Observed;
    type Call = Infallible;

    fn watches() -> Vec<Watch> {
        vec![Watch::all(super::KIND)]
    }

    fn rules() -> Vec<Rule> {
        vec![grant::RULE, Rule::new(Self::KIND, &["delete"])]
    }

    fn resolve(resource: &K8ssandraTask, settings: &Settings) -> Resolved<Model> {
        let (spec, template) = (&resource.spec, resource.spec.template.clone().unwrap_or_default());
        let (mut findings, policy) =
            (model::review(&template, "spec.template"), spec.dc_concurrency_policy.as_ref());
        findings.extend(model::choice(policy, ["Forbid", "Allow"], "spec.dcConcurrencyPolicy".into()));
        let reference = spec.cluster.as_ref().map(|cluster| (&cluster.name, cluster.namespace.as_ref()));
        let (datacenters, together) =
            (spec.datacenters.clone(), policy.is_some_and(|policy| policy == "Allow"));
        match Target::new(reference, (resource.metadata.namespace.as_ref(), "spec.cluster"), settings) {
            Ok(cluster) => Resolved::new(
                Model { cluster, datacenters, together, template, settings: settings.clone() },
                findings,
            ),
            Err(fault) => Resolved::refused([findings, vec![fault]].concat()),
        }
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Observed> {
        let cluster = &subject.model.cluster;
        let chosen = match cluster.refusal(reader).await? {
            Some(refusal) => Err(refusal),
            None => {
                chosen(subject.model, reader.get(Cluster::KIND, &cluster.namespace, &cluster.name).await?)
            }
        };
        let mut branches = Vec::new();
        for (name, place) in chosen.clone().unwrap_or_default() {
            branches.push(branch(subject, name, place, reader).await?);
        }
        Ok(Observed { datacenters: chosen.map(|_| branches) })
    }

    fn long_poll(_: &Subject<'_, Self>, observed: &Observed) -> Option<BoxFuture<'static, ()>> {
        let change = |branch: &Branch| match &branch.seen {
            Ok((Some(remote), Some(child))) if !child.has_ended() => {
                Some(remote.changed(super::KIND, &child.metadata))
            }
            _ => None,
        };
        let changes: Vec<_> = observed.datacenters.iter().flatten().filter_map(change).collect();
        (!changes.is_empty()).then(|| select_all(changes).map(drop).boxed())
    }

    fn plan(subject: &Subject<'_, Self>, observed: &Observed) -> Plan<(), Infallible> {
        let (model, status) = (subject.model, &subject.resource.status);
        let branches = observed.datacenters.as_deref().unwrap_or_default();
        if subject.resource.metadata.deletion_timestamp.is_some() {
            return clear(subject, branches);
        }
        if status.as_ref().is_some_and(|status| status.total.completion_time.is_some()) {
            return ended(status, subject.reference, model::time_to_live(&model.template), subject.now);
        }
        let mut plan = Plan::new(());
        if model.cluster.is_away() {
            plan.recheck_in(grant::RECHECK);
        }
        let verdict = match &observed.datacenters {
            Ok(_) => advance(&mut plan, subject, branches),
            Err(fault) => {
                plan.findings.push(fault.clone());
                Verdict::Waiting(String::new())
            }
        };
        sum_up(&mut plan, &branches.iter().filter_map(Branch::child).collect::<Vec<_>>());
        conclude(&mut plan, verdict, subject.now);
        plan
    }
}

fn chosen(model: &Model, cluster: Option<Value>) -> Result<Vec<(String, Place)>, Finding> {
    let Target { name, namespace, field, .. } = &model.cluster;
    let cluster = cluster.ok_or_else(|| missing_target(field, Cluster::KIND.name, name))?;
    let listed = cluster["spec"]["cassandra"]["datacenters"].as_array().into_iter().flatten();
    let place = |entry: &Value| {
        Some((entry["metadata"]["name"].as_str()?.to_owned(), Place::of_entry(entry, namespace)))
    };
    let all: Vec<_> = listed.filter_map(place).collect();
    let find = |name: &String| {
        let found = all.iter().find(|(other, _)| other == name).cloned();
        found.ok_or_else(|| missing_target("spec.datacenters", "Datacenter", name))
    };
    if model.datacenters.is_empty() { Ok(all) } else { model.datacenters.iter().map(find).collect() }
}

async fn branch(
    subject: &Subject<'_, ClusterTask>,
    name: String,
    place: Place,
    here: &Reader,
) -> Result<Branch> {
    let (model, own) = (subject.model, subject.reference);
    let is_its = |child: &Listed| child.is_for(&place.namespace, &name);
    if place.context.is_none() {
        let child = here.controlled_by(super::KIND, own).await?.into_iter().find(is_its);
        return Ok(Branch { name, place, seen: Ok((None, child)) });
    }
    let fields = Fields { context: model.cluster.field.into(), namespace: model.cluster.field.into() };
    let namespace = &place.namespace;
    let read = |way: Way| async move {
        way.reader(here).labelled(super::KIND, namespace, (PARENT_LABEL, &own.uid)).await
    };
    let seen = place.visit((here, &model.settings, &model.cluster.namespace), &fields, read).await?;
    let seen = seen.and_then(|(way, children)| {
        way.refusal.map_or(Ok((way.remote, children.into_iter().find(is_its))), Err)
    });
    Ok(Branch { name, place, seen })
}

/// Deletes the tasks in other Kubernetes clusters.
fn clear(subject: &Subject<'_, ClusterTask>, branches: &[Branch]) -> Plan<(), Infallible> {
    let mut plan = Plan::new(());
    (plan.status, plan.recheck) = (json!(subject.resource.status), Some(grant::RECHECK));
    for branch in branches {
        match &branch.seen {
            Ok((remote @ Some(_), Some(child))) => {
                plan.push_at(remote.as_ref(), "spec", Action::Delete(child.metadata.reference(super::KIND)));
                plan.recheck_in(AFTER_A_REMOTE_WRITE);
            }
            Err(fault) if fault.code == context::UNREACHABLE => plan.findings.push(fault.clone()),
            _ => {}
        }
    }
    if plan.steps.is_empty() && plan.findings.is_empty() {
        plan.push(Action::Finalizer {
            on: subject.reference.clone(),
            name: FINALIZER.into(),
            present: false,
        });
    }
    plan
}

fn advance(
    plan: &mut Plan<(), Infallible>,
    subject: &Subject<'_, ClusterTask>,
    datacenters: &[Branch],
) -> Verdict {
    let (model, own) = (subject.model, subject.reference);
    let paused = subject.resource.metadata.annotations.as_ref().is_some_and(directive::is_paused);
    let (mut underway, mut failed) = (None, None);
    if datacenters.iter().any(|branch| branch.place.context.is_some()) {
        plan.push(Action::Finalizer { on: own.clone(), name: FINALIZER.into(), present: true });
    }
    for branch @ Branch { name, place, seen } in datacenters {
        let (child, remote) = (branch.child(), seen.as_ref().ok().and_then(|(remote, _)| remote.as_ref()));
        let ready = child
            .and_then(|child| child.status.conditions.iter().find(|condition| condition.kind == "Ready"));
        let said =
            format!("Datacenter {name}: {}", ready.map_or("It has yet to begin.", |ready| &ready.message));
        let annotations = json!({"annotations": {directive::PAUSED: paused.then_some("true")}});
        match child {
            _ if let Err(fault) = seen => {
                plan.findings.push(fault.clone());
                plan.recheck_in(grant::RECHECK);
                underway.get_or_insert(said);
            }
            Some(child) if child.has_failed() => {
                let cause = child.status.findings.first().map_or("It failed.", |finding| &finding.cause);
                failed.get_or_insert(format!("Datacenter {name}: {cause}"));
            }
            Some(child) if child.has_ended() => {}
            Some(child) => {
                if directive::is_paused(&child.metadata.annotations) != paused {
                    let patch = Action::Patch(
                        child.metadata.reference(super::KIND),
                        json!({"metadata": annotations}),
                    );
                    plan.push_at(remote, "spec.cluster", patch);
                }
                underway.get_or_insert(said);
            }
            None => {
                // It is kept for as long as this task is, which would otherwise create it again.
                let mut spec =
                    json!(TaskTemplate { ttl_seconds_after_finished: Some(0), ..model.template.clone() });
                spec["datacenter"] = json!({"name": name, "namespace": place.namespace});
                let mut body = json!({"metadata": annotations, "spec": spec});
                body["metadata"]["labels"][PARENT_LABEL] = json!(own.uid);
                let namespace = if remote.is_some() { &place.namespace } else { &own.namespace };
                let task = Object::new(super::KIND, namespace, &format!("{}-{name}", own.name), body);
                plan.push_at(remote, "spec.cluster", Action::Create(task));
                plan.recheck_in(AFTER_A_REMOTE_WRITE);
                underway.get_or_insert(said);
            }
        }
        if !model.together && (underway.is_some() || failed.is_some()) {
            break;
        }
    }
    match (underway, failed) {
        (Some(said), _)
            if datacenters
                .iter()
                .filter_map(Branch::child)
                .any(|child| child.status.start_time.is_some()) =>
        {
            Verdict::Running(said)
        }
        (Some(said), _) => Verdict::Waiting(said),
        (None, Some(cause)) => Verdict::Failed(cause),
        (None, None) => Verdict::Complete(format!("Every datacenter is done, {} in all.", datacenters.len())),
    }
}

fn sum_up(plan: &mut Plan<(), Infallible>, children: &[&Listed]) {
    let statuses = || children.iter().map(|child| &child.status);
    let sum = |count: fn(&CassandraTaskStatus) -> Option<i64>| statuses().filter_map(count).sum::<i64>();
    let entry = |child: &&Listed| Some((child.spec.datacenter.as_ref()?.name.clone(), json!(child.status)));
    plan.status = json!({
        "startTime": statuses().filter_map(|status| job::time(status.start_time.as_ref())).min().map(job::seconds),
        "active": sum(|status| status.active),
        "succeeded": sum(|status| status.succeeded),
        "failed": sum(|status| status.failed),
        "datacenters": children.iter().filter_map(entry).collect::<Map<_, _>>(),
    });
}
