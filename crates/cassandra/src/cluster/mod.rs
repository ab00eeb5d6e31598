//! K8ssandraCluster: a CassandraDatacenter for each of its datacenters, and their superuser.

mod lower;
mod medusa;
mod merge;
mod model;
mod observe;
mod plan;
mod reaper;
mod support;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use ballast_cassandra_api::K8ssandraCluster;
use ballast_control::{
    Driver, Kind, Object, Plan, Reader, Resolved, Rule, Settings, Subject, Watch, Writer, grant, kind,
};
use ballast_core_api::Finding;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::{model::Model, observe::Observed};
use crate::{backup, credentials, datacenter, repairs};

pub(crate) const UPSTREAM_FINALIZER: &str = "k8ssandracluster.k8ssandra.io/finalizer";

const INITIALIZED: &str = "CassandraInitialized";

pub(crate) struct Cluster;

/// What is remembered about a cluster. Its datacenters have records of their own, which guard the data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Applied {
    /// k8ssandra-operator made the datacenters.
    observed_only: bool,
    /// The datacenters that have had a node.
    started: BTreeSet<String>,
    /// Each datacenter's spec in force, which only an edit changes.
    specs: BTreeMap<String, Value>,
}

#[derive(Debug)]
pub(crate) enum Call {
    GenerateSuperuser,
}

impl Driver for Cluster {
    const KIND: Kind = Kind::new("k8ssandra.io/v1alpha1", "K8ssandraCluster", "k8ssandraclusters");

    type Resource = K8ssandraCluster;
    type Model = Model;
    type Applied = Applied;
    type Observed = Observed;
    type Call = Call;

    fn watches() -> Vec<Watch> {
        let claims = Watch::labelled(kind::CLAIM, crate::names::CLUSTER_LABEL);
        let whole = [datacenter::KIND, kind::SERVICE, kind::CONFIG_MAP, backup::SCHEDULE, repairs::KIND]
            .map(Watch::all);
        whole.into_iter().chain([claims, Watch::labelled(kind::POD, crate::names::CLUSTER_LABEL)]).collect()
    }

    fn rules() -> Vec<Rule> {
        vec![grant::RULE]
    }

    fn resolve(resource: &K8ssandraCluster, settings: &Settings) -> Resolved<Model> {
        model::resolve(resource, settings)
    }

    fn review_edit(before: &Model, after: &Model, applied: &Applied) -> Vec<Finding> {
        model::review_edit(before, after, applied)
    }

    fn objects(model: &Model, applied: &Applied) -> Vec<Object> {
        let of = |datacenter: &model::Datacenter| {
            let mut resource = datacenter.resource.clone();
            if let Some(spec) = applied.specs.get(resource.name()) {
                resource.body["spec"] = spec.clone();
            }
            [resource, datacenter.contact_points.clone()]
        };
        let schedules = model.medusa.iter().flat_map(|medusa| medusa.schedules(model));
        model.datacenters.iter().flat_map(of).chain(schedules).chain(reaper::objects(model)).collect()
    }

    fn generated_secrets(model: &Model) -> Vec<String> {
        [model.superuser_secret.clone()]
            .into_iter()
            .chain(model.medusa.as_ref().map(|_| model.storage_secret()))
            .collect()
    }

    async fn data_remains(model: &Model, _: &Applied, reader: &Reader) -> Result<bool> {
        observe::has_volumes(model, reader).await
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Observed> {
        observe::observe(subject, reader).await
    }

    fn plan(subject: &Subject<'_, Self>, observed: &Observed) -> Plan<Applied, Call> {
        plan::plan(subject, observed)
    }

    fn plan_deletion(subject: &Subject<'_, Self>, observed: &Observed) -> Plan<Applied, Call> {
        plan::deletion(subject, observed)
    }

    async fn perform(
        Call::GenerateSuperuser: &Call,
        subject: &Subject<'_, Self>,
        _: &Observed,
        writer: &Writer,
    ) -> Result<()> {
        let model = subject.model;
        writer
            .create(&credentials::new_superuser(&model.namespace, &model.superuser_secret, &model.metadata))
            .await
    }

    async fn check_references(model: &Model, reader: &Reader) -> Result<Vec<Finding>> {
        observe::references(model, reader).await
    }

    fn restate(model: &Model, child: &str, finding: Finding) -> Finding {
        model.find(child).map_or_else(|| finding.clone(), |datacenter| datacenter.origin.restate(&finding))
    }

    fn report_error(status: &mut Value, finding: &Finding) {
        status["error"] = json!(finding.to_string());
    }
}
