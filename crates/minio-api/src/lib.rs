//! The CRD types of MinIO tenants.
