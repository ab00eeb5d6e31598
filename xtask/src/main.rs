//! The project's commands. `docs/development.md` describes them.

mod sandbox;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run a real multi-node Kubernetes on this machine.
    Sandbox(sandbox::Options),
    #[command(hide = true)]
    Role(ballast_sandbox::Role),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Sandbox(options) => sandbox::run(options),
        Task::Role(role) => role.play(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
