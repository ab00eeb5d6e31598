//! What runs inside database pods, and the protocol that the operator speaks to it.

pub mod cassandra;
mod install;

/// The subcommands of `ballast agent`.
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Copy this binary into a pod's volume.
    Install(install::Install),
}

/// Runs one subcommand. The agent chooses its own runtime, since it must stay small beside a database.
pub fn run(command: Command) -> anyhow::Result<std::process::ExitCode> {
    match command {
        Command::Install(install) => install.run(),
    }
}
