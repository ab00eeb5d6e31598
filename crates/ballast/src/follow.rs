//! Creates a resource and shows how it goes: as a bar on a terminal, and as plain lines elsewhere.

use std::{
    io::{IsTerminal, Write},
    pin::pin,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use ballast_control::{Kind, Object};
use futures::TryStreamExt;
use indicatif::{ProgressBar, ProgressStyle};
use kube::{
    Api, Client,
    api::{DynamicObject, Patch, PatchParams, PostParams},
    runtime::{WatchStreamExt, watcher::watch_object},
};
use serde_json::{Value, json};

use crate::{
    connection::{Connection, plain},
    print,
    rules::text,
};

const UNSEEN_AFTER: Duration = Duration::from_secs(10);

pub(crate) struct Place {
    pub client: Client,
    pub namespace: String,
    pub wait: bool,
}

pub(crate) struct Bar(ProgressBar);

impl Bar {
    pub fn new() -> Self {
        let bar = ProgressBar::no_length();
        bar.enable_steady_tick(Duration::from_millis(120));
        Self(bar)
    }

    pub fn show(&self, message: &str, bytes: Option<(u64, u64)>) {
        if self.0.is_hidden() && !message.is_empty() && self.0.message() != message {
            eprintln!("{message}");
        }
        let layout = bytes.map_or(
            "{spinner} {msg}",
            |_| "{spinner} {msg}\n{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}",
        );
        self.0.set_style(ProgressStyle::with_template(layout).expect("both are valid"));
        self.0.set_message(message.to_owned());
        if let Some((done, total)) = bytes {
            self.0.set_length(total);
            self.0.set_position(done);
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

impl Place {
    pub async fn of(connection: &Connection, wait: bool) -> Result<Self> {
        let client = connection.client().await?;
        Ok(Self { namespace: connection.namespace(Some(&client)).into(), client, wait })
    }

    pub fn api(&self, kind: Kind) -> Api<DynamicObject> {
        kind.api(self.client.clone(), &self.namespace)
    }

    pub async fn find(&self, kind: Kind, name: &str) -> Result<Option<Value>> {
        Ok(self.api(kind).get_opt(name).await.map_err(plain)?.map(|object| json!(object)))
    }

    pub async fn annotate(&self, kind: Kind, name: &str, annotations: Value) -> Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
        self.api(kind).patch(name, &PatchParams::default(), &patch).await.map(drop).map_err(plain)
    }

    /// `has_ended` is asked about the status.
    pub async fn run(
        &self,
        kind: Kind,
        name: &str,
        spec: Value,
        has_ended: fn(&Value) -> bool,
    ) -> Result<()> {
        let object =
            serde_json::from_value(Object::new(kind, &self.namespace, name, json!({"spec": spec})).body)?;
        self.api(kind).create(&PostParams::default(), &object).await.map_err(plain)?;
        eprintln!("Created {} {name}. It goes on if this command is interrupted.", kind.name);
        if self.wait {
            self.follow(kind, name, "Ready", |object| has_ended(&object["status"])).await
        } else {
            Ok(())
        }
    }

    /// Succeeds if the condition holds at the end.
    pub async fn follow(
        &self,
        kind: Kind,
        name: &str,
        condition: &str,
        has_ended: impl Fn(&Value) -> bool,
    ) -> Result<()> {
        let (mut changes, bar) = (pin!(watch_object(self.api(kind), name).default_backoff()), Bar::new());
        let mut is_seen = false;
        loop {
            let Ok(change) = tokio::time::timeout(UNSEEN_AFTER, changes.try_next()).await else {
                if !is_seen {
                    bar.show(
                        "No operator has reported on it. Is Ballast running, and for this namespace?",
                        None,
                    );
                }
                continue;
            };
            let object =
                json!(change?.flatten().with_context(|| format!("{} {name} was deleted", kind.name))?);
            let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
            let Some(said) = conditions.find(|other| other["type"] == condition) else { continue };
            let (message, is_refused) = (text(&said["message"]), is_refusal(text(&said["reason"])));
            match said["status"] == "True" {
                true if has_ended(&object) => {
                    drop(bar);
                    return Ok(print(&format!("{message}\n"))?);
                }
                false if has_ended(&object) || is_refused => {
                    bail!("{}", message.trim_start_matches("spec: "))
                }
                _ => is_seen = true,
            }
            let transfer = &object["status"]["transfer"];
            bar.show(message, transfer["doneBytes"].as_u64().zip(transfer["totalBytes"].as_u64()));
        }
    }
}

/// A fault in the spec, which no waiting mends.
fn is_refusal(reason: &str) -> bool {
    ballast_core_api::codes::origin(reason)
        .is_some_and(|origin| origin <= ballast_core_api::codes::Origin::Edit)
}

pub(crate) fn confirm(warning: &str, word: &str) -> Result<()> {
    ensure!(std::io::stdin().is_terminal(), "{warning} Add --yes to go on");
    write!(std::io::stderr(), "{warning} Type {word} to go on: ")?;
    ensure!(
        std::io::stdin().lines().next().transpose()?.is_some_and(|line| line.trim() == word),
        "nothing was changed"
    );
    Ok(())
}
