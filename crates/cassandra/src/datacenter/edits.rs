//! The edits that would lose data, or that Ballast cannot carry out.

use std::borrow::Cow;

use ballast_agent::cassandra::protocol::{Settings, TLS_SECTIONS};
use ballast_control::{merge, quantity};
use ballast_core_api::Finding;
use serde_json::{Value, json};

use super::{
    applied::Applied,
    model::{
        Model,
        encryption::{distrust, internode, is_optional, scope},
        ports::INTERNODE_KEYS,
        series,
    },
    objects,
};
use crate::{
    config::{self, Heritage},
    findings::{fixed, observed_only},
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
    findings.extend(upgrade(before, after, applied));
    let (before, heritage) = (in_force(before, applied), heritage(before, after, applied));
    if after.config_secret.is_none() {
        let after = after.inheriting(heritage.as_ref());
        findings.extend(settings(&before.node.settings, &after.node.settings, "spec.config"));
        let shape = |model: &Model| objects::shape(model, &after.racks[0]);
        if shape(&before) != shape(&after) {
            findings.extend(split(applied, &after, "spec.config"));
        }
    }
    findings
}

/// The last accepted model, with what the record adds to it.
pub(super) fn in_force<'a>(model: &'a Model, applied: &Applied) -> Cow<'a, Model> {
    let model = model.inheriting(applied.heritage.as_ref());
    if model.config_secret.is_none() {
        return model;
    }
    Cow::Owned(model.configured(&applied.secret_config.clone().into(), &mut Vec::new()))
}

/// What the datacenter keeps of its first defaults after this edit.
pub(super) fn heritage(before: &Model, after: &Model, applied: &Applied) -> Option<Heritage> {
    let founded = || Heritage {
        version: before.version.clone(),
        num_tokens: config::num_tokens(&in_force(before, applied).node.settings),
    };
    let heritage = applied.heritage.clone().unwrap_or_else(founded);
    (series(&heritage.version) != series(&after.version) && !applied.members.is_empty()).then_some(heritage)
}

fn upgrade(before: &Model, after: &Model, applied: &Applied) -> Option<Finding> {
    let (from, to) = (series(&before.version), series(&after.version));
    let back = format!("Set it back to {}", before.version);
    let (cause, fix) = match &applied.upgrade {
        _ if from == to => return None,
        Some(upgrade) if !upgrade.begun && series(&upgrade.from) == to => return None,
        _ if to < from => (
            format!("Cassandra {to} cannot read what {from} has written."),
            format!("{back}. The way back is to restore a backup into a new cluster."),
        ),
        Some(_) => (format!("The upgrade to {from} has yet to end."), format!("{back} until it has.")),
        None if (from, to) == ("3.11", "5.0") => {
            ("Cassandra 5.0 cannot share a ring with 3.11.".into(), "Upgrade to 4.1 first.".into())
        }
        None => return None,
    };
    Some(Finding::error("UpgradeRefused", "spec.serverVersion", cause, fix))
}

fn identity(before: &Model, after: &Model) -> Vec<Finding> {
    let stored = "every node has it in its data";
    let values = [
        ("spec.clusterName", &before.node.cluster_name, &after.node.cluster_name, stored),
        ("spec.datacenterName", &before.node.datacenter, &after.node.datacenter, stored),
    ];
    let changed = values.into_iter().filter(|(_, old, new, _)| old != new);
    changed.map(|(field, old, _, why)| fixed(field, why, old)).collect()
}

fn claims(before: &Model, after: &Model) -> Option<Finding> {
    let kept = |from: &Model, to: &Model| {
        from.claims().all(|(volume, spec)| {
            to.claims().any(|(other, other_spec)| {
                (&volume.name, &volume.mount_path) == (&other.name, &other.mount_path)
                    && merge::contains(&without_size(spec), &without_size(other_spec))
            })
        })
    };
    if !kept(before, after) || !kept(after, before) {
        let cause = "Only the sizes of the claims can change; the data cannot move to others.";
        return Some(Finding::error(
            "Immutable",
            "spec.storageConfig",
            cause,
            "Revert the rest of the edit.",
        ));
    }
    before.claims().find_map(|(volume, old)| {
        let (_, new) = after.claims().find(|(other, _)| other.name == volume.name)?;
        let cause = format!("A claim of {} cannot shrink to {}.", size(old), size(new)).replace('"', "");
        (quantity::bytes_of(size(new)) < quantity::bytes_of(size(old)))
            .then(|| Finding::error("StorageShrinks", "spec.storageConfig", cause, "Set the size back."))
    })
}

pub(super) fn size(claim: &Value) -> &Value {
    &claim["resources"]["requests"]["storage"]
}

pub(super) fn without_size(claim: &Value) -> Value {
    let mut claim = claim.clone();
    claim["resources"]["requests"]["storage"] = json!("any");
    claim
}

/// A change after which a restarted node and the others could not talk. A stopped datacenter takes it at once.
pub(super) fn split(applied: &Applied, after: &Model, field: &str) -> Option<Finding> {
    if after.stopped || (applied.members.len() < 2 && !applied.shares_ring) {
        return None;
    }
    let running: Vec<_> = applied.racks.values().filter_map(|rack| rack.shape.settings()).collect();
    let (wanted, new) = (&after.node.settings, internode(&after.node.settings));
    let is_cut_off = |old: &Value| {
        // Among one datacenter's nodes, `dc` encrypts nothing.
        let is_clear = |section| scope(section) == "none" || (scope(section) == "dc" && !applied.shares_ring);
        let is_same = scope(old) == scope(&new) || (is_clear(old) && is_clear(&new));
        !is_same && (series(&after.version) == "3.11" || !is_optional(old) || !is_optional(&new))
    };
    let moves_port =
        |old: &Settings| INTERNODE_KEYS.iter().any(|port| old.yaml.get(*port) != wanted.yaml.get(*port));
    let sections: Vec<_> = running.iter().map(internode).collect();
    let section = format!("{field}.cassandra-yaml.{}", TLS_SECTIONS[1]);
    let (setting, fix) = if running.iter().any(moves_port) {
        let given = after.node_ports.internode.is_some();
        let setting =
            if given { "spec.networking.nodePort".into() } else { format!("{field}.cassandra-yaml") };
        (setting, "Revert the change of port")
    } else if sections.iter().any(is_cut_off) {
        (
            section,
            "From 4.0, make three edits: set optional to true, change internode_encryption, and remove optional",
        )
    } else if sections.iter().any(|old| distrust(old, &new)) {
        (
            section,
            "First give the nodes a truststore with both Ballast's authority and yours, then change the keystore",
        )
    } else if applied.outgoing_encryption.iter().any(|old| is_cut_off(old) || distrust(old, &new)) {
        (section, "Wait until every pod has the last edit")
    } else {
        return None;
    };
    let cause = "A node that restarts with this could not talk to the others.";
    Some(Finding::error(
        "WouldSplitRing",
        setting,
        cause,
        format!("{fix}. Or make the edit together with stopped."),
    ))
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
