//! What a server reports about its tenant.

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Info {
    /// Made when the drives are formatted, so it tells a store from its successor of the same name.
    #[serde(rename = "deploymentID")]
    pub deployment_id: String,
    pub region: String,
    pub backend: Backend,
    pub servers: Vec<Server>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Backend {
    #[serde(rename = "standardSCParity")]
    pub parity: u32,
    /// The size of an erasure set in each pool.
    #[serde(rename = "totalDrivesPerSet")]
    pub set_sizes: Option<Vec<u32>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Server {
    /// Host and port.
    pub endpoint: String,
    pub drives: Vec<Drive>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Drive {
    /// As in the server's arguments: a URL, or a path for a single server.
    pub endpoint: String,
    pub state: String,
    pub healing: bool,
    #[serde(rename = "usedspace")]
    pub used: i64,
    #[serde(rename = "availspace")]
    pub free: i64,
    /// Negative while the drive is away.
    pub pool_index: i32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UserInfo {
    /// Several are joined by commas.
    pub policy_name: String,
    pub status: String,
}

impl Info {
    pub fn drives(&self) -> impl Iterator<Item = &Drive> {
        self.servers.iter().flat_map(|server| &server.drives)
    }
}

impl Drive {
    /// Its pod and its path.
    pub fn name(&self) -> String {
        let parts = self.endpoint.split_once("://").and_then(|(_, rest)| rest.split_once('/'));
        parts.map_or(self.endpoint.clone(), |(host, path)| {
            format!("{}:/{path}", host.split('.').next().unwrap_or(host))
        })
    }

    pub fn is_online(&self) -> bool {
        self.state == "ok"
    }
}
