//! ScheduledTask: creates a CassandraTask at each of its times.

use std::convert::Infallible;

use anyhow::Result;
use ballast_cassandra_api::{ScheduledTask, TaskDetails};
use ballast_control::{
    Action, Driver, Kind, Object, Plan, Reader, Resolved, Settings, Subject, Watch, digest, job,
    schedule::{Schedule, run_label},
};
use ballast_core_api::Finding;
use serde_json::json;

use super::{Listed, model};
use crate::{findings::given, names::dns_label};

pub(super) struct TaskSchedule;

pub(super) struct Model {
    schedule: Schedule,
    details: TaskDetails,
}

impl Driver for TaskSchedule {
    const KIND: Kind = super::SCHEDULE;
    const IS_DATABASE: bool = false;

    type Resource = ScheduledTask;
    type Model = Model;
    type Applied = ();
    type Observed = Vec<Listed>;
    type Call = Infallible;

    fn watches() -> Vec<Watch> {
        vec![Watch::all(super::KIND)]
    }

    fn resolve(resource: &ScheduledTask, settings: &Settings) -> Resolved<Model> {
        let (spec, details) = (&resource.spec, resource.spec.task_details.clone().unwrap_or_default());
        let findings =
            model::resolve(&details.task, &resource.metadata, "spec.taskDetails", settings).findings;
        match Schedule::parse(spec.schedule.as_deref().unwrap_or_default(), "spec.schedule") {
            Ok(schedule) => Resolved::new(Model { schedule, details }, findings),
            Err(fault) => Resolved::refused([vec![fault], findings].concat()),
        }
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Vec<Listed>> {
        let (label, value) = run_label(&subject.reference.name);
        reader.labelled(super::KIND, &subject.reference.namespace, (label, &value)).await
    }

    fn plan(subject: &Subject<'_, Self>, runs: &Vec<Listed>) -> Plan<(), Infallible> {
        let (Model { schedule, details }, resource, own) =
            (subject.model, subject.resource, subject.reference);
        let last = resource.status.as_ref().and_then(|status| job::time(status.last_execution.as_ref()));
        let mut metadata = resource.metadata.clone();
        // Two schedules may give their tasks one name.
        if let Some(name) = given(details.name.as_ref()).map(dns_label).filter(|name| !name.is_empty()) {
            metadata.name = Some(format!("{name}-{}", &digest(&json!(own.name))[..4]));
        }
        let turn = schedule.turn(
            &metadata,
            last,
            &runs.iter().map(|run| &run.metadata).collect::<Vec<_>>(),
            subject.now,
        );
        let mut plan = Plan::new(());
        plan.status = json!({"lastExecution": turn.last.map(job::seconds), "nextSchedule": turn.next.map(job::seconds)});
        plan.recheck_in(turn.wait);
        plan.ready("Scheduled", "");

        let (ended, running): (Vec<_>, Vec<_>) = runs.iter().partition(|run| run.has_ended());
        let overlaps = details.task.template.concurrency_policy.as_deref() == Some("Allow");
        match (turn.due, running.first().filter(|_| !overlaps)) {
            (Some(_), Some(run)) => {
                plan.ready("Waiting", format!("A run is due once {} has ended.", run.metadata.name));
            }
            (Some(name), None) => {
                let (label, value) = run_label(&own.name);
                let body = json!({"metadata": {"labels": {label: value}}, "spec": details.task});
                plan.push(Action::Create(Object::new(super::KIND, &own.namespace, &name, body)));
            }
            (None, _) => {}
        }
        let faults = running.iter().flat_map(|run| &run.status.findings).filter(|finding| finding.is_error());
        plan.findings.extend(
            faults.take(1).map(|fault| Finding { field: "spec.taskDetails".into(), ..fault.clone() }),
        );
        if let Some(run) =
            ended.iter().max_by_key(|run| run.metadata.creation_timestamp).filter(|run| run.has_failed())
        {
            let cause = format!("CassandraTask {} failed.", run.metadata.name);
            plan.findings.push(Finding::warning(
                "TaskFailed",
                "spec.taskDetails",
                cause,
                "Its status says why.",
            ));
        }
        plan
    }
}
