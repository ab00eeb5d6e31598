//! The user's key stores, mounted where k8ssandra-operator mounts them.

use ballast_agent::cassandra::protocol::{PASSWORD_SUFFIX, STORES};
use ballast_cassandra_api::{EncryptionStores, SecretKeyRef};
use serde_json::{Value, json};

use crate::findings::given;

/// A key store or a trust store.
pub(crate) struct Store {
    /// Its key in `cassandra.yaml`.
    pub setting: &'static str,
    volume: String,
    /// Each is a Secret and its key.
    content: (String, String),
    pub password: (String, String),
}

impl Store {
    /// `side` is `client` or `server`.
    pub fn both(side: &str, stores: &EncryptionStores) -> [Self; 2] {
        let new = |setting: &'static str, content: &SecretKeyRef, password: &Option<SecretKeyRef>| {
            let password = password.as_ref().filter(|password| !password.name.is_empty());
            let key = password.and_then(|password| given(password.key.as_ref()));
            Self {
                setting,
                volume: format!("{side}-{setting}"),
                content: (content.name.clone(), given(content.key.as_ref()).unwrap_or(setting).into()),
                password: (
                    password.unwrap_or(content).name.clone(),
                    key.map_or(format!("{setting}-password"), String::from),
                ),
            }
        };
        [
            new(STORES[0], &stores.keystore_secret_ref, &stores.keystore_password_secret_ref),
            new(STORES[1], &stores.truststore_secret_ref, &stores.truststore_password_secret_ref),
        ]
    }

    pub fn path(&self) -> String {
        format!("/mnt/{}/{}", self.volume, self.setting)
    }

    pub fn volume(&self, with_password: bool) -> Value {
        let source = |(name, key): &(String, String), end: &str| json!({"secret": {"name": name, "items": [{"key": key, "path": format!("{}{end}", self.setting)}]}});
        let password = with_password.then(|| source(&self.password, PASSWORD_SUFFIX));
        let sources: Vec<_> = [source(&self.content, "")].into_iter().chain(password).collect();
        json!({"name": self.volume, "projected": {"sources": sources}})
    }

    pub fn mount(&self) -> Value {
        json!({"name": self.volume, "mountPath": format!("/mnt/{}", self.volume)})
    }
}
