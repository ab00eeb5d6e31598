//! Keeps the seeds in `cassandra.yaml` pointing at the ring.
//!
//! Cassandra reads the file each time that it wants seeds, first some seconds into its start. So the JVM
//! starts at once, and names are looked up meanwhile.

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
    path::Path,
    time::Duration,
};

use anyhow::Result;
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    agent::Agent,
    jolokia::SHIM,
    protocol::{LIVE_CONFIG_DIR, Order, Phase, State},
    switch::Restore,
    yaml::{self, Yaml},
};
use crate::names;

pub type Seeds = BTreeSet<IpAddr>;

const OWN_NAME_PATIENCE: Duration = Duration::from_secs(5);
/// The first answer for a Service is cached, so it should hold the peers that start at the same time.
const PEERS_APPEAR: Duration = Duration::from_millis(1500);
const WHILE_STARTING: Duration = Duration::from_secs(1);
const WHILE_PEERS_ARE_DOWN: Duration = Duration::from_secs(5);

/// The seeds to start with. Only a node that may not be its own seed can have to wait for them.
pub async fn first(agent: &Agent) -> Seeds {
    let known = choose(agent, Seeds::new());
    if !known.is_empty() {
        return known;
    }
    wait_for_peers(agent).await;
    loop {
        let seeds = choose(agent, look_up(agent).await);
        if !seeds.is_empty() {
            agent.change(|facts| facts.holdup = None);
            return seeds;
        }
        if agent.facts().volume.pending().is_none() {
            // It has data, and no peer.
            return [own_address(agent)].into();
        }
        let names = agent.config.additional_seeds.join(", ");
        agent.change(|facts| {
            facts.holdup = Some(format!("There is no seed to join: {names} has no address."));
        });
        sleep(WHILE_STARTING).await;
    }
}

/// Looks for seeds whenever the node is not in a whole ring, since every peer may have a new address.
pub async fn follow(agent: &Agent, mut seeds: Seeds) {
    wait_for_peers(agent).await;
    loop {
        let found = choose(agent, look_up(agent).await);
        if !found.is_empty() && found != seeds {
            // Early in its start the JVM does not answer, and is told again.
            seeds = announce(agent, &found).await.map_or_default(|()| found);
        }
        let serving = agent.state().phase == Phase::Serving;
        sleep(if serving { WHILE_PEERS_ARE_DOWN } else { WHILE_STARTING }).await;
        agent.until(|state| !is_settled(state)).await;
    }
}

async fn announce(agent: &Agent, seeds: &Seeds) -> Result<()> {
    write_yaml(agent, seeds)?;
    agent.jolokia.call(SHIM, "reloadSeeds", json!([])).await
}

fn is_settled(state: &State) -> bool {
    state.phase == Phase::Serving
        && state.node.iter().flat_map(|node| node.members.values()).all(|member| member.up)
}

async fn wait_for_peers(agent: &Agent) {
    names::wait_for(&[format!("{}.{}", agent.pod.name, agent.config.peer_service)], OWN_NAME_PATIENCE).await;
    sleep(PEERS_APPEAR).await;
}

async fn look_up(agent: &Agent) -> Seeds {
    let resolve = async |name: &String| {
        // Asking plainly for a Service that has no pods yet would keep it missing for half a minute.
        if name.rsplit('.').next() == Some("svc") && !names::exists_now(name).await {
            return Vec::new();
        }
        tokio::net::lookup_host((name.as_str(), 0)).await.map_or_default(Vec::from_iter)
    };
    let found =
        join_all(agent.config.additional_seeds.iter().chain([&agent.config.peer_service]).map(resolve)).await;
    found.iter().flatten().map(SocketAddr::ip).filter(|ip| ip.is_ipv4() == agent.pod.ip.is_ipv4()).collect()
}

fn choose(agent: &Agent, mut seeds: Seeds) -> Seeds {
    let own = own_address(agent);
    let facts = agent.facts();
    seeds.extend(facts.volume.pending().map_or_default(Order::seeds));
    seeds.retain(|seed| ![own, agent.pod.ip].contains(seed));
    seeds.extend(facts.volume.may_be_own_seed().then_some(own));
    seeds
}

/// The address by which Cassandra knows itself among the seeds.
fn own_address(agent: &Agent) -> IpAddr {
    let broadcast = agent.yaml.get("broadcast_address").and_then(Value::as_str);
    broadcast.and_then(|address| address.parse().ok()).unwrap_or(agent.pod.ip)
}

/// Writes the `cassandra.yaml` in force.
pub fn write_yaml(agent: &Agent, seeds: &Seeds) -> Result<()> {
    let mut yaml = agent.yaml.clone();
    yaml::set_seeds(&mut yaml, seeds.iter().copied());
    if let Some(order) = agent.facts().volume.pending() {
        set_tokens(&mut yaml, order);
    }
    if let Some(tokens) = agent.facts().volume.restore().and_then(Restore::new_tokens) {
        yaml.extend([
            ("initial_token".into(), tokens.join(",").into()),
            ("auto_bootstrap".into(), false.into()),
        ]);
        yaml.retain(|key, _| !key.starts_with("allocate_tokens_for"));
    }
    yaml::store(&Path::new(LIVE_CONFIG_DIR).join(yaml::FILE), &yaml)
}

fn set_tokens(yaml: &mut Yaml, order: &Order) {
    if !order.tokens().is_empty() {
        // Tokens that the user gave this very pod win.
        yaml.entry("initial_token").or_insert_with(|| order.tokens().join(",").into());
    }
    if order.replaces().is_some() {
        yaml.remove("initial_token");
    }
    if order.is_founding() {
        // Allocation looks at the ring, and founders that start together would all see the same empty one.
        yaml.retain(|key, _| !key.starts_with("allocate_tokens_for"));
    }
}
