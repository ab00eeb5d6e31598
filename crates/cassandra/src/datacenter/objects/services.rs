//! The Services.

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

/// Selects the EndpointSlices that Ballast writes.
pub(crate) const OWN_SLICES: &str = "endpointslice.kubernetes.io/managed-by=ballast.dev";

pub(in crate::datacenter) fn own(model: &Model) -> Vec<Object> {
    let (names, additions) = (&model.names, &model.services);
    let selector = names.selector();
    let common = [
        ("native", model.node_ports.cql()),
        ("mgmt-api", PROBE_PORT),
        ("prometheus", 9103),
        ("metrics", model.telemetry.port),
    ];
    let common =
        common.into_iter().filter(|(name, port)| *name != "prometheus" || *port != model.telemetry.port);
    let thrift = (series(&model.version) == "3.11").then_some(("thrift", 9160));
    let client_ports = common.clone().chain([("tls-native", 9142)]).chain(thrift);
    let clients = json!({"selector": selector, "ports": ports(client_ports)});
    let all_pods = json!({"selector": selector, "ports": ports(common), "publishNotReadyAddresses": true});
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

/// Each host passes connections on to its own pod, also while that one joins the ring.
pub(in crate::datacenter) fn node_port(model: &Model) -> Option<Object> {
    let named = [("internode", model.node_ports.internode), ("native", model.node_ports.native)];
    let port = |(name, port): (&str, Option<(_, u16)>)| {
        port.map(|(_, port)| json!({"name": name, "port": port, "targetPort": port, "nodePort": port}))
    };
    let selector = model.names.selector();
    let spec = json!({
        "type": "NodePort",
        "externalTrafficPolicy": "Local",
        "publishNotReadyAddresses": true,
        "selector": selector,
        "ports": named.into_iter().filter_map(port).collect::<Value>(),
    });
    let (name, added) =
        (model.names.of_datacenter("node-port-service"), model.services.node_port_service.as_ref());
    model.node_ports.any().then(|| service(model, &name, &selector, &spec, added))
}

/// The addresses behind the additional seeds' Service, through which nodes find them with no operator.
pub(in crate::datacenter) fn outside_seeds(model: &Model) -> Vec<Object> {
    let service = model.names.additional_seed_service();
    let mut labels = model.names.selector();
    labels.insert("kubernetes.io/service-name".into(), service.clone());
    labels.extend(OWN_SLICES.split_once('=').map(|(key, value)| (key.into(), value.into())));
    let slice = |family: &str| {
        let addresses = model.outside.addresses.iter().filter(|ip| ip.is_ipv4() == (family == "IPv4"));
        let endpoints: Vec<_> =
            addresses.map(|ip| json!({"addresses": [ip], "conditions": {"ready": true}})).collect();
        let ports = [json!({"name": "internode", "port": 7000, "protocol": "TCP"})];
        let body = json!({"metadata": metadata(model, &labels), "addressType": family, "endpoints": endpoints, "ports": ports});
        let name = format!("{service}-{}", family.to_lowercase());
        (!endpoints.is_empty()).then(|| Object::new(kind::ENDPOINT_SLICE, &model.namespace, &name, body))
    };
    ["IPv4", "IPv6"].into_iter().filter_map(slice).collect()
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
    spec["clusterIP"] = json!("None");
    service(model, name, labels, &spec, added)
}

fn service(
    model: &Model,
    name: &str,
    labels: &StringMap,
    spec: &Value,
    added: Option<&ServiceAdditions>,
) -> Object {
    let mut metadata = metadata(model, labels);
    if let Some(added) = added {
        let added = json!({"labels": added.additional_labels, "annotations": added.additional_annotations});
        merge::overlay(&mut metadata, &added);
    }
    Object::new(kind::SERVICE, &model.namespace, name, json!({"metadata": metadata, "spec": spec}))
}
