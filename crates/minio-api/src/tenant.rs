//! The Tenant itself. It has a field beside `spec`, which kube's derive cannot express.

use kube::{
    Resource,
    core::{
        ObjectMeta, TypeMeta,
        object::{HasSpec, HasStatus},
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{TenantSpec, TenantStatus, TenantWithoutScheduler};

/// A MinIO object store.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Resource)]
#[resource(inherit = TenantWithoutScheduler)]
pub struct Tenant {
    #[serde(flatten)]
    pub types: Option<TypeMeta>,
    pub metadata: ObjectMeta,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduler: Option<Scheduler>,
    pub spec: TenantSpec,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<TenantStatus>,
}

/// The scheduler that places the tenant's pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scheduler {
    /// Its name. Empty means Kubernetes' own.
    #[serde(default)]
    pub name: String,
}

impl HasSpec for Tenant {
    type Spec = TenantSpec;

    fn spec(&self) -> &TenantSpec {
        &self.spec
    }

    fn spec_mut(&mut self) -> &mut TenantSpec {
        &mut self.spec
    }
}

impl HasStatus for Tenant {
    type Status = TenantStatus;

    fn status(&self) -> Option<&TenantStatus> {
        self.status.as_ref()
    }

    fn status_mut(&mut self) -> &mut Option<TenantStatus> {
        &mut self.status
    }
}
