//! `ballast status`: every cluster at a glance, or one in detail.

use std::{io::IsTerminal, time::Duration};

use anyhow::Result;
use ballast_control::kind;
use futures::{FutureExt, StreamExt, stream};
use kube::{
    Client,
    api::{DynamicObject, PartialObjectMeta},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};

use super::{
    detail::Detail,
    resource::{self, Resource, Target},
    table,
};
use crate::{connection::Connection, options::Output, print};

const BETWEEN_REDRAWS: Duration = Duration::from_millis(500);
const LONGEST_MESSAGE: usize = 100;

#[derive(clap::Args)]
pub struct Status {
    /// One cluster, in detail: such as tenant/store or k8c/demo.
    #[arg(value_name = "KIND/NAME", conflicts_with = "all_namespaces")]
    target: Option<Target>,
    /// In every namespace.
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// Print it again whenever it changes.
    #[arg(long, short)]
    watch: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Status {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.client().await?;
        let namespace = if self.all_namespaces { "" } else { self.connection.namespace(Some(&client)) };
        let kinds = resource::kinds().into_iter().chain(self.target.as_ref().map(|_| kind::POD));
        let mut changes = stream::select_all(kinds.map(|kind| {
            let api = kind.api::<PartialObjectMeta<DynamicObject>>(client.clone(), namespace);
            watcher(api, watcher::Config::default()).default_backoff().boxed()
        }));
        let mut shown = String::new();
        loop {
            let text = self.describe(&client, namespace).await?;
            if text != shown {
                let clears = self.watch && !self.output.is_json() && std::io::stdout().is_terminal();
                let lead = if clears {
                    "\x1b[H\x1b[2J"
                } else if shown.is_empty() {
                    ""
                } else {
                    "\n"
                };
                print(&format!("{lead}{text}"))?;
                shown = text;
            }
            if !self.watch {
                return Ok(());
            }
            while changes.next().await.is_some_and(|change| change.is_err()) {}
            tokio::time::sleep(BETWEEN_REDRAWS).await;
            while changes.next().now_or_never().is_some() {}
        }
    }

    async fn describe(&self, client: &Client, namespace: &str) -> Result<String> {
        if let Some(target) = &self.target {
            let detail = Detail::of(target.find(client, namespace).await?, client).await?;
            return Ok(if self.output.is_json() { format!("{:#}\n", detail.json()) } else { detail.text() });
        }
        let mut resources = resource::list(client, &resource::kinds(), namespace, "").await?;
        // Its cluster speaks for it.
        resources.retain(|resource| {
            resource.metadata.owner_references.iter().all(|owner| owner.kind != "K8ssandraCluster")
        });
        resources.sort_by(|one, other| one.metadata.namespace.cmp(&other.metadata.namespace));
        Ok(match resources.as_slice() {
            all if self.output.is_json() => format!("{:#}\n", all.iter().map(summary).collect::<Value>()),
            [] if namespace.is_empty() => "There is no cluster.\n".into(),
            [] => format!("There is no cluster in namespace {namespace}.\n"),
            all => {
                table(["NAMESPACE", "CLUSTER", "READY", "REASON", "WARNINGS", "MESSAGE"], all.iter().map(row))
            }
        })
    }
}

fn row(resource: &Resource) -> [String; 6] {
    let mut ready = resource.ready();
    if ready.message.len() > LONGEST_MESSAGE {
        ready.message.replace_range(ready.message.floor_char_boundary(LONGEST_MESSAGE).., "…");
    }
    let warnings = resource.status.findings.iter().filter(|finding| !finding.is_error()).count();
    [
        resource.metadata.namespace.clone(),
        resource.title(),
        format!("{:?}", ready.status),
        ready.reason,
        warnings.to_string(),
        ready.message,
    ]
}

pub(super) fn summary(resource: &Resource) -> Value {
    let (Resource { api_version, kind, metadata, status }, ready) = (resource, resource.ready());
    json!({
        "apiVersion": api_version, "kind": kind, "namespace": metadata.namespace, "name": metadata.name,
        "ready": ready.holds(), "reason": ready.reason, "message": ready.message, "findings": status.findings,
    })
}
