//! The steps that are not plain writes to Kubernetes.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use anyhow::{Context, Result, anyhow};
use ballast_agent::cassandra::protocol::{Operation, Order, Outcome};
use ballast_control::{Halt, Writer, digest, kind, secret::Secret};
use futures::future::try_join_all;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::{task::spawn_blocking, time::timeout};

use super::{
    issued,
    model::Model,
    objects,
    observe::{Node, Observed},
};
use crate::{
    backup::switch,
    client::NodeClient,
    credentials::{self, Certificates, Login},
    keyspaces::is_system,
    names::CLUSTER_LABEL,
    tokens::Partitioner,
};

/// An operation goes on after this. Only the pass ends, so that status stays current.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    GenerateSuperuser,
    IssueCertificates,
    Certify(issued::Step),
    /// `seeds` are all the founders' addresses, and `place` is this one's among them.
    Found {
        pod: String,
        seeds: Vec<IpAddr>,
        place: usize,
        partitioner: Partitioner,
        tokens: u64,
    },
    Join {
        pod: String,
        seeds: Vec<IpAddr>,
        replaces: Option<String>,
    },
    Replicate {
        pod: String,
        factors: BTreeMap<String, u32>,
    },
    /// For one of the user's keyspaces.
    Alter {
        pod: String,
        keyspace: String,
        factors: BTreeMap<String, u32>,
    },
    WriteRoles {
        pod: String,
        id: String,
    },
    Open {
        pods: Vec<String>,
    },
    Switch {
        key: String,
        steps: switch::Steps,
    },
    /// An operation that takes long, and whose outcome later passes read.
    Start {
        pod: String,
        id: String,
        operation: Operation,
    },
    Park {
        pod: String,
        parked: bool,
    },
}

pub(super) async fn perform(call: &Call, model: &Model, observed: &Observed, writer: &Writer) -> Result<()> {
    let metadata =
        objects::metadata(model, &[(CLUSTER_LABEL.into(), model.names.cluster_label.clone())].into());
    match call {
        Call::GenerateSuperuser => {
            let guest = model.outside.has_ring.then_some(&*model.name);
            writer
                .create(&credentials::new_superuser(
                    &model.namespace,
                    &model.superuser.secret,
                    guest,
                    &metadata,
                ))
                .await
        }
        Call::IssueCertificates => issue_certificates(model, &metadata, writer).await,
        Call::Certify(step) => observed.issued.clone().unwrap_or_default().take(*step, model, writer).await,
        Call::Found { pod, seeds, place, partitioner, tokens } => {
            let order = Order::Found {
                seeds: seeds.clone(),
                tokens: partitioner.tokens(*place, seeds.len(), *tokens),
            };
            attempt(pod, "start its node", client(observed, pod)?.order("found", &order)).await
        }
        Call::Join { pod, seeds, replaces } => {
            let order = match replaces {
                Some(address) => Order::Replace { seeds: seeds.clone(), address: address.clone() },
                None => Order::Join { seeds: seeds.clone(), tokens: Vec::new() },
            };
            attempt(pod, "start its node", client(observed, pod)?.order("join", &order)).await
        }
        Call::Replicate { pod, factors } => {
            let view =
                observed.nodes.get(pod).and_then(Node::view).context("the node has no view of the ring")?;
            let keyspaces = view.keyspaces.keys().filter(|name| is_system(view, name)).cloned().collect();
            attempt(pod, "replicate the system keyspaces", replicate(observed, pod, keyspaces, factors)).await
        }
        Call::Alter { pod, keyspace, factors } => {
            let work = replicate(observed, pod, vec![keyspace.clone()], factors);
            attempt(pod, &format!("replicate keyspace {keyspace}"), work).await
        }
        Call::WriteRoles { pod, id } => {
            let logins: Vec<Login> = observed.usable_logins().cloned().collect();
            let roles =
                spawn_blocking(move || logins.iter().map(Login::hashed).collect::<Result<_>>()).await??;
            let operation = Operation::WriteRoles { roles, spare_default: model.outside.is_shared };
            attempt(pod, "write the roles", client(observed, pod)?.operate(id, &operation)).await
        }
        Call::Start { pod, id, operation } => {
            attempt(pod, &format!("start its {id}"), client(observed, pod)?.start(id, operation)).await
        }
        Call::Park { pod, parked } => {
            let task = if *parked { "stop Cassandra" } else { "start Cassandra again" };
            attempt(pod, task, client(observed, pod)?.park(*parked)).await
        }
        Call::Switch { key, steps } => switch::perform(&observed.nodes, key, steps).await,
        Call::Open { pods } => {
            let open = async |pod: &String| {
                attempt(pod, "let clients in", client(observed, pod)?.operate("open", &Operation::Open)).await
            };
            try_join_all(pods.iter().map(open)).await.map(drop)
        }
    }
}

async fn replicate(
    observed: &Observed,
    pod: &str,
    keyspaces: Vec<String>,
    factors: &BTreeMap<String, u32>,
) -> Result<()> {
    // Factors can come back, so the ID also counts the changes that this node has made.
    let states = observed.nodes.get(pod).and_then(Node::state).into_iter();
    let earlier = states.flat_map(|state| &state.operations);
    let earlier = earlier.filter(|(id, outcome)| id.starts_with("replicate-") && **outcome == Outcome::Done);
    let id = format!("replicate-{}", digest(&json!([keyspaces, factors, earlier.count()])));
    client(observed, pod)?.operate(&id, &Operation::Replicate { keyspaces, factors: factors.clone() }).await
}

async fn issue_certificates(model: &Model, metadata: &Value, writer: &Writer) -> Result<()> {
    let name = model.names.agent_secret();
    let secret = credentials::new_certificates(&model.namespace, &name, metadata)?;
    match writer.reader().get::<Secret>(kind::SECRET, &model.namespace, &name).await? {
        None => writer.create(&secret).await,
        // Another datacenter has just issued them.
        Some(live) if Certificates::read(&live).is_some_and(|live| live.renew_at > Timestamp::now()) => {
            Ok(())
        }
        Some(_) => writer.apply(&secret).await,
    }
}

fn client<'a>(observed: &'a Observed, pod: &str) -> Result<&'a dyn NodeClient> {
    let client = observed.nodes.get(pod).and_then(|node| node.client.as_deref());
    client.with_context(|| format!("pod {pod} has no address"))
}

/// A node that fails a call is usually restarting, which is no fault of the spec.
async fn attempt(pod: &str, task: &str, call: impl Future<Output = Result<()>>) -> Result<()> {
    let outcome = timeout(PATIENCE, call).await.unwrap_or_else(|_| Err(anyhow!("it is taking long")));
    outcome.map_err(|error| Halt::Waiting(format!("Pod {pod} has yet to {task}: {error:#}")).into())
}
