//! `telemetry`: what the agents serve, and who fetches it.

use ballast_agent::cassandra::{metrics::Rule, protocol::Metrics};
use ballast_cassandra_api::CassandraDatacenter;
use ballast_core_api::{Finding, StringMap};
use serde::Deserialize;
use serde_json::json;

use super::vector::Vector;
use crate::{findings::no_effect, names::OWNER_NAME_LABEL};

const FIELD: &str = "spec.telemetry.cassandra";

/// Cassandra's and the agent's.
const TAKEN_PORTS: [u16; 10] = [7000, 7001, 7198, 7199, 8080, 8443, 8444, 9042, 9142, 9160];

#[derive(Clone, Debug, Default)]
pub(crate) struct Telemetry {
    pub metrics: Metrics,
    pub port: u16,
    /// The labels of the ServiceMonitor, if there is to be one.
    pub monitor: Option<StringMap>,
    pub vector: Option<Vector>,
}

impl Telemetry {
    pub fn of(resource: &CassandraDatacenter, findings: &mut Vec<Finding>) -> Self {
        let given = resource.spec.telemetry.clone().unwrap_or_default();
        let mut refuse = |field: &str, cause: String, fix: &str| {
            findings.push(Finding::error("InvalidValue", format!("{FIELD}.{field}"), cause, fix));
        };
        let mut metrics =
            Metrics::deserialize(json!(given.cassandra.unwrap_or_default())).unwrap_or_else(|_| {
                refuse(
                    "endpoint.tls",
                    "It lacks one of its three files.".into(),
                    "Give ca.crt, tls.crt and tls.key.",
                );
                Metrics::default()
            });
        // As upstream: k8ssandra-operator thins them out, and cass-operator does not.
        metrics.few_per_table =
            resource.metadata.labels.iter().any(|labels| labels.contains_key(OWNER_NAME_LABEL));
        let port = metrics.endpoint.port().unwrap_or_default();
        if port <= 1024 || TAKEN_PORTS.contains(&port) {
            refuse(
                "endpoint.port",
                "The agent cannot listen there.".into(),
                "Choose a port from 1025 to 65535 that nothing else in the pod uses.",
            );
        }
        for (index, rule) in metrics.relabels.iter().enumerate() {
            if let Err(error) = Rule::new(rule) {
                refuse(
                    &format!("relabels[{index}].regex"),
                    format!("It cannot be read: {error}."),
                    "Correct it.",
                );
            }
        }
        for (index, action) in
            metrics.relabels.iter().map(|rule| rule.action.clone().unwrap_or_default()).enumerate()
        {
            if !Rule::ACTIONS.contains(&&*action.to_lowercase()) {
                findings.push(no_effect(
                    format!("{FIELD}.relabels[{index}]"),
                    "as upstream, a node only replaces, keeps and drops",
                ));
            }
        }
        if given.mcac.is_some_and(|mcac| {
            mcac.enabled == Some(true) || mcac.metric_filters.is_some_and(|all| !all.is_empty())
        }) {
            findings
                .push(no_effect("spec.telemetry.mcac", "metrics have only their org_apache_cassandra names"));
        }
        let vector = given.vector.filter(|vector| vector.enabled == Some(true));
        Self {
            vector: vector.map(|vector| Vector::of(&vector, &metrics.endpoint, findings)),
            monitor: given.prometheus.filter(|it| it.enabled == Some(true)).map(|it| it.common_labels),
            metrics,
            port,
        }
    }
}
