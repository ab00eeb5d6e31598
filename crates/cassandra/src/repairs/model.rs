//! What Reaper's settings mean for repairs that the operator schedules itself.

use ballast_cassandra_api::{AutoScheduling, DatacenterAvailability, Reaper, ReaperSettings, RepairType};
use ballast_control::{Resolved, Settings};
use ballast_core_api::Finding;
use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde_json::{Value, json};

use crate::{findings::no_effect, target::Target};

const DAYS_BETWEEN: &str = "REAPER_SCHEDULE_DAYS_BETWEEN";
const INTENSITY: &str = "REAPER_REPAIR_INTENSITY";
const TIMEOUT: &str = "REAPER_HANGING_REPAIR_TIMEOUT_MINS";
const SEGMENTS: &str = "REAPER_SEGMENT_COUNT_PER_NODE";

pub(crate) struct Model {
    pub(super) target: Target,
    /// Whether the cluster's other datacenters have schedules of their own.
    pub(super) shares_work: bool,
    pub(super) policy: Policy,
}

pub(crate) struct Policy {
    pub(super) scheduling: AutoScheduling,
    pub(super) first_delay: SignedDuration,
    /// The least time between two repairs of a keyspace, and the most.
    pub(super) least_gap: SignedDuration,
    pub(super) most_gap: SignedDuration,
    /// For the tasks.
    pub(super) arguments: Value,
}

pub(super) fn resolve(resource: &Reaper, settings: &Settings) -> Resolved<Option<Model>> {
    let (spec, mut findings) = (&resource.spec, Vec::new());
    let policy = Policy::read(&spec.settings, "spec", &mut findings);
    if spec.client_encryption_stores.is_some() {
        findings.push(no_effect("spec.clientEncryptionStores", "repairs use no CQL connection"));
    }
    if spec.datacenter_ref.is_none() {
        let (cause, fix) = (
            "It names no datacenter, so it schedules nothing.",
            "Name one, or set autoScheduling in each cluster's spec.reaper.",
        );
        findings.push(Finding::warning("NoEffect", "spec.datacenterRef", cause, fix));
        return Resolved::new(None, findings);
    }
    let reference = spec.datacenter_ref.as_ref().map(|target| (&target.name, target.namespace.as_ref()));
    let shares_work = spec.datacenter_availability != DatacenterAvailability::All;
    match Target::new(reference, (resource.metadata.namespace.as_ref(), "spec.datacenterRef"), settings) {
        Ok(target) => Resolved::new(Some(Model { target, shares_work, policy }), findings),
        Err(fault) => Resolved::refused([findings, vec![fault]].concat()),
    }
}

impl Policy {
    /// It finds no errors, since a mistake here must never hold the database up.
    pub fn read(settings: &ReaperSettings, path: &str, findings: &mut Vec<Finding>) -> Self {
        let (scheduling, defaults) =
            (settings.auto_scheduling.clone().unwrap_or_default(), AutoScheduling::default());
        findings.extend(unused(settings, &scheduling, path));
        let mut duration = |name: &str| {
            let parse = |scheduling: &AutoScheduling| {
                let span: Span = json!(scheduling)[name].as_str()?.parse().ok()?;
                span.to_duration(SpanRelativeTo::days_are_24_hours())
                    .ok()
                    .filter(|time| (0..=24 * 365).contains(&time.as_hours()) && !time.is_negative())
            };
            parse(&scheduling).unwrap_or_else(|| {
                findings.push(invalid(
                    format!("{path}.autoScheduling.{name}"),
                    "a duration of up to a year, such as PT10M",
                ));
                parse(&defaults).unwrap_or_default()
            })
        };
        let first_delay = duration("initialDelayPeriod") + duration("timeBeforeFirstSchedule");
        let least_gap = duration("periodBetweenPolls").max(SignedDuration::from_secs(1));

        let variables = json!(settings.additional_env_vars);
        let mut number = |name: &str, scale: f64, most: f64| {
            let given = variables.as_array()?.iter().find(|variable| variable["name"] == name)?;
            let value = given["value"].as_str().and_then(|text| text.trim().parse::<f64>().ok());
            let value = value.filter(|value| value * scale >= 1.0 && *value <= most);
            let form = format!("a number from {} to {most}", 1.0 / scale);
            findings
                .extend(value.is_none().then(|| invalid(format!("{path}.additionalEnvVars[{name}]"), &form)));
            #[expect(clippy::cast_possible_truncation, reason = "it is within the range")]
            value.map(|value| (value * scale).round() as i64)
        };
        let most_gap = SignedDuration::from_hours(24 * number(DAYS_BETWEEN, 1.0, 365.0).unwrap_or(7));
        let arguments = json!({
            "intensity": number(INTENSITY, 100.0, 1.0),
            "segments": number(SEGMENTS, 1.0, 4096.0),
            "timeout_seconds": number(TIMEOUT, 1.0, 1440.0).map(|minutes| minutes * 60),
        });
        Self { scheduling, first_delay, least_gap, most_gap, arguments }
    }
}

fn invalid(field: String, form: &str) -> Finding {
    Finding::warning("InvalidValue", field, "It cannot be used, so the default is.", format!("Write {form}."))
}

fn unused(settings: &ReaperSettings, scheduling: &AutoScheduling, path: &str) -> Vec<Finding> {
    let (given, defaults) = (json!(settings), json!(ReaperSettings::default()));
    let is_read = |name: &str| ["autoScheduling", "additionalEnvVars"].contains(&name);
    let fields = given.as_object().into_iter().flatten();
    let fields =
        fields.filter(|(name, value)| !is_read(name) && defaults[*name] != **value && **value != json!({}));
    let variables =
        given["additionalEnvVars"].as_array().into_iter().flatten().filter_map(|one| one["name"].as_str());
    let variables = variables.filter(|name| ![DAYS_BETWEEN, INTENSITY, SEGMENTS, TIMEOUT].contains(name));
    let names = fields
        .map(|(name, _)| name.clone())
        .chain(variables.map(|name| format!("additionalEnvVars[{name}]")));
    let of_reaper = names.map(|name| (name, "the operator runs the repairs, and no Reaper is deployed"));

    let (usual, full) = (AutoScheduling::default(), "every repair is a full one, in segments");
    let of_schedules = [
        (scheduling.repair_type == RepairType::Incremental, "repairType", full),
        (
            scheduling.percent_unrepaired_threshold != usual.percent_unrepaired_threshold,
            "percentUnrepairedThreshold",
            full,
        ),
        (
            scheduling.schedule_spread_period != usual.schedule_spread_period,
            "scheduleSpreadPeriod",
            "keyspaces take turns",
        ),
    ];
    let of_schedules = of_schedules
        .into_iter()
        .filter(|entry| entry.0)
        .map(|(_, name, why)| (format!("autoScheduling.{name}"), why));
    of_reaper.chain(of_schedules).map(|(name, why)| no_effect(format!("{path}.{name}"), why)).collect()
}
