//! The CRD types of MinIO tenants.

#![expect(clippy::duplicated_attributes, reason = "it takes printer columns of one type for duplicates")]

mod policy_binding;
mod pool;
mod spec;
mod status;
mod tenant;

use ballast_core_api::{Definition, add_root_field};
pub use policy_binding::*;
pub use pool::*;
use serde_json::Value;
pub use spec::*;
pub use status::*;
pub use tenant::*;

const TENANT: Definition = Definition::of::<TenantWithoutScheduler>();
const BINDING: Definition = Definition::of::<PolicyBinding>();
pub const CRDS: &[Definition] =
    &[Definition { build: tenant, ..TENANT }, Definition { build: binding, ..BINDING }];

fn tenant() -> Value {
    let mut tenant = (TENANT.build)();
    add_root_field::<Scheduler>(&mut tenant, "scheduler");
    tenant
}

/// The two versions have one shape, so they need no conversion.
fn binding() -> Value {
    let mut binding = (BINDING.build)();
    let versions = binding["spec"]["versions"].as_array_mut().expect("a CRD has versions");
    versions.push(versions[0].clone());
    (versions[1]["name"], versions[1]["storage"]) = ("v1alpha1".into(), false.into());
    binding
}
