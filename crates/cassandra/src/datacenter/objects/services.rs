//! The headless Services.

use ballast_agent::cassandra::protocol::PROBE_PORT;
use ballast_cassandra_api::ServiceAdditions;
use ballast_control::{Object, kind, merge};
use ballast_core_api::StringMap;
use serde_json::{Value, json};

use super::metadata;
use crate::{
    datacenter::model::{Model, series},
    names::{CLUSTER_LABEL, METRICS_LABEL, SEED_LABEL},
};

const PORTS: [(&str, u16); 4] =
    [("native", 9042), ("mgmt-api", PROBE_PORT), ("prometheus", 9103), ("metrics", 9000)];

pub(in crate::datacenter) fn own(model: &Model) -> Vec<Object> {
    let (names, additions) = (&model.names, &model.services);
    let selector = names.selector();
    let thrift = (series(&model.version) == "3.11").then_some(("thrift", 9160));
    let client_ports = PORTS.into_iter().chain([("tls-native", 9142)]).chain(thrift);
    let clients = json!({"selector": selector, "ports": ports(client_ports)});
    let all_pods = json!({"selector": selector, "ports": ports(PORTS), "publishNotReadyAddresses": true});
    let mut scraped = selector.clone();
    scraped.insert(METRICS_LABEL.into(), "true".into());
    let more_seeds = json!({"publishNotReadyAddresses": true});
    vec![
        headless(model, &names.all_pods_service(), &scraped, all_pods, additions.allpods_service.as_ref()),
        headless(model, &names.of_datacenter("service"), &selector, clients, additions.dc_service.as_ref()),
        headless(
            model,
            &names.additional_seed_service(),
            &selector,
            more_seeds,
            additions.additional_seed_service.as_ref(),
        ),
    ]
}

/// The cluster's datacenters share it.
pub(in crate::datacenter) fn seed(model: &Model) -> Object {
    let cluster = &model.names.cluster_label;
    let spec =
        json!({"selector": {CLUSTER_LABEL: cluster, SEED_LABEL: "true"}, "publishNotReadyAddresses": true});
    let labels = [(CLUSTER_LABEL.into(), cluster.clone())].into();
    headless(model, &model.names.seed_service(), &labels, spec, model.services.seed_service.as_ref())
}

fn ports(ports: impl IntoIterator<Item = (&'static str, u16)>) -> Value {
    ports.into_iter().map(|(name, port)| json!({"name": name, "port": port, "targetPort": port})).collect()
}

fn headless(
    model: &Model,
    name: &str,
    labels: &StringMap,
    mut spec: Value,
    added: Option<&ServiceAdditions>,
) -> Object {
    let mut metadata = metadata(model, labels);
    if let Some(added) = added {
        let added = json!({"labels": added.additional_labels, "annotations": added.additional_annotations});
        merge::overlay(&mut metadata, &added);
    }
    spec["clusterIP"] = json!("None");
    Object::new(kind::SERVICE, &model.namespace, name, json!({"metadata": metadata, "spec": spec}))
}
