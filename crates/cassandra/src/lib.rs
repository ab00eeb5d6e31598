//! Runs Cassandra clusters.

pub mod config;
