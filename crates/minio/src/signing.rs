//! Obtaining certificates: from the cluster's signer, or from the tenant's own CA.

use std::time::Duration;

use anyhow::{Context, Result};
use ballast_control::live::Meta;
use ballast_control::pki::{self, Pair, Usage, YEAR};
use ballast_control::secret::{self, Secret};
use ballast_control::{Halt, Kind, Object, Rule, Writer, digest, kind};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::{Certificate, Model, TENANT_LABEL};
use crate::objects::{self, AUTHORITY, AUTHORITY_KEY, CERTIFICATE, PRIVATE_KEY};

const GROUP: &str = "certificates.k8s.io/v1";
pub const REQUEST: Kind =
    Kind::new(GROUP, "CertificateSigningRequest", "certificatesigningrequests").cluster_scoped();
/// The one built-in signer of serving certificates. Its CA is in every pod.
pub const SIGNER: &str = "kubernetes.io/kubelet-serving";
/// Servers load CAs only when they start, so this one outlasts them.
const AUTHORITY_LIFETIME: Duration = YEAR.saturating_mul(20);

pub fn rules() -> Vec<Rule> {
    vec![
        Rule::new(REQUEST, &["patch"]).subresource("approval"),
        Rule::new(Kind::new(GROUP, "Signer", "signers").cluster_scoped(), &["approve"]).names(&[SIGNER]),
    ]
}

/// A live `CertificateSigningRequest`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Request {
    pub metadata: Meta,
    spec: Value,
    status: Value,
}

impl Request {
    pub fn certificate(&self) -> Option<String> {
        String::from_utf8(BASE64_STANDARD.decode(self.status["certificate"].as_str()?).ok()?).ok()
    }

    pub fn is_approved(&self) -> bool {
        self.condition("Approved").is_some()
    }

    pub fn refusal(&self) -> Option<&str> {
        let refusal = self.condition("Denied").or_else(|| self.condition("Failed"))?;
        Some(refusal["message"].as_str().unwrap_or("no reason given"))
    }

    fn condition(&self, kind: &str) -> Option<&Value> {
        self.status["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)
    }
}

/// The request for the next certificate of a Secret. Its name changes once that is stored.
pub fn request_name(secret: &Secret) -> String {
    let Meta { name, namespace, uid, .. } = &secret.metadata;
    format!("{name}-{namespace}-csr-{}", digest(&json!([uid, secret.text(CERTIFICATE)])))
}

pub async fn create_authority(model: &Model, writer: &Writer) -> Result<()> {
    let authority = pki::new_authority(
        &format!("Ballast CA {}", digest(&json!([model.namespace, model.name]))),
        AUTHORITY_LIFETIME,
    )?;
    let entries = [(AUTHORITY, authority.certificate.as_str()), (AUTHORITY_KEY, &authority.key)];
    let mut secret = secret::object(&model.namespace, &model.authority_secret(), &entries);
    secret.body["metadata"]["labels"] = json!({TENANT_LABEL: model.name});
    writer.create(&secret.kept()).await
}

/// Signs with the tenant's own CA.
pub async fn issue(model: &Model, certificate: &Certificate, writer: &Writer) -> Result<()> {
    let name = model.authority_secret();
    let stored = read(model, &name, writer).await?.ok_or(Halt::Stale)?;
    let part = |key| stored.text(key).with_context(|| format!("Secret {name} has no key {key}"));
    let authority = Pair { certificate: part(AUTHORITY)?, key: part(AUTHORITY_KEY)? };
    let key = read(model, &certificate.secret, writer).await?.and_then(|secret| secret.text(PRIVATE_KEY));
    let key = key.map_or_else(pki::new_key, Ok)?;
    let signed = pki::certify(&authority, &certificate.identity, &key, Usage::Server, YEAR)?;
    writer.apply(&objects::certificate_secret(model, certificate, &key, Some(&signed))).await
}

/// Asks the cluster's signer, and approves the request. The planner collects the answer.
pub async fn request(model: &Model, certificate: &Certificate, writer: &Writer) -> Result<()> {
    if !read(model, &certificate.secret, writer).await?.is_some_and(|secret| secret.has(PRIVATE_KEY)) {
        writer.apply(&objects::certificate_secret(model, certificate, &pki::new_key()?, None)).await?;
    }
    let secret = read(model, &certificate.secret, writer).await?.ok_or(Halt::Stale)?;
    let key = secret.text(PRIVATE_KEY).ok_or(Halt::Stale)?;
    let spec = json!({
        "request": BASE64_STANDARD.encode(pki::signing_request(&certificate.identity, &key)?),
        "signerName": SIGNER,
        "usages": ["digital signature", "server auth"],
    });
    let name = request_name(&secret);
    writer
        .create(&Object::new(
            REQUEST,
            "",
            &name,
            json!({"metadata": {"labels": {TENANT_LABEL: model.name}}, "spec": spec}),
        ))
        .await?;

    // Never approve what somebody else has put under that name.
    let live = writer.reader().get::<Request>(REQUEST, "", &name).await?;
    let ours = live.filter(|live| live.spec["request"] == spec["request"]).ok_or(Halt::Stale)?;
    let message = format!("For the Services and pods of Tenant {}/{}.", model.namespace, model.name);
    let approval =
        json!({"type": "Approved", "status": "True", "reason": "BallastTenant", "message": message});
    writer
        .patch(
            &ours.metadata.reference(REQUEST),
            Some("approval"),
            json!({"status": {"conditions": [approval]}}),
        )
        .await
}

async fn read(model: &Model, name: &str, writer: &Writer) -> Result<Option<Secret>> {
    writer.reader().get(kind::SECRET, &model.namespace, name).await
}
