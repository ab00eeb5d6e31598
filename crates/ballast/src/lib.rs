//! One Kubernetes operator for Cassandra, MinIO and etcd.
