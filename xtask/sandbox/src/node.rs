//! A node: namespaces of its own, with a containerd and a kubelet.

use std::{io, path::Path, process::Stdio};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde_json::json;

use crate::{
    Sandbox, cgroups, cmd, files, hub, images,
    process::{Run, wait_for},
    roles,
};

/// The kubelet insists on these machine-wide settings. It is shown private copies, and the machine keeps its own.
const KERNEL_SETTINGS: [(&str, &str); 6] = [
    ("vm/overcommit_memory", "1"),
    ("vm/panic_on_oom", "0"),
    ("kernel/panic", "10"),
    ("kernel/panic_on_oops", "1"),
    ("kernel/keys/root_maxkeys", "1000000"),
    ("kernel/keys/root_maxbytes", "25000000"),
];

#[derive(Clone, Copy, ValueEnum)]
pub enum NodeAction {
    /// Cut its power.
    Kill,
    /// Boot it again, with its disk.
    Start,
    /// Take it off the network.
    Cut,
    /// Put it back on the network.
    Join,
}

impl Sandbox {
    /// Nodes are numbered from 1.
    pub fn node(&self, action: NodeAction, node: u8) -> Result<()> {
        ensure!(
            self.nodes()?.contains(&node),
            "there is no node {node}: the sandbox has {}",
            self.nodes()?.end()
        );
        let (number, name) = (node.to_string(), format!("node-{node}"));
        let has_power = self.command("ip")?.args(["link", "show", &name]).run().is_ok();
        match (action, has_power) {
            (NodeAction::Start, true) | (NodeAction::Kill, false) => Ok(()),
            (NodeAction::Start, false) => {
                self.daemon(
                    &name,
                    self.command("setsid")?.arg("--fork").args(self.role(&["boot", &number])),
                )?;
                // The kubelet is asked as well, since a killed node is thought ready for a while.
                let health = format!("/api/v1/nodes/{name}/proxy/healthz");
                wait_for(&name, 120, || {
                    self.kubectl(&["get", "--raw", &health])?;
                    self.kubectl(&["wait", "--for=condition=Ready", "node", &name]).map(drop)
                })
            }
            (NodeAction::Kill, true) => self.command("env")?.args(self.role(&["halt", &number])).run(),
            (NodeAction::Cut | NodeAction::Join, false) => anyhow::bail!("{name} is off; start it first"),
            (NodeAction::Cut, true) => self.command("ip")?.args(["link", "set", &name, "nomaster"]).run(),
            (NodeAction::Join, true) => {
                self.command("ip")?.args(["link", "set", &name, "master", "lan"]).run()
            }
        }
    }
}

fn address(node: u8) -> String {
    format!("10.77.0.{}", 10 + node)
}

fn pod_range(node: u8) -> String {
    format!("10.78.{node}.0/24")
}

pub fn boot(sandbox: &Sandbox, node: u8) -> Result<()> {
    let record = sandbox.node_path(node, "cgroups");
    cgroups::enter(&format!("ballast-{}-node-{node}", sandbox.name()), &record)?;
    let mut first = cmd!("unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup")
        .args(["--propagation=slave", "--fork", "--kill-child"])
        .args(sandbox.role(&["node", &node.to_string()]))
        .stdin(Stdio::piped())
        .spawn()?;
    let pid = wait_for("the node's namespaces", 30, || {
        roles::find(&sandbox.path("init"), &sandbox.node_path(node, "pid"))
            .ok_or_else(|| anyhow::anyhow!("no process"))
    })?;
    cgroups::delegate(&record)?;
    roles::ip(&format!(
        "link add node-{node} master lan up type veth peer name eth0 netns {pid}
         route replace {} via {}",
        pod_range(node),
        address(node),
    ))?;
    // Waiting closes the node's input, which tells it to go on.
    first.wait()?;
    Ok(())
}

pub fn halt(sandbox: &Sandbox, node: u8) -> Result<()> {
    roles::ip(&format!("link delete node-{node}"))?;
    roles::end(&sandbox.path("init"), &sandbox.node_path(node, "pid"))?;
    cgroups::remove(&sandbox.node_path(node, "cgroups"))
}

pub fn run(sandbox: &Sandbox, node: u8) -> Result<()> {
    roles::become_first(&sandbox.node_path(node, "pid"))?;
    io::read_to_string(io::stdin())?;
    files::write(Path::new("/proc/sys/kernel/hostname"), format!("node-{node}"))?;
    roles::ip(&format!(
        "link set lo up
         address add {}/24 dev eth0
         link set eth0 up
         route add default via {}
         route add unreachable {}",
        address(node),
        hub::ADDRESS,
        pod_range(node),
    ))?;
    files::write(Path::new("/proc/sys/net/ipv4/ip_forward"), "1")?;
    mounts(sandbox, node)?;
    containerd(sandbox, node)?;
    kubelet(sandbox, node)?;
    roles::reap()
}

fn mounts(sandbox: &Sandbox, node: u8) -> Result<()> {
    cgroups::mount()?;
    for folder in ["/run", "/var/lib", "/var/log"] {
        cmd!("mount", "-t", "tmpfs", "tmpfs", folder).run()?;
    }
    for folder in ["lib/kubelet", "log/pods"] {
        let on_disk = sandbox.node_path(node, folder);
        files::make_folder(&on_disk)?;
        cmd!("mount", "--bind", "-o", "X-mount.mkdir", on_disk, format!("/var/{folder}")).run()?;
    }
    for (setting, value) in KERNEL_SETTINGS {
        roles::overlay(&Path::new("/run/settings").join(setting), &format!("/proc/sys/{setting}"), value)?;
    }
    cmd!("mount", "--make-rshared", "/").run()
}

fn containerd(sandbox: &Sandbox, node: u8) -> Result<()> {
    let ipam = json!({"type": "host-local", "subnet": pod_range(node), "routes": [{"dst": "0.0.0.0/0"}]});
    let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": ipam}]});
    files::write(&sandbox.node_path(node, "cni/pods.conflist"), network.to_string())?;
    let config = include_str!("../config/containerd.toml")
        .replace("$NODE/", &sandbox.node_path(node, "").to_string_lossy())
        .replace("$CNI", &sandbox.path("cni").to_string_lossy())
        .replace("$PAUSE", images::PAUSE);
    let file = sandbox.node_path(node, "containerd.toml");
    files::write(&file, config)?;
    sandbox.daemon(&format!("containerd-{node}"), cmd!("containerd", "--config", file))?;
    wait_for("containerd", 60, || sandbox.ctr(node)?.arg("version").run())
}

fn kubelet(sandbox: &Sandbox, node: u8) -> Result<()> {
    let never = "0%";
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{}", sandbox.node_path(node, "containerd.sock").display()),
        "authentication": {"webhook": {"enabled": false}, "x509": {"clientCAFile": sandbox.path("kube/pki/ca.crt")}},
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDNS": [sandbox.address()],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "volumePluginDir": "/run/volume-plugins",
        "failSwapOn": false,
        "makeIPTablesUtilChains": false,
        "oomScoreAdj": 0,
        // Images cannot be pulled again, and the machine's disk and memory are not the node's to judge.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {
            "memory.available": never,
            "nodefs.available": never,
            "nodefs.inodesFree": never,
            "imagefs.available": never,
        },
    });
    let file = sandbox.node_path(node, "kubelet.json");
    files::write(&file, config.to_string())?;
    let zone = ["a", "b", "c"][usize::from(node - 1) % 3];
    sandbox.daemon(
        &format!("kubelet-{node}"),
        cmd!("kubelet", "--config", file, "--kubeconfig", sandbox.kubeconfig(), "--node-ip", address(node))
            .arg(format!("--node-labels=topology.kubernetes.io/zone=zone-{zone}")),
    )
}
