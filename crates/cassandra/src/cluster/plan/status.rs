//! Sums up what a cluster's datacenters report.

use ballast_core_api::{Condition, Finding, Severity};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Planner;
use crate::{
    cluster::{INITIALIZED, model::Datacenter, stargate},
    repairs,
};

/// The cluster finds the other warnings itself, in the spec.
const PASSED_ON: [&str; 6] =
    ["LeftoverClaim", "NotScraped", "RequestRefused", "RestartPending", "StepFailed", "StoresNotLoaded"];

impl Planner<'_> {
    pub(super) fn report(&mut self) {
        let previous = self.subject.resource.status.clone().unwrap_or_default();
        let mut reports = Map::new();
        for (name, place) in self.plan.applied.places.clone() {
            let mut report = match self.observed.live(&place, &name) {
                Some(live) => json!({"cassandra": live.status}),
                None if self.observed.visit(&place).is_none() => json!(previous.datacenters.get(&name)),
                None => continue,
            };
            report["contextName"] = json!(place.context);
            let findings = self.observed.live(&place, &name).map_or(&[][..], |live| &live.status.findings);
            let news =
                findings.iter().filter(|finding| finding.is_error() || PASSED_ON.contains(&&*finding.code));
            if let Some(listed) = self.model.find(&name) {
                self.plan.findings.extend(news.map(|finding| listed.origin.restate(finding)));
                self.report_companions(listed, &mut report);
            } else {
                report["decommissionProgress"] = json!("Decommissioning");
                self.plan.findings.extend(news.map(|finding| Finding {
                    field: "spec.cassandra.datacenters".into(),
                    ..finding.clone()
                }));
            }
            reports.insert(name, report);
        }
        self.plan.status = json!({"error": "None", "datacenters": reports});
        self.plan.conditions =
            previous.conditions.into_iter().filter(|condition| condition.kind == INITIALIZED).collect();
        if let Some((reason, message)) = self.hold_up() {
            self.plan.not_ready(&reason, message);
        } else {
            let note = if self.plan.applied.observed_only {
                " k8ssandra-operator created them, and Ballast only observes them."
            } else {
                ""
            };
            self.plan.set(Condition::new(INITIALIZED, true, "Initialized", ""));
            self.plan.ready(
                "Serving",
                format!("Every datacenter is ready, {} in all.{note}", self.model.datacenters.len()),
            );
        }
        self.plan.set(Condition::new("RequiresUpdate", false, "", ""));
        if let Some((backups, medusa)) = self.observed.backups.as_ref().zip(self.model.medusa.as_ref()) {
            let applied = &self.plan.applied;
            let mut specs =
                applied.specs.iter().map(|(name, spec)| applied.waiting.get(name).unwrap_or(spec));
            let sidecar_is_due = specs.all(|spec| spec["backupStorageSecret"].is_string());
            backups.report(medusa, &mut self.plan, sidecar_is_due);
        }
    }

    /// Their trouble never makes the database unready.
    fn report_companions(&mut self, datacenter: &Datacenter, report: &mut Value) {
        let Some(visit) = self.observed.visit(&datacenter.place) else { return };
        for (_, object) in self.model.companions(datacenter) {
            let (key, field) = match object.kind {
                repairs::KIND => ("reaper", "spec.reaper".into()),
                crate::stargate::KIND => ("stargate", stargate::field(&datacenter.origin)),
                _ => continue,
            };
            let made =
                visit.made.iter().find(|(made, _)| made.kind == object.kind && made.name == object.name());
            let Some((_, status)) = made else { continue };
            report[key] = status.clone();
            let findings = Vec::<Finding>::deserialize(&status["findings"]).unwrap_or_default();
            let is_news = |finding: &Finding| {
                finding.code == "RepairOverdue" || (finding.is_error() && finding.code != "TargetMissing")
            };
            let as_warning =
                |finding| Finding { severity: Severity::Warning, field: field.clone(), ..finding };
            self.plan.findings.extend(findings.into_iter().filter(is_news).map(as_warning));
        }
    }

    fn hold_up(&self) -> Option<(String, String)> {
        let (before, applied) = (self.subject.applied, &self.plan.applied);
        let of_listed = |listed: &Datacenter| {
            let name = listed.name();
            // In the pass that takes an edit, the datacenter still describes the spec before it.
            let edited = before.specs.get(name) != applied.specs.get(name);
            let (rank, reason, message) = match self.observed.live(&listed.place, name) {
                None if self.model.replication_is_unreadable => {
                    (1, "Waiting", "It waits for a readable dc-replication.".into())
                }
                None if let Some(other) = self.awaited_by(listed) => {
                    (1, "Waiting", format!("It waits for datacenter {other}."))
                }
                Some(_) if applied.waiting.contains_key(name) => {
                    (1, "Updating", "Its edit waits for its turn.".into())
                }
                Some(live) if !edited => {
                    live.hold_up().map(|(reason, message)| (0, reason, message.into()))?
                }
                _ => (0, "Applying", "It has yet to take up its spec.".to_owned()),
            };
            Some((rank, reason.into(), format!("Datacenter {name}: {message}")))
        };
        let unlisted =
            applied.places.iter().filter(|(name, _)| self.model.find(name).is_none()).map(|(name, place)| {
                let said = self
                    .observed
                    .live(place, name)
                    .filter(|live| live.holds("Decommission"))
                    .and_then(|live| live.hold_up());
                (
                    0,
                    "Decommissioning".into(),
                    format!(
                        "Datacenter {name}: {}",
                        said.map_or("It is being removed.", |(_, message)| message)
                    ),
                )
            });
        let all = self.model.datacenters.iter().filter_map(of_listed).chain(unlisted);
        all.min_by_key(|(rank, ..)| *rank).map(|(_, reason, message)| (reason, message))
    }
}
