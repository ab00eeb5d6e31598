//! The command line, and the wiring of the systems into one operator.

mod inert;
pub mod install;
mod operator;
mod options;
mod render;
pub mod systems;
pub mod yaml;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use clap::Parser;

use crate::options::{Images, Systems};

/// One Kubernetes operator for Cassandra, MinIO and etcd.
#[derive(Parser)]
#[command(name = "ballast", version)]
enum Command {
    /// Install or upgrade the CRDs and the operator, and wait until it serves.
    Install(install::Install),
    /// Print the objects that manifests become, without a cluster.
    Render(render::Render),
    /// Print the CRDs.
    Crds(Systems),
    /// List the images to mirror into a private registry.
    Images {
        /// List the images that these manifests run, in place of the defaults.
        files: Vec<std::path::PathBuf>,
        #[command(flatten)]
        images: Images,
    },
    /// Run the operator.
    Operator(operator::Run),
    /// Run inside a database pod.
    #[command(subcommand)]
    Agent(ballast_agent::Command),
}

pub fn main() -> ExitCode {
    // It fails only if a provider is already set.
    drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
    match run(Command::parse()) {
        Ok(code) => code,
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Install(install) => runtime()?.block_on(install.run())?,
        Command::Render(render) => return render.run(),
        Command::Crds(systems) => print(&yaml::write(&systems::crds(&systems.chosen()))?)?,
        Command::Images { files, images } => return render::list_images(&files, &images),
        Command::Operator(operator) => runtime()?.block_on(operator.run())?,
        Command::Agent(command) => return ballast_agent::run(command),
    }
    Ok(ExitCode::SUCCESS)
}

/// Two threads keep up with any API server, and a thread for each of a large node's cores would only cost memory.
fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()
}

fn print(text: &str) -> io::Result<()> {
    io::stdout().write_all(text.as_bytes())
}
