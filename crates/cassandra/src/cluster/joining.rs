//! What a datacenter that joins the ring later is told about getting its data.

use std::collections::BTreeMap;

use ballast_cassandra_api::K8ssandraCluster;
use ballast_control::directive;
use ballast_core_api::Finding;
use serde_json::Value;

use super::model::Model;
use crate::{datacenter::model::outside::Rebuild, keyspaces::Factors};

pub(super) const REPLICATION_ANNOTATION: &str = "k8ssandra.io/dc-replication";
const SOURCE_ANNOTATION: &str = "k8ssandra.io/rebuild-src-dc";

/// As far as the datacenter's own settings say.
pub(super) fn of(merged: &Value) -> Rebuild {
    let given = &merged["rebuild"];
    Rebuild {
        source: given["sourceDc"].as_str().filter(|name| !name.is_empty()).map(String::from),
        at_once: given["maxConcurrentRebuilds"].as_u64().and_then(|count| count.try_into().ok()),
        keyspaces: None,
    }
}

/// Adds what the cluster's annotations say. A datacenter may be given by either of its names.
pub(super) fn complete(model: &mut Model, resource: &K8ssandraCluster) -> Option<Finding> {
    let annotation = |key| {
        resource
            .metadata
            .annotations
            .as_ref()?
            .get(key)
            .map(|text| text.trim())
            .filter(|text| !text.is_empty())
    };
    let replication =
        serde_json::from_str::<BTreeMap<String, Factors>>(annotation(REPLICATION_ANNOTATION).unwrap_or("{}"));
    let in_ring: BTreeMap<_, _> =
        model.datacenters.iter().map(|one| (one.name().to_owned(), one.in_ring.clone())).collect();
    for datacenter in &mut model.datacenters {
        let listed = |name: &str| replication.as_ref().ok()?.get(name).cloned();
        // One that the annotation leaves out or misspells would otherwise be ready with no replicas.
        let unlisted = replication.as_ref().is_ok_and(|all| !all.is_empty()).then(Factors::new);
        let keyspaces = listed(&datacenter.in_ring).or_else(|| listed(datacenter.name())).or(unlisted);
        let source = datacenter.rebuild.source.take().or(annotation(SOURCE_ANNOTATION).map(String::from));
        let source = source.map(|name| in_ring.get(&name).cloned().unwrap_or(name));
        datacenter.rebuild = Rebuild {
            keyspaces,
            source: source.filter(|name| *name != datacenter.in_ring),
            ..datacenter.rebuild
        };
    }
    let field = directive::field(REPLICATION_ANNOTATION);
    let fix = r#"Write it as {"dc2": {"keyspace": 3}}, with each datacenter as the spec names it."#;
    let cause = match replication {
        Ok(listed) => {
            let name = listed
                .into_keys()
                .find(|name| in_ring.iter().all(|(one, other)| one != name && other != name))?;
            format!("The cluster has no datacenter {name}.")
        }
        Err(error) => {
            model.replication_is_unreadable = true;
            format!("It cannot be read, so no datacenter is added: {error}.")
        }
    };
    Some(Finding::warning("InvalidValue", field, cause, fix))
}
