//! The CRD types of MinIO tenants.

#![expect(clippy::duplicated_attributes, reason = "it takes printer columns of one type for duplicates")]

mod policy_binding;
mod pool;
mod spec;
mod status;
mod tenant;

use ballast_core_api::{Definition, add_root_field};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionVersion,
};
pub use policy_binding::*;
pub use pool::*;
pub use spec::*;
pub use status::*;
pub use tenant::*;

const TENANT: Definition = Definition::of::<TenantWithoutScheduler>();
const BINDING: Definition = Definition::of::<PolicyBinding>();
pub const CRDS: &[Definition] =
    &[Definition { build: tenant, ..TENANT }, Definition { build: binding, ..BINDING }];

fn tenant() -> CustomResourceDefinition {
    let mut tenant = (TENANT.build)();
    add_root_field::<Scheduler>(&mut tenant, "scheduler");
    tenant
}

/// The two versions have one shape, so they need no conversion.
fn binding() -> CustomResourceDefinition {
    let mut binding = (BINDING.build)();
    let stored = binding.spec.versions[0].clone();
    binding.spec.versions.push(CustomResourceDefinitionVersion {
        name: "v1alpha1".into(),
        storage: false,
        ..stored
    });
    binding
}
