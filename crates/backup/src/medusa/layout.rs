//! Medusa's keys, and the names that its own tools cannot cope with.

use jiff::Timestamp;

use crate::Storage;

pub(super) const INDEX: &str = "index";
pub(super) const SHARED: &str = "data";

pub(super) const SCHEMA: &str = "schema.cql";
pub(super) const TOKENMAP: &str = "tokenmap.json";
pub(super) const VERSION: &str = "server_version.json";
pub(super) const MANIFEST: &str = "manifest.json";
pub(super) const DIFFERENTIAL: [&str; 2] = ["differential", "incremental"];
pub(super) const OWNER: &str = "ballast.json";

/// Medusa looks for these anywhere in the key of an index entry.
const INDEX_WORDS: [&str; 5] = ["finished", "manifest", "schema", "started", "tokenmap"];

/// One node's part of one backup.
#[derive(Clone, Copy)]
pub(super) struct Keys<'a> {
    pub storage: &'a Storage,
    pub node: &'a str,
    pub name: &'a str,
}

impl Keys<'_> {
    pub fn folder(self) -> String {
        self.storage.key(&format!("{}/{}", self.node, self.name))
    }

    /// With an empty `file`, the folder.
    pub fn meta(self, file: &str) -> String {
        format!("{}/meta/{file}", self.folder())
    }

    pub fn data(self, differential: bool) -> String {
        if differential { shared(self.storage, self.node) } else { format!("{}/data", self.folder()) }
    }

    /// The index's copy of a file in `meta`.
    pub fn indexed(self, file: &str) -> String {
        let (stem, extension) = file.split_at(file.find('.').unwrap_or(file.len()));
        format!("{}/{stem}_{}{extension}", index(self.storage, self.name), self.node)
    }

    pub fn marker(self, event: &str, time: Timestamp) -> String {
        format!("{}/{event}_{}_{}.timestamp", index(self.storage, self.name), self.node, time.as_second())
    }

    /// The time in a [marker](Self::marker)'s key.
    pub fn marked(self, event: &str, key: &str) -> Option<Timestamp> {
        let rest = key.strip_prefix(&format!("{}/{event}_{}_", index(self.storage, self.name), self.node))?;
        Timestamp::from_second(rest.strip_suffix(".timestamp")?.parse().ok()?).ok()
    }

    pub fn owns_entry(self, key: &str) -> bool {
        let mut copies = [SCHEMA, TOKENMAP, MANIFEST].into_iter().chain(DIFFERENTIAL);
        copies.any(|file| self.indexed(file) == key)
            || ["started", "finished"].iter().any(|event| self.marked(event, key).is_some())
    }
}

/// With an empty `name`, the whole index.
pub(super) fn index(storage: &Storage, name: &str) -> String {
    storage.key(&format!("{INDEX}/backup_index/{name}"))
}

pub(super) fn shared(storage: &Storage, node: &str) -> String {
    storage.key(&format!("{node}/{SHARED}"))
}

/// The keys of the name and the token map of a node's latest backup.
pub(super) fn latest(storage: &Storage, node: &str) -> [String; 2] {
    ["backup_name.txt", TOKENMAP].map(|file| storage.key(&format!("{INDEX}/latest_backup/{node}/{file}")))
}

/// Why a new backup cannot have this name, as a sentence.
pub fn check_name(name: &str, differential: bool) -> Result<(), String> {
    let mut words = INDEX_WORDS.iter().chain(DIFFERENTIAL.iter().filter(|_| !differential));
    if let Some(word) = words.find(|word| name.contains(*word)) {
        return Err(format!("Medusa misreads its index once a backup's name contains {word:?}."));
    }
    if name == SHARED {
        return Err(format!("{name:?} is the folder of the files that backups share."));
    }
    Ok(())
}

/// Why backups cannot be kept under this prefix, as a sentence.
pub fn check_prefix(prefix: &str) -> Result<(), &'static str> {
    if prefix.chars().count() < 2 {
        Err("Medusa writes its index outside a prefix of one character.")
    } else if prefix.contains('/') {
        Err("Medusa cannot read a prefix that has a slash.")
    } else if prefix == ".." || prefix.contains(char::is_control) {
        Err("It cannot be part of a key.")
    } else {
        Ok(())
    }
}
