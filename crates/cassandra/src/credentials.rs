//! The Secrets that Ballast generates or reads: logins, and the certificates that guard the agents.

use std::fmt;

use anyhow::Result;
use ballast_agent::cassandra::protocol::{CLIENT_NAME, Role, SERVER_NAME};
use ballast_control::{
    Object, digest, pki,
    secret::{self, Secret},
};
use ballast_core_api::Finding;
use jiff::Timestamp;
use serde_json::{Value, json};

/// The keys that pods mount. The others, which would let one pod give orders to another, stay out of them.
pub const AGENT_KEYS: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];

/// A role, as a Secret describes it.
#[derive(Clone)]
pub struct Login {
    pub name: String,
    password: Password,
    pub superuser: bool,
    /// Changes whenever the Secret does, and reveals nothing of it.
    pub version: String,
}

#[derive(Clone)]
enum Password {
    Plain(String),
    Hashed(String),
}

impl Login {
    /// One that an agent has read in its pod.
    pub fn of(role: &Role) -> Self {
        let Role { name, password_hash, superuser } = role.clone();
        Self { version: digest(&json!(role)), name, password: Password::Hashed(password_hash), superuser }
    }

    /// The finding is an error about `field`.
    pub fn read(secret: Option<&Secret>, name: &str, superuser: bool, field: &str) -> Result<Self, Finding> {
        let fix = "Give it the keys username and password.";
        let Some(secret) = secret else {
            let fix = "Create it with the keys username and password.";
            return Err(Finding::error(
                "SecretMissing",
                field,
                format!("Secret {name} does not exist."),
                fix,
            ));
        };
        let value = |key: &str| {
            let cause = format!("Secret {name} has no text under the key {key}.");
            let value = secret.text(key).filter(|value| !value.is_empty());
            value.ok_or_else(|| Finding::error("KeyMissing", field, cause, fix))
        };
        let (role, password) = (value("username")?, value("password")?);
        if role == "cassandra" && password == "cassandra" {
            let cause = format!("Secret {name} holds Cassandra's default login, which everyone knows.");
            return Err(Finding::error("DefaultPassword", field, cause, "Choose another password."));
        }
        let version = format!("{}/{}", secret.metadata.uid, secret.metadata.resource_version);
        Ok(Self { name: role, password: Password::Plain(password), superuser, version })
    }

    /// Takes tens of milliseconds.
    pub fn hashed(&self) -> Result<Role> {
        match &self.password {
            Password::Plain(text) => Role::new(&self.name, text, self.superuser, rand::random()),
            Password::Hashed(hash) => {
                Ok(Role { name: self.name.clone(), password_hash: hash.clone(), superuser: self.superuser })
            }
        }
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("name", &self.name).finish_non_exhaustive()
    }
}

/// As upstream, the role is named after its Secret. In somebody else's ring that name may be taken, so a `guest`'s is added.
pub fn new_superuser(namespace: &str, name: &str, guest: Option<&str>, metadata: &Value) -> Object {
    let role = guest.map_or(name.into(), |guest| format!("{name}-{namespace}-{guest}"));
    let secret = secret::object(namespace, name, &[("username", role), ("password", secret::password())]);
    labelled(secret, metadata)
}

/// One Secret holds the cluster's CA and both ends' certificates, so that they can never disagree.
pub fn new_certificates(namespace: &str, name: &str, metadata: &Value) -> Result<Object> {
    let entries = pki::mutual("Ballast's Cassandra agents", SERVER_NAME, CLIENT_NAME, 10 * pki::YEAR)?;
    Ok(labelled(secret::object(namespace, name, &entries), metadata))
}

fn labelled(mut secret: Object, metadata: &Value) -> Object {
    ballast_control::merge::overlay(&mut secret.body["metadata"], metadata);
    secret.kept()
}

/// What the operator needs in order to call a cluster's agents.
#[derive(Clone)]
pub struct Certificates {
    pub authority: String,
    /// The client's certificate and its key.
    pub identity: String,
    pub renew_at: Timestamp,
}

impl Certificates {
    pub fn read(secret: &Secret) -> Option<Self> {
        let certificate = secret.text("client.crt")?;
        Some(Self {
            authority: secret.text("ca.crt")?,
            renew_at: pki::details(&certificate).ok()?.renew_at(),
            identity: certificate + &secret.text("client.key")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(entries: &[(&str, &str)]) -> Result<Login, Finding> {
        let secret = serde_json::from_value(secret::object("db", "login", entries).body).unwrap();
        Login::read(Some(&secret), "login", true, "spec.superuserSecretName")
    }

    #[test]
    fn a_login_becomes_a_hash_that_cassandra_reads() {
        let login = read(&[("username", "o'brien"), ("password", "it's \"secret\"\n")]).unwrap();
        let role = login.hashed().unwrap();
        assert!(role.password_hash.starts_with("$2a$10$"));
        assert!(bcrypt::verify("it's \"secret\"\n", &role.password_hash).unwrap());
        assert!(!format!("{login:?}").contains("secret"));
    }

    #[test]
    fn an_incomplete_or_default_login_is_refused() {
        let code = |entries: &[(&str, &str)]| read(entries).unwrap_err().code;
        assert_eq!(code(&[("username", "admin")]), "KeyMissing");
        assert_eq!(code(&[("username", ""), ("password", "x")]), "KeyMissing");
        assert_eq!(code(&[("username", "cassandra"), ("password", "cassandra")]), "DefaultPassword");
    }
}
