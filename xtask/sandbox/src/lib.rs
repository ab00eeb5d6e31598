//! A real multi-node Kubernetes on one Linux machine, with neither Docker nor a registry.
//!
//! The *hub* is a set of namespaces with no route out. It runs the control plane, DNS and the only kube-proxy,
//! and routes between the *nodes*, each of which is a further set of namespaces with a kubelet and a containerd.
//! One PID namespace holds all of it, so ending its first process ends the cluster.

pub mod cache;
mod cgroups;
pub mod files;
pub mod host;
mod hub;
pub mod images;
mod lifecycle;
mod neighbour;
mod node;
pub mod oci;
pub mod process;
mod roles;
pub mod tools;
mod volumes;

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::process::{Run, in_parallel};
pub use crate::{
    hub::ADDRESS as HUB_ADDRESS,
    lifecycle::{DnsCache, Guard, Shape, fetch_tools},
    neighbour::Neighbour,
    node::NodeAction,
    roles::Role,
    volumes::BOUNDED_CLASS,
};

/// Set, to the sandbox's folder, in every process that runs inside one.
const INSIDE: &str = "BALLAST_INSIDE_SANDBOX";

fn is_inside() -> bool {
    env::var_os(INSIDE).is_some()
}

/// A sandbox, running or not.
#[derive(Clone, Debug)]
pub struct Sandbox {
    folder: PathBuf,
}

impl Sandbox {
    pub fn named(name: &str) -> Result<Self> {
        host::require_root()?;
        let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        ensure!(is_plain, "a sandbox's name is made of letters, digits and dashes, unlike {name:?}");
        Ok(Self { folder: cache::root()?.join("sandboxes").join(name) })
    }

    /// The sandbox that this process runs in.
    pub fn current() -> Result<Self> {
        let folder = env::var_os(INSIDE)
            .context("this runs inside the sandbox: use `cargo xtask test` or `cargo xtask sandbox run`")?;
        Ok(Self { folder: folder.into() })
    }

    pub fn name(&self) -> &str {
        self.folder.file_name().and_then(OsStr::to_str).unwrap_or_default()
    }

    /// A command that runs inside: it has the tools and an administrator's kubeconfig, and reaches pods,
    /// Services and cluster DNS but nothing else.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        let mut command = if is_inside() {
            ensure!(self.folder.starts_with(Self::current()?.folder), "one sandbox cannot reach another");
            Command::new(program)
        } else {
            let hub = self.hub().with_context(|| {
                format!(
                    "the sandbox {:?} is not running; start it with `cargo xtask sandbox up`",
                    self.name()
                )
            })?;
            let mut nsenter = Command::new("nsenter");
            nsenter.args(["--net", "--mount", "--pid", "--target", &hub.to_string()]);
            nsenter.arg(format!("--wd={}", env::current_dir()?.display())).arg("--").arg(program);
            nsenter
        };
        self.set_environment(&mut command);
        Ok(command)
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        self.command("kubectl")?.args(arguments).read()
    }

    /// Builds a database's image unless it is cached, and loads it unless the nodes have it.
    pub fn load_image(&self, reference: &str) -> Result<()> {
        let marker = self.path("loaded").join(oci::full_reference(reference).replace('/', "_"));
        cache::once(&marker, |_| self.load_archive(&images::archive(reference)?))
    }

    /// Loads an OCI archive into every node.
    pub fn load_archive(&self, archive: &Path) -> Result<()> {
        in_parallel(self.nodes()?, |node| {
            self.ctr(node)?.args(["images", "import", "--local"]).arg(archive).run()
        })
    }

    /// Kills a container outright, as the kernel does when memory runs out. `id` is a pod's `containerID`.
    pub fn kill_container(&self, node_name: &str, id: &str) -> Result<()> {
        let node = node_name.trim_start_matches("node-").parse().context("not one of the sandbox's nodes")?;
        self.ctr(node)?
            .args(["tasks", "kill", "--signal", "KILL", id.trim_start_matches("containerd://")])
            .run()
    }

    /// The folder of every component's log. `audit` there lists the API calls of everyone but Kubernetes itself
    /// and the administrator.
    pub fn logs(&self) -> PathBuf {
        self.path("log")
    }

    fn ctr(&self, node: u8) -> Result<Command> {
        let mut ctr = self.command("ctr")?;
        ctr.args(["--namespace", "k8s.io", "--address"]).arg(self.node_path(node, "containerd.sock"));
        Ok(ctr)
    }

    fn nodes(&self) -> Result<std::ops::RangeInclusive<u8>> {
        let count: u8 = files::read(&self.path("nodes")).context("the sandbox is not running")?.parse()?;
        let first = if self.is_neighbour() { neighbour::FIRST_NODE } else { 1 };
        Ok(first..=first + count - 1)
    }

    fn set_environment(&self, command: &mut Command) {
        command.env(INSIDE, &self.folder).env("KUBECONFIG", self.kubeconfig());
        command.env("PATH", host::path_with(&self.path("bin")));
        for proxy in ["http_proxy", "https_proxy", "all_proxy"] {
            command.env_remove(proxy).env_remove(proxy.to_uppercase());
        }
    }

    /// An administrator's.
    pub fn kubeconfig(&self) -> PathBuf {
        self.path("kube/super-admin.conf")
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    fn node_path(&self, node: u8, name: &str) -> PathBuf {
        self.path(&format!("node-{node}/{name}"))
    }
}
