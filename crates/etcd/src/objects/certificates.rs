//! The copy of a cluster's certificates that pods mount, and the requests to cert-manager.

use ballast_control::{
    Kind, Object,
    certificates::Realm,
    digest,
    secret::{self, Secret},
};
use serde_json::json;

use super::object;
use crate::model::Model;

pub const CERTIFICATE: Kind = Kind::new("cert-manager.io/v1", "Certificate", "certificates");
pub const SERVER: &str = "server";
pub const CLIENTS: &str = "clients";
pub const PEERS: &str = "peers";
/// The name of each realm's one pair.
pub const PAIR: &str = "tls";
const PREVIOUS: &str = "previous.crt";
const PASSWORD: &str = "password";

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials {
    /// No member checks this one.
    pub server: Realm,
    /// Its pair is the operator's.
    pub clients: Realm,
    pub peers: Realm,
    /// The server's last certificate, which members show until their kubelet has the new one.
    pub previous: String,
    /// Of `root`.
    pub password: Option<String>,
}

impl Credentials {
    pub fn read(copy: &Secret) -> Self {
        let [server, clients, peers] = [SERVER, CLIENTS, PEERS].map(|name| Realm::read(copy, name));
        Self {
            server,
            clients,
            peers,
            previous: copy.text(PREVIOUS).unwrap_or_default(),
            password: copy.text(PASSWORD),
        }
    }

    pub fn secret(&self, model: &Model) -> Object {
        let realms = [(SERVER, &self.server), (CLIENTS, &self.clients), (PEERS, &self.peers)];
        let mut entries: Vec<_> = realms.into_iter().flat_map(|(name, realm)| realm.entries(name)).collect();
        entries.push((PREVIOUS.into(), self.previous.clone()));
        entries.extend(self.password.clone().map(|password| (PASSWORD.into(), password)));
        let entries: Vec<_> = entries.iter().map(|(key, value)| (key.as_str(), value)).collect();
        let secret = secret::object(&model.namespace, &model.certificates_copy(), &entries);
        object(model, secret.kind, &model.certificates_copy(), secret.body)
    }

    /// A digest of what members read only when they start.
    pub fn trust(&self) -> String {
        digest(&json!([self.clients.authorities, self.peers.authorities]))
    }
}

pub fn for_cert_manager(model: &Model) -> Vec<Object> {
    let requests = model.certificate_requests().into_iter().filter(|_| !model.upkeep.issues);
    let certificate = requests.filter_map(|request| {
        let (issuer, identity, secret) =
            (request.secret.issuer.as_ref()?, request.identity?, &request.secret.name);
        let (addresses, names): (Vec<_>, Vec<_>) =
            identity.names.iter().partition(|name| name.parse::<std::net::IpAddr>().is_ok());
        let usages = ["digital signature", "key encipherment", "client auth", "server auth"];
        let spec = json!({
            "secretName": secret,
            "issuerRef": {"group": CERTIFICATE.group(), "kind": issuer.kind, "name": issuer.name},
            "commonName": identity.common_name.get(..64).unwrap_or(&identity.common_name),
            "usages": usages[..usages.len() - usize::from(names.is_empty())],
            "dnsNames": Some(names).filter(|names| !names.is_empty()),
            "ipAddresses": Some(addresses).filter(|addresses| !addresses.is_empty()),
        });
        Some(object(model, CERTIFICATE, secret.strip_suffix("-tls")?, json!({"spec": spec})))
    });
    certificate.collect()
}
