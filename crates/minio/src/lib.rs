//! Runs MinIO tenants.
