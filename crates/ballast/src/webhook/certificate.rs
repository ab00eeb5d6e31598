//! The webhook's own CA and certificate, which all replicas share through a Secret.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use ballast_control::{
    Reader, kind,
    pki::{self, Identity, Usage},
    secret::{self, Secret},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{
    Api, Client,
    api::{DynamicObject, Patch, PatchParams, PostParams},
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;

use super::SERVICE;
use crate::install::webhook::{CONFIGURATION, HOOK, configuration_name};

/// Only the API server ever sees it, so it is made to outlast the installation.
const LIFETIME: Duration = pki::YEAR.saturating_mul(50);
/// A tool that applies the chart again may take the CA out of the configuration.
const CHECK_EVERY: Duration = Duration::from_mins(1);

pub(super) async fn register(client: Client) -> Result<TlsAcceptor> {
    let secret = obtain(&client).await?;
    let part = |key| secret.bytes(key).with_context(|| format!("Secret {SERVICE} has no {key}; delete it"));
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(
            vec![CertificateDer::from_pem_slice(&part("tls.crt")?)?],
            PrivateKeyDer::from_pem_slice(&part("tls.key")?)?,
        )?;
    let authority = BASE64_STANDARD.encode(part("ca.crt")?);
    publish(&client, &authority).await;
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            publish(&client, &authority).await;
        }
    });
    Ok(Arc::new(config).into())
}

/// Of replicas that start together, the first to create it wins.
async fn obtain(client: &Client) -> Result<Secret> {
    let (namespace, reader) = (client.default_namespace(), Reader::uncached(client.clone()));
    if let Some(secret) = reader.get(kind::SECRET, namespace, SERVICE).await? {
        return Ok(secret);
    }
    let authority = pki::new_authority("Ballast's webhook", LIFETIME)?;
    let identity = Identity {
        common_name: SERVICE.into(),
        organization: None,
        names: vec![format!("{SERVICE}.{namespace}.svc")],
    };
    let pair = pki::issue(&authority, &identity, Usage::Server, LIFETIME)?;
    let entries =
        [("ca.crt", &*authority.certificate), ("tls.crt", &pair.certificate), ("tls.key", &pair.key)];
    let object: DynamicObject = serde_json::from_value(secret::object(namespace, SERVICE, &entries).body)?;
    let created = kind::SECRET.api(client.clone(), namespace).create(&PostParams::default(), &object).await;
    reader
        .get(kind::SECRET, namespace, SERVICE)
        .await?
        .with_context(|| format!("cannot create Secret {SERVICE}: {:?}", created.err()))
}

async fn publish(client: &Client, authority: &str) {
    let (api, name): (Api<DynamicObject>, _) =
        (CONFIGURATION.api(client.clone(), ""), configuration_name(client.default_namespace()));
    let attempt = async {
        if api.get(&name).await?.data["webhooks"][0]["clientConfig"]["caBundle"] != authority {
            let patch: Value = json!({"webhooks": [{"name": HOOK, "clientConfig": {"caBundle": authority}}]});
            api.patch(&name, &PatchParams::default(), &Patch::Strategic(patch)).await?;
        }
        anyhow::Ok(())
    };
    if let Err(error) = attempt.await {
        tracing::warn!(%error, "cannot give the API server the webhook's CA");
    }
}
