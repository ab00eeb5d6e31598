//! Has Prometheus scrape the tenant, from objects in the tenant's own namespace. None of it holds the tenant up.

use aws_lc_rs::hmac;
use ballast_control::{
    Action, Object,
    certificates::{AUTHORITY, Realm},
    kind, pki, secret,
};
use ballast_core_api::Finding;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Map, Value, json};

use crate::{
    Plan, Subject,
    client::Credentials,
    model::{Issuer, Model, Role, TENANT_LABEL},
    objects::{self, REALM},
    observe::{Observed, PROBE},
};

const FIELD: &str = "spec.prometheusOperator";
const TOKEN_KEY: &str = "token";
/// The token changes with root's password, and needs no other end.
const YEAR_2100: u64 = 4_102_444_800;

pub(super) fn plan(subject: &Subject<'_>, observed: &Observed, plan: &mut Plan) {
    let (model, monitoring) = (subject.model, &observed.monitoring);
    annotate_pods(subject, observed, plan);
    plan.applied.has_probes =
        !monitoring.probes.is_empty() || (model.is_scraped() && monitoring.is_installed);
    let mut warn =
        |cause: &str, fix: &str| plan.findings.push(Finding::warning("NotScraped", FIELD, cause, fix));
    if model.is_scraped() && !monitoring.is_installed {
        warn("The Prometheus Operator is not installed.", "Install it, or remove this field.");
    } else if model.is_scraped() {
        if monitoring.selector.is_none() {
            warn(
                "No Prometheus is seen to select Probes in this namespace.",
                "Set its probeSelector and probeNamespaceSelector.",
            );
        }
        let Some(root) = observed.pods.first().and_then(|pod| observed.root_of(pod)) else { return };
        let token = secret::object(&model.namespace, &token_secret(model), &[(TOKEN_KEY, token(&root))]);
        let probes =
            model.metrics_paths.iter().enumerate().map(|(index, path)| probe(model, observed, index, path));
        for object in [token].into_iter().chain(probes) {
            plan.push_side_concern(FIELD, Action::Apply(object));
        }
    }
    plan.prune(&monitoring.probes);
}

/// The Tenant's own `prometheus.io` annotations. They go on the pods, since a new template would restart those.
fn annotate_pods(subject: &Subject<'_>, observed: &Observed, plan: &mut Plan) {
    let wanted = subject
        .resource
        .metadata
        .annotations
        .iter()
        .flatten()
        .filter(|(key, _)| key.starts_with("prometheus.io/"));
    for pod in observed.pods.iter().filter(|pod| !pod.metadata.deleting()) {
        let set = observed
            .sets
            .iter()
            .find(|set| pod.metadata.controller().is_some_and(|owner| owner.uid == set.metadata.uid));
        let is_pools = |key: &str| {
            set.is_some_and(|set| set.spec["template"]["metadata"]["annotations"][key].is_string())
        };
        let missing = wanted
            .clone()
            .filter(|(key, value)| !is_pools(key) && pod.metadata.annotation(key) != Some(value));
        let missing: Map<_, _> = missing.map(|(key, value)| (key.clone(), json!(value))).collect();
        if !missing.is_empty() {
            plan.push_side_concern(
                "metadata.annotations",
                Action::Patch(
                    pod.metadata.reference(kind::POD),
                    json!({"metadata": {"annotations": missing}}),
                ),
            );
        }
    }
}

fn token_secret(model: &Model) -> String {
    format!("{}-prometheus", model.name)
}

fn token(root: &Credentials) -> String {
    let parts = [
        json!({"alg": "HS512", "typ": "JWT"}),
        json!({"iss": "prometheus", "sub": root.access_key, "exp": YEAR_2100}),
    ];
    let content = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA512, root.secret_key.as_bytes()), content.as_bytes());
    format!("{content}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
}

/// One server answers for all, so the Service is scraped and not each pod.
fn probe(model: &Model, observed: &Observed, index: usize, path: &str) -> Object {
    let host = format!("{}.{}.svc:{}", model.own_service(), model.namespace, objects::s3_port(model));
    let mut labels = observed.monitoring.selector.clone().unwrap_or_default();
    labels.insert(TENANT_LABEL.into(), model.name.clone());
    let spec = json!({
        "jobName": model.scrape_job(index),
        "prober": {"url": host, "scheme": model.tls.scheme(), "path": path},
        "targets": {"staticConfig": {"static": [host]}},
        "authorization": {"type": "Bearer", "credentials": {"name": token_secret(model), "key": TOKEN_KEY}},
        "tlsConfig": tls(model, observed),
    });
    Object::new(
        PROBE,
        &model.namespace,
        &format!("{}-minio-{index}", model.name),
        json!({"metadata": {"labels": labels}, "spec": spec}),
    )
}

fn tls(model: &Model, observed: &Observed) -> Option<Value> {
    let bundle = match model.tls.issuer {
        Some(Issuer::Cluster) => "kube-root-ca.crt".into(),
        Some(Issuer::Ballast) => model.ca_bundle(),
        None => {
            let secret = model.tls.with_role(Role::Server).next()?;
            let details = pki::details(&observed.text(&secret.name, secret.certificate_key)?).ok()?;
            let key = Realm::authorities_key(REALM);
            let sources = [(secret.name.clone(), AUTHORITY), (model.certificates_copy(), &key)];
            let source = sources
                .into_iter()
                .find(|(name, key)| observed.text(name, key).is_some_and(|pem| !pem.is_empty()));
            let name = details.dns_names.first().map(|name| name.replace('*', "minio"));
            return Some(
                json!({"serverName": name, "ca": source.map(|(name, key)| json!({"secret": {"name": name, "key": key}}))}),
            );
        }
    };
    Some(json!({"ca": {"configMap": {"name": bundle, "key": AUTHORITY}}}))
}
