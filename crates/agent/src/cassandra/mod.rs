//! The agent of a Cassandra pod: it writes the configuration, runs the server and answers the operator.

mod agent;
mod api;
pub mod configure;
pub mod flags;
mod jolokia;
mod jvm;
mod operations;
pub mod protocol;
mod ring;
mod seeds;
pub mod settings;
mod supervisor;
mod tls;
mod volume;
mod yaml;

use std::{fs, path::Path, process::ExitCode};

use anyhow::{Context, Result};

use protocol::{CONFIG_DIR, LIVE_CONFIG_DIR, NODE_CONFIG_DIR, NODE_CONFIG_KEY, NodeConfig, PER_NODE_DIR};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Lay the datacenter's configuration over the image's, into /config.
    Configure(configure::Pod),
    /// Run Cassandra, and answer probes and the operator until it ends.
    Run(configure::Pod),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        let path = Path::new(NODE_CONFIG_DIR).join(NODE_CONFIG_KEY);
        let config: NodeConfig = serde_json::from_str(&read(&path)?).context("the node's configuration")?;
        match self {
            Self::Configure(pod) => {
                let image = std::env::var_os("CASSANDRA_CONF").unwrap_or_else(|| LIVE_CONFIG_DIR.into());
                configure::render(&config, &pod, image.as_ref(), CONFIG_DIR.as_ref())?;
                configure::apply_per_node(&pod, PER_NODE_DIR.as_ref(), CONFIG_DIR.as_ref())?;
                Ok(ExitCode::SUCCESS)
            }
            Self::Run(pod) => {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                let code = runtime.block_on(supervisor::run(config, pod));
                // A DNS look-up under way must not keep the container alive.
                runtime.shutdown_background();
                code
            }
        }
    }
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}
