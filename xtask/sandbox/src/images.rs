//! Images of the real databases, built from package registries and laid out like the official ones.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::{
    cache, cmd, files, host,
    oci::{self, Layer},
    process::Run,
    tools,
};

pub const ETCD: &str = "quay.io/coreos/etcd:v3.5.21";
/// What a v1alpha1 EtcdCluster runs when it names no image.
pub const ETCD_3_5_12: &str = "quay.io/coreos/etcd:v3.5.12";
pub const ETCD_3_6: &str = "quay.io/coreos/etcd:v3.6.17";
pub const MINIO: &str = "quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z";
pub const CASSANDRA_3_11: &str = "cassandra:3.11.17";
pub const CASSANDRA_4_0: &str = "cassandra:4.0.17";
pub const CASSANDRA_4_1: &str = "cassandra:4.1.10";
pub const CASSANDRA_5_0: &str = "cassandra:5.0.9";
/// The same release with its program under another name and no shell, as forks have it.
pub const MINIO_FORK: &str = "localhost/fork:RELEASE.2025-01-20T14-49-07Z";
pub const BUSYBOX: &str = "busybox:1.35";
pub(crate) const PAUSE: &str = "registry.k8s.io/pause:3.10";

/// Nothing can be fetched inside the sandbox, so these are built before the tests start.
pub const TESTED: [&str; 9] = [
    ETCD,
    ETCD_3_5_12,
    ETCD_3_6,
    MINIO,
    MINIO_FORK,
    CASSANDRA_3_11,
    CASSANDRA_4_0,
    CASSANDRA_4_1,
    CASSANDRA_5_0,
];

/// What the long scenarios need besides.
pub const SOAKED: [&str; 1] = ["quay.io/coreos/etcd:v3.7.4"];

const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

macro_rules! stand_ins {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../cassandra/", $name)))),*] };
}
const CASSANDRA_BIN: [(&str, &str); 3] = stand_ins!["bin/cassandra", "bin/nodetool", "bin/setup.sh"];
const CASSANDRA_CONF: [(&str, &str); 7] = stand_ins![
    "conf/cassandra-env.sh",
    "conf/cassandra-rackdc.properties",
    "conf/cassandra.yaml",
    "conf/jvm-server.options",
    "conf/jvm-modules.options",
    "conf/logback-tools.xml",
    "conf/logback.xml"
];

/// The OCI archive of `reference`, built on first use.
pub fn archive(reference: &str) -> Result<PathBuf> {
    let reference = oci::full_reference(reference);
    let (name, tag) = name_and_tag(&reference)?;
    let build = match name {
        "busybox" => busybox,
        "cassandra" => cassandra,
        "etcd" => etcd,
        "fork" => minio_fork,
        "minio" => minio,
        "pause" => pause,
        _ => bail!("the sandbox builds images of cassandra, etcd, minio and busybox, but not {reference}"),
    };
    let recipe = (&reference, include_str!("images.rs"), CASSANDRA_BIN, CASSANDRA_CONF);
    let folder = cache::entry(&format!("images/{name}-{tag}"), recipe, |folder| {
        ensure!(
            !crate::is_inside(),
            "it is not built yet, and the sandbox is sealed: run `cargo xtask sandbox load {reference}` outside"
        );
        eprintln!("Building the image {reference} (once)");
        let root = folder.join("root");
        files::make_folder(&root.join("tmp"))?;
        files::set_mode(&root.join("tmp"), 0o1777)?;
        let mut config = build(tag, &root)?;
        cmd!("chmod", "-R", "a+rX", root).run()?;
        if config["Env"].is_null() {
            config["Env"] = json!([format!("PATH={PATH}")]);
        }
        oci::pack(&reference, &root, &config, Layer::Verbatim, &folder.join("image.tar"))?;
        files::remove_folder(&root)
    })?;
    Ok(folder.join("image.tar"))
}

fn name_and_tag(reference: &str) -> Result<(&str, &str)> {
    let is_tag =
        |tag: &str| !tag.is_empty() && tag.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let last = reference.rsplit('/').next().unwrap_or_default();
    let parts = last.split_once(':').filter(|(_, tag)| is_tag(tag));
    parts.with_context(|| format!("{reference} needs a version as its tag, as in {CASSANDRA_4_1}"))
}

/// BusyBox, bash and this machine's C libraries.
fn userland(root: &Path) -> Result<()> {
    files::copy(&host::find("busybox")?, &root.join("bin/busybox"))?;
    files::copy(&host::find("bash")?, &root.join("bin/bash"))?;
    for applet in cmd!("busybox", "--list").read()?.lines().filter(|name| !["busybox", "bash"].contains(name))
    {
        files::link(&root.join("bin").join(applet), "busybox")?;
    }
    files::link(&root.join("usr/bin/env"), "/bin/env")?;
    files::make_folder(&root.join("usr/local/bin"))?;
    files::write(&root.join("etc/passwd"), "root:x:0:0::/root:/bin/sh\n")?;

    let loader = "lib64/ld-linux-x86-64.so.2";
    files::copy(&Path::new("/").join(loader), &root.join(loader))?;
    let wanted = ["c", "m", "dl", "rt", "pthread", "resolv", "util", "z", "tinfo", "stdc++", "gcc_s"];
    for line in cmd!("ldconfig", "-p").read()?.lines().filter(|line| line.contains("x86-64")) {
        if let Some((name, path)) = line.trim().split_once(" => /")
            && wanted.iter().any(|library| name.starts_with(&format!("lib{library}.so.")))
        {
            files::copy(&Path::new("/").join(path), &root.join(path))?;
        }
    }
    Ok(())
}

fn busybox(_tag: &str, root: &Path) -> Result<Value> {
    userland(root)?;
    Ok(json!({"Cmd": ["/bin/sh"]}))
}

fn pause(_tag: &str, root: &Path) -> Result<Value> {
    userland(root)?;
    Ok(json!({"Entrypoint": ["/bin/sh", "-c", "trap exit TERM; sleep 2147483647 & wait"]}))
}

fn etcd(tag: &str, root: &Path) -> Result<Value> {
    let programs = tools::etcd(tag.strip_prefix('v').context("etcd's tags start with v")?)?;
    for program in ["etcd", "etcdctl", "etcdutl"] {
        files::copy(&programs.join(program), &root.join("usr/local/bin").join(program))?;
    }
    Ok(json!({"Cmd": ["/usr/local/bin/etcd"]}))
}

fn minio(tag: &str, root: &Path) -> Result<Value> {
    userland(root)?;
    files::copy(&tools::conda(&format!("minio-{tag}"))?.join("bin/minio"), &root.join("usr/bin/minio"))?;
    Ok(json!({"Entrypoint": ["/usr/bin/minio"]}))
}

fn minio_fork(tag: &str, root: &Path) -> Result<Value> {
    minio(tag, root)?;
    fs::rename(root.join("usr/bin/minio"), root.join("usr/bin/fork"))?;
    files::remove_folder(&root.join("bin"))?;
    Ok(json!({"Entrypoint": ["/usr/bin/fork"]}))
}

fn cassandra(version: &str, root: &Path) -> Result<Value> {
    let java = match version.split('.').collect::<Vec<_>>()[..] {
        ["3", "11", _] => 8,
        ["4", _, _] => 11,
        ["5", _, _] => 17,
        _ => bail!("expected a full version from 3.11 to 5.0, as in {CASSANDRA_4_1}"),
    };
    userland(root)?;
    java_runtime(java, &root.join("opt/java"))?;

    let home = root.join("opt/cassandra");
    let names = if java == 8 { ["all", "thrift"].as_slice() } else { &["all"] };
    let artifacts: Vec<_> =
        names.iter().map(|name| format!("org.apache.cassandra:cassandra-{name}:{version}")).collect();
    tools::maven(&artifacts, &home.join("lib"))?;
    let jar = |name| home.join(format!("lib/{name}-{version}.jar"));
    fs::rename(jar("cassandra-all"), jar("apache-cassandra"))?;
    for (name, script) in CASSANDRA_BIN {
        files::write(&home.join(name), script)?;
        files::set_mode(&home.join(name), 0o755)?;
    }
    for (name, folder) in
        [("conf", "etc/cassandra"), ("data", "var/lib/cassandra"), ("logs", "var/log/cassandra")]
    {
        if name == "conf" {
            cassandra_configuration(java, &root.join(folder))?;
        }
        files::make_folder(&root.join(folder))?;
        files::link(&home.join(name), format!("/{folder}"))?;
        cmd!("chown", "-R", "999:999", root.join(folder)).run()?;
        files::set_mode(&root.join(folder), 0o1777)?;
    }
    writeln!(files::append(&root.join("etc/passwd"))?, "cassandra:x:999:999::/opt/cassandra:/bin/sh")?;
    Ok(json!({"Cmd": ["cassandra", "-f"], "Env": [
        format!("PATH=/opt/cassandra/bin:/opt/java/bin:{PATH}"),
        "JAVA_HOME=/opt/java",
        "CASSANDRA_HOME=/opt/cassandra",
        "CASSANDRA_CONF=/etc/cassandra",
        format!("CASSANDRA_VERSION={version}"),
    ]}))
}

fn java_runtime(major: u8, into: &Path) -> Result<()> {
    let parts = if major == 8 { ["jre/bin", "jre/lib"].as_slice() } else { &["bin", "conf", "lib"] };
    files::make_folder(into)?;
    cmd!("cp", "--recursive", "--dereference")
        .args(parts)
        .arg(into)
        .current_dir(tools::java(major)?)
        .run()?;
    cmd!("rm", "--force", into.join("lib/src.zip")).run()
}

fn cassandra_configuration(java: u8, folder: &Path) -> Result<()> {
    // As in the distributions: CMS until 5.0, so asking for G1 means taking a flag out.
    let collector = if java == 17 { "-XX:+UseG1GC\n" } else { "-XX:+UseConcMarkSweepGC\n" };
    for (name, text) in CASSANDRA_CONF {
        match (name.trim_start_matches("conf/"), java) {
            ("jvm-modules.options", 8) => {}
            ("jvm-server.options", 8) => {
                files::write(&folder.join("jvm.options"), [text, collector].concat())?;
            }
            ("jvm-modules.options", _) => {
                files::write(&folder.join(format!("jvm{java}-server.options")), [text, collector].concat())?;
            }
            (name, _) => files::write(&folder.join(name), text)?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_needs_a_plain_tag() {
        assert_eq!(name_and_tag("mirror:5000/coreos/etcd:v3.5.21").unwrap(), ("etcd", "v3.5.21"));
        for reference in ["mirror:5000/etcd", "a/etcd:", "a/cassandra:4.1<x>"] {
            assert!(name_and_tag(reference).is_err(), "{reference}");
        }
    }
}
