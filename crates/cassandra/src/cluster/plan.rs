//! Keeps a cluster's datacenters in step with it, and sums up what they report.

use ballast_control::{
    Action, Driver, Object, Subject, directive, grant, kind, rollout::template_in_force, secret::Secret,
};
use ballast_core_api::{Condition, Finding, Severity};
use serde_json::{Map, json};

use super::{
    Applied, Call, Cluster, INITIALIZED, UPSTREAM_FINALIZER,
    model::{Model, removal},
    observe::{Datacenter, Observed},
};
use crate::{backup, datacenter, repairs};

const AWAY_FINALIZER: &str = "ballast.dev/datacenters";

type Plan = ballast_control::Plan<Applied, Call>;

pub(super) fn plan(subject: &Subject<'_, Cluster>, observed: &Observed) -> Plan {
    let mut plan = Plan::new(subject.applied.clone());
    let live = || observed.datacenters.iter();
    plan.applied.observed_only = live().any(|datacenter| !datacenter.metadata.made_by_ballast());
    let started = live().filter(|datacenter| !datacenter.status.node_statuses.is_empty());
    plan.applied.started.extend(started.map(|datacenter| datacenter.metadata.name.clone()));
    if subject.model.is_away() {
        plan.recheck_in(grant::RECHECK);
    }
    plan.findings.extend(observed.barred.clone());
    if !plan.applied.observed_only && observed.barred.is_none() {
        maintain(&mut plan, subject, observed);
    }
    if let Some(pod) = &subject.directives.replace {
        let fix = format!("Run `ballast replace`, or annotate the CassandraDatacenter of {pod}.");
        plan.refusals.push(directive::refusal(
            directive::REPLACE,
            "A node is its datacenter's to replace.",
            fix,
        ));
    }
    report(&mut plan, subject, observed);
    plan
}

/// Kubernetes deletes what Ballast made in the cluster's own namespace. k8ssandra-operator's has no owner, and stays.
pub(super) fn deletion(subject: &Subject<'_, Cluster>, observed: &Observed) -> Plan {
    let mut plan = Plan::new(Applied::default());
    if subject.model.is_away() {
        let datacenters = observed.datacenters.iter().map(|datacenter| &datacenter.metadata);
        let ours: Vec<_> = datacenters
            .filter(|one| one.made_by_ballast())
            .map(|one| one.reference(datacenter::KIND))
            .collect();
        plan.prune(ours.iter().chain(&observed.made));
    }
    for name in [AWAY_FINALIZER, UPSTREAM_FINALIZER] {
        plan.push(Action::Finalizer { on: subject.reference.clone(), name: name.into(), present: false });
    }
    plan
}

fn maintain(plan: &mut Plan, subject: &Subject<'_, Cluster>, observed: &Observed) {
    let model = subject.model;
    // As upstream, also one that the spec names. If the user's own arrives later, the role follows it.
    if observed.superuser.is_none() {
        plan.call(Call::GenerateSuperuser);
    }
    if model.is_away() {
        plan.push(Action::Finalizer {
            on: subject.reference.clone(),
            name: AWAY_FINALIZER.into(),
            present: true,
        });
        let copy = |source: &Secret| json!({"metadata": model.metadata, "data": source.data});
        let copy = observed.superuser.as_ref().map(copy);
        plan.apply(copy.map(|body| Object::new(kind::SECRET, &model.home, &model.superuser_secret, body)));
    }
    if let Some(backups) = &observed.backups {
        backups.apply(model, plan);
    }
    let in_force = model.datacenters.iter().map(|datacenter| {
        let name = datacenter.resource.name();
        let before = subject.before.map(|before| before.find(name).map(|old| &old.resource.body["spec"]));
        let recorded = subject.applied.specs.get(name).filter(|_| before != Some(None));
        let mut spec = template_in_force(recorded, before.flatten(), &datacenter.resource.body["spec"]);
        let tokens = recorded.map(|spec| &spec["config"]["cassandra-yaml"]["num_tokens"]);
        if let Some(tokens) =
            tokens.filter(|_| datacenter.has_default_tokens && plan.applied.started.contains(name))
        {
            spec["config"]["cassandra-yaml"]["num_tokens"] = tokens.clone();
        }
        (name.into(), spec)
    });
    plan.applied.specs = in_force.collect();
    for object in Cluster::objects(model, &plan.applied) {
        if object.kind == backup::SCHEDULE {
            plan.push_side_concern("spec.medusa.purgeBackups", Action::Apply(object));
        } else if object.kind == repairs::KIND {
            plan.push_side_concern("spec.reaper", Action::Apply(object));
        } else {
            plan.apply([object]);
        }
    }

    let unlisted = observed.datacenters.iter().map(|datacenter| &datacenter.metadata);
    for metadata in unlisted.filter(|metadata| model.find(&metadata.name).is_none() && !metadata.deleting()) {
        if plan.applied.started.contains(&metadata.name) {
            plan.findings.push(removal(&metadata.name));
        } else {
            plan.push(Action::Delete(metadata.reference(datacenter::KIND)));
        }
    }
    plan.prune(&observed.made);
}

fn report(plan: &mut Plan, subject: &Subject<'_, Cluster>, observed: &Observed) {
    let model = subject.model;
    let live = |name: &str| observed.datacenters.iter().find(|datacenter| datacenter.metadata.name == name);
    // The cluster finds the other warnings itself, in the spec.
    let is_news = |finding: &&Finding| {
        finding.is_error()
            || ["RestartPending", "RequestRefused", "LeftoverClaim", "StepFailed"].contains(&&*finding.code)
    };
    for wanted in &model.datacenters {
        let findings = live(wanted.resource.name()).into_iter().flat_map(|live| &live.status.findings);
        plan.findings.extend(findings.filter(is_news).map(|error| wanted.origin.restate(error)));
    }

    let of_repairs = observed.reapers.iter().flat_map(|reaper| &reaper.status.findings);
    let of_repairs = of_repairs.filter(|finding| ["RepairOverdue", "AgentTooOld"].contains(&&*finding.code));
    let as_warning = |finding: &Finding| Finding {
        severity: Severity::Warning,
        field: "spec.reaper".into(),
        ..finding.clone()
    };
    plan.findings.extend(of_repairs.map(as_warning));

    let reports = observed.datacenters.iter().map(|live| {
        let name = &live.metadata.name;
        let reaper =
            observed.reapers.iter().find(|reaper| reaper.metadata.name == super::reaper::name(model, name));
        (name.clone(), json!({"cassandra": live.status, "reaper": reaper.map(|reaper| &reaper.status)}))
    });
    plan.status = json!({"error": "None", "datacenters": reports.collect::<Map<_, _>>()});
    let previous = subject.resource.status.iter().flat_map(|status| &status.conditions);
    plan.conditions = previous.filter(|condition| condition.kind == INITIALIZED).cloned().collect();
    let unready = model.datacenters.iter().find_map(|wanted| {
        let name = wanted.resource.name();
        // In the pass that takes an edit, the datacenter still describes the spec before it.
        let edited = subject.applied.specs.get(name) != plan.applied.specs.get(name);
        let (reason, message) = hold_up(live(name).filter(|_| !edited))?;
        Some((reason, format!("Datacenter {name}: {message}")))
    });
    if let Some((reason, message)) = unready {
        plan.not_ready(reason, message);
    } else {
        plan.set(Condition::new(INITIALIZED, true, "Initialized", ""));
        plan.ready("Serving", serving(model, plan.applied.observed_only));
    }
    plan.set(Condition::new("RequiresUpdate", false, "", ""));
    if let Some((backups, medusa)) = observed.backups.as_ref().zip(model.medusa.as_ref()) {
        let sidecar_is_due = plan.applied.specs.values().all(|spec| spec["backupStorageSecret"].is_string());
        backups.report(medusa, plan, sidecar_is_due);
    }
}

/// Why a datacenter is not ready. Its own `Ready` stays true while it grows or restarts, as upstream's does.
fn hold_up(live: Option<&Datacenter>) -> Option<(&str, &str)> {
    let status = live.filter(|live| live.status.observed_generation >= Some(live.metadata.generation));
    let status = status.map(|live| &live.status);
    let changing =
        status.is_some_and(|status| status.cassandra_operator_progress.as_deref() == Some("Updating"));
    match status.and_then(|status| status.conditions.iter().find(|condition| condition.kind == "Ready")) {
        Some(ready) => (changing || !ready.holds()).then_some((&ready.reason, &ready.message)),
        None => Some(("Applying", "It has yet to take up its spec.")),
    }
}

fn serving(model: &Model, observed_only: bool) -> String {
    let note =
        if observed_only { " k8ssandra-operator created them, and Ballast only observes them." } else { "" };
    format!("Every datacenter is ready, {} in all.{note}", model.datacenters.len())
}
