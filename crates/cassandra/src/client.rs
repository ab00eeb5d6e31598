//! Speaking to one node.

use std::{net::IpAddr, time::Duration};

use anyhow::{Context, Result, bail};
use ballast_agent::cassandra::protocol::{
    API_PORT, OPERATIONS_PATH, ORDER_PATH, Operation, Order, Outcome, PARK_PATH, Poll, RESTORE_PATH, Request,
    SERVER_NAME, STATE_PATH, State, Switch,
};
use ballast_agent::mutual;
use futures::{FutureExt, future::BoxFuture};
use reqwest::RequestBuilder;
use serde::{Serialize, de::DeserializeOwned};

use crate::credentials::Certificates;

pub const TIMEOUT: Duration = Duration::from_secs(3);
const LONG_POLL: Duration = Duration::from_mins(1);

/// What the loop asks of a node, whatever runs in its pod.
pub trait NodeClient: Send + Sync {
    fn state(&self) -> BoxFuture<'_, Result<State>>;

    /// Answers once the state has another revision.
    fn changed<'a>(&'a self, revision: &'a str) -> BoxFuture<'a, Result<State>>;

    fn order<'a>(&'a self, id: &'a str, order: &'a Order) -> BoxFuture<'a, Result<()>>;

    /// Starts an operation, unless this ID already ran, and waits for its end.
    fn operate<'a>(&'a self, id: &'a str, operation: &'a Operation) -> BoxFuture<'a, Result<()>>;

    /// The same without the wait. The outcome follows in the state.
    fn start<'a>(&'a self, id: &'a str, operation: &'a Operation) -> BoxFuture<'a, Result<()>>;

    fn switch<'a>(&'a self, key: &'a str, step: Switch) -> BoxFuture<'a, Result<()>>;

    fn park(&self, parked: bool) -> BoxFuture<'_, Result<()>>;
}

/// A pod that runs Ballast's agent.
pub struct AgentClient {
    http: reqwest::Client,
    pod: String,
}

impl AgentClient {
    pub fn new(pod: &str, address: IpAddr, certificates: &Certificates) -> Result<Self> {
        let http = http(address, API_PORT, certificates)?;
        Ok(Self { http, pod: pod.into() })
    }

    async fn post(&self, path: &str, id: &str, body: impl Serialize) -> Result<State> {
        let request = Request { id: id.into(), pod: self.pod.clone(), body };
        self.send(self.http.post(url(path)).json(&request).timeout(TIMEOUT)).await
    }

    async fn poll(&self, after: &str, hold: Duration) -> Result<State> {
        let poll = Poll { after: after.into(), seconds: hold.as_secs() };
        self.send(self.http.get(url(STATE_PATH)).query(&poll).timeout(hold + TIMEOUT)).await
    }

    async fn send(&self, request: RequestBuilder) -> Result<State> {
        let state: State = exchange(request).await?;
        if state.pod != self.pod {
            bail!("its address has passed to pod {}", state.pod);
        }
        Ok(state)
    }
}

impl NodeClient for AgentClient {
    fn state(&self) -> BoxFuture<'_, Result<State>> {
        self.poll("", Duration::ZERO).boxed()
    }

    fn changed<'a>(&'a self, revision: &'a str) -> BoxFuture<'a, Result<State>> {
        Box::pin(async move {
            loop {
                let state = self.poll(revision, LONG_POLL).await?;
                if state.revision != revision {
                    return Ok(state);
                }
            }
        })
    }

    fn order<'a>(&'a self, id: &'a str, order: &'a Order) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move { self.post(ORDER_PATH, id, order).await.map(drop) })
    }

    fn switch<'a>(&'a self, key: &'a str, step: Switch) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move { self.post(RESTORE_PATH, key, step).await.map(drop) })
    }

    fn park(&self, parked: bool) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move { self.post(PARK_PATH, "park", parked).await.map(drop) })
    }

    fn start<'a>(&'a self, id: &'a str, operation: &'a Operation) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move { self.post(OPERATIONS_PATH, id, operation).await.map(drop) })
    }

    fn operate<'a>(&'a self, id: &'a str, operation: &'a Operation) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let mut state = self.post(OPERATIONS_PATH, id, operation).await?;
            loop {
                match state.operations.get(id).context("the agent has restarted")? {
                    Outcome::Running => state = self.changed(&state.revision).await?,
                    Outcome::Done => return Ok(()),
                    Outcome::Failed { reason } => bail!("{reason}"),
                }
            }
        })
    }
}

pub fn http(address: IpAddr, port: u16, certificates: &Certificates) -> Result<reqwest::Client> {
    let client = mutual::client((address, port).into(), &certificates.authority, &certificates.identity)?;
    Ok(client.connect_timeout(TIMEOUT).build()?)
}

pub async fn exchange<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    let response = request.send().await.map_err(reqwest::Error::without_url)?;
    if !response.status().is_success() {
        bail!("the agent refused: {}", response.text().await?);
    }
    response.json().await.context("the agent's answer cannot be read")
}

fn url(path: &str) -> String {
    format!("https://{SERVER_NAME}:{API_PORT}{path}")
}
