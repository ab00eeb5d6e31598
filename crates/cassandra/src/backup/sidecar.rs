//! Speaking to one pod's backup sidecar.

use std::time::Duration;

use anyhow::Result;
use ballast_agent::cassandra::{
    protocol::{Request, SERVER_NAME},
    sidecar::protocol::{ACCESS_PATH, Access, COMMAND, Inquiry, JOBS_PATH, Job, JobState, PORT},
};
use ballast_backup::Storage;
use ballast_control::live::Pod;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::{
    client::{TIMEOUT, exchange, http},
    credentials::Certificates,
    names::BACKUP_CONTAINER,
};

/// A sidecar that is busy may have little CPU.
const PATIENCE: Duration = TIMEOUT.saturating_mul(3);

#[derive(Clone)]
pub(crate) struct Sidecar {
    http: reqwest::Client,
    pod: String,
}

pub(crate) fn is_in(pod: &Pod) -> bool {
    pod.spec["containers"]
        .as_array()
        .into_iter()
        .flatten()
        .any(|container| container["command"] == json!(COMMAND))
}

impl Sidecar {
    /// `None` unless it runs.
    pub fn of(pod: &Pod, certificates: &Certificates) -> Option<Self> {
        pod.container(BACKUP_CONTAINER)?
            .state
            .running
            .as_ref()
            .filter(|_| is_in(pod) && !pod.metadata.deleting())?;
        Some(Self { http: http(pod.ip()?, PORT, certificates).ok()?, pod: pod.name().into() })
    }

    pub async fn start(&self, id: &str, job: &Job) -> Result<JobState> {
        self.post(JOBS_PATH, id, job).await
    }

    /// Waits up to `hold` for the job to end.
    pub async fn state(&self, id: &str, hold: Duration) -> Result<Option<JobState>> {
        let inquiry = Inquiry { id: id.into(), pod: self.pod.clone(), seconds: hold.as_secs() };
        exchange(self.http.get(url(JOBS_PATH)).query(&inquiry).timeout(hold + PATIENCE)).await
    }

    /// The latest verdict. Asking also starts a test, if one is due.
    pub async fn access(&self, storage: &Storage) -> Result<Access> {
        self.post(ACCESS_PATH, "", storage).await
    }

    async fn post<T: DeserializeOwned>(&self, path: &str, id: &str, body: impl Serialize) -> Result<T> {
        let request = Request { id: id.into(), pod: self.pod.clone(), body };
        exchange(self.http.post(url(path)).json(&request).timeout(PATIENCE)).await
    }
}

fn url(path: &str) -> String {
    format!("https://{SERVER_NAME}:{PORT}{path}")
}
