//! Disruption budgets, which pace a drain.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Reader, kind, live::Meta};

/// The spec of a budget for the pods with these labels. `limit` is `minAvailable` or `maxUnavailable`.
///
/// A pod that is not ready serves nobody, and must not hold up a drain, unless it `holds_data` itself.
pub fn spec(labels: &Value, (limit, count): (&str, Value), holds_data: bool) -> Value {
    let policy = if holds_data { "IfHealthyBudget" } else { "AlwaysAllow" };
    json!({limit: count, "selector": {"matchLabels": labels}, "unhealthyPodEvictionPolicy": policy})
}

/// The budgets in a namespace that Ballast did not make. Kubernetes never evicts a pod that has two.
#[derive(Clone, Debug, Default)]
pub struct Foreign(Vec<Budget>);

#[derive(Clone, Debug, Deserialize)]
struct Budget {
    metadata: Meta,
    #[serde(default)]
    spec: Value,
}

impl Foreign {
    pub async fn read(reader: &Reader, namespace: &str) -> Result<Self> {
        let mut budgets: Vec<Budget> = reader.all(kind::DISRUPTION_BUDGET, namespace).await?;
        budgets.retain(|budget| !budget.metadata.made_by_ballast());
        Ok(Self(budgets))
    }

    /// Whether one of them selects the pods that are made from this template.
    pub fn covers(&self, template: &Value) -> bool {
        let pod = Meta::deserialize(&template["metadata"]).unwrap_or_default();
        self.0
            .iter()
            .any(|budget| budget.spec["selector"].is_object() && pod.is_selected_by(&budget.spec["selector"]))
    }
}
