//! Backups of Cassandra in Medusa's layout, which Medusa itself can list, verify and restore.
//!
//! Ballast adds three things that Medusa passes over: a `blake3` for each object in a manifest, the file
//! `meta/ballast.json`, and one more folder in the key of a shared file, so that no key is used twice.

mod catalog;
mod fetch;
mod journal;
mod layout;
mod manifest;
mod purge;
mod snapshot;
mod take;
#[cfg(test)]
pub(crate) mod tests;

pub use catalog::{Backup, Contents, Node, catalog, contents, find, schema};
pub use fetch::{Fetch, Verified, verify};
pub use layout::{check_name, check_prefix};
pub use purge::{Purged, purge};
pub use snapshot::{Snapshot, folders};
pub use take::{Member, Take};
