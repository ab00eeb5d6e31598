//! The life of the `cassandra` container: wait for a reason to start, run the JVM, end with it.

use std::{path::Path, process::ExitCode, sync::Arc};

use anyhow::Result;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::signal::unix::{SignalKind, signal};

use super::{
    agent::Agent,
    api,
    configure::{self, Pod},
    jvm,
    protocol::{CONFIG_DIR, DATA_DIR, LIVE_CONFIG_DIR, NodeConfig, Phase},
    ring, seeds,
    volume::Volume,
    yaml,
};

pub async fn run(config: NodeConfig, pod: Pod) -> Result<ExitCode> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut child_ended = signal(SignalKind::child())?;

    configure::copy_tree(CONFIG_DIR.as_ref(), LIVE_CONFIG_DIR.as_ref())?;
    let yaml = yaml::load(&Path::new(CONFIG_DIR).join(yaml::FILE))?;
    let volume = Volume::open(DATA_DIR.as_ref(), &yaml)?;
    let agent = Arc::new(Agent::new(config, pod, yaml, volume)?);
    api::serve(&agent).await?;

    let mut launch = std::pin::pin!(launch(&agent));
    let mut jvm = None;
    loop {
        tokio::select! {
            pid = &mut launch, if jvm.is_none() => jvm = Some(pid?),
            _ = terminate.recv() => {
                let Some(jvm) = jvm else { return Ok(ExitCode::SUCCESS) };
                tracing::info!("stopping Cassandra");
                agent.change(|facts| facts.stopping = true);
                // Its shutdown hook is the same drain that `nodetool drain` asks for.
                kill(jvm, Signal::SIGTERM)?;
            }
            _ = child_ended.recv() => if let Some(code) = jvm::reap(jvm) {
                return Ok(exit_code(code, agent.facts().stopping));
            }
        }
    }
}

async fn launch(agent: &Arc<Agent>) -> Result<Pid> {
    if agent.state().phase == Phase::Empty {
        tracing::info!("the volume holds no node; waiting for the operator to found or join a ring");
        agent.until(|state| state.phase != Phase::Empty).await;
    }
    let first = seeds::first(agent).await;
    seeds::write_yaml(agent, &first)?;
    let order = agent.facts().volume.pending().cloned();
    agent.change(|facts| facts.closed = order.is_some());
    tracing::info!(
        order = agent.state().order.filter(|order| !order.done).map(|order| order.id),
        "starting Cassandra"
    );
    let pid = jvm::start(agent, order.as_ref())?;

    let agent = Arc::clone(agent);
    tokio::spawn(async move { tokio::join!(ring::watch(&agent), seeds::follow(&agent, first)) });
    Ok(pid)
}

fn exit_code(jvm: i32, asked_to_stop: bool) -> ExitCode {
    if asked_to_stop && [0, 128 + Signal::SIGTERM as i32].contains(&jvm) {
        return ExitCode::SUCCESS;
    }
    tracing::error!("Cassandra ended with exit code {jvm}");
    ExitCode::from(u8::try_from(jvm).unwrap_or(u8::MAX).max(1))
}
