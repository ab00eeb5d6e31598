//! The hub: the network, the control plane and DNS.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use crate::{
    DnsCache, Sandbox, cmd, files,
    process::{Run, wait_for},
    roles,
};

pub const ADDRESS: &str = "10.77.0.1";
const SERVICES: &str = "10.96.0.0/16";
const PODS: &str = "10.78.0.0/16";

pub fn run(sandbox: &Sandbox, dns_cache: DnsCache) -> Result<()> {
    roles::become_first(&sandbox.path("pid"))?;
    network(sandbox)?;
    // The programs below name their files relative to this folder.
    files::make_folder(&sandbox.path("kube"))?;
    std::env::set_current_dir(sandbox.path("kube"))?;
    credentials(sandbox)?;
    api_server(sandbox)?;
    controllers(sandbox)?;
    dns(sandbox, dns_cache)?;
    if !sandbox.nodes()?.is_empty() {
        node_services(sandbox)?;
    }
    files::write(&sandbox.path("ready"), "")?;
    roles::reap()
}

fn network(sandbox: &Sandbox) -> Result<()> {
    if sandbox.is_neighbour() {
        return roles::ip(&format!("address replace {}/24 dev lan", sandbox.address()));
    }
    roles::ip(&format!(
        "link set lo up
         link add lan type bridge
         address add {ADDRESS}/24 dev lan
         link set lan up
         route add {SERVICES} dev lan"
    ))?;
    let settings = Path::new("/proc/sys/net/ipv4");
    files::write(&settings.join("ip_forward"), "1")?;
    for interface in ["all", "default", "lan"] {
        files::write(&settings.join(format!("conf/{interface}/send_redirects")), "0")?;
    }
    roles::overlay(&sandbox.path("resolv.conf"), "/etc/resolv.conf", &format!("nameserver {ADDRESS}\n"))?;
    // Other name services are reached through sockets, which would lead out of the sandbox.
    roles::overlay(&sandbox.path("nsswitch.conf"), "/etc/nsswitch.conf", "hosts: files dns\n")
}

fn credentials(sandbox: &Sandbox) -> Result<()> {
    let api_version = "kubeadm.k8s.io/v1beta4";
    let node = json!({
        "apiVersion": api_version,
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": sandbox.address(), "bindPort": sandbox.api_port()},
        "nodeRegistration": {"name": "hub", "criSocket": "unix:///dev/null"},
    });
    let cluster = json!({
        "apiVersion": api_version,
        "kind": "ClusterConfiguration",
        "kubernetesVersion": cmd!("kubeadm", "version", "--output=short").read()?.trim(),
        "certificatesDir": sandbox.path("kube/pki"),
        "encryptionAlgorithm": "ECDSA-P256",
        "networking": {"serviceSubnet": SERVICES},
    });
    files::write(Path::new("kubeadm.yaml"), format!("---\n{node}\n---\n{cluster}\n"))?;
    cmd!("kubeadm", "init", "phase", "certs", "all", "--config=kubeadm.yaml").run()?;
    for user in ["super-admin", "controller-manager", "scheduler"] {
        cmd!("kubeadm", "init", "phase", "kubeconfig", user, "--config=kubeadm.yaml", "--kubeconfig-dir=.")
            .run()?;
    }
    Ok(())
}

fn api_server(sandbox: &Sandbox) -> Result<()> {
    files::write(Path::new("audit.yaml"), include_str!("../config/audit.yaml"))?;
    let store = format!("http://127.0.0.{}", 1 + u8::from(sandbox.is_neighbour()));
    let urls = [("listen-client", 2379), ("advertise-client", 2379), ("listen-peer", 2380)];
    let urls = urls.map(|(flag, port)| format!("--{flag}-urls={store}:{port}"));
    sandbox.daemon("etcd", cmd!("etcd", "--data-dir=etcd", "--quota-backend-bytes=4294967296").args(urls))?;
    sandbox.daemon(
        "apiserver",
        cmd!(
            "kube-apiserver",
            format!("--advertise-address={}", sandbox.address()),
            format!("--secure-port={}", sandbox.api_port()),
            format!("--service-cluster-ip-range={SERVICES}"),
            format!("--etcd-servers={store}:2379"),
            "--authorization-mode=Node,RBAC",
            "--allow-privileged",
            // OpenShift has this on, and it asks more of an operator's RBAC.
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--client-ca-file=pki/ca.crt",
            "--tls-cert-file=pki/apiserver.crt",
            "--tls-private-key-file=pki/apiserver.key",
            "--service-account-key-file=pki/sa.pub",
            "--service-account-signing-key-file=pki/sa.key",
            "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
            "--kubelet-client-certificate=pki/apiserver-kubelet-client.crt",
            "--kubelet-client-key=pki/apiserver-kubelet-client.key",
            "--kubelet-preferred-address-types=InternalIP",
            "--audit-policy-file=audit.yaml",
            "--audit-log-path=../log/audit",
            // In megabytes. Tests keep offsets into the log, so it must not rotate.
            "--audit-log-maxsize=100000",
        ),
    )?;
    wait_for("the API server", 150, || sandbox.kubectl(&["get", "--raw", "/readyz"])).map(drop)
}

fn controllers(sandbox: &Sandbox) -> Result<()> {
    let alone = ["--leader-elect=false", "--secure-port=0"];
    sandbox.daemon(
        "controllers",
        cmd!(
            "kube-controller-manager",
            "--kubeconfig=controller-manager.conf",
            "--use-service-account-credentials",
            "--service-account-private-key-file=pki/sa.key",
            "--root-ca-file=pki/ca.crt",
            "--cluster-signing-cert-file=pki/ca.crt",
            "--cluster-signing-key-file=pki/ca.key",
            "--flex-volume-plugin-dir=volume-plugins",
        )
        .args(alone),
    )?;
    sandbox.daemon("scheduler", cmd!("kube-scheduler", "--kubeconfig=scheduler.conf").args(alone))
}

fn dns(sandbox: &Sandbox, cache: DnsCache) -> Result<()> {
    let lines = include_str!("../config/Corefile").split_inclusive('\n');
    let lines = lines.filter(|line| cache == DnsCache::On || line.trim() != "cache 30");
    files::write(Path::new("Corefile"), lines.collect::<String>().replace("$ADDRESS", sandbox.address()))?;
    sandbox.daemon("dns", cmd!("coredns", "-conf", "Corefile"))
}

fn proxy(sandbox: &Sandbox) -> Result<()> {
    sandbox.daemon(
        "proxy",
        cmd!(
            "kube-proxy",
            "--kubeconfig=super-admin.conf",
            "--proxy-mode=iptables",
            "--masquerade-all",
            format!("--cluster-cidr={PODS}"),
            "--hostname-override=node-1",
            // Zero leaves the machine's own settings alone.
            "--oom-score-adj=0",
            "--conntrack-max-per-core=0",
            "--conntrack-tcp-timeout-established=0",
            "--conntrack-tcp-timeout-close-wait=0",
        ),
    )
}

fn node_services(sandbox: &Sandbox) -> Result<()> {
    if !sandbox.is_neighbour() {
        proxy(sandbox)?;
    }
    // What the hub mounts here later must reach the nodes.
    let volumes = sandbox.path("volumes");
    files::make_folder(&volumes)?;
    cmd!("mount", "--bind", "--make-shared", volumes, volumes).run()?;
    sandbox.daemon("volumes", cmd!("env").args(sandbox.role(&["volumes"])))
}
