//! Narrow views of live objects: only the fields that planners read.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::{DIGEST_ANNOTATION, Kind, ObjectRef, diagnosis::telling_line};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerReference>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct OwnerReference {
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

impl Meta {
    pub fn reference(&self, kind: Kind) -> ObjectRef {
        ObjectRef { kind, namespace: self.namespace.clone(), name: self.name.clone(), uid: self.uid.clone() }
    }

    pub fn deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// False for what an upstream operator or a user created.
    pub fn made_by_ballast(&self) -> bool {
        self.annotations.contains_key(DIGEST_ANNOTATION)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    /// Whether its labels meet one of a selector's `matchExpressions`.
    pub fn satisfies(&self, expression: &Value) -> bool {
        let label = self.label(expression["key"].as_str().unwrap_or_default());
        let mut values = expression["values"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let number = |text: Option<&str>| text?.parse::<i64>().ok();
        match expression["operator"].as_str() {
            Some("In") => values.any(|value| Some(value) == label),
            Some("NotIn") => values.all(|value| Some(value) != label),
            Some("Exists") => label.is_some(),
            Some("Gt") => number(label) > number(values.next()),
            Some("Lt") => label.is_some() && number(label) < number(values.next()),
            _ => label.is_none(),
        }
    }

    pub fn is_selected_by(&self, selector: &Value) -> bool {
        let mut labels = selector["matchLabels"].as_object().into_iter().flatten();
        let mut expressions = selector["matchExpressions"].as_array().into_iter().flatten();
        labels.all(|(key, value)| self.label(key) == value.as_str())
            && expressions.all(|expression| self.satisfies(expression))
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }
}

/// Any object, by its metadata alone.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Bare {
    pub metadata: Meta,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Claim {
    pub metadata: Meta,
    pub spec: Value,
    pub status: ClaimStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClaimStatus {
    pub phase: String,
    pub capacity: Value,
}

impl Claim {
    /// A claim that was never bound holds no data.
    pub fn has_volume(&self) -> bool {
        self.spec["volumeName"].as_str().is_some_and(|name| !name.is_empty())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct StatefulSet {
    pub metadata: Meta,
    pub spec: Value,
    pub status: StatefulSetStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StatefulSetStatus {
    pub observed_generation: i64,
    pub replicas: u32,
    pub ready_replicas: u32,
    pub update_revision: String,
}

impl StatefulSet {
    /// Whether Kubernetes has seen the latest spec.
    pub fn is_observed(&self) -> bool {
        self.status.observed_generation >= self.metadata.generation
    }

    /// Whether a pod was made from an earlier template. Until the set [is observed](Self::is_observed), none counts.
    pub fn outdates(&self, pod: &Pod) -> bool {
        self.is_observed()
            && pod.metadata.controller().is_some_and(|owner| owner.uid == self.metadata.uid)
            && pod.metadata.label("controller-revision-hash") != Some(&self.status.update_revision)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Meta,
    pub spec: Value,
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    #[serde(rename = "podIP")]
    pub pod_ip: Option<std::net::IpAddr>,
    #[serde(rename = "hostIP")]
    pub host_ip: Option<std::net::IpAddr>,
    pub conditions: Vec<PodCondition>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodCondition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub message: String,
    pub last_transition_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub image: String,
    pub ready: bool,
    pub restart_count: u32,
    pub state: ContainerState,
    pub last_state: ContainerState,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub waiting: Option<StateDetail>,
    pub running: Option<StateDetail>,
    pub terminated: Option<StateDetail>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StateDetail {
    pub reason: String,
    pub message: String,
    pub exit_code: i32,
}

impl Pod {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// The number at the end of a StatefulSet's pod name.
    pub fn ordinal(&self) -> Option<u32> {
        self.name().rsplit_once('-')?.1.parse().ok()
    }

    /// An address that may already belong to another pod is not given.
    pub fn ip(&self) -> Option<std::net::IpAddr> {
        self.status.pod_ip.filter(|_| !self.finished())
    }

    /// Whether it has stopped for good, as after an eviction or a node's shutdown.
    pub fn finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    pub fn ready(&self) -> bool {
        !self.metadata.deleting() && self.condition("Ready").is_some_and(|ready| ready.status == "True")
    }

    /// Only the node controller leaves these two conditions at odds.
    pub fn has_lost_its_node(&self) -> bool {
        let holds = |kind| self.condition(kind).is_some_and(|condition| condition.status == "True");
        holds("ContainersReady") && !holds("Ready") && self.spec["readinessGates"].is_null()
    }

    /// Whether it cannot be scheduled, and its volume rules out some node.
    pub fn is_tied_to_a_node(&self) -> bool {
        let signs = ["volume node affinity", "PersistentVolume's node affinity"];
        self.condition("PodScheduled")
            .is_some_and(|scheduled| signs.iter().any(|sign| scheduled.message.contains(sign)))
    }

    pub fn container(&self, name: &str) -> Option<&ContainerStatus> {
        self.containers().find(|container| container.name == name)
    }

    /// Why the pod is stuck, as a sentence for status. One that is merely starting has no trouble.
    pub fn trouble(&self) -> Option<String> {
        let pod = self.name();
        if let Some(scheduled) =
            self.condition("PodScheduled").filter(|scheduled| scheduled.status == "False")
        {
            return Some(format!("Pod {pod} cannot be scheduled: {}", scheduled.message));
        }
        self.containers().find_map(|container| {
            Some(format!("Container {} of pod {pod} {}", container.name, container.trouble()?))
        })
    }

    pub fn condition(&self, kind: &str) -> Option<&PodCondition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }
}

impl ContainerStatus {
    fn trouble(&self) -> Option<String> {
        let exit = match (&self.state.waiting, &self.state.terminated) {
            (Some(waiting), _) => match waiting.reason.as_str() {
                "" | "ContainerCreating" | "PodInitializing" => return None,
                "CrashLoopBackOff" => self.last_state.terminated.as_ref()?,
                reason => return Some(format!("cannot start ({reason}): {}", waiting.message)),
            },
            (None, terminated) => terminated.as_ref().filter(|exit| exit.exit_code != 0)?,
        };
        let last_words = telling_line(&exit.message);
        Some(format!("exited with code {} ({}): {last_words}", exit.exit_code, exit.reason))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn trouble(status: &Value) -> Option<String> {
        Pod::deserialize(json!({"metadata": {"name": "db-0"}, "status": status})).unwrap().trouble()
    }

    #[test]
    fn a_stuck_pod_says_why_and_a_starting_one_does_not() {
        let waiting = |reason: &str| {
            json!({"containerStatuses": [{
                "name": "db",
                "state": {"waiting": {"reason": reason, "message": "no such image"}},
                "lastState": {"terminated": {"reason": "Error", "exitCode": 3, "message": "starting\nbad flag\n"}},
            }]})
        };
        assert_eq!(trouble(&waiting("ContainerCreating")), None);
        assert_eq!(
            trouble(&waiting("ErrImagePull")).unwrap(),
            "Container db of pod db-0 cannot start (ErrImagePull): no such image"
        );
        assert_eq!(
            trouble(&waiting("CrashLoopBackOff")).unwrap(),
            "Container db of pod db-0 exited with code 3 (Error): bad flag"
        );
        let unschedulable =
            json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "no room."}]});
        assert_eq!(trouble(&unschedulable).unwrap(), "Pod db-0 cannot be scheduled: no room.");
    }
}
