//! Keeps the agent's view of the node and its ring current.

use std::{cmp::Reverse, collections::BTreeMap, net::IpAddr, time::Duration};

use anyhow::{Result, ensure};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use tokio::time::sleep;

use super::{
    agent::Agent,
    jolokia::{Jolokia, SHIM, STORAGE},
    protocol::{Grace, Member, Node, Phase, UNKNOWN_DATACENTER},
};

const LOAD: &str = "org.apache.cassandra.metrics:type=Storage,name=Load";
const SNITCH: &str = "org.apache.cassandra.db:type=EndpointSnitchInfo";
const WHILE_AWAITED: Duration = Duration::from_millis(150);
const AT_REST: Duration = Duration::from_secs(1);
/// A node that stays closed this long is not about to open.
const AWAITED_LOOKS: u32 = 400;

#[derive(Clone, Debug)]
pub struct View {
    pub node: Node,
    /// Cassandra's start-up code has run to its end.
    pub started: bool,
    pub serves_cql: bool,
    /// Bytes of live SSTables.
    pub load: u64,
    schema: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Storage {
    operation_mode: String,
    local_host_id: Option<String>,
    release_version: String,
    schema_version: String,
    native_transport_running: bool,
    host_id_to_endpoint: BTreeMap<String, String>,
    live_nodes: Vec<String>,
    joining_nodes: Vec<String>,
    leaving_nodes: Vec<String>,
    moving_nodes: Vec<String>,
}

const ATTRIBUTES: [&str; 10] = [
    "OperationMode",
    "LocalHostId",
    "ReleaseVersion",
    "SchemaVersion",
    "NativeTransportRunning",
    "HostIdToEndpoint",
    "LiveNodes",
    "JoiningNodes",
    "LeavingNodes",
    "MovingNodes",
];

/// JMX cannot notify through Jolokia, so this asks: eagerly only while the operator waits on the answer.
pub async fn watch(agent: &Agent) {
    let (mut eager_looks, mut advertised) = (AWAITED_LOOKS, false);
    loop {
        let wait = json!([AT_REST.as_millis()]);
        let started = agent.jolokia.call(SHIM, "awaitStarted", wait).await;
        if !advertised && matches!(started, Ok(true)) {
            advertised = advertise(agent).await.is_ok();
        }
        if let Err(error) = refresh(agent, matches!(started, Ok(true))).await {
            tracing::debug!("no view of the ring: {error:#}");
        }
        let eager = agent.state().phase == Phase::Closed && eager_looks > 0;
        eager_looks -= u32::from(eager);
        if !matches!(started, Ok(false)) {
            sleep(if eager { WHILE_AWAITED } else { AT_REST }).await;
        }
    }
}

/// 4.0 tells clients the address that it listens on, and some drivers then dial 0.0.0.0.
async fn advertise(agent: &Agent) -> Result<()> {
    #[derive(Deserialize)]
    struct Local {
        rpc_address: IpAddr,
    }
    let told: Vec<Local> = agent.jolokia.cql("SELECT JSON rpc_address FROM system.local", "ONE", &[]).await?;
    if told.iter().any(|local| local.rpc_address.is_unspecified()) {
        let row = json!({"key": "local", "rpc_address": agent.yaml.get("broadcast_rpc_address")}).to_string();
        agent
            .jolokia
            .cql::<IgnoredAny>("INSERT INTO system.local JSON ? DEFAULT UNSET", "ONE", &[&row])
            .await?;
    }
    Ok(())
}

pub async fn refresh(agent: &Agent, started: bool) -> Result<()> {
    let _turn = agent.looking.lock().await;
    let previous = agent.facts().view.clone();
    let view = look(&agent.jolokia, started, previous).await;
    agent.change(|facts| {
        facts.view = view.as_ref().ok().cloned();
        // A node that came with its volume has now shown that it is whole.
        if view?.node.mode == "NORMAL" && started && facts.volume.pending().is_none() {
            facts.volume.mark_done()?;
        }
        Ok(())
    })
}

async fn look(jolokia: &Jolokia, started: bool, previous: Option<View>) -> Result<View> {
    if !started {
        // Any more would load Cassandra's classes ahead of their configuration.
        let mode: String = jolokia.read(STORAGE, json!("OperationMode")).await?;
        ensure!(mode == "JOINING", "Cassandra is starting");
    }
    let storage: Storage = jolokia.read(STORAGE, json!(ATTRIBUTES)).await?;
    let mut members = BTreeMap::new();
    for (id, address) in &storage.host_id_to_endpoint {
        let known = previous.as_ref().and_then(|view| view.node.members.get(id));
        let datacenter = match known.filter(|member| member.datacenter != UNKNOWN_DATACENTER) {
            Some(member) => member.datacenter.clone(),
            None => jolokia.call(SNITCH, "getDatacenter(java.lang.String)", json!([address])).await?,
        };
        let in_motion = [&storage.joining_nodes, &storage.leaving_nodes, &storage.moving_nodes];
        let is_self = storage.local_host_id.as_ref() == Some(id);
        let normal = !in_motion.iter().any(|nodes| nodes.contains(address))
            && (!is_self || storage.operation_mode != "JOINING");
        let up = storage.live_nodes.contains(address);
        members.insert(id.clone(), Member { address: address.clone(), datacenter, up, normal });
    }
    let (keyspaces, grace) = match previous {
        Some(view) if view.started && view.schema == storage.schema_version => {
            (view.node.keyspaces, view.node.grace)
        }
        _ if started => (keyspaces(jolokia).await?, grace(jolokia).await?),
        _ => Default::default(),
    };
    let load = if started { jolokia.read::<i64>(LOAD, json!("Count")).await? } else { 0 };
    let node = Node {
        host_id: storage.local_host_id.unwrap_or_default(),
        release_version: storage.release_version,
        mode: storage.operation_mode,
        members,
        keyspaces,
        grace,
    };
    let load = load.try_into().unwrap_or_default();
    Ok(View {
        node,
        started,
        load,
        serves_cql: storage.native_transport_running,
        schema: storage.schema_version,
    })
}

/// Replication factors by keyspace and datacenter.
pub async fn keyspaces(jolokia: &Jolokia) -> Result<BTreeMap<String, BTreeMap<String, u32>>> {
    #[derive(Deserialize)]
    struct Row {
        keyspace_name: String,
        replication: BTreeMap<String, String>,
    }
    let query = "SELECT JSON keyspace_name, replication FROM system_schema.keyspaces";
    let rows: Vec<Row> = jolokia.cql(query, "ONE", &[]).await?;
    // With transient replicas a factor reads `3/1`.
    let factor = |(key, value): (String, String)| Some((key, value.split('/').next()?.parse().ok()?));
    Ok(rows
        .into_iter()
        .map(|row| (row.keyspace_name, row.replication.into_iter().filter_map(factor).collect()))
        .collect())
}

async fn grace(jolokia: &Jolokia) -> Result<BTreeMap<String, Grace>> {
    #[derive(Deserialize)]
    struct Row {
        keyspace_name: String,
        table_name: String,
        gc_grace_seconds: u32,
    }
    let query = "SELECT JSON keyspace_name, table_name, gc_grace_seconds FROM system_schema.tables";
    let mut rows: Vec<Row> = jolokia.cql(query, "ONE", &[]).await?;
    // Of a keyspace's rows the last stays, so 0 goes first and the shortest of the others last.
    rows.sort_by_key(|row| Reverse(row.gc_grace_seconds.wrapping_sub(1)));
    let entry =
        |row: Row| (row.keyspace_name, Grace { table: row.table_name, seconds: row.gc_grace_seconds });
    Ok(rows.into_iter().map(entry).collect())
}
