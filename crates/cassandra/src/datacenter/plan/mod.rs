//! Decides what a datacenter does next.
//!
//! A pass brings the record of members up to date, keeps the objects in step with the model, moves the ring on by
//! at most one change, and reports.

mod access;
mod addresses;
mod certificates;
mod departure;
mod faults;
mod follow_ups;
mod members;
mod parking;
mod racks;
mod rebuild;
pub(crate) mod replacement;
mod replication;
mod retirement;
pub(crate) mod ring;
mod rollout;
pub(crate) mod status;
mod upgrade;

use std::borrow::Cow;

use ballast_agent::cassandra::protocol::Outcome;
use ballast_control::{Action, Subject, directive::Directives, kind};
use ballast_core_api::Finding;
use jiff::{SignedDuration, Timestamp};

use super::{
    Datacenter,
    applied::Applied,
    edits,
    model::Model,
    objects,
    observe::{Lock, Node, Observed},
    perform::Call,
};
use crate::{backup::switch, findings::agent_too_old};

type Plan = ballast_control::Plan<Applied, Call>;

const BETWEEN_TRIES: SignedDuration = SignedDuration::from_secs(30);
const DELETE_CLAIMS_FINALIZER: &str = "ballast.dev/delete-claims";
pub(super) const DECOMMISSION_FINALIZER: &str = "ballast.dev/decommission";
const UPSTREAM_FINALIZERS: [&str; 2] =
    ["finalizer.cassandra.datastax.com", crate::cluster::UPSTREAM_FINALIZER];

/// One pass in the making. Each of this module's files adds the methods for one concern.
struct Planner<'a> {
    /// Its racks also hold the nodes that have yet to leave.
    model: &'a Model,
    spec: &'a Model,
    observed: &'a Observed,
    directives: &'a Directives,
    now: Timestamp,
    /// Every pod that the model has.
    pods: Vec<String>,
    /// Those that the spec has.
    wanted: Vec<String>,
    plan: Plan,
    /// Whether a change to the ring is due or under way.
    needs_lock: bool,
    /// What holds the ring up, as a sentence.
    waiting: Option<String>,
}

pub(super) fn plan(subject: &Subject<'_, Datacenter>, observed: &Observed) -> Plan {
    let mut plan = Plan::new(Applied { observed_only: observed.made_upstream(), ..subject.applied.clone() });
    if plan.applied.observed_only {
        status::report_upstream(&mut plan, subject.resource, observed);
        return plan;
    }
    upgrade::note(subject, observed, &mut plan.applied);
    departure::note(subject, observed, &mut plan.applied);
    let inherited = subject.model.inheriting(plan.applied.heritage.as_ref());
    let spec = configured(&inherited, observed, &mut plan);
    let edited = subject.before.is_some() || plan.applied.secret_config != subject.applied.secret_config;
    let before = edited.then(|| edits::in_force(subject.before.unwrap_or(subject.model), subject.applied));
    let model = departure::with_leavers(spec.as_deref().unwrap_or(&inherited), &plan.applied);
    let mut planner = Planner {
        model: &model,
        spec: subject.model,
        pods: model.pods(),
        wanted: subject.model.pods(),
        observed,
        directives: subject.directives,
        now: subject.now,
        plan,
        needs_lock: false,
        waiting: None,
    };

    planner.survey_members();
    planner.guard_deletion(subject);
    // Without its configuration, or with a node that the spec has no place for, nothing that runs is touched.
    if !planner.has_strays() && spec.is_some() {
        planner.provide_secrets();
        planner.follow_upgrade();
        planner.apply_objects(before.as_deref());
        planner.certify_nodes();
        planner.clear_departed();
        if !planner.is_restoring() {
            planner.replace_node();
            planner.grow_ring();
            planner.shrink_ring();
            planner.admit_clients();
            planner.follow_datacenters();
            planner.rebuild(&subject.reference.uid);
            planner.free_taken_addresses();
            planner.park_nodes();
            planner.restart_pods();
        }
        planner.follow_up(subject);
        planner.settle_lock();
        planner.label_pods();
    }
    planner.report_faults();
    planner.report(subject.resource);
    planner.plan
}

pub(super) fn deletion(subject: &Subject<'_, Datacenter>, observed: &Observed) -> Plan {
    let mut plan = Plan::new(Applied::default());
    if subject.model.delete_claims {
        for claim in observed.claims.iter().filter(|claim| subject.model.owns(&claim.metadata)) {
            plan.push(Action::Delete(claim.metadata.reference(kind::CLAIM)));
        }
    }
    // Nobody else is left to remove upstream's.
    let known = [[DELETE_CLAIMS_FINALIZER, DECOMMISSION_FINALIZER], UPSTREAM_FINALIZERS].concat();
    let ours = |name: &&String| known.contains(&name.as_str());
    for name in subject.resource.metadata.finalizers.iter().flatten().filter(ours) {
        plan.push(Action::Finalizer { on: subject.reference.clone(), name: name.clone(), present: false });
    }
    plan
}

/// What is wrong with the Secrets that the spec names.
pub(super) fn of_references(model: &Model, observed: &Observed) -> Vec<Finding> {
    let mut plan = Plan::new(Applied::default());
    configured(model, observed, &mut plan);
    plan.findings.extend(access::login_faults(model, observed, true));
    plan.findings
}

/// The model with what `configSecret` holds, or last held if that is unusable. `None` if it never held anything.
fn configured<'a>(model: &'a Model, observed: &Observed, plan: &mut Plan) -> Option<Cow<'a, Model>> {
    let Some(given) = &observed.secret_config else {
        plan.applied.secret_config = None;
        return Some(Cow::Borrowed(model));
    };
    let mut findings = Vec::from_iter(given.clone().err());
    if let Ok(config) = given {
        let wanted = model.configured(config, &mut findings);
        let running = plan.applied.racks.values().next().filter(|_| !plan.applied.members.is_empty());
        if let Some(running) = running.and_then(|rack| rack.shape.settings()) {
            findings.extend(edits::settings(&running, &wanted.node.settings, "spec.configSecret"));
        }
        if plan.applied.secret_config.as_ref() != Some(config) {
            findings.extend(edits::split(&plan.applied, &wanted, "spec.configSecret"));
        }
        if !findings.iter().any(Finding::is_error) {
            plan.applied.secret_config = Some(config.clone());
        }
    }
    plan.findings.extend(findings);
    Some(Cow::Owned(model.configured(plan.applied.secret_config.as_ref()?, &mut Vec::new())))
}

impl Planner<'_> {
    /// Only a datacenter whose claims or nodes are to go with it needs a finalizer.
    fn guard_deletion(&mut self, subject: &Subject<'_, Datacenter>) {
        let metadata = &subject.resource.metadata;
        let is_deleted = metadata.deletion_timestamp.is_some();
        let is_done = is_deleted && (self.has_retired() || self.is_whole_ring());
        let decommissions = self.model.decommissions_on_delete && !is_done;
        for (name, wanted) in
            [(DELETE_CLAIMS_FINALIZER, self.model.delete_claims), (DECOMMISSION_FINALIZER, decommissions)]
        {
            let present = metadata.finalizers.iter().flatten().any(|other| other == name);
            if present != wanted && (present || !is_deleted) {
                self.plan.push(Action::Finalizer {
                    on: subject.reference.clone(),
                    name: name.into(),
                    present: wanted,
                });
            }
        }
    }

    /// Also sees a restore through that has lost its job: to the new data if any node has kept that, or else back.
    fn is_restoring(&mut self) -> bool {
        let nodes = &self.observed.nodes;
        let restores = || nodes.values().filter_map(Node::restore);
        let all_answer =
            self.plan.applied.members.keys().all(|pod| nodes.get(pod).and_then(Node::state).is_some());
        if let Some(key) = self.observed.orphaned_restore.as_ref().filter(|_| all_answer) {
            let steps = if restores().any(|restore| restore.kept) {
                switch::keep(nodes)
            } else {
                switch::revert(nodes, true)
            };
            if !steps.is_empty() {
                self.plan.call(Call::Switch { key: key.clone(), steps });
            }
        }
        restores().any(|restore| !restore.kept)
    }

    fn provide_secrets(&mut self) {
        match self
            .observed
            .certificates
            .as_ref()
            .map(|certificates| self.now.duration_until(certificates.renew_at))
        {
            Some(left) if left.is_positive() => self.plan.recheck_in(left.unsigned_abs()),
            _ => self.plan.call(Call::IssueCertificates),
        }
        if access::generates_superuser(self.model, self.observed) {
            self.plan.call(Call::GenerateSuperuser);
        }
    }

    /// Asks for the cluster's lock, and says whether the ring may be changed in this pass.
    fn lock(&mut self) -> bool {
        self.needs_lock = true;
        if let Lock::HeldBy(holder) = &self.observed.lock {
            self.wait(format!("{holder} is changing the ring."));
        }
        matches!(self.observed.lock, Lock::Ours(_))
    }

    fn settle_lock(&mut self) {
        match (&self.observed.lock, self.needs_lock) {
            (Lock::Free, true) => self.plan.push(Action::Create(objects::ring_lock(self.model))),
            (Lock::Ours(lock), false) => self.plan.push(Action::Delete(lock.clone())),
            _ => {}
        }
    }

    /// Whether an operation is to be started: it has not been, or it failed long enough ago.
    fn is_due(&mut self, node: &Node, id: &str, field: &str) -> bool {
        let reason = match node.outcome(id) {
            Some(Outcome::Failed { reason }) => reason,
            other => return other.is_none(),
        };
        let cause = format!("The {id} of pod {} has failed, and is tried again: {reason}", node.pod.name());
        self.plan.findings.push(Finding::error(
            "StepFailed",
            field,
            cause,
            "Cassandra's log in that pod says more.",
        ));
        let left =
            self.now.duration_until(*self.plan.applied.retry_at.get_or_insert(self.now + BETWEEN_TRIES));
        if left.is_positive() {
            self.plan.recheck_in(left.unsigned_abs());
        }
        self.plan.applied.retry_at.take_if(|_| !left.is_positive()).is_some()
    }

    /// Says so if the node's agent lacks what `field` asks for.
    fn is_able(&mut self, node: &Node, field: &str) -> bool {
        self.plan.findings.extend(node.has_old_agent().then(|| agent_too_old(field, node.pod.name())));
        !node.has_old_agent()
    }

    /// The first reason given is the one that status shows.
    fn wait(&mut self, reason: String) {
        self.waiting.get_or_insert(reason);
    }
}
