//! An outside client of Cassandra: a real CQL driver.

use std::{ops::Range, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
pub use scylla::statement::Consistency;
use scylla::{
    client::{execution_profile::ExecutionProfile, session::Session, session_builder::SessionBuilder},
    policies::load_balancing::DefaultPolicy,
    statement::Statement,
    value::{CqlValue, Row},
};

use crate::Namespace;

/// Selects every Cassandra pod.
pub const PODS: &str = "cassandra.datastax.com/cluster";
const REQUEST_LIMIT: Duration = Duration::from_secs(30);

pub struct Cql {
    pub session: Session,
}

#[derive(Default)]
pub struct Options<'a> {
    /// Use only its nodes, at `LOCAL_QUORUM`.
    pub datacenter: Option<&'a str>,
    /// Use TLS, and accept only the servers' certificates in this PEM text.
    pub trusted: Option<&'a str>,
}

impl Cql {
    /// Every statement runs at QUORUM. `login` is a role and its password.
    pub async fn connect(hosts: &[String], login: Option<(&str, &str)>) -> Result<Self> {
        Self::open(hosts, login, &Options::default()).await
    }

    pub async fn open(hosts: &[String], login: Option<(&str, &str)>, options: &Options<'_>) -> Result<Self> {
        ensure!(!hosts.is_empty(), "no pod has an address yet");
        let mut profile =
            ExecutionProfile::builder().consistency(Consistency::Quorum).request_timeout(Some(REQUEST_LIMIT));
        if let Some(datacenter) = options.datacenter {
            let policy =
                DefaultPolicy::builder().prefer_datacenter(datacenter.into()).permit_dc_failover(false);
            profile = profile.consistency(Consistency::LocalQuorum).load_balancing_policy(policy.build());
        }
        let tls = options.trusted.map(ballast_control::trust::client_config).transpose()?;
        let mut builder = SessionBuilder::new()
            .known_nodes(hosts)
            .default_execution_profile_handle(profile.build().into_handle())
            .tls_context(tls.map(Arc::new))
            .fetch_schema_metadata(false);
        if let Some((role, password)) = login {
            builder = builder.user(role, password);
        }
        Ok(Self { session: Box::pin(builder.build()).await? })
    }

    /// To the namespace's Cassandra pods, with the `username` and `password` in a Secret.
    pub async fn with_secret(namespace: &Namespace, secret: &str) -> Result<Self> {
        Self::with_options(namespace, secret, &Options::default()).await
    }

    pub async fn with_options(namespace: &Namespace, secret: &str, options: &Options<'_>) -> Result<Self> {
        let (role, password) =
            (namespace.secret(secret, "username").await?, namespace.secret(secret, "password").await?);
        Self::open(&namespace.pod_ips(PODS).await?, Some((&role, &password)), options).await
    }

    /// A keyspace's replicas, by datacenter.
    pub async fn replication(&self, keyspace: &str) -> Result<serde_json::Value> {
        let query = format!(
            "SELECT toJson(replication) FROM system_schema.keyspaces WHERE keyspace_name = '{keyspace}'"
        );
        let mut factors: serde_json::Map<_, _> =
            serde_json::from_str(&self.query(&query).await?.concat().concat())?;
        factors.remove("class");
        Ok(factors.into())
    }

    /// Runs a statement, and returns any rows with each column as text. Null is the empty string.
    pub async fn query(&self, statement: &str) -> Result<Vec<Vec<String>>> {
        let result = Box::pin(self.session.query_unpaged(statement, ()))
            .await
            .with_context(|| statement.to_owned())?;
        if !result.is_rows() {
            return Ok(Vec::new());
        }
        let text = |column: Option<CqlValue>| match column {
            Some(CqlValue::Text(text) | CqlValue::Ascii(text)) => text,
            other => other.map_or_default(|value| value.to_string()),
        };
        result
            .into_rows_result()?
            .rows::<Row>()?
            .map(|row| Ok(row?.columns.into_iter().map(text).collect()))
            .collect()
    }

    /// Makes the table that [`Self::put`] and [`Self::get`] use, with a replica on each of up to three nodes.
    pub async fn create_table(&self) -> Result<()> {
        let copies = self.nodes().await?.min(3);
        let replication = format!("{{'class': 'SimpleStrategy', 'replication_factor': {copies}}}");
        self.query(&format!("CREATE KEYSPACE IF NOT EXISTS sample WITH replication = {replication}")).await?;
        self.query("CREATE TABLE IF NOT EXISTS sample.pairs (key text PRIMARY KEY, value text)")
            .await
            .map(drop)
    }

    /// How many nodes the ring has, as one of them sees it.
    pub async fn nodes(&self) -> Result<usize> {
        Ok(self.query("SELECT peer FROM system.peers").await?.len() + 1)
    }

    /// Writes the rows with these numbers into a table that has the columns `key` and `value`.
    pub async fn fill(&self, table: &str, numbers: Range<usize>) -> Result<()> {
        let statement = format!("INSERT INTO {table} (key, value) VALUES (?, ?)");
        let write = |number| Box::pin(self.session.query_unpaged(statement.as_str(), row(number)));
        Ok(stream::iter(numbers).map(write).buffer_unordered(16).try_for_each(|_| async { Ok(()) }).await?)
    }

    /// Fails unless the table has exactly the rows that [`Self::fill`] writes for these numbers.
    pub async fn expect_rows(&self, table: &str, numbers: Range<usize>) -> Result<()> {
        let mut read = self.query(&format!("SELECT key, value FROM {table}")).await?;
        let mut written: Vec<_> = numbers.map(row).map(|(key, value)| vec![key, value]).collect();
        read.sort();
        written.sort();
        ensure!(
            read == written,
            "{table} has {} rows, which are not the {} written",
            read.len(),
            written.len()
        );
        Ok(())
    }

    pub async fn put(&self, key: &str, value: &str) -> Result<()> {
        // The driver then tries another node when its connection closes, as applications have it do.
        let mut insert = Statement::new("INSERT INTO sample.pairs (key, value) VALUES (?, ?)");
        insert.set_is_idempotent(true);
        Box::pin(self.session.query_unpaged(insert, (key, value))).await?;
        Ok(())
    }

    pub async fn get(&self, key: &str) -> Result<String> {
        let result =
            Box::pin(self.session.query_unpaged("SELECT value FROM sample.pairs WHERE key = ?", (key,)))
                .await?;
        Ok(result.into_rows_result()?.single_row::<(String,)>()?.0)
    }
}

pub fn row(number: usize) -> (String, String) {
    (format!("key-{number}"), ballast_control::digest(&number.into()))
}
