//! Which edits of a cluster are refused. One within a datacenter is that datacenter's to refuse.

use ballast_core_api::Finding;

use super::{
    Applied,
    model::{Datacenter, Model},
};
use crate::{
    datacenter::model::series,
    findings::{fixed, observed_only},
};

const LIST: &str = "spec.cassandra.datacenters";

pub(super) fn review(before: &Model, after: &Model, applied: &Applied) -> Vec<Finding> {
    if applied.observed_only {
        return vec![observed_only("k8ssandra-operator")];
    }
    let faults = |model: &Model| model.medusa.as_ref().map_or_default(|medusa| medusa.faults.clone());
    let mut findings = faults(after);
    let reference = |model: &Model| model.medusa.as_ref().and_then(|medusa| medusa.configuration.clone());
    findings.retain(|fault| {
        !faults(before).contains(fault)
            || (fault.code == "CrossNamespace" && reference(before) != reference(after))
    });
    for datacenter in after.datacenters.iter().filter(|one| applied.started.contains(one.name())) {
        if let Some(place) = applied.places.get(datacenter.name()).filter(|place| **place != datacenter.place)
        {
            let fields = after.fields(&datacenter.place);
            let field =
                if place.context == datacenter.place.context { fields.namespace } else { fields.context };
            findings.push(fixed(field, "volumes stay where they are", &place.to_string()));
        }
    }
    if applied.started.is_empty() {
        return findings;
    }
    if before.cluster_name != after.cluster_name {
        findings.push(fixed(
            "spec.cassandra.clusterName",
            "every node has it in its data",
            &before.cluster_name,
        ));
    }
    findings.extend(removal(before, after, applied).or_else(|| upgrade(before, after)));
    findings
}

fn removal(before: &Model, after: &Model, applied: &Applied) -> Option<Finding> {
    let is_removed =
        |one: &&Datacenter| applied.started.contains(one.name()) && after.find(one.name()).is_none();
    let added = after
        .datacenters
        .iter()
        .find(|one| !applied.places.contains_key(one.name()) && !applied.started.contains(one.name()));
    before.datacenters.iter().filter(is_removed).find_map(|removed| {
        let (why, fix) = match added {
            Some(added) => (
                format!("{} has yet to be added, and a datacenter cannot be renamed", added.name()),
                "Remove it once the other is ready",
            ),
            None if removed.stopped => {
                ("it is stopped, so its nodes cannot leave the ring".into(), "Start it first")
            }
            None => return None,
        };
        let cause = format!("Datacenter {} is not removed: {why}.", removed.name());
        Some(Finding::error("WouldLoseData", LIST, cause, format!("Put it back. {fix}.")))
    })
}

/// Datacenters take an edit in turn, and no node joins or leaves until all of them have the new series.
fn upgrade(before: &Model, after: &Model) -> Option<Finding> {
    let spec = |model: &Model, name: &str, key: &str| {
        model.find(name).map(|one| one.resource.body["spec"][key].clone())
    };
    let series_of = |model, name| {
        spec(model, name, "serverVersion").map(|it| series(it.as_str().unwrap_or_default()).to_owned())
    };
    let names = || before.datacenters.iter().chain(&after.datacenters).map(Datacenter::name);
    let upgrades = names()
        .any(|name| series_of(before, name).zip(series_of(after, name)).is_some_and(|(old, new)| old != new));
    let resizes = names().any(|name| spec(before, name, "size") != spec(after, name, "size"));
    let cause = "With several datacenters, one edit cannot both upgrade Cassandra and add or remove nodes.";
    (upgrades && resizes && after.datacenters.len() > 1)
        .then(|| Finding::error("UpgradeRefused", LIST, cause, "Make two edits."))
}
