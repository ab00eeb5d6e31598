//! The resources that describe databases, and how the command line names one.

use std::str::FromStr;

use anyhow::{Context, Result, bail};
use ballast_control::{Kind, live::OwnerReference};
use ballast_core_api::{Condition, Finding, RestartStatus};
use futures::future::try_join_all;
use kube::Client;
use serde::Deserialize;

use crate::{connection::plain, systems};

const SHORT_NAMES: [(&str, &str); 5] = [
    ("k8c", "K8ssandraCluster"),
    ("k8cs", "K8ssandraCluster"),
    ("cassdc", "CassandraDatacenter"),
    ("cassdcs", "CassandraDatacenter"),
    ("etcd", "EtcdCluster"),
];

pub(crate) fn kinds() -> Vec<Kind> {
    let controllers = systems::controllers(&systems::all());
    controllers.iter().filter(|controller| controller.is_database).map(|controller| controller.kind).collect()
}

/// No more than a glance needs, since there may be thousands.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Resource {
    pub api_version: String,
    pub kind: String,
    pub metadata: Metadata,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    generation: i64,
    pub owner_references: Vec<OwnerReference>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    conditions: Vec<Condition>,
    pub findings: Vec<Finding>,
    restart: Option<RestartStatus>,
}

pub(crate) const UNSEEN: &str = "NotSeen";

impl Resource {
    /// One that speaks of an earlier spec does not count.
    pub fn ready(&self) -> Condition {
        let current = |condition: &&Condition| {
            condition.kind == "Ready" && condition.observed_generation == Some(self.metadata.generation)
        };
        let unseen = || Condition::new("Ready", false, UNSEEN, "The operator has not reported on this spec.");
        self.status.conditions.iter().find(current).cloned().unwrap_or_else(unseen)
    }

    pub fn finding(&self, code: &str) -> Option<&Finding> {
        self.status.findings.iter().find(|finding| finding.code == code)
    }

    pub fn is_restarting(&self) -> bool {
        self.status.restart.as_ref().is_some_and(|restart| restart.phase == RestartStatus::RUNNING)
    }

    pub fn api_kind(&self) -> Result<Kind> {
        let found =
            kinds().into_iter().find(|kind| kind.name == self.kind && kind.api_version == self.api_version);
        found.with_context(|| format!("{} is no database", self.title()))
    }

    pub fn is_cassandra(&self) -> bool {
        matches!(self.kind.as_str(), "K8ssandraCluster" | "CassandraDatacenter")
    }

    pub fn title(&self) -> String {
        format!("{}/{}", self.kind, self.metadata.name)
    }
}

/// In one namespace, or in all if it is empty. A kind whose CRD is absent has none.
pub(crate) async fn list(
    client: &Client,
    kinds: &[Kind],
    namespace: &str,
    query: &str,
) -> Result<Vec<Resource>> {
    #[derive(Deserialize)]
    struct List {
        items: Vec<Resource>,
    }
    let of_kind = async |kind: &Kind| {
        let request = http::Request::get(format!("{}?{query}", kind.path(namespace))).body(Vec::new())?;
        match client.request::<List>(request).await {
            Err(kube::Error::Api(refusal)) if refusal.code == 404 => Ok(Vec::new()),
            reply => reply.map(|list| list.items).map_err(plain),
        }
    };
    Ok(try_join_all(kinds.iter().map(of_kind)).await?.into_iter().flatten().collect())
}

/// `KIND/NAME`, with any of kubectl's spellings of the kind.
#[derive(Clone)]
pub(crate) struct Target {
    kinds: Vec<Kind>,
    name: String,
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
        };
        let (kind, name) = text
            .split_once('/')
            .filter(|(_, name)| is_name(name))
            .ok_or("write KIND/NAME, such as tenant/store")?;
        let kind = kind.to_lowercase();
        let (word, group) = kind.split_once('.').unwrap_or((&kind, ""));
        let is_meant = |kind: &Kind| {
            let is_named = kind.name.eq_ignore_ascii_case(word)
                || kind.plural == word
                || SHORT_NAMES.contains(&(word, kind.name));
            is_named && kind.group().starts_with(group)
        };
        let kinds: Vec<_> = kinds().into_iter().filter(is_meant).collect();
        if kinds.is_empty() {
            return Err(
                "the kind is one of k8ssandracluster, cassandradatacenter, tenant and etcdcluster".into()
            );
        }
        Ok(Self { kinds, name: name.into() })
    }
}

impl Target {
    pub async fn find(&self, client: &Client, namespace: &str) -> Result<Resource> {
        let (Self { kinds, name }, kind) = (self, self.kinds[0].name);
        let mut found =
            list(client, kinds, namespace, &format!("fieldSelector=metadata.name%3D{name}")).await?;
        match found.len() {
            0 => bail!("there is no {kind} {name} in namespace {namespace}"),
            1 => Ok(found.remove(0)),
            _ => bail!(
                "two groups have a {kind} {name}; name one, as in {}.{}/{name}",
                kinds[0].plural,
                kinds[0].group()
            ),
        }
    }
}
