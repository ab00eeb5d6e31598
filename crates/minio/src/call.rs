//! The steps of a plan that need randomness or a server.

use anyhow::Result;
use ballast_control::{Halt, Writer};
use ballast_core_api::Finding;

use crate::client::{self, Client};
use crate::observe::{Observed, User};
use crate::{Subject, signing};

/// What upstream gives every user.
const USER_POLICY: &str = "consoleAdmin";
pub const BUCKET_REFUSED: &str = "BucketRefused";
pub const POLICY_REFUSED: &str = "PolicyRefused";
pub const USER_REFUSED: &str = "UserRefused";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    CreateAuthority,
    /// From the tenant's own CA.
    IssueCertificate {
        secret: String,
    },
    /// From the cluster's signer.
    RequestCertificate {
        secret: String,
    },
    MakeBucket {
        name: String,
    },
    MakeUser {
        secret: String,
        key: bool,
        policy: bool,
    },
    DisableUser {
        access_key: String,
    },
    MakePolicy {
        name: String,
    },
    Drain {
        pool: String,
    },
    CancelDrain {
        pool: String,
    },
}

pub async fn perform(call: &Call, subject: &Subject<'_>, observed: &Observed, writer: &Writer) -> Result<()> {
    let model = subject.model;
    let certificate = |secret: &str| {
        let certificates = model.all_certificates(subject.applied.has_shared_service());
        certificates.into_iter().find(|certificate| certificate.secret == secret).ok_or(Halt::Stale)
    };
    let client = || observed.servers.client.as_ref().ok_or(Halt::Stale);
    match call {
        Call::CreateAuthority => model.authority().create(writer).await,
        Call::IssueCertificate { secret } => signing::issue(model, &certificate(secret)?, writer).await,
        Call::RequestCertificate { secret } => signing::request(model, &certificate(secret)?, writer).await,
        Call::MakeBucket { name } => {
            let bucket = model.buckets.iter().find(|bucket| bucket.name == *name).ok_or(Halt::Stale)?;
            let region = observed.servers.info.as_ref().map_or("", |info| &info.region);
            let made = client()?.make_bucket(bucket, region).await;
            Ok(made.map_err(|error| {
                halt(&error, BUCKET_REFUSED, &format!("bucket {name}"), "Correct or remove the entry.")
            })?)
        }
        Call::MakePolicy { name } => {
            let policy = model.policies.iter().find(|policy| policy.name == *name).ok_or(Halt::Stale)?;
            let made = client()?.put_policy(name, &policy.document).await;
            Ok(made.map_err(|error| {
                halt(&error, POLICY_REFUSED, &format!("policy {name}"), "Correct its document.")
            })?)
        }
        Call::DisableUser { access_key } => Ok(client()?.disable_user(access_key).await?),
        Call::Drain { pool } | Call::CancelDrain { pool } => {
            let pool = model.pools.iter().find(|other| other.shape.name == *pool).ok_or(Halt::Stale)?;
            Ok(client()?.set_draining(&model.pool_argument(pool), pool.leaving).await?)
        }
        Call::MakeUser { secret, key, policy } => {
            let user = observed.user(model, "", secret).map_err(Halt::Fault)?;
            let made = make_user(client()?, &user, *key, *policy).await;
            Ok(made.map_err(|error| {
                halt(&error, USER_REFUSED, &format!("the user in Secret {secret}"), "Correct the Secret.")
            })?)
        }
    }
}

async fn make_user(client: &Client, user: &User, key: bool, policy: bool) -> Result<(), client::Error> {
    if key {
        client.put_user(&user.credentials).await?;
    }
    if policy {
        client
            .set_policy(&user.credentials.access_key, user.policies.as_deref().unwrap_or(USER_POLICY))
            .await?;
    }
    Ok(())
}

/// The loop fills in the field.
fn halt(error: &client::Error, code: &str, what: &str, fix: &str) -> Halt {
    let cause = format!("The server does not make {what}: {error}.");
    if error.is_passing() {
        Halt::Waiting(cause)
    } else {
        Halt::Fault(Finding::warning(code, "", cause, fix))
    }
}
