//! The changes that are made inside etcd, or that need randomness.

use anyhow::{Context, Result, anyhow};
use ballast_control::{Halt, Writer};

use crate::{backup::restore, client, model::Model, observe::Observed};

/// Each names its member by ID where it has one, so that a repeated call cannot hit a successor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    AddLearner { member: String },
    Promote { member: String, id: u64 },
    Remove { member: String, id: u64 },
    MoveLeader { to: String, id: u64 },
    EnableAuth,
    DisableAuth,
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
            Self::IssueRestoreCertificates => "Issuing the certificates that guard the snapshot.".into(),
        }
    }

    pub async fn perform(&self, model: &Model, observed: &Observed, writer: &Writer) -> Result<()> {
        if *self == Self::IssueRestoreCertificates {
            return writer.create(&restore::certificates(model)?).await;
        }
        let via = &observed.membership.as_ref().context("there is no quorum")?.via;
        let etcd = observed.client(model, via)?.context("the leader has no address")?;
        let result = match self {
            Self::AddLearner { member } => etcd.add_learner(model.peer_url(member)).await,
            Self::Promote { id, .. } => etcd.promote(*id).await,
            Self::Remove { id, .. } => etcd.remove(*id).await,
            Self::MoveLeader { id, .. } => etcd.move_leader(*id).await,
            Self::EnableAuth => etcd.enable_auth().await,
            Self::DisableAuth => etcd.disable_auth().await,
            Self::IssueRestoreCertificates => Ok(()),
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
