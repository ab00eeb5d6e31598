//! CassandraTask: one command on each node of a datacenter, resumed from its record after any crash.

mod cluster;
mod model;
mod plan;
mod repair;
mod schedule;
mod status;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use ballast_agent::cassandra::protocol::{Chore, Operation};
use ballast_cassandra_api::{CassandraTask, CassandraTaskSpec, CassandraTaskStatus, Job};
use ballast_control::{
    Controller, Driver, Halt, Kind, Plan, Reader, Resolved, Rule, Settings, Subject, Watch, Writer, grant,
    job, kind,
    live::{Claim, Meta},
};
use ballast_core_api::Finding;
use futures::future::BoxFuture;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::{model::Model, status::ended};
use crate::{
    datacenter::{self, observe::any_change},
    names::CLUSTER_LABEL,
    target::Ring,
};

const API: &str = "control.k8ssandra.io/v1alpha1";
pub const KIND: Kind = Kind::new(API, "CassandraTask", "cassandratasks");
pub const CLUSTER_TASK: Kind = Kind::new(API, "K8ssandraTask", "k8ssandratasks");
pub const SCHEDULE: Kind = Kind::new(API, "ScheduledTask", "scheduledtasks");
/// What the IDs of tasks' operations start with.
pub(crate) const OPERATION_PREFIX: &str = "task-";

pub(crate) fn controllers() -> [Controller; 3] {
    [
        Controller::of::<Task>(),
        Controller::of::<cluster::ClusterTask>(),
        Controller::of::<schedule::TaskSchedule>(),
    ]
}

/// What others read of a task.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Listed {
    pub metadata: Meta,
    pub spec: CassandraTaskSpec,
    pub status: CassandraTaskStatus,
}

impl Listed {
    pub fn job(&self) -> Option<&Job> {
        self.spec.template.jobs.first()
    }

    pub fn has_ended(&self) -> bool {
        self.status.completion_time.is_some()
    }

    pub fn has_failed(&self) -> bool {
        has_failed(&self.status)
    }

    pub fn is_for(&self, namespace: &str, name: &str) -> bool {
        self.spec.datacenter.as_ref().is_some_and(|target| {
            let home = crate::findings::given(target.namespace.as_ref()).unwrap_or(&self.metadata.namespace);
            target.name == name && home == namespace
        })
    }
}

fn has_failed(status: &CassandraTaskStatus) -> bool {
    status.conditions.iter().any(|condition| condition.kind == "Failed" && condition.holds())
}

/// A stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Applied {
    started: Option<Timestamp>,
    pods: BTreeMap<String, Progress>,
    repair: Option<repair::Course>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Progress {
    started: Option<Timestamp>,
    ended: Option<Timestamp>,
    /// The last failure. With `ended`, the pod has been given up.
    error: Option<String>,
    /// How many steps are done. Only a repair has more than one.
    step: u32,
    /// Of the present step, and of all.
    failures: u32,
    retries: u32,
    /// The operation under way, and since when.
    running: Option<(String, Timestamp)>,
    not_before: Option<Timestamp>,
    /// The pod that is to restart, or the claim that is to be replaced.
    uid: Option<String>,
}

struct Observed {
    ring: Result<Ring, Finding>,
    /// The namespace's.
    tasks: Vec<Listed>,
    claims: Vec<Claim>,
}

#[derive(Debug)]
struct Start {
    pod: String,
    id: String,
    chore: Chore,
}

struct Task;

impl Driver for Task {
    const KIND: Kind = KIND;
    const IS_DATABASE: bool = false;

    type Resource = CassandraTask;
    type Model = Model;
    type Applied = Applied;
    /// `None` once it has ended.
    type Observed = Option<Observed>;
    type Call = Start;

    fn watches() -> Vec<Watch> {
        let by_label = [kind::POD, kind::CLAIM].map(|kind| Watch::labelled(kind, CLUSTER_LABEL));
        [datacenter::KIND, KIND].map(Watch::all).into_iter().chain(by_label).collect()
    }

    fn rules() -> Vec<Rule> {
        vec![grant::RULE]
    }

    fn resolve(resource: &CassandraTask, settings: &Settings) -> Resolved<Model> {
        model::resolve(&resource.spec, &resource.metadata, "spec", settings)
    }

    fn review_edit(before: &Model, after: &Model, applied: &Applied) -> Vec<Finding> {
        let differs = before.job != after.job
            || before.target.name != after.target.name
            || before.target.namespace != after.target.namespace;
        Vec::from_iter(applied.started.filter(|_| differs).map(|_| job::refuse_edit()))
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Option<Observed>> {
        if subject.resource.status.as_ref().is_some_and(|status| status.completion_time.is_some()) {
            return Ok(None);
        }
        let target = &subject.model.target;
        let ring = target.ring(reader).await?;
        let claims = match &ring {
            Ok(ring) => {
                reader
                    .labelled(kind::CLAIM, &target.namespace, (CLUSTER_LABEL, &ring.site.names.cluster_label))
                    .await?
            }
            Err(_) => Vec::new(),
        };
        Ok(Some(Observed { ring, claims, tasks: reader.all(KIND, &subject.reference.namespace).await? }))
    }

    fn plan(subject: &Subject<'_, Self>, observed: &Option<Observed>) -> Plan<Applied, Start> {
        match observed {
            Some(observed) => plan::plan(subject, observed),
            None => {
                ended(&subject.resource.status, subject.reference, subject.model.time_to_live, subject.now)
            }
        }
    }

    async fn perform(
        call: &Start,
        _: &Subject<'_, Self>,
        observed: &Option<Observed>,
        _: &Writer,
    ) -> Result<()> {
        let node = observed.as_ref().and_then(|observed| observed.ring.as_ref().ok()?.nodes.get(&call.pod));
        let client = node.and_then(|node| node.client.as_ref()).context("the pod has no address")?;
        let started = client.start(&call.id, &Operation::Maintain { chore: call.chore.clone() }).await;
        started.map_err(|error| Halt::Waiting(format!("Pod {} has yet to begin: {error:#}", call.pod)).into())
    }

    fn long_poll(_: &Subject<'_, Self>, observed: &Option<Observed>) -> Option<BoxFuture<'static, ()>> {
        any_change(observed.as_ref()?.ring.as_ref().ok()?.nodes.values())
    }
}
