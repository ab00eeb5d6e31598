//! Runs etcd clusters.
