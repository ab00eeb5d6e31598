//! The linters, for every language in the checkout.

use std::{path::PathBuf, process::Command};

use anyhow::Result;
use ballast_sandbox::{cache, cmd, files, host, process::Run, tools};

use crate::image::{self, SHIM, SHIM_SOURCES};

const CHECKSTYLE: &str = "com.puppycrawl.tools:checkstyle:14.4.0";
/// Hadolint would need a Haskell toolchain, and `BuildKit`'s checks a Docker engine.
const DOCKERFILE_LINTER: &str = "dockerfile-roast@1.7.0";
const SHELL_SCRIPTS: [&str; 5] = [
    ".ci/run",
    "xtask/sandbox/cassandra/bin/cassandra",
    "xtask/sandbox/cassandra/bin/nodetool",
    "xtask/sandbox/cassandra/bin/setup.sh",
    "xtask/sandbox/cassandra/conf/cassandra-env.sh",
];

pub fn run() -> Result<()> {
    rust()?;
    java()?;
    in_checkout(cmd!(tools::program("shellcheck")?).args(SHELL_SCRIPTS))?;
    in_checkout(cmd!(tools::program("helm")?, "lint", "--strict", "--quiet", "charts/ballast"))?;
    in_checkout(cmd!(
        dockerfile_linter()?,
        "--no-roast",
        "--min-severity=warning",
        "--fail-on=warning",
        "Dockerfile"
    ))
}

fn rust() -> Result<()> {
    let fetcher = "--manifest-path=xtask/conda/Cargo.toml";
    let clippy = ["clippy", "--locked", "--workspace", "--all-targets"];
    tools::cargo().args(["fmt", "--all", "--check"]).show()?;
    tools::cargo().args(["fmt", fetcher, "--check"]).show()?;
    tools::cargo().args(clippy).args(["--", "--deny=warnings"]).show()?;
    // Clippy within a build shares the fetcher's dependencies, which `cargo clippy` would take minutes to check anew.
    tools::cargo()
        .env("RUSTC_WORKSPACE_WRAPPER", "clippy-driver")
        .args(["rustc", "--locked", fetcher, "--target-dir=target/conda", "--", "--deny=warnings"])
        .show()
}

fn java() -> Result<()> {
    image::compile_shim(tempfile::tempdir()?.path())?;
    let jars =
        cache::entry("tools/checkstyle", CHECKSTYLE, |folder| tools::maven(&[CHECKSTYLE.into()], folder))?;
    cmd!(
        host::JAVAC.find()?.with_file_name("java"),
        "-classpath",
        jars.join("*"),
        "com.puppycrawl.tools.checkstyle.Main"
    )
    .args(["-c", "checkstyle.xml"])
    .args(SHIM_SOURCES)
    .current_dir(files::checkout().join(SHIM))
    .run()
}

fn dockerfile_linter() -> Result<PathBuf> {
    let folder = cache::entry("tools/droast", DOCKERFILE_LINTER, |folder| {
        eprintln!("Building {DOCKERFILE_LINTER} (once)");
        tools::cargo().args(["install", "--locked", "--debug", DOCKERFILE_LINTER, "--root"]).arg(folder).run()
    })?;
    Ok(folder.join("bin/droast"))
}

fn in_checkout(command: &mut Command) -> Result<()> {
    command.current_dir(files::checkout()).show()
}
