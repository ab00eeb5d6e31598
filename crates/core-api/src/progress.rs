//! How far a transfer has come.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How far the present step has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// The bytes that are done.
    pub done_bytes: i64,
    /// The bytes in all.
    pub total_bytes: i64,
}
