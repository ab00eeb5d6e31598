//! CassandraDatacenter: a StatefulSet per rack, and the nodes in them.

mod applied;
mod edits;
pub(crate) mod issued;
pub(crate) mod lock;
pub(crate) mod model;
mod objects;
pub(crate) mod observe;
mod perform;
pub(crate) mod plan;
#[cfg(test)]
mod tests;

use anyhow::Result;
use ballast_agent::cassandra::protocol::API_PORT;
use ballast_cassandra_api::CassandraDatacenter;
use ballast_control::{
    Driver, Kind, Object, Plan, Reader, Resolved, Restarts, Rule, Settings, Subject, Watch, Writer,
    diagnosis::Workload, kind,
};
use ballast_core_api::Finding;
use futures::future::BoxFuture;
use serde_json::Value;

use self::{applied::Applied, model::Model, observe::Observed, perform::Call};
use crate::{
    cluster::Cluster,
    names::{CLUSTER_LABEL, DECOMMISSION_ANNOTATION, OWNER_NAME_LABEL, OWNER_NAMESPACE_LABEL, set_of},
};

pub(crate) const KIND: Kind =
    Kind::new("cassandra.datastax.com/v1beta1", "CassandraDatacenter", "cassandradatacenters");

pub(crate) struct Datacenter;

impl Driver for Datacenter {
    const KIND: Kind = KIND;

    type Resource = CassandraDatacenter;
    type Model = Model;
    type Applied = Applied;
    type Observed = Observed;
    type Call = Call;

    fn watches() -> Vec<Watch> {
        let by_name =
            [kind::STATEFUL_SET, kind::SERVICE, kind::DISRUPTION_BUDGET, kind::CONFIG_MAP, crate::task::KIND];
        let by_label = [kind::POD, kind::CLAIM].map(|kind| Watch::labelled(kind, CLUSTER_LABEL));
        let slices = Watch::labelled(kind::ENDPOINT_SLICE, objects::OWN_SLICES);
        by_name.map(Watch::all).into_iter().chain(by_label).chain([slices]).collect()
    }

    fn rules() -> Vec<Rule> {
        vec![Rule::new(objects::telemetry::MONITOR, &["get", "list", "create", "patch", "delete"])]
    }

    fn resolve(resource: &CassandraDatacenter, settings: &Settings) -> Resolved<Model> {
        model::resolve(resource, settings)
    }

    fn review_edit(before: &Model, after: &Model, applied: &Applied) -> Vec<Finding> {
        edits::review(before, after, applied)
    }

    fn objects(model: &Model, applied: &Applied) -> Vec<Object> {
        objects::all(model, applied)
    }

    fn generated_secrets(model: &Model) -> Vec<String> {
        let superuser = model.superuser.generated.then(|| model.superuser.secret.clone());
        let issued = [model.names.authority_secret(), model.names.issued_secret()];
        let issued = issued.into_iter().filter(|_| model::encryption::is_issued(&model.node.settings));
        superuser.into_iter().chain([model.names.agent_secret()]).chain(issued).collect()
    }

    fn parent(manifest: &Value) -> Option<(Kind, &str, &str)> {
        let label = |key| manifest["metadata"]["labels"][key].as_str();
        Some((Cluster::KIND, label(OWNER_NAMESPACE_LABEL)?, label(OWNER_NAME_LABEL)?))
    }

    fn winds_down(manifest: &Value) -> bool {
        let metadata = &manifest["metadata"];
        let mut finalizers = metadata["finalizers"].as_array().into_iter().flatten();
        metadata["annotations"][DECOMMISSION_ANNOTATION].as_str().map(str::trim) == Some("true")
            && finalizers.any(|name| name == plan::DECOMMISSION_FINALIZER)
    }

    fn outlives_resource(model: &Model) -> bool {
        !model.delete_claims
    }

    async fn data_remains(model: &Model, _: &Applied, reader: &Reader) -> Result<bool> {
        let claims = observe::claims(model, reader).await?;
        Ok(claims.iter().any(|claim| claim.has_volume() && model.owns(&claim.metadata)))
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
        call: &Call,
        subject: &Subject<'_, Self>,
        observed: &Observed,
        writer: &Writer,
    ) -> Result<()> {
        perform::perform(call, subject.model, observed, writer).await
    }

    fn workload<'a>(model: &Model, observed: &'a Observed) -> Workload<'a> {
        let asked = observed.nodes.values().filter(|node| node.client.is_some());
        Workload {
            sets: observed.sets.iter().collect(),
            pods: observed.nodes.values().map(|node| &node.pod).collect(),
            claims: observed.claims.iter().filter(|claim| model.owns(&claim.metadata)).collect(),
            silent: asked
                .filter_map(|node| Some((&node.pod, API_PORT, node.answer.as_ref().err()?.as_str())))
                .collect(),
        }
    }

    async fn check_references(model: &Model, reader: &Reader) -> Result<Vec<Finding>> {
        Ok(plan::of_references(model, &observe::references(model, reader).await?))
    }

    fn restarts(before: &Model, after: &Model, applied: &Applied) -> Option<Restarts> {
        let pods = before.pods();
        let edited =
            before.racks.iter().filter(|rack| objects::shape(before, rack) != objects::shape(after, rack));
        let pods = edited.flat_map(|rack| pods.iter().rev().filter(|pod| set_of(pod) == rack.stateful_set));
        Restarts::new(
            "one at a time",
            pods.filter(|pod| applied.members.contains_key(*pod) && !after.stopped).cloned(),
        )
    }

    fn long_poll(_: &Subject<'_, Self>, observed: &Observed) -> Option<BoxFuture<'static, ()>> {
        observe::any_change(observed.all_nodes())
    }
}
