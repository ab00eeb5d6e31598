//! `ballast operator`: the process around the control loop.

use std::{
    io::IsTerminal,
    net::{IpAddr, SocketAddr},
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use ballast_control::{Metrics, Operator, leader::Election, secret};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing_subscriber::EnvFilter;

use crate::{
    install::NAME,
    options::{Cluster, Systems},
    rules::Rules,
    systems, webhook,
};

/// After this long, a successor waits out the lease instead.
const RESIGNATION_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    systems: Systems,
    #[command(flatten)]
    cluster: Cluster,
    /// Serve /healthz, /readyz and /metrics on this port.
    #[arg(long, value_name = "PORT")]
    health_port: Option<u16>,
    /// Serve the validating webhook on this port, unless confined to namespaces.
    #[arg(long, value_name = "PORT")]
    webhook_port: Option<u16>,
    /// Serve MinIO's STS on this port, unless confined to namespaces.
    #[arg(long, value_name = "PORT")]
    sts_port: Option<u16>,
    /// The address to serve them on.
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    health_ip: IpAddr,
    /// Act without holding the lease. Only safe if no other operator has the same systems and namespaces.
    #[arg(long)]
    no_leader_election: bool,
    /// This replica's name in the lease. The default is a random one.
    #[arg(long, env = "POD_NAME")]
    identity: Option<String>,
    /// Which logs to write, such as `debug` or `ballast_control=debug,info`.
    #[arg(long, env = "BALLAST_LOG", default_value = "info", value_parser = |text: &str| EnvFilter::try_new(text).map(|_| text.to_owned()))]
    log: String,
}

impl Run {
    pub async fn run(self) -> Result<()> {
        let logs = tracing_subscriber::fmt().with_env_filter(&self.log).with_writer(std::io::stderr);
        if std::io::stderr().is_terminal() {
            logs.init();
        } else {
            logs.json().flatten_event(true).with_span_list(false).init();
        }
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let ready = Arc::new(OnceLock::new());
        if let Some(port) = self.health_port {
            serve_health((self.health_ip, port).into(), ready.clone()).await?;
        }
        let client = kube::Client::try_default().await.context("cannot find a Kubernetes cluster")?;
        let identity = self.identity.clone().unwrap_or_else(secret::password);
        let mut election = (!self.no_leader_election)
            .then(|| Election::new(client.clone(), client.default_namespace(), NAME, &identity));

        tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");
        tokio::select! {
            lost = self.lead(client, election.as_mut(), &ready) => return Err(lost),
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        if let Some(election) = election {
            let resigned = tokio::time::timeout(RESIGNATION_TIMEOUT, election.resign()).await;
            resigned
                .context("the API server did not answer")
                .flatten()
                .context("cannot give up the lease")?;
        }
        Ok(())
    }

    /// A standby fills its cache too. That makes it ready, and proves its permissions before it replaces the leader.
    async fn lead(
        &self,
        client: kube::Client,
        election: Option<&mut Election>,
        ready: &OnceLock<Metrics>,
    ) -> anyhow::Error {
        let controllers = systems::controllers(&self.systems.chosen());
        let operator = Operator::start(client.clone(), controllers, self.cluster.settings()).await;
        let rules = Rules::new(&self.systems.chosen(), self.cluster.settings());
        let has_minio = self.systems.chosen().iter().any(|system| system.name == "minio");
        if let Some(port) = self.sts_port.filter(|_| has_minio && !rules.settings.confined())
            && let Err(error) = ballast_minio::sts::serve(
                (self.health_ip, port).into(),
                client.clone(),
                self.cluster.settings(),
            )
            .await
        {
            tracing::error!(error = format!("{error:#}"), "running without STS");
        }
        if let Some(port) = self.webhook_port.filter(|_| !rules.settings.confined())
            && let Err(error) = webhook::serve((self.health_ip, port).into(), rules, client).await
        {
            tracing::error!(error = format!("{error:#}"), "running without the webhook");
        }
        ready.get_or_init(|| operator.metrics());
        let Some(election) = election else { match operator.run().await {} };
        tracing::info!("waiting for the lease");
        election.win().await;
        tracing::info!("leading");
        tokio::select! {
            never = operator.run() => match never {},
            () = election.hold() => anyhow!("lost the lease"),
        }
    }
}

/// `ready` is set once the cache is full.
async fn serve_health(address: SocketAddr, ready: Arc<OnceLock<Metrics>>) -> Result<()> {
    let source = Arc::clone(&ready);
    let metrics = async move || {
        let text = source.get().map(Metrics::text).ok_or(StatusCode::SERVICE_UNAVAILABLE);
        text.map(|text| ([(CONTENT_TYPE, Metrics::CONTENT_TYPE)], text))
    };
    let readiness = async move || {
        if ready.get().is_some() {
            (StatusCode::OK, "ok\n")
        } else {
            (
                StatusCode::SERVICE_UNAVAILABLE,
                "still listing the cluster's objects; the log says if that fails\n",
            )
        }
    };
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics));
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
