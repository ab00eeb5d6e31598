//! The Secrets of the automatic certificates, and the directory in which a server finds all of its own.

use ballast_control::{Object, kind, secret};
use serde_json::{Value, json};

use crate::model::{Certificate, ExternalSecret, Issuer, Model, Role, TENANT_LABEL};

pub const CERTIFICATE: &str = "public.crt";
pub const PRIVATE_KEY: &str = "private.key";
pub const AUTHORITY: &str = "ca.crt";
pub const AUTHORITY_KEY: &str = "ca.key";

/// It outlives the tenant, since its key is also the host key that SFTP clients have pinned.
/// Until the cluster has signed, it holds the key alone.
pub fn certificate_secret(
    model: &Model,
    certificate: &Certificate,
    key: &str,
    signed: Option<&str>,
) -> Object {
    let entries: Vec<_> =
        signed.map(|pem| (CERTIFICATE, pem)).into_iter().chain([(PRIVATE_KEY, key)]).collect();
    let mut secret = secret::object(&model.namespace, &certificate.secret, &entries);
    secret.body["metadata"]["labels"] = json!({TENANT_LABEL: model.name});
    secret.body["metadata"]["annotations"] = json!({Issuer::ANNOTATION: certificate.issuer.name()});
    secret.kept()
}

/// Ballast's CA for this tenant, where clients may read it.
pub fn ca_bundle(model: &Model, authority: &str) -> Object {
    let body = json!({"metadata": {"labels": {TENANT_LABEL: model.name}}, "data": {AUTHORITY: authority}});
    Object::new(kind::CONFIG_MAP, &model.namespace, &format!("{}-ca-bundle", model.name), body)
}

/// A server rereads its pairs while it runs, but `CAs/` only when it starts. So that holds both issuers from the
/// start, and a renewed certificate is trusted whoever signs it.
pub(super) fn volume(model: &Model) -> Value {
    let cluster_ca =
        json!({"name": "kube-root-ca.crt", "items": [{"key": AUTHORITY, "path": "CAs/cluster.crt"}]});
    let mut sources = vec![json!({"configMap": cluster_ca})];
    if model.tls.issuer.is_some() {
        sources.push(files(&model.authority_secret(), &[(AUTHORITY, "CAs/ballast.crt")]));
    }
    let automatic = model.certificates(true).into_iter().map(|certificate| ExternalSecret {
        field: String::new(),
        name: certificate.secret,
        role: Role::Server,
        certificate_key: CERTIFICATE,
        private_key: Some(PRIVATE_KEY),
        has_issuer: false,
    });
    for (index, secret) in model.tls.with_role(Role::Server).cloned().chain(automatic).enumerate() {
        let (directory, trusted) = if index == 0 {
            (String::new(), CERTIFICATE.into())
        } else {
            (format!("hostname-{index}/"), format!("hostname-{index}.crt"))
        };
        sources.extend(pair(
            &secret,
            &format!("{directory}{CERTIFICATE}"),
            &format!("{directory}{PRIVATE_KEY}"),
            Some(&trusted),
        ));
    }
    for (index, secret) in model.tls.with_role(Role::Authority).enumerate() {
        sources.push(files(&secret.name, &[(secret.certificate_key, &format!("CAs/ca-{index}.crt"))]));
    }
    for (index, secret) in model.tls.with_role(Role::Client).enumerate() {
        let trusted = secret.has_issuer.then(|| format!("client-ca-{index}.crt"));
        sources.extend(pair(
            secret,
            &format!("client-{index}/client.crt"),
            &format!("client-{index}/client.key"),
            trusted.as_deref(),
        ));
    }
    for secret in model.tls.with_role(Role::KesClient) {
        sources.extend(pair(secret, "client.crt", "client.key", secret.has_issuer.then_some("kes.crt")));
    }
    json!({"name": model.certificates_volume(), "projected": {"sources": sources}})
}

/// `trusted` is the name in `CAs/` for the pair's issuer, or else for the certificate itself.
fn pair(secret: &ExternalSecret, certificate: &str, key: &str, trusted: Option<&str>) -> Vec<Value> {
    let mut sources = vec![files(
        &secret.name,
        &[(secret.certificate_key, certificate), (secret.private_key.unwrap_or(PRIVATE_KEY), key)],
    )];
    if let Some(name) = trusted {
        let key = if secret.has_issuer { AUTHORITY } else { secret.certificate_key };
        let mut issuer = files(&secret.name, &[(key, &format!("CAs/{name}"))]);
        // cert-manager leaves `ca.crt` out when the issuer is a public one.
        issuer["secret"]["optional"] = json!(secret.has_issuer.then_some(true));
        sources.push(issuer);
    }
    sources
}

fn files(secret: &str, items: &[(&str, &str)]) -> Value {
    let items: Vec<_> = items.iter().map(|(key, path)| json!({"key": key, "path": path})).collect();
    json!({"secret": {"name": secret, "items": items}})
}
