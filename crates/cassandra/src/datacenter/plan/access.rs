//! Lets clients in: only once the ring is whole, the system keyspaces are replicated and the roles are written.

use ballast_agent::cassandra::protocol::{Outcome, Phase};
use ballast_control::{Action, digest};
use ballast_core_api::{Finding, Severity};
use serde_json::json;

use super::Planner;
use crate::{
    datacenter::{
        applied::{Roles, Stage},
        model::Model,
        observe::{Node, Observed},
        perform::Call,
    },
    keyspaces::{self, AUTH, Factors},
};

pub(super) fn generates_superuser(model: &Model, observed: &Observed) -> bool {
    model.superuser.generated && !observed.superuser_secret_exists
}

/// A user's missing Secret never holds the database up, and the superuser's only a node that has yet to open.
pub(super) fn login_faults(model: &Model, observed: &Observed, needs_superuser: bool) -> Vec<Finding> {
    // Only an agent whose node has started tells of the login in its pod.
    let is_early =
        model.node.superuser_directory.is_some() && observed.nodes.values().all(|node| node.view().is_none());
    let logins =
        observed.logins.iter().enumerate().skip((is_early || generates_superuser(model, observed)).into());
    let fault = |(index, login): (usize, &Result<_, Finding>)| {
        let severity = if index == 0 && needs_superuser { Severity::Error } else { Severity::Warning };
        Some(Finding { severity, ..login.as_ref().err()?.clone() })
    };
    logins.filter_map(fault).collect()
}

impl Planner<'_> {
    pub(super) fn admit_clients(&mut self) {
        let observed = self.observed;
        let closed: Vec<&Node> = observed.nodes.values().filter(|node| node.is(Phase::Closed)).collect();
        let needs_superuser = !closed.is_empty() || !self.plan.applied.any(Stage::Open);
        self.plan.findings.extend(login_faults(self.model, observed, needs_superuser));
        if !matches!(observed.logins.first(), Some(Ok(_))) {
            return;
        }
        let due = self.roles_due();
        if let Some(first) = closed.first() {
            self.open(first, &closed);
        } else if let Some(pod) = self.pods.iter().find(|pod| due && observed.serves(pod)) {
            let call = Call::WriteRoles { pod: pod.clone(), id: self.roles_id() };
            self.plan.push_side_concern("spec.users", Action::Call(call));
        }
    }

    fn open(&mut self, first: &Node, closed: &[&Node]) {
        let in_ring = |pod: &String| {
            self.observed.nodes.get(pod).is_some_and(|node| node.is(Phase::Closed) || node.is(Phase::Serving))
        };
        let applied = &self.plan.applied;
        // A successor opens as it is while another node has yet to be replaced. The keyspaces cannot change then.
        let is_successor =
            |node: &&Node| applied.members.get(node.pod.name()).is_some_and(|it| it.replaces.is_some());
        if closed.iter().all(is_successor) && self.lost().next().is_some() {
            if self.lock() {
                self.plan.call(Call::Open { pods: vec![first.pod.name().into()] });
            }
            return;
        }
        let all_in = applied.members.keys().chain(&applied.founders).all(in_ring);
        let founding = applied.any(Stage::Founding);
        if !all_in || closed.iter().any(|node| founding && self.outdated(node) && !applied.any(Stage::Open)) {
            return;
        }
        if !self.ring_is_whole() || !self.lock() {
            return;
        }
        let pod = first.pod.name();
        if let Some(factors) = self.factors(first, founding) {
            self.plan.call(Call::Replicate { pod: pod.into(), factors });
        }
        if founding || self.model.maintain_roles {
            self.plan.call(Call::WriteRoles { pod: pod.into(), id: self.roles_id() });
        }
        self.plan.call(Call::Open { pods: closed.iter().map(|node| node.pod.name().into()).collect() });
    }

    /// No factor is ever lowered. `None` for data that came with `SimpleStrategy`, whose change takes a full repair.
    fn factors(&self, node: &Node, founding: bool) -> Option<Factors> {
        let view = node.view().filter(|view| founding || keyspaces::by_datacenter(view, AUTH).is_some())?;
        let replicas = keyspaces::replicas_for(self.plan.applied.members.len());
        let mut factors = Factors::from([(self.model.node.datacenter.clone(), replicas)]);
        for (datacenter, factor) in keyspaces::of_system(view) {
            let highest = factors.entry(datacenter.clone()).or_default();
            *highest = *factor.max(highest);
        }
        Some(factors)
    }

    /// Notes a write that has ended, and says whether a Secret has changed since.
    fn roles_due(&mut self) -> bool {
        let (digest, id) = (self.logins_digest(), self.roles_id());
        let mut states = self.observed.nodes.values().filter_map(Node::state);
        if states.any(|state| state.operations.get(&id) == Some(&Outcome::Done)) {
            self.plan.applied.roles = Some(Roles { digest, written: self.now });
            return false;
        }
        self.model.maintain_roles
            && self.plan.applied.roles.as_ref().is_none_or(|roles| roles.digest != digest)
    }

    fn logins_digest(&self) -> String {
        digest(&self.observed.usable_logins().map(|login| json!([login.version, login.superuser])).collect())
    }

    /// Depends on the last write too, so that going back to earlier logins is a new operation.
    fn roles_id(&self) -> String {
        format!("roles-{}", digest(&json!([self.logins_digest(), self.plan.applied.roles])))
    }
}
