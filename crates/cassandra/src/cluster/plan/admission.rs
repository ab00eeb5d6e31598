//! Lets datacenters into the ring one at a time, so that only one ever founds it.

use ballast_control::Action;
use ballast_core_api::Finding;

use super::Planner;
use crate::{
    cluster::model::Datacenter,
    datacenter::{self, plan::status::REBUILT},
    names::{REBUILD_ANNOTATION, label_value},
    place::Place,
};

impl Planner<'_> {
    fn has_volumes(&self, name: &str, place: &Place) -> bool {
        self.observed.visit(place).is_some_and(|visit| visit.with_volumes.contains(&label_value(name)))
    }

    /// Each datacenter that is listed or still exists.
    fn all(&self) -> impl Iterator<Item = (&str, &Place)> {
        let unlisted = self.plan.applied.places.iter().filter(|(name, _)| self.model.find(name).is_none());
        let listed = self.model.datacenters.iter().map(|one| (one.name(), &one.place));
        listed.chain(unlisted.map(|(name, place)| (name.as_str(), place)))
    }

    fn has_nodes(&self, name: &str, place: &Place) -> bool {
        match self.observed.live(place, name).filter(|live| live.status.observed_generation.is_some()) {
            Some(live) => !live.status.node_statuses.is_empty(),
            None if self.observed.visit(place).is_some() => self.has_volumes(name, place),
            None => self.plan.applied.started.contains(name),
        }
    }

    pub(super) fn choose_founder(&mut self) {
        let applied = &self.plan.applied;
        let may_hold_ring = |(name, place): (&str, &Place)| {
            self.has_nodes(name, place)
                || (self.observed.visit(place).is_none() && applied.places.contains_key(name))
        };
        let can_found = |one: &&Datacenter| {
            !one.stopped
                && self.observed.open(&one.place).is_some()
                && !self.all().filter(|(name, _)| *name != one.name()).any(may_hold_ring)
        };
        let chosen = applied.founder.as_ref().and_then(|name| self.model.find(name));
        let chosen = chosen.filter(|one| !one.stopped || applied.started.contains(one.name()));
        let founder = chosen.or_else(|| self.model.datacenters.iter().find(can_found));
        if chosen.is_none() && founder.is_some_and(|one| !self.has_nodes(one.name(), &one.place)) {
            let unseen =
                self.model.datacenters.iter().filter(|one| self.observed.visit(&one.place).is_none());
            self.plan.applied.unseen = unseen.map(|one| one.name().into()).collect();
        }
        self.plan.applied.founder = founder.map(|one| one.name().into());
    }

    /// A datacenter that comes into sight with nodes of its own has another ring, which must not meet the founder's.
    pub(super) fn rival(&mut self) -> Option<Finding> {
        let (model, observed) = (self.model, self.observed);
        let founder = model.find(self.plan.applied.founder.as_ref()?)?;
        let has_founded = observed.visit(&founder.place).is_none()
            || observed.live(&founder.place, founder.name()).is_some()
            || self.has_volumes(founder.name(), &founder.place);
        let is_rival = |one: &&Datacenter| {
            self.plan.applied.unseen.contains(one.name()) && self.has_nodes(one.name(), &one.place)
        };
        let Some(rival) = model.datacenters.iter().find(is_rival).filter(|_| has_founded) else {
            let is_unseen = |one: &Datacenter| observed.visit(&one.place).is_none();
            self.plan.applied.unseen.retain(|name| model.find(name).is_some_and(is_unseen));
            return None;
        };
        let (new, old) = (founder.name(), rival.name());
        Some(Finding::error(
            "TwoRings",
            "spec.cassandra.datacenters",
            format!(
                "Datacenter {new} founded a ring while {old}, which has an earlier one, was out of reach. Neither is changed."
            ),
            format!(
                "Delete CassandraDatacenter {new} and its claims, to have it join {old}. Or take {old} off the list."
            ),
        ))
    }

    /// The seeds of the datacenters that this one cannot see, if it must not found a ring. Those in one namespace
    /// settle that among themselves.
    pub(super) fn peers(&self, name: &str, place: &Place) -> Option<String> {
        let applied = &self.plan.applied;
        let elsewhere: Vec<_> =
            self.all().filter(|(other, there)| *other != name && *there != place).collect();
        let is_founder = |other: &str| applied.founder.as_deref().is_none_or(|founder| founder == other);
        let has_ring =
            elsewhere.iter().any(|(other, there)| is_founder(other) || self.has_nodes(other, there));
        let seeds = elsewhere.iter().filter_map(|(other, _)| applied.seeds.get(*other)).flatten();
        has_ring.then(|| seeds.map(String::as_str).collect::<Vec<_>>().join(","))
    }

    /// The datacenter that has to come to rest before this new one is created.
    pub(super) fn awaited_by(&self, datacenter: &Datacenter) -> Option<&str> {
        let applied = &self.plan.applied;
        let position = |name: &str| {
            self.model.find(name).map(|one| (applied.founder.as_deref() != Some(name), one.origin.index))
        };
        let is_awaited = |(name, place): &(&str, &Place)| match self.observed.live(place, name) {
            _ if self.observed.open(place).is_none() => {
                applied.places.contains_key(*name) && !applied.started.contains(*name)
            }
            Some(live) => !live.is_at_rest() || applied.joining.contains(*name) && !live.holds("Stopped"),
            None => {
                self.has_volumes(name, place)
                    || position(name).is_some_and(|own| Some(own) < position(datacenter.name()))
            }
        };
        self.all().filter(|(name, _)| *name != datacenter.name()).find(is_awaited).map(|(name, _)| name)
    }

    /// One that has never had a node may be given another place. It is first deleted where it was.
    fn has_moved(&mut self, datacenter: &Datacenter) -> bool {
        let (name, observed) = (datacenter.name(), self.observed);
        let Some(old) = self.plan.applied.places.get(name).filter(|old| **old != datacenter.place).cloned()
        else {
            return true;
        };
        let Some(visit) = observed.visit(&old).filter(|_| !self.plan.applied.started.contains(name)) else {
            return false;
        };
        let Some(live) = observed.live(&old, name) else { return true };
        self.write(&old, visit, Action::Delete(live.metadata.reference(datacenter::KIND)));
        false
    }

    /// Whether the datacenter is to exist now.
    pub(super) fn admit(&mut self, datacenter: &Datacenter) -> bool {
        let (name, place) = (datacenter.name(), &datacenter.place);
        if !self.has_moved(datacenter) {
            return false;
        }
        let live = self.observed.live(place, name);
        let is_new = live.is_none() && !self.has_volumes(name, place);
        let joins = self.model.is_guest
            || self.all().any(|(other, there)| other != name && self.has_nodes(other, there));
        if is_new
            && (self.awaited_by(datacenter).is_some() || (joins && self.model.replication_is_unreadable))
        {
            return false;
        }
        let applied = &mut self.plan.applied;
        applied.places.insert(name.into(), place.clone());
        if live.is_some_and(|live| live.holds(REBUILT)) {
            applied.joining.remove(name);
        } else if (is_new && joins)
            || live.is_some_and(|live| live.metadata.annotation(REBUILD_ANNOTATION).is_some())
        {
            applied.joining.insert(name.into());
        }
        // Without the annotation's keyspaces, it would count as rebuilt with none of their rows.
        !(applied.joining.contains(name) && self.model.replication_is_unreadable)
    }
}
