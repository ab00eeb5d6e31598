//! The pinned tools: conda-forge packages, Go programs and Maven artifacts.

use std::{
    env,
    fmt::Write,
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{cache, cmd, files, host, process::Run};

/// Lines of `tool package sha256`.
const PINS: &str = include_str!("../config/conda-packages.txt");
const CONTAINERD: &str = "2.1.9";

/// The folder that holds the packages pinned for `tool`.
pub fn conda(tool: &str) -> Result<PathBuf> {
    host::require_platform()?;
    let lines = PINS.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let packages: Vec<_> = lines.filter(|words| words.first() == Some(&tool)).collect();
    ensure!(
        !packages.is_empty(),
        "no package is pinned for {tool} in xtask/sandbox/config/conda-packages.txt"
    );
    cache::entry(&format!("tools/{tool}"), &packages, |folder| {
        let fetch = conda_fetch()?;
        eprintln!("Fetching {tool}");
        for package in &packages {
            let unpacked = tempfile::tempdir_in(folder)?;
            cmd!(fetch).args(&package[1..]).arg(unpacked.path()).run()?;
            relocate(unpacked.path(), &cache::final_name(folder))?;
            cmd!("cp", "--archive", "--link", "--force", unpacked.path().join("."), folder).run()?;
        }
        files::set_mode(folder, 0o755)
    })
}

/// A package's programs name the folder of their libraries by a placeholder, which has room for the real one.
fn relocate(package: &Path, prefix: &Path) -> Result<()> {
    let listing: Value = serde_json::from_str(&files::read(&package.join("info/paths.json"))?)?;
    for entry in
        listing["paths"].as_array().into_iter().flatten().filter(|entry| entry["file_mode"] == "binary")
    {
        let (Some(path), Some(placeholder)) = (entry["_path"].as_str(), entry["prefix_placeholder"].as_str())
        else {
            continue;
        };
        // Padding with slashes keeps both the path's meaning and every offset in the file.
        let padded = format!("{:/<1$}", prefix.display().to_string(), placeholder.len());
        ensure!(
            padded.len() == placeholder.len(),
            "the path {} is too long; set BALLAST_CACHE",
            prefix.display()
        );
        let (path, mut from) = (package.join(path), 0);
        let mut bytes = std::fs::read(&path)?;
        while let Some(skipped) =
            bytes[from..].windows(padded.len()).position(|part| part == placeholder.as_bytes())
        {
            from += skipped + padded.len();
            bytes[from - padded.len()..from].copy_from_slice(padded.as_bytes());
        }
        files::write(&path, bytes)?;
    }
    Ok(())
}

/// A program of the tool with the same name.
pub fn program(tool: &str) -> Result<PathBuf> {
    Ok(conda(tool)?.join("bin").join(tool))
}

pub fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(files::checkout());
    command
}

fn conda_fetch() -> Result<PathBuf> {
    let recipe = (include_str!("../../conda/Cargo.lock"), include_str!("../../conda/src/main.rs"));
    let folder = cache::entry("tools/conda-fetch", recipe, |folder| {
        eprintln!("Building the package fetcher (once)");
        // The linter builds here too.
        let build = files::checkout().join("target/conda");
        let arguments = ["build", "--locked", "--manifest-path", "xtask/conda/Cargo.toml", "--target-dir"];
        cargo().args(arguments).arg(&build).run()?;
        files::copy(&build.join("debug/conda-fetch"), &folder.join("conda-fetch"))
    })?;
    Ok(folder.join("conda-fetch"))
}

/// A folder with `etcd`, `etcdctl` and `etcdutl`. Packaged builds are too old for the API server.
pub fn etcd(version: &str) -> Result<PathBuf> {
    let programs = [("etcd", "server"), ("etcdctl", "etcdctl"), ("etcdutl", "etcdutl")];
    go("etcd", version, &programs.map(|(program, module)| (program, format!("go.etcd.io/etcd/{module}/v3"))))
}

/// Built here because a distribution's package would start a service, and conflicts with Docker's.
pub fn containerd() -> Result<PathBuf> {
    let programs = ["containerd", "containerd-shim-runc-v2", "ctr"];
    let package = |program| (program, format!("github.com/containerd/containerd/v2/cmd/{program}"));
    go("containerd", CONTAINERD, &programs.map(package))
}

fn go(name: &str, version: &str, programs: &[(&str, String)]) -> Result<PathBuf> {
    cache::entry(&format!("tools/{name}-{version}"), programs, |folder| {
        let (compiler, module) = (host::GO.find()?, tempfile::tempdir_in(folder)?);
        eprintln!("Building {name} {version} (once)");
        let go = || {
            let mut go = Command::new(&compiler);
            go.current_dir(&module).envs([("CGO_ENABLED", "0"), ("GOWORK", "off")]);
            go
        };
        go().args(["mod", "init", "tools"]).run()?;
        go().arg("get").args(programs.iter().map(|(_, package)| format!("{package}@v{version}"))).run()?;
        for (program, package) in programs {
            let flags = ["-buildvcs=false", "-ldflags=-s", "-tags=no_btrfs,no_devmapper,no_zfs,no_tracing"];
            go().arg("build").args(flags).arg("-o").arg(folder.join(program)).arg(package).run()?;
        }
        Ok(())
    })
}

/// The real Medusa's `bin` folder, with its Python.
pub fn medusa() -> Result<PathBuf> {
    const PACKAGE: &str = "cassandra-medusa==0.31.0";
    Ok(cache::entry("tools/medusa", PACKAGE, |folder| install_python_package(PACKAGE, folder))?.join("bin"))
}

/// A folder with `cqlsh`, which runs in a pod that has all of the tools at the same path.
pub fn cqlsh() -> Result<PathBuf> {
    const PACKAGE: &str = "cqlsh==6.2.2";
    let folder = cache::entry("tools/cqlsh", PACKAGE, |folder| {
        install_python_package(PACKAGE, folder)?;
        let (python, script) = (cache::final_name(folder).join("bin/python"), folder.join("scripts/cqlsh"));
        files::write(&script, format!("#!/bin/sh\nexec '{}' -m cqlshlib \"$@\"\n", python.display()))?;
        files::set_mode(&script, 0o755)
    })?;
    Ok(folder.join("scripts"))
}

fn install_python_package(package: &str, folder: &Path) -> Result<()> {
    let python = program("python")?;
    eprintln!("Fetching {package}");
    cmd!(python, "-m", "venv", folder).run()?;
    cmd!(folder.join("bin/python"), "-m", "pip", "install", "--no-compile", package).run()
}

/// The script of Azure's blob emulator, for Node.js.
pub fn azurite() -> Result<PathBuf> {
    const PACKAGE: &str = "azurite@3.38.0";
    let folder = cache::entry("tools/azurite", PACKAGE, |folder| {
        host::NODE.find()?;
        eprintln!("Fetching {PACKAGE}");
        cmd!("npm", "install", "--ignore-scripts", "--no-audit", "--prefix", folder, PACKAGE).run()
    })?;
    Ok(folder.join("node_modules/azurite/dist/src/blob/main.js"))
}

/// The server that is in the tested image.
pub fn minio() -> Result<PathBuf> {
    let tag = crate::images::MINIO.rsplit(':').next().unwrap_or_default();
    Ok(conda(&format!("minio-{tag}"))?.join("bin/minio"))
}

/// The home of a JDK that Cassandra runs on.
pub fn java(major: u8) -> Result<PathBuf> {
    let folder = conda(&format!("java-{major}"))?;
    Ok(if major == 8 { folder } else { folder.join("lib/jvm") })
}

/// Copies the jars of `artifacts` (`group:name:version`) and of their dependencies into `folder`.
pub fn maven(artifacts: &[String], folder: &Path) -> Result<()> {
    /// Maven's local repository is not safe for several writers.
    static TURN: Mutex<()> = Mutex::new(());
    let mut dependencies = String::new();
    for artifact in artifacts {
        let [group, name, version] =
            artifact.split(':').collect::<Vec<_>>().try_into().ok().context("not an artifact")?;
        write!(
            dependencies,
            "<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version></dependency>"
        )?;
    }
    let project = tempfile::tempdir()?;
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>sandbox</groupId><artifactId>jars</artifactId>\
         <version>1</version><dependencies>{dependencies}</dependencies></project>"
    );
    files::write(&project.path().join("pom.xml"), pom)?;
    let mut maven = Command::new(host::MAVEN.find()?);
    maven.current_dir(&project);
    maven.args(["--quiet", "--batch-mode", "--strict-checksums", "-DincludeScope=runtime"]);
    maven.arg("org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies");
    let _turn = TURN.lock();
    maven.arg(format!("-DoutputDirectory={}", folder.display())).run()
}
