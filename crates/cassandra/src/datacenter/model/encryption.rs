//! Encryption that the configuration turns on, and that Ballast issues the certificates for.

use std::path::Path;

use ballast_agent::cassandra::protocol::{ISSUED_STORES, STORES, Settings, TLS_SECTIONS};
use ballast_core_api::Finding;
use serde_json::{Value, json};

use super::{Model, overlay, series};
use crate::{findings::not_supported, names::SERVER_CONTAINER};

/// cass-operator generates a keystore for configurations that look for one here.
const GENERATED: &str = "/etc/encryption";

fn is_on(value: &Value) -> bool {
    *value == true || value.as_str().is_some_and(|word| word.eq_ignore_ascii_case("true"))
}

/// Between which nodes `server_encryption_options` encrypts.
pub(crate) fn scope(section: &Value) -> &str {
    section["internode_encryption"].as_str().unwrap_or("none")
}

/// Whether that section lets a peer choose, as nodes must while they turn encryption on or off.
pub(crate) fn is_optional(section: &Value) -> bool {
    is_on(&section["optional"])
}

/// Whether one of [`TLS_SECTIONS`] needs stores.
pub(crate) fn is_used(name: &str, section: &Value) -> bool {
    if name == TLS_SECTIONS[0] {
        is_on(&section["enabled"])
    } else {
        scope(section) != "none" || is_optional(section)
    }
}

pub(crate) fn is_issued(settings: &Settings) -> bool {
    let sections = TLS_SECTIONS.iter().filter_map(|name| settings.yaml.get(*name));
    sections.map(|section| &section[STORES[0]]).any(|store| store == ISSUED_STORES[0])
        || settings.pods.values().any(is_issued)
}

pub(crate) fn internode(settings: &Settings) -> Value {
    settings.yaml.get(TLS_SECTIONS[1]).cloned().unwrap_or_default()
}

/// Whether of two encrypting nodes, one has a keystore of the user's and the other trusts only Ballast's authority.
pub(crate) fn distrust(one: &Value, other: &Value) -> bool {
    let is_ours = |section: &Value, store: usize| section[STORES[store]] == ISSUED_STORES[store];
    (scope(one) != "none" || scope(other) != "none")
        && [one, other].iter().all(|section| is_used(TLS_SECTIONS[1], section))
        && is_ours(one, 0) != is_ours(other, 0)
        && (is_ours(one, 1) || is_ours(other, 1))
}

/// 3.11 encrypts on a port of its own, which 4.0 and 4.1 open only when told to.
pub(super) fn keep_port_of_3_11(model: &Model, settings: &mut Settings) {
    const KEYS: [&str; 2] = ["enable_legacy_ssl_storage_port", "legacy_ssl_storage_port_enabled"];
    let was_3_11 = model.heritage.as_ref().is_some_and(|heritage| series(&heritage.version) == "3.11");
    let key = ["4.0", "4.1"].iter().position(|it| was_3_11 && *it == series(&model.version));
    if let (Some(key), Some(section)) = (key, settings.yaml.get_mut(TLS_SECTIONS[1]))
        && scope(section) != "none"
        && KEYS.iter().all(|key| section[key].is_null())
    {
        section[KEYS[key]] = json!(true);
    }
    settings.pods.values_mut().for_each(|own| keep_port_of_3_11(model, own));
}

/// Points the sections that have no keystore of the user's at the issued one.
pub(super) fn supply(model: &Model, settings: &mut Settings, field: &str, findings: &mut Vec<Finding>) {
    let is_lacking = |path: &Value| {
        path.as_str()
            .map(Path::new)
            .is_none_or(|path| path.starts_with(GENERATED) && !is_mounted(model, path))
    };
    for name in TLS_SECTIONS {
        let Some(section) = settings.yaml.get_mut(name) else { continue };
        if !is_used(name, section)
            || !section["ssl_context_factory"].is_null()
            || !is_lacking(&section[STORES[0]])
        {
            continue;
        }
        for (store, issued) in STORES.iter().zip(ISSUED_STORES) {
            if is_lacking(&section[store]) {
                section[store] = json!(issued);
            }
        }
        if is_on(&section["require_endpoint_verification"]) {
            let field = format!("{field}.cassandra-yaml.{name}.require_endpoint_verification");
            let what = "issuing certificates for pods' addresses, which change";
            findings.push(not_supported(field, what, "Remove it, or bring your own stores."));
        }
    }
    settings.pods.values_mut().for_each(|own| supply(model, own, field, &mut Vec::new()));
}

fn is_mounted(model: &Model, path: &Path) -> bool {
    let mounts = &overlay::container(&model.pod.overlay, "containers", SERVER_CONTAINER)["volumeMounts"];
    let mounts = mounts.as_array().into_iter().flatten().filter_map(|mount| mount["mountPath"].as_str());
    mounts
        .chain(model.volumes.iter().map(|volume| volume.mount_path.as_str()))
        .chain(model.pod.injections.iter().map(|injection| injection.path.as_str()))
        .any(|folder| path.starts_with(folder))
}
