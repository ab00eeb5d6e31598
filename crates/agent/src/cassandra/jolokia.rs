//! JMX over HTTP on loopback.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, bail};
use rand::distr::{Alphanumeric, SampleString};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{configure, protocol::TOOLS_DIR};

pub const STORAGE: &str = "org.apache.cassandra.db:type=StorageService";
pub const SHIM: &str = "dev.ballast:type=Shim";

/// Next to JMX's port. Jolokia's usual one may be taken by a user's own.
const PORT: u16 = 7198;
const PASSWORD_FILE: &str = "jolokia.secret";
const USER: &str = "ballast";
/// Above Cassandra's own time-outs, whose errors say more.
const TIMEOUT: Duration = Duration::from_secs(15);

pub struct Jolokia {
    client: reqwest::Client,
    /// With `hostNetwork`, loopback is the whole machine's.
    password: String,
}

impl Jolokia {
    pub fn with_new_password() -> Result<Self> {
        Self::new(Alphanumeric.sample_string(&mut rand::rng(), 32))
    }

    /// For the sidecar, with the password that the agent has [shared](Self::share).
    pub fn of_agent() -> Result<Self> {
        Self::new(
            super::read(&Path::new(TOOLS_DIR).join(PASSWORD_FILE)).context("Cassandra has not started")?,
        )
    }

    fn new(password: String) -> Result<Self> {
        Ok(Self { client: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?, password })
    }

    pub fn share(&self) -> Result<()> {
        configure::write(&Path::new(TOOLS_DIR).join(PASSWORD_FILE), &self.password)
    }

    /// What the shim starts Jolokia with.
    pub fn options(&self) -> String {
        format!(
            "host=127.0.0.1,port={PORT},user={USER},password={},discoveryEnabled=false,executor=cached,\
             includeStackTrace=false,historyMaxEntries=0",
            self.password
        )
    }

    /// One attribute, or a list of them as a map.
    pub async fn read<T: DeserializeOwned>(&self, bean: &str, attribute: Value) -> Result<T> {
        self.send(json!({ "type": "read", "mbean": bean, "attribute": attribute }), TIMEOUT).await
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        bean: &str,
        operation: &str,
        arguments: Value,
    ) -> Result<T> {
        self.send(exec(bean, operation, &arguments), TIMEOUT).await
    }

    pub async fn drain(&self) -> Result<()> {
        self.work(STORAGE, "drain", json!([])).await
    }

    /// A call that takes as long as its data is large.
    pub async fn work<T: DeserializeOwned>(
        &self,
        bean: &str,
        operation: &str,
        arguments: Value,
    ) -> Result<T> {
        self.send(exec(bean, operation, &arguments), Duration::from_hours(30 * 24)).await
    }

    /// A statement that changes the schema or truncates, and so may outlast an ordinary one.
    pub async fn alter(&self, statement: &str) -> Result<()> {
        self.work::<Value>(SHIM, "cql", json!([statement, "ONE", []])).await.map(drop)
    }

    /// Runs a statement with `values` bound as text. Rows come from `SELECT JSON`.
    pub async fn cql<T: DeserializeOwned>(
        &self,
        statement: &str,
        level: &str,
        values: &[&str],
    ) -> Result<Vec<T>> {
        let rows: Vec<String> = self.call(SHIM, "cql", json!([statement, level, values])).await?;
        rows.iter().map(|row| serde_json::from_str(row).context("an unexpected row")).collect()
    }

    async fn send<T: DeserializeOwned>(&self, request: Value, timeout: Duration) -> Result<T> {
        let post = self.client.post(format!("http://127.0.0.1:{PORT}/jolokia/"));
        let response =
            post.basic_auth(USER, Some(&self.password)).timeout(timeout).json(&request).send().await;
        let mut answer: Value =
            response.context("Cassandra does not answer")?.error_for_status()?.json().await?;
        if answer["status"] != 200 {
            // Only this field: the rest repeats the request, which may hold a password's hash.
            let error = answer["error"].as_str().unwrap_or("JMX gave no reason");
            bail!("{}", error.trim_start_matches("java.lang.Exception : "));
        }
        Ok(serde_json::from_value(answer["value"].take())?)
    }
}

fn exec(bean: &str, operation: &str, arguments: &Value) -> Value {
    json!({ "type": "exec", "mbean": bean, "operation": operation, "arguments": arguments })
}
