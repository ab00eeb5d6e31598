//! A cluster's certificates: issuing them from a CA of its own, and changing them while it runs.

mod realm;

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

pub use self::realm::Realm;
use crate::{
    Action, Halt, Plan, Writer, digest, kind,
    live::Pod,
    pki::{self, Identity, Pair, Usage, YEAR},
    secret::{self, Secret},
};

/// On a resource it asks for an issuer; on a Secret it says who signed.
pub const ISSUER_ANNOTATION: &str = "ballast.dev/issuer";
pub const OWN_ISSUER: &str = "ballast";
/// On a pod template, a count of the changes to what servers trust. They read that only when they start.
pub const TRUST_ANNOTATION: &str = "ballast.dev/trust";
pub const AUTHORITY: &str = "ca.crt";
const AUTHORITY_KEY: &str = "ca.key";
/// Servers load CAs only when they start, so this one outlasts them.
const AUTHORITY_LIFETIME: Duration = YEAR.saturating_mul(20);

/// A cluster's own CA, in a Secret that outlives it.
pub struct Authority<'a> {
    pub namespace: &'a str,
    pub secret: String,
    pub labels: Value,
}

impl Authority<'_> {
    /// Does nothing if it exists.
    pub async fn create(&self, writer: &Writer) -> Result<()> {
        let name =
            format!("Ballast CA {}", digest(&json!([self.namespace, self.secret, secret::password()])));
        let Pair { certificate, key } = pki::new_authority(&name, AUTHORITY_LIFETIME)?;
        let mut secret =
            secret::object(self.namespace, &self.secret, &[(AUTHORITY, certificate), (AUTHORITY_KEY, key)]);
        secret.body["metadata"]["labels"] = self.labels.clone();
        writer.create(&secret.kept()).await
    }

    pub async fn read(&self, writer: &Writer) -> Result<Pair> {
        let stored: Secret =
            writer.reader().get(kind::SECRET, self.namespace, &self.secret).await?.ok_or(Halt::Stale)?;
        let part = |key| stored.text(key).with_context(|| format!("Secret {} has no key {key}", self.secret));
        let pair = Pair { certificate: part(AUTHORITY)?, key: part(AUTHORITY_KEY)? };
        anyhow::ensure!(
            !pair.is_mismatched(),
            "the key in Secret {} is not that of its first certificate",
            self.secret
        );
        Ok(pair)
    }

    /// A certificate for a year. A key that is given stays, since clients may have pinned it.
    pub async fn issue(
        &self,
        identity: &Identity,
        key: Option<String>,
        usage: Usage,
        writer: &Writer,
    ) -> Result<Pair> {
        let key = key.map_or_else(pki::new_key, Ok)?;
        Ok(Pair { certificate: pki::certify(&self.read(writer).await?, identity, &key, usage, YEAR)?, key })
    }
}

/// Has the kubelet bring changed Secrets into the pods now, and not within the next minutes. Any change to a pod
/// does that. `content` stands for what changed.
pub fn refresh<'a, A, C>(plan: &mut Plan<A, C>, pods: impl IntoIterator<Item = &'a Pod>, content: &Value) {
    let (key, value) = ("ballast.dev/certificates", digest(content));
    let patch = json!({"metadata": {"annotations": {key: value}}});
    let is_due = |pod: &&Pod| {
        pod.ip().is_some() && !pod.metadata.deleting() && pod.metadata.annotation(key) != Some(&value)
    };
    for pod in pods.into_iter().filter(is_due) {
        plan.push_side_concern("spec", Action::Patch(pod.metadata.reference(kind::POD), patch.clone()));
    }
}
