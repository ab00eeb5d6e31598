//! The changes that are made inside etcd, or that need randomness.

use anyhow::{Context, Result, anyhow};
use ballast_control::{
    Halt, Writer,
    certificates::{AUTHORITY, ISSUER_ANNOTATION, OWN_ISSUER},
    kind,
    pki::Usage,
    secret,
};
use serde_json::json;

use crate::{
    backup::restore,
    client::{self, Access, wire::Alarm},
    model::Model,
    objects,
    observe::{Observed, Seat},
};

/// Each names its member by ID where it has one, so that a repeated call cannot hit a successor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    AddLearner {
        member: String,
    },
    Promote {
        member: String,
        id: u64,
    },
    Remove {
        member: String,
        id: u64,
    },
    MoveLeader {
        to: String,
        id: u64,
    },
    EnableAuth,
    DisableAuth,
    ChangePassword {
        via: String,
    },
    Compact {
        revision: i64,
    },
    Disarm(Alarm),
    /// Through an ephemeral container of that name.
    RestartInPlace {
        member: String,
        container: String,
    },
    Issue {
        secret: String,
    },
    IssueRestoreCertificates,
}

impl Call {
    /// What status says while the call is being made.
    pub fn describe(&self) -> String {
        match self {
            Self::AddLearner { member } => format!("Adding {member} as a learner."),
            Self::Promote { member, .. } => format!("Promoting {member} once it has caught up."),
            Self::Remove { member, .. } => format!("Removing {member} from the membership."),
            Self::MoveLeader { to, .. } => format!("Handing leadership to {to}."),
            Self::EnableAuth => "Turning authentication on.".into(),
            Self::DisableAuth => "Turning authentication off.".into(),
            Self::ChangePassword { .. } => "Changing root's password.".into(),
            Self::Compact { .. } => "Dropping the history of the keys.".into(),
            Self::Disarm(_) => "Taking the alarm down.".into(),
            Self::RestartInPlace { member, .. } => format!("Restarting {member} as the only member."),
            Self::Issue { secret } => format!("Issuing the certificate in Secret {secret}."),
            Self::IssueRestoreCertificates => "Issuing the certificates that guard the snapshot.".into(),
        }
    }

    pub async fn perform(&self, model: &Model, observed: &Observed, writer: &Writer) -> Result<()> {
        let leader = || {
            let via = &observed.membership.as_ref().context("there is no quorum")?.via;
            observed.client(model, via)?.context("the leader has no address")
        };
        let result = match self {
            Self::AddLearner { member } => leader()?.add_learner(model.peer_url(member)).await,
            Self::Promote { id, .. } => leader()?.promote(*id).await,
            Self::Remove { id, .. } => leader()?.remove(*id).await,
            Self::MoveLeader { id, .. } => leader()?.move_leader(*id).await,
            Self::EnableAuth => leader()?.enable_auth().await,
            Self::DisableAuth => leader()?.disable_auth().await,
            Self::Compact { revision } => leader()?.compact(*revision).await,
            Self::Disarm(alarm) => leader()?.disarm(*alarm).await,
            Self::ChangePassword { via } => {
                let secrets = &observed.secrets;
                let former = Access {
                    password: secrets.copy.as_ref().and_then(|copy| copy.password.clone()),
                    ..secrets.access.clone()
                };
                let etcd = observed.client_with(model, via, &former)?.context("the member has no address")?;
                etcd.change_password(secrets.wanted.password.clone().context("there is no password")?).await
            }
            Self::RestartInPlace { member, container } => {
                let pod = observed.seats.get(member).and_then(Seat::live_pod).ok_or(Halt::Stale)?;
                let patch = objects::restarter(model, pod, container);
                return writer
                    .patch(&pod.metadata.reference(kind::POD), Some("ephemeralcontainers"), patch)
                    .await;
            }
            Self::Issue { secret } => return issue(model, secret, writer).await,
            Self::IssueRestoreCertificates => return writer.create(&restore::certificates(model)?).await,
        };
        result.map_err(|refusal| {
            if client::is_too_early(&refusal) {
                Halt::Waiting(format!("{} Not yet possible: {}.", self.describe(), refusal.message())).into()
            } else {
                anyhow!(client::describe(&refusal))
            }
        })
    }
}

/// The Secret outlives the cluster, as its CA does, since clients mount it.
async fn issue(model: &Model, name: &str, writer: &Writer) -> Result<()> {
    let request = model
        .certificate_requests()
        .into_iter()
        .find(|request| request.secret.name == name)
        .ok_or(Halt::Stale)?;
    request.authority.create(writer).await?;
    let mut entries = vec![(AUTHORITY, request.authority.read(writer).await?.certificate)];
    if let Some(identity) = &request.identity {
        let pair = request.authority.issue(identity, None, Usage::Both, writer).await?;
        entries.extend([("tls.crt", pair.certificate), ("tls.key", pair.key)]);
    }
    let mut secret = secret::object(&model.namespace, name, &entries);
    secret.body["metadata"]["annotations"] = json!({ISSUER_ANNOTATION: OWN_ISSUER});
    secret.body["metadata"]["labels"] = request.authority.labels;
    writer.apply(&secret.kept()).await
}
