//! ClientConfig: the credentials for another Kubernetes cluster, under the name of a context.

use std::{convert::Infallible, time::Duration};

use anyhow::{Context, Result, ensure};
use ballast_cassandra_api::{ClientConfig, ClientConfigSpec};
use ballast_control::{
    Driver, Kind, Plan, Reader, Resolved, Settings, Subject, Watch, grant, kind, live::Meta, remote::Remote,
    secret::Secret,
};
use ballast_core_api::Finding;
use serde::Deserialize;

use crate::{datacenter, findings::given};

const KIND: Kind = Kind::new("config.k8ssandra.io/v1beta1", "ClientConfig", "clientconfigs");
const FIELD: &str = "spec.kubeConfigSecret";
const KEY: &str = "kubeconfig";
pub(crate) const MISSING: &str = "TargetMissing";
pub(crate) const UNREACHABLE: &str = "ContextUnreachable";

pub(crate) struct Contexts;

pub(crate) struct Model {
    context: String,
    namespace: String,
    secret: String,
}

pub(crate) struct Found {
    context: String,
    kubeconfig: String,
    /// It is another namespace's.
    pub is_borrowed: bool,
}

#[derive(Deserialize)]
struct Listed {
    metadata: Meta,
    #[serde(default)]
    spec: ClientConfigSpec,
}

impl Model {
    fn new(name: &str, namespace: &str, spec: &ClientConfigSpec) -> Self {
        Self {
            context: given(spec.context_name.as_ref()).unwrap_or(name).into(),
            namespace: namespace.into(),
            secret: spec
                .kube_config_secret
                .as_ref()
                .and_then(|secret| secret.get())
                .unwrap_or_default()
                .into(),
        }
    }

    async fn read(&self, reader: &Reader, home: &str, field: &str) -> Result<Result<Found, Finding>> {
        let Self { context, namespace, secret } = self;
        let live: Option<Secret> =
            if secret.is_empty() { None } else { reader.get(kind::SECRET, namespace, secret).await? };
        let code = if live.is_some() { "KeyMissing" } else { "SecretMissing" };
        let cause =
            format!("Context {context} has no Secret {secret} with the key {KEY} in namespace {namespace}.");
        let found =
            |kubeconfig| Found { context: context.clone(), kubeconfig, is_borrowed: namespace != home };
        Ok(live
            .and_then(|live| live.text(KEY))
            .map(found)
            .ok_or_else(|| Finding::error(code, field, cause, "Create it.")))
    }
}

/// The namespace's own ClientConfig, or else one from a namespace that allows it.
pub(crate) async fn find(
    reader: &Reader,
    settings: &Settings,
    home: &str,
    context: &str,
    field: &str,
) -> Result<Result<Found, Finding>> {
    let named = |all: Vec<Listed>| {
        let models =
            all.iter().map(|Listed { metadata, spec }| Model::new(&metadata.name, &metadata.namespace, spec));
        let mut named: Vec<_> = models.filter(|model| model.context == context).collect();
        named.sort_by(|one, other| one.namespace.cmp(&other.namespace));
        named
    };
    if let Some(own) = named(reader.all(KIND, home).await?).first() {
        return own.read(reader, home, field).await;
    }
    for other in named(reader.everywhere(KIND).await?) {
        if grant::refusal(reader, settings, (home, &other.namespace), field).await?.is_none() {
            return other.read(reader, home, field).await;
        }
    }
    let fix =
        format!("Create one here, or annotate the namespace that has it with {}={home}.", grant::ANNOTATION);
    Ok(Err(Finding::error(
        MISSING,
        field,
        format!("Namespace {home} can use no ClientConfig for context {context}."),
        fix,
    )))
}

impl Found {
    pub async fn connect(&self) -> Result<Remote> {
        let remote = Remote::connect(&self.kubeconfig, &self.context).await;
        let remote =
            remote.map_err(|error| anyhow::anyhow!("its kubeconfig cannot be used, since {error}"))?;
        ensure!(
            remote.has(datacenter::KIND).await.context("it does not answer")?,
            "Ballast is not installed there"
        );
        Ok(remote)
    }
}

pub(crate) fn unreachable(context: &str, field: &str, error: &anyhow::Error) -> Finding {
    let cause = format!(
        "Context {context} is out of reach: {}.",
        error.root_cause().to_string().trim_end_matches('.')
    );
    let fix = "Ballast keeps trying. Its kubeconfig must hold a token or certificate itself, and Ballast must run there.";
    Finding::error(UNREACHABLE, field, cause, fix)
}

impl Driver for Contexts {
    const KIND: Kind = KIND;
    const IS_DATABASE: bool = false;
    const SPANS_CLUSTERS: bool = true;

    type Resource = ClientConfig;
    type Model = Model;
    type Applied = ();
    type Observed = Option<Finding>;
    type Call = Infallible;

    fn watches() -> Vec<Watch> {
        Vec::new()
    }

    fn resolve(resource: &ClientConfig, _: &Settings) -> Resolved<Model> {
        let [name, namespace] = [&resource.metadata.name, &resource.metadata.namespace]
            .map(|it| it.as_deref().unwrap_or_default());
        let model = Model::new(name, namespace, &resource.spec);
        let missing = model
            .secret
            .is_empty()
            .then(|| Finding::error("Required", FIELD, "It names no Secret.", "Give its name."));
        Resolved::new(model, missing.into_iter().collect())
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Option<Finding>> {
        let model = subject.model;
        Ok(match model.read(reader, &model.namespace, FIELD).await? {
            Ok(found) => Remote::briefly(found.connect())
                .await
                .err()
                .map(|error| unreachable(&model.context, FIELD, &error)),
            Err(fault) => Some(fault),
        })
    }

    fn plan(subject: &Subject<'_, Self>, fault: &Option<Finding>) -> Plan<(), Infallible> {
        let mut plan = Plan::new(());
        plan.ready("Reachable", format!("Context {} answers.", subject.model.context));
        plan.findings.extend(fault.clone());
        plan.recheck_in(if fault.is_some() { grant::RECHECK } else { Duration::from_mins(1) });
        plan
    }
}
