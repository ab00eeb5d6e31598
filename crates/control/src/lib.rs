//! What every system shares: the control loop, and the pure helpers that its planners use.
//!
//! Start at [`Driver`], which a system implements for each kind that it runs.

mod api;
pub mod budget;
mod cache;
pub mod certificates;
pub mod diagnosis;
pub mod directive;
mod driver;
pub mod grant;
mod halt;
pub mod job;
pub mod kind;
pub mod leader;
pub mod live;
pub mod merge;
mod metrics;
mod object;
pub mod pki;
mod plan;
pub mod pod;
pub mod quantity;
mod reader;
pub mod remote;
pub mod rollout;
mod runtime;
pub mod schedule;
pub mod secret;
mod settings;
pub mod spelling;
mod system;
pub mod trust;
pub mod volume;
mod writer;

pub use cache::Watch;
pub use driver::{Driver, Resolved, Subject};
pub use halt::Halt;
pub use kind::Kind;
pub use metrics::{GoodBackup, Metrics};
pub use object::{DIGEST_ANNOTATION, Object, ObjectRef, Owner, digest};
pub use plan::{Action, Plan, Step};
pub use reader::Reader;
pub use runtime::{
    Operator,
    inspect::{Preview, Restarts},
};
pub use settings::Settings;
pub use system::{Controller, Rendered, Rule, System};
pub use writer::Writer;
