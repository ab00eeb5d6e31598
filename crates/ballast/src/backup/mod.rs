//! `ballast backup` and `ballast restore`. In a cluster they create the same resources as a user would.

mod bucket;
pub(crate) mod cassandra;
mod etcd;

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use ballast_backup::readable_size;
use ballast_control::{GoodBackup, Reader};
use jiff::Timestamp;
use kube::Client;
use serde_json::{Value, json};

use crate::{
    connection::Connection,
    daily::{
        resource::{Resource, Target},
        table,
    },
    follow::{Place, confirm},
    options::Output,
    print, systems,
};

#[derive(clap::Subcommand)]
pub enum Backup {
    /// Take a backup, and follow it to its end.
    Create(Create),
    /// List the complete backups of a namespace or a cluster, or all that a bucket holds.
    List(List),
    /// Read every byte of a backup, and compare it with what was stored.
    Verify(Verify),
}

#[derive(clap::Args)]
pub struct Create {
    /// Such as k8ssandracluster/demo, cassandradatacenter/dc1 or etcdcluster/config.
    #[arg(value_name = "KIND/NAME")]
    target: Target,
    /// The default is the cluster's name and the time.
    #[arg(long)]
    name: Option<String>,
    /// For Cassandra: share no file with other backups.
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    destination: etcd::Destination,
    /// Only start it.
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct List {
    #[arg(value_name = "KIND/NAME", conflicts_with_all = ["bucket", "filename"])]
    target: Option<Target>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: bucket::Source,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Verify {
    /// As `list` shows it.
    backup: String,
    #[command(flatten)]
    source: bucket::Source,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Restore {
    /// Such as k8ssandracluster/demo, cassandradatacenter/dc1 or etcdcluster/config.
    #[arg(value_name = "KIND/NAME")]
    target: Target,
    /// As `ballast backup list` shows it.
    backup: String,
    /// For Cassandra: restore only these, and stop no node.
    #[arg(long, value_name = "KEYSPACE[.TABLE],…", value_delimiter = ',')]
    tables: Vec<String>,
    /// For etcd: the name of the new cluster, which gets the target's spec.
    #[arg(long, value_name = "NAME", conflicts_with = "tables")]
    into: Option<String>,
    /// Replace Cassandra's data without asking.
    #[arg(long, short)]
    yes: bool,
    /// Only start it.
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Backup {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Create(create) => create.run().await,
            Self::List(list) => list.run().await,
            Self::Verify(verify) => verify.run().await,
        }
    }
}

fn timed(name: &str) -> String {
    format!("{name}-{}", Timestamp::now().strftime("%Y%m%d-%H%M%S"))
}

fn is_etcd(resource: &Resource) -> Result<bool> {
    ensure!(resource.kind != "Tenant", "Ballast backs up Cassandra and etcd; copy a Tenant with `mc mirror`");
    Ok(resource.kind == "EtcdCluster")
}

impl Create {
    async fn run(self) -> Result<()> {
        let place = Place::of(&self.connection, !self.no_wait).await?;
        let resource = self.target.find(&place.client, &place.namespace).await?;
        let name = self.name.unwrap_or_else(|| timed(&resource.metadata.name));
        if is_etcd(&resource)? {
            return etcd::create(&place, &resource, &name, &self.destination).await;
        }
        ensure!(!self.destination.is_given(), "--to is for etcd; Cassandra's bucket is in spec.medusa");
        cassandra::create(place, &resource, &name, self.full).await
    }
}

impl List {
    async fn run(self) -> Result<()> {
        let rows = if let Some(bucket) = self.source.open().await? {
            bucket::list(&bucket).await?
        } else {
            let Place { client, namespace, .. } = Place::of(&self.connection, false).await?;
            let resource = match &self.target {
                Some(target) => Some(target.find(&client, &namespace).await?),
                None => None,
            };
            let row = |GoodBackup { of: (kind, of), name, finished, bytes, .. }| json!({"name": name, "of": format!("{kind}/{of}"), "finished": finished, "bytes": bytes});
            good(&client, &namespace, resource.as_ref()).await?.into_iter().map(row).collect()
        };
        if self.output.is_json() {
            return Ok(print(&format!("{:#}\n", Value::from(rows)))?);
        }
        let cells = |row: &Value| {
            let finished = row["finished"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
            let [name, of] = ["name", "of"].map(|key| row[key].as_str().unwrap_or_default().into());
            let finished = finished.map_or("Incomplete".into(), |time| format!("{time:.0}"));
            [name, of, finished, row["bytes"].as_u64().map_or_default(readable_size)]
        };
        Ok(print(&table(["NAME", "OF", "FINISHED", "SIZE"], rows.iter().map(cells)))?)
    }
}

impl Verify {
    async fn run(self) -> Result<()> {
        if let Some(bucket) = self.source.open().await? {
            return bucket::verify(&bucket, &self.backup).await;
        }
        let place = Place::of(&self.connection, true).await?;
        if let Some(entry) = place.find(ballast_cassandra::backup::BACKUP, &self.backup).await? {
            return cassandra::verify(&place, &entry).await;
        }
        let (kind, _) = etcd::find(&place, &self.backup).await?;
        etcd::verify(&place, kind, &self.backup).await
    }
}

impl Restore {
    pub async fn run(self) -> Result<()> {
        let place = Place::of(&self.connection, !self.no_wait).await?;
        let resource = self.target.find(&place.client, &place.namespace).await?;
        match (is_etcd(&resource)?, &self.into) {
            (true, Some(into)) => return etcd::restore(&place, &resource, &self.backup, into).await,
            (true, None) => bail!("etcd is restored into a new cluster; name it with --into"),
            (false, Some(_)) => {
                bail!("--into is for etcd; for Cassandra, name the cluster to restore into as the target")
            }
            (false, None) => {}
        }
        if !self.yes {
            let what = if self.tables.is_empty() { "all data".into() } else { self.tables.join(", ") };
            confirm(
                &format!("This replaces {what} of {} with backup {}.", resource.title(), self.backup),
                &resource.metadata.name,
            )?;
        }
        cassandra::restore(place, &resource, &self.backup, &self.tables).await
    }
}

/// The complete backups that resources stand for, oldest first: of one cluster, or else of a whole namespace.
pub(crate) async fn good(client: &Client, namespace: &str, of: Option<&Resource>) -> Result<Vec<GoodBackup>> {
    let reader = Reader::uncached(client.clone());
    // Each is a namespace, a kind and a name.
    let wanted: Vec<_> = match of {
        Some(resource) if resource.kind == "K8ssandraCluster" => {
            let all = crate::datacenters::of(client, resource).await?.into_iter();
            all.map(|one| (one.namespace, "CassandraDatacenter", one.name)).collect()
        }
        _ => Vec::from_iter(
            of.map(|resource| (namespace.into(), &*resource.kind, resource.metadata.name.clone())),
        ),
    };
    let namespaces: BTreeSet<&str> = if of.is_some() {
        wanted.iter().map(|(namespace, ..)| &**namespace).collect()
    } else {
        [namespace].into()
    };
    let controllers = systems::controllers(&systems::all());
    let readers =
        controllers.iter().filter_map(|controller| Some((controller.kind, controller.good_backup?)));
    let mut lists = Vec::new();
    for (kind, read) in readers {
        for &namespace in &namespaces {
            let wanted = &wanted;
            let is_wanted = move |backup: &GoodBackup| {
                of.is_none()
                    || wanted.iter().any(|(there, kind, name)| {
                        (&**there, *kind, name) == (namespace, backup.of.0, &backup.of.1)
                    })
            };
            let listed = reader.query::<Value>(kind, namespace, "");
            lists.push(async move {
                anyhow::Ok(listed.await?.iter().filter_map(read).filter(is_wanted).collect::<Vec<_>>())
            });
        }
    }
    let mut backups = futures::future::try_join_all(lists).await?.concat();
    backups.sort_by_key(|backup| backup.finished);
    Ok(backups)
}
