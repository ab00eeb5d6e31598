//! A second Kubernetes on the sandbox's network. It has a control plane, DNS and nodes, but no Service addresses.

use std::process::Command;

use anyhow::{Context, Result};

use crate::{DnsCache, Sandbox, Shape, files, hub, process::Run, roles};

const EXTENSION: &str = "neighbour";
/// Above those of the sandbox itself.
pub(crate) const FIRST_NODE: u8 = 33;

/// Dropping it ends the cluster.
pub struct Neighbour(pub Sandbox);

impl Sandbox {
    /// From inside. Pods of the two reach each other by their addresses.
    pub fn start_neighbour(&self, nodes: u8) -> Result<Neighbour> {
        let neighbour = Neighbour(self.neighbour());
        files::write(&neighbour.0.path("nodes"), nodes.to_string())?;
        for shared in ["init", "bin", "cni"] {
            files::link(&neighbour.0.path(shared), self.path(shared))?;
        }
        neighbour.0.start(Shape { nodes, dns_cache: DnsCache::On })?;
        Ok(neighbour)
    }

    /// Gives another cluster's nodes an image that this one's have.
    pub fn share_image(&self, reference: &str, other: &Self) -> Result<()> {
        let archive = other.path("shared-image.tar");
        self.ctr(1)?.args(["images", "export", "--local"]).arg(&archive).arg(reference).run()?;
        other.load_archive(&archive)
    }

    /// A command in a node's network, and with its `/var/lib`.
    pub fn in_node(&self, node: u8, program: &str) -> Result<Command> {
        let first =
            roles::find(&self.path("init"), &self.node_path(node, "pid")).context("the node is off")?;
        let mut command = self.command("nsenter")?;
        command.args(["--net", "--mount", "--target", &first.to_string(), "--", program]);
        Ok(command)
    }

    /// The address of its API server and its DNS.
    pub fn address(&self) -> &'static str {
        if self.is_neighbour() { "10.77.0.2" } else { hub::ADDRESS }
    }

    pub fn api_port(&self) -> u16 {
        6443 + u16::from(self.is_neighbour())
    }

    pub(crate) fn neighbour(&self) -> Self {
        Self { folder: self.path(self.name()).with_extension(EXTENSION) }
    }

    pub(crate) fn is_neighbour(&self) -> bool {
        self.folder.extension().is_some_and(|extension| extension == EXTENSION)
    }
}

impl Drop for Neighbour {
    fn drop(&mut self) {
        let sandbox = &self.0;
        let halted = sandbox
            .nodes()
            .and_then(|mut nodes| nodes.try_for_each(|node| sandbox.node(crate::NodeAction::Kill, node)));
        if let Err(error) = halted.and_then(|()| sandbox.remove()) {
            eprintln!("cannot end the second cluster: {error:#}");
        }
    }
}
