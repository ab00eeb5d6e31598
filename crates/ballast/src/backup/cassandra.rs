//! The Medusa resources behind each command.

use anyhow::{Context, Result, bail};
use ballast_cassandra::backup::{JOB, RESTORE, TASK};
use ballast_control::{Reader, secret};
use serde_json::{Value, json};

use super::timed;
use crate::follow::Place;
use crate::{daily::resource::Resource, rules::text};

/// Their namespace, and their names.
pub(crate) async fn datacenters(reader: &Reader, resource: &Resource) -> Result<(String, Vec<String>)> {
    let (namespace, name) = (&resource.metadata.namespace, &resource.metadata.name);
    if resource.kind == "CassandraDatacenter" {
        return Ok((namespace.clone(), vec![name.clone()]));
    }
    let cluster: Value =
        reader.get(resource.api_kind()?, namespace, name).await?.context("it has just been deleted")?;
    let all = cluster["spec"]["cassandra"]["datacenters"].as_array().cloned().unwrap_or_default();
    let home =
        all.first().and_then(|first| first["metadata"]["namespace"].as_str()).filter(|home| !home.is_empty());
    Ok((
        home.unwrap_or(namespace).into(),
        all.iter().map(|one| text(&one["metadata"]["name"]).into()).collect(),
    ))
}

/// Moves `place` to its namespace.
async fn only_datacenter(place: &mut Place, resource: &Resource) -> Result<String> {
    let (namespace, names) = datacenters(&Reader::uncached(place.client.clone()), resource).await?;
    place.namespace = namespace;
    match &names[..] {
        [only] => Ok(only.clone()),
        _ => bail!(
            "{} has the datacenters {}; name one, as in cassdc/NAME",
            resource.title(),
            names.join(", ")
        ),
    }
}

pub(crate) fn unique(verb: &str) -> String {
    format!("{}-{}", timed(verb), &secret::password().to_lowercase()[..4])
}

fn has_ended(status: &Value) -> bool {
    status["finishTime"].is_string()
}

pub(super) async fn create(mut place: Place, resource: &Resource, name: &str, full: bool) -> Result<()> {
    let datacenter = only_datacenter(&mut place, resource).await?;
    let spec =
        json!({"cassandraDatacenter": datacenter, "backupType": if full { "full" } else { "differential" }});
    place.run(JOB, name, spec, has_ended).await
}

pub(super) async fn verify(place: &Place, entry: &Value) -> Result<()> {
    let (name, datacenter) = (text(&entry["metadata"]["name"]), &entry["spec"]["cassandraDatacenter"]);
    let spec = json!({"cassandraDatacenter": datacenter, "operation": "verify", "backupName": name});
    place.run(TASK, &unique("verify"), spec, has_ended).await
}

pub(super) async fn restore(
    mut place: Place,
    resource: &Resource,
    backup: &str,
    tables: &[String],
) -> Result<()> {
    let datacenter = only_datacenter(&mut place, resource).await?;
    let spec = json!({"cassandraDatacenter": datacenter, "backup": backup, "tables": (!tables.is_empty()).then_some(tables)});
    place.run(RESTORE, &unique("restore"), spec, has_ended).await
}
