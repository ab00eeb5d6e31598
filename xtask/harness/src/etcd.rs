//! An outside client of etcd: `etcdctl`.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use crate::{Namespace, run};

pub struct Etcdctl {
    environment: Vec<(String, String)>,
    files: TempDir,
}

impl Etcdctl {
    /// `endpoints` are URLs, separated by commas.
    pub fn new(endpoints: &str) -> Result<Self> {
        Ok(Self { environment: Vec::new(), files: TempDir::new()? }.with("ENDPOINTS", endpoints))
    }

    /// Through a Service, in plain text.
    pub async fn through(namespace: &Namespace, service: &str) -> Result<Self> {
        Self::new(&format!("http://{}:2379", namespace.service_ip(service).await?))
    }

    /// Sets `ETCDCTL_<option>`, as in `("USER", "root:password")`.
    pub fn with(mut self, option: &str, value: &str) -> Self {
        self.environment.push((format!("ETCDCTL_{option}"), value.into()));
        self
    }

    /// The same for an option that names a file: `CACERT`, `CERT` or `KEY`.
    pub fn with_file(self, option: &str, contents: &str) -> Result<Self> {
        let file = self.files.path().join(option);
        std::fs::write(&file, contents)?;
        Ok(self.with(option, &file.to_string_lossy()))
    }

    pub async fn run(&self, arguments: &[&str]) -> Result<String> {
        run(Command::new("etcdctl").envs(self.environment.clone()).args(arguments), "").await
    }

    pub async fn put(&self, key: &str, value: &str) -> Result<()> {
        self.run(&["put", "--", key, value]).await.map(drop)
    }

    pub async fn get(&self, key: &str) -> Result<String> {
        let value = self.run(&["get", "--print-value-only", "--", key]).await?;
        Ok(value.strip_suffix('\n').with_context(|| format!("there is no key {key}"))?.into())
    }

    pub async fn members(&self) -> Result<Vec<Value>> {
        let mut list: Value =
            serde_json::from_str(&self.run(&["member", "list", "--write-out=json"]).await?)?;
        Ok(serde_json::from_value(list["members"].take())?)
    }

    /// Fails unless exactly `count` members have started and vote.
    pub async fn expect_voters(&self, count: usize) -> Result<()> {
        let members = self.members().await?;
        let votes = |member: &Value| member["isLearner"] != true && member["clientURLs"].is_array();
        ensure!(
            members.len() == count && members.iter().all(votes),
            "the members are {}",
            Value::from(members)
        );
        Ok(())
    }
}
