//! The questions that `ballast check` and the webhook ask. They use the loop's own rules, and write nothing.

use std::sync::Arc;

use anyhow::Result;
use ballast_core_api::Finding;
use serde::Serialize;
use serde_json::Value;

use super::{
    pass::{self, Pass},
    record,
};
use crate::{Driver, Reader, Settings};

/// What applying a manifest would do to what runs.
#[derive(Debug, Default)]
pub struct Preview {
    pub refusals: Vec<Finding>,
    pub restarts: Option<Restarts>,
}

#[derive(Debug, Serialize)]
pub struct Restarts {
    /// Such as "one at a time".
    pub order: &'static str,
    pub pods: Vec<String>,
}

impl Restarts {
    pub fn new(order: &'static str, pods: impl IntoIterator<Item = String>) -> Option<Self> {
        Some(Self { order, pods: pods.into_iter().collect() }).filter(|restarts| !restarts.pods.is_empty())
    }
}

fn model<D: Driver>(manifest: &Value, settings: &Settings) -> Option<D::Model> {
    let resolved = D::resolve(&pass::parse::<D>(manifest).ok()?, settings);
    resolved.model.filter(|_| !resolved.findings.iter().any(Finding::is_error))
}

pub(crate) async fn references<D: Driver>(pass: Pass) -> Result<Vec<Finding>> {
    match model::<D>(&pass.manifest, &pass.settings) {
        Some(model) => D::check_references(&model, &pass.reader).await,
        None => Ok(Vec::new()),
    }
}

pub(crate) async fn preview<D: Driver>(pass: Pass) -> Result<Preview> {
    let reference = pass.resource();
    let (Some(after), Some(stored)) =
        (model::<D>(&pass.manifest, &pass.settings), record::load(&reference, &pass.reader).await?)
    else {
        return Ok(Preview::default());
    };
    let history = pass::recall::<D>(&pass, &reference, &stored).await?;
    let Some((before, applied)) =
        history.and_then(|history| Some((history.earlier?.1.model?, history.applied)))
    else {
        return Ok(Preview::default());
    };
    let refusals = D::review_edit(&before, &after, &applied);
    let restarts = D::restarts(&before, &after, &applied).filter(|_| refusals.is_empty());
    Ok(Preview { refusals, restarts })
}

pub(crate) fn restate<D: Driver>(
    manifest: &Value,
    settings: &Settings,
    child: &str,
    finding: Finding,
) -> Finding {
    match model::<D>(manifest, settings) {
        Some(model) => D::restate(&model, child, finding),
        None => finding,
    }
}

impl Pass {
    /// Outside the loop: every read goes to `client`.
    pub(crate) fn detached(
        kind: crate::Kind,
        manifest: &Value,
        settings: &Settings,
        client: kube::Client,
    ) -> Self {
        let reader = Arc::new(Reader::uncached(client));
        Self {
            kind,
            manifest: manifest.clone(),
            reader,
            settings: Arc::new(settings.clone()),
            fleet: Arc::default(),
        }
    }
}
