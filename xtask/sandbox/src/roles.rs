//! The sandbox's own processes. Each is this program again, run as `init role FOLDER ROLE`.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{
    DnsCache, Sandbox, cmd, files, hub, node,
    process::{Run, wait_for},
    volumes,
};

#[derive(Args)]
pub struct Role {
    folder: PathBuf,
    #[command(subcommand)]
    part: Part,
}

#[derive(Subcommand)]
enum Part {
    /// Outside: takes the sandbox down once its input closes with nothing said.
    Watch,
    /// The first process of the sandbox.
    Hub { dns_cache: DnsCache },
    /// In the hub: provisions volumes.
    Volumes,
    /// In the hub: gives a node its cgroup, its namespaces and its cable.
    Boot { node: u8 },
    /// In the hub: ends a node.
    Halt { node: u8 },
    /// The first process of a node.
    Node { node: u8 },
}

impl Role {
    pub fn play(self) -> Result<()> {
        let sandbox = Sandbox { folder: self.folder };
        match self.part {
            Part::Watch if io::read_to_string(io::stdin())?.is_empty() => sandbox.down(),
            Part::Watch => Ok(()),
            Part::Hub { dns_cache } => hub::run(&sandbox, dns_cache),
            Part::Volumes => volumes::provide(&sandbox),
            Part::Boot { node } => node::boot(&sandbox, node),
            Part::Halt { node } => node::halt(&sandbox, node),
            Part::Node { node } => node::run(&sandbox, node),
        }
    }
}

impl Sandbox {
    /// The command line that plays a role.
    pub(crate) fn role(&self, words: &[&str]) -> Vec<OsString> {
        let start = [self.path("init").into(), "role".into(), self.folder.clone().into()];
        start.into_iter().chain(words.iter().map(OsString::from)).collect()
    }

    /// Starts a process that runs as long as its namespace does.
    pub(crate) fn daemon(&self, log: &str, command: &mut Command) -> Result<()> {
        let file = files::append(&self.logs().join(log))?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        command.spawn().map(drop).with_context(|| format!("cannot start {log}"))
    }
}

/// For the first process of a PID namespace: records the PID by which its parent knows it, then mounts its own `/proc`.
pub fn become_first(pid_file: &Path) -> Result<()> {
    files::write(pid_file, fs::read_link("/proc/self")?.display().to_string())?;
    cmd!("mount", "-t", "proc", "proc", "/proc").run()
}

/// For the first process of a PID namespace: collects orphans for as long as anything runs.
pub fn reap() -> Result<()> {
    loop {
        nix::sys::wait::wait().context("every process has ended")?;
    }
}

/// The process in `pid_file`, unless the PID has passed to another program since.
pub fn find(init: &Path, pid_file: &Path) -> Option<Pid> {
    let pid = fs::read_to_string(pid_file).ok()?.parse().ok()?;
    let command_line = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
    (Path::new(command_line.split('\0').next()?) == init).then(|| Pid::from_raw(pid))
}

/// Ends a first process, which the kernel lets go only after every other in its namespace.
pub fn end(init: &Path, pid_file: &Path) -> Result<()> {
    let Some(pid) = find(init, pid_file) else { return Ok(()) };
    kill(pid, Signal::SIGKILL)?;
    wait_for("its processes to end", 120, || {
        ensure!(kill(pid, None).is_err(), "process {pid} still exists");
        Ok(())
    })
}

/// Lays `contents` over a file of the machine, in this mount namespace only.
pub fn overlay(copy: &Path, target: &str, contents: &str) -> Result<()> {
    files::write(copy, contents)?;
    cmd!("mount", "--bind", copy, target).run()
}

/// Runs `ip` commands, one on each line.
pub fn ip(commands: &str) -> Result<()> {
    cmd!("ip", "-batch", "-").feed(format!("{commands}\n").as_bytes()).map(drop)
}
