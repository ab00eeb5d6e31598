//! `cargo xtask sandbox`

use std::{ffi::OsString, os::unix::process::CommandExt, path::Path};

use anyhow::{Context, Result};
use ballast_sandbox::{NodeAction, Sandbox, Shape, images, tools};
use clap::{Args, Subcommand};

use crate::image::{self, Profile};

#[derive(Args)]
pub struct Options {
    /// Sandboxes with different names can run side by side.
    #[arg(long, global = true, env = "BALLAST_SANDBOX", default_value = DEFAULT)]
    name: String,
    #[command(subcommand)]
    action: Action,
}

pub const DEFAULT: &str = "default";

#[derive(Subcommand)]
enum Action {
    /// Start a new cluster.
    Up(Shape),
    /// Stop it and delete all that it holds.
    Down,
    /// Run a command inside, with kubectl, helm, etcdctl and mc, and with pods and Services in reach.
    Run {
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<OsString>,
    },
    /// Fetch the tools and build the images that the tests use, so that nothing later needs the network.
    Fetch,
    /// Build Ballast without optimisation, and install or upgrade it inside.
    Deploy {
        /// Options for `ballast install`.
        #[arg(last = true)]
        options: Vec<String>,
    },
    /// Break or mend a node.
    Node { action: NodeAction, number: u8 },
    /// Load images into every node.
    Load {
        /// An OCI archive, or the official reference of a cassandra, etcd or minio image, which is then built.
        #[arg(required = true)]
        images: Vec<String>,
    },
}

pub fn run(options: Options) -> Result<()> {
    let sandbox = Sandbox::named(&options.name)?;
    match options.action {
        Action::Up(shape) => {
            sandbox.up(shape)?.keep()?;
            println!("The sandbox is up. Its logs are in {}", sandbox.logs().display());
            Ok(())
        }
        Action::Down => sandbox.down(),
        Action::Run { command } => {
            Err(sandbox.command(&command[0])?.args(&command[1..]).exec()).context("cannot enter the sandbox")
        }
        Action::Fetch => fetch_for_tests(),
        Action::Deploy { options } => image::build(Profile::Dev)?.install(&sandbox, &options),
        Action::Node { action, number } => sandbox.node(action, number),
        Action::Load { images } => images.iter().try_for_each(|image| match Path::new(image) {
            archive if archive.is_file() => sandbox.load_archive(archive),
            _ => sandbox.load_image(image),
        }),
    }
}

pub fn fetch_for_tests() -> Result<()> {
    fetch(&images::TESTED)?;
    tools::medusa().and(tools::azurite()).map(drop)
}

pub fn fetch(images: &[&str]) -> Result<()> {
    ballast_sandbox::fetch_tools()?;
    images.iter().try_for_each(|image| images::archive(image).map(drop))
}
