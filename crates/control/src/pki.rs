//! Keys and certificates, as PEM text. All keys are P-256.

use std::{fmt, time::Duration};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use x509_parser::{extensions::GeneralName, pem::parse_x509_pem};

pub const YEAR: Duration = Duration::from_hours(365 * 24);
/// Certificates start this long ago, for nodes whose clocks are behind.
const CLOCK_SKEW: Duration = Duration::from_hours(1);

/// Whom a certificate is for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub common_name: String,
    pub organization: Option<String>,
    /// DNS names and IP addresses.
    pub names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Server,
    Client,
    Both,
}

/// A certificate and its key. Its `Debug` shows neither.
#[derive(Clone, PartialEq, Eq)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

/// What the first certificate in some PEM text says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Details {
    pub common_name: Option<String>,
    pub dns_names: Vec<String>,
    pub serial: String,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    /// The DER `SubjectPublicKeyInfo`, to compare with [`public_key`].
    pub public_key: Vec<u8>,
}

pub fn new_key() -> Result<String> {
    Ok(KeyPair::generate()?.serialize_pem())
}

pub fn public_key(key: &str) -> Result<Vec<u8>> {
    Ok(rcgen::PublicKeyData::subject_public_key_info(&KeyPair::from_pem(key)?))
}

/// A request for somebody else's signature.
pub fn signing_request(identity: &Identity, key: &str) -> Result<String> {
    Ok(identity.params()?.serialize_request(&KeyPair::from_pem(key)?)?.pem()?)
}

pub fn new_authority(common_name: &str, lifetime: Duration) -> Result<Pair> {
    let mut params = Identity { common_name: common_name.into(), ..Identity::default() }.params()?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    set_lifetime(&mut params, lifetime);
    let key = KeyPair::generate()?;
    Ok(Pair { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

pub fn issue(authority: &Pair, identity: &Identity, usage: Usage, lifetime: Duration) -> Result<Pair> {
    let key = new_key()?;
    Ok(Pair { certificate: certify(authority, identity, &key, usage, lifetime)?, key })
}

/// A certificate for a key that is to stay.
pub fn certify(
    authority: &Pair,
    identity: &Identity,
    key: &str,
    usage: Usage,
    lifetime: Duration,
) -> Result<String> {
    use ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
    let issuer = Issuer::from_ca_cert_pem(&authority.certificate, KeyPair::from_pem(&authority.key)?)?;
    let mut params = identity.params()?;
    params.use_authority_key_identifier_extension = true;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = match usage {
        Usage::Server => vec![ServerAuth],
        Usage::Client => vec![ClientAuth],
        Usage::Both => vec![ServerAuth, ClientAuth],
    };
    set_lifetime(&mut params, lifetime);
    Ok(params.signed_by(&KeyPair::from_pem(key)?, &issuer)?.pem())
}

pub fn details(certificate: &str) -> Result<Details> {
    let (_, pem) = parse_x509_pem(certificate.as_bytes()).ok().context("it is not in PEM format")?;
    let certificate = pem.parse_x509().context("it is not an X.509 certificate")?;
    let names =
        certificate.subject_alternative_name()?.into_iter().flat_map(|names| &names.value.general_names);
    let common_name = certificate.subject().iter_common_name().find_map(|name| name.as_str().ok());
    Ok(Details {
        common_name: common_name.map(String::from),
        dns_names: names
            .filter_map(
                |name| if let GeneralName::DNSName(name) = name { Some((*name).into()) } else { None },
            )
            .collect(),
        serial: certificate.serial.to_string(),
        not_before: Timestamp::from_second(certificate.validity().not_before.timestamp())?,
        not_after: Timestamp::from_second(certificate.validity().not_after.timestamp())?,
        public_key: certificate.public_key().raw.to_vec(),
    })
}

/// Each certificate in some PEM text, in one spelling.
pub fn split(pem: &str) -> impl Iterator<Item = String> {
    chain(pem).into_iter().map(|certificate| {
        let lines: Vec<_> = certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
    })
}

/// Whether `authority` is one of a chain's certificates, or has signed one.
pub fn vouches(authority: &str, certificates: &str) -> bool {
    let Some(authority) = chain(authority).pop() else { return false };
    let Ok((_, signer)) = x509_parser::parse_x509_certificate(&authority) else { return false };
    chain(certificates).iter().any(|certificate| {
        let parsed = x509_parser::parse_x509_certificate(certificate);
        *certificate == authority
            || parsed.is_ok_and(|(_, signed)| signed.verify_signature(Some(signer.public_key())).is_ok())
    })
}

fn chain(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect()
}

impl Pair {
    /// Whether the key is known to be another certificate's.
    pub fn is_mismatched(&self) -> bool {
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        PrivateKeyDer::from_pem_slice(self.key.as_bytes()).is_ok_and(|key| {
            matches!(
                CertifiedKey::from_der(chain(&self.certificate), key, &provider),
                Err(rustls::Error::InconsistentKeys(_))
            )
        })
    }
}

impl Details {
    /// Whether it has just these names, and is not due for renewal.
    pub fn is_current(&self, names: &[String], now: Timestamp) -> bool {
        let mut wanted = names.iter().filter(|name| name.parse::<std::net::IpAddr>().is_err());
        now < self.renew_at()
            && wanted.all(|name| self.dns_names.contains(name))
            && self.dns_names.iter().all(|name| names.contains(name))
    }

    /// Two thirds into its life.
    pub fn renew_at(&self) -> Timestamp {
        self.not_after - self.not_after.duration_since(self.not_before) / 3
    }

    /// A wildcard stands for exactly one label.
    pub fn covers(&self, host: &str) -> bool {
        let wildcard = host.split_once('.').map(|(_, domain)| format!("*.{domain}"));
        self.dns_names.iter().any(|name| name.eq_ignore_ascii_case(host) || Some(name) == wildcard.as_ref())
    }
}

impl Identity {
    fn params(&self) -> Result<CertificateParams> {
        let mut params = CertificateParams::new(self.names.clone())?;
        params.distinguished_name = DistinguishedName::new();
        if let Some(organization) = &self.organization {
            params.distinguished_name.push(DnType::OrganizationName, organization);
        }
        params.distinguished_name.push(DnType::CommonName, &self.common_name);
        Ok(params)
    }
}

impl fmt::Debug for Pair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pair").finish_non_exhaustive()
    }
}

fn set_lifetime(params: &mut CertificateParams, lifetime: Duration) {
    let now = std::time::SystemTime::now();
    params.not_before = (now - CLOCK_SKEW).into();
    params.not_after = (now + lifetime).into();
}

/// A new authority and both ends' certificates, by their keys in a Secret.
pub fn mutual(
    authority: &str,
    server: &str,
    client: &str,
    lifetime: Duration,
) -> Result<[(&'static str, String); 6]> {
    let authority = new_authority(authority, lifetime)?;
    let end = |name: &str, usage| {
        let identity = Identity { common_name: name.into(), organization: None, names: vec![name.into()] };
        issue(&authority, &identity, usage, lifetime)
    };
    let (server, client) = (end(server, Usage::Server)?, end(client, Usage::Client)?);
    Ok([
        ("ca.crt", authority.certificate),
        ("ca.key", authority.key),
        ("tls.crt", server.certificate),
        ("tls.key", server.key),
        ("client.crt", client.certificate),
        ("client.key", client.key),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_issued_certificate_has_its_names_key_and_lifetime() {
        let authority = new_authority("test CA", 10 * YEAR).unwrap();
        let identity = Identity {
            common_name: "db".into(),
            organization: None,
            names: vec!["db".into(), "*.db.svc".into()],
        };
        let pair = issue(&authority, &identity, Usage::Server, YEAR).unwrap();
        let details = details(&pair.certificate).unwrap();
        assert!(details.covers("db") && details.covers("db-0.db.svc"));
        assert!(!details.covers("db.svc") && !details.covers("a.b.db.svc"));
        assert_eq!(details.public_key, public_key(&pair.key).unwrap());
        assert_eq!(details.not_after.duration_since(details.not_before).unsigned_abs(), YEAR + CLOCK_SKEW);
        assert!((Timestamp::now()..details.not_after).contains(&details.renew_at()));
    }

    #[test]
    fn a_key_is_not_taken_for_a_certificate() {
        assert_eq!(details(&new_key().unwrap()).unwrap_err().to_string(), "it is not an X.509 certificate");
        assert_eq!(details("hello").unwrap_err().to_string(), "it is not in PEM format");
    }
}
