//! Has a datacenter that an edit removes leave the ring, and only then deletes it and what was beside it.

use std::collections::{BTreeMap, BTreeSet};

use ballast_control::{Action, ObjectRef, kind};
use ballast_core_api::Finding;
use serde_json::json;

use super::{AFTER_A_REMOTE_WRITE, Planner};
use crate::{
    cluster::observe::{Datacenter, Visit},
    context,
    datacenter::{self, plan::status::DECOMMISSIONED},
    names::{PEERS_ANNOTATION, RETIRE_ANNOTATION, label_value},
    place::Place,
};

impl Planner<'_> {
    pub(super) fn remove_unlisted(&mut self) {
        let (model, observed) = (self.model, self.observed);
        let before = self.subject.before.iter().flat_map(|before| &before.datacenters);
        self.plan.applied.leaving.extend(before.map(|one| one.name().to_owned()));
        let applied = &mut self.plan.applied;
        applied.leaving.retain(|name| model.find(name).is_none() && applied.places.contains_key(name));

        // This is how to give up a Kubernetes cluster that is gone for good.
        for (place, visit) in &observed.places {
            if visit.as_ref().is_err_and(|fault| fault.code == context::MISSING) {
                self.forget_unlisted(place, &BTreeSet::new());
            }
        }
        for (place, visit) in observed.open_visits() {
            let (listed, unlisted): (Vec<_>, Vec<_>) =
                visit.datacenters.iter().partition(|live| model.find(&live.metadata.name).is_some());
            for live in
                listed.into_iter().filter(|live| live.metadata.annotation(RETIRE_ANNOTATION).is_some())
            {
                self.annotate(place, visit, live, [(RETIRE_ANNOTATION, None)]);
            }
            for live in unlisted.iter().filter(|live| !live.metadata.deleting()) {
                self.retire(place, visit, live);
            }
            // Until a datacenter is gone, its clients and its backups need what is beside it.
            if unlisted.is_empty() && !self.prune(place, visit) {
                self.forget_unlisted(place, &visit.with_volumes);
            }
        }
    }

    fn retire(&mut self, place: &Place, visit: &Visit, live: &Datacenter) {
        let (name, applied) = (&live.metadata.name, &self.plan.applied);
        let has_left =
            live.condition("Decommission").is_some_and(|condition| condition.reason == DECOMMISSIONED);
        let nodes = &live.status.node_statuses;
        let never_joined = applied.joining.contains(name)
            && !nodes.is_empty()
            && nodes.values().all(|node| node.host_id.is_none());
        if has_left || never_joined || !applied.started.contains(name) {
            self.write(place, visit, Action::Delete(live.metadata.reference(datacenter::KIND)));
        } else if applied.leaving.contains(name) || live.metadata.annotation(RETIRE_ANNOTATION).is_some() {
            let peers = self.peers(name, place);
            self.annotate(
                place,
                visit,
                live,
                [(RETIRE_ANNOTATION, Some("true")), (PEERS_ANNOTATION, peers.as_deref())],
            );
        } else {
            let cause = format!("Datacenter {name} has nodes in the ring, and the spec does not list it.");
            let fix = "List it. Removing it afterwards has its nodes leave the ring.";
            self.plan.findings.push(Finding::error(
                "VolumeLeftOut",
                "spec.cassandra.datacenters",
                cause,
                fix,
            ));
        }
    }

    fn annotate<const N: usize>(
        &mut self,
        place: &Place,
        visit: &Visit,
        live: &Datacenter,
        wanted: [(&str, Option<&str>); N],
    ) {
        if wanted.iter().any(|(key, value)| live.metadata.annotation(key) != *value) {
            let patch = json!({"metadata": {"annotations": BTreeMap::from(wanted)}});
            self.write(place, visit, Action::Patch(live.metadata.reference(datacenter::KIND), patch));
        }
    }

    /// Whether anything was left over. Two contexts may be one Kubernetes cluster, so names decide, and not places.
    fn prune(&mut self, place: &Place, visit: &Visit) -> bool {
        let model = self.model;
        let wanted: Vec<_> = model
            .datacenters
            .iter()
            .flat_map(|one| model.companions(one))
            .map(|(_, object)| object)
            .collect();
        let is_wanted = |made: &ObjectRef| match made.kind {
            kind::SECRET => model.medusa.is_some() && model.at(place).next().is_some(),
            _ => wanted.iter().any(|object| {
                (object.kind, object.namespace(), object.name()) == (made.kind, &*made.namespace, &*made.name)
            }),
        };
        let spare: Vec<_> = visit.made.iter().map(|(made, _)| made).filter(|made| !is_wanted(made)).collect();
        for made in &spare {
            self.write(place, visit, Action::Delete((*made).clone()));
            self.plan.recheck_in(AFTER_A_REMOTE_WRITE);
        }
        !spare.is_empty()
    }

    fn forget_unlisted(&mut self, place: &Place, with_volumes: &BTreeSet<String>) {
        let applied = &mut self.plan.applied;
        for (name, _) in
            applied.places.extract_if(.., |name, there| there == place && self.model.find(name).is_none())
        {
            applied.seeds.remove(&name);
            applied.started.remove(&name);
            applied.leaving.remove(&name);
            // Listed again, its volumes would make it look like one that has its data.
            if !with_volumes.contains(&label_value(&name)) {
                applied.joining.remove(&name);
            }
        }
    }
}
