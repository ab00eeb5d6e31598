//! The planner's questions about a cluster, each answered in one place.

use std::sync::LazyLock;

use ballast_control::{digest, directive::Directives, live::Pod, volume::Discard};

use crate::{
    applied::Applied,
    client::wire,
    model::Model,
    objects::TEMPLATE_ANNOTATION,
    observe::{Observed, Seat, hex},
};

#[derive(Clone, Copy)]
pub struct Cluster<'a> {
    pub model: &'a Model,
    pub observed: &'a Observed,
    pub directives: &'a Directives,
}

impl<'a> Cluster<'a> {
    pub fn seat(self, name: &str) -> &'a Seat {
        static VACANT: LazyLock<Seat> = LazyLock::new(Seat::default);
        self.observed.seats.get(name).unwrap_or(&VACANT)
    }

    /// etcd's members. Without a quorum there is no list, and this is empty.
    pub fn entries(self) -> &'a [wire::Member] {
        self.observed.membership.as_ref().map_or(&[], |membership| &membership.members)
    }

    /// By its URL, since a member that has not started has no name.
    pub fn entry(self, name: &str) -> Option<&'a wire::Member> {
        let url = self.model.peer_url(name);
        self.entries().iter().find(|entry| entry.peer_urls.contains(&url))
    }

    pub fn is_voter(self, name: &str) -> bool {
        self.entry(name).is_some_and(|entry| !entry.is_learner)
    }

    pub fn voters(self) -> usize {
        self.entries().iter().filter(|entry| !entry.is_learner).count()
    }

    /// Whether it has just answered as the voter that the membership lists, and follows a leader.
    pub fn is_alive(self, name: &str) -> bool {
        let answer = self.entry(name).zip(self.seat(name).status());
        answer.is_some_and(|(entry, status)| {
            !entry.is_learner && status.header.member_id == entry.id && status.leader != 0
        })
    }

    pub fn is_leader(self, name: &str) -> bool {
        self.seat(name).status().is_some_and(|status| status.leader == status.header.member_id)
    }

    /// Whether clients are sent to it and get answers. Its probe makes a linearizable read, so it has caught up.
    pub fn serves(self, name: &str) -> bool {
        self.seat(name).pod.as_ref().is_some_and(Pod::ready)
            && (self.observed.upstream || self.is_alive(name))
    }

    /// Whether it runs as part of some other cluster.
    pub fn is_stranger(self, applied: &Applied, name: &str) -> bool {
        let ids = applied.cluster_id.as_ref().zip(self.seat(name).status());
        ids.is_some_and(|(ours, status)| *ours != hex(status.header.cluster_id))
    }

    /// Whether it has no connection to some other live member. Two that have new addresses both serve through the
    /// leader, and find each other only once DNS has forgotten the old ones. Until then no third may stop.
    pub fn is_unlinked(self, applied: &Applied, name: &str, apart_from: &str) -> bool {
        let lacks = |from: &str, to: &str| {
            self.seat(from)
                .links
                .as_ref()
                .zip(self.entry(to))
                .is_some_and(|(links, to)| !links.contains(&to.id))
        };
        applied.names().any(|other| {
            ![name, apart_from].contains(&other)
                && self.is_alive(other)
                && lacks(name, other)
                && lacks(other, name)
        })
    }

    /// Whether the others might elect no leader without this one.
    pub fn needs_as_bridge(self, applied: &Applied, name: &str) -> bool {
        applied.names().any(|other| other != name && self.is_unlinked(applied, other, name))
    }

    pub fn has_alarm(self, alarm: wire::Alarm) -> bool {
        self.observed.seats.values().filter_map(Seat::status).any(|status| status.has(alarm))
    }

    /// A voter that can take leadership over, with its ID. One that serves has caught up.
    pub fn heir(self, applied: &Applied, of: &str) -> Option<(String, u64)> {
        let others = applied.names().filter(|name| *name != of && self.is_alive(name));
        let heir = others.min_by_key(|name| (!self.serves(name), self.is_outdated(applied, name)))?;
        Some((heir.into(), self.entry(heir)?.id))
    }

    pub fn discard(self, name: &str) -> Discard {
        Discard::new(name, self.seat(name).pod.as_ref(), &self.seat(name).claim)
    }

    pub fn is_outdated(self, applied: &Applied, name: &str) -> bool {
        self.lacks_template(applied, name)
            || self.seat(name).pod.as_ref().is_some_and(|pod| self.directives.restarts(pod))
    }

    pub fn lacks_template(self, applied: &Applied, name: &str) -> bool {
        self.seat(name).pod.as_ref().is_some_and(|pod| match &self.observed.set {
            Some(set) => set.outdates(pod),
            None => {
                pod.metadata.annotation(TEMPLATE_ANNOTATION)
                    != applied.pod_template.as_ref().map(digest).as_deref()
            }
        })
    }
}
