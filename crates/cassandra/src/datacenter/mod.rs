//! CassandraDatacenter: a StatefulSet per rack, and the nodes in them.

mod applied;
mod edits;
pub(crate) mod model;
mod objects;
mod observe;
mod perform;
mod plan;
#[cfg(test)]
mod tests;

use anyhow::Result;
use ballast_cassandra_api::CassandraDatacenter;
use ballast_control::{Driver, Kind, Object, Plan, Reader, Resolved, Settings, Subject, Watch, Writer, kind};
use ballast_core_api::Finding;
use futures::future::BoxFuture;

use self::{applied::Applied, model::Model, observe::Observed, perform::Call};
use crate::names::CLUSTER_LABEL;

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
        let by_name = [kind::STATEFUL_SET, kind::SERVICE, kind::DISRUPTION_BUDGET, kind::CONFIG_MAP];
        let by_label = [kind::POD, kind::CLAIM].map(|kind| Watch::labelled(kind, CLUSTER_LABEL));
        by_name.map(Watch::all).into_iter().chain(by_label).collect()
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
        superuser.into_iter().chain([model.names.agent_secret()]).collect()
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

    fn long_poll(_: &Subject<'_, Self>, observed: &Observed) -> Option<BoxFuture<'static, ()>> {
        observe::any_change(observed)
    }
}
