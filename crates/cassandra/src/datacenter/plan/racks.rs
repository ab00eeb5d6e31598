//! Keeps the objects in step with the model. A rack's template changes only when that rack may roll.

use ballast_control::{Action, ObjectRef, kind, live::Claim, merge, volume};
use ballast_core_api::Finding;
use serde_json::{Value, json};

use super::Planner;
use crate::{
    datacenter::model::encryption,
    datacenter::{
        applied::{self, Shape, Stage},
        edits,
        model::{Model, Rack},
        objects,
        observe::Node,
    },
    findings::no_effect,
    names::set_of,
};

impl<'a> Planner<'a> {
    /// `before` is the model that an edit replaces.
    pub(super) fn apply_objects(&mut self, before: Option<&Model>) {
        let model = self.model;
        self.plan.applied.racks.retain(|set, _| model.racks.iter().any(|rack| rack.stateful_set == *set));
        for rack in &model.racks {
            // One that has left the spec stays as it is until its nodes are out.
            let is_listed = self.spec.racks.iter().any(|listed| listed.stateful_set == rack.stateful_set);
            self.record_rack(rack, before.filter(|_| is_listed));
        }
        self.pass_on_edits();

        self.plan.apply(objects::services(model));
        self.plan.apply(objects::configs(model, self.plan.applied.racks.values()));
        for rack in &model.racks {
            self.apply_set(rack);
        }
        self.plan.apply((!self.observed.seed_service_is_anothers).then(|| objects::seed_service(model)));
        self.plan.apply(objects::disruption_budget(model));
        for (field, objects) in [
            ("spec.networking.nodePort", Vec::from_iter(objects::node_port_service(model))),
            ("spec.additionalSeeds", objects::outside_seeds(model)),
        ] {
            for object in objects {
                self.plan.push_side_concern(field, Action::Apply(object));
            }
        }
        self.apply_monitor();
        self.grow_claims();
        self.prune();
    }

    fn apply_monitor(&mut self) {
        let (field, wanted) = ("spec.telemetry.prometheus", objects::telemetry::monitor(self.model));
        self.plan.applied.monitored = wanted.is_some() || self.observed.monitor.is_some();
        match (wanted, self.observed.monitor.clone()) {
            (Some(monitor), _) if self.observed.has_monitors => {
                self.plan.push_side_concern(field, Action::Apply(monitor));
            }
            (Some(_), _) => {
                let (cause, fix) = (
                    "The cluster has no ServiceMonitors.",
                    "Install the Prometheus Operator, or scrape the port named metrics.",
                );
                self.plan.findings.push(Finding::warning("NotScraped", field, cause, fix));
                self.plan.recheck_in(std::time::Duration::from_mins(1));
            }
            (None, Some(live)) => self.plan.push_side_concern(field, Action::Delete(live)),
            (None, None) => {}
        }
    }

    /// A StatefulSet keeps the sizes that it was made with, so a claim that it makes later grows too.
    fn grow_claims(&mut self) {
        for (claim, size) in self.sized_claims() {
            volume::grow(&mut self.plan, claim, size, "spec.storageConfig");
        }
    }

    /// The pods' claims, each with the size that the spec asks for.
    pub(super) fn sized_claims(&self) -> Vec<(&'a Claim, &'a Value)> {
        let claims = self.observed.claims.iter().filter_map(|claim| {
            let is_of = |volume: &str| {
                let pod = claim.metadata.name.strip_prefix(volume).and_then(|rest| rest.strip_prefix('-'));
                pod.is_some_and(|pod| self.pods.iter().any(|other| other == pod))
            };
            self.model
                .claims()
                .find(|(volume, _)| is_of(&volume.name))
                .map(|(_, spec)| (claim, edits::size(spec)))
        });
        claims.collect()
    }

    fn record_rack(&mut self, rack: &Rack, before: Option<&Model>) {
        let applied = &mut self.plan.applied;
        if applied.racks.contains_key(&rack.stateful_set) && before.is_none() {
            return;
        }
        let wanted = objects::new_rack(self.model, rack);
        let (live, unused) =
            (self.observed.set(&rack.stateful_set), !applied.bound && applied.members.is_empty());
        let state = applied.racks.entry(rack.stateful_set.clone()).or_insert_with(|| applied::Rack {
            claims: live.map_or(&wanted.claims, |set| &set.spec["volumeClaimTemplates"]).clone(),
            ..wanted.clone()
        });
        // Both shapes come from the running code, so a newer Ballast or agent image changes nothing by itself.
        let earlier = |before: &Model| {
            before
                .racks
                .iter()
                .find(|other| other.name == rack.name)
                .map(|other| objects::shape(before, other))
        };
        if before.is_some_and(|before| earlier(before).as_ref() != Some(&wanted.shape)) {
            state.next = (wanted.shape != state.shape).then_some(wanted.shape);
        }
        if unused && !same_claims(&state.claims, &wanted.claims, Value::clone) {
            (state.claims, state.replacing) = (wanted.claims, true);
        }
    }

    /// A rack takes an edit when none of its nodes runs, when one of them is broken, or when its turn has come.
    fn pass_on_edits(&mut self) {
        if self.awaits_snapshots() {
            return;
        }
        let open = |pod: &&String| self.plan.applied.stage(pod) == Some(Stage::Open);
        let down: Vec<_> = self.pods.iter().filter(open).filter(|pod| !self.observed.serves(pod)).collect();
        let may_restart = self.directives.may_restart();
        let is_rolling = self.observed.nodes.values().any(|node| self.outdated(node));
        let mut has_turn = may_restart && down.is_empty() && !is_rolling;
        let mut due = Vec::new();
        for (index, set) in self.model.racks.iter().map(|rack| &rack.stateful_set).enumerate() {
            has_turn &= index == 0 || self.model.rollout.canaries.is_none();
            let mut nodes = self.observed.nodes.iter().filter(|(pod, _)| set_of(pod) == set);
            let idle = self.model.stopped || !self.pods.iter().filter(open).any(|pod| set_of(pod) == set);
            let broken = nodes.any(|(_, node)| node.pod.trouble().is_some())
                || (may_restart && matches!(down[..], [only] if set_of(only) == set));
            if self.plan.applied.racks[set].next.is_some()
                && (idle || broken || std::mem::take(&mut has_turn))
            {
                due.push(set);
            }
        }
        let applied = &mut self.plan.applied;
        applied.outgoing_encryption.retain(|_| is_rolling);
        for (_, rack) in applied.racks.iter_mut().filter(|(set, _)| due.contains(set)) {
            let section = |shape: &Shape| shape.settings().as_ref().map(encryption::internode);
            let old = section(&rack.shape);
            rack.shape = rack.next.take().unwrap_or_else(|| rack.shape.clone());
            applied.outgoing_encryption.extend(old.filter(|old| Some(old) != section(&rack.shape).as_ref()));
        }
    }

    /// Whether a pod lacks an edit that its rack has, or a `kubectl rollout restart`.
    pub(super) fn outdated(&self, node: &Node) -> bool {
        let set = set_of(node.pod.name());
        let shape = self.plan.applied.racks.get(set).map(|rack| rack.shape.digest());
        node.pod.metadata.annotation(Shape::ANNOTATION) != shape.as_deref()
            || self.observed.set(set).is_some_and(|set| set.outdates(&node.pod))
    }

    fn apply_set(&mut self, rack: &Rack) {
        let state = self.plan.applied.racks[&rack.stateful_set].clone();
        if state.replacing {
            return self.discard_set(&rack.stateful_set);
        }
        if !same_claims(&state.claims, &objects::claim_templates(self.model, rack), edits::without_size) {
            let why = format!("StatefulSet {} keeps the claims that it was made with", rack.stateful_set);
            self.plan.findings.push(no_effect("spec.storageConfig", &why));
        }
        self.plan.apply([objects::stateful_set(self.model, rack, &state)]);
    }

    /// Claim templates cannot change, so a set whose claims never found a volume goes, and they with it.
    fn discard_set(&mut self, name: &str) {
        let set = self.observed.set(name).map(|set| set.metadata.reference(kind::STATEFUL_SET));
        let unbound = self.observed.claims.iter().filter(|claim| !claim.has_volume());
        let claims = unbound.filter(|claim| set_of(&claim.metadata.name).ends_with(&format!("-{name}")));
        let left: Vec<_> =
            set.into_iter().chain(claims.map(|claim| claim.metadata.reference(kind::CLAIM))).collect();
        if let Some(rack) = self.plan.applied.racks.get_mut(name) {
            rack.replacing = !left.is_empty();
        }
        for object in left {
            self.plan.push(Action::Delete(object));
        }
    }

    /// A configuration stays for as long as a pod mounts it.
    fn prune(&mut self) {
        let observed = self.observed;
        let volumes =
            observed.nodes.values().filter_map(|node| node.pod.spec["volumes"].as_array()).flatten();
        let mounted: Vec<_> = volumes.filter_map(|volume| volume["secret"]["secretName"].as_str()).collect();
        let configs = self.model.names.of_datacenter("config-");
        let spare = |made: &&ObjectRef| {
            made.kind != kind::SECRET
                || (made.name.starts_with(&configs) && !mounted.contains(&made.name.as_str()))
        };
        self.plan.prune(observed.made.iter().filter(spare));
        for set in observed.sets.iter().filter(|set| !set.metadata.deleting()) {
            if !self.plan.applied.racks.contains_key(&set.metadata.name) {
                self.plan.push(Action::Delete(set.metadata.reference(kind::STATEFUL_SET)));
            }
        }
    }
}

/// Compares names and `part` of the specs, as the API server spells them.
fn same_claims(left: &Value, right: &Value, part: fn(&Value) -> Value) -> bool {
    let essence = |templates: &Value| -> Value {
        let templates = templates.as_array().into_iter().flatten();
        let essence = |template: &Value| {
            let mut spec = json!({"name": template["metadata"]["name"], "volumeMode": "Filesystem"});
            merge::overlay(&mut spec, &part(&template["spec"]));
            spec
        };
        templates.map(essence).collect()
    };
    let (left, right) = (essence(left), essence(right));
    merge::contains(&left, &right) && merge::contains(&right, &left)
}
