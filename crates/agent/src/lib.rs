//! What runs inside database pods, and the protocol that the operator speaks to it.

pub mod cassandra;
pub mod etcd;
mod install;
pub mod minio;
pub mod mutual;
pub mod names;
pub mod tls;

/// The subcommands of `ballast agent`.
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Copy this binary into a pod's volume.
    Install(install::Install),
    /// Configure or run a Cassandra node.
    #[command(subcommand)]
    Cassandra(cassandra::Command),
    /// Wait until DNS names exist, without leaving a cached miss behind.
    WaitForNames(names::Wait),
    /// Start etcd, on an empty volume only when ordered to.
    Etcd(etcd::Launch),
    /// Restart etcd in its pod, to recover a cluster from it.
    EtcdRestart(etcd::recovery::Restart),
    /// Check the drives of a MinIO server, and wait for its peers' names.
    MinioPrepare(minio::Prepare),
    /// Wait until a restarted MinIO server can write as its peers can.
    MinioRejoin(minio::Rejoin),
}

/// Runs one subcommand. The agent chooses its own runtime, since it must stay small beside a database.
pub fn run(command: Command) -> anyhow::Result<std::process::ExitCode> {
    match command {
        Command::Install(install) => install.run().map(|()| std::process::ExitCode::SUCCESS),
        Command::Cassandra(command) => command.run(),
        Command::WaitForNames(wait) => wait.run(),
        Command::Etcd(launch) => launch.run(),
        Command::EtcdRestart(restart) => restart.run(),
        Command::MinioPrepare(prepare) => prepare.run(),
        Command::MinioRejoin(rejoin) => rejoin.run(),
    }
}

/// Runs work on one thread, and ends all of its tasks with it.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(8).build()?;
    let outcome = runtime.block_on(work);
    // A DNS look-up under way must not keep the container alive.
    runtime.shutdown_background();
    outcome
}
