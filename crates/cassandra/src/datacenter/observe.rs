//! What Kubernetes and the nodes say about a datacenter, and about the others of its cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use ballast_agent::cassandra::protocol::{LEVEL, Node as View, Outcome, Phase, RestoreState, State};
use ballast_control::{
    ObjectRef, Reader, Subject,
    certificates::AUTHORITY,
    kind,
    live::{Bare, Claim, Pod, StatefulSet},
    secret::Secret,
};
use ballast_core_api::Finding;
use futures::{
    FutureExt,
    future::{BoxFuture, join_all, select_all},
};
use serde_json::Value;
use tokio::time::sleep;

pub(super) use super::lock::Lock;
use super::{
    Datacenter,
    issued::Issued,
    model::{Model, encryption::is_issued},
    objects::telemetry::{MONITOR, monitor_name},
};
use crate::{
    backup,
    client::{AgentClient, NodeClient},
    credentials::{Certificates, Login},
    names::{CLUSTER_LABEL, INSTALL_CONTAINER},
    task,
};

const FIRST_KNOCK: Duration = Duration::from_millis(100);
const LAST_KNOCK: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Observed {
    /// Its holder may change the ring.
    pub lock: Lock,
    pub sets: Vec<StatefulSet>,
    /// This datacenter's, by pod.
    pub nodes: BTreeMap<String, Node>,
    /// Those of the cluster's other datacenters.
    pub siblings: Vec<Node>,
    /// The whole cluster's.
    pub claims: Vec<Claim>,
    pub certificates: Option<Certificates>,
    pub superuser_secret_exists: bool,
    /// The superuser first, then `users`.
    pub logins: Vec<Result<Login, Finding>>,
    /// What `configSecret` holds.
    pub secret_config: Option<Result<Value, Finding>>,
    pub seed_service_is_anothers: bool,
    /// The key of a restore that a node is in, although no job runs it any more.
    pub orphaned_restore: Option<String>,
    /// The Services, their addresses, the Secrets and the disruption budgets that Ballast made for this datacenter.
    pub made: Vec<ObjectRef>,
    /// The tasks that it has created.
    pub tasks: Vec<task::Listed>,
    /// Present where Ballast issues the nodes' certificate.
    pub issued: Option<Issued>,
    /// Whether the API server has ServiceMonitors, if that matters, and this datacenter's.
    pub has_monitors: bool,
    pub monitor: Option<ObjectRef>,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub pod: Pod,
    /// Its agent's answer, or why there is none.
    pub answer: Result<State, String>,
    pub client: Option<Arc<dyn NodeClient>>,
}

impl Node {
    pub fn state(&self) -> Option<&State> {
        self.answer.as_ref().ok()
    }

    /// The ring as it sees it.
    pub fn view(&self) -> Option<&View> {
        self.state()?.node.as_ref()
    }

    pub fn outcome(&self, id: &str) -> Option<&Outcome> {
        self.state()?.operations.get(id)
    }

    pub fn has_old_agent(&self) -> bool {
        self.state().is_some_and(|state| state.level < LEVEL)
    }

    pub fn is(&self, phase: Phase) -> bool {
        self.state().is_some_and(|state| state.phase == phase)
    }

    pub fn restore(&self) -> Option<&RestoreState> {
        self.state()?.restore.as_ref()
    }

    pub fn serves(&self) -> bool {
        self.is(Phase::Serving) && self.pod.ready()
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.pod.ip().filter(|_| !self.pod.metadata.deleting())
    }

    pub fn has_agent(&self) -> bool {
        let mut containers = self.pod.spec["initContainers"].as_array().into_iter().flatten();
        containers.any(|container| container["name"] == INSTALL_CONTAINER)
    }
}

impl Observed {
    pub fn made_upstream(&self) -> bool {
        self.sets.iter().any(|set| !set.metadata.made_by_ballast())
    }

    pub fn set(&self, name: &str) -> Option<&StatefulSet> {
        self.sets.iter().find(|set| set.metadata.name == name)
    }

    pub fn pod(&self, name: &str) -> Option<&Pod> {
        self.nodes.get(name).map(|node| &node.pod)
    }

    pub fn claims_of(&self, model: &Model, pod: &str) -> Vec<&Claim> {
        let names: Vec<_> = model.claims().map(|(volume, _)| format!("{}-{pod}", volume.name)).collect();
        self.claims.iter().filter(|claim| names.contains(&claim.metadata.name)).collect()
    }

    pub fn serves(&self, pod: &str) -> bool {
        self.nodes.get(pod).is_some_and(Node::serves)
    }

    /// Of two Secrets that name one role, the first counts.
    pub fn usable_logins(&self) -> impl Iterator<Item = &Login> {
        let mut seen = BTreeSet::new();
        self.logins.iter().flatten().filter(move |login| seen.insert(&login.name))
    }

    /// This datacenter's first.
    pub fn all_nodes(&self) -> impl Iterator<Item = &Node> + Clone {
        self.nodes.values().chain(&self.siblings)
    }
}

pub(super) async fn observe(subject: &Subject<'_, Datacenter>, reader: &Reader) -> Result<Observed> {
    let (model, owner) = (subject.model, subject.reference);
    let secret = async |name: &str| reader.get::<Secret>(kind::SECRET, &model.namespace, name).await;
    let seed_service: Option<Bare> =
        reader.get(kind::SERVICE, &model.namespace, &model.names.seed_service()).await?;
    let seed_owner = seed_service.as_ref().and_then(|service| service.metadata.controller());
    let mut observed = Observed {
        // Read before the nodes are, so that all that its last holder did is seen.
        lock: Lock::read(reader, &model.names.ring_lock(), owner, |lock| model.owns(lock)).await?,
        sets: reader.controlled_by(kind::STATEFUL_SET, owner).await?,
        claims: claims(model, reader).await?,
        certificates: secret(&model.names.agent_secret()).await?.as_ref().and_then(Certificates::read),
        seed_service_is_anothers: seed_owner.is_some_and(|other| other.uid != owner.uid),
        made: reader
            .made_for(owner, &[kind::SERVICE, kind::SECRET, kind::DISRUPTION_BUDGET, kind::ENDPOINT_SLICE])
            .await?,
        tasks: reader.controlled_by(task::KIND, owner).await?,
        ..references(model, reader).await?
    };

    let pods: Vec<Pod> =
        reader.labelled(kind::POD, &model.namespace, (CLUSTER_LABEL, &model.names.cluster_label)).await?;
    let certificates = observed.certificates.as_ref();
    for node in join_all(pods.into_iter().map(|pod| ask(pod, certificates))).await {
        let controller = node.pod.metadata.controller();
        // A pod with our labels and another controller is a deleted namesake's, on its way out.
        if observed.sets.iter().any(|set| controller.is_some_and(|owner| owner.uid == set.metadata.uid)) {
            observed.nodes.insert(node.pod.name().into(), node);
        } else if !model.owns(&node.pod.metadata) {
            observed.siblings.push(node);
        }
    }
    if let Some(directory) =
        model.node.superuser_directory.as_ref().filter(|_| !observed.superuser_secret_exists)
    {
        observed.logins[0] = injected_superuser(&observed.nodes, directory);
    }
    // With `configSecret`, only the record tells.
    let mut running = subject.applied.racks.values().filter_map(|rack| rack.shape.settings());
    if is_issued(&model.node.settings) || running.any(|settings| is_issued(&settings)) {
        let authorities =
            secret(&model.names.authority_secret()).await?.map(|it| it.text(AUTHORITY).unwrap_or_default());
        observed.issued = Some(Issued { authorities, mounted: secret(&model.names.issued_secret()).await? });
    }
    if model.telemetry.monitor.is_some() || subject.applied.monitored {
        let live: Option<Bare> = reader.get(MONITOR, &model.namespace, &monitor_name(model)).await?;
        observed.has_monitors = live.is_some() || reader.serves(MONITOR, &model.namespace).await?;
        observed.monitor =
            live.filter(|live| live.metadata.made_by_ballast()).map(|live| live.metadata.reference(MONITOR));
    }
    if let Some(restore) = observed.nodes.values().find_map(Node::restore) {
        let is_run = backup::runs_restore(reader, &model.namespace, &restore.key).await?;
        observed.orphaned_restore = (!is_run).then(|| restore.key.clone());
    }
    Ok(observed)
}

/// While a new password reaches the pods, the role keeps the old one.
fn injected_superuser(nodes: &BTreeMap<String, Node>, directory: &str) -> Result<Login, Finding> {
    let mut roles = nodes.values().filter_map(|node| node.state()?.superuser.as_ref());
    let cause = match roles.next() {
        Some(role) if roles.all(|other| other == role) => return Ok(Login::of(role)),
        Some(_) => format!("The pods have different logins in {directory}."),
        None => format!("The superuser's Secret does not exist, and no pod has a login in {directory}."),
    };
    let fix = "Create the Secret, or have the files username and password put into every pod.";
    Err(Finding::error("SecretMissing", "spec.superuserSecretName", cause, fix))
}

/// Only the Secrets that the spec names.
pub(super) async fn references(model: &Model, reader: &Reader) -> Result<Observed> {
    let secret = async |name: &str| reader.get::<Secret>(kind::SECRET, &model.namespace, name).await;
    let mut observed = Observed::default();
    let superuser = secret(&model.superuser.secret).await?;
    observed.superuser_secret_exists = superuser.is_some();
    observed.logins.push(Login::read(
        superuser.as_ref(),
        &model.superuser.secret,
        true,
        "spec.superuserSecretName",
    ));
    for (index, (name, superuser)) in model.users.iter().enumerate() {
        let field = format!("spec.users[{index}].secretName");
        let user = if name.is_empty() { None } else { secret(name).await? };
        observed.logins.push(Login::read(user.as_ref(), name, *superuser, &field));
    }
    if let Some(name) = &model.config_secret {
        observed.secret_config = Some(secret_config(secret(name).await?.as_ref(), name));
    }

    Ok(observed)
}

pub(super) async fn claims(model: &Model, reader: &Reader) -> Result<Vec<Claim>> {
    let label = (CLUSTER_LABEL, model.names.cluster_label.as_str());
    let mut claims: Vec<Claim> = reader.labelled(kind::CLAIM, &model.namespace, label).await?;
    claims.retain(|claim| !claim.metadata.deleting());
    Ok(claims)
}

fn secret_config(secret: Option<&Secret>, name: &str) -> Result<Value, Finding> {
    let (field, fix) =
        ("spec.configSecret", "Put the configuration in it, as a JSON object under the key config.");
    let missing = || Finding::error("SecretMissing", field, format!("Secret {name} does not exist."), fix);
    // The parser's own message would quote the Secret.
    let config = secret.ok_or_else(missing)?.text("config").and_then(|text| serde_json::from_str(&text).ok());
    config.filter(Value::is_object).ok_or_else(|| {
        Finding::error("KeyMissing", field, format!("Secret {name} has no JSON object under config."), fix)
    })
}

pub(crate) async fn ask(pod: Pod, certificates: Option<&Certificates>) -> Node {
    let mut node = Node { pod, answer: Err("it has no address yet".into()), client: None };
    let (Some(address), Some(certificates), true) = (node.address(), certificates, node.has_agent()) else {
        return node;
    };
    let answer = match AgentClient::new(node.pod.name(), address, certificates) {
        Ok(client) => node.client.insert(Arc::new(client)).state().await,
        Err(error) => Err(error),
    };
    node.answer = answer.map_err(|error| error.root_cause().to_string());
    node
}

/// Ends when an agent has news, stops answering or starts to.
pub(crate) fn any_change<'a>(nodes: impl Iterator<Item = &'a Node>) -> Option<BoxFuture<'static, ()>> {
    let watch = |node: &Node| Some(news(node.client.clone()?, node.state().cloned()).boxed());
    let nodes: Vec<_> = nodes.filter_map(watch).collect();
    (!nodes.is_empty()).then(|| select_all(nodes).map(drop).boxed())
}

async fn news(client: Arc<dyn NodeClient>, known: Option<State>) {
    let Some(known) = known else {
        let mut pause = FIRST_KNOCK;
        while client.state().await.is_err() {
            sleep(pause).await;
            pause = (pause * 5 / 4).min(LAST_KNOCK);
        }
        return;
    };
    // Each new try at a failing operation is news, which would start the next try at once. Tasks pace their own.
    let has_failed = |(id, outcome): (&String, &Outcome)| {
        matches!(outcome, Outcome::Failed { .. }) && !id.starts_with(task::OPERATION_PREFIX)
    };
    if known.operations.iter().any(has_failed) {
        sleep(PAUSE_AFTER_FAILURE).await;
    }
    // A broken connection is news too.
    client.changed(&known.revision).await.ok();
}
