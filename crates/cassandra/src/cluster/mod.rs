//! K8ssandraCluster: a CassandraDatacenter for each of its datacenters, and their superuser.

mod edits;
mod encryption;
mod joining;
mod lower;
mod medusa;
mod merge;
mod model;
mod observe;
mod plan;
mod reaper;
mod stargate;
mod support;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use ballast_cassandra_api::K8ssandraCluster;
use ballast_control::{
    Driver, Halt, Kind, Object, Plan, Reader, Resolved, Rule, Settings, Subject, Watch, Writer, grant, kind,
};
use ballast_core_api::Finding;
use futures::{
    FutureExt,
    future::{BoxFuture, select_all},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::{model::Model, observe::Observed};
use crate::{backup, credentials, datacenter, place::Place, repairs};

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
    /// The specs that wait for `rolling`, which is taking an edit, to come to rest.
    waiting: BTreeMap<String, Value>,
    rolling: Option<String>,
    /// Where each datacenter was created, until nothing of it is left.
    places: BTreeMap<String, Place>,
    /// The one datacenter that may found the ring without seeing the others.
    founder: Option<String>,
    /// Those that were out of sight when the founder was chosen, and may have had a ring.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    unseen: BTreeSet<String>,
    /// Those that have yet to get their data, and those that an edit has removed.
    joining: BTreeSet<String>,
    leaving: BTreeSet<String>,
    /// As each last reported them. Its nodes outlive its API server.
    seeds: BTreeMap<String, Vec<String>>,
}

#[derive(Debug)]
pub(crate) enum Call {
    GenerateSuperuser,
    CreateAuthority,
    /// Fails, which is how a deletion says what it waits for.
    Report(Finding),
}

impl Driver for Cluster {
    const KIND: Kind = Kind::new("k8ssandra.io/v1alpha1", "K8ssandraCluster", "k8ssandraclusters");
    const SPANS_CLUSTERS: bool = true;

    type Resource = K8ssandraCluster;
    type Model = Model;
    type Applied = Applied;
    type Observed = Observed;
    type Call = Call;

    fn watches() -> Vec<Watch> {
        let claims = Watch::labelled(kind::CLAIM, crate::names::CLUSTER_LABEL);
        let whole = [
            datacenter::KIND,
            kind::SERVICE,
            kind::CONFIG_MAP,
            backup::SCHEDULE,
            repairs::KIND,
            crate::stargate::KIND,
        ]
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
        edits::review(before, after, applied)
    }

    fn objects(model: &Model, _: &Applied) -> Vec<Object> {
        let of = |datacenter: &model::Datacenter| {
            let companions = model.companions(datacenter).into_iter().map(|(_, object)| object);
            [datacenter.resource.clone()].into_iter().chain(companions)
        };
        model.datacenters.iter().flat_map(of).collect()
    }

    fn generated_secrets(model: &Model) -> Vec<String> {
        (!model.external_secrets)
            .then(|| model.superuser_secret.clone())
            .into_iter()
            .chain(model.medusa.as_ref().map(|_| model.storage_secret()))
            .collect()
    }

    async fn data_remains(model: &Model, applied: &Applied, reader: &Reader) -> Result<bool> {
        observe::has_volumes(model, applied, reader).await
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

    async fn perform(call: &Call, subject: &Subject<'_, Self>, _: &Observed, writer: &Writer) -> Result<()> {
        let model = subject.model;
        match call {
            Call::GenerateSuperuser => {
                let guest = model.is_guest.then_some(&*model.name);
                writer
                    .create(&credentials::new_superuser(
                        &model.namespace,
                        &model.superuser_secret,
                        guest,
                        &model.metadata,
                    ))
                    .await
            }
            Call::CreateAuthority => {
                datacenter::issued::authority(&model.namespace, &model.names("")).create(writer).await
            }
            Call::Report(fault) => Err(Halt::Fault(fault.clone()).into()),
        }
    }

    fn long_poll(_: &Subject<'_, Self>, observed: &Observed) -> Option<BoxFuture<'static, ()>> {
        let mut changes = Vec::new();
        for (_, visit) in observed.visits() {
            if let Some(remote) = &visit.way.remote {
                changes.extend(
                    visit.datacenters.iter().map(|live| remote.changed(datacenter::KIND, &live.metadata)),
                );
            }
        }
        (!changes.is_empty()).then(|| select_all(changes).map(drop).boxed())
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
