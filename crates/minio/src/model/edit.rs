//! The edits that a tenant with data cannot take.

use ballast_control::{merge, quantity};
use ballast_core_api::Finding;
use serde_json::{Value, json};

use super::{Model, Pool, Shape};
use crate::applied::Applied;

const RESTORE: &str = "Put it back. To start afresh, delete the Tenant and its claims.";

pub fn review(before: &Model, after: &Model, applied: &Applied) -> Vec<Finding> {
    let (before, running) = (before.in_force(applied, None), after.in_force(applied, Some(before)));
    let mut findings = hidden_data(&running, applied);
    let formatted = |pool: &&Pool| {
        applied.pool(&pool.shape.name).is_some_and(|record| record.formatted && !record.drained)
    };
    // That is what a renamed pool looks like.
    if findings.is_empty() && applied.holds_data() && !after.pools.iter().any(|pool| formatted(&pool)) {
        let fix = "Put it back. To move the data, add a pool first, and then remove the old one.";
        findings.push(Finding::error(
            "PoolRemoved",
            "spec.pools",
            "No pool that holds data would be left.",
            fix,
        ));
    }
    let names_a_key_server = after.environment.literals.keys().any(|name| name.starts_with("MINIO_KMS_"));
    if applied.holds_data() && before.kes.is_some() && after.kes.is_none() && !names_a_key_server {
        let fix =
            "Put it back, or name another server with the same keys in spec.env (MINIO_KMS_KES_ENDPOINT).";
        findings.push(Finding::error(
            "HidesData",
            "spec.kes",
            "Without KES, encrypted objects cannot be read.",
            fix,
        ));
    }
    if applied.inherited {
        let cause = "MinIO's own operator created this tenant. This version only observes it, and carries out no edit.";
        findings.push(Finding::error("ObservedOnly", "spec", cause, "Undo the edit."));
    }
    if !findings.is_empty() {
        return findings;
    }
    let fixed = |field: String| {
        let cause = "Only the size of the claims can change once a pool holds data.";
        Finding::error(
            "Immutable",
            field,
            cause,
            "Put it back. To move the data, add a pool and remove this one.",
        )
    };
    for pool in after.pools.iter().filter(formatted) {
        let Some(earlier) = before.pools.iter().find(|earlier| earlier.set == pool.set) else { continue };
        let field = format!("{}.volumeClaimTemplate", pool.field);
        if !same(&claim(earlier), &claim(pool)) {
            findings.push(fixed(field));
        } else if quantity::bytes_of(pool.drive_size()) < quantity::bytes_of(earlier.drive_size()) {
            let cause =
                format!("A claim of {} cannot shrink to {}.", earlier.drive_size(), pool.drive_size());
            findings.push(Finding::error("StorageShrinks", field, cause, "Put it back."));
        }
    }
    let side_claims = |model: &Model| model.spec.side_cars.clone().unwrap_or_default().volume_claim_templates;
    if applied.holds_data() && side_claims(&before) != side_claims(after) {
        findings.push(fixed("spec.sideCars.volumeClaimTemplates".into()));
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
    for (index, record) in applied
        .pools
        .iter()
        .filter(|record| !record.drained)
        .enumerate()
        .filter(|(_, record)| record.formatted)
    {
        let Shape { name, servers, volumes, claim } = &record.shape;
        let Some(position) = model.pools.iter().position(|pool| pool.shape.name == *name) else {
            let cause = format!("Pool {name} holds data, and has not been drained.");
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

/// Without its size.
fn claim(pool: &Pool) -> Value {
    let mut template = Value::from(pool.spec.volume_claim_template.clone());
    template["spec"]["resources"]["requests"]["storage"].take();
    json!({"labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"], "spec": template["spec"]})
}

/// `1Gi` for `1024Mi` is no edit.
fn same(one: &Value, other: &Value) -> bool {
    merge::contains(one, other) && merge::contains(other, one)
}
