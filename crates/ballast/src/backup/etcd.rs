//! The etcd resources behind each command.

use anyhow::{Context, Result, bail, ensure};
use ballast_control::{Kind, Reader};
use ballast_etcd::backup::{BACKUP, SCHEDULE, SNAPSHOT, VERIFY_ANNOTATION};
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use crate::follow::Place;
use crate::{connection::plain, daily::resource::Resource, rules::text};

#[derive(clap::Args)]
pub(super) struct Destination {
    /// For etcd: `s3://BUCKET/PREFIX` or `pvc://CLAIM/FOLDER`. The default is where its last backup went.
    #[arg(long, value_name = "URL")]
    to: Option<String>,
    /// The URL of that bucket's S3 service.
    #[arg(long, value_name = "URL", requires = "to", default_value = "https://s3.amazonaws.com")]
    endpoint: String,
    /// That bucket's region.
    #[arg(long, requires = "to")]
    region: Option<String>,
    /// The Secret with that bucket's keys.
    #[arg(long, value_name = "NAME", requires = "to")]
    secret: Option<String>,
}

impl Destination {
    pub fn is_given(&self) -> bool {
        self.to.is_some()
    }

    fn location(&self, url: &str) -> Result<Value> {
        let (scheme, path) = url.split_once("://").unwrap_or_default();
        let (name, folder) = path.split_once('/').unwrap_or((path, ""));
        Ok(match scheme {
            "pvc" => json!({"pvc": {"claimName": name, "subPath": folder}}),
            "s3" => json!({"s3": {
                "endpoint": self.endpoint, "region": self.region, "bucket": name, "key": folder, "forcePathStyle": true,
                "credentialsSecretRef": {"name": self.secret.as_deref().unwrap_or_default()},
            }}),
            _ => bail!("write --to as s3://BUCKET/PREFIX or pvc://CLAIM/FOLDER"),
        })
    }
}

pub(super) async fn create(
    place: &Place,
    cluster: &Resource,
    name: &str,
    destination: &Destination,
) -> Result<()> {
    let location = match &destination.to {
        Some(url) => destination.location(url)?,
        None => last_destination(place, &cluster.metadata.name).await?,
    };
    let kind = if cluster.api_version == BACKUP.api_version { BACKUP } else { SNAPSHOT };
    let spec = json!({"clusterRef": {"name": cluster.metadata.name}, "destination": location});
    place.run(kind, name, spec, |status| status["phase"] == "Complete" || status["phase"] == "Failed").await
}

async fn last_destination(place: &Place, cluster: &str) -> Result<Value> {
    let (reader, mut earlier) = (Reader::uncached(place.client.clone()), Vec::<Value>::new());
    for kind in [BACKUP, SNAPSHOT, SCHEDULE] {
        earlier.extend(reader.query(kind, &place.namespace, "").await?);
    }
    earlier.retain(|one| one["spec"]["clusterRef"]["name"] == cluster && one["status"]["phase"] != "Failed");
    let last = earlier.iter().max_by_key(|one| text(&one["metadata"]["creationTimestamp"]));
    Ok(last.with_context(|| format!("{cluster} has had no backup yet; say where with --to"))?["spec"]["destination"].clone())
}

/// A backup that is complete.
pub(super) async fn find(place: &Place, name: &str) -> Result<(Kind, Value)> {
    for kind in [BACKUP, SNAPSHOT] {
        if let Some(backup) = place.find(kind, name).await? {
            ensure!(backup["status"]["phase"] == "Complete", "{} {name} is not complete", kind.name);
            return Ok((kind, backup));
        }
    }
    bail!("there is no backup {name} in namespace {}; `ballast backup list` shows them", place.namespace)
}

pub(super) async fn verify(place: &Place, kind: Kind, name: &str) -> Result<()> {
    let request = Patch::Merge(json!({"metadata": {"annotations": {VERIFY_ANNOTATION: "true"}}}));
    place.api(kind).patch(name, &PatchParams::default(), &request).await.map_err(plain)?;
    let has_ended = |backup: &Value| {
        let mut conditions = backup["status"]["conditions"].as_array().into_iter().flatten();
        backup["metadata"]["annotations"][VERIFY_ANNOTATION].is_null()
            && conditions.all(|one| one["reason"] != "Verifying")
    };
    place.follow(kind, name, "Verified", has_ended).await
}

pub(super) async fn restore(place: &Place, cluster: &Resource, backup: &str, into: &str) -> Result<()> {
    let (kind, (_, backup)) = (cluster.api_kind()?, find(place, backup).await?);
    let source = ballast_etcd::backup::file_of(&backup).context("the backup names no file")?;
    let mut spec =
        place.find(kind, &cluster.metadata.name).await?.context("it has just been deleted")?["spec"].take();
    spec["bootstrap"] = json!({"restore": {"source": source}});
    // Two clusters cannot share a Service.
    for template in ["serviceTemplate", "headlessServiceTemplate"] {
        spec.pointer_mut(&format!("/{template}/metadata/name")).map(Value::take);
    }
    let has_ended = |status: &Value| {
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        conditions
            .any(|one| one["type"] == "Ready" && (one["status"] == "True" || one["reason"] == "NotRestored"))
    };
    place.run(kind, into, spec, has_ended).await
}
