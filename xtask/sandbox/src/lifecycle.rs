//! Starting and stopping a sandbox, from outside.

use std::{
    env, fmt,
    io::Write,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use nix::unistd::Pid;

use crate::{
    NodeAction, Sandbox, cgroups, files, host, images,
    process::{in_parallel, wait_for},
    roles, tools,
};

const CONTROL_PLANE_ETCD: &str = "3.5.21";

#[derive(Args, Clone, Copy)]
pub struct Shape {
    /// How many nodes; 0 is the control plane alone.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(..=32))]
    pub nodes: u8,
    /// With the cache on, a name that is asked for too early stays missing for 30 s.
    #[arg(long, default_value_t = DnsCache::On)]
    pub dns_cache: DnsCache,
}

impl Default for Shape {
    fn default() -> Self {
        Self { nodes: 3, dns_cache: DnsCache::On }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DnsCache {
    On,
    Off,
}

impl fmt::Display for DnsCache {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(if *self == Self::On { "on" } else { "off" })
    }
}

/// Takes the sandbox down when it is dropped, or when this process ends in any way, unless it is told to keep it.
#[must_use]
pub struct Guard {
    watcher: Child,
}

impl Guard {
    pub fn keep(mut self) -> Result<()> {
        Ok(self.watcher.stdin.take().context("no watcher")?.write_all(b"keep")?)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // Waiting closes the watcher's input, which is its signal. It reports its own failures.
        drop(self.watcher.wait());
    }
}

/// Fetches what a sandbox runs, and returns the files that go into its `bin`.
pub fn fetch_tools() -> Result<Vec<PathBuf>> {
    host::prepare()?;
    in_parallel(["kubernetes", "cni", "runc", "coredns", "helm", "mc"], |tool| tools::conda(tool).map(drop))?;
    let mut programs =
        ["runc", "coredns", "helm", "mc"].map(tools::program).into_iter().collect::<Result<Vec<_>>>()?;
    for folder in
        [tools::conda("kubernetes")?.join("bin"), tools::etcd(CONTROL_PLANE_ETCD)?, tools::containerd()?]
    {
        for entry in folder.read_dir()? {
            programs.push(entry?.path());
        }
    }
    Ok(programs)
}

impl Sandbox {
    pub fn is_running(&self) -> bool {
        self.hub().is_some()
    }

    /// Starts a new cluster.
    pub fn up(&self, shape: Shape) -> Result<Guard> {
        ensure!(!crate::is_inside(), "a sandbox cannot be started from inside one");
        let programs = fetch_tools()?;
        let lock = files::lock(&self.folder)?;
        let name = self.name();
        ensure!(
            !self.is_running(),
            "a sandbox is running already; `cargo xtask sandbox --name {name} down` deletes it"
        );
        self.remove()?;
        files::write(&self.path("nodes"), shape.nodes.to_string())?;
        files::set_mode(&self.folder, 0o700)?;
        // Its own copy, so that rebuilding this program does not disturb it.
        files::copy(&env::current_exe()?, &self.path("init"))?;
        for program in programs {
            files::link(&self.path("bin").join(program.file_name().unwrap_or_default()), &program)?;
        }
        files::link(&self.path("cni"), tools::conda("cni")?.join("lib/cni"))?;

        let guard = Guard { watcher: self.detached(&[], &["watch"]).stdin(Stdio::piped()).spawn()? };
        let started = self.start(shape).with_context(|| self.explain_failure("the sandbox did not start"));
        drop(lock);
        started.map(|()| guard)
    }

    pub(crate) fn start(&self, shape: Shape) -> Result<()> {
        let log = files::append(&self.logs().join("hub"))?;
        let mut unshare = vec!["unshare", "--mount", "--pid", "--fork", "--kill-child"];
        unshare.extend((!self.is_neighbour()).then_some("--net"));
        let mut hub = self.detached(&unshare, &["hub", &shape.dns_cache.to_string()]);
        self.set_environment(&mut hub);
        let mut hub = hub.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?;
        let ended = wait_for("the control plane", 180, || {
            let ended = hub.try_wait()?.is_some();
            ensure!(ended || self.path("ready").exists(), "it is not ready");
            Ok(ended)
        })?;
        ensure!(!ended, "the control plane ended");
        in_parallel(self.nodes()?, |node| self.node(NodeAction::Start, node))?;
        if shape.nodes > 0 {
            self.load_image(images::PAUSE)?;
            self.load_image(images::BUSYBOX)?;
        }
        wait_for("the default service account", 60, || self.kubectl(&["get", "serviceaccount", "default"]))
            .map(drop)
    }

    /// Saves the logs, which would otherwise go with the sandbox.
    pub fn explain_failure(&self, what: &str) -> String {
        match self.save_logs() {
            Ok(logs) => format!("{what}; the sandbox's logs are in {}", logs.display()),
            Err(error) => format!("{what}, and the sandbox's logs are lost ({error:#})"),
        }
    }

    /// Copies the logs to where they outlast the sandbox.
    fn save_logs(&self) -> Result<PathBuf> {
        let saved = self.folder.with_added_extension("log");
        files::remove_folder(&saved)?;
        for entry in self.logs().read_dir()? {
            let entry = entry?;
            files::copy(&entry.path(), &saved.join(entry.file_name()))?;
        }
        Ok(saved)
    }

    /// Stops the cluster and deletes all that it held.
    pub fn down(&self) -> Result<()> {
        ensure!(!crate::is_inside(), "a sandbox cannot be stopped from inside one");
        let _lock = files::lock(&self.folder)?;
        self.remove()
    }

    pub(crate) fn remove(&self) -> Result<()> {
        roles::end(&self.path("init"), &self.path("pid"))?;
        for cluster in [self, &self.neighbour()] {
            for node in cluster.nodes().into_iter().flatten() {
                cgroups::remove(&cluster.node_path(node, "cgroups"))?;
            }
        }
        files::remove_folder(&self.folder)
    }

    pub(crate) fn hub(&self) -> Option<Pid> {
        roles::find(&self.path("init"), &self.path("pid"))
    }

    /// Plays `role` in a session of its own, out of reach of Ctrl-C.
    fn detached(&self, wrapper: &[&str], role: &[&str]) -> Command {
        let mut command = Command::new("setsid");
        command.args(wrapper).args(self.role(role)).current_dir("/");
        command
    }
}
