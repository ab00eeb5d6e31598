//! `stargate`: a Stargate resource beside each datacenter that is to have one.

use ballast_cassandra_api::K8ssandraCluster;
use ballast_control::{Object, merge::overlay};
use ballast_core_api::Finding;
use serde_json::{Value, json};

use super::{lower::Origin, merge::merge, model::Model};
use crate::{datacenter, stargate};

pub(super) fn field(origin: &Origin) -> String {
    if origin.own["stargate"].is_null() { "spec.stargate".into() } else { origin.path("stargate") }
}

/// `merged` is the datacenter's settings, with only the stores that are in use.
pub(super) fn of(
    (model, cluster): (&Model, &K8ssandraCluster),
    (datacenter, merged, origin): (&datacenter::model::Model, &Value, &Origin),
    findings: &mut Vec<Finding>,
) -> Option<Object> {
    let mut spec = json!(cluster.spec.stargate);
    merge(&mut spec, &merged["stargate"]);
    spec.as_object()?;
    findings.push(stargate::deprecation(&field(origin)));
    let stores = json!({"clientEncryptionStores": merged["clientEncryptionStores"], "serverEncryptionStores": merged["serverEncryptionStores"]});
    overlay(
        &mut spec,
        &json!({"datacenterRef": {"name": datacenter.name}, "auth": cluster.spec.auth, "cassandraEncryption": stores}),
    );
    let mut metadata = model.metadata.clone();
    overlay(
        &mut metadata,
        &json!({"labels": spec["metadata"]["labels"], "annotations": spec["metadata"]["annotations"]}),
    );
    let name = stargate::name(datacenter, "stargate");
    Some(Object::new(
        stargate::KIND,
        &datacenter.namespace,
        &name,
        json!({"metadata": metadata, "spec": spec}),
    ))
}
