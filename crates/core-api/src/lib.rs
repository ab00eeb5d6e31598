//! Wire types that the CRDs of every system share.
//!
//! The types leave out `None` and empty lists and maps when written. They expect the nulls of a
//! manifest to have been dropped, as the API server does.

pub mod codes;
mod condition;
mod crd;
mod defaults;
mod embedded;
mod finding;
mod progress;
mod quantity;
mod reference;
mod restart;

pub use condition::{Condition, ConditionStatus};
pub use crd::{Definition, add_root_field, rule};
pub use defaults::{from_defaults, int, is_default, yes};
pub use embedded::{Core, FreeForm};
pub use finding::{Finding, Severity};
pub use progress::Progress;
pub use quantity::Quantity;
pub use reference::{LocalRef, Metadata, StringMap};
pub use restart::RestartStatus;

/// An RFC 3339 time, kept as it was written.
pub type Time = Core<k8s_openapi::apimachinery::pkg::apis::meta::v1::Time>;
