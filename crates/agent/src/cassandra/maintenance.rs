//! Carries out chores and the decommission.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    agent::Agent,
    jolokia::{Jolokia, STORAGE},
    operations::schema_agreement,
    protocol::{Chore, Node, Scope},
    repair, ring, stores,
};

pub async fn perform(agent: &Agent, chore: Chore) -> Result<()> {
    let (jolokia, node) = (&agent.jolokia, agent.state().node.context("Cassandra does not answer")?);
    match chore {
        Chore::Cleanup(scope) => cleanup(agent, &node, &scope).await,
        Chore::Flush(scope) => each(jolokia, &node, &scope, "forceKeyspaceFlush", |name| json!([name])).await,
        Chore::UpgradeSstables(scope) => {
            each(jolokia, &node, &scope, "upgradeSSTables", |name| json!([name, true, scope.jobs])).await
        }
        Chore::GarbageCollect(scope) => {
            each(jolokia, &node, &scope, "garbageCollect", |name| json!(["ROW", scope.jobs, name])).await
        }
        Chore::Compact { scope, split, range: None } => {
            each(jolokia, &node, &scope, "forceKeyspaceCompaction", |name| json!([split, name])).await
        }
        Chore::Compact { scope, range: Some((start, end)), .. } => {
            let operation = "forceKeyspaceCompactionForTokenRange";
            each(jolokia, &node, &scope, operation, |name| json!([name, start, end])).await
        }
        Chore::Scrub { scope, snapshot, skip_corrupted, validate } => {
            let arguments =
                |name: &str| json!([!snapshot, skip_corrupted, validate, false, scope.jobs, name]);
            each(jolokia, &node, &scope, "scrub", arguments).await
        }
        Chore::Refresh(scope) => refresh(jolokia, &node, &scope).await,
        Chore::Rebuild { source: Some(source), keyspace: None } if source != agent.config.datacenter => {
            // A node that has yet to hear of a keyspace's new replicas would skip it.
            schema_agreement(jolokia).await?;
            let node = Node { keyspaces: ring::keyspaces(jolokia).await?, ..node };
            for keyspace in node.shared_keyspaces(&agent.config.datacenter) {
                let streamed = call(jolokia, "rebuild", json!([source, keyspace, null, null])).await;
                streamed.with_context(|| format!("keyspace {keyspace}"))?;
            }
            Ok(())
        }
        Chore::Rebuild { source, keyspace } => {
            call(jolokia, "rebuild", json!([source, keyspace, null, null])).await
        }
        // It refuses a token that is taken, even by this node after an attempt that succeeded.
        Chore::Move { token } if jolokia.read::<Value>(STORAGE, json!("Tokens")).await? == json!([token]) => {
            Ok(())
        }
        Chore::Move { token } => call(jolokia, "move", json!([token])).await,
        Chore::ReloadCertificates => stores::reload(agent).await,
        Chore::Snapshot { tag } => {
            call(jolokia, "clearSnapshot", json!([tag, []])).await?;
            call(jolokia, "takeSnapshot", json!([tag, {}, []])).await
        }
        Chore::Repair(work) => repair::run(agent, &node, &work).await,
    }
}

/// The operator has checked the replicas that remain, which 3.11 cannot, and later releases refuse more than that.
pub async fn decommission(agent: &Agent) -> Result<()> {
    let node = agent.state().node.context("Cassandra does not answer")?;
    let force = if node.release_version.starts_with("3.") { json!([]) } else { json!([true]) };
    let outcome = call(&agent.jolokia, "decommission", force).await;
    // The mode decides: the call can break off after the work is done, and return before it is.
    let mode: String = agent.jolokia.read(STORAGE, json!("OperationMode")).await?;
    if mode == "DECOMMISSIONED" {
        return agent.change(|facts| facts.volume.mark_left());
    }
    outcome.and(Err(anyhow::anyhow!("the node is still {mode}")))
}

/// `arguments` are those before the list of tables.
async fn each(
    jolokia: &Jolokia,
    node: &Node,
    scope: &Scope,
    operation: &str,
    arguments: impl Fn(&str) -> Value,
) -> Result<()> {
    for keyspace in keyspaces(node, scope)? {
        let mut arguments = arguments(&keyspace);
        arguments.as_array_mut().into_iter().for_each(|all| all.push(json!(scope.tables)));
        call(jolokia, operation, arguments).await.with_context(|| format!("keyspace {keyspace}"))?;
    }
    Ok(())
}

fn keyspaces(node: &Node, scope: &Scope) -> Result<Vec<String>> {
    let Some(name) = &scope.keyspace else { return Ok(node.keyspaces.keys().cloned().collect()) };
    ensure!(node.keyspaces.contains_key(name), "there is no keyspace {name}");
    Ok(vec![name.clone()])
}

async fn cleanup(agent: &Agent, node: &Node, scope: &Scope) -> Result<()> {
    for (keyspace, table) in tables(&agent.jolokia, node, scope).await? {
        // Some releases would delete rows that have arrived for a range that is not yet this node's.
        let is_still =
            agent.state().node.is_some_and(|node| node.members.values().all(|member| member.normal));
        ensure!(is_still, "a node is joining or leaving");
        call(&agent.jolokia, "forceKeyspaceCleanup", json!([scope.jobs, keyspace, [table]])).await?;
    }
    Ok(())
}

async fn refresh(jolokia: &Jolokia, node: &Node, scope: &Scope) -> Result<()> {
    for (keyspace, table) in tables(jolokia, node, scope).await? {
        call(jolokia, "loadNewSSTables", json!([keyspace, table])).await?;
    }
    Ok(())
}

/// The tables and views in scope, apart from those that are local to a node.
async fn tables(jolokia: &Jolokia, node: &Node, scope: &Scope) -> Result<Vec<(String, String)>> {
    #[derive(Deserialize)]
    struct Row {
        name: String,
    }
    let mut found = Vec::new();
    for keyspace in keyspaces(node, scope)?.into_iter().filter(|name| !node.keyspaces[name].is_empty()) {
        let mut names = scope.tables.clone();
        for kind in ["table", "view"].into_iter().filter(|_| scope.tables.is_empty()) {
            let list =
                format!("SELECT JSON {kind}_name AS name FROM system_schema.{kind}s WHERE keyspace_name = ?");
            names.extend(
                jolokia.cql::<Row>(&list, "ONE", &[&keyspace]).await?.into_iter().map(|row| row.name),
            );
        }
        found.extend(names.into_iter().map(|name| (keyspace.clone(), name)));
    }
    Ok(found)
}

async fn call(jolokia: &Jolokia, operation: &str, arguments: Value) -> Result<()> {
    // Some answer with a code, and say no more than that they were aborted or could not start.
    let code: Option<i64> = jolokia.work(STORAGE, &signature(operation, &arguments), arguments).await?;
    ensure!(code.is_none_or(|code| code == 0), "it was aborted for a table; Cassandra's log says why");
    Ok(())
}

/// Most of these operations are overloaded, so JMX needs the arguments' types.
fn signature(operation: &str, arguments: &Value) -> String {
    let type_of = |argument: &Value| match argument {
        Value::Bool(_) => "boolean",
        Value::Number(_) => "int",
        Value::String(_) | Value::Null => "java.lang.String",
        Value::Array(_) => "[Ljava.lang.String;",
        Value::Object(_) => "java.util.Map",
    };
    let types: Vec<_> = arguments.as_array().into_iter().flatten().map(type_of).collect();
    format!("{operation}({})", types.join(","))
}
