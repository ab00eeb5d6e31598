//! Specs that could not work.

use std::collections::BTreeSet;

use ballast_agent::cassandra::protocol::{DATA_DIR, NODE_CONFIG_DIR, TLS_DIR, TOOLS_DIR};
use ballast_cassandra_api::CassandraDatacenterSpec;
use ballast_control::directive;
use ballast_core_api::{Finding, StringMap};
use serde_json::json;

use super::{Model, overlay};
use crate::names::{DATA_VOLUME, HOLD_ANNOTATION, SERVER_CONTAINER, dns_label, label_value};

const LONGEST_NAME: usize = 63;
/// A pod's revision label is its StatefulSet's name and eleven characters more.
const LONGEST_SET_NAME: usize = LONGEST_NAME - 11;

pub(super) fn review(spec: &CassandraDatacenterSpec, model: &Model) -> Vec<Finding> {
    [names(spec, model), racks(model), volumes(spec), mounts(model), labels(spec), hold(model)].concat()
}

fn hold(model: &Model) -> Vec<Finding> {
    let unknown = model.hold.iter().filter(|pod| !model.pods().contains(pod));
    let warn = |pod| {
        let cause = format!("The datacenter has no pod {pod}.");
        Finding::warning("InvalidValue", directive::field(HOLD_ANNOTATION), cause, "Name one of its pods.")
    };
    unknown.map(warn).collect()
}

fn names(spec: &CassandraDatacenterSpec, model: &Model) -> Vec<Finding> {
    let given = [("spec.clusterName", &spec.cluster_name), ("metadata.name", &model.name)];
    if let Some((field, name)) = given.into_iter().find(|(_, name)| dns_label(name).is_empty()) {
        let cause = format!("No name for a Kubernetes object can be made of {name:?}.");
        return vec![Finding::error("InvalidName", field, cause, "Include a letter from a to z.")];
    }
    let sets = model.racks.iter().map(|rack| (rack.stateful_set.clone(), LONGEST_SET_NAME));
    let others = [model.names.additional_seed_service(), format!("cassandra-{}", model.names.cluster_label)];
    let too_long =
        sets.chain(others.map(|name| (name, LONGEST_NAME))).find(|(name, most)| name.len() > *most);
    Vec::from_iter(too_long.map(|(name, most)| {
        let cause = format!("The name {name} has {} characters, and Kubernetes allows {most}.", name.len());
        Finding::error(
            "NameTooLong",
            "spec.clusterName",
            cause,
            "Shorten the name of the cluster, datacenter or rack.",
        )
    }))
}

fn racks(model: &Model) -> Vec<Finding> {
    let mut findings = Vec::new();
    if model.size() < model.racks.len() {
        let cause =
            format!("{} racks need a node each, and the size is {}.", model.racks.len(), model.size());
        findings.push(Finding::error(
            "FewerNodesThanRacks",
            "spec.size",
            cause,
            "Raise the size, or list fewer racks.",
        ));
    }
    let mut seen = BTreeSet::new();
    for (index, rack) in model.racks.iter().enumerate() {
        let field = format!("spec.racks[{index}].name");
        if label_value(&rack.name).is_empty() || rack.stateful_set.contains('.') {
            let cause = format!("No name for a pod can be made of {:?}.", rack.name);
            findings.push(Finding::error("InvalidName", field, cause, "Use letters, digits and hyphens."));
        } else if !seen.insert(&rack.stateful_set) {
            let cause = format!("Two racks would share StatefulSet {}.", rack.stateful_set);
            findings.push(Finding::error("DuplicateName", field, cause, "Give each rack a name of its own."));
        }
    }
    findings
}

fn volumes(spec: &CassandraDatacenterSpec) -> Vec<Finding> {
    let (mut findings, mut seen) = (Vec::new(), BTreeSet::from([DATA_VOLUME]));
    for (index, volume) in spec.storage_config.additional_volumes.iter().enumerate() {
        let field = format!("spec.storageConfig.additionalVolumes[{index}]");
        if volume.pvc_spec.is_some() == volume.volume_source.is_some() {
            let cause = format!("Volume {} needs exactly one source.", volume.name);
            findings.push(Finding::error(
                "VolumeInvalid",
                field,
                cause,
                "Set either pvcSpec or volumeSource.",
            ));
        } else if !seen.insert(&volume.name) {
            let cause = format!("There is another volume named {}.", volume.name);
            findings.push(Finding::error(
                "DuplicateName",
                field,
                cause,
                "Give each volume a name of its own.",
            ));
        }
    }
    findings
}

/// Another volume in the place of the data claim would lose the data; in the place of the agent's, the node.
fn mounts(model: &Model) -> Vec<Finding> {
    let server = overlay::container(&model.pod.overlay, "containers", SERVER_CONTAINER);
    let overridden = server["volumeMounts"].as_array().into_iter().flatten();
    let overridden = overridden
        .filter(|mount| **mount != json!({"name": DATA_VOLUME, "mountPath": DATA_DIR}))
        .filter_map(|mount| mount["mountPath"].as_str())
        .map(|path| ("spec.podTemplateSpec.spec.containers[cassandra].volumeMounts", path));
    let added = model.volumes[1..].iter();
    let added = added.map(|volume| ("spec.storageConfig.additionalVolumes", volume.mount_path.as_str()));
    overridden
        .chain(added)
        .filter(|(_, path)| {
            [DATA_DIR, TOOLS_DIR, NODE_CONFIG_DIR, TLS_DIR].contains(&path.trim_end_matches('/'))
        })
        .map(|(field, path)| {
            let cause = format!("A mount at {path} would hide a volume that the node needs.");
            Finding::error("Reserved", field, cause, "Mount it at another path.")
        })
        .collect()
}

fn labels(spec: &CassandraDatacenterSpec) -> Vec<Finding> {
    let services = spec.additional_service_config.iter().flat_map(|all| {
        [
            &all.dc_service,
            &all.seed_service,
            &all.allpods_service,
            &all.additional_seed_service,
            &all.node_port_service,
        ]
    });
    let services =
        services.flatten().map(|service| ("spec.additionalServiceConfig", &service.additional_labels));
    let reserved = |(field, labels): (&str, &StringMap)| {
        let key = labels.keys().find(|key| key.starts_with("cassandra.datastax.com/"))?;
        Some(Finding::error("Reserved", field, format!("Only the operator sets label {key}."), "Remove it."))
    };
    services.chain([("spec.additionalLabels", &spec.additional_labels)]).filter_map(reserved).collect()
}
