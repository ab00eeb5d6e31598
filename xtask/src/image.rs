//! Ballast's own image. The Dockerfile makes the same one.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use ballast_sandbox::{
    Sandbox, cache, cmd, files, host,
    oci::{self, Layer},
    process::Run,
    tools,
};
use serde_json::{Value, json};

pub const NAME: &str = "localhost/ballast:dev";
/// The last release that runs on Java 8, which Cassandra 3.11 needs.
const JOLOKIA: &str = "1.7.2";
const JOLOKIA_DIGEST: &str = "sha256:65d5645b07f7bdc22c7a1dbf060b5345b564674cc263d14f75ade2dabe80f1f2";
pub const SHIM: &str = "crates/agent/shim";
pub const SHIM_SOURCES: [&str; 3] = ["Metrics.java", "Shim.java", "ShimMBean.java"];

#[derive(Clone, Copy, PartialEq)]
pub enum Profile {
    /// Quick to build.
    Dev,
    Release,
}

pub struct Build {
    pub binary: PathBuf,
    pub archive: PathBuf,
    /// The name in the archive.
    pub reference: String,
}

/// A release goes into `dist/`. Any other build is named by its content, so that installing it rolls the operator.
pub fn build(profile: Profile) -> Result<Build> {
    host::require_platform()?;
    let mut cargo = tools::cargo();
    cargo.args(["rustc", "--locked", "--package=ballast", "--bin=ballast"]);
    cargo.args((profile == Profile::Release).then_some("--release"));
    let linked = executable(&mut cargo, &["--", "-Ctarget-feature=+crt-static", "-Cstrip=symbols"])?;

    let (folder, reference, layer) = match profile {
        Profile::Release => (files::checkout().join("dist"), NAME.into(), Layer::Published),
        Profile::Dev => {
            let tag = &oci::digest(&linked)?["sha256:".len()..][..12];
            (linked.with_file_name("image"), format!("{NAME}-{tag}"), Layer::Verbatim)
        }
    };
    files::remove_folder(&folder)?;
    let build =
        Build { binary: folder.join("ballast"), archive: folder.join("ballast-image.tar"), reference };
    files::copy(&linked, &build.binary)?;

    let root = tempfile::tempdir_in(&folder)?;
    files::copy(&linked, &root.path().join("ballast"))?;
    for jar in [jolokia()?, shim()?] {
        files::copy(&jar, &root.path().join("usr/share/ballast").join(jar.file_name().unwrap_or_default()))?;
    }
    cmd!("chmod", "-R", "a+rX", root.path()).run()?;
    let config = json!({"User": "65532:65532", "Entrypoint": ["/ballast"]});
    oci::pack(&build.reference, root.path(), &config, layer, &build.archive)?;
    Ok(build)
}

impl Build {
    /// `options` are those of `ballast install`.
    pub fn install(&self, sandbox: &Sandbox, options: &[String]) -> Result<()> {
        sandbox.load_archive(&self.archive)?;
        sandbox.command(&self.binary)?.args(["install", "--image", &self.reference]).args(options).show()
    }
}

/// One of the harness's programs, which run inside a sandbox.
pub fn harness_program(name: &str) -> Result<PathBuf> {
    executable(tools::cargo().args(["build", "--locked", "--workspace", "--bin", name]), &[])
}

/// The backup engine on its own, optimised.
pub fn transfer_example() -> Result<PathBuf> {
    let packages = ["--package=ballast", "--package=ballast-backup"];
    executable(
        tools::cargo().args(["build", "--locked", "--release", "--example=transfer"]).args(packages),
        &[],
    )
}

/// Builds one program, and asks Cargo where it is.
fn executable(cargo: &mut Command, trailing: &[&str]) -> Result<PathBuf> {
    cargo.arg("--message-format=json-render-diagnostics").args(trailing).stderr(Stdio::inherit());
    let output = cargo.output().context("cannot start cargo")?;
    ensure!(output.status.success(), "the build failed");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let programs = messages.filter_map(|message| message["executable"].as_str().map(PathBuf::from));
    programs.last().context("cargo built no program")
}

fn jolokia() -> Result<PathBuf> {
    let folder = cache::entry("tools/jolokia", JOLOKIA_DIGEST, |folder| {
        let jars = tempfile::tempdir_in(folder)?;
        tools::maven(&[format!("org.jolokia:jolokia-jvm:{JOLOKIA}")], jars.path())?;
        let jar = jars.path().join(format!("jolokia-jvm-{JOLOKIA}.jar"));
        let digest = oci::digest(&jar)?;
        ensure!(digest == JOLOKIA_DIGEST, "Jolokia has the digest {digest}, not the pinned {JOLOKIA_DIGEST}");
        files::copy(&jar, &folder.join("jolokia.jar"))
    })?;
    Ok(folder.join("jolokia.jar"))
}

fn shim() -> Result<PathBuf> {
    let sources = files::checkout().join(SHIM);
    let read = |name: &&str| files::read(&sources.join(name));
    let recipe = SHIM_SOURCES.iter().chain(&["MANIFEST.MF"]).map(read).collect::<Result<Vec<_>>>()?;
    let folder = cache::entry("shim", recipe, |folder| {
        let classes = tempfile::tempdir_in(folder)?;
        compile_shim(classes.path())?;
        cmd!(
            host::JAVAC.find()?.with_file_name("jar"),
            "--create",
            "--date=2000-01-01T00:00:00Z",
            "--manifest=MANIFEST.MF"
        )
        .arg("--file")
        .arg(folder.join("shim.jar"))
        .arg("-C")
        .args([classes.path(), Path::new(".")])
        .current_dir(&sources)
        .run()
    })?;
    Ok(folder.join("shim.jar"))
}

/// For Java 8, which Cassandra 3.11 needs. `-options` is the warning that this target is old.
pub fn compile_shim(into: &Path) -> Result<()> {
    cmd!(host::JAVAC.find()?, "--release=8", "-Xlint:all,-options", "-Werror", "-d", into)
        .args(SHIM_SOURCES)
        .current_dir(files::checkout().join(SHIM))
        .run()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dockerfile_pins_the_same_jolokia() {
        let dockerfile = include_str!("../../Dockerfile");
        assert!(dockerfile.contains(&format!("jolokia-jvm:{JOLOKIA} ")));
        assert!(dockerfile.contains(JOLOKIA_DIGEST.trim_start_matches("sha256:")));
    }
}
