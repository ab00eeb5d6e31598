//! The questions that the operator has about a bucket. Only the pods may be able to reach it.

use anyhow::Result;
use ballast_backup::{
    Bucket, lasting,
    medusa::{self, Backup},
};

use super::{
    cql::Schema,
    protocol::{Answer, Survey},
};
use crate::cassandra::yaml::Yaml;

pub async fn list(bucket: &Bucket) -> Result<Answer> {
    let mut backups = medusa::catalog(bucket).await?;
    for backup in &mut backups {
        backup.nodes.clear();
    }
    Ok(Answer::Listed(backups))
}

/// Another datacenter's backup serves if it is the only one of its name.
pub async fn choose(bucket: &Bucket, name: &str, datacenter: &str) -> Result<Backup> {
    let mut found = medusa::find(bucket, name).await?;
    let own = found.iter().position(|backup| backup.datacenter == datacenter);
    let several =
        || lasting(format!("several datacenters have a backup {name}, and {datacenter} is not among them"));
    let backup = found.swap_remove(own.or((found.len() == 1).then_some(0)).ok_or_else(several)?);
    backup.require_complete().map(|()| backup)
}

pub async fn survey(
    bucket: &Bucket,
    yaml: &Yaml,
    name: &str,
    datacenter: &str,
    only: &[String],
) -> Result<Answer> {
    let backup = choose(bucket, name, datacenter).await?;
    let text = medusa::schema(bucket, name, backup.nodes.keys().next().map_or("", String::as_str)).await?;
    let tables = Schema::parse(&text).select(only, &backup.datacenter).map_err(lasting)?;
    let setting = |key: &str| yaml.get(key).map_or_default(|value| value.to_string().replace('"', ""));
    Ok(Answer::Surveyed(Box::new(Survey {
        contents: medusa::contents(bucket, &backup).await?,
        backup,
        tables,
        num_tokens: setting("num_tokens").parse().unwrap_or(1),
        partitioner: setting("partitioner"),
    })))
}
