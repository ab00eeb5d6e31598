//! The project's commands. `docs/development.md` describes them.

mod bench;
mod demo;
mod dist;
mod image;
mod lint;
mod sandbox;
mod test;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Start a sandbox, install Ballast, and write and read through etcd, MinIO and Cassandra.
    Demo,
    /// Run the linters and every layer of tests.
    Test(test::Options),
    /// Run the long scenarios against real databases.
    Soak(test::Soak),
    /// Build the static binary and the image into dist/.
    Dist(dist::Options),
    /// Time the commands, and each database from its manifest to its first write, each beside a baseline.
    Bench(bench::Options),
    /// Run a real multi-node Kubernetes on this machine.
    Sandbox(sandbox::Options),
    #[command(hide = true)]
    Role(ballast_sandbox::Role),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo => demo::run(),
        Task::Test(options) => test::run(&options),
        Task::Soak(options) => test::soak(options),
        Task::Dist(options) => dist::run(&options),
        Task::Bench(options) => bench::run(&options),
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

/// Announces a stage of a long command, and says how long it took.
fn stage<T>(title: &str, work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    eprintln!("==> {title}");
    let started = std::time::Instant::now();
    let result = work()?;
    eprintln!("    done in {:.0} s", started.elapsed().as_secs_f32());
    Ok(result)
}
