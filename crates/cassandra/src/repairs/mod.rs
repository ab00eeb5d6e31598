//! Reaper: creates a repair task for each keyspace in time for its deadline. No Reaper runs.

pub(crate) mod model;
mod plan;

use std::{collections::BTreeMap, convert::Infallible};

use anyhow::Result;
use ballast_agent::cassandra::protocol::Node as View;
use ballast_cassandra_api::Reaper;
use ballast_control::{Driver, Kind, Plan, Reader, Resolved, Rule, Settings, Subject, Watch, grant, kind};
use ballast_core_api::Finding;
use futures::future::BoxFuture;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::model::Model;
use crate::{
    datacenter::{self, observe::any_change},
    names::CLUSTER_LABEL,
    target::Ring,
    task::{self, Listed},
};

pub const KIND: Kind = Kind::new("reaper.k8ssandra.io/v1alpha1", "Reaper", "reapers");

/// Whether a keyspace has replicas that can differ, and rows that matter.
pub(crate) fn needs_repair(view: &View, keyspace: &str) -> bool {
    view.members.len() > 1
        && !["system_distributed", "system_traces"].contains(&keyspace)
        && view.keyspaces.get(keyspace).is_some_and(|factors| factors.values().sum::<u32>() > 1)
}

pub(crate) struct Repairs;

/// A stored format, by keyspace. It is kept outside the cluster under repair.
pub(crate) type Applied = BTreeMap<String, History>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct History {
    first_seen: Timestamp,
    /// When the last complete repair began.
    repaired: Option<Timestamp>,
    /// When the last repair of any outcome ended.
    tried: Option<Timestamp>,
}

pub(crate) struct Observed {
    ring: Result<Ring, Finding>,
    /// The datacenter's repairs, whoever asked for them.
    repairs: Vec<Listed>,
}

impl Driver for Repairs {
    const KIND: Kind = KIND;
    const IS_DATABASE: bool = false;

    type Resource = Reaper;
    /// `None` for one that upstream would share between clusters.
    type Model = Option<Model>;
    type Applied = Applied;
    type Observed = Option<Observed>;
    type Call = Infallible;

    fn watches() -> Vec<Watch> {
        vec![Watch::all(datacenter::KIND), Watch::all(task::KIND), Watch::labelled(kind::POD, CLUSTER_LABEL)]
    }

    fn rules() -> Vec<Rule> {
        vec![grant::RULE]
    }

    fn resolve(resource: &Reaper, settings: &Settings) -> Resolved<Option<Model>> {
        model::resolve(resource, settings)
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Option<Observed>> {
        let Some(Model { target, .. }) = subject.model else { return Ok(None) };
        let mut repairs: Vec<Listed> = reader.all(task::KIND, &subject.reference.namespace).await?;
        let ring = target.ring(reader).await?;
        if target.is_away() && ring.is_ok() {
            repairs.extend(reader.all(task::KIND, &target.namespace).await?);
        }
        repairs.retain(|task| {
            task.is_for(&target.namespace, &target.name)
                && task.job().is_some_and(|job| job.command == "repair")
        });
        Ok(Some(Observed { ring, repairs }))
    }

    fn plan(subject: &Subject<'_, Self>, observed: &Option<Observed>) -> Plan<Applied, Infallible> {
        if let (Some(model), Some(observed)) = (subject.model, observed) {
            return plan::plan(subject, model, observed);
        }
        let mut plan = Plan::new(Applied::new());
        plan.ready("NotScheduled", "It names no datacenter.");
        plan
    }

    fn long_poll(_: &Subject<'_, Self>, observed: &Option<Observed>) -> Option<BoxFuture<'static, ()>> {
        // Any one node tells of a new keyspace.
        any_change(
            observed.as_ref()?.ring.as_ref().ok()?.nodes.values().filter(|node| node.pod.ready()).take(1),
        )
    }
}
