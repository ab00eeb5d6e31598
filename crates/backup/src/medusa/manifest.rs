//! The list of a node's files, and what proves each of them.

use std::path::PathBuf;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::layout::{Keys, MANIFEST};
use crate::{
    Bucket, Provider, lasting,
    transfer::{Proof, md5_hex},
};

/// Medusa's, and those of the tools that its older releases called, in MiB.
const PART_SIZES: [u64; 2] = [50, 8];

pub(super) struct Manifest {
    pub tables: Vec<Table>,
    /// Under KMS and SSE-C, an entity tag is no digest of the content.
    tags_are_digests: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Table {
    pub keyspace: String,
    /// `<table>-<ID>`.
    #[serde(rename = "columnfamily")]
    pub folder: String,
    pub objects: Vec<Object>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Object {
    #[serde(rename = "path")]
    pub key: String,
    #[serde(rename = "MD5", default)]
    pub md5: Option<String>,
    pub size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blake3: Option<String>,
}

impl Manifest {
    pub async fn read(bucket: &Bucket, keys: Keys<'_>) -> Result<Self> {
        let key = keys.meta(MANIFEST);
        let url = bucket.storage.url(&key);
        let (content, tag) =
            bucket.read_tagged(&key).await?.ok_or_else(|| lasting(format!("{url} is missing")))?;
        let tables: Vec<Table> = parse(&content, &url)?;
        let is_name = |name: &str| !["", ".", ".."].contains(&name) && !name.contains('/');
        let stays_inside = |table: &Table| {
            let mut parts = table.objects.iter().flat_map(|object| object.key.split('/'));
            is_name(&table.keyspace) && is_name(&table.folder) && parts.all(is_name)
        };
        if !tables.iter().all(stays_inside) {
            return Err(lasting(format!("{url} names a file outside its table")));
        }
        Ok(Self {
            tables,
            tags_are_digests: bucket.storage.provider != Provider::S3 || tag == md5_hex(&content),
        })
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.tables.iter().flat_map(|table| &table.objects)
    }

    /// The best that the manifest itself offers.
    pub fn proof(&self, object: &Object) -> Proof {
        if let Some(blake3) = &object.blake3 {
            return Proof::Blake3(blake3.clone());
        }
        let given = object.md5.as_deref().unwrap_or_default().trim_matches(['"', '\n']);
        if let Some(digest) = BASE64_STANDARD.decode(given).ok().filter(|digest| digest.len() == 16) {
            return Proof::Md5(hex::encode(digest));
        }
        if given.len() == 32 && self.tags_are_digests {
            return Proof::Md5(given.into());
        }
        let parts =
            given.split_once('-').and_then(|(_, parts)| parts.parse().ok()).filter(|_| self.tags_are_digests);
        let mut sizes = PART_SIZES.into_iter().map(|mib| mib << 20);
        let part_size = sizes.find(|size| Some(object.size.div_ceil(*size)) == parts);
        part_size.map_or(Proof::None, |part_size| Proof::Md5OfParts { tag: given.into(), part_size })
    }
}

impl Table {
    pub fn name(&self) -> &str {
        self.folder.split('-').next().unwrap_or_default()
    }

    pub fn path(&self) -> PathBuf {
        [&self.keyspace, &self.folder].iter().collect()
    }
}

impl Object {
    /// Its path in the table's folder. Only a secondary index has a folder of its own.
    pub fn file(&self) -> &str {
        let (folders, name) = self.key.rsplit_once('/').unwrap_or_default();
        let index = folders.rsplit('/').next().filter(|parent| parent.starts_with('.'));
        &self.key[self.key.len() - name.len() - index.map_or(0, |index| index.len() + 1)..]
    }

    /// Cassandra rewrites these, and Medusa then overwrites the object. Any version serves.
    pub fn may_be_replaced(&self) -> bool {
        self.blake3.is_none() && self.is_mutable()
    }

    pub fn is_mutable(&self) -> bool {
        self.key.ends_with("-Statistics.db") || self.key.ends_with("-Summary.db")
    }
}

pub(super) fn parse<T: DeserializeOwned>(content: &[u8], url: &str) -> Result<T> {
    serde_json::from_slice(content).map_err(|error| lasting(format!("{url} is damaged: {error}")))
}
