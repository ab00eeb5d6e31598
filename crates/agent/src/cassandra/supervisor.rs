//! The life of the `cassandra` container: wait for a reason to start, run the JVM, end with it.

use std::{path::Path, process::ExitCode, sync::Arc, time::Duration};

use anyhow::Result;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep_until},
};

use super::{
    agent::Agent,
    api,
    configure::{self, Pod},
    jvm, login, metrics,
    protocol::{CONFIG_DIR, DATA_DIR, LIVE_CONFIG_DIR, NodeConfig, Order, Phase, State},
    ring, seeds, stores,
    switch::Restore,
    volume::Volume,
    yaml,
};

/// A drain that takes longer is cut short. The commit log then keeps what was not flushed.
const LONGEST_DRAIN: Duration = Duration::from_mins(2);

/// `None` if Cassandra has ended in a restore, or to be parked. The agent then starts over from what the volume says.
pub async fn run(config: NodeConfig, pod: Pod) -> Result<Option<ExitCode>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut child_ended = signal(SignalKind::child())?;

    configure::copy_tree(CONFIG_DIR.as_ref(), LIVE_CONFIG_DIR.as_ref())?;
    let mut yaml = yaml::load(&Path::new(CONFIG_DIR).join(yaml::FILE))?;
    stores::fill_passwords(&mut yaml)?;
    let volume = Volume::open(DATA_DIR.as_ref(), &yaml)?;
    let agent = Arc::new(Agent::new(config, pod, yaml, volume)?);
    agent.jolokia.share()?;
    api::serve(&agent).await?;
    if let Err(error) = metrics::serve(&agent).await {
        agent.change(|facts| facts.metrics_problem = Some(format!("{error:#}")));
    }

    let mut launch = std::pin::pin!(launch(&agent));
    let (mut jvm, mut deadline) = (None, None);
    loop {
        tokio::select! {
            biased;
            _ = terminate.recv() => {
                let Some(jvm) = jvm else { return Ok(Some(ExitCode::SUCCESS)) };
                tracing::info!("stopping Cassandra");
                agent.change(|facts| facts.stopping = true);
                // Its shutdown hook is the same drain that `nodetool drain` asks for.
                kill(jvm, Signal::SIGTERM)?;
            }
            () = agent.until(must_stop), if deadline.is_none() => {
                let Some(jvm) = jvm else { return Ok(None) };
                tracing::info!("stopping Cassandra, as the operator asks");
                deadline = Some(Instant::now() + LONGEST_DRAIN);
                kill(jvm, Signal::SIGTERM)?;
            }
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                deadline = Some(Instant::now() + LONGEST_DRAIN);
                jvm.iter().try_for_each(|jvm| kill(*jvm, Signal::SIGKILL))?;
            }
            pid = &mut launch, if jvm.is_none() => jvm = Some(pid?),
            _ = child_ended.recv() => if let Some(code) = jvm::reap(jvm) {
                return ended(&agent, code, deadline.is_some());
            }
        }
    }
}

fn must_stop(state: &State) -> bool {
    state.phase == Phase::Stopping
        && (state.parked || state.restore.as_ref().is_some_and(|restore| restore.held))
}

fn ended(agent: &Agent, code: i32, asked: bool) -> Result<Option<ExitCode>> {
    let mut facts = agent.facts();
    let on_trial = facts.volume.restore().is_some_and(|restore| !restore.is_kept());
    if facts.stopping || !on_trial && !asked {
        return Ok(Some(exit_code(code, facts.stopping)));
    }
    if !facts.held {
        facts.volume.fail_restore(format!(
            "Cassandra ended with exit code {code} on the restored data; its log says why"
        ))?;
    }
    Ok(None)
}

async fn launch(agent: &Arc<Agent>) -> Result<Pid> {
    if agent.state().phase == Phase::Empty {
        tracing::info!("the volume holds no node; waiting for the operator to found or join a ring");
    }
    agent
        .until(|state| !matches!(state.phase, Phase::Empty | Phase::Held | Phase::Parked | Phase::Left))
        .await;
    agent.change(|facts| facts.launched = true);
    let first = seeds::first(agent).await;
    seeds::write_yaml(agent, &first)?;
    let (closed, founding) = agent.change(|facts| {
        let (order, restore) = (facts.volume.pending(), facts.volume.restore());
        let founding =
            order.is_some_and(Order::is_founding) || restore.and_then(Restore::new_tokens).is_some();
        facts.closed = order.is_some() || restore.is_some();
        (facts.closed, founding)
    });
    tracing::info!(
        order = agent.state().order.filter(|order| !order.done).map(|order| order.id),
        "starting Cassandra"
    );
    let loaded = stores::prepare(agent)?;
    let pid = jvm::start(agent, closed, founding)?;
    let agent = Arc::clone(agent);
    tokio::spawn(async move {
        tokio::join!(
            ring::watch(&agent),
            seeds::follow(&agent, first),
            stores::follow(&agent, loaded),
            login::follow(&agent),
        )
    });
    Ok(pid)
}

fn exit_code(jvm: i32, asked_to_stop: bool) -> ExitCode {
    if asked_to_stop && [0, 128 + Signal::SIGTERM as i32].contains(&jvm) {
        return ExitCode::SUCCESS;
    }
    ExitCode::from(u8::try_from(jvm).unwrap_or(u8::MAX).max(1))
}
