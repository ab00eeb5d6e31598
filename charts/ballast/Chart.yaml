apiVersion: v2
name: ballast
description: One Kubernetes operator for Cassandra, MinIO and etcd
type: application
version: 0.1.0
appVersion: 0.1.0
