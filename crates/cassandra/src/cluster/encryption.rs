//! `clientEncryptionStores` and `serverEncryptionStores`: their mounts, and their paths in `cassandraYaml`.

use ballast_agent::cassandra::protocol::TLS_SECTIONS;
use ballast_cassandra_api::EncryptionStores;
use ballast_control::merge::overlay;
use ballast_core_api::Finding;
use serde::Deserialize;
use serde_json::{Value, json};

use super::lower::Origin;
use crate::{
    datacenter::model::encryption::is_used, findings::no_effect, names::SERVER_CONTAINER, stores::Store,
};

/// `merged` is a datacenter's settings. Only the stores that are in use stay in them.
pub(super) fn mount_stores(merged: &mut Value, origin: &Origin) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (side, name) in ["client", "server"].into_iter().zip(TLS_SECTIONS) {
        let setting = format!("{side}EncryptionStores");
        let Ok(stores) = EncryptionStores::deserialize(&merged[&setting]) else { continue };
        if !is_used(name, &merged["config"]["cassandraYaml"][name]) {
            findings.push(no_effect(origin.path(&setting), "cassandraYaml does not turn that encryption on"));
            merged[&setting].take();
            continue;
        }
        let mut ours = json!({"containers": [], "volumes": []});
        for store in Store::both(side, &stores) {
            let section = &mut merged["config"]["cassandraYaml"][name];
            if section[store.setting].is_null() {
                section[store.setting] = json!(store.path());
            }
            let lacks_password = section.get(format!("{}_password", store.setting)).is_none();
            let container = json!({"name": SERVER_CONTAINER, "volumeMounts": [store.mount()]});
            overlay(
                &mut ours,
                &json!({"containers": [container], "volumes": [store.volume(lacks_password)]}),
            );
        }
        overlay(
            &mut ours,
            &json!({"containers": merged["containers"], "volumes": merged["extraVolumes"]["volumes"]}),
        );
        merged["containers"] = ours["containers"].take();
        merged["extraVolumes"]["volumes"] = ours["volumes"].take();
    }
    findings
}
