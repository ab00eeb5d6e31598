//! The agent of a Cassandra pod.

pub mod protocol;
pub mod settings;
