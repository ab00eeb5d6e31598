//! Turns what a pass found into the resource's status and events.

use anyhow::Result;
use ballast_core_api::{Condition, Finding};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{ObjectRef, Writer, cache::text, kind, merge, plan};

/// Keeps a status small whatever a container or the API server had to say.
const LONGEST_TEXT: usize = 1024;

pub(super) struct Report {
    pub status: Value,
    pub conditions: Vec<Condition>,
    pub findings: Vec<Finding>,
    /// Why pods do not run.
    pub diagnosis: Vec<Finding>,
    /// Why the plan's steps could not all be taken yet.
    pub waiting: Option<String>,
}

impl Report {
    /// For a pass that made no plan: all that was said before stands, apart from the findings.
    pub fn carried_over(manifest: &Value) -> Self {
        let status = manifest["status"].as_object().cloned().unwrap_or_default();
        let conditions = serde_json::from_value(manifest["status"]["conditions"].clone()).unwrap_or_default();
        Self { status: status.into(), conditions, findings: Vec::new(), diagnosis: Vec::new(), waiting: None }
    }

    pub fn set(&mut self, condition: Condition) {
        plan::set_condition(&mut self.conditions, condition);
    }

    /// The root cause.
    pub fn first_error(&self) -> Option<&Finding> {
        self.findings.iter().filter(|finding| finding.is_error()).min_by_key(|finding| finding.origin())
    }

    pub fn troubled_since(manifest: &Value) -> Option<Timestamp> {
        let mut conditions = manifest["status"]["conditions"].as_array()?.iter();
        let ready =
            conditions.find(|condition| condition["type"] == "Ready" && condition["status"] == "False")?;
        text(&ready["lastTransitionTime"]).parse().ok()
    }

    /// Writes the status if it differs, and an event for a new root cause and for each new warning.
    pub async fn publish(self, manifest: &Value, resource: &ObjectRef, writer: &Writer) -> Result<()> {
        let now = Timestamp::now();
        let status = self.into_status(manifest, now);
        writer.set_status(resource, &status).await?;
        let known = headlines(&manifest["status"]);
        for finding in headlines(&status) {
            if !known.iter().any(|old| (&old.code, &old.field) == (&finding.code, &finding.field)) {
                tracing::warn!(code = finding.code, "{finding}");
                let event = event(resource, &finding, now);
                writer.reader().api.create(kind::EVENT, &resource.namespace, &event).await?;
            }
        }
        Ok(())
    }

    fn into_status(mut self, manifest: &Value, now: Timestamp) -> Value {
        self.findings.sort_by_key(|finding| (!finding.is_error(), finding.origin()));
        let not_ready = match (self.first_error(), &self.waiting) {
            (Some(error), _) => Some(Condition::new("Ready", false, &error.code, error.to_string())),
            (None, Some(message)) => Some(Condition::new("Ready", false, "Waiting", message)),
            (None, None) => None,
        };
        if let Some(not_ready) = not_ready {
            self.set(not_ready);
        }
        let generation = manifest["metadata"]["generation"].as_i64();
        for condition in &mut self.conditions {
            let mut previous = manifest["status"]["conditions"].as_array().into_iter().flatten();
            let unchanged = previous
                .find(|old| old["type"] == condition.kind && old["status"] == json!(condition.status));
            let since =
                unchanged.map(|old| text(&old["lastTransitionTime"])).filter(|since| !since.is_empty());
            condition.last_transition_time = Some(since.map_or_else(|| format!("{now:.0}"), String::from));
            condition.observed_generation = generation;
            shorten(&mut condition.message);
        }
        self.findings.iter_mut().for_each(|finding| shorten(&mut finding.cause));

        let mut status = self.status;
        status["observedGeneration"] = json!(generation);
        status["conditions"] = json!(self.conditions);
        status["findings"] = if self.findings.is_empty() { Value::Null } else { json!(self.findings) };
        merge::drop_nulls(&mut status);
        status
    }
}

/// The first error and all warnings. Further errors mostly follow from the first.
fn headlines(status: &Value) -> Vec<Finding> {
    let findings: Vec<Finding> = serde_json::from_value(status["findings"].clone()).unwrap_or_default();
    let is_headline = |(index, finding): &(usize, Finding)| *index == 0 || !finding.is_error();
    findings.into_iter().enumerate().filter(is_headline).map(|(_, finding)| finding).collect()
}

fn shorten(text: &mut String) {
    if text.len() > LONGEST_TEXT {
        text.truncate(text.floor_char_boundary(LONGEST_TEXT));
        text.push('…');
    }
}

fn event(resource: &ObjectRef, finding: &Finding, now: Timestamp) -> Value {
    let ObjectRef { kind, namespace, name, uid } = resource;
    let now = format!("{now:.0}");
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"generateName": format!("{name}-"), "namespace": namespace},
        "involvedObject": {"apiVersion": kind.api_version, "kind": kind.name, "namespace": namespace, "name": name, "uid": uid},
        "type": "Warning",
        "reason": finding.code,
        "message": finding.to_string(),
        "source": {"component": "ballast"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(findings: Vec<Finding>) -> Report {
        let conditions = vec![Condition::new("Ready", true, "Serving", "")];
        Report { status: json!({"size": 3}), conditions, findings, diagnosis: Vec::new(), waiting: None }
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn the_same_report_later_gives_the_same_status() {
        let mut manifest = json!({"metadata": {"generation": 4}});
        manifest["status"] = report(Vec::new()).into_status(&manifest, at(0));
        assert_eq!(report(Vec::new()).into_status(&manifest, at(60)), manifest["status"]);
        assert_eq!(manifest["status"]["conditions"][0]["observedGeneration"], 4);
    }

    #[test]
    fn an_error_overrules_a_ready_plan_and_a_warning_does_not() {
        let mut manifest = json!({"metadata": {"generation": 1}});
        let warning = Finding::warning("NoEffect", "spec.a", "It does nothing.", "Remove it.");
        manifest["status"] = report(vec![warning.clone()]).into_status(&manifest, at(0));
        assert_eq!(manifest["status"]["conditions"][0]["status"], "True");

        let error = Finding::error("StorageShrinks", "spec.size", "It is smaller.", "Put it back.");
        let status = report(vec![warning, error]).into_status(&manifest, at(60));
        let expected = json!([{
            "type": "Ready", "status": "False", "reason": "StorageShrinks", "message": "spec.size: It is smaller. Put it back.",
            "lastTransitionTime": "1970-01-01T00:01:00Z", "observedGeneration": 1,
        }]);
        assert_eq!(status["conditions"], expected);
    }
}
