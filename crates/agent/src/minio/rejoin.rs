//! A server's startup probe. Its peers dial its old address until their DNS caches expire, and until then it
//! would refuse writes that any of them would take.

use std::{process::ExitCode, time::Duration};

use anyhow::Result;
use tokio::time::{sleep, timeout};

const BETWEEN_LOOKS: Duration = Duration::from_millis(250);

#[derive(Debug, clap::Args)]
pub struct Rejoin {
    /// The URL of this server.
    own: String,
    /// The URL of the Service that has the servers that are ready.
    others: String,
    /// How long to wait at most.
    #[arg(long)]
    seconds: u64,
}

impl Rejoin {
    /// It always succeeds, and waits only while the others do better, so it never empties the Service.
    pub fn run(self) -> Result<ExitCode> {
        crate::block_on(async {
            // As the kubelet's own probes, it sends nothing and trusts any certificate.
            let http = reqwest::Client::builder().tls_danger_accept_invalid_certs(true).no_proxy();
            let http = http.timeout(Duration::from_secs(2)).build()?;
            let has_quorum = async |url: &str| {
                let answer = http.get(format!("{url}/minio/health/cluster")).send().await;
                answer.is_ok_and(|answer| answer.status().is_success())
            };
            let rejoined = async {
                while has_quorum(&self.others).await && !has_quorum(&self.own).await {
                    sleep(BETWEEN_LOOKS).await;
                }
            };
            timeout(Duration::from_secs(self.seconds), rejoined).await.ok();
            Ok(ExitCode::SUCCESS)
        })
    }
}
