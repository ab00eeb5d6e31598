//! Runs MinIO tenants.

mod applied;
mod call;
mod client;
mod model;
mod objects;
mod observe;
mod plan;
mod signing;
pub mod sts;
#[cfg(test)]
mod tests;

use anyhow::Result;
use ballast_control::{
    Controller, Driver, Kind, Object, Reader, Resolved, Restarts, Rule, Settings, System, Watch, Writer,
    diagnosis::Workload, kind,
};
use ballast_core_api::Finding;
use ballast_minio_api::Tenant;
use futures::{FutureExt, future::BoxFuture};
use jiff::Timestamp;
use serde_json::Value;

use applied::Applied;
use call::Call;
use model::{Model, TENANT_LABEL};
use observe::Observed;

const TENANT: Kind = Kind::new("minio.min.io/v2", "Tenant", "tenants");

type Subject<'a> = ballast_control::Subject<'a, Tenants>;
type Plan = ballast_control::Plan<Applied, Call>;

pub fn system() -> System {
    System {
        name: "minio",
        crds: ballast_minio_api::CRDS,
        images: vec![model::DEFAULT_IMAGE.into(), model::DEFAULT_KES_IMAGE.into()],
        controllers: vec![Controller::of::<Tenants>(), Controller::of::<sts::binding::Binding>()],
    }
}

struct Tenants;

/// A pass's models, as they [run](Model::in_force).
struct InForce(Model, Option<Model>);

impl InForce {
    fn of(subject: &Subject<'_>) -> Self {
        Self(
            subject.model.in_force(subject.applied, subject.before),
            subject.before.map(|before| before.in_force(subject.applied, None)),
        )
    }

    fn subject<'a>(&'a self, subject: &Subject<'a>) -> Subject<'a> {
        Subject { model: &self.0, before: self.1.as_ref(), ..*subject }
    }
}

impl Driver for Tenants {
    const KIND: Kind = TENANT;

    type Resource = Tenant;
    type Model = Model;
    type Applied = Applied;
    type Observed = Observed;
    type Call = Call;

    fn watches() -> Vec<Watch> {
        let labelled = [kind::STATEFUL_SET, kind::POD, kind::CLAIM, signing::REQUEST]
            .map(|kind| Watch::labelled(kind, TENANT_LABEL));
        [kind::SERVICE, kind::SERVICE_ACCOUNT, kind::CONFIG_MAP, kind::DISRUPTION_BUDGET]
            .map(Watch::all)
            .into_iter()
            .chain(labelled)
            .collect()
    }

    fn rules() -> Vec<Rule> {
        signing::rules().into_iter().chain(observe::monitoring::rules()).collect()
    }

    fn resolve(tenant: &Tenant, settings: &Settings) -> Resolved<Model> {
        model::resolve(tenant, settings)
    }

    fn review_edit(before: &Model, after: &Model, applied: &Applied) -> Vec<Finding> {
        model::edit::review(before, after, applied)
    }

    fn objects(model: &Model, applied: &Applied) -> Vec<Object> {
        objects::all(model, applied)
    }

    fn generated_secrets(model: &Model) -> Vec<String> {
        let certificates: Vec<_> =
            model.all_certificates(true).into_iter().map(|certificate| certificate.secret).collect();
        let authority = (!certificates.is_empty()).then(|| model.authority_secret());
        let copy = model.tls.is_copied().then(|| model.certificates_copy());
        [objects::unread_snapshot(model)]
            .into_iter()
            .chain(authority)
            .chain(certificates)
            .chain(copy)
            .collect()
    }

    async fn data_remains(model: &Model, _: &Applied, reader: &Reader) -> Result<bool> {
        observe::has_claims(reader, &model.namespace, &model.name).await
    }

    async fn observe(subject: &Subject<'_>, reader: &Reader) -> Result<Observed> {
        observe::observe(&InForce::of(subject).subject(subject), reader).await
    }

    fn plan(subject: &Subject<'_>, observed: &Observed) -> Plan {
        plan::plan(&InForce::of(subject).subject(subject), observed)
    }

    async fn perform(call: &Call, subject: &Subject<'_>, observed: &Observed, writer: &Writer) -> Result<()> {
        call::perform(call, &InForce::of(subject).subject(subject), observed, writer).await
    }

    fn workload<'a>(_: &Model, observed: &'a Observed) -> Workload<'a> {
        let silence = observed.servers.silence.as_ref().filter(|_| observed.servers.quorum.is_none());
        Workload {
            sets: observed.sets.iter().chain(&observed.kes_set).collect(),
            pods: observed.pods.iter().chain(&observed.image_checks).chain(&observed.kes_pods).collect(),
            claims: observed.claims.iter().collect(),
            silent: Vec::from_iter(
                silence.and_then(|(pod, why)| Some((observed.pod(pod)?, client::PORT, why.as_str()))),
            ),
        }
    }

    async fn check_references(model: &Model, reader: &Reader) -> Result<Vec<Finding>> {
        Ok(plan::of_references(model, &observe::references(model, reader).await?, Timestamp::now()))
    }

    fn restarts(before: &Model, after: &Model, applied: &Applied) -> Option<Restarts> {
        plan::restarts(before, after, applied)
    }

    fn long_poll(_: &Subject<'_>, observed: &Observed) -> Option<BoxFuture<'static, ()>> {
        let client = observed.servers.client.clone().filter(|_| !observed.servers.has_quorum())?;
        Some(observe::until_quorum(client).boxed())
    }

    fn report_error(status: &mut Value, finding: &Finding) {
        plan::report_error(status, finding);
    }
}
