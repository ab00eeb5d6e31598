//! What exists in Kubernetes, and what the members say.

mod evidence;
pub mod secrets;

use std::collections::BTreeMap;

use anyhow::Result;
use ballast_control::{
    Kind, ObjectRef, Reader, budget,
    directive::Directives,
    kind,
    live::{Bare, Claim, Meta, Pod, StatefulSet},
};
use ballast_etcd_api::v1alpha2::Location;
use futures::future::{join_all, try_join_all};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

pub use secrets::Secrets;

use crate::{
    applied::{Applied, Phase},
    backup::restore,
    client::{self, Access, Client, wire},
    defrag::Job,
    model::{Auth, CLUSTER_LABEL, INSTANCE_LABEL, MANAGER_LABEL, Model},
    objects::{MEMBER, ORDER_ANNOTATION, certificates::CERTIFICATE},
};

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is found apart from the others")]
pub struct Observed {
    /// Whether another operator made the workload. Its members are then not asked anything.
    pub upstream: bool,
    pub set: Option<StatefulSet>,
    /// By the name of the member.
    pub seats: BTreeMap<String, Seat>,
    /// Whether pods of a deleted namesake are still there, and may be using the volumes.
    pub predecessors: bool,
    /// Whether a claim without our labels has the name of a new member's.
    pub unlabelled_claims: bool,
    pub secrets: Secrets,
    pub restore: restore::Observed,
    /// `None` without a quorum.
    pub membership: Option<Membership>,
    /// Why etcd did not accept the operator as `root`.
    pub rejection: Option<String>,
    /// Whether etcd takes the Secret's password. It is asked only while that is not the one in force.
    pub new_password_works: Option<bool>,
    pub has_cert_manager: bool,
    pub foreign_budgets: budget::Foreign,
    pub defragmentations: Vec<Job>,
    /// The file that a new request to recover names, or why it cannot be used.
    pub requested_snapshot: Option<Result<Box<Location>, String>>,
    /// The objects that go when they are no longer wanted.
    pub made: Vec<ObjectRef>,
    /// The resource's present status.
    pub reported: Value,
}

/// All that belongs to one member's name.
#[derive(Clone, Default)]
pub struct Seat {
    pub pod: Option<Pod>,
    pub claim: Option<Claim>,
    pub object: Option<MemberObject>,
    pub answer: Answer,
    pub cannot_read_its_data: bool,
    /// Of its data, with the revision. It is asked only while etcd reports corruption.
    pub hash: Option<(u32, i64)>,
    /// How far its data has come. It is asked only for a recovery.
    pub progress: Option<(u64, u64)>,
    /// The members that it is connected to. It is asked only while some pod is new.
    pub links: Option<Vec<u64>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct MemberObject {
    pub metadata: Meta,
    pub status: Value,
}

#[derive(Clone, Default)]
pub enum Answer {
    #[default]
    NotAsked,
    /// With the reason.
    Silent(String),
    /// The volume is empty, and the pod has no order that could change this at any moment.
    Empty,
    Status(wire::Status),
}

#[derive(Clone)]
pub struct Membership {
    pub cluster_id: u64,
    /// The member that answered, which is the leader if that could be reached.
    pub via: String,
    pub members: Vec<wire::Member>,
    /// `None` if the cluster was not asked, or did not say.
    pub auth_enabled: Option<bool>,
}

impl Seat {
    /// Its pod, unless that is on its way out.
    pub fn live_pod(&self) -> Option<&Pod> {
        self.pod.as_ref().filter(|pod| !pod.metadata.deleting() && !pod.finished())
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.answer, Answer::Empty)
    }

    pub fn status(&self) -> Option<&wire::Status> {
        if let Answer::Status(status) = &self.answer { Some(status) } else { None }
    }
}

impl Observed {
    pub fn client(&self, model: &Model, member: &str) -> Result<Option<Client>> {
        self.client_with(model, member, &self.secrets.access)
    }

    pub fn client_with(&self, model: &Model, member: &str, access: &Access) -> Result<Option<Client>> {
        let address = self.seats.get(member).and_then(Seat::live_pod).and_then(Pod::ip);
        address.map(|address| Client::new(address, &model.host(member), access)).transpose()
    }

    /// A pod that is ready, and so a member with a quorum.
    pub fn any_ready(&self) -> Option<&Pod> {
        self.seats.values().filter_map(Seat::live_pod).find(|pod| pod.ready())
    }
}

pub async fn observe(
    model: &Model,
    applied: &Applied,
    resource: &ObjectRef,
    directives: &Directives,
    reader: &Reader,
) -> Result<Observed> {
    let model = &*applied.recovering(model);
    let mut observed = read_workload(model, reader).await?;
    if observed.upstream {
        return Ok(observed);
    }
    observed.secrets = secrets::read(model, reader).await?;
    let prunable = [kind::SERVICE, kind::DISRUPTION_BUDGET, MEMBER];
    observed.made = reader.made_for(resource, &prunable[..model.per_api(2, 3)]).await?;
    if model.uses_stateful_set() && model.storage.claim().is_some() && observed.set.is_none() {
        observed.unlabelled_claims = unlabelled_claims(model, &observed, reader).await?;
    }
    if let Some(source) = &model.restore {
        observed.restore = restore::observe(model, source, applied, resource, reader).await?;
    }
    if model.tls.secrets().any(|secret| secret.issuer.is_some()) && !model.upkeep.issues {
        observed.has_cert_manager = reader.serves(CERTIFICATE, &model.namespace).await?;
    }
    observed.foreign_budgets = budget::Foreign::read(reader, &model.namespace).await?;
    observed.defragmentations = Job::of_cluster(reader, &model.namespace, &model.name).await?;
    ask_members(model, applied, &mut observed).await?;
    observed.new_password_works = try_new_password(model, &observed).await;
    if observed.membership.is_some() {
        evidence::of_corruption(model, &mut observed, reader).await?;
        evidence::of_links(&mut observed).await;
    }
    match directives.recover.as_deref().map(|request| request.strip_prefix("backup/")) {
        Some(Some(backup)) => {
            observed.requested_snapshot = Some(restore::of_backup(model, backup, reader).await?);
        }
        Some(None) => evidence::of_progress(&mut observed).await,
        None => {}
    }
    Ok(observed)
}

async fn try_new_password(model: &Model, observed: &Observed) -> Option<bool> {
    let Secrets { wanted, copy, .. } = &observed.secrets;
    wanted.password.as_ref().zip(copy.as_ref()?.password.as_ref()).filter(|(new, old)| new != old)?;
    observed.client(model, observed.any_ready()?.name()).ok()??.knows_password().await.ok()
}

/// Only the members and what they say, whoever made them.
pub async fn members(model: &Model, reader: &Reader) -> Result<Observed> {
    let mut observed =
        Observed { secrets: secrets::read(model, reader).await?, ..read_workload(model, reader).await? };
    ask_members(model, &Applied::default(), &mut observed).await?;
    Ok(observed)
}

/// Whether anything is left that may hold a deleted namesake's data.
pub async fn data_remains(model: &Model, reader: &Reader) -> Result<bool> {
    Ok(claims(model, reader).await?.iter().any(|(_, claim)| !claim.metadata.deleting()))
}

async fn read_workload(model: &Model, reader: &Reader) -> Result<Observed> {
    let mut observed = Observed::default();
    let mut owners = Vec::new();
    if model.uses_stateful_set() {
        observed.set = reader.get(kind::STATEFUL_SET, &model.namespace, &model.name).await?;
        owners.extend(observed.set.iter().map(|set| set.metadata.clone()));
    } else {
        for object in labelled(model, MEMBER, reader, |object: &MemberObject| &object.metadata).await? {
            owners.push(object.metadata.clone());
            let seat = observed.seats.entry(object.metadata.name.clone()).or_default();
            seat.object = Some(object);
        }
    }
    let made_by_operator = |owner: &Meta| owner.controller().is_some_and(|above| above.kind == "EtcdCluster");
    observed.upstream = owners.iter().any(|owner| !owner.made_by_ballast() && made_by_operator(owner));
    owners.retain(|owner| observed.upstream || owner.controller().is_none_or(|above| above.uid == model.uid));

    for pod in labelled(model, kind::POD, reader, |pod: &Pod| &pod.metadata).await? {
        // Upstream's jobs have the same labels.
        let Some(controller) = pod.metadata.controller() else { continue };
        if owners.iter().any(|owner| owner.uid == controller.uid) {
            let seat = observed.seats.entry(pod.name().into()).or_default();
            seat.pod = Some(pod);
        } else if controller.kind == model.per_api(kind::STATEFUL_SET, MEMBER).name {
            observed.predecessors = true;
        }
    }
    for (member, claim) in claims(model, reader).await? {
        observed.seats.entry(member).or_default().claim = Some(claim);
    }
    Ok(observed)
}

/// With the name of the member that each belongs to.
async fn claims(model: &Model, reader: &Reader) -> Result<Vec<(String, Claim)>> {
    if model.storage.claim().is_none() {
        return Ok(Vec::new());
    }
    let prefix = model.claim_name("");
    let claims = labelled(model, kind::CLAIM, reader, |claim: &Claim| &claim.metadata).await?;
    let named = |claim: Claim| Some((claim.metadata.name.strip_prefix(&prefix)?.to_owned(), claim));
    Ok(claims.into_iter().filter_map(named).collect())
}

/// Other systems use the same instance label, and a namesake in the other API does too.
async fn labelled<T: DeserializeOwned>(
    model: &Model,
    kind: Kind,
    reader: &Reader,
    metadata: fn(&T) -> &Meta,
) -> Result<Vec<T>> {
    let mut objects = reader.labelled(kind, &model.namespace, (INSTANCE_LABEL, &model.name)).await?;
    objects.retain(|object| {
        let metadata = metadata(object);
        metadata.label(MANAGER_LABEL.0) == Some(MANAGER_LABEL.1)
            && metadata.label(CLUSTER_LABEL).is_none() == model.uses_stateful_set()
    });
    Ok(objects)
}

/// A StatefulSet takes a claim by its name alone, so one that was restored by hand is outside our watch.
async fn unlabelled_claims(model: &Model, observed: &Observed, reader: &Reader) -> Result<bool> {
    let unseen = (0..model.size)
        .map(|ordinal| model.member_name(ordinal))
        .filter(|member| observed.seats.get(member).is_none_or(|seat| seat.claim.is_none()));
    let read = async |member: String| {
        reader.get_live::<Bare>(kind::CLAIM, &model.namespace, &model.claim_name(&member)).await
    };
    Ok(try_join_all(unseen.map(read)).await?.into_iter().flatten().any(|claim| !claim.metadata.deleting()))
}

async fn ask_members(model: &Model, applied: &Applied, observed: &mut Observed) -> Result<()> {
    // Without its certificate the operator could not tell a member from an impostor.
    if model.tls.server.is_some() && observed.secrets.access.verifier.is_none() {
        return Ok(());
    }
    let mut reachable = Vec::new();
    for (name, seat) in &observed.seats {
        reachable.extend(seat.pod.clone().zip(observed.client(model, name)?));
    }
    let answers = join_all(reachable.iter().map(|(pod, client)| ask(pod, client))).await;
    let known_id = applied.cluster_id.as_ref().filter(|_| applied.phase == Phase::Running);
    let mut voters = Vec::new();
    for ((pod, client), answer) in reachable.iter().zip(answers) {
        let answer = answer.unwrap_or_else(|refusal| {
            if client::rejects_credentials(&refusal) {
                observed.rejection = Some(refusal.message().into());
            }
            Answer::Silent(client::explain_silence(&refusal, &observed.secrets.access))
        });
        if let Answer::Status(status) = &answer
            && (status.leader != 0 && !status.is_learner)
            && known_id.is_none_or(|id| *id == hex(status.header.cluster_id))
        {
            voters.push((pod.name(), client, status.clone()));
        }
        observed.seats.entry(pod.name().into()).or_default().answer = answer;
    }

    // A leader that has been cut off does not know it yet, but its term gives it away.
    let best = voters
        .into_iter()
        .max_by_key(|(.., status)| (status.raft_term, status.leader == status.header.member_id));
    let Some((via, client, status)) = best else { return Ok(()) };
    let auth = async {
        if model.auth != Auth::Off || applied.manages_auth { Some(client.auth_enabled().await) } else { None }
    };
    let (members, auth) = (client.members().await, auth.await);
    let refusals = [members.as_ref().err(), auth.as_ref().and_then(|auth| auth.as_ref().err())];
    if let Some(refusal) = refusals.into_iter().flatten().find(|refusal| client::rejects_credentials(refusal))
    {
        observed.rejection = Some(refusal.message().into());
    }
    let is_itself = |member: &wire::Member| {
        member.id == status.header.member_id && member.peer_urls.contains(&model.peer_url(via))
    };
    observed.membership =
        members.ok().filter(|members| members.iter().any(is_itself)).map(|members| Membership {
            cluster_id: status.header.cluster_id,
            via: via.into(),
            members,
            auth_enabled: auth.and_then(Result::ok),
        });
    Ok(())
}

async fn ask(pod: &Pod, client: &Client) -> Result<Answer, tonic::Status> {
    let refusal = match client.status().await {
        Ok(status) => return Ok(Answer::Status(status)),
        Err(refusal) => refusal,
    };
    // Where only the agent runs, the connection is refused at once.
    if refusal.code() != tonic::Code::DeadlineExceeded
        && pod.metadata.annotation(ORDER_ANNOTATION).is_none()
        && let Some(address) = pod.ip()
        && client::reports_empty(address, &pod.metadata.uid).await
    {
        return Ok(Answer::Empty);
    }
    Err(refusal)
}

/// An ID as status shows it.
pub fn hex(id: u64) -> String {
    format!("{id:016x}")
}
