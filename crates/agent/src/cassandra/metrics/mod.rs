//! Serves Cassandra's metrics to Prometheus. Nothing is read until a scrape asks.

mod exposition;
mod naming;
pub(super) mod settings;
#[cfg(test)]
mod tests;

use std::{env, path::Path, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Router,
    body::Body,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use futures::stream;
use serde_json::json;
use tokio::{net::TcpListener, sync::Mutex};

pub use self::naming::Rule;
use self::{exposition::Series, naming::Labels, settings::Metrics};
use super::{
    agent::Agent,
    api::Refusal,
    jolokia::SHIM,
    protocol::{Node, Phase},
};
use crate::mutual;

/// Where users of cass-operator mount their settings.
const UPSTREAM_FILE: &str = "/opt/management-api/configs/metrics-collector.yaml";
/// A scrape is sent in parts, so that its size does not decide the agent's memory.
const AT_ONCE: usize = 200;

struct Exporter {
    agent: Arc<Agent>,
    settings: Metrics,
    rules: Vec<Rule>,
    /// With the version of the registry that it was made from.
    catalogue: Mutex<Option<(i32, Arc<[Series]>)>>,
}

pub(super) async fn serve(agent: &Arc<Agent>) -> Result<()> {
    let settings: Metrics = if Path::new(UPSTREAM_FILE).exists() {
        serde_saphyr::from_str(&super::read(UPSTREAM_FILE.as_ref())?).context(UPSTREAM_FILE)?
    } else {
        agent.config.metrics.clone()
    };
    let rules =
        settings.relabels.iter().map(Rule::new).collect::<Result<_, _>>().context("a rule's regex")?;
    let (endpoint, any) = (settings.endpoint.clone(), agent.pod.any_address().to_string());
    let port = endpoint.port().context("the port")?;
    let address = endpoint.address.filter(|address| !address.is_empty()).unwrap_or(any);
    let tcp = TcpListener::bind((&*address, port))
        .await
        .with_context(|| format!("cannot listen on port {port}"))?;
    let exporter = Exporter { agent: Arc::clone(agent), settings, rules, catalogue: Mutex::default() };
    let routes = Router::new().route("/metrics", get(scrape)).with_state(Arc::new(exporter));
    match endpoint.tls {
        Some(tls) => {
            let files = [tls.authority, tls.certificate, tls.key].map(Into::into);
            tokio::spawn(axum::serve(mutual::listener_for(tcp, files, None), routes).into_future())
        }
        None => tokio::spawn(axum::serve(tcp, routes).into_future()),
    };
    Ok(())
}

async fn scrape(State(exporter): State<Arc<Exporter>>) -> Result<impl IntoResponse, Refusal> {
    let unavailable = |reason: String| (StatusCode::SERVICE_UNAVAILABLE, reason);
    let state = exporter.agent.state();
    let is_up = |node: &Node| state.phase != Phase::Starting || node.mode == "JOINING";
    let node =
        state.node.clone().filter(is_up).ok_or_else(|| unavailable("Cassandra has not started".into()))?;
    let catalogue = exporter.catalogue(&node).await.map_err(|error| unavailable(format!("{error:#}")))?;
    let counts_nanoseconds = ["3.", "4.0."].iter().any(|series| node.release_version.starts_with(series));
    let per_microsecond = if counts_nanoseconds { 1000.0 } else { 1.0 };
    let parts = stream::try_unfold((0, String::new()), move |(done, mut typed)| {
        let (exporter, catalogue) = (Arc::clone(&exporter), Arc::clone(&catalogue));
        async move {
            let Some(part) = catalogue.chunks(AT_ONCE).nth(done) else { return anyhow::Ok(None) };
            let names: Vec<_> = part.iter().map(|series| &series.source).collect();
            let readings: String = exporter.agent.jolokia.call(SHIM, "metrics", json!([names])).await?;
            let mut text = String::new();
            for (series, reading) in part.iter().zip(readings.lines()) {
                series.write(reading, per_microsecond, &mut typed, &mut text);
            }
            Ok(Some((text, (done + 1, typed))))
        }
    });
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], Body::from_stream(parts)))
}

impl Exporter {
    async fn catalogue(&self, node: &Node) -> Result<Arc<[Series]>> {
        let (jolokia, mut held) = (&self.agent.jolokia, self.catalogue.lock().await);
        let version = jolokia.call(SHIM, "metricsVersion", json!([])).await?;
        if let Some((_, known)) = held.as_ref().filter(|(of, _)| *of == version) {
            return Ok(Arc::clone(known));
        }
        let names: Vec<String> = jolokia.call(SHIM, "metricNames", json!([])).await?;
        let few = self.settings.few_per_table && self.rules.is_empty();
        let fresh = catalogue(&names, &self.common_labels(node), &self.rules, few).into();
        Ok(Arc::clone(&held.insert((version, fresh)).1))
    }

    fn common_labels(&self, node: &Node) -> Labels {
        let (config, pod) = (&self.agent.config, &self.agent.pod);
        let own = [
            ("cluster", config.cluster_name.clone()),
            ("datacenter", config.datacenter.clone()),
            ("host", node.host_id.clone()),
            ("instance", pod.address(config.host_ip_for_peers).to_string()),
            ("node_name", env::var("NODE_NAME").unwrap_or_default()),
            ("pod_name", pod.name.clone()),
            ("rack", pod.rack.clone()),
        ];
        let added = self.settings.labels.env.iter();
        let added = added.filter_map(|(label, variable)| Some((label.clone(), env::var(variable).ok()?)));
        own.map(|(label, value)| (label.into(), value)).into_iter().chain(added).collect()
    }
}

/// In the order of their names, since the format wants each family in one piece.
fn catalogue(names: &[String], common: &Labels, rules: &[Rule], few_per_table: bool) -> Vec<Series> {
    let series = |name: &str, shown: &str| {
        let mut labels = common.clone();
        naming::describe(shown, &mut labels);
        let stays = (!few_per_table || naming::is_among_few(&labels))
            && rules.iter().all(|rule| rule.apply(&mut labels));
        stays.then(|| Series::new(name.into(), &labels))
    };
    let mut all: Vec<_> = names
        .iter()
        .flat_map(|name| [series(name, name), naming::former(name).and_then(|former| series(name, &former))])
        .flatten()
        .collect();
    all.sort();
    // Prometheus would refuse a scrape that has one series twice.
    all.dedup_by(|one, other| one.is_same(other));
    all
}
