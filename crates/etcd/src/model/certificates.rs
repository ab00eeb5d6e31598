//! What each of a cluster's Secrets has to hold, for when Ballast or cert-manager fills it.

use ballast_control::{certificates::Authority, pki::Identity};
use serde_json::json;

use super::{Model, SecretRef};
use crate::client::ROOT;

pub struct Request<'a> {
    pub secret: &'a SecretRef,
    /// `None` if it holds only the CA.
    pub identity: Option<Identity>,
    pub authority: Authority<'a>,
}

impl Model {
    /// The copy that pods mount.
    pub fn certificates_copy(&self) -> String {
        format!("{}-ballast-tls", self.name)
    }

    /// One for each Secret, however many fields name it.
    pub fn certificate_requests(&self) -> Vec<Request<'_>> {
        let (tls, mut roles) = (&self.tls, Vec::new());
        let identity = |common_name: String, names| Some(Identity { common_name, organization: None, names });
        if let Some(clients) = &tls.clients {
            // v1alpha2's `root` is known by its password, which no certificate may stand in for.
            let user = self.per_api(ROOT.into(), format!("{}-operator", self.name));
            roles.extend([(&clients.certificate, identity(user, Vec::new())), (&clients.issuer, None)]);
        }
        roles.extend(
            tls.server
                .iter()
                .map(|server| (server, identity(format!("{}-server", self.name), self.server_names()))),
        );
        roles.extend(tls.server_issuer.iter().map(|issuer| (issuer, None)));
        let for_clients = roles.len();
        if let Some(peers) = &tls.peers {
            let names = self.with_domain(self.host("*")).into();
            roles.extend([
                (&peers.certificate, identity(format!("{}-peer", self.name), names)),
                (&peers.issuer, None),
            ]);
        }
        // With one CA for both, any client could pose as a member.
        let (clients, peers) = roles.split_at(for_clients);
        let is_shared =
            peers.iter().any(|(peer, _)| clients.iter().any(|(client, _)| client.name == peer.name));

        let mut requests: Vec<Request> = Vec::new();
        for (index, (secret, identity)) in roles.into_iter().enumerate() {
            match (requests.iter_mut().find(|request| request.secret.name == secret.name), identity) {
                (Some(Request { identity: Some(earlier), .. }), Some(identity)) => {
                    let further: Vec<_> =
                        identity.names.into_iter().filter(|name| !earlier.names.contains(name)).collect();
                    earlier.names.extend(further);
                }
                (Some(request), identity) => request.identity = request.identity.take().or(identity),
                (None, identity) => {
                    let role = if index >= for_clients && !is_shared { "peer-ca" } else { "ca" };
                    let authority = Authority {
                        namespace: &self.namespace,
                        secret: format!("{}-ballast-{role}", self.name),
                        labels: json!(self.labels()),
                    };
                    requests.push(Request { secret, identity, authority });
                }
            }
        }
        requests
    }

    fn server_names(&self) -> Vec<String> {
        let headless = &self.headless_service.name;
        let hosts = [self.client_service.name.clone(), headless.clone(), format!("*.{headless}")]
            .into_iter()
            .flat_map(|host| {
                let within = format!("{host}.{}", self.namespace);
                self.with_domain(format!("{within}.svc")).into_iter().chain([within, host])
            });
        hosts.chain(["localhost", "127.0.0.1"].map(String::from)).collect()
    }

    fn with_domain(&self, host: String) -> [String; 2] {
        [format!("{host}.{}", self.settings.cluster_domain), host]
    }
}
