//! Runs Cassandra clusters.
