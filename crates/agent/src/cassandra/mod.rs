//! The agent of a Cassandra pod: it writes the configuration, runs the server and answers the operator.

mod agent;
mod api;
mod chore;
pub mod configure;
mod directories;
pub mod flags;
mod jolokia;
mod jvm;
pub mod login;
mod maintenance;
pub mod metrics;
mod operations;
pub mod protocol;
mod repair;
mod ring;
mod seeds;
pub mod settings;
mod shell;
pub mod sidecar;
mod stores;
mod supervisor;
mod switch;
mod volume;
mod yaml;

use std::{
    fs::{self, File},
    path::Path,
    process::ExitCode,
};

use anyhow::{Context, Result};

use protocol::{CONFIG_DIR, LIVE_CONFIG_DIR, NODE_CONFIG_DIR, NODE_CONFIG_KEY, NodeConfig, PER_NODE_DIR};

use crate::block_on;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Lay the datacenter's configuration over the image's, into /config.
    Configure(configure::Pod),
    /// Run Cassandra, and answer probes and the operator until it ends.
    Run(configure::Pod),
    /// Take and fetch backups beside Cassandra, as the operator asks.
    Sidecar(configure::Pod),
    /// Keep the login on standard input for `shell`, and print where.
    LeaveLogin,
    /// Run cqlsh or nodetool against this pod's node.
    Shell(shell::Shell),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        let config = || {
            let path = Path::new(NODE_CONFIG_DIR).join(NODE_CONFIG_KEY);
            serde_json::from_str::<NodeConfig>(&read(&path)?).context("the node's configuration")
        };
        match self {
            Self::Configure(pod) => {
                let image = std::env::var_os("CASSANDRA_CONF").unwrap_or_else(|| LIVE_CONFIG_DIR.into());
                configure::render(&config()?, &pod, image.as_ref(), CONFIG_DIR.as_ref())?;
                configure::apply_per_node(&pod, PER_NODE_DIR.as_ref(), CONFIG_DIR.as_ref())?;
                Ok(ExitCode::SUCCESS)
            }
            Self::Run(pod) => loop {
                if let Some(code) = block_on(supervisor::run(config()?, pod.clone()))? {
                    return Ok(code);
                }
            },
            Self::LeaveLogin => shell::leave_login().map(|()| ExitCode::SUCCESS),
            Self::Shell(shell) => shell.run(&config()?),
            Self::Sidecar(pod) => block_on(sidecar::run(pod)).map(|()| ExitCode::SUCCESS),
        }
    }
}

/// Replaces a file with JSON, whole or not at all, even if the power fails.
fn write_durably(path: &Path, content: &impl serde::Serialize) -> Result<()> {
    let (partial, folder) = (path.with_extension("partial"), path.parent().unwrap_or(path));
    let write = || {
        fs::create_dir_all(folder)?;
        fs::write(&partial, serde_json::to_vec(content)?)?;
        File::open(&partial)?.sync_all()?;
        fs::rename(&partial, path)?;
        File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// `None` if the file is missing or damaged.
fn recall<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// A secret's text, without the line end that `echo` and templates add.
fn read_line(path: &Path) -> Result<String> {
    Ok(read(path)?.trim_end_matches(['\r', '\n']).into())
}
