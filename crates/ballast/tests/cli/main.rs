//! The binary, as users call it, with no cluster.

#![expect(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod chart;
mod check;
mod convert;
mod install;
mod reference;
mod render;

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;

struct Run {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Run {
    fn objects(&self) -> Vec<Value> {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        ballast::yaml::read(self.stdout.as_bytes()).unwrap()
    }
}

fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn ballast(args: &[&str], stdin: impl AsRef<[u8]>) -> Run {
    let mut child = Command::new(env!("CARGO_BIN_EXE_ballast"))
        .args(args)
        .current_dir(checkout())
        .env("KUBECONFIG", "/dev/null")
        .env_remove("KUBERNETES_SERVICE_HOST")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // A refusal may come before all the input is read.
    drop(child.stdin.take().unwrap().write_all(stdin.as_ref()));
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

/// Fails unless a generated file has this content. With `BALLAST_UPDATE` set, it writes the file first.
fn expect_fresh(name: &str, content: &str) {
    let path = checkout().join(name);
    if std::env::var_os("BALLAST_UPDATE").is_some() {
        std::fs::write(&path, content).unwrap();
    }
    let stored = std::fs::read_to_string(&path).unwrap();
    assert!(stored == content, "{name} is stale: run `BALLAST_UPDATE=1 cargo test -p ballast`");
}

#[test]
fn each_shell_gets_completions() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(ballast(&["completions", shell], "").stdout.contains("all-namespaces"), "{shell}");
    }
}

#[cfg(unix)]
#[test]
fn under_a_plugins_name_it_speaks_as_kubectl() {
    let folder = tempfile::tempdir().unwrap();
    let plugin = folder.path().join("kubectl-ballast");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_ballast"), &plugin).unwrap();
    let help = Command::new(plugin).args(["why", "--help"]).output().unwrap().stdout;
    assert!(String::from_utf8(help).unwrap().contains("Usage: kubectl ballast why"));
}
