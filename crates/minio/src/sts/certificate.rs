//! The certificate of STS, which all replicas share through a Secret. One that the user put there is left alone.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use ballast_control::{
    Settings, Writer,
    certificates::{AUTHORITY, Authority, ISSUER_ANNOTATION},
    digest, kind,
    pki::{self, Identity, Pair, Usage},
    secret::{self, Secret},
};
use jiff::Timestamp;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::json;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::SERVICE;
use crate::{
    model::Issuer,
    objects::{CERTIFICATE, PRIVATE_KEY},
    signing::{self, REQUEST, Request},
};

const SECRET: &str = "sts-tls";
const CHECK_EVERY: Duration = Duration::from_mins(1);
const AFTER_FAILURE: Duration = Duration::from_secs(5);

pub(super) fn keep_current(client: kube::Client, settings: Settings) -> watch::Receiver<Option<TlsAcceptor>> {
    let (sender, receiver) = watch::channel(None);
    tokio::spawn(async move {
        loop {
            match obtain(&client, &settings).await.and_then(|pair| acceptor(&pair)) {
                Ok(acceptor) => {
                    sender.send_replace(Some(acceptor));
                    sleep(CHECK_EVERY).await;
                }
                Err(error) => {
                    tracing::warn!(error = format!("{error:#}"), "STS has no current certificate");
                    sleep(AFTER_FAILURE).await;
                }
            }
        }
    });
    receiver
}

async fn obtain(client: &kube::Client, settings: &Settings) -> Result<Pair> {
    let (namespace, writer) = (client.default_namespace(), Writer::uncached(client.clone()));
    let host = format!("{SERVICE}.{namespace}.svc");
    let names = vec![format!("{host}.{}", settings.cluster_domain), format!("{SERVICE}.{namespace}"), host];
    let stored: Option<Secret> = writer.reader().get(kind::SECRET, namespace, SECRET).await?;
    if let Some(secret) = &stored {
        let pair = |[certificate, key]: [&str; 2]| {
            Some(Pair { certificate: secret.text(certificate)?, key: secret.text(key)? })
        };
        let pair = pair([CERTIFICATE, PRIVATE_KEY])
            .or_else(|| pair(["tls.crt", "tls.key"]))
            .with_context(|| format!("Secret {SECRET} has no certificate"))?;
        if !secret.metadata.made_by_ballast()
            || pki::details(&pair.certificate)?.is_current(&names, Timestamp::now())
        {
            return Ok(pair);
        }
    }
    let identity = Identity {
        common_name: format!("system:node:{SERVICE}"),
        organization: Some("system:nodes".into()),
        names,
    };
    // Clients that have been given its own CA trust no other.
    let has_own = stored.is_some_and(|secret| secret.has(AUTHORITY));
    let signed = if has_own { None } else { from_cluster(&identity, namespace, &writer).await? };
    let (pair, authority) = if let Some(pair) = signed {
        (pair, None)
    } else {
        let authority = Authority { namespace, secret: "sts-ballast-ca".into(), labels: json!({}) };
        authority.create(&writer).await?;
        let identity = Identity { common_name: SERVICE.into(), organization: None, ..identity };
        (
            authority.issue(&identity, None, Usage::Server, &writer).await?,
            Some(authority.read(&writer).await?.certificate),
        )
    };
    let issuer = if authority.is_some() { Issuer::Ballast } else { Issuer::Cluster };
    let entries: Vec<_> = [(CERTIFICATE, &pair.certificate), (PRIVATE_KEY, &pair.key)]
        .into_iter()
        .chain(authority.iter().map(|pem| (AUTHORITY, pem)))
        .collect();
    let mut secret = secret::object(namespace, SECRET, &entries);
    secret.body["metadata"]["annotations"] = json!({ISSUER_ANNOTATION: issuer.name()});
    writer.apply(&secret.kept()).await.map(|()| pair)
}

/// `None` if the signer refuses, or does not answer.
async fn from_cluster(identity: &Identity, namespace: &str, writer: &Writer) -> Result<Option<Pair>> {
    let key = pki::new_key()?;
    let name = format!("{SECRET}-{namespace}-csr-{}", digest(&json!(pki::public_key(&key)?)));
    let request = signing::submit(&name, identity, &key, "", writer).await?;
    let answer = async {
        loop {
            let request: Request =
                writer.reader().get(REQUEST, "", &name).await?.context("the request was deleted")?;
            if request.certificate().is_some() || request.refusal().is_some() {
                return anyhow::Ok(request.certificate());
            }
            sleep(Duration::from_millis(500)).await;
        }
    };
    let certificate = timeout(signing::BEFORE_OWN_ISSUER.unsigned_abs(), answer).await.unwrap_or(Ok(None))?;
    writer.delete(&request).await?;
    Ok(certificate.map(|certificate| Pair { certificate, key }))
}

fn acceptor(pair: &Pair) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_slice_iter(pair.certificate.as_bytes()).collect::<Result<_, _>>()?;
    let config =
        rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(pair.key.as_bytes())?)?;
    Ok(Arc::new(config).into())
}
