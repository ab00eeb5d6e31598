//! The operator's writes, from the API server's audit log.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    time::Duration,
};

use anyhow::{Result, ensure};
use ballast_sandbox::Sandbox;
use serde_json::Value;

use crate::{Namespace, eventually, operator};

/// A point in the audit log.
#[derive(Clone, Copy)]
pub struct Mark(u64);

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub verb: String,
    /// The plural, with any subresource: `tenants/status`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    /// The HTTP status of the reply.
    pub code: u64,
}

fn log() -> Result<File> {
    Ok(File::open(Sandbox::current()?.logs().join("audit"))?)
}

impl Mark {
    pub fn now() -> Result<Self> {
        Ok(Self(log()?.metadata()?.len()))
    }

    /// What `user` has tried to write since, in any namespace.
    pub fn writes_by(self, user: &str) -> Result<Vec<Write>> {
        let (mut log, mut bytes) = (log()?, Vec::new());
        log.seek(SeekFrom::Start(self.0))?;
        log.read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        // The first and the last line may be partial.
        let events = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        Ok(events.filter_map(|event| write(&event, user)).collect())
    }
}

fn write(event: &Value, user: &str) -> Option<Write> {
    let (verb, target) = (event["verb"].as_str()?, &event["objectRef"]);
    let actor = event.get("impersonatedUser").unwrap_or(&event["user"]);
    if actor["username"] != user || ["get", "list", "watch"].contains(&verb) {
        return None;
    }
    let text = |field: &str| target[field].as_str().unwrap_or_default().to_owned();
    Some(Write {
        verb: verb.into(),
        resource: [text("resource"), text("subresource")].join("/").trim_end_matches('/').into(),
        namespace: text("namespace"),
        name: text("name"),
        code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
    })
}

impl Namespace {
    /// What the operator has written here since `mark`, events included, and to cluster-wide objects that have
    /// this namespace in their name.
    pub fn writes_since(&self, mark: Mark) -> Result<Vec<Write>> {
        let mut writes = mark.writes_by(&operator::user())?;
        writes.retain(|write| {
            write.namespace == self.name || (write.namespace.is_empty() && write.name.contains(&self.name))
        });
        Ok(writes)
    }

    /// Waits until the operator has written nothing here for `quiet`.
    pub async fn settle(&self, quiet: Duration) -> Result<()> {
        eventually("the operator to stop writing", async || self.expect_no_writes(quiet).await).await
    }

    /// Fails if the operator writes anything here during `period`.
    pub async fn expect_no_writes(&self, period: Duration) -> Result<()> {
        let mark = Mark::now()?;
        tokio::time::sleep(period).await;
        let writes = self.writes_since(mark)?;
        ensure!(writes.is_empty(), "the operator wrote: {writes:#?}");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_users_writes_count() {
        let event = |verb| {
            json!({"verb": verb, "user": {"username": "operator"}, "responseStatus": {"code": 200},
                "objectRef": {"resource": "tenants", "subresource": "status", "namespace": "a", "name": "b"}})
        };
        assert_eq!(write(&event("patch"), "operator").unwrap().resource, "tenants/status");
        assert_eq!(write(&event("watch"), "operator"), None);
        assert_eq!(write(&event("patch"), "another"), None);
    }
}
