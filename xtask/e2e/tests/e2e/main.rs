//! Tests against real kubelets and real databases, with the operator in a pod. `cargo xtask test e2e` runs them.

mod sandbox;
