//! Restores tables into a ring that keeps running, whatever its size: Cassandra streams each row to its replicas.

use std::{
    collections::VecDeque,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use ballast_backup::{Meter, lasting, medusa::folders};
use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    Sidecar, backup,
    cql::{Schema, has_replicas},
    protocol::Tables,
    schema,
};
use crate::cassandra::{
    directories::work,
    jolokia::{Jolokia, STORAGE},
    operations::{identifier, schema_agreement},
    recall, ring,
    switch::{NEW, OLD, STAGED_FILE, Staged},
    write_durably,
};

const SET_ASIDE_TAG: &str = "ballast-before-restore";
/// In a table's folder, once it has been streamed.
const LOADED_FILE: &str = "loaded.json";

/// `datacenters` are the backup's and this one.
pub async fn create(sidecar: &Sidecar, text: &str, datacenters: (&str, &str), tables: &Tables) -> Result<()> {
    let jolokia = Jolokia::of_agent()?;
    schema_agreement(&jolokia).await?;
    // Kept on the volume: after a crash a table would exist, and its indexes be forgotten.
    let note = sidecar.directories.staging().join("statements.json");
    let mut left: VecDeque<String> = match recall(&note) {
        Some(left) => left,
        None => missing(&jolokia, &Schema::parse(text), datacenters, tables).await?,
    };
    loop {
        write_durably(&note, &left)?;
        let Some(statement) = left.pop_front() else { return schema_agreement(&jolokia).await };
        if let Err(error) = jolokia.alter(&statement).await {
            let (reason, head) = (format!("{error:#}"), statement.lines().next().unwrap_or_default());
            if !reason.contains("already exists") && !reason.contains("AlreadyExists") {
                let is_refusal =
                    ["InvalidRequest", "Syntax", "Configuration"].iter().any(|kind| reason.contains(kind));
                return Err(if is_refusal {
                    lasting(format!("Cassandra refuses `{head}`: {reason}"))
                } else {
                    error
                });
            }
        }
    }
}

async fn missing(
    jolokia: &Jolokia,
    saved: &Schema,
    (from, to): (&str, &str),
    tables: &Tables,
) -> Result<VecDeque<String>> {
    let (keyspaces, mut statements) = (ring::keyspaces(jolokia).await?, VecDeque::new());
    for (keyspace, table) in tables {
        let mut needed = Vec::new();
        match keyspaces.get(keyspace) {
            None => needed.push(saved.create_keyspace(keyspace, (from, to))),
            // Its rows could not be set aside here.
            Some(factors) if !has_replicas(factors, to) => {
                return Err(lasting(format!("keyspace {keyspace} exists, and has no replicas in {to}")));
            }
            Some(_) => {}
        }
        let columns = schema::columns(jolokia, keyspace, table).await?;
        if columns.is_empty() {
            needed.extend(saved.create_table(keyspace, table));
        } else {
            check_columns(jolokia, (keyspace, table), &saved.columns(keyspace, table), &columns).await?;
        }
        needed.retain(|statement| !statements.contains(statement));
        statements.extend(needed);
    }
    Ok(statements)
}

async fn check_columns(
    jolokia: &Jolokia,
    (keyspace, table): (&str, &str),
    saved: &[(String, String)],
    live: &[schema::Column],
) -> Result<()> {
    for (name, data_type) in saved {
        let fits = if let Some(column) = live.iter().find(|column| column.name == *name) {
            // Versions spell user types and custom ones in several ways.
            let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_lowercase()) && text != "frozen";
            let live_type = column.data_type.split('<').next().unwrap_or_default();
            live_type == data_type || !is_plain(live_type) || !is_plain(data_type)
        } else {
            let query = "SELECT JSON type FROM system_schema.dropped_columns \
                         WHERE keyspace_name = ? AND table_name = ? AND column_name = ?";
            !jolokia.cql::<IgnoredAny>(query, "ONE", &[keyspace, table, name]).await?.is_empty()
        };
        if !fits {
            return Err(lasting(format!(
                "table {keyspace}.{table} has no column {name} of type {data_type}, as it had in the backup; \
                 add the column, or drop the table so that the restore creates it"
            )));
        }
    }
    Ok(())
}

pub async fn set_aside(sidecar: &Sidecar, tables: &Tables) -> Result<()> {
    let rooms: Vec<_> = sidecar.directories.data.iter().map(|data| (data, work(data).join(OLD))).collect();
    rooms.iter().filter(|(_, room)| room.exists()).try_for_each(|(_, room)| fs::remove_dir_all(room))?;
    backup::find(sidecar, SET_ASIDE_TAG)?.remove()?;
    let names: Vec<_> = tables.iter().map(|(keyspace, table)| format!("{keyspace}.{table}")).collect();
    backup::take_snapshot(&Jolokia::of_agent()?, SET_ASIDE_TAG, &names).await?;
    for (keyspace, table, folder) in backup::find(sidecar, SET_ASIDE_TAG)?.folders() {
        let (_, room) =
            rooms.iter().find(|(data, _)| folder.starts_with(data)).context("it is no user table")?;
        fs::create_dir_all(room.join(keyspace))?;
        fs::rename(folder, room.join(keyspace).join(table))?;
    }
    Ok(())
}

pub async fn truncate(tables: &Tables) -> Result<()> {
    let jolokia = Jolokia::of_agent()?;
    for (keyspace, table) in tables {
        let statement = format!("TRUNCATE {}.{}", identifier(keyspace), identifier(table));
        jolokia.alter(&statement).await.with_context(|| format!("cannot empty {keyspace}.{table}"))?;
    }
    Ok(())
}

pub async fn stream(sidecar: &Sidecar, key: &str, set_aside: bool, meter: &Meter) -> Result<()> {
    let staging = sidecar.directories.staging();
    let roots: Vec<PathBuf> = if set_aside {
        sidecar.directories.data.iter().map(|data| work(data).join(OLD)).collect()
    } else if recall::<Staged>(&staging.join(STAGED_FILE)).is_some_and(|staged| staged.key == key) {
        folders(&staging.join(NEW))?.iter().map(|source| staging.join(NEW).join(source)).collect()
    } else {
        return Err(lasting("the files that were staged on this volume are gone"));
    };
    let mut tables = Vec::new();
    for root in roots {
        for keyspace in folders(&root)?.iter().map(|keyspace| root.join(keyspace)) {
            for folder in folders(&keyspace)?.iter().map(|table| keyspace.join(table)) {
                tables.push((data_size(&folder)?, folder));
            }
        }
    }
    meter.expect(tables.iter().map(|(size, _)| size).sum());
    let jolokia = Jolokia::of_agent()?;
    for (size, folder) in tables.iter().filter(|(size, _)| *size > 0) {
        if !folder.join(LOADED_FILE).exists() {
            let streamed = jolokia.work::<()>(STORAGE, "bulkLoad", json!([folder])).await;
            streamed.with_context(|| format!("cannot stream {}", folder.display()))?;
            write_durably(&folder.join(LOADED_FILE), &())?;
        }
        meter.advance(*size);
    }
    Ok(())
}

fn data_size(folder: &Path) -> Result<u64> {
    let files = fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?;
    let data = files.iter().filter(|file| file.file_name().to_string_lossy().ends_with("-Data.db"));
    data.map(|file| Ok(file.metadata()?.len())).sum()
}
