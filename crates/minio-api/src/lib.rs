//! The CRD types of MinIO tenants.

#![expect(clippy::duplicated_attributes, reason = "it takes printer columns of one type for duplicates")]

mod policy_binding;
mod pool;
mod spec;
mod status;
mod tenant;

use ballast_core_api::{add_root_field, definition};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionVersion,
};
pub use policy_binding::*;
pub use pool::*;
pub use spec::*;
pub use status::*;
pub use tenant::*;

pub fn crds() -> Vec<CustomResourceDefinition> {
    let mut tenant = definition::<TenantWithoutScheduler>();
    add_root_field::<Scheduler>(&mut tenant, "scheduler");

    // The two versions have one shape, so they need no conversion.
    let mut binding = definition::<PolicyBinding>();
    let stored = binding.spec.versions[0].clone();
    binding.spec.versions.push(CustomResourceDefinitionVersion {
        name: "v1alpha1".into(),
        storage: false,
        ..stored
    });

    vec![tenant, binding]
}
