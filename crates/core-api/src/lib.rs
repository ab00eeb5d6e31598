//! Wire types that the CRDs of every system share.

mod condition;
mod finding;

pub use condition::{Condition, ConditionStatus};
pub use finding::{Finding, Severity};
