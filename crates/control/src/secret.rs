//! Reading, writing and generating Secrets.

use std::{collections::BTreeMap, fmt};

use base64::{Engine, prelude::BASE64_STANDARD};
use rand::distr::{Alphanumeric, SampleString};
use serde::Deserialize;
use serde_json::json;

use crate::{Object, kind, live::Meta};

/// A live Secret. Its `Debug` shows no values.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Secret {
    pub metadata: Meta,
    #[serde(rename = "type")]
    pub kind: String,
    /// In base64.
    pub data: BTreeMap<String, String>,
}

impl Secret {
    /// As a file has it, with `stringData`.
    pub fn of_manifest(manifest: &serde_json::Value) -> Self {
        let mut secret = Self::deserialize(manifest).unwrap_or_default();
        let texts = manifest["stringData"].as_object().into_iter().flatten();
        secret.data.extend(
            texts.filter_map(|(key, text)| Some((key.clone(), BASE64_STANDARD.encode(text.as_str()?)))),
        );
        secret
    }

    pub fn bytes(&self, key: &str) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(self.data.get(key)?).ok()
    }

    /// `None` also if the value is not UTF-8.
    pub fn text(&self, key: &str) -> Option<String> {
        String::from_utf8(self.bytes(key)?).ok()
    }

    /// Every value that is UTF-8, by its key.
    pub fn texts(&self) -> BTreeMap<String, String> {
        self.data.keys().filter_map(|key| Some((key.clone(), self.text(key)?))).collect()
    }

    pub fn has(&self, key: &str) -> bool {
        self.data.contains_key(key)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secret {} with keys {:?}", self.metadata.name, self.data.keys())
    }
}

/// An opaque Secret. It uses `data`, since server-side apply cannot track `stringData`.
pub fn object(namespace: &str, name: &str, entries: &[(&str, impl AsRef<str>)]) -> Object {
    let data: BTreeMap<_, _> =
        entries.iter().map(|(key, value)| (key, BASE64_STANDARD.encode(value.as_ref()))).collect();
    Object::new(kind::SECRET, namespace, name, json!({"type": "Opaque", "data": data}))
}

/// Letters and digits only, so that it needs no quoting anywhere.
pub fn password() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 32)
}
