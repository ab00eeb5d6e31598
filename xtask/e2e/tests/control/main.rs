//! Tests against a real API server with no nodes. `cargo xtask test control` runs them.
