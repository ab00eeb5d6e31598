//! A move to another series of Cassandra: every node takes a snapshot before any pod gets the new release.

use ballast_agent::cassandra::protocol::{Chore, Operation, Outcome};
use ballast_control::Subject;

use super::Planner;
use crate::datacenter::{
    Datacenter,
    applied::{Applied, Upgrade},
    edits,
    model::series,
    objects::HERITAGE_ANNOTATION,
    observe::{Node, Observed},
    perform::Call,
};

const FIELD: &str = "spec.serverVersion";

pub(super) fn note(subject: &Subject<'_, Datacenter>, observed: &Observed, applied: &mut Applied) {
    if !applied.surveyed {
        let noted = observed.sets.iter().find_map(|set| set.metadata.annotation(HERITAGE_ANNOTATION));
        applied.heritage = noted.and_then(|text| serde_json::from_str(text).ok());
    }
    let (after, to) = (subject.model, series(&subject.model.version));
    let Some(before) = subject.before.filter(|before| series(&before.version) != to) else { return };
    applied.heritage = edits::heritage(before, after, applied);
    // With one under way, the only edit that is accepted is the way back.
    applied.upgrade = (applied.upgrade.is_none() && !applied.members.is_empty()).then(|| Upgrade {
        from: before.version.clone(),
        tag: format!("before-{}-{}", to.replace('.', "-"), subject.now.as_second()),
        begun: false,
    });
}

impl Planner<'_> {
    pub(super) fn follow_upgrade(&mut self) {
        let Some(upgrade) = self.plan.applied.upgrade.clone() else { return };
        let members = self.plan.applied.members.keys();
        let nodes = members.map(|pod| self.observed.nodes.get(pod).filter(|node| node.serves()));
        let Some(nodes) = nodes.collect::<Option<Vec<&Node>>>() else { return };
        if upgrade.begun {
            let is_new = |node: &&Node| {
                node.view().is_some_and(|view| series(&view.release_version) != series(&upgrade.from))
            };
            self.plan.applied.upgrade.take_if(|_| nodes.iter().all(is_new));
            return;
        }
        // A snapshot from days before the window would be no way back.
        if !self.directives.may_restart() || !self.ring_is_whole() {
            return;
        }
        let id = format!("snapshot {}", upgrade.tag);
        let lacking: Vec<_> =
            nodes.into_iter().filter(|node| node.outcome(&id) != Some(&Outcome::Done)).collect();
        self.plan.applied.upgrade = Some(Upgrade { begun: lacking.is_empty(), ..upgrade.clone() });
        for node in lacking {
            self.wait(format!("Pod {} takes {id} before the upgrade.", node.pod.name()));
            if self.is_able(node, FIELD) && self.is_due(node, &id, FIELD) {
                let operation = Operation::Maintain { chore: Chore::Snapshot { tag: upgrade.tag.clone() } };
                self.plan.call(Call::Start { pod: node.pod.name().into(), id: id.clone(), operation });
            }
        }
    }

    pub(super) fn awaits_snapshots(&self) -> bool {
        self.plan.applied.upgrade.as_ref().is_some_and(|upgrade| !upgrade.begun)
    }
}
