//! K8ssandraTask: a CassandraTask for each datacenter of a cluster.

use std::convert::Infallible;

use anyhow::Result;
use ballast_cassandra_api::{CassandraTaskStatus, K8ssandraTask, TaskTemplate};
use ballast_control::{
    Action, Driver, Kind, Object, Plan, Reader, Resolved, Rule, Settings, Subject, Watch, directive, grant,
    job,
};
use ballast_core_api::Finding;
use serde_json::{Map, Value, json};

use super::{
    Listed, model,
    status::{Verdict, conclude, ended},
};
use crate::{cluster::Cluster, findings::missing_target, target::Target};

pub(super) struct ClusterTask;

pub(super) struct Model {
    cluster: Target,
    datacenters: Vec<String>,
    together: bool,
    template: TaskTemplate,
}

pub(super) struct Observed {
    /// Each datacenter's name and namespace.
    datacenters: Result<Vec<(String, String)>, Finding>,
    children: Vec<Listed>,
}

impl Driver for ClusterTask {
    const KIND: Kind = super::CLUSTER_TASK;
    const IS_DATABASE: bool = false;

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
            Ok(cluster) => Resolved::new(Model { cluster, datacenters, together, template }, findings),
            Err(fault) => Resolved::refused([findings, vec![fault]].concat()),
        }
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Observed> {
        let cluster = &subject.model.cluster;
        let datacenters = match cluster.refusal(reader).await? {
            Some(refusal) => Err(refusal),
            None => {
                chosen(subject.model, reader.get(Cluster::KIND, &cluster.namespace, &cluster.name).await?)
            }
        };
        Ok(Observed { datacenters, children: reader.controlled_by(super::KIND, subject.reference).await? })
    }

    fn plan(subject: &Subject<'_, Self>, observed: &Observed) -> Plan<(), Infallible> {
        let (model, status) = (subject.model, &subject.resource.status);
        if status.as_ref().is_some_and(|status| status.total.completion_time.is_some()) {
            return ended(status, subject.reference, model::time_to_live(&model.template), subject.now);
        }
        let mut plan = Plan::new(());
        if model.cluster.is_away() {
            plan.recheck_in(grant::RECHECK);
        }
        let verdict = match &observed.datacenters {
            Ok(datacenters) => advance(&mut plan, subject, datacenters, &observed.children),
            Err(fault) => {
                plan.findings.push(fault.clone());
                Verdict::Waiting(String::new())
            }
        };
        sum_up(&mut plan, &observed.children);
        conclude(&mut plan, verdict, subject.now);
        plan
    }
}

fn chosen(model: &Model, cluster: Option<Value>) -> Result<Vec<(String, String)>, Finding> {
    let Target { name, namespace, field, .. } = &model.cluster;
    let cluster = cluster.ok_or_else(|| missing_target(field, Cluster::KIND.name, name))?;
    let listed = cluster["spec"]["cassandra"]["datacenters"].as_array().into_iter().flatten();
    let place = |entry: &Value| {
        let home = entry["metadata"]["namespace"].as_str().filter(|home| !home.is_empty());
        Some((entry["metadata"]["name"].as_str()?.to_owned(), home.unwrap_or(namespace).to_owned()))
    };
    let all: Vec<_> = listed.filter_map(place).collect();
    let find = |name: &String| {
        let found = all.iter().find(|(other, _)| other == name).cloned();
        found.ok_or_else(|| missing_target("spec.datacenters", "Datacenter", name))
    };
    if model.datacenters.is_empty() { Ok(all) } else { model.datacenters.iter().map(find).collect() }
}

fn advance(
    plan: &mut Plan<(), Infallible>,
    subject: &Subject<'_, ClusterTask>,
    datacenters: &[(String, String)],
    children: &[Listed],
) -> Verdict {
    let (model, own) = (subject.model, subject.reference);
    let paused = subject.resource.metadata.annotations.as_ref().is_some_and(directive::is_paused);
    let (mut underway, mut failed) = (None, None);
    for (name, namespace) in datacenters {
        let child = children.iter().find(|child| child.is_for(namespace, name));
        let ready = child
            .and_then(|child| child.status.conditions.iter().find(|condition| condition.kind == "Ready"));
        let said =
            format!("Datacenter {name}: {}", ready.map_or("It has yet to begin.", |ready| &ready.message));
        let annotations = json!({"annotations": {directive::PAUSED: paused.then_some("true")}});
        match child {
            Some(child) if child.has_failed() => {
                let cause = child.status.findings.first().map_or("It failed.", |finding| &finding.cause);
                failed.get_or_insert(format!("Datacenter {name}: {cause}"));
            }
            Some(child) if child.has_ended() => {}
            Some(child) => {
                if directive::is_paused(&child.metadata.annotations) != paused {
                    plan.push(Action::Patch(
                        child.metadata.reference(super::KIND),
                        json!({"metadata": annotations}),
                    ));
                }
                underway.get_or_insert(said);
            }
            None => {
                // It is kept for as long as this task is, which would otherwise create it again.
                let mut spec =
                    json!(TaskTemplate { ttl_seconds_after_finished: Some(0), ..model.template.clone() });
                spec["datacenter"] = json!({"name": name, "namespace": namespace});
                let body = json!({"metadata": annotations, "spec": spec});
                plan.push(Action::Create(Object::new(
                    super::KIND,
                    &own.namespace,
                    &format!("{}-{name}", own.name),
                    body,
                )));
                underway.get_or_insert(said);
            }
        }
        if !model.together && (underway.is_some() || failed.is_some()) {
            break;
        }
    }
    match (underway, failed) {
        (Some(said), _) if children.iter().any(|child| child.status.start_time.is_some()) => {
            Verdict::Running(said)
        }
        (Some(said), _) => Verdict::Waiting(said),
        (None, Some(cause)) => Verdict::Failed(cause),
        (None, None) => Verdict::Complete(format!("Every datacenter is done, {} in all.", datacenters.len())),
    }
}

fn sum_up(plan: &mut Plan<(), Infallible>, children: &[Listed]) {
    let statuses = || children.iter().map(|child| &child.status);
    let sum = |count: fn(&CassandraTaskStatus) -> Option<i64>| statuses().filter_map(count).sum::<i64>();
    let entry = |child: &Listed| Some((child.spec.datacenter.as_ref()?.name.clone(), json!(child.status)));
    plan.status = json!({
        "startTime": statuses().filter_map(|status| job::time(status.start_time.as_ref())).min().map(job::seconds),
        "active": sum(|status| status.active),
        "succeeded": sum(|status| status.succeeded),
        "failed": sum(|status| status.failed),
        "datacenters": children.iter().filter_map(entry).collect::<Map<_, _>>(),
    });
}
