//! Obtaining certificates: from the cluster's signer, or from the tenant's own CA.

use anyhow::Result;
use ballast_control::live::Meta;
use ballast_control::pki::{self, Identity};
use ballast_control::secret::Secret;
use ballast_control::{Halt, Kind, Object, ObjectRef, Rule, Writer, digest, kind};
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::{Certificate, Model, TENANT_LABEL};
use crate::objects::{self, CERTIFICATE, PRIVATE_KEY};

const GROUP: &str = "certificates.k8s.io/v1";
pub const REQUEST: Kind =
    Kind::new(GROUP, "CertificateSigningRequest", "certificatesigningrequests").cluster_scoped();
/// The one built-in signer of serving certificates. Its CA is in every pod.
pub const SIGNER: &str = "kubernetes.io/kubelet-serving";
/// How long the signer may be silent before a CA of Ballast's stands in. It outlasts a change of leader.
pub const BEFORE_OWN_ISSUER: SignedDuration = SignedDuration::from_secs(45);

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

/// Signs with the tenant's own CA.
pub async fn issue(model: &Model, certificate: &Certificate, writer: &Writer) -> Result<()> {
    let key = read(model, &certificate.secret, writer).await?.and_then(|secret| secret.text(PRIVATE_KEY));
    let pair = model.authority().issue(&certificate.identity, key, certificate.usage, writer).await?;
    writer.apply(&objects::certificate_secret(model, certificate, &pair.key, Some(&pair.certificate))).await
}

/// Asks the cluster's signer, and approves the request. The planner collects the answer.
pub async fn request(model: &Model, certificate: &Certificate, writer: &Writer) -> Result<()> {
    if !read(model, &certificate.secret, writer).await?.is_some_and(|secret| secret.has(PRIVATE_KEY)) {
        writer.apply(&objects::certificate_secret(model, certificate, &pki::new_key()?, None)).await?;
    }
    let secret = read(model, &certificate.secret, writer).await?.ok_or(Halt::Stale)?;
    let key = secret.text(PRIVATE_KEY).ok_or(Halt::Stale)?;
    submit(&request_name(&secret), &certificate.identity, &key, &model.name, writer).await.map(drop)
}

/// Creates a request and approves it. `tenant` may be empty.
pub async fn submit(
    name: &str,
    identity: &Identity,
    key: &str,
    tenant: &str,
    writer: &Writer,
) -> Result<ObjectRef> {
    let spec = json!({
        "request": BASE64_STANDARD.encode(pki::signing_request(identity, key)?),
        "signerName": SIGNER,
        "usages": ["digital signature", "server auth"],
    });
    let body = json!({"metadata": {"labels": {TENANT_LABEL: tenant}}, "spec": spec});
    writer.create(&Object::new(REQUEST, "", name, body).kept()).await?;

    // Never approve what somebody else has put under that name.
    let live = writer.reader().get::<Request>(REQUEST, "", name).await?;
    let ours = live
        .filter(|live| live.spec["request"] == spec["request"])
        .ok_or(Halt::Stale)?
        .metadata
        .reference(REQUEST);
    let approval = json!({"type": "Approved", "status": "True", "reason": "Ballast", "message": "For Services and pods that Ballast runs."});
    writer.patch(&ours, Some("approval"), json!({"status": {"conditions": [approval]}})).await.map(|()| ours)
}

async fn read(model: &Model, name: &str, writer: &Writer) -> Result<Option<Secret>> {
    writer.reader().get(kind::SECRET, &model.namespace, name).await
}
