//! The command line, and the wiring of the systems into one operator.

mod backup;
mod check;
mod connection;
mod console;
mod convert;
mod daily;
mod datacenters;
mod follow;
pub mod install;
mod operator;
mod options;
mod render;
mod repair;
mod rules;
pub mod systems;
pub mod webhook;
pub mod yaml;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser};

use crate::options::{Images, Systems};

/// One Kubernetes operator for Cassandra, MinIO and etcd.
#[derive(Parser)]
#[command(name = "ballast", version)]
enum Command {
    /// Install or upgrade the CRDs and the operator, and wait until it serves.
    Install(install::Install),
    /// Find what is wrong with manifests, before they are applied.
    Check(check::Check),
    /// Show every cluster at a glance, or one in detail.
    Status(daily::Status),
    /// Say why a cluster is not ready, and how to mend it.
    Why(daily::Why),
    /// Release a restart that waits, or else restart a cluster's pods.
    Restart(daily::Restart),
    /// Give a member that is down new volumes, and refill it from the others.
    Replace(daily::Replace),
    /// Bring back an etcd cluster that has lost its quorum for good.
    Recover(daily::Recover),
    /// Take, list and verify backups.
    #[command(subcommand)]
    Backup(Box<backup::Backup>),
    /// Restore a backup of Cassandra or etcd.
    Restore(backup::Restore),
    /// Start, pause and show repairs of Cassandra.
    #[command(subcommand)]
    Repair(repair::Repair),
    /// Run cqlsh in a Cassandra pod, as the superuser.
    Cql(console::Console),
    /// Run nodetool in a Cassandra pod.
    Nodetool(console::Console),
    /// Write a support archive, without secrets.
    Report(daily::Report),
    /// Turn k8ssandra 1.x Helm values, or dated manifests, into current manifests.
    Convert(convert::Convert),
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
    /// Print the completions for a shell.
    Completions { shell: clap_complete::Shell },
    /// Run the operator.
    Operator(operator::Run),
    /// Run inside a database pod.
    #[command(subcommand)]
    Agent(Agent),
}

#[derive(clap::Subcommand)]
enum Agent {
    #[command(flatten)]
    InDatabase(ballast_agent::Command),
    /// Save, verify or offer a snapshot of etcd, in a pod of its own.
    EtcdErrand,
}

impl Agent {
    fn run(self) -> Result<ExitCode> {
        // The container runtime adds the time.
        tracing_subscriber::fmt().without_time().with_ansi(false).with_writer(io::stderr).init();
        match self {
            Self::InDatabase(command) => ballast_agent::run(command),
            Self::EtcdErrand => ballast_agent::block_on(ballast_etcd::backup::run_errand()),
        }
    }
}

pub fn main() -> ExitCode {
    // It fails only if a provider is already set.
    drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
    let command = parse();
    // For `check`, 1 means that it found errors.
    let failure = if matches!(command, Command::Check(_)) { ExitCode::from(2) } else { ExitCode::FAILURE };
    match run(command) {
        Ok(code) => code,
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            failure
        }
    }
}

/// kubectl runs a program named `kubectl-ballast` as its own command.
fn parse() -> Command {
    let is_plugin =
        std::env::args_os().next().is_some_and(|path| path.to_string_lossy().contains("kubectl-"));
    let matches =
        Command::command().bin_name(if is_plugin { "kubectl ballast" } else { "ballast" }).get_matches();
    Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Install(install) => runtime()?.block_on(install.run())?,
        Command::Check(check) => return runtime()?.block_on(check.run()),
        Command::Status(status) => runtime()?.block_on(status.run())?,
        Command::Why(why) => return runtime()?.block_on(why.run()),
        Command::Restart(restart) => runtime()?.block_on(restart.run())?,
        Command::Replace(replace) => runtime()?.block_on(replace.run())?,
        Command::Recover(recover) => runtime()?.block_on(recover.run())?,
        Command::Repair(repair) => runtime()?.block_on(repair.run())?,
        Command::Cql(console) => return runtime()?.block_on(console.run("cqlsh")),
        Command::Nodetool(console) => return runtime()?.block_on(console.run("nodetool")),
        Command::Report(report) => runtime()?.block_on(report.run())?,
        Command::Convert(convert) => return convert.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "ballast", &mut script);
            io::stdout().write_all(&script)?;
        }
        Command::Render(render) => return render.run(),
        Command::Crds(systems) => print(&yaml::write(&systems::crds(&systems.chosen()))?)?,
        Command::Images { files, images } => return render::list_images(&files, &images),
        Command::Operator(operator) => runtime()?.block_on(operator.run())?,
        Command::Agent(agent) => return agent.run(),
        Command::Backup(backup) => runtime()?.block_on(backup.run())?,
        Command::Restore(restore) => runtime()?.block_on(restore.run())?,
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
