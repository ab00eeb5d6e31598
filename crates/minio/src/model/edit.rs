//! The edits that a tenant with data cannot take.

use ballast_control::merge;
use ballast_core_api::Finding;
use serde_json::{Value, json};

use super::{Model, Pool, Shape};
use crate::applied::Applied;

const RESTORE: &str = "Put it back. To start afresh, delete the Tenant and its claims.";

pub fn review(before: &Model, after: &Model, applied: &Applied) -> Vec<Finding> {
    let mut findings = hidden_data(after, applied);
    if applied.inherited {
        let cause = "MinIO's own operator created this tenant. This version only observes it, and carries out no edit.";
        findings.push(Finding::error("ObservedOnly", "spec", cause, "Undo the edit."));
    }
    if !findings.is_empty() {
        return findings;
    }
    let formatted = |pool: &&Pool| applied.pool(&pool.shape.name).is_some_and(|record| record.formatted);
    let mut refuse = |field: String| {
        let cause = "This version does not change the claims of a pool that holds data.";
        findings.push(Finding::error("NotSupported", field, cause, "Put it back. Add a pool to grow."));
    };
    for pool in after.pools.iter().filter(formatted) {
        let earlier = before.pools.iter().find(|earlier| earlier.set == pool.set);
        if earlier.is_some_and(|earlier| !same(&claim(earlier), &claim(pool))) {
            refuse(format!("{}.volumeClaimTemplate", pool.field));
        }
    }
    let side_claims = |model: &Model| model.spec.side_cars.clone().unwrap_or_default().volume_claim_templates;
    if applied.holds_data() && side_claims(before) != side_claims(after) {
        refuse("spec.sideCars.volumeClaimTemplates".into());
    }
    findings
}

/// Where the spec would send the servers away from drives that they have formatted. They would not fail: they
/// would come up healthy, without the data.
pub fn hidden_data(model: &Model, applied: &Applied) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut refuse = |field: String, was: String| {
        let cause =
            format!("It was {was} when the drives were formatted, and changing it would hide their data.");
        findings.push(Finding::error("HidesData", field, cause, RESTORE));
    };
    if applied.holds_data() {
        let (then, now) = (&applied.paths, &model.paths);
        for (field, then, now) in [("mountPath", &then.mount, &now.mount), ("subPath", &then.sub, &now.sub)] {
            if then != now {
                refuse(format!("spec.{field}"), format!("{then:?}"));
            }
        }
    }
    let mut removed = Vec::new();
    for (index, record) in applied.pools.iter().enumerate().filter(|(_, record)| record.formatted) {
        let Shape { name, servers, volumes, claim } = &record.shape;
        let Some(position) = model.pools.iter().position(|pool| pool.shape.name == *name) else {
            let cause = format!("Pool {name} holds data, and this version cannot drain a pool.");
            removed.push(Finding::error("PoolRemoved", "spec.pools", cause, RESTORE));
            continue;
        };
        let Pool { shape, field, .. } = &model.pools[position];
        if position != index && removed.is_empty() {
            refuse(field.clone(), format!("spec.pools[{index}]"));
        }
        for (part, then, now) in [
            ("servers", json!(servers), json!(shape.servers)),
            ("volumesPerServer", json!(volumes), json!(shape.volumes)),
            ("volumeClaimTemplate.metadata.name", json!(claim), json!(shape.claim)),
        ] {
            if then != now {
                refuse(format!("{field}.{part}"), then.to_string());
            }
        }
    }
    findings.extend(removed);
    findings
}

fn claim(pool: &Pool) -> Value {
    let template = &pool.spec.volume_claim_template;
    json!({"labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"], "spec": template["spec"]})
}

/// `1Gi` for `1024Mi` is no edit.
fn same(one: &Value, other: &Value) -> bool {
    merge::contains(one, other) && merge::contains(other, one)
}
