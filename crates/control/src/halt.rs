//! Why a pass stopped short.

use ballast_core_api::Finding;

/// Return one from `observe` or `perform` to choose what status says. Any other error becomes a
/// [`Halt::Fault`] with its own text. The pass is tried again in every case, at a growing interval.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    /// The plan was made from an old view. Status is left as it is.
    #[error("the plan was made from an old view")]
    Stale,
    /// Nothing is wrong, but it is too early. `Ready` is false with this message, and there is no event.
    #[error("{0}")]
    Waiting(String),
    #[error("{0}")]
    Fault(Finding),
}

impl Halt {
    pub(crate) fn classify(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(|error| {
            Self::Fault(Finding::error(
                "StepFailed",
                "spec",
                format!("{error:#}."),
                "Ballast keeps trying; remove the cause if this lasts.",
            ))
        })
    }
}
