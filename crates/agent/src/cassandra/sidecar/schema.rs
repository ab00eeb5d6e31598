//! Writes `schema.cql`. Tables come from the snapshot, which alone knows their dropped columns on every version.

use std::{collections::BTreeMap, fmt::Write};

use anyhow::Result;
use ballast_backup::medusa::Snapshot;
use serde::Deserialize;

use super::cql::is_system;
use crate::cassandra::{jolokia::Jolokia, operations::identifier};

#[derive(Deserialize)]
struct Keyspace {
    #[serde(rename = "keyspace_name")]
    name: String,
    replication: BTreeMap<String, String>,
    durable_writes: bool,
}

#[derive(Deserialize)]
struct View {
    #[serde(rename = "view_name")]
    name: String,
    base_table_name: String,
    where_clause: String,
    include_all_columns: bool,
}

#[derive(Deserialize)]
pub struct Column {
    #[serde(rename = "column_name")]
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: String,
    #[serde(rename = "kind")]
    role: String,
    position: i32,
    clustering_order: String,
}

pub async fn describe(jolokia: &Jolokia, snapshot: &Snapshot) -> Result<String> {
    let query = "SELECT JSON keyspace_name, replication, durable_writes FROM system_schema.keyspaces";
    let (keyspaces, tables) = (jolokia.cql::<Keyspace>(query, "ONE", &[]).await?, snapshot.definitions()?);
    let mut text = String::new();
    for Keyspace { name, replication, durable_writes } in keyspaces {
        if is_system(&name) {
            continue;
        }
        let quoted = |text: &str| format!("'{}'", text.replace('\'', "''"));
        let options: Vec<_> =
            replication.iter().map(|(key, value)| format!("{}: {}", quoted(key), quoted(value))).collect();
        let (keyspace, options) = (identifier(&name), options.join(", "));
        writeln!(
            text,
            "CREATE KEYSPACE {keyspace} WITH replication = {{{options}}} AND durable_writes = {durable_writes};\n"
        )?;

        let query = "SELECT JSON view_name, base_table_name, where_clause, include_all_columns \
                     FROM system_schema.views WHERE keyspace_name = ?";
        let views: Vec<View> = jolokia.cql(query, "ONE", &[&name]).await?;
        let is_table = |table: &str| views.iter().all(|view| view.name != table);
        for (.., definition) in
            tables.iter().filter(|(keyspace, table, _)| *keyspace == name && is_table(table))
        {
            writeln!(text, "{}\n", definition.trim())?;
        }
        for view in &views {
            writeln!(text, "{}\n", create_view(&keyspace, view, columns(jolokia, &name, &view.name).await?))?;
        }
    }
    Ok(text)
}

/// None if there is no such table.
pub async fn columns(jolokia: &Jolokia, keyspace: &str, table: &str) -> Result<Vec<Column>> {
    let query = "SELECT JSON column_name, type, kind, position, clustering_order \
                 FROM system_schema.columns WHERE keyspace_name = ? AND table_name = ?";
    jolokia.cql(query, "ONE", &[keyspace, table]).await
}

fn create_view(keyspace: &str, view: &View, mut columns: Vec<Column>) -> String {
    columns.sort_by_key(|column| column.position);
    let list = |role: Option<&str>, with_order: bool| {
        let chosen = columns.iter().filter(|column| role.is_none_or(|role| column.role == role));
        let order = |column: &Column| {
            if with_order { format!(" {}", column.clustering_order) } else { String::new() }
        };
        chosen.map(|column| identifier(&column.name) + &order(column)).collect::<Vec<_>>().join(", ")
    };
    let (clustering, order) = match list(Some("clustering"), false) {
        none if none.is_empty() => (none, String::new()),
        some => {
            (format!(", {some}"), format!(" WITH CLUSTERING ORDER BY ({})", list(Some("clustering"), true)))
        }
    };
    format!(
        "CREATE MATERIALIZED VIEW {keyspace}.{} AS SELECT {} FROM {keyspace}.{} WHERE {} PRIMARY KEY (({}){clustering}){order};",
        identifier(&view.name),
        if view.include_all_columns { "*".into() } else { list(None, false) },
        identifier(&view.base_table_name),
        view.where_clause,
        list(Some("partition_key"), false),
    )
}
