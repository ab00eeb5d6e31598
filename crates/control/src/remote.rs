//! Another Kubernetes cluster, reached with a kubeconfig from a user's Secret.

use std::{fmt, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::{FutureExt, StreamExt, future::BoxFuture};
use kube::{
    Client, Config,
    api::{DynamicObject, WatchEvent, WatchParams},
    config::{KubeConfigOptions, Kubeconfig},
};

use crate::{Kind, Reader, Writer, live::Meta};

/// So that a cluster which does not answer holds up a pass for no longer.
const PATIENCE: Duration = Duration::from_secs(5);
/// Nothing there is cached or wakes the loop, so what is not [awaited](Remote::changed) is read again this often.
pub const RECHECK: Duration = Duration::from_secs(15);

/// What is written there has no owner.
#[derive(Clone)]
pub struct Remote(Arc<Writer>);

impl Remote {
    pub async fn connect(kubeconfig: &str, context: &str) -> Result<Self> {
        let options = KubeConfigOptions { context: Some(context.into()), ..KubeConfigOptions::default() };
        let mut config =
            Config::from_custom_kubeconfig(self_contained(kubeconfig, context)?, &options).await?;
        config.connect_timeout = Some(PATIENCE);
        Ok(Self(Arc::new(Writer::uncached(Client::try_from(config)?))))
    }

    pub(crate) fn writer(&self) -> &Writer {
        &self.0
    }

    pub fn reader(&self) -> &Reader {
        self.0.reader()
    }

    /// Whether the kind's API is installed there. Asking needs no permission.
    pub async fn has(&self, kind: Kind) -> Result<bool> {
        self.reader().api.has_group(kind).await
    }

    /// Gives up soon on work that reads from there.
    pub async fn briefly<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(PATIENCE, work).await.map_err(|_| anyhow!("it does not answer"))?
    }

    /// Ends when the object is no longer as it was read.
    pub fn changed(&self, kind: Kind, seen: &Meta) -> BoxFuture<'static, ()> {
        let api = kind.api::<DynamicObject>(self.reader().api.0.clone(), &seen.namespace);
        let (only, version) = (format!("metadata.name={}", seen.name), seen.resource_version.clone());
        let wait = async move {
            // It starts with the object as it is now. The version that was read may have been compacted away.
            let mut events = api.watch(&WatchParams::default().fields(&only), "").await.ok()?.boxed();
            loop {
                match events.next().await?.ok()? {
                    WatchEvent::Added(live) if live.metadata.resource_version.as_ref() == Some(&version) => {}
                    WatchEvent::Bookmark(_) => {}
                    _ => return Some(()),
                }
            }
        };
        async move {
            if wait.await.is_none() {
                tokio::time::sleep(PATIENCE).await;
            }
        }
        .boxed()
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Remote")
    }
}

/// A kubeconfig can run programs and read files, here with the operator's own rights.
fn self_contained(text: &str, context: &str) -> Result<Kubeconfig> {
    // The parser's own message would quote the Secret.
    let mut file =
        Kubeconfig::from_yaml(text.trim_start_matches('\u{feff}')).ok().context("it is no kubeconfig")?;
    let chosen =
        file.contexts.iter().find(|named| named.name == context).and_then(|named| named.context.clone());
    let Some(chosen) = chosen else {
        let names: Vec<_> = file.contexts.iter().map(|named| named.name.as_str()).collect();
        bail!("it has no context {context}, only {names:?}");
    };
    file.clusters.retain(|named| named.name == chosen.cluster);
    file.auth_infos.retain(|named| Some(&named.name) == chosen.user.as_ref());
    for user in file.auth_infos.iter().filter_map(|named| named.auth_info.as_ref()) {
        ensure!(user.exec.is_none() && user.auth_provider.is_none(), "its user runs a program or a plugin");
        let files = [&user.token_file, &user.client_certificate, &user.client_key];
        ensure!(files.iter().all(|file| file.is_none()), "its user's credentials are in files");
    }
    let mut clusters = file.clusters.iter().filter_map(|named| named.cluster.as_ref());
    ensure!(clusters.all(|cluster| cluster.certificate_authority.is_none()), "its authority is in a file");
    Ok(file)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_kubeconfig_may_neither_run_a_program_nor_name_a_file() {
        let read = |user: Value, context| {
            let file = json!({
                "contexts": [{"name": "west", "context": {"cluster": "c", "user": "u"}}],
                "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}],
                "users": [{"name": "u", "user": user}, {"name": "unused", "user": {"tokenFile": "/a"}}],
            });
            self_contained(&file.to_string(), context).map(drop).map_err(|error| error.to_string())
        };
        assert_eq!(read(json!({"token": "secret"}), "west"), Ok(()));
        assert_eq!(read(json!({}), "east").unwrap_err(), r#"it has no context east, only ["west"]"#);
        assert!(read(json!({"exec": {"command": "true"}}), "west").unwrap_err().contains("program"));
        for field in ["tokenFile", "client-certificate", "client-key"] {
            assert!(read(json!({field: "/a"}), "west").unwrap_err().contains("files"));
        }
    }
}
