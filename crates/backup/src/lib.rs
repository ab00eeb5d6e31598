//! Backups in object storage: verified transfers, Medusa's layout, etcd's snapshots and retention.
//!
//! A [`Storage`] describes a place, and a [`Bucket`] is that place opened.

mod bucket;
mod connect;
mod credentials;
pub mod etcd;
mod failure;
pub mod medusa;
mod retention;
mod storage;
mod transfer;

pub use bucket::Bucket;
pub use credentials::Credentials;
pub use failure::{Failure, lasting};
pub use retention::Retention;
pub use storage::{Provider, Storage};
pub use transfer::{Meter, Progress, readable_size};
