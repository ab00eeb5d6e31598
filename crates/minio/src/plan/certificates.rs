//! Keeps the automatic certificates current, and checks the user's own.

use ballast_control::pki::{self, Details};
use ballast_control::{
    Action,
    certificates::{self, AUTHORITY, ISSUER_ANNOTATION},
    kind,
};
use ballast_core_api::Finding;
use jiff::{SignedDuration, Timestamp};

use super::Wait;
use crate::call::Call;
use crate::model::{Certificate, ExternalSecret, Issuer, Model, Role};
use crate::objects::{self, CERTIFICATE, PRIVATE_KEY};
use crate::observe::Observed;
use crate::signing::{BEFORE_OWN_ISSUER, REQUEST, SIGNER};
use crate::{Plan, Subject};

const FIELD: &str = "spec.requestAutoCert";
/// A signer that works answers within a second.
const SIGNER_PATIENCE: SignedDuration = SignedDuration::from_secs(5);
const LAST_DAYS: SignedDuration = SignedDuration::from_hours(7 * 24);
const ALERT_DAYS: i64 = 30;

/// Waits only while there is no certificate at all. A renewal is a side concern.
pub(super) fn plan(subject: &Subject<'_>, observed: &Observed, plan: &mut Plan) -> Option<Wait> {
    let model = subject.model;
    let certificates = model.all_certificates(plan.applied.has_shared_service());
    report_own_issuer(model, plan);
    match observed.text(&model.authority_secret(), AUTHORITY) {
        None if !certificates.is_empty() => plan.call(Call::CreateAuthority),
        Some(authority) if certificates.iter().any(|certificate| certificate.issuer == Issuer::Ballast) => {
            plan.push_side_concern(FIELD, Action::Apply(objects::ca_bundle(model, &authority)));
        }
        _ => {}
    }
    let mut wait = None;
    for certificate in &certificates {
        let stored = observed.text(&certificate.secret, CERTIFICATE).and_then(|pem| pki::details(&pem).ok());
        if stored.as_ref().is_some_and(|stored| is_current(subject, observed, certificate, stored)) {
            continue;
        }
        let (actions, trouble) = match certificate.issuer {
            Issuer::Ballast => {
                (vec![Action::Call(Call::IssueCertificate { secret: certificate.secret.clone() })], None)
            }
            Issuer::Cluster => ask_cluster(subject, observed, certificate),
        };
        let is_urgent =
            stored.as_ref().is_none_or(|stored| subject.now.duration_until(stored.not_after) < LAST_DAYS);
        let gives_up = observed.signing_request.as_ref().is_some_and(|request| {
            is_older(request.metadata.creation_timestamp, subject.now, BEFORE_OWN_ISSUER)
        });
        plan.applied.own_issuer |= model.tls.falls_back && trouble.is_some() && is_urgent && gives_up;
        let fix = if model.tls.falls_back {
            "Mend the signer, or the tenant's own CA stands in.".into()
        } else {
            format!(
                "Mend the signer, or annotate the Tenant with {ISSUER_ANNOTATION}=ballast to use a CA of its own."
            )
        };
        let arrives =
            matches!(actions.first(), Some(Action::Apply(_) | Action::Call(Call::IssueCertificate { .. })));
        if stored.is_some() {
            plan.findings
                .extend(trouble.map(|cause| Finding::warning("CertificateNotSigned", FIELD, cause, fix)));
            for action in actions {
                plan.push_side_concern(FIELD, action);
            }
            if arrives {
                certificates::refresh(
                    plan,
                    &observed.pods,
                    &serde_json::json!(stored.map(|stored| stored.serial)),
                );
            }
        } else {
            plan.findings
                .extend(trouble.map(|cause| Finding::error("CertificateNotSigned", FIELD, cause, fix)));
            for action in actions {
                plan.push(action);
            }
            if arrives {
                end_back_off(subject, observed, plan);
            }
            plan.recheck_in(SIGNER_PATIENCE.unsigned_abs() / 4);
            let message = format!("Secret {} has no certificate yet.", certificate.secret);
            wait = Some(Wait {
                state: "Waiting for MinIO TLS Certificate",
                reason: "WaitingForCertificate",
                message,
            });
        }
    }
    wait
}

fn is_current(
    subject: &Subject<'_>,
    observed: &Observed,
    certificate: &Certificate,
    stored: &Details,
) -> bool {
    let signer = observed
        .secrets
        .get(&certificate.secret)
        .and_then(|secret| secret.metadata.annotation(ISSUER_ANNOTATION));
    // Confining the operator is no reason to drop a certificate that clients trust.
    let right_signer =
        signer.is_none_or(|name| name == certificate.issuer.name()) || subject.model.settings.confined();
    right_signer && stored.is_current(&certificate.identity.names, subject.now)
}

/// It stays, since clients have been given that CA by then.
fn report_own_issuer(model: &Model, plan: &mut Plan) {
    plan.applied.own_issuer &= model.tls.falls_back;
    if plan.applied.own_issuer {
        let cause = format!(
            "The cluster's signer did not sign, so the tenant's own CA has. Clients must trust ConfigMap {}.",
            model.ca_bundle()
        );
        let fix = format!(
            "Annotate the Tenant with {ISSUER_ANNOTATION}=ballast to keep that, or with =cluster to ask again."
        );
        plan.findings.push(Finding::warning("CertificateNotSigned", FIELD, cause, fix));
    }
}

/// The next steps of a request, and what is wrong with it.
fn ask_cluster(
    subject: &Subject<'_>,
    observed: &Observed,
    certificate: &Certificate,
) -> (Vec<Action<Call>>, Option<String>) {
    let ask = Action::Call(Call::RequestCertificate { secret: certificate.secret.clone() });
    let (Some(request), Some(key)) =
        (&observed.signing_request, observed.text(&certificate.secret, PRIVATE_KEY))
    else {
        return (vec![ask], None);
    };
    let name = &request.metadata.name;
    let delete = Action::Delete(request.metadata.reference(REQUEST));
    if let Some(reason) = request.refusal() {
        return (
            Vec::new(),
            Some(format!("CertificateSigningRequest {name} was refused: {}.", reason.trim_end_matches('.'))),
        );
    }
    match request.certificate() {
        Some(signed) if is_for(&signed, &key) => {
            let store = objects::certificate_secret(subject.model, certificate, &key, Some(&signed));
            (vec![Action::Apply(store), delete], None)
        }
        None if request.is_approved() => {
            let overdue = is_older(request.metadata.creation_timestamp, subject.now, SIGNER_PATIENCE);
            (
                Vec::new(),
                overdue.then(|| {
                    format!("The signer {SIGNER} does not answer CertificateSigningRequest {name}.")
                }),
            )
        }
        // Left by a crash before its approval, or not ours.
        _ => (vec![delete, ask], None),
    }
}

fn is_for(certificate: &str, key: &str) -> bool {
    pki::details(certificate)
        .is_ok_and(|details| pki::public_key(key).is_ok_and(|key| key == details.public_key))
}

/// After a long wait the kubelet tries to mount a Secret only every two minutes. A new pod tries at once.
fn end_back_off(subject: &Subject<'_>, observed: &Observed, plan: &mut Plan) {
    let unmounted = observed
        .pods
        .iter()
        .filter(|pod| pod.status.phase == "Pending" && pod.ip().is_none() && !pod.metadata.deleting());
    for pod in unmounted.filter(|pod| is_older(pod.metadata.creation_timestamp, subject.now, SIGNER_PATIENCE))
    {
        plan.push(Action::Delete(pod.metadata.reference(kind::POD)));
    }
}

fn is_older(created: Option<Timestamp>, now: Timestamp, age: SignedDuration) -> bool {
    created.is_some_and(|created| now.duration_since(created) > age)
}

/// An error here keeps pods from being made or restarted into a state in which they could not start.
pub(super) fn check_external(model: &Model, observed: &Observed, now: Timestamp) -> Vec<Finding> {
    let (mut findings, mut serving) = (Vec::new(), Vec::new());
    for secret in &model.tls.external {
        match external_details(observed, secret) {
            Ok(details) => {
                findings.extend(expiry(model, secret, &details, now));
                serving.extend((secret.role == Role::Server).then_some(details));
            }
            Err(finding) => findings.push(finding),
        }
    }
    let is_covered = |pod: &String| serving.iter().any(|details| details.covers(&model.pod_host(pod)));
    if model.tls.issuer.is_none()
        && model.is_distributed()
        && !serving.is_empty()
        && let Some(pod) = model.pod_names().find(|pod| !is_covered(pod))
    {
        let cause = format!(
            "No certificate covers {}, so the servers would not trust each other.",
            model.pod_host(&pod)
        );
        let fix = format!("Add {} to one, or set requestAutoCert to true.", model.pod_host("*"));
        findings.push(Finding::error("CertificateLacksName", "spec.externalCertSecret", cause, fix));
    }
    findings
}

pub(super) fn external_details(observed: &Observed, external: &ExternalSecret) -> Result<Details, Finding> {
    let ExternalSecret { field, name, certificate_key, .. } = external;
    let Some(secret) = observed.secrets.get(name) else {
        return Err(Finding::error(
            "SecretMissing",
            field,
            format!("Secret {name} does not exist."),
            "Create it.",
        ));
    };
    if let Some(key) = [*certificate_key].into_iter().chain(external.private_key).find(|key| !secret.has(key))
    {
        let fix =
            "Add it, or correct `type`: kubernetes.io/tls and cert-manager.io/v1 mean tls.crt and tls.key.";
        return Err(Finding::error("KeyMissing", field, format!("Secret {name} has no key {key}."), fix));
    }
    let [certificate, key] = [Some(*certificate_key), external.private_key]
        .map(|key| key.and_then(|key| secret.text(key)).unwrap_or_default());
    let pair = pki::Pair { certificate, key };
    if pair.is_mismatched() {
        return Err(Finding::error(
            "InvalidCertificate",
            field,
            format!("The key in Secret {name} is another certificate's."),
            "Replace both together.",
        ));
    }
    pki::details(&pair.certificate).map_err(|error| {
        let cause = format!("Key {certificate_key} of Secret {name} cannot be used: {error}.");
        Finding::error("InvalidCertificate", field, cause, "Put a PEM certificate there.")
    })
}

fn expiry(model: &Model, secret: &ExternalSecret, details: &Details, now: Timestamp) -> Option<Finding> {
    let left = details.not_after.duration_since(now);
    let days = left.as_hours() / 24;
    let threshold = model.spec.cert_expiry_alert_threshold.map_or(ALERT_DAYS, i64::from);
    let (code, verb) = match days {
        _ if left.is_negative() => ("CertificateExpired", "expired"),
        _ if days >= threshold => return None,
        ..10 => ("CertificateExpiryImminent", "expires"),
        _ => ("CertificateExpiring", "expires"),
    };
    let cause = format!("The certificate in Secret {} {verb} at {}.", secret.name, details.not_after);
    let stops_clients = left.is_negative() && secret.role == Role::Server;
    let finding = if stops_clients { Finding::error } else { Finding::warning };
    Some(finding(code, &secret.field, cause, "Renew it."))
}
