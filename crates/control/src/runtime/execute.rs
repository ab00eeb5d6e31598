//! Takes the steps of a plan.

use anyhow::{Context, Result};
use ballast_core_api::{Finding, Severity};
use serde_json::json;

use crate::{Action, Driver, Halt, Step, Subject, Writer, directive::PAUSED_BY_PARENT, remote::Remote};

#[derive(Default)]
pub(super) struct Outcome {
    /// The calls that succeeded.
    pub calls: Vec<String>,
    /// Why the remaining steps were not taken.
    pub halt: Option<Halt>,
    pub side_concern_failed: bool,
    pub warnings: Vec<Finding>,
}

pub(super) async fn execute<D: Driver>(
    steps: &[Step<D::Call>],
    subject: &Subject<'_, D>,
    observed: &D::Observed,
    writer: &Writer,
) -> Outcome {
    let mut outcome = Outcome::default();
    for Step { action, side_concern, remote } in steps {
        let writer = remote.as_ref().map_or(writer, Remote::writer);
        let result =
            take(action, subject, observed, writer).await.with_context(|| format!("Cannot {action}"));
        match (result.map_err(Halt::classify), side_concern) {
            (Ok(()), _) => {
                if let Action::Call(call) = action {
                    tracing::info!(?call, "called");
                    outcome.calls.push(format!("{call:?}"));
                }
            }
            (Err(halt), None) => {
                outcome.halt = Some(halt);
                break;
            }
            (Err(halt), Some(field)) => {
                outcome.side_concern_failed = true;
                if let Halt::Fault(finding) = halt {
                    outcome.warnings.push(Finding {
                        severity: Severity::Warning,
                        field: field.clone(),
                        ..finding
                    });
                }
            }
        }
    }
    outcome
}

async fn take<D: Driver>(
    action: &Action<D::Call>,
    subject: &Subject<'_, D>,
    observed: &D::Observed,
    writer: &Writer,
) -> Result<()> {
    match action {
        Action::Apply(object) => writer.apply(object).await,
        Action::Create(object) => writer.create(object).await,
        Action::Patch(target, patch) => writer.patch(target, None, patch.clone()).await,
        Action::SetStatus(target, status) => writer.set_status(target, status).await,
        Action::Pause(target, paused) => {
            let annotations = json!({PAUSED_BY_PARENT: paused.then_some("true")});
            writer.patch(target, None, json!({"metadata": {"annotations": annotations}})).await
        }
        Action::Delete(target) => writer.delete(target).await,
        Action::Abandon(target) => writer.delete_within(target, Some(0)).await,
        Action::Finalizer { on, name, present } => writer.set_finalizer(on, name, *present).await,
        Action::Call(call) => D::perform(call, subject, observed, writer).await,
    }
}
