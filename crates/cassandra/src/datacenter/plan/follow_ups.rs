//! The tasks that a datacenter creates: a cleanup after it has grown, a repair after a replacement, and those
//! that the spec's two self-clearing fields ask for.

use ballast_control::{Action, Object, Subject, digest};
use serde_json::{Value, json};

use super::Planner;
use crate::{datacenter::Datacenter, task};

impl Planner<'_> {
    pub(super) fn follow_up(&mut self, subject: &Subject<'_, Datacenter>) {
        let is_settled = self.pods == self.wanted && self.pods.iter().all(|pod| self.observed.serves(pod));
        if is_settled && std::mem::take(&mut self.plan.applied.cleanup_due) && self.model.cleanup.wanted {
            self.order_task("cleanup", &json!({}));
        }
        self.take_requests(subject);

        let (model, tasks) = (self.model, &self.observed.tasks);
        self.plan.applied.tasks.retain(|name, _| tasks.iter().all(|task| task.metadata.name != *name));
        for (name, job) in self.plan.applied.tasks.clone() {
            let at_once = (job["command"] == "cleanup" && model.cleanup.whole_racks).then(|| model.size());
            let spec =
                json!({"datacenter": {"name": model.name}, "jobs": [job], "maxConcurrentPods": at_once});
            let task = Object::new(task::KIND, &model.namespace, &name, json!({"spec": spec}));
            self.plan.push_side_concern("spec.size", Action::Create(task));
        }
    }

    pub(super) fn order_task(&mut self, command: &str, arguments: &Value) {
        let name = format!("{}-{command}-{}", self.model.name, &digest(&json!([self.now, arguments]))[..8]);
        self.plan.applied.tasks.insert(name, json!({"name": command, "command": command, "args": arguments}));
    }

    /// Only an edit asks for anything, so a value that was always there restarts nothing.
    fn take_requests(&mut self, subject: &Subject<'_, Datacenter>) {
        let asked = &self.spec.rollout;
        if let Some(before) = subject.before.map(|before| &before.rollout) {
            if asked.restart_requested && !before.restart_requested {
                self.order_task("restart", &json!({}));
            }
            for pod in asked.replace_nodes.iter().filter(|pod| !before.replace_nodes.contains(pod)) {
                self.order_task("replacenode", &json!({"pod_name": pod}));
            }
        }
        let fields = [
            ("rollingRestartRequested", asked.restart_requested),
            ("replaceNodes", !asked.replace_nodes.is_empty()),
        ];
        for (field, _) in fields.into_iter().filter(|(_, is_set)| *is_set) {
            let clear = Action::Patch(subject.reference.clone(), json!({"spec": {field: null}}));
            self.plan.push_side_concern(format!("spec.{field}"), clear);
        }
    }

    /// Whether a cleanup that this datacenter started has yet to end.
    pub(super) fn is_cleaning_up(&self) -> bool {
        let applied = &self.plan.applied;
        let open = self.observed.tasks.iter().filter(|task| !task.has_ended());
        applied.tasks.values().any(|job| job["command"] == "cleanup")
            || open.filter_map(task::Listed::job).any(|job| job.command == "cleanup")
    }
}
