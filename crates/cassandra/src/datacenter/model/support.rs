//! The parts of a spec that Ballast refuses by name, or accepts without acting on them.

use ballast_agent::cassandra::protocol::Settings;
use ballast_cassandra_api::{CassandraDatacenter, CassandraDatacenterSpec, ServerType};
use ballast_core_api::Finding;
use serde_json::json;

use super::{Model, has_resources, overlay, series};
use crate::{
    findings::{given, no_effect, not_supported},
    names::SERVER_CONTAINER,
};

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

pub(super) fn review(resource: &CassandraDatacenter) -> Vec<Finding> {
    let spec = &resource.spec;
    let mut findings = inert(spec);
    if !spec.additional_seeds.is_empty() {
        let fix = "Remove the seeds to found a ring here. Datacenters in one namespace find each other without them.";
        findings.push(not_supported("spec.additionalSeeds", "joining a ring that runs elsewhere", fix));
    }
    if spec.cdc.is_some() {
        findings.push(not_supported("spec.cdc", "sending changes to Pulsar", "Remove it."));
    }
    findings.extend(spec.unknown.keys().map(|key| {
        let (cause, fix) =
            ("There is no such field, so it has no effect.", "Check its spelling and its place.");
        Finding::warning("UnknownField", format!("spec.{key}"), cause, fix)
    }));
    let decommission = "cassandra.datastax.com/decommission-on-delete";
    if resource.metadata.annotations.iter().any(|all| all.get(decommission).is_some_and(|on| on == "true")) {
        let why = "the nodes of a deleted datacenter stay in the ring, and their claims remain";
        findings.push(no_effect(format!("metadata.annotations[{decommission}]"), why));
    }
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
            "networking.nodePort",
            spec.networking.as_ref().is_some_and(|networking| networking.node_port.is_some()),
            "no NodePort Service is made, and nodes give out their pods' addresses",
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

/// cass-operator generates a keystore for configurations that look for one in this directory.
pub(super) fn generated_keystore(model: &Model, settings: &Settings, field: &str) -> Option<Finding> {
    const DIRECTORY: &str = "/etc/encryption";
    let options = settings.yaml.get("server_encryption_options")?;
    let encrypted = options["internode_encryption"].as_str().is_some_and(|scope| scope != "none");
    let keystore = options["keystore"].as_str().filter(|path| encrypted && path.starts_with(DIRECTORY))?;
    let mounts = &overlay::container(&model.pod.overlay, "containers", SERVER_CONTAINER)["volumeMounts"];
    let mounts = mounts.as_array().into_iter().flatten().filter_map(|mount| mount["mountPath"].as_str());
    let mut mounts = mounts.chain(model.volumes.iter().map(|volume| volume.mount_path.as_str()));
    (!mounts.any(|path| keystore.starts_with(path))).then(|| {
        not_supported(
            format!("{field}.cassandra-yaml.server_encryption_options.keystore"),
            "generating a keystore",
            "Mount your own at that path, through storageConfig.additionalVolumes.",
        )
    })
}
