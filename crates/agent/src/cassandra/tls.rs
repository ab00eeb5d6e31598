//! Lets only the operator through to the API.

use std::{
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use axum::serve::Listener;
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ParsedCertificate, WebPkiClientVerifier},
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::protocol::CLIENT_NAME;

const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);
/// Bounds the memory that strangers can tie up.
const MOST_HANDSHAKES: usize = 64;

pub struct OperatorListener {
    tcp: TcpListener,
    directory: Arc<Path>,
    /// Side by side, so that a silent client holds up nobody.
    handshakes: JoinSet<Result<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl OperatorListener {
    pub fn new(tcp: TcpListener, directory: PathBuf) -> Self {
        Self { tcp, directory: directory.into(), handshakes: JoinSet::new() }
    }
}

impl Listener for OperatorListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, client) = Listener::accept(&mut self.tcp), if self.handshakes.len() < MOST_HANDSHAKES => {
                    let directory = Arc::clone(&self.directory);
                    self.handshakes.spawn(async move { Ok((handshake(stream, &directory).await?, client)) });
                }
                Some(Ok(handshake)) = self.handshakes.join_next() => match handshake {
                    Ok(connection) => return connection,
                    Err(error) => tracing::warn!("refused a connection to the agent's API: {error:#}"),
                },
                else => {}
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}

async fn handshake(stream: TcpStream, directory: &Path) -> Result<TlsStream<TcpStream>> {
    stream.set_nodelay(true)?;
    // Read for each connection, which is rare, so that renewed certificates need no restart.
    let config = server_config(directory).with_context(|| format!("the files in {}", directory.display()))?;
    let accept = TlsAcceptor::from(Arc::new(config)).accept(stream);
    let stream = tokio::time::timeout(HANDSHAKE_PATIENCE, accept).await??;
    // The same CA signs the agents' own certificates.
    let certificate =
        stream.get_ref().1.peer_certificates().and_then(<[_]>::first).context("no certificate")?;
    rustls::client::verify_server_name(&ParsedCertificate::try_from(certificate)?, &CLIENT_NAME.try_into()?)?;
    Ok(stream)
}

fn server_config(directory: &Path) -> Result<ServerConfig> {
    let certificates =
        |name| CertificateDer::pem_file_iter(directory.join(name))?.collect::<Result<Vec<_>, _>>();
    let mut authorities = RootCertStore::empty();
    authorities.add_parsable_certificates(certificates("ca.crt")?);
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier =
        WebPkiClientVerifier::builder_with_provider(authorities.into(), Arc::clone(&provider)).build()?;
    Ok(ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(
            certificates("tls.crt")?,
            PrivateKeyDer::from_pem_file(directory.join("tls.key"))?,
        )?)
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

    use super::*;
    use crate::cassandra::protocol::SERVER_NAME;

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
        let listener = OperatorListener::new(tcp, directory.path().into());
        tokio::spawn(axum::serve(listener, axum::Router::new()).into_future());
        let _silent = TcpStream::connect(address).await.unwrap();

        assert!(is_served(address, &ours, Some(issue(&ours, CLIENT_NAME))).await);
        assert!(!is_served(address, &ours, None).await);
        assert!(!is_served(address, &ours, Some(issue(&ours, SERVER_NAME))).await);
        assert!(!is_served(address, &ours, Some(issue(&other, CLIENT_NAME))).await);

        mount(directory.path(), &other);
        assert!(is_served(address, &other, Some(issue(&other, CLIENT_NAME))).await);
    }
}
