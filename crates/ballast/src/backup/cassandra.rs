//! The Medusa resources behind each command.

use anyhow::{Result, bail};
use ballast_cassandra::backup::{JOB, RESTORE, TASK};
use ballast_control::secret;
use serde_json::{Value, json};

use super::timed;
use crate::follow::Place;
use crate::{daily::resource::Resource, datacenters, rules::text};

/// Moves `place` to its namespace.
async fn only_datacenter(place: &mut Place, resource: &Resource) -> Result<String> {
    let all = datacenters::of(&place.client, resource).await?;
    let [only] = &all[..] else {
        let names: Vec<_> = all.iter().map(|one| one.name.as_str()).collect();
        bail!("{} has the datacenters {}; name one, as in cassdc/NAME", resource.title(), names.join(", "));
    };
    let only = only.clone().here()?;
    place.namespace = only.namespace;
    Ok(only.name)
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
