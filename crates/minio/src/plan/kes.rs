//! Runs KES, and holds the servers back until it serves: they do not start without it.

use ballast_control::{Action, digest, kind, pki};
use ballast_core_api::Finding;
use serde_json::json;

use super::Wait;
use crate::{
    Plan,
    client::sha256_hex,
    model::Model,
    objects::kes::{self, CONFIG_KEY},
    observe::Observed,
};

pub(super) fn plan(model: &Model, observed: &Observed, plan: &mut Plan) -> Option<Wait> {
    let wait = |state, message: &str| Some(Wait { state, reason: "Provisioning", message: message.into() });
    let Some(wanted) = &model.kes else {
        let is_needed = observed.pod_specs().any(|spec| spec.to_string().contains(&model.kes_service()));
        if let Some(set) = observed.kes_set.as_ref().filter(|set| !is_needed && !set.metadata.deleting()) {
            plan.push(Action::Delete(set.metadata.reference(kind::STATEFUL_SET)));
            plan.prune(&observed.services_of("kes"));
        }
        return None;
    };
    if let Some(fault) = check(model, observed) {
        plan.findings.push(fault);
        return wait("Provisioning KES StatefulSet", "KES has no configuration.");
    }
    let [server, client] = [model.kes_server_pair(), model.kes_client_pair()]
        .map(|pair| pair.and_then(|pair| observed.text(&pair.name, pair.certificate_key)));
    let Some(details) = client.and_then(|pem| pki::details(&pem).ok()).filter(|_| server.is_some()) else {
        return wait("Waiting for KES TLS Certificate", "KES has no certificates yet.");
    };
    let for_store = wanted.client.as_ref().and_then(|pair| observed.text(&pair.name, pair.certificate_key));
    let secret = observed
        .secrets
        .get(&wanted.spec.kes_secret.name)
        .map(|secret| json!([secret.metadata.uid, secret.data]));
    plan.apply(kes::objects(
        model,
        wanted,
        &sha256_hex(&details.public_key),
        &digest(&json!([secret, server, for_store])),
    ));
    if observed.kes_pods.iter().any(ballast_control::live::Pod::ready) {
        None
    } else {
        wait("Provisioning KES StatefulSet", "No pod of KES is ready.")
    }
}

pub(super) fn check(model: &Model, observed: &Observed) -> Option<Finding> {
    let name = &model.kes.as_ref()?.spec.kes_secret.name;
    let (code, cause) = match observed.secrets.get(name) {
        None => ("SecretMissing", format!("Secret {name} does not exist.")),
        Some(secret) if !secret.has(CONFIG_KEY) => {
            ("KeyMissing", format!("Secret {name} has no key {CONFIG_KEY}."))
        }
        Some(_) => return None,
    };
    Some(Finding::error(
        code,
        "spec.kes.kesSecret",
        cause,
        format!("Put KES's configuration there, under {CONFIG_KEY}."),
    ))
}
