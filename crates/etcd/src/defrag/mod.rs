//! EtcdDefrag: one pass over a cluster. A member answers nobody meanwhile, so they take turns, the leader last.

mod plan;
mod rule;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use ballast_control::{
    Driver, Kind, Plan, Reader, Resolved, Settings, Subject, Writer,
    job::{self, Effort},
    live::Meta,
};
use ballast_core_api::Finding;
use ballast_etcd_api::v1alpha2::{DefragMember, EtcdDefrag};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::rule::{Rule, Size};
use crate::{client, driver, model, observe};

pub const KIND: Kind = Kind::new("etcd-operator.cozystack.io/v1alpha2", "EtcdDefrag", "etcddefrags");
/// What each call came to, by member: null, or etcd's complaint. Nothing in etcd shows that it was made.
const RESULTS: &str = "ballast.dev/defragmented";

pub(crate) struct Defrag;

/// A live EtcdDefrag.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Job {
    pub metadata: Meta,
    spec: Value,
    pub status: Value,
}

impl Job {
    /// The oldest first.
    pub async fn of_cluster(reader: &Reader, namespace: &str, cluster: &str) -> Result<Vec<Self>> {
        let mut jobs: Vec<Self> = reader.all(KIND, namespace).await?;
        jobs.retain(|job| job.spec["clusterRef"]["name"] == cluster);
        jobs.sort_by_key(|job| job.metadata.creation_timestamp);
        Ok(jobs)
    }

    pub fn has_ended(&self) -> bool {
        has_ended(self.status["phase"].as_str())
    }

    pub fn is_running(&self) -> bool {
        self.status["phase"] == "Running"
    }
}

fn has_ended(phase: Option<&str>) -> bool {
    matches!(phase, Some("Complete" | "Failed"))
}

pub(crate) struct Model {
    cluster: String,
    rule: Rule,
    patience: SignedDuration,
    ended: bool,
    results: BTreeMap<String, Option<String>>,
    settings: Settings,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Applied {
    started: Option<Timestamp>,
    /// One whose turn it is has no outcome.
    members: Vec<DefragMember>,
    effort: Effort,
}

pub(crate) struct Observed {
    cluster: Option<Result<(model::Model, observe::Observed), Finding>>,
    /// The pass that goes first.
    earlier: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Defragment(String);

impl Driver for Defrag {
    const KIND: Kind = KIND;
    const IS_DATABASE: bool = false;

    type Resource = EtcdDefrag;
    type Model = Model;
    type Applied = Applied;
    type Observed = Observed;
    type Call = Defragment;

    fn watches() -> Vec<ballast_control::Watch> {
        Vec::new()
    }

    fn resolve(resource: &EtcdDefrag, settings: &Settings) -> Resolved<Model> {
        let mut findings = Vec::new();
        let results = resource
            .metadata
            .annotations
            .as_ref()
            .and_then(|all| serde_json::from_str(all.get(RESULTS)?).ok());
        let model = Model {
            cluster: resource.spec.cluster_ref.name.clone(),
            rule: resource.spec.rule.as_ref().map_or_default(Rule::of),
            patience: job::patience(&resource.metadata, &mut findings),
            ended: has_ended(resource.status.as_ref().and_then(|status| status.phase.as_deref())),
            results: results.unwrap_or_default(),
            settings: settings.clone(),
        };
        Resolved::new(model, findings)
    }

    fn review_edit(before: &Model, after: &Model, applied: &Applied) -> Vec<Finding> {
        Vec::from_iter((applied.started.is_some() && before.cluster != after.cluster).then(job::refuse_edit))
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Observed> {
        let (model, namespace) = (subject.model, &subject.reference.namespace);
        if model.ended {
            return Ok(Observed { cluster: None, earlier: None });
        }
        let mut owners = subject.resource.metadata.owner_references.iter().flatten();
        let old = owners.any(|owner| owner.api_version == crate::backup::BACKUP.api_version);
        let cluster = match driver::find(reader, namespace, &model.cluster, old, &model.settings).await? {
            Ok(cluster) => {
                observe::members(&cluster, reader).await.map(|observed| Ok((cluster, observed)))?
            }
            Err(missing) => Err(missing),
        };
        let open = Job::of_cluster(reader, namespace, &model.cluster)
            .await?
            .into_iter()
            .filter(|job| !job.has_ended());
        let first =
            open.min_by_key(|job| !job.is_running()).filter(|job| job.metadata.uid != subject.reference.uid);
        Ok(Observed { cluster: Some(cluster), earlier: first.map(|job| job.metadata.name) })
    }

    fn plan(subject: &Subject<'_, Self>, observed: &Observed) -> Plan<Applied, Defragment> {
        plan::plan(subject, observed)
    }

    async fn perform(
        Defragment(member): &Defragment,
        subject: &Subject<'_, Self>,
        observed: &Observed,
        writer: &Writer,
    ) -> Result<()> {
        let (cluster, members) = observed.cluster.iter().flatten().next().context("there is no cluster")?;
        let outcome = members.client(cluster, member)?.context("it has no address")?.defragment().await;
        let mut results = subject.model.results.clone();
        results.insert(member.clone(), outcome.err().as_ref().map(client::describe));
        writer
            .patch(
                subject.reference,
                None,
                json!({"metadata": {"annotations": {RESULTS: json!(results).to_string()}}}),
            )
            .await
    }
}
