//! What a server reports about its tenant.

use std::collections::BTreeMap;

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
    /// By the numbers of the pool and of the set.
    pools: Option<BTreeMap<usize, BTreeMap<usize, Set>>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Set {
    /// The bytes of its objects, as MinIO's scanner last counted them.
    usage: i64,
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
    /// Whether this server reaches each one, by host and port.
    pub network: BTreeMap<String, String>,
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
    pub set_index: i32,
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

    pub fn drives_of(&self, pool: usize) -> impl Iterator<Item = &Drive> {
        self.drives().filter(move |drive| usize::try_from(drive.pool_index) == Ok(pool))
    }

    /// A restarted server has a new address, which each peer learns at its own time.
    pub fn is_used_by_all(&self, drive: &Drive) -> bool {
        let is_cut_off = |server: &Server| {
            let state = drive.host_and_path().and_then(|(host, _)| server.network.get(host));
            state.is_some_and(|state| state != "online")
        };
        drive.is_online() && !drive.healing && !self.servers.iter().any(is_cut_off)
    }

    pub fn set_size(&self, pool: usize) -> Option<u32> {
        self.backend.set_sizes.as_ref()?.get(pool).copied().filter(|size| *size > 0)
    }

    /// The part of some bytes of a pool's drives that is not parity.
    pub fn net(&self, pool: usize, bytes: fn(&Drive) -> i64) -> i64 {
        let Some(size) = self.set_size(pool) else { return 0 };
        let share =
            |drive| bytes(drive) / i64::from(size) * i64::from(size.saturating_sub(self.backend.parity));
        self.drives_of(pool).map(share).fold(0, i64::saturating_add)
    }

    pub fn stored_in(&self, pool: usize) -> i64 {
        let sets = self.pools.iter().filter_map(|pools| pools.get(&pool)).flatten();
        sets.map(|(_, set)| set.usage).fold(0, i64::saturating_add)
    }
}

impl Drive {
    /// Its pod and its path.
    pub fn name(&self) -> String {
        self.host_and_path().map_or(self.endpoint.clone(), |(host, path)| {
            format!("{}:/{path}", host.split('.').next().unwrap_or(host))
        })
    }

    fn host_and_path(&self) -> Option<(&str, &str)> {
        self.endpoint.split_once("://")?.1.split_once('/')
    }

    pub fn is_online(&self) -> bool {
        self.state == "ok"
    }
}
