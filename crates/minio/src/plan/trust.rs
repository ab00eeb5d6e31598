//! Keeps the servers' copy of the user's certificates on its way to what the Secrets hold.

use std::collections::BTreeSet;

use ballast_control::{
    certificates::{self, AUTHORITY, Realm},
    digest,
    directive::Leave,
    live::Pod,
    pki::{self, Pair},
    rollout::Due,
};
use ballast_core_api::Finding;
use serde_json::json;

use super::restart;
use crate::{
    Plan, Subject,
    model::{Model, Role},
    objects::{self, REALM},
    observe::Observed,
};

/// Only while the user's Secrets are in order.
pub(super) fn plan(subject: &Subject<'_>, observed: &Observed, plan: &mut Plan) {
    let model = subject.model;
    let copy = observed.secrets.get(&model.certificates_copy()).map(|copy| Realm::read(copy, REALM));
    if copy.is_none() && !model.tls.is_copied() {
        return;
    }
    let mut wanted = wanted(model, observed);
    let in_force = copy.as_ref().filter(|_| observed.pods.iter().any(Pod::ready));
    if let Some(in_force) = in_force
        .filter(|copy| !wanted.authorities.is_subset(&copy.authorities) && has_to_wait(subject, observed))
    {
        wanted.authorities.clone_from(&in_force.authorities);
        let reason = "A Secret has a new CA, which servers read only when they start, and that is an outage.";
        plan.restart = Due::of(model.pod_names(), true).map(|due| Due { reason, ..due });
    }
    let loaded =
        !plan.applied.pools.iter().any(|record| record.edited) && restart::is_over(subject, observed, plan);
    let mut next = in_force.map_or_else(|| wanted.clone(), |copy| copy.towards(&wanted, loaded, subject.now));
    // A pod that mounts a certificate does not start without it.
    for (name, pair) in copy.iter().flat_map(|copy| &copy.pairs).filter(|_| !loaded) {
        next.pairs.entry(name.clone()).or_insert_with(|| pair.clone());
    }
    for name in in_force.into_iter().filter(|_| plan.restart.is_none()).flat_map(|copy| copy.refuses(&wanted))
    {
        let cause = format!(
            "No CA that the servers trust has signed the certificate in Secret {name}, so the last one stays in force."
        );
        plan.findings.push(Finding::warning(
            "CertificateUntrusted",
            "spec.externalCertSecret",
            cause,
            "Put its CA beside it, as ca.crt.",
        ));
    }

    let trusted: BTreeSet<_> = next.authorities.iter().map(|authority| digest(&json!(authority))).collect();
    if plan.applied.trusted.replace(trusted.clone()).is_some_and(|earlier| !trusted.is_subset(&earlier)) {
        plan.applied.trust_changes += 1;
        plan.applied.pools.iter_mut().for_each(|record| record.edited = true);
    }
    let secret = objects::certificates_copy(model, &next);
    let content = secret.body["data"].clone();
    plan.apply([secret]);
    if copy.is_some_and(|copy| copy.pairs != next.pairs) {
        certificates::refresh(plan, &observed.pods, &content);
    }
}

fn has_to_wait(subject: &Subject<'_>, observed: &Observed) -> bool {
    let model = subject.model;
    let mounts_copy =
        observed.pod_specs().all(|spec| spec["volumes"].to_string().contains(&model.certificates_copy()));
    let can_roll = mounts_copy
        && observed.servers.info.as_ref().is_some_and(|info| restart::can_spare_a_server(model, info));
    !can_roll && subject.before.is_none() && subject.directives.leave < Leave::All
}

fn wanted(model: &Model, observed: &Observed) -> Realm {
    let mut realm = Realm::default();
    for secret in model.tls.with_role(Role::Authority) {
        realm.trust(&observed.text(&secret.name, secret.certificate_key).unwrap_or_default());
    }
    for secret in model.tls.with_role(Role::Server) {
        let [certificate, key] = [secret.certificate_key, secret.private_key.unwrap_or_default()]
            .map(|key| observed.text(&secret.name, key).unwrap_or_default());
        let is_for_peers = pki::details(&certificate)
            .is_ok_and(|details| model.pod_names().any(|pod| details.covers(&model.pod_host(&pod))));
        if model.is_distributed() && is_for_peers {
            realm.trust(&observed.text(&secret.name, AUTHORITY).unwrap_or_default());
            // With no CA at hand, the top of the chain stands in for one.
            if !realm.authorities.iter().any(|authority| pki::vouches(authority, &certificate)) {
                realm.authorities.extend(pki::split(&certificate).last());
            }
        }
        realm.pairs.insert(secret.name.clone(), Pair { certificate, key });
    }
    realm
}
