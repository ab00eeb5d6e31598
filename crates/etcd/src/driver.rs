//! One driver, for either API. They differ in how a spec is read and how status is spelled.

use std::{collections::BTreeSet, marker::PhantomData};

use anyhow::Result;
use ballast_control::{
    Driver, Kind, Object, Plan, Reader, Resolved, Restarts, Rule, Settings, Subject, Watch, Writer,
    diagnosis::Workload, kind,
};
use ballast_core_api::Finding;
use ballast_etcd_api::{v1alpha1, v1alpha2};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    applied::Applied,
    call::Call,
    defrag,
    model::{self, CLIENT_PORT, Model},
    objects::{self, MEMBER, certificates::CERTIFICATE},
    observe::{self, Answer, Observed, Seat},
    plan,
};

pub const MANAGED: &str = "app.kubernetes.io/managed-by=etcd-operator";

pub trait Resource: Serialize + DeserializeOwned + Send + Sync + 'static {
    const KIND: Kind;
    /// What owns the pods.
    const WORKLOAD: Kind;

    fn resolve(&self, settings: &Settings) -> Resolved<Model>;
    fn reported(&self) -> Value;
}

impl Resource for v1alpha1::EtcdCluster {
    const KIND: Kind = Kind::new("etcd.aenix.io/v1alpha1", "EtcdCluster", "etcdclusters");
    const WORKLOAD: Kind = kind::STATEFUL_SET;

    fn resolve(&self, settings: &Settings) -> Resolved<Model> {
        model::v1alpha1::resolve(self, settings)
    }

    fn reported(&self) -> Value {
        json!(self.status)
    }
}

impl Resource for v1alpha2::EtcdCluster {
    const KIND: Kind = Kind::new("etcd-operator.cozystack.io/v1alpha2", "EtcdCluster", "etcdclusters");
    const WORKLOAD: Kind = MEMBER;

    fn resolve(&self, settings: &Settings) -> Resolved<Model> {
        model::v1alpha2::resolve(self, settings)
    }

    fn reported(&self) -> Value {
        json!(self.status)
    }
}

pub struct Etcd<R>(PhantomData<R>);

impl<R: Resource> Driver for Etcd<R> {
    const KIND: Kind = R::KIND;

    type Resource = R;
    type Model = Model;
    type Applied = Applied;
    type Observed = Observed;
    type Call = Call;

    fn watches() -> Vec<Watch> {
        let whole = [R::WORKLOAD, defrag::KIND, kind::SERVICE, kind::CONFIG_MAP, kind::DISRUPTION_BUDGET]
            .map(Watch::all);
        whole.into_iter().chain([kind::POD, kind::CLAIM].map(|kind| Watch::labelled(kind, MANAGED))).collect()
    }

    fn rules() -> Vec<Rule> {
        let common = [
            Rule::new(kind::POD, &["get"]).subresource("log"),
            Rule::new(kind::POD, &["patch"]).subresource("ephemeralcontainers"),
        ];
        let own = [
            Rule::new(MEMBER, &["patch"]).subresource("status"),
            Rule::new(CERTIFICATE, &["get", "list", "create", "patch"]),
        ];
        common.into_iter().chain(own.into_iter().filter(|_| R::WORKLOAD == MEMBER)).collect()
    }

    fn resolve(resource: &R, settings: &Settings) -> Resolved<Model> {
        resource.resolve(settings)
    }

    fn review_edit(before: &Model, after: &Model, applied: &Applied) -> Vec<Finding> {
        model::review_edit(before, after, applied)
    }

    fn objects(model: &Model, applied: &Applied) -> Vec<Object> {
        if *applied == Applied::default() {
            objects::for_new_cluster(model)
        } else {
            objects::objects(model, applied)
        }
    }

    fn generated_secrets(model: &Model) -> Vec<String> {
        let issued = model.certificate_requests().into_iter().filter(|_| model.upkeep.issues);
        let names = issued.flat_map(|request| [request.authority.secret, request.secret.name.clone()]);
        names
            .chain(model.tls.is_used().then(|| model.certificates_copy()))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    fn outlives_resource(model: &Model) -> bool {
        model.storage.claim().is_some()
    }

    async fn data_remains(model: &Model, _: &Applied, reader: &Reader) -> Result<bool> {
        observe::data_remains(model, reader).await
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Observed> {
        let observed =
            observe::observe(subject.model, subject.applied, subject.reference, subject.directives, reader)
                .await?;
        Ok(Observed { reported: subject.resource.reported(), ..observed })
    }

    fn plan(subject: &Subject<'_, Self>, observed: &Observed) -> Plan<Applied, Call> {
        plan::plan(subject.model, subject.before, subject.applied, observed, subject.directives, subject.now)
    }

    fn workload<'a>(_: &Model, observed: &'a Observed) -> Workload<'a> {
        let seats = || observed.seats.values();
        let silence = |seat: &'a Seat| match &seat.answer {
            Answer::Silent(why) if observed.rejection.is_none() => {
                Some((seat.pod.as_ref()?, CLIENT_PORT, why.as_str()))
            }
            _ => None,
        };
        Workload {
            sets: observed.set.iter().collect(),
            pods: seats().filter_map(|seat| seat.pod.as_ref()).collect(),
            claims: seats().filter_map(|seat| seat.claim.as_ref()).collect(),
            silent: seats().filter_map(silence).collect(),
        }
    }

    async fn check_references(model: &Model, reader: &Reader) -> Result<Vec<Finding>> {
        let mut faults = observe::secrets::read(model, reader).await?.faults;
        let issued = || model.tls.secrets().filter(|secret| model.upkeep.issues || secret.issuer.is_some());
        faults.retain(|fault| {
            fault.code != "SecretMissing" || issued().all(|secret| secret.field != fault.field)
        });
        Ok(faults)
    }

    fn restarts(before: &Model, after: &Model, applied: &Applied) -> Option<Restarts> {
        let pods = applied.names().filter(|_| objects::pod_template(before) != objects::pod_template(after));
        Restarts::new("one at a time, the leader last", pods.map(String::from))
    }

    async fn perform(
        call: &Call,
        subject: &Subject<'_, Self>,
        observed: &Observed,
        writer: &Writer,
    ) -> Result<()> {
        call.perform(subject.model, observed, writer).await
    }
}

/// A cluster of the other API serves if the request's own has none of that name.
pub async fn find(
    reader: &Reader,
    namespace: &str,
    name: &str,
    old: bool,
    settings: &Settings,
) -> Result<Result<Model, Finding>> {
    async fn read<R: Resource>(
        reader: &Reader,
        namespace: &str,
        name: &str,
        settings: &Settings,
    ) -> Result<Option<Model>> {
        Ok(reader
            .get::<R>(R::KIND, namespace, name)
            .await?
            .and_then(|cluster| cluster.resolve(settings).model))
    }
    let older = read::<v1alpha1::EtcdCluster>(reader, namespace, name, settings).await?;
    let newer = read::<v1alpha2::EtcdCluster>(reader, namespace, name, settings).await?;
    let missing = Finding::error(
        "TargetMissing",
        "spec.clusterRef.name",
        format!("EtcdCluster {name} does not exist."),
        "Create it, or correct the name.",
    );
    Ok(if old { older.or(newer) } else { newer.or(older) }.ok_or(missing))
}
