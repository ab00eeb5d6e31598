//! Stargate's two configuration files, which take the datacenter's encryption and its limits for clients.

use anyhow::Result;
use ballast_agent::cassandra::protocol::TLS_SECTIONS;
use ballast_control::{Reader, kind, merge::overlay, secret::Secret};
use ballast_core_api::Finding;
use serde_json::{Value, json};

use super::{FIELD, Model};
use crate::{
    datacenter::model::{self as datacenter, encryption::is_issued},
    findings::not_supported,
    stores::Store,
};

pub(super) const NAMES: [&str; 2] = ["stargate-cql.yaml", "cassandra.yaml"];
const FOR_CLIENTS: [&str; 9] = [
    "native_transport_allow_older_protocols",
    "native_transport_flush_in_batches_legacy",
    "native_transport_idle_timeout_in_ms",
    "native_transport_max_concurrent_connections",
    "native_transport_max_concurrent_connections_per_ip",
    "native_transport_max_concurrent_requests_in_bytes",
    "native_transport_max_concurrent_requests_in_bytes_per_ip",
    "native_transport_max_frame_size_in_mb",
    "rpc_keepalive",
];

/// In the order of [`NAMES`], which is that of [`TLS_SECTIONS`].
pub(super) type Files = [Value; 2];

/// Each with its file's place in [`Files`].
pub(super) fn stores(model: &Model) -> Vec<(usize, Store)> {
    let Some(given) = &model.spec.cassandra_encryption else { return Vec::new() };
    let sides = [("client", &given.client_encryption_stores), ("server", &given.server_encryption_stores)];
    let sides = sides
        .into_iter()
        .enumerate()
        .filter_map(|(at, (side, stores))| Some((at, Store::both(side, stores.as_ref()?))));
    sides.flat_map(|(at, both)| both.map(|store| (at, store))).collect()
}

pub(super) async fn read(
    model: &Model,
    datacenter: &datacenter::Model,
    reader: &Reader,
) -> Result<Result<Files, Finding>> {
    let (settings, namespace) = (&datacenter.node.settings, &datacenter.namespace);
    if is_issued(settings) {
        return Ok(Err(not_supported(
            FIELD,
            "Stargate with the certificates that it issues",
            "Give the cluster your own stores.",
        )));
    }
    let mut files = [json!({}), json!({})];
    if let Some(name) =
        model.spec.datacenter.shared.settings.cassandra_config_map_ref.as_ref().and_then(|it| it.get())
    {
        let field = "spec.cassandraConfigMapRef";
        let Some(live) = reader.get::<Value>(kind::CONFIG_MAP, namespace, name).await? else {
            return Ok(Err(Finding::error(
                "ConfigMapMissing",
                field,
                format!("ConfigMap {name} does not exist."),
                "Create it.",
            )));
        };
        for (file, key) in files.iter_mut().zip(NAMES) {
            match serde_saphyr::from_str::<Value>(live["data"][key].as_str().unwrap_or("{}")) {
                Ok(given) if given.is_object() || given.is_null() => overlay(file, &given),
                _ => {
                    return Ok(Err(Finding::error(
                        "InvalidConfig",
                        field,
                        format!("Its {key} is no YAML map."),
                        "Correct it.",
                    )));
                }
            }
        }
    }
    for (key, value) in &settings.yaml {
        let at = TLS_SECTIONS
            .iter()
            .position(|section| section == key)
            .or(FOR_CLIENTS.contains(&key.as_str()).then_some(0));
        if let Some(at) = at {
            files[at][key] = value.clone();
        }
    }
    for (at, store) in stores(model) {
        let (slot, (name, key)) = (format!("{}_password", store.setting), &store.password);
        let Some(section) = files[at]
            .get_mut(TLS_SECTIONS[at])
            .filter(|section| section.is_object() && section[&slot].is_null())
        else {
            continue;
        };
        let Some(password) =
            reader.get::<Secret>(kind::SECRET, namespace, name).await?.and_then(|secret| secret.text(key))
        else {
            let cause = format!("There is no Secret {name} with the key {key}.");
            return Ok(Err(Finding::error("KeyMissing", "spec.cassandraEncryption", cause, "Create it.")));
        };
        section[slot] = json!(password.trim_end_matches(['\r', '\n']));
    }
    Ok(Ok(files))
}
