//! Leader election on a Lease. Every write names the version it read, and only this process's clock is trusted.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use crate::{Object, api::Api, cache::text, kind};

/// How long others wait for a Lease that has stopped changing.
const TERM: Duration = Duration::from_secs(15);
/// How long the leader goes on without a renewal. The rest of the term is the margin.
const PATIENCE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const TRY_EVERY: Duration = Duration::from_millis(500);

pub struct Election {
    api: Api,
    namespace: String,
    name: String,
    identity: String,
    renewed: Instant,
}

impl Election {
    /// `identity` must be unique among running candidates. A pod's name lets a restarted container lead at once.
    pub fn new(client: kube::Client, namespace: &str, name: &str, identity: &str) -> Self {
        let (namespace, name, identity) = (namespace.into(), name.into(), identity.into());
        Self { api: Api(client), namespace, name, identity, renewed: Instant::now() }
    }

    /// Returns once this process leads.
    pub async fn win(&mut self) {
        let mut last_change = (String::new(), Instant::now());
        loop {
            match self.try_to_win(&mut last_change).await {
                Ok(true) => return,
                Ok(false) => {}
                Err(error) => tracing::warn!(error = format!("{error:#}"), "cannot take the lease"),
            }
            sleep(TRY_EVERY).await;
        }
    }

    /// Renews the Lease, and returns once this process can no longer be sure that it leads.
    pub async fn hold(&mut self) {
        let mut pause = RENEW_EVERY;
        loop {
            let deadline = self.renewed + PATIENCE;
            let renewal = async {
                sleep(pause).await;
                self.renew(true).await
            };
            pause = match timeout_at(deadline, renewal).await {
                Ok(Ok(true)) => RENEW_EVERY,
                Ok(Ok(false)) | Err(_) => return,
                Ok(Err(error)) => {
                    tracing::warn!(error = format!("{error:#}"), "cannot renew the lease");
                    TRY_EVERY
                }
            };
        }
    }

    /// Lets a successor start without waiting out the term. Stop all work first.
    pub async fn resign(mut self) -> Result<()> {
        self.renew(false).await.map(drop)
    }

    async fn try_to_win(&mut self, (version, since): &mut (String, Instant)) -> Result<bool> {
        let lease = self.read().await?;
        if lease["metadata"]["resourceVersion"] != *version {
            (*version, *since) = (text(&lease["metadata"]["resourceVersion"]).into(), Instant::now());
        }
        let holder = text(&lease["spec"]["holderIdentity"]);
        let free = holder.is_empty() || holder == self.identity || since.elapsed() > TERM;
        if free {
            self.write(&lease, true).await?;
        }
        Ok(free)
    }

    async fn renew(&mut self, keep: bool) -> Result<bool> {
        let lease = self.read().await?;
        let ours = lease["spec"]["holderIdentity"] == self.identity;
        if ours {
            self.write(&lease, keep).await?;
        }
        Ok(ours)
    }

    async fn read(&self) -> Result<Value> {
        Ok(self.api.get(kind::LEASE, &self.namespace, &self.name).await?.unwrap_or_default())
    }

    async fn write(&mut self, read: &Value, hold: bool) -> Result<()> {
        let sent = Instant::now();
        let body = json!({
            "metadata": {"resourceVersion": read["metadata"]["resourceVersion"]},
            "spec": {
                "holderIdentity": if hold { self.identity.as_str() } else { "" },
                "leaseDurationSeconds": TERM.as_secs(),
                "renewTime": format!("{:.6}", Timestamp::now()),
            },
        });
        let lease = Object::new(kind::LEASE, &self.namespace, &self.name, body).body;
        match read {
            Value::Null => self.api.create(kind::LEASE, &self.namespace, &lease).await?,
            _ => self.api.apply(kind::LEASE, &self.namespace, &self.name, &lease).await?,
        };
        self.renewed = sent;
        Ok(())
    }
}
