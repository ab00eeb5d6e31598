//! The Prometheus Operator's objects. Their kinds may not exist, so they are asked for and never watched.

use anyhow::Result;
use ballast_control::{
    Kind, ObjectRef, Reader, Rule, grant, kind,
    live::{Bare, Meta},
};
use ballast_core_api::StringMap;
use serde::Deserialize;
use serde_json::Value;

use crate::model::{Model, TENANT_LABEL};

pub const PROBE: Kind = Kind::new("monitoring.coreos.com/v1", "Probe", "probes");
const SCRAPERS: [Kind; 2] = [
    Kind::new("monitoring.coreos.com/v1", "Prometheus", "prometheuses"),
    Kind::new("monitoring.coreos.com/v1alpha1", "PrometheusAgent", "prometheusagents"),
];

#[derive(Default)]
pub struct Monitoring {
    pub is_installed: bool,
    /// The labels that a Prometheus wants on a Probe in the tenant's namespace.
    pub selector: Option<StringMap>,
    pub probes: Vec<ObjectRef>,
}

#[derive(Deserialize)]
struct Scraper {
    metadata: Meta,
    #[serde(default)]
    spec: Value,
}

pub fn rules() -> impl Iterator<Item = Rule> {
    let own = [Rule::new(PROBE, &["get", "list", "create", "patch", "delete"]), grant::RULE];
    SCRAPERS.map(|kind| Rule::new(kind, &["list"])).into_iter().chain(own)
}

pub(super) async fn read(model: &Model, reader: &Reader) -> Result<Monitoring> {
    let namespace = &model.namespace;
    if !reader.serves(PROBE, namespace).await? {
        return Ok(Monitoring::default());
    }
    let probes: Vec<Bare> = reader.labelled(PROBE, namespace, (TENANT_LABEL, &model.name)).await?;
    let probes = probes
        .iter()
        .filter(|probe| probe.metadata.made_by_ballast())
        .map(|probe| probe.metadata.reference(PROBE))
        .collect();

    let (home, mut scrapers) = (
        reader.get::<Bare>(kind::NAMESPACE, "", namespace).await?.unwrap_or_default(),
        Vec::<Scraper>::new(),
    );
    for kind in SCRAPERS {
        scrapers.extend(
            reader
                .query(kind, if model.settings.confined() { namespace } else { "" }, "resourceVersion=0")
                .await?,
        );
    }
    scrapers.retain(|Scraper { metadata, spec }| {
        let namespaces = &spec["probeNamespaceSelector"];
        spec["probeSelector"].is_object()
            && if namespaces.is_null() {
                metadata.namespace == *namespace
            } else {
                home.metadata.is_selected_by(namespaces)
            }
    });
    let is_not = |variable, value: &String| model.environment.literals.get(variable) != Some(value);
    let chosen = scrapers.iter().min_by_key(|Scraper { metadata: Meta { namespace, name, .. }, .. }| {
        (
            is_not("PROMETHEUS_NAMESPACE", namespace),
            is_not("PROMETHEUS_NAME", name),
            *namespace != model.namespace,
            namespace,
            name,
        )
    });
    Ok(Monitoring {
        is_installed: true,
        selector: chosen.map(|scraper| labels_for(&scraper.spec["probeSelector"])),
        probes,
    })
}

fn labels_for(selector: &Value) -> StringMap {
    let mut labels = StringMap::deserialize(&selector["matchLabels"]).unwrap_or_default();
    let expressions = selector["matchExpressions"].as_array().into_iter().flatten();
    let demands =
        expressions.filter(|expression| expression["operator"] == "In" || expression["operator"] == "Exists");
    labels.extend(demands.filter_map(|demand| {
        Some((demand["key"].as_str()?.into(), demand["values"][0].as_str().unwrap_or_default().into()))
    }));
    labels
}
