//! The superuser that something other than Ballast puts into the pod, as files.

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{agent::Agent, protocol::Role, read_line};

const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Login {
    pub username: String,
    pub password: String,
}

impl Login {
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let (username, password) =
            (read_line(&folder.join("username"))?, read_line(&folder.join("password"))?);
        ensure!(!username.is_empty() && !password.is_empty(), "a file in {} is empty", folder.display());
        ensure!([&username, &password] != ["cassandra"; 2], "{} holds the default login", folder.display());
        Ok(Self { username, password })
    }

    /// The salt is the same in every pod, so that the operator can tell when all have the same password.
    fn role(&self, cluster: &str) -> Result<Role> {
        let seed = blake3::hash(format!("{cluster}\0{}", self.username).as_bytes());
        Role::new(&self.username, &self.password, true, std::array::from_fn(|at| seed.as_bytes()[at]))
    }
}

/// Only the hash leaves the pod.
pub(super) async fn follow(agent: &Agent) {
    let Some(folder) = &agent.config.superuser_directory else { return };
    let mut known = None;
    loop {
        let login = Login::read(folder.as_ref()).ok();
        if login != known {
            let role = login.as_ref().and_then(|login| login.role(&agent.config.cluster_name).ok());
            agent.change(|facts| facts.superuser = role);
            known = login;
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
}
