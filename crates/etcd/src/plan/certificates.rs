//! Has the certificates issued, and keeps the pods' copy of them on its way to what the Secrets hold.

use ballast_control::{
    Action,
    certificates::{self, AUTHORITY, ISSUER_ANNOTATION, OWN_ISSUER},
    pki,
};
use ballast_core_api::Finding;
use jiff::Timestamp;

use super::{Cluster, Plan, diagnosis};
use crate::{
    call::Call,
    model::certificates::Request,
    objects::certificates::{Credentials, PAIR, for_cert_manager},
};

/// `loaded` if every member has started since the copy's CAs last changed.
pub fn maintain(cluster: Cluster, plan: &mut Plan, loaded: bool, now: Timestamp) {
    let Cluster { model, observed, .. } = cluster;
    let secrets = &observed.secrets;
    let coming = issue(cluster, plan, now);
    let is_coming = |fault: &&Finding| fault.code == "SecretMissing" && coming.contains(&&*fault.field);
    plan.findings.extend(secrets.faults.iter().filter(|fault| !is_coming(fault)).cloned());
    if !secrets.faults.is_empty() || !model.tls.is_used() {
        return;
    }
    let Some(copy) = &secrets.copy else { return plan.apply([secrets.wanted.secret(model)]) };
    let next = towards(cluster, copy, loaded, plan, now);
    let secret = next.secret(model);
    let content = secret.body["data"].clone();
    plan.apply([secret]);
    if next != *copy {
        certificates::refresh(plan, observed.seats.values().filter_map(|seat| seat.pod.as_ref()), &content);
    }
}

fn towards(
    cluster: Cluster,
    copy: &Credentials,
    loaded: bool,
    plan: &mut Plan,
    now: Timestamp,
) -> Credentials {
    let (tls, secrets) = (&cluster.model.tls, &cluster.observed.secrets);
    let wanted = &secrets.wanted;
    if cluster.observed.seats.values().all(|seat| seat.pod.is_none() || seat.is_empty()) {
        return Credentials { password: copy.password.clone().or(wanted.password.clone()), ..wanted.clone() };
    }
    if let Some(uncovered) =
        diagnosis::uncovered_peer(cluster, &plan.applied).filter(|_| copy.peers.pairs != wanted.peers.pairs)
    {
        plan.findings.push(uncovered);
        return copy.clone();
    }
    for (names, old, new) in
        [(&tls.clients, &copy.clients, &wanted.clients), (&tls.peers, &copy.peers, &wanted.peers)]
    {
        if let Some(names) = names.as_ref().filter(|_| old.refuses(new).next().is_some()) {
            let cause = format!(
                "No CA in Secret {} has signed the certificate in Secret {}, so the last one stays in force.",
                names.issuer.name, names.certificate.name
            );
            plan.findings.push(Finding::error(
                "CertificateUntrusted",
                names.certificate.field,
                cause,
                "Add its CA, or issue it again.",
            ));
        }
    }
    let replaced = copy.server.pairs.get(PAIR).filter(|_| copy.server.pairs != wanted.server.pairs);
    Credentials {
        server: wanted.server.clone(),
        clients: copy.clients.towards(&wanted.clients, loaded, now),
        peers: copy.peers.towards(&wanted.peers, loaded, now),
        previous: replaced.map_or(&copy.previous, |pair| &pair.certificate).clone(),
        password: copy
            .password
            .clone()
            .filter(|_| cluster.observed.new_password_works != Some(true))
            .or(wanted.password.clone()),
    }
}

/// Gives the fields whose Secrets are about to be made.
fn issue(cluster: Cluster, plan: &mut Plan, now: Timestamp) -> Vec<&'static str> {
    let Cluster { model, observed, .. } = cluster;
    let requests = model.certificate_requests();
    if model.upkeep.issues {
        for request in requests.iter().filter(|request| is_due(cluster, request, now)) {
            plan.push_side_concern(
                request.secret.field,
                Action::Call(Call::Issue { secret: request.secret.name.clone() }),
            );
        }
        return model.tls.secrets().map(|secret| secret.field).collect();
    }
    for certificate in for_cert_manager(model) {
        let secret = requests
            .iter()
            .map(|request| request.secret)
            .find(|secret| certificate.body["spec"]["secretName"] == secret.name);
        let Some(secret) = secret else { continue };
        // Two Certificates would take turns at one Secret.
        let live = observed
            .secrets
            .live
            .get(&secret.name)
            .map(|live| live.metadata.annotation("cert-manager.io/certificate-name"));
        if observed.has_cert_manager && live.is_none_or(|maker| maker == Some(certificate.name())) {
            plan.push_side_concern(secret.field, Action::Apply(certificate));
        } else if live.is_none() {
            let fix = format!(
                "Install it, or annotate the cluster with {ISSUER_ANNOTATION}={OWN_ISSUER} to use a CA of its own."
            );
            plan.findings.push(Finding::error(
                "CertManagerNotInstalled",
                secret.field,
                "cert-manager is not installed.",
                fix,
            ));
            break;
        }
    }
    Vec::new()
}

/// A Secret that somebody else made is theirs to renew.
fn is_due(cluster: Cluster, request: &Request, now: Timestamp) -> bool {
    let live = &cluster.observed.secrets.live;
    let Some(secret) = live.get(&request.secret.name) else { return true };
    let details = secret.text("tls.crt").and_then(|pem| pki::details(&pem).ok());
    let is_current = request
        .identity
        .as_ref()
        .is_none_or(|identity| details.is_some_and(|details| details.is_current(&identity.names, now)));
    let authority = live.get(&request.authority.secret).and_then(|authority| authority.text(AUTHORITY));
    secret.metadata.annotation(ISSUER_ANNOTATION) == Some(OWN_ISSUER)
        && !(is_current && secret.text(AUTHORITY) == authority)
}
