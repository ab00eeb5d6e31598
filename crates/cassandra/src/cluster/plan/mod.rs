//! Keeps a cluster's datacenters in step with it. A place that cannot be reached holds up only its own.

mod admission;
mod removal;
mod status;
mod turns;

use std::time::Duration;

use ballast_control::{
    Action, Object, Subject,
    directive::{self, APPROVED, PAUSED_BY_PARENT, RESTART},
    grant, kind,
    merge::overlay,
    remote,
    secret::Secret,
};
use serde_json::json;

use super::{
    Applied, Call, Cluster, UPSTREAM_FINALIZER,
    model::{Datacenter, Model},
    observe::{Observed, Visit},
};
use crate::{
    context, datacenter,
    names::{PEERS_ANNOTATION, REBUILD_ANNOTATION},
    place::Place,
};

const AWAY_FINALIZER: &str = "ballast.dev/datacenters";
/// A write to another Kubernetes cluster wakes nothing.
const AFTER_A_REMOTE_WRITE: Duration = Duration::from_millis(500);

type Plan = ballast_control::Plan<Applied, Call>;

/// One pass in the making. Each of this module's files adds the methods for one concern.
struct Planner<'a> {
    subject: &'a Subject<'a, Cluster>,
    model: &'a Model,
    observed: &'a Observed,
    plan: Plan,
}

pub(super) fn plan(subject: &Subject<'_, Cluster>, observed: &Observed) -> Plan {
    let mut planner =
        Planner { subject, model: subject.model, observed, plan: Plan::new(subject.applied.clone()) };
    if let Some(fault) = planner.rival() {
        planner.plan.findings.push(fault);
        planner.plan.recheck_in(remote::RECHECK);
        planner.report();
        return planner.plan;
    }
    planner.survey();
    if !planner.plan.applied.observed_only {
        planner.provide_secrets();
        planner.take_turns();
        planner.choose_founder();
        subject.model.datacenters.iter().for_each(|datacenter| planner.apply(datacenter));
        planner.remove_unlisted();
        planner.pass_on_pause();
    }
    if let Some(pod) = &subject.directives.replace {
        let fix = format!("Run `ballast replace`, or annotate the CassandraDatacenter of {pod}.");
        let refusal = directive::refusal(directive::REPLACE, "A node is its datacenter's to replace.", fix);
        planner.plan.refusals.push(refusal);
    }
    planner.report();
    planner.plan
}

/// Kubernetes deletes what Ballast made in the cluster's own namespace. k8ssandra-operator's has no owner, and stays.
pub(super) fn deletion(subject: &Subject<'_, Cluster>, observed: &Observed) -> Plan {
    let mut plan = Plan::new(Applied::default());
    for (_, visit) in observed.open_visits().filter(|(place, _)| !place.is(&subject.model.namespace)) {
        let datacenters = visit.datacenters.iter().map(|datacenter| &datacenter.metadata);
        let ours = datacenters
            .filter(|one| one.made_by_ballast() && !one.deleting())
            .map(|one| one.reference(datacenter::KIND));
        for object in ours.chain(visit.made.iter().map(|(object, _)| object.clone())) {
            plan.push_at(visit.way.remote.as_ref(), "spec", Action::Delete(object));
        }
    }
    // With its ClientConfig or its grant gone, as when the namespace is deleted, a datacenter is left to run.
    let mut faults =
        subject.applied.places.values().filter_map(|place| observed.places.get(place)?.as_ref().err());
    if let Some(fault) = faults.find(|fault| fault.code == context::UNREACHABLE) {
        plan.call(Call::Report(fault.clone()));
    } else if plan.steps.iter().any(|step| step.remote.is_some()) {
        plan.recheck_in(AFTER_A_REMOTE_WRITE);
    } else {
        for name in [AWAY_FINALIZER, UPSTREAM_FINALIZER] {
            plan.push(Action::Finalizer { on: subject.reference.clone(), name: name.into(), present: false });
        }
    }
    plan
}

impl Planner<'_> {
    fn survey(&mut self) {
        let (applied, observed) = (&mut self.plan.applied, self.observed);
        let live = || observed.visits().flat_map(|(_, visit)| &visit.datacenters);
        applied.observed_only = live().any(|datacenter| !datacenter.metadata.made_by_ballast());
        for (place, visit) in observed.visits() {
            for live in &visit.datacenters {
                let name = &live.metadata.name;
                let listed = self.model.find(name).map(|listed| &listed.place);
                if listed.is_none_or(|listed| listed == place) {
                    applied.places.entry(name.clone()).or_insert(place.clone());
                }
                applied.started.extend((!live.status.node_statuses.is_empty()).then(|| name.clone()));
                if !live.status.seeds.is_empty() && observed.places.len() > 1 {
                    applied.seeds.insert(name.clone(), live.status.seeds.clone());
                }
            }
        }
        for (place, visit) in &observed.places {
            let fault = visit.as_ref().map_or_else(Some, |visit| visit.way.refusal.as_ref());
            self.plan.findings.extend(fault.cloned());
            if !place.is(&self.model.namespace) {
                self.plan.recheck_in(if place.context.is_some() && fault.is_none() {
                    remote::RECHECK
                } else {
                    grant::RECHECK
                });
            }
        }
    }

    fn provide_secrets(&mut self) {
        let (model, observed) = (self.model, self.observed);
        // As upstream, also one that the spec names. If the user's own arrives later, the role follows it.
        if !model.external_secrets && !observed.has_secret(&model.superuser_secret) {
            self.plan.call(Call::GenerateSuperuser);
        }
        if self.lacks_authority() {
            self.plan.call(Call::CreateAuthority);
        }
        if observed.places.keys().any(|place| !place.is(&model.namespace)) {
            self.plan.push(Action::Finalizer {
                on: self.subject.reference.clone(),
                name: AWAY_FINALIZER.into(),
                present: true,
            });
        }
        for (place, visit) in observed.open_visits() {
            let is_stale = |source: &&Secret| {
                let is_same =
                    |copy: &Secret| copy.metadata.name == source.metadata.name && copy.data == source.data;
                !place.is(&model.namespace) && !visit.copies.iter().any(is_same)
            };
            for source in observed.shared.iter().filter(is_stale) {
                let body = json!({"metadata": model.metadata, "type": source.kind, "data": source.data});
                self.write(
                    place,
                    visit,
                    Action::Apply(Object::new(kind::SECRET, &place.namespace, &source.metadata.name, body)),
                );
            }
            if let Some(backups) = observed.backups.as_ref().filter(|_| model.at(place).next().is_some()) {
                self.write_aside(visit, "spec.medusa", backups.secret(model, place));
            }
        }
    }

    /// A datacenter elsewhere would make one of its own.
    fn lacks_authority(&self) -> bool {
        self.model.datacenters.iter().any(|one| one.is_issued)
            && !self.observed.has_secret(&self.model.names("").authority_secret())
    }

    fn apply(&mut self, datacenter: &Datacenter) {
        let (name, place) = (datacenter.name(), &datacenter.place);
        let Some(visit) =
            self.observed.open(place).filter(|_| !self.lacks_authority() && self.admit(datacenter))
        else {
            return;
        };
        let (applied, live) = (&self.plan.applied, self.observed.live(place, name));
        let mut resource = datacenter.resource.clone();
        resource.body["spec"] = applied.specs[name].clone();
        let rebuild = applied.joining.contains(name).then(|| json!(datacenter.rebuild).to_string());
        let annotations = &mut resource.body["metadata"]["annotations"];
        overlay(
            annotations,
            &json!({PEERS_ANNOTATION: self.peers(name, place), REBUILD_ANNOTATION: rebuild}),
        );
        // A request arrives in one write with the edit that it is about.
        for key in [APPROVED, RESTART].into_iter().filter(|_| applied.waiting.contains_key(name)) {
            annotations[key] = json!(live.and_then(|live| live.metadata.annotation(key)));
        }
        if live.is_none() && visit.way.remote.is_some() {
            self.plan.recheck_in(AFTER_A_REMOTE_WRITE);
        }
        self.write(place, visit, Action::Apply(resource));
        for (field, object) in self.model.companions(datacenter) {
            self.write_aside(visit, &field, object);
        }
    }

    /// A datacenter in this Kubernetes cluster sees the pause itself.
    fn pass_on_pause(&mut self) {
        let (paused, observed) = (self.subject.directives.paused, self.observed);
        for (place, visit) in observed.open_visits().filter(|(place, _)| place.context.is_some()) {
            for metadata in visit.datacenters.iter().map(|live| &live.metadata) {
                if metadata.annotation(PAUSED_BY_PARENT).is_some() != paused {
                    self.write(place, visit, Action::Pause(metadata.reference(datacenter::KIND), paused));
                }
            }
        }
    }

    fn write(&mut self, place: &Place, visit: &Visit, action: Action<Call>) {
        self.plan.push_at(visit.way.remote.as_ref(), &self.model.fields(place).context, action);
    }

    /// For what the database does not depend on.
    fn write_aside(&mut self, visit: &Visit, field: &str, object: Object) {
        let (action, remote) = (Action::Apply(object), visit.way.remote.clone());
        self.plan.steps.push(ballast_control::Step { action, side_concern: Some(field.into()), remote });
    }
}
