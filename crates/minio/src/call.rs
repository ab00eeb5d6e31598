//! The steps of a plan that need randomness or a server.

use anyhow::Result;
use ballast_control::{Halt, Writer};
use ballast_core_api::Finding;

use crate::client::{self, Client};
use crate::observe::Observed;
use crate::{Subject, signing};

/// What upstream gives every user.
const USER_POLICY: &str = "consoleAdmin";
pub const BUCKET_REFUSED: &str = "BucketRefused";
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
}

pub async fn perform(call: &Call, subject: &Subject<'_>, observed: &Observed, writer: &Writer) -> Result<()> {
    let model = subject.model;
    let certificate = |secret: &str| {
        let certificates = model.certificates(subject.applied.has_shared_service());
        certificates.into_iter().find(|certificate| certificate.secret == secret).ok_or(Halt::Stale)
    };
    let client = || observed.servers.client.as_ref().ok_or(Halt::Stale);
    match call {
        Call::CreateAuthority => signing::create_authority(model, writer).await,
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
        Call::MakeUser { secret, key, policy } => {
            let user = observed.user(model, "", secret).map_err(Halt::Fault)?;
            let made = make_user(client()?, &user.credentials, *key, *policy).await;
            Ok(made.map_err(|error| {
                halt(&error, USER_REFUSED, &format!("the user in Secret {secret}"), "Correct the Secret.")
            })?)
        }
    }
}

async fn make_user(
    client: &Client,
    user: &client::Credentials,
    key: bool,
    policy: bool,
) -> Result<(), client::Error> {
    if key {
        client.put_user(user).await?;
    }
    if policy {
        client.set_policy(&user.access_key, USER_POLICY).await?;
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
