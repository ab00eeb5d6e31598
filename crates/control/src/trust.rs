//! Which certificates the operator accepts from a database's servers.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

/// Accepts a server that holds the key of one of the certificates in `pem`, or a certificate issued by one.
///
/// Knowing the key spares the issuer, which a user's Secret often lacks, and keeps the operator in touch
/// with a server whose certificate has expired or names only its public host.
pub fn verifier(pem: &str) -> anyhow::Result<Arc<dyn ServerCertVerifier>> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect();
    let keys = certificates.iter().filter_map(public_key).collect();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    let issuers =
        WebPkiServerVerifier::builder_with_provider(roots.into(), default_provider().into()).build()?;
    Ok(Arc::new(Trust { keys, issuers }))
}

/// A client with that [`verifier`] and no certificate of its own.
pub fn client_config(pem: &str) -> anyhow::Result<ClientConfig> {
    Ok(ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(verifier(pem)?)
        .with_no_client_auth())
}

fn public_key(certificate: &CertificateDer<'_>) -> Option<SubjectPublicKeyInfoDer<'static>> {
    Some(ParsedCertificate::try_from(certificate).ok()?.subject_public_key_info())
}

#[derive(Debug)]
struct Trust {
    keys: Vec<SubjectPublicKeyInfoDer<'static>>,
    issuers: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        // The handshake's signature, checked below, proves that the server holds the key.
        if public_key(certificate).is_some_and(|key| self.keys.contains(&key)) {
            return Ok(ServerCertVerified::assertion());
        }
        self.issuers.verify_server_cert(certificate, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.issuers.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.issuers.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.issuers.supported_verify_schemes()
    }
}
