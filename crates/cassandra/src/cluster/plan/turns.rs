//! Datacenters take an edit one after another, so that a bad one stops at the first.

use ballast_control::{merge, rollout::template_in_force};
use serde_json::Value;

use super::Planner;
use crate::cluster::model::Datacenter;

impl Planner<'_> {
    pub(super) fn take_turns(&mut self) {
        let (model, observed, recorded) = (self.model, self.observed, self.subject.applied);
        let is_busy = |name: &String| {
            let live = model.find(name).and_then(|one| observed.live(&one.place, name));
            live.zip(recorded.specs.get(name))
                .is_some_and(|(live, spec)| !live.is_at_rest() || !merge::contains(&live.spec, spec))
        };
        let wanted: Vec<_> =
            model.datacenters.iter().map(|datacenter| self.wanted_spec(datacenter)).collect();
        let applied = &mut self.plan.applied;
        applied.rolling.take_if(|name| !is_busy(name));
        applied.waiting.clear();
        applied.specs.retain(|name, _| model.find(name).is_some());
        for (datacenter, spec) in model.datacenters.iter().zip(wanted) {
            let name = datacenter.name();
            // One that is broken takes its edit at once, and holds up no other.
            let serves = observed.live(&datacenter.place, name).is_some_and(|live| live.holds("Ready"));
            let is_out_of_sight =
                observed.visit(&datacenter.place).is_none() && applied.started.contains(name);
            let is_edit = applied.specs.get(name).is_some_and(|old| *old != spec);
            if is_edit && (is_out_of_sight || (serves && applied.rolling.get_or_insert(name.into()) != name))
            {
                applied.waiting.insert(name.into(), spec);
            } else {
                applied.specs.insert(name.into(), spec);
            }
        }
    }

    fn wanted_spec(&self, datacenter: &Datacenter) -> Value {
        let (name, applied) = (datacenter.name(), self.subject.applied);
        let before =
            self.subject.before.map(|before| before.find(name).map(|old| &old.resource.body["spec"]));
        let recorded = applied.waiting.get(name).or(applied.specs.get(name)).filter(|_| before != Some(None));
        let mut spec = template_in_force(recorded, before.flatten(), &datacenter.resource.body["spec"]);
        let tokens = recorded.map(|spec| &spec["config"]["cassandra-yaml"]["num_tokens"]);
        if let Some(tokens) =
            tokens.filter(|_| datacenter.has_default_tokens && self.plan.applied.started.contains(name))
        {
            spec["config"]["cassandra-yaml"]["num_tokens"] = tokens.clone();
        }
        spec
    }
}
