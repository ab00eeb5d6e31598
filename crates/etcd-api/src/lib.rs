//! The CRD types of both etcd APIs.
