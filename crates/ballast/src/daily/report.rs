//! `ballast report`: an archive for whoever is asked to help.

use std::{collections::BTreeSet, fs::File, path::PathBuf};

use anyhow::{Context, Result};
use ballast_control::{Reader, kind, live::Pod, secret::Secret};
use flate2::{Compression, write::GzEncoder};
use futures::{StreamExt, stream};
use kube::Client;
use serde::Deserialize;
use serde_json::Value;

use super::{
    inventory::{self, Inventory, title},
    redaction::Redaction,
    resource,
};
use crate::{connection::Connection, install::objects::SELECTOR, rules::text, yaml};

const LOG_LINES: u32 = 5000;
const LOGS_AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct Report {
    /// The archive to write. It must not exist.
    #[arg(default_value = "ballast-report.tar.gz")]
    file: PathBuf,
    /// Of every namespace that has a cluster.
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    #[command(flatten)]
    connection: Connection,
}

struct Contents {
    client: Client,
    reader: Reader,
    redaction: Redaction,
    files: Vec<(String, String)>,
    /// What could not be read.
    gaps: Vec<String>,
}

impl Report {
    pub async fn run(self) -> Result<()> {
        anyhow::ensure!(!self.file.exists(), "{} exists; name another file", self.file.display());
        let client = self.connection.client().await?;
        let within = if self.all_namespaces { "" } else { self.connection.namespace(Some(&client)) };
        let resources = resource::list(&client, &resource::kinds(), within, "").await?;
        let reader = Reader::uncached(client.clone());
        let mut contents = Contents {
            client: client.clone(),
            reader,
            redaction: Redaction::new()?,
            files: Vec::new(),
            gaps: Vec::new(),
        };
        for namespace in
            resources.iter().map(|resource| &resource.metadata.namespace).collect::<BTreeSet<_>>()
        {
            let uids: Vec<_> = resources.iter().map(|resource| resource.metadata.uid.as_str()).collect();
            contents.add_namespace(namespace, &uids).await?;
        }
        contents.add_surroundings().await?;
        let server = client.apiserver_version().await?.git_version;
        let summary = format!(
            "ballast {}\nKubernetes {server}\n{}",
            env!("CARGO_PKG_VERSION"),
            contents.gaps.join("\n")
        );
        contents.files.push(("README".into(), summary));
        contents.write(&self.file).with_context(|| format!("cannot write {}", self.file.display()))?;
        contents.gaps.iter().for_each(|gap| eprintln!("warning: {gap}"));
        eprintln!("Wrote {}. It holds no Secret; look through it before you share it.", self.file.display());
        Ok(())
    }
}

impl Contents {
    async fn add_namespace(&mut self, namespace: &str, resources: &[&str]) -> Result<()> {
        let inventory = Inventory::of(&self.reader, namespace).await?;
        let is_ours = |object: &&Value| {
            inventory.lineage(object).any(|above| resources.contains(&text(&above["metadata"]["uid"])))
        };
        let objects: Vec<_> = inventory.0.iter().filter(is_ours).cloned().collect();
        let mut events = self.tolerate(inventory::list(&self.reader, kind::EVENT, namespace).await);
        events.retain(|event| {
            objects.iter().any(|object| object["metadata"]["uid"] == event["involvedObject"]["uid"])
        });
        let events = yaml::write(&self.stripped(events))?;
        self.files.push((format!("{namespace}/events.yaml"), events));
        match self.reader.query::<Secret>(kind::SECRET, namespace, "").await {
            Ok(secrets) => {
                for secret in &secrets {
                    self.redaction.learn(secret);
                }
                self.add_logs(&objects).await;
            }
            Err(error) => self.gaps.push(format!(
                "The logs of {namespace} are left out, since they cannot be searched for secrets: {error:#}"
            )),
        }
        let policies = self.tolerate(inventory::list(&self.reader, kind::NETWORK_POLICY, namespace).await);
        self.add_objects(objects.into_iter().chain(policies).collect())
    }

    async fn add_surroundings(&mut self) -> Result<()> {
        let mut operators: Vec<Value> = self.tolerate(self.reader.labelled(kind::POD, "", SELECTOR).await);
        for pod in &mut operators {
            pod["kind"] = kind::POD.name.into();
        }
        self.add_logs(&operators).await;
        self.add_objects(operators)?;
        for kind in [kind::NODE, kind::STORAGE_CLASS] {
            let objects = self.tolerate(inventory::list(&self.reader, kind, "").await);
            self.add_objects(objects)?;
        }
        Ok(())
    }

    fn add_objects(&mut self, objects: Vec<Value>) -> Result<()> {
        for object in self.stripped(objects) {
            let folder = object["metadata"]["namespace"].as_str().unwrap_or("_cluster");
            self.files.push((format!("{folder}/{}.yaml", title(&object)), yaml::write(&[&object])?));
        }
        Ok(())
    }

    async fn add_logs(&mut self, objects: &[Value]) {
        let pods = objects
            .iter()
            .filter(|object| object["kind"] == kind::POD.name)
            .filter_map(|pod| Pod::deserialize(pod).ok());
        let mut wanted = Vec::new();
        for pod in pods {
            let (namespace, name) = (&pod.metadata.namespace, pod.name());
            for container in pod.containers() {
                for previous in
                    [false, true].into_iter().take(if container.restart_count > 0 { 2 } else { 1 })
                {
                    let query =
                        format!("container={}&previous={previous}&tailLines={LOG_LINES}", container.name);
                    let file = format!(
                        "{namespace}/Pod/{name}.{}{}.log",
                        container.name,
                        if previous { ".previous" } else { "" }
                    );
                    wanted.push((file, format!("{}/{name}/log?{query}", kind::POD.path(namespace))));
                }
            }
        }
        let fetch = async |(file, path): (String, String)| {
            let log = async {
                anyhow::Ok(self.client.request_text(http::Request::get(path).body(Vec::new())?).await?)
            };
            (file, log.await.unwrap_or_else(|error| format!("There is no log: {error}")))
        };
        let logs: Vec<_> = stream::iter(wanted).map(fetch).buffered(LOGS_AT_ONCE).collect().await;
        self.files.extend(logs);
    }

    fn stripped(&mut self, mut objects: Vec<Value>) -> Vec<Value> {
        for object in &mut objects {
            self.redaction.strip("", object);
        }
        objects
    }

    fn tolerate(&mut self, listed: Result<Vec<Value>>) -> Vec<Value> {
        listed.map_err(|error| self.gaps.push(format!("{error:#}"))).unwrap_or_default()
    }

    fn write(&self, path: &PathBuf) -> Result<()> {
        let mut archive = tar::Builder::new(GzEncoder::new(File::create_new(path)?, Compression::fast()));
        for (name, text) in &self.files {
            let (text, mut header) = (self.redaction.scrub(text), tar::Header::new_gnu());
            header.set_size(text.len() as u64);
            header.set_mode(0o644);
            header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
            archive.append_data(&mut header, format!("ballast-report/{name}"), text.as_bytes())?;
        }
        Ok(archive.into_inner()?.finish().map(drop)?)
    }
}
