//! Mutual TLS under a private authority, which lets only its one client through to an agent.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use axum::serve::Listener;
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ParsedCertificate, WebPkiClientVerifier},
};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::tls::TlsListener;

/// The DNS name in every agent's certificate. Agents are dialled by IP address.
pub const SERVER_NAME: &str = "agent.ballast.dev";
/// The DNS name that the client's certificate must hold.
pub const CLIENT_NAME: &str = "operator.ballast.dev";

/// It reaches [`SERVER_NAME`] at `address`. `identity` is the client's certificate and key as PEM.
pub fn client(address: SocketAddr, authority: &str, identity: &str) -> Result<reqwest::ClientBuilder> {
    Ok(reqwest::Client::builder()
        .tls_certs_only([reqwest::Certificate::from_pem(authority.as_bytes())?])
        .identity(reqwest::Identity::from_pem(identity.as_bytes())?)
        .resolve(SERVER_NAME, address)
        .no_proxy())
}

/// `directory` has `ca.crt`, `tls.crt` and `tls.key`.
pub fn listener(tcp: TcpListener, directory: &Path) -> impl Listener<Addr = SocketAddr> + use<> {
    // The same CA signs the agents' own certificates.
    listener_for(tcp, ["ca.crt", "tls.crt", "tls.key"].map(|name| directory.join(name)), Some(CLIENT_NAME))
}

/// `files` are the authority, the certificate and the key. With no name, any client of the authority is served.
pub fn listener_for(
    tcp: TcpListener,
    files: [PathBuf; 3],
    client: Option<&'static str>,
) -> impl Listener<Addr = SocketAddr> {
    TlsListener::new(tcp, move |stream| handshake(stream, files.clone(), client))
}

async fn handshake(
    stream: TcpStream,
    files: [PathBuf; 3],
    client: Option<&str>,
) -> Result<TlsStream<TcpStream>> {
    // Read for each connection, which is rare, so that renewed certificates need no restart.
    let config = server_config(&files).with_context(|| format!("the files of {}", files[1].display()))?;
    let stream = TlsAcceptor::from(Arc::new(config)).accept(stream).await?;
    if let Some(name) = client {
        let certificate =
            stream.get_ref().1.peer_certificates().and_then(<[_]>::first).context("no certificate")?;
        rustls::client::verify_server_name(&ParsedCertificate::try_from(certificate)?, &name.try_into()?)?;
    }
    Ok(stream)
}

fn server_config([authority, certificate, key]: &[PathBuf; 3]) -> Result<ServerConfig> {
    let certificates = |file| CertificateDer::pem_file_iter(file)?.collect::<Result<Vec<_>, _>>();
    let mut authorities = RootCertStore::empty();
    authorities.add_parsable_certificates(certificates(authority)?);
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier =
        WebPkiClientVerifier::builder_with_provider(authorities.into(), Arc::clone(&provider)).build()?;
    Ok(ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(certificates(certificate)?, PrivateKeyDer::from_pem_file(key)?)?)
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

    use super::*;

    type Authority = CertifiedIssuer<'static, KeyPair>;

    fn authority() -> Authority {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    }

    /// The certificate and its key in one PEM text.
    fn issue(authority: &Authority, name: &str) -> String {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([name.into()]).unwrap().signed_by(&key, authority).unwrap();
        certificate.pem() + &key.serialize_pem()
    }

    fn mount(directory: &Path, authority: &Authority) {
        let own = issue(authority, SERVER_NAME);
        for (name, text) in [("ca.crt", &authority.pem()), ("tls.crt", &own), ("tls.key", &own)] {
            std::fs::write(directory.join(name), text).unwrap();
        }
    }

    async fn is_served(address: SocketAddr, trusted: &Authority, identity: Option<String>) -> bool {
        let trusted = reqwest::Certificate::from_pem(trusted.pem().as_bytes()).unwrap();
        let mut client =
            reqwest::Client::builder().no_proxy().tls_certs_only([trusted]).resolve(SERVER_NAME, address);
        if let Some(pem) = identity {
            client = client.identity(reqwest::Identity::from_pem(pem.as_bytes()).unwrap());
        }
        client.build().unwrap().get(format!("https://{SERVER_NAME}:{}/", address.port())).send().await.is_ok()
    }

    #[tokio::test]
    async fn only_the_operator_of_this_cluster_is_served() {
        let (ours, other) = (authority(), authority());
        let directory = tempfile::tempdir().unwrap();
        mount(directory.path(), &ours);
        let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = tcp.local_addr().unwrap();
        tokio::spawn(axum::serve(listener(tcp, directory.path()), axum::Router::new()).into_future());
        let _silent = TcpStream::connect(address).await.unwrap();

        assert!(is_served(address, &ours, Some(issue(&ours, CLIENT_NAME))).await);
        assert!(!is_served(address, &ours, None).await);
        assert!(!is_served(address, &ours, Some(issue(&ours, SERVER_NAME))).await);
        assert!(!is_served(address, &ours, Some(issue(&other, CLIENT_NAME))).await);

        mount(directory.path(), &other);
        assert!(is_served(address, &other, Some(issue(&other, CLIENT_NAME))).await);
    }
}
