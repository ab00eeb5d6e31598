//! The parts of a spec that Ballast refuses by name, or accepts without acting on them.

use ballast_cassandra_api::{CassandraDatacenterSpec, ServerType};
use ballast_core_api::Finding;
use serde_json::json;

use super::{has_resources, series};
use crate::findings::{given, no_effect, not_supported};

const NO_LOGGER: &str = "the pods have no logger sidecar, since Cassandra's log is its container's log";

/// A server of which nothing more can be said.
pub(super) fn server(spec: &CassandraDatacenterSpec) -> Option<Finding> {
    let other =
        |name| Some(not_supported("spec.serverType", name, "Use serverType cassandra, or another operator."));
    match (&spec.server_type, series(&spec.server_version)) {
        (ServerType::Dse, _) => other("DataStax Enterprise (DSE)"),
        (ServerType::Hcd, _) => other("the Hyper-Converged Database (HCD)"),
        (ServerType::Cassandra, "3.11" | "4.0" | "4.1" | "5.0") => None,
        (ServerType::Cassandra, _) => Some(not_supported(
            "spec.serverVersion",
            &format!("Cassandra {}", spec.server_version),
            "Use a release of 3.11, 4.0, 4.1 or 5.0.",
        )),
    }
}

pub(super) fn review(spec: &CassandraDatacenterSpec) -> Vec<Finding> {
    let mut findings = inert(spec);
    if spec.cdc.is_some() {
        findings.push(not_supported("spec.cdc", "sending changes to Pulsar", "Remove it."));
    }
    findings.extend(spec.unknown.keys().map(|key| {
        let (cause, fix) =
            ("There is no such field, so it has no effect.", "Check its spelling and its place.");
        Finding::warning("UnknownField", format!("spec.{key}"), cause, fix)
    }));
    findings
}

fn inert(spec: &CassandraDatacenterSpec) -> Vec<Finding> {
    let workloads = json!(spec.dse_workloads);
    let fields = [
        (
            "config",
            spec.config.is_some() && given(spec.config_secret.as_ref()).is_some(),
            "configSecret takes its place",
        ),
        (
            "dseWorkloads",
            workloads.as_object().is_some_and(|all| all.values().any(|enabled| *enabled == true)),
            "only DSE has workloads",
        ),
        (
            "managementApiAuth.manual",
            spec.management_api_auth.as_ref().is_some_and(|auth| auth.manual.is_some()),
            "the agent always requires mutual TLS, with certificates that Ballast issues",
        ),
        (
            "disableSystemLoggerSidecar",
            spec.disable_system_logger_sidecar == Some(true)
                && json!(spec.telemetry)["vector"]["enabled"] == true,
            "telemetry.vector asks for that container",
        ),
        (
            "configBuilderImage",
            given(spec.config_builder_image.as_ref()).is_some(),
            "Ballast's agent writes the configuration",
        ),
        ("systemLoggerImage", given(spec.system_logger_image.as_ref()).is_some(), NO_LOGGER),
        ("systemLoggerResources", has_resources(&json!(spec.system_logger_resources)), NO_LOGGER),
        (
            "canaryUpgradeCount",
            spec.canary_upgrade_count.is_some_and(|count| count > 0) && spec.canary_upgrade != Some(true),
            "canaryUpgrade is off",
        ),
        (
            "forceUpgradeRacks",
            !spec.force_upgrade_racks.is_empty(),
            "a broken pod always takes an edit at once",
        ),
        (
            "dockerImageRunsAsCassandra",
            spec.docker_image_runs_as_cassandra == Some(false),
            "pods never run as root",
        ),
    ];
    fields
        .into_iter()
        .filter(|(_, set, _)| *set)
        .map(|(field, _, why)| no_effect(format!("spec.{field}"), why))
        .collect()
}
