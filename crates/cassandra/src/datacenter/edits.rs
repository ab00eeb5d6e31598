//! The edits that would lose data, or that Ballast cannot carry out.

use ballast_agent::cassandra::protocol::Settings;
use ballast_control::merge;
use ballast_core_api::Finding;
use serde_json::Value;

use super::{
    applied::Applied,
    model::{Model, series},
    objects,
};
use crate::{
    config,
    findings::{fixed, not_supported, observed_only},
    names::set_of,
    tokens::Partitioner,
};

/// Until a volume is bound or a node is started there is nothing to lose, and any mistake can be corrected.
pub(super) fn review(before: &Model, after: &Model, applied: &Applied) -> Vec<Finding> {
    if applied.observed_only {
        return vec![observed_only("cass-operator")];
    }
    let started = !applied.members.is_empty();
    let mut findings = Vec::from_iter((started || applied.bound).then(|| claims(before, after)).flatten());
    if !started {
        return findings;
    }
    findings.extend(identity(before, after));
    if before.names == after.names {
        findings.extend(members(before, after, applied));
    }
    if after.config_secret.is_none() {
        let secret = applied.secret_config.as_ref().map(|config| before.configured(config, &mut Vec::new()));
        let earlier = &secret.as_ref().unwrap_or(before).node.settings;
        findings.extend(settings(earlier, &after.node.settings, "spec.config"));
    }
    let restarts =
        || before.racks.iter().any(|rack| objects::shape(before, rack) != objects::shape(after, rack));
    if after.canary && findings.is_empty() && restarts() {
        let fix = "Remove canaryUpgrade to restart every pod, one at a time, or revert the edit.";
        findings.push(not_supported("spec.canaryUpgrade", "restarting only some pods", fix));
    }
    findings
}

fn identity(before: &Model, after: &Model) -> Vec<Finding> {
    let stored = "every node has it in its data";
    let values = [
        ("spec.clusterName", &before.node.cluster_name, &after.node.cluster_name, stored),
        ("spec.datacenterName", &before.node.datacenter, &after.node.datacenter, stored),
    ];
    let changed = values.into_iter().filter(|(_, old, new, _)| old != new);
    let mut findings: Vec<_> = changed.map(|(field, old, _, why)| fixed(field, why, old)).collect();
    if series(&before.version) != series(&after.version) {
        let what =
            format!("moving a datacenter from {} to {}", series(&before.version), series(&after.version));
        findings.push(not_supported(
            "spec.serverVersion",
            &what,
            &format!("Set it back to {}.", before.version),
        ));
    }
    findings
}

fn members(before: &Model, after: &Model, applied: &Applied) -> Option<Finding> {
    let staying = after.pods();
    let held = before.pods().into_iter().filter(|pod| applied.members.contains_key(pod));
    held.into_iter().find_map(|pod| {
        let rack_of = |model: &Model| {
            model.racks.iter().find(|rack| rack.stateful_set == set_of(&pod)).map(|rack| rack.name.clone())
        };
        let (old, new) = (rack_of(before)?, rack_of(after));
        if new.as_ref() != Some(&old) {
            let what = format!("removing or renaming a rack, and {old} holds nodes");
            return Some(not_supported("spec.racks", &what, &format!("Put rack {old} back.")));
        }
        let (field, fix) = if after.size() < before.size() {
            ("spec.size", format!("Set it back to {}.", before.size()))
        } else {
            ("spec.racks", "Keep the racks' order, and raise the size so that none of them shrinks.".into())
        };
        let what = format!("taking a node out of the ring, and pod {pod} would go");
        (!staying.contains(&pod)).then(|| not_supported(field, &what, &fix))
    })
}

fn claims(before: &Model, after: &Model) -> Option<Finding> {
    let kept = |from: &Model, to: &Model| {
        from.claims().all(|(volume, spec)| {
            to.claims().any(|(other, other_spec)| {
                (&volume.name, &volume.mount_path) == (&other.name, &other.mount_path)
                    && merge::contains(spec, other_spec)
            })
        })
    };
    (!kept(before, after) || !kept(after, before)).then(|| {
        let fix = "Revert the edit. To grow a volume, edit its PersistentVolumeClaim.";
        not_supported("spec.storageConfig", "changing the claims of a datacenter that has volumes", fix)
    })
}

/// The keys of `cassandra.yaml` that a node's data depends on.
pub(super) fn settings(before: &Settings, after: &Settings, field: &str) -> Vec<Finding> {
    let field = |key: &str| format!("{field}.cassandra-yaml.{key}");
    let earlier = |key: &str| before.yaml.get(key).map_or("its default".into(), Value::to_string);
    let mut findings = Vec::new();
    if config::num_tokens(before) != config::num_tokens(after) {
        let count = config::num_tokens(before).to_string();
        findings.push(fixed(field("num_tokens"), "the nodes own their tokens", &count));
    }
    if Partitioner::of(before) != Partitioner::of(after) {
        findings.push(fixed(field("partitioner"), "it has placed the data", &earlier("partitioner")));
    }
    let directories = ["data_file_directories", "local_system_data_file_directory", "commitlog_directory"];
    let moved = directories.into_iter().filter(|key| before.yaml.get(*key) != after.yaml.get(*key));
    findings.extend(moved.map(|key| fixed(field(key), "the nodes would not find their data", &earlier(key))));
    findings
}
