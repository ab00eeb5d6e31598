//! What Ballast has to say about a field.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
        Self {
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

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} {}", self.field, self.cause, self.fix)
    }
}
