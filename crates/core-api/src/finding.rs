//! What Ballast has to say about a field.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::codes::{self, Origin};

/// Something that is wrong with a resource or has no effect, and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// A stable name for this kind of finding, in upper camel case.
    pub code: String,
    /// An error stops the spec from being applied; a warning does not.
    pub severity: Severity,
    /// The path of the field, such as `spec.pools[0].servers`.
    pub field: String,
    /// What is wrong.
    pub cause: String,
    /// What to change.
    pub fix: String,
    /// The object in which it shows, such as `Pod/db-0`, if that is not the resource itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Severity {
    Error,
    Warning,
}

impl Finding {
    pub fn error(
        code: &str,
        field: impl Into<String>,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        debug_assert!(codes::origin(code).is_some(), "{code} is not in codes.txt");
        Self {
            object: None,
            code: code.into(),
            severity: Severity::Error,
            field: field.into(),
            cause: cause.into(),
            fix: fix.into(),
        }
    }

    pub fn warning(
        code: &str,
        field: impl Into<String>,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self { severity: Severity::Warning, ..Self::error(code, field, cause, fix) }
    }

    pub fn about(self, kind: &str, name: &str) -> Self {
        Self { object: Some(format!("{kind}/{name}")), ..self }
    }

    pub fn origin(&self) -> Origin {
        codes::origin(&self.code).unwrap_or(Origin::Cluster)
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} {}", self.field, self.cause, self.fix)
    }
}
