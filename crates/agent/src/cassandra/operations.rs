//! Carries out the operator's operations on the running node.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use super::{
    agent::Agent,
    jolokia::{Jolokia, STORAGE},
    maintenance,
    protocol::{Operation, Order, Outcome, Phase, Role, SIMPLE_FACTOR, TOKEN_KEYSPACE},
    ring, yaml,
};

const REMEMBERED: usize = 32;
const AUTH_KEYSPACE: &str = "system_auth";
/// The name and the password of the superuser that Cassandra makes for itself.
const DEFAULT_LOGIN: &str = "cassandra";
const SCHEMA_PATIENCE: Duration = Duration::from_secs(90);

/// Starts an operation, unless this ID is running or done.
pub fn start(agent: &Arc<Agent>, id: String, operation: Operation) -> Result<()> {
    let state = agent.state();
    if matches!(state.operations.get(&id), Some(Outcome::Running | Outcome::Done)) {
        return Ok(());
    }
    ensure!(operation != Operation::Unknown, "agent {} does not know this operation", state.agent_version);
    ensure!(matches!(state.phase, Phase::Closed | Phase::Serving), "the node is not in the ring");
    record(agent, &id, Outcome::Running);
    let agent = Arc::clone(agent);
    tokio::spawn(async move {
        let result = perform(&agent, operation).await;
        // Whoever sees the outcome also sees its effect.
        ring::refresh(&agent, true).await.ok();
        let outcome =
            result.map_or_else(|error| Outcome::Failed { reason: format!("{error:#}") }, |()| Outcome::Done);
        tracing::info!(id, ?outcome, "an operation ended");
        record(&agent, &id, outcome);
    });
    Ok(())
}

fn record(agent: &Agent, id: &str, outcome: Outcome) {
    agent.change(|facts| {
        facts.operations.retain(|(other, _)| other != id);
        facts.operations.push_back((id.into(), outcome));
        let oldest_ended = facts.operations.iter().position(|(_, outcome)| *outcome != Outcome::Running);
        if let Some(index) = oldest_ended.filter(|_| facts.operations.len() > REMEMBERED) {
            facts.operations.remove(index);
        }
    });
}

async fn perform(agent: &Agent, operation: Operation) -> Result<()> {
    let founding = agent.facts().volume.pending().is_some_and(Order::is_founding);
    match operation {
        Operation::Replicate { keyspaces, factors } => replicate(&agent.jolokia, &keyspaces, &factors).await,
        Operation::WriteRoles { roles, spare_default } => {
            let is_open = async || {
                anyhow::Ok(match default_login(&agent.jolokia).await? {
                    DefaultLogin::Works => !spare_default,
                    DefaultLogin::Absent => agent.state().restore.is_some(),
                    // Where someone has given that role a password of their own, it is theirs.
                    DefaultLogin::Barred => false,
                })
            };
            let bar = roles.iter().all(|role| role.name != DEFAULT_LOGIN) && (founding || is_open().await?);
            write_roles(&agent.jolokia, &roles, founding, bar).await
        }
        Operation::Open => open(agent, founding).await,
        Operation::Decommission => maintenance::decommission(agent).await,
        Operation::Maintain { chore } => maintenance::perform(agent, chore).await,
        Operation::CreateTokenTable => create_token_table(&agent.jolokia).await,
        Operation::Unknown => bail!("an unknown operation"),
    }
}

async fn replicate(jolokia: &Jolokia, keyspaces: &[String], factors: &BTreeMap<String, u32>) -> Result<()> {
    ensure!(factors.values().any(|factor| *factor > 0), "a keyspace needs a replica");
    schema_agreement(jolokia).await?;
    let current = ring::keyspaces(jolokia).await?;
    for keyspace in keyspaces.iter().filter(|keyspace| current.get(*keyspace) != Some(factors)) {
        jolokia
            .cql::<IgnoredAny>(&alter_keyspace(keyspace, factors), "ONE", &[])
            .await
            .context(keyspace.clone())?;
    }
    schema_agreement(jolokia).await?;
    if keyspaces.iter().any(|keyspace| keyspace == AUTH_KEYSPACE) {
        fill_auth_replicas(jolokia).await.context("copying roles to their new replicas")?;
    }
    Ok(())
}

/// Stargate would create it with a single replica.
async fn create_token_table(jolokia: &Jolokia) -> Result<()> {
    let factors = ring::keyspaces(jolokia).await?.remove(AUTH_KEYSPACE).unwrap_or_default();
    let replication = match factors.get(SIMPLE_FACTOR) {
        Some(factor) => format!("{{'class': 'SimpleStrategy', '{SIMPLE_FACTOR}': {factor}}}"),
        None => by_datacenter(&factors),
    };
    let columns = "auth_token uuid PRIMARY KEY, username text, created_timestamp int";
    jolokia
        .alter(&format!("CREATE KEYSPACE IF NOT EXISTS {TOKEN_KEYSPACE} WITH replication = {replication}"))
        .await?;
    jolokia.alter(&format!("CREATE TABLE IF NOT EXISTS {TOKEN_KEYSPACE}.\"token\" ({columns})")).await
}

/// Schema statements take no bound values, so names are quoted.
fn alter_keyspace(keyspace: &str, factors: &BTreeMap<String, u32>) -> String {
    format!("ALTER KEYSPACE {} WITH replication = {}", identifier(keyspace), by_datacenter(factors))
}

pub(super) fn by_datacenter(factors: &BTreeMap<String, u32>) -> String {
    let factors: Vec<String> = factors
        .iter()
        .map(|(datacenter, factor)| format!("'{}': {factor}", datacenter.replace('\'', "''")))
        .collect();
    format!("{{'class': 'NetworkTopologyStrategy', {}}}", factors.join(", "))
}

pub(super) fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A new replica starts empty, and would refuse logins. A read from all replicas repairs them.
async fn fill_auth_replicas(jolokia: &Jolokia) -> Result<()> {
    #[derive(Deserialize)]
    struct Table {
        table_name: String,
    }
    let list = "SELECT JSON table_name FROM system_schema.tables WHERE keyspace_name = ?";
    for table in jolokia.cql::<Table>(list, "ONE", &[AUTH_KEYSPACE]).await? {
        let read = format!("SELECT JSON * FROM {AUTH_KEYSPACE}.{}", identifier(&table.table_name));
        jolokia.cql::<IgnoredAny>(&read, "ALL", &[]).await?;
    }
    Ok(())
}

pub(super) async fn schema_agreement(jolokia: &Jolokia) -> Result<()> {
    let began = Instant::now();
    loop {
        let versions: BTreeMap<String, Vec<String>> =
            jolokia.read("org.apache.cassandra.db:type=StorageProxy", json!("SchemaVersions")).await?;
        if let Some(silent) = versions.get("UNREACHABLE") {
            bail!("these members do not answer: {}", silent.join(", "));
        }
        if versions.len() == 1 {
            return Ok(());
        }
        ensure!(began.elapsed() < SCHEMA_PATIENCE, "the members do not agree on the schema: {versions:?}");
        tokio::time::sleep(Duration::from_millis(50).max(began.elapsed() / 20)).await;
    }
}

async fn write_roles(jolokia: &Jolokia, roles: &[Role], founding: bool, bar_default: bool) -> Result<()> {
    let level = if founding { "ALL" } else { "QUORUM" };
    let mut rows = Vec::new();
    for Role { name, password_hash, superuser } in roles {
        ensure!(!name.is_empty(), "a role needs a name");
        let is_hash = password_hash.starts_with("$2a$") && password_hash.parse::<bcrypt::HashParts>().is_ok();
        ensure!(is_hash, "the password of the role {name} is not a $2a$ bcrypt hash");
        rows.push(json!({ "role": name, "can_login": true, "is_superuser": superuser, "salted_hash": password_hash }));
    }
    if bar_default {
        rows.push(
            json!({ "role": DEFAULT_LOGIN, "can_login": false, "is_superuser": false, "salted_hash": null }),
        );
    }
    for row in rows {
        // Older releases look for roles and then write the default one at the current time. Dated a minute
        // ahead, ours wins even if it lands between the two.
        let ahead = Duration::from_mins((row["role"] == DEFAULT_LOGIN).into());
        let timestamp = (SystemTime::now().duration_since(UNIX_EPOCH)? + ahead).as_micros();
        let insert =
            format!("INSERT INTO system_auth.roles JSON ? DEFAULT UNSET USING TIMESTAMP {timestamp}");
        jolokia.cql::<IgnoredAny>(&insert, level, &[&row.to_string()]).await?;
    }
    Ok(())
}

#[derive(PartialEq)]
enum DefaultLogin {
    /// Cassandra may yet create it.
    Absent,
    Works,
    Barred,
}

async fn default_login(jolokia: &Jolokia) -> Result<DefaultLogin> {
    #[derive(Deserialize)]
    struct Row {
        can_login: Option<bool>,
        salted_hash: Option<String>,
    }
    let query = "SELECT JSON can_login, salted_hash FROM system_auth.roles WHERE role = ?";
    Ok(match jolokia.cql(query, "QUORUM", &[DEFAULT_LOGIN]).await?.pop() {
        None => DefaultLogin::Absent,
        Some(Row { can_login: Some(true), salted_hash: Some(hash) })
            if bcrypt::verify(DEFAULT_LOGIN, &hash)? =>
        {
            DefaultLogin::Works
        }
        Some(_) => DefaultLogin::Barred,
    })
}

async fn open(agent: &Agent, founding: bool) -> Result<()> {
    if founding {
        let barred = default_login(&agent.jolokia).await? == DefaultLogin::Barred;
        ensure!(
            barred,
            "clients stay out until the roles are written, since cassandra/cassandra would log in"
        );
    }
    // The record comes first: no client may have written to a node that starts as a founder again.
    agent.change(|facts| facts.volume.end_restore().and_then(|()| facts.volume.mark_done()))?;
    if agent.serves_cql() {
        agent.jolokia.call::<()>(STORAGE, "startNativeTransport", json!([])).await?;
    }
    if yaml::is_on(&agent.yaml, "start_rpc") == Some(true) {
        agent.jolokia.call::<()>(STORAGE, "startRPCServer", json!([])).await?;
    }
    ring::refresh(agent, true).await?;
    agent.change(|facts| facts.closed = false);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_names_in_a_schema_statement() {
        let factors = [("it's".to_owned(), 3), ("dc1".to_owned(), 1)].into();
        assert_eq!(
            alter_keyspace("a\"b", &factors),
            r#"ALTER KEYSPACE "a""b" WITH replication = {'class': 'NetworkTopologyStrategy', 'dc1': 1, 'it''s': 3}"#
        );
    }
}
