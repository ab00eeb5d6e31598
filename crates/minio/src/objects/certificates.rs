//! The Secrets of the automatic certificates, and the directory in which a server finds all of its own.

use ballast_control::{
    Object,
    certificates::{AUTHORITY, ISSUER_ANNOTATION, Realm},
    kind, secret,
};
use serde_json::{Value, json};

use crate::model::{Certificate, ExternalSecret, KES_AUTHORITY_FILE, Model, Role, TENANT_LABEL};

pub const CERTIFICATE: &str = "public.crt";
pub const PRIVATE_KEY: &str = "private.key";
pub const REALM: &str = "servers";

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
    secret.body["metadata"]["annotations"] = json!({ISSUER_ANNOTATION: certificate.issuer.name()});
    secret.kept()
}

/// Ballast's CA for this tenant, where clients may read it.
pub fn ca_bundle(model: &Model, authority: &str) -> Object {
    let body = json!({"metadata": {"labels": {TENANT_LABEL: model.name}}, "data": {AUTHORITY: authority}});
    Object::new(kind::CONFIG_MAP, &model.namespace, &model.ca_bundle(), body)
}

/// What servers mount in the place of the user's own Secrets.
pub fn certificates_copy(model: &Model, realm: &Realm) -> Object {
    let entries = realm.entries(REALM);
    secret::object(
        &model.namespace,
        &model.certificates_copy(),
        &entries.iter().map(|(key, value)| (key.as_str(), value)).collect::<Vec<_>>(),
    )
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
    if model.tls.is_copied() {
        sources
            .push(files(&model.certificates_copy(), &[(&Realm::authorities_key(REALM), "CAs/in-force.crt")]));
    }
    let automatic =
        model.certificates(true).into_iter().map(|certificate| ExternalSecret::automatic(certificate.secret));
    for (index, secret) in model.tls.with_role(Role::Server).cloned().chain(automatic).enumerate() {
        let (directory, trusted) = if index == 0 {
            (String::new(), CERTIFICATE.into())
        } else {
            (format!("hostname-{index}/"), format!("hostname-{index}.crt"))
        };
        let paths = [CERTIFICATE, PRIVATE_KEY].map(|file| format!("{directory}{file}"));
        let mut mounts = pair(&secret, &paths[0], &paths[1], Some(&format!("CAs/{trusted}")));
        if !secret.field.is_empty() {
            let keys = Realm::pair_keys(REALM, &secret.name);
            mounts[0] = files(&model.certificates_copy(), &[(&keys[0], &paths[0]), (&keys[1], &paths[1])]);
        }
        sources.extend(mounts);
    }
    for (index, secret) in model.tls.with_role(Role::Authority).enumerate() {
        sources.push(files(&secret.name, &[(secret.certificate_key, &format!("CAs/ca-{index}.crt"))]));
    }
    for (index, secret) in model.tls.with_role(Role::Client).enumerate() {
        let trusted = secret.has_issuer.then(|| format!("CAs/client-ca-{index}.crt"));
        sources.extend(pair(
            secret,
            &format!("client-{index}/client.crt"),
            &format!("client-{index}/client.key"),
            trusted.as_deref(),
        ));
    }
    if let Some(secret) = model.kes_client_pair() {
        let trusted = (secret.has_issuer && model.kes.is_none()).then_some(KES_AUTHORITY_FILE);
        sources.extend(pair(&secret, "client.crt", "client.key", trusted));
    }
    match model.kes.as_ref().map(|kes| &kes.serving) {
        Some(Some(secret)) => sources.extend(pair(secret, "", "", Some(KES_AUTHORITY_FILE)).pop()),
        Some(None) => sources.push(files(&model.authority_secret(), &[(AUTHORITY, KES_AUTHORITY_FILE)])),
        None => {}
    }
    json!({"name": model.certificates_volume(), "projected": {"sources": sources}})
}

/// `trusted` is the path for the pair's issuer, or else for the certificate itself.
pub(super) fn pair(
    secret: &ExternalSecret,
    certificate: &str,
    key: &str,
    trusted: Option<&str>,
) -> Vec<Value> {
    let mut sources = vec![files(
        &secret.name,
        &[(secret.certificate_key, certificate), (secret.private_key.unwrap_or(PRIVATE_KEY), key)],
    )];
    if let Some(name) = trusted {
        let key = if secret.has_issuer { AUTHORITY } else { secret.certificate_key };
        let mut issuer = files(&secret.name, &[(key, name)]);
        // cert-manager leaves `ca.crt` out when the issuer is a public one.
        issuer["secret"]["optional"] = json!(secret.has_issuer.then_some(true));
        sources.push(issuer);
    }
    sources
}

pub(super) fn files(secret: &str, items: &[(&str, &str)]) -> Value {
    let items: Vec<_> = items.iter().map(|(key, path)| json!({"key": key, "path": path})).collect();
    json!({"secret": {"name": secret, "items": items}})
}
