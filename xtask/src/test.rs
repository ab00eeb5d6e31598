//! `cargo xtask test` and `cargo xtask soak`

use std::{panic::resume_unwind, thread};

use anyhow::{Context, Result};
use ballast_sandbox::{Sandbox, Shape, cmd, files, images, process::Run, tools};
use clap::{Args, ValueEnum};

use crate::{
    image::{self, Profile},
    lint, sandbox, stage,
};

/// Always the whole workspace, so that every layer shares one build.
const CARGO_TEST: [&str; 4] = ["test", "--locked", "--workspace", "--no-fail-fast"];
/// These tests mostly wait, so more can run than there are cores.
const AT_ONCE: &str = "4";

#[derive(Args)]
pub struct Options {
    /// The layers to run. The default is all of them.
    layers: Vec<Layer>,
    /// For the test runner, such as part of a test's name.
    #[arg(last = true)]
    arguments: Vec<String>,
}

#[derive(Args)]
pub struct Soak {
    /// Parts of the names of the scenarios to run. The default is all of them.
    names: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Layer {
    /// Formatting, Clippy and the other languages' linters.
    Lint,
    /// What needs no cluster.
    Pure,
    /// Against a real API server with no nodes.
    Control,
    /// Against real nodes and databases, with the operator in a pod.
    E2e,
}

pub fn run(options: &Options) -> Result<()> {
    let wanted = |layer| options.layers.is_empty() || options.layers.contains(&layer);
    let arguments = &options.arguments;
    if wanted(Layer::Control) || wanted(Layer::E2e) {
        ballast_sandbox::host::require_root()?;
    }
    let fetching = wanted(Layer::E2e).then(|| thread::spawn(fetch_in_idle_time));
    if wanted(Layer::Lint) {
        stage("Linting", lint::run)?;
    }
    if wanted(Layer::Pure) {
        stage("Pure tests", || {
            tools::cargo().args(CARGO_TEST).args(["--no-default-features", "--"]).args(arguments).show()
        })?;
    }
    if wanted(Layer::Control) {
        let shape = Shape { nodes: 0, ..Shape::default() };
        stage("Control tests", || in_sandbox("control", shape, arguments, |_| Ok(())))?;
    }
    if let Some(fetching) = fetching {
        stage("Fetching Kubernetes and the databases", || {
            fetching.join().unwrap_or_else(|panic| resume_unwind(panic))
        })?;
        let build = stage("Building the image", || image::build(Profile::Dev))?;
        let install = |sandbox: &Sandbox| build.install(sandbox, &[]);
        stage("End-to-end tests", || in_sandbox("e2e", Shape::default(), arguments, install))?;
    }
    Ok(())
}

/// The end-to-end tests that are marked `ignore`, since together they take too long for every change.
pub fn soak(Soak { mut names }: Soak) -> Result<()> {
    sandbox::fetch(&images::SOAKED)?;
    tools::cqlsh()?;
    names.push("--ignored".into());
    run(&Options { layers: vec![Layer::E2e], arguments: names })
}

/// The earlier layers leave the cores idle much of the time, and a first run has minutes of building to do.
fn fetch_in_idle_time() -> Result<()> {
    // On Linux each thread has a priority of its own, which its children inherit.
    let thread = std::fs::read_link("/proc/thread-self")?;
    cmd!("renice", "--priority", "19", "--pid", thread.file_name().unwrap_or_default()).run()?;
    sandbox::fetch_for_tests()
}

fn in_sandbox(
    target: &str,
    shape: Shape,
    arguments: &[String],
    prepare: impl FnOnce(&Sandbox) -> Result<()>,
) -> Result<()> {
    // Nothing can be downloaded inside.
    tools::cargo().args(CARGO_TEST).args(["--test", target, "--no-run"]).show()?;
    let sandbox = Sandbox::named(target)?;
    let _guard = sandbox.up(shape)?;
    let mut cargo = sandbox.command(tools::cargo().get_program())?;
    cargo.args(CARGO_TEST).args(["--offline", "--test", target, "--manifest-path"]);
    cargo
        .arg(files::checkout().join("Cargo.toml"))
        .arg("--")
        .args(arguments)
        .env("RUST_TEST_THREADS", AT_ONCE);
    prepare(&sandbox).and_then(|()| cargo.show()).with_context(|| sandbox.explain_failure("the tests failed"))
}
