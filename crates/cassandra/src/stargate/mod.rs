//! Stargate: a Deployment for each rack of a datacenter, a Service, and the table of its clients' tokens.

mod config;
mod objects;

use anyhow::{Context, Result};
use ballast_agent::cassandra::protocol::{Operation, TOKEN_KEYSPACE};
use ballast_cassandra_api::{CassandraDatacenter, Stargate, StargateSpec};
use ballast_control::{
    Action, Driver, Kind, ObjectRef, Plan, Reader, Resolved, Settings, Subject, Watch, Writer, kind,
    live::Meta,
};
use ballast_core_api::Finding;
use serde::Deserialize;
use serde_json::{Value, json};

use self::config::Files;
use crate::{
    datacenter::{self, model::series, observe::Node},
    findings::{missing_target, no_effect, not_supported},
    names::{CLUSTER_LABEL, dns_label},
    target::Target,
};

pub(crate) const KIND: Kind = Kind::new("stargate.k8ssandra.io/v1alpha1", "Stargate", "stargates");
const LABEL: &str = "k8ssandra.io/stargate";
const FIELD: &str = "spec.datacenterRef";

pub(crate) struct Gateways;

pub(crate) struct Model {
    name: String,
    spec: StargateSpec,
    target: Target,
    settings: Settings,
}

pub(crate) struct Observed {
    datacenter: Result<(datacenter::model::Model, Files), Finding>,
    /// One that serves.
    node: Option<Node>,
    deployments: Vec<Deployment>,
    made: Vec<ObjectRef>,
}

#[derive(Deserialize)]
struct Deployment {
    metadata: Meta,
    #[serde(default)]
    status: Value,
}

#[derive(Debug)]
pub(crate) struct CreateTokenTable;

pub(crate) fn deprecation(field: &str) -> Finding {
    let cause = "Stargate is no longer maintained, and does not run with Cassandra 5.0.";
    Finding::warning("Deprecated", field, cause, "Move its clients to CQL before you upgrade.")
}

pub(crate) fn name(datacenter: &datacenter::model::Model, suffix: &str) -> String {
    dns_label(&format!("{}-{}-{suffix}", datacenter.node.cluster_name, datacenter.node.datacenter))
}

impl Driver for Gateways {
    const KIND: Kind = KIND;
    const IS_DATABASE: bool = false;

    type Resource = Stargate;
    type Model = Model;
    type Applied = ();
    type Observed = Observed;
    type Call = CreateTokenTable;

    fn watches() -> Vec<Watch> {
        let labelled = [Watch::labelled(kind::DEPLOYMENT, LABEL), Watch::labelled(kind::POD, CLUSTER_LABEL)];
        [datacenter::KIND, kind::SERVICE, kind::CONFIG_MAP]
            .map(Watch::all)
            .into_iter()
            .chain(labelled)
            .collect()
    }

    fn resolve(resource: &Stargate, settings: &Settings) -> Resolved<Model> {
        let (spec, metadata) = (resource.spec.clone(), &resource.metadata);
        let mut findings = vec![deprecation("kind")];
        let racks = spec.datacenter.racks.iter().map(|rack| &rack.settings);
        if racks.chain([&spec.datacenter.shared.settings]).any(|settings| settings.telemetry.is_some()) {
            findings.push(no_effect(
                "spec.telemetry",
                "nothing is set up to fetch Stargate's metrics from port 8085",
            ));
        }
        let named = spec.datacenter_ref.get().map(String::from);
        match Target::new(
            named.as_ref().map(|name| (name, None)),
            (metadata.namespace.as_ref(), FIELD),
            settings,
        ) {
            Ok(target) => {
                let name = metadata.name.clone().unwrap_or_default();
                Resolved::new(Model { name, spec, target, settings: settings.clone() }, findings)
            }
            Err(fault) => Resolved::refused(vec![fault]),
        }
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Observed> {
        let (model, target) = (subject.model, &subject.model.target);
        let live: Option<CassandraDatacenter> =
            reader.get(datacenter::KIND, &target.namespace, &target.name).await?;
        let datacenter = match live.and_then(|live| datacenter::model::resolve(&live, &model.settings).model)
        {
            None => Err(missing_target(FIELD, datacenter::KIND.name, &target.name)),
            Some(found) if series(&found.version) == "5.0" => Err(not_supported(
                FIELD,
                "Stargate with Cassandra 5.0, which it cannot join",
                "Remove Stargate.",
            )),
            Some(found) => config::read(model, &found, reader).await?.map(|files| (found, files)),
        };
        let nodes = target.ring(reader).await?.map_or_default(|ring| ring.nodes);
        Ok(Observed {
            datacenter,
            node: nodes.into_values().find(Node::serves),
            deployments: reader.controlled_by(kind::DEPLOYMENT, subject.reference).await?,
            made: reader.made_for(subject.reference, &[kind::DEPLOYMENT, kind::SERVICE]).await?,
        })
    }

    fn plan(subject: &Subject<'_, Self>, observed: &Observed) -> Plan<(), CreateTokenTable> {
        let (model, mut plan) = (subject.model, Plan::new(()));
        let is_upstreams = observed.deployments.iter().any(|one| !one.metadata.made_by_ballast());
        let has_table =
            observed.node.as_ref().and_then(Node::view).map(|view| view.grace.contains_key(TOKEN_KEYSPACE));
        match &observed.datacenter {
            _ if is_upstreams || subject.resource.metadata.deletion_timestamp.is_some() => {}
            Err(fault) => plan.findings.push(fault.clone()),
            Ok(_) if has_table == Some(false) => {
                plan.push_side_concern(FIELD, Action::Call(CreateTokenTable));
            }
            Ok((datacenter, files)) if has_table.is_some() || !observed.deployments.is_empty() => {
                plan.apply(objects::all(model, datacenter, files));
                plan.prune(&observed.made);
            }
            Ok(_) => {}
        }
        report(&mut plan, model, observed);
        plan
    }

    async fn perform(
        _: &CreateTokenTable,
        _: &Subject<'_, Self>,
        observed: &Observed,
        _: &Writer,
    ) -> Result<()> {
        let client =
            observed.node.as_ref().and_then(|node| node.client.as_ref()).context("no node serves")?;
        // A keyspace that was dropped is created again.
        let id = format!("token-table-{}", jiff::Timestamp::now().as_second());
        client.operate(&id, &Operation::CreateTokenTable).await
    }
}

fn report(plan: &mut Plan<(), CreateTokenTable>, model: &Model, observed: &Observed) {
    let sum = |key: &str| observed.deployments.iter().filter_map(|one| one.status[key].as_i64()).sum::<i64>();
    let (ready, wanted) = (sum("readyReplicas"), i64::from(model.spec.datacenter.shared.size));
    let progress =
        match (observed.deployments.is_empty(), ready >= wanted && sum("updatedReplicas") >= wanted) {
            (true, _) => "Pending",
            (false, false) => "Deploying",
            (false, true) => "Running",
        };
    let service = observed.datacenter.as_ref().ok().map(|(datacenter, _)| name(datacenter, objects::SERVICE));
    plan.status = json!({
        "progress": progress,
        "replicas": sum("replicas"),
        "readyReplicas": ready,
        "updatedReplicas": sum("updatedReplicas"),
        "availableReplicas": sum("availableReplicas"),
        "readyReplicasRatio": format!("{ready}/{wanted}"),
        "deploymentRefs": observed.deployments.iter().map(|one| &one.metadata.name).collect::<Vec<_>>(),
        "serviceRef": service.filter(|_| progress != "Pending"),
    });
    match progress {
        "Pending" => {
            plan.not_ready(progress, format!("Datacenter {} has to serve first.", model.target.name));
        }
        "Deploying" => plan.not_ready(
            progress,
            format!("{ready} of {wanted} pods are ready; `kubectl describe pods -l {LABEL}` says why."),
        ),
        _ => plan.ready(progress, format!("Every pod is ready, {wanted} in all.")),
    }
}
