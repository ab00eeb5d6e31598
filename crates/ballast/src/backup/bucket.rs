//! Listing and verifying with no Kubernetes at all.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use ballast_backup::{Bucket, Credentials, Progress, Storage, etcd, medusa};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::follow::Bar;
use crate::{print, yaml};

#[derive(clap::Args)]
#[command(next_help_heading = "From the bucket alone")]
#[command(group = clap::ArgGroup::new("place").args(["bucket", "filename"]))]
pub(super) struct Source {
    /// Such as `s3://BUCKET/PREFIX`; also `gs://`, `az://` and `file://`.
    #[arg(long, value_name = "URL", value_parser = Storage::from_url)]
    bucket: Option<Storage>,
    /// Take the bucket from manifests: a K8ssandraCluster, and what its spec.medusa names.
    #[arg(long, short, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// The URL of the S3 service, if it is not Amazon's.
    #[arg(long, value_name = "URL", requires = "place")]
    endpoint: Option<String>,
    /// The bucket's region.
    #[arg(long, requires = "place")]
    region: Option<String>,
    /// As in Medusa's Secret. The default is the provider's environment variables, or the machine's identity.
    #[arg(long, value_name = "FILE", requires = "place")]
    credentials: Option<PathBuf>,
    /// More certificate authorities to trust, as PEM.
    #[arg(long, value_name = "FILE", requires = "place")]
    ca: Option<PathBuf>,
    /// The key for SSE-C, in base64.
    #[arg(long, value_name = "FILE", requires = "place")]
    sse_key: Option<PathBuf>,
}

impl Source {
    /// `None` if no bucket is named.
    pub async fn open(&self) -> Result<Option<Bucket>> {
        let mut storage = match &self.bucket {
            Some(storage) => storage.clone(),
            None if self.filename.is_empty() => return Ok(None),
            None => {
                let read = |file: &PathBuf| {
                    yaml::read_file(file).with_context(|| format!("cannot read {}", file.display()))
                };
                ballast_cassandra::backup::of_manifests(
                    &self.filename.iter().map(read).collect::<Result<Vec<_>>>()?.concat(),
                )?
            }
        };
        let with_scheme =
            |url: &String| if url.contains("://") { url.clone() } else { format!("https://{url}") };
        storage.endpoint = self.endpoint.as_ref().map(with_scheme).or(storage.endpoint);
        storage.region = self.region.clone().or(storage.region);
        if let Some(file) = &self.credentials {
            let profile = std::env::var("AWS_PROFILE").ok();
            let parsed = Credentials::parse(storage.provider, &read(file)?, profile.as_deref());
            storage.credentials =
                parsed.map_err(|fault| anyhow!("the credentials in {} {fault}", file.display()))?;
            ensure!(
                !matches!(storage.credentials, Credentials::Ambient),
                "{} holds no credentials",
                file.display()
            );
        }
        if let Some(file) = &self.ca {
            storage.authorities.extend(["\n".into(), read(file)?]);
        }
        if let Some(file) = &self.sse_key {
            storage.customer_key = Some(read(file)?.trim().into());
        }
        Bucket::open(storage, Arc::default()).await.map(Some)
    }
}

/// In whichever encoding its mark names.
fn read(file: &Path) -> Result<String> {
    let text = std::fs::File::open(file).and_then(|file| {
        std::io::read_to_string(encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file))
    });
    text.with_context(|| format!("cannot read {}", file.display()))
}

pub(super) async fn list(bucket: &Bucket) -> Result<Vec<Value>> {
    let (backups, snapshots) = tokio::try_join!(medusa::catalog(bucket), etcd::list(bucket))?;
    let row = async |backup: medusa::Backup| {
        let (bytes, of) =
            (medusa::contents(bucket, &backup).await.ok(), format!("Cassandra/{}", backup.datacenter));
        let finished = backup.finished.filter(|_| bytes.is_some());
        anyhow::Ok(
            json!({"name": backup.name, "of": of, "finished": finished, "bytes": bytes.map(|contents| contents.bytes)}),
        )
    };
    let mut rows: Vec<_> = stream::iter(backups).map(row).buffered(4).try_collect().await?;
    let row = |file: etcd::Snapshot| json!({"name": file.name, "of": "etcd", "finished": file.modified, "bytes": file.size});
    rows.extend(snapshots.into_iter().map(row));
    Ok(rows)
}

pub(super) async fn verify(bucket: &Bucket, name: &str) -> Result<()> {
    let work = async {
        if name.ends_with(etcd::SUFFIX) && etcd::written(bucket, name).await?.is_some() {
            let sha256 = etcd::fetch(bucket, name, &tempfile::tempdir()?.path().join("snapshot")).await?;
            return Ok(format!("The snapshot matches its checksum. Its SHA-256 is {sha256}.\n"));
        }
        let mut lines = Vec::new();
        for backup in medusa::find(bucket, name).await? {
            lines.push(format!("{}: {}\n", backup.datacenter, medusa::verify(bucket, &backup).await?));
        }
        anyhow::Ok(lines.concat())
    };
    let show = async {
        let bar = Bar::new();
        loop {
            let Progress { done, total } = bucket.meter.read();
            bar.show(&format!("Reading {name}."), Some((done, total)));
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let result = tokio::select! {
        result = work => result?,
        never = show => never,
    };
    Ok(print(&result)?)
}
