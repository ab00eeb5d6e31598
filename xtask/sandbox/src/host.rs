//! What the machine itself must provide.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Context, Result, ensure};

use crate::{cmd, process::Run};

/// Programs that go with the kernel or the C library, and so are not pinned; with Debian's package for each.
const PROGRAMS: [(&str, &str); 8] = [
    ("busybox", "busybox-static"),
    ("ip", "iproute2"),
    ("iptables", "iptables"),
    ("losetup", "mount"),
    ("mkfs.xfs", "xfsprogs"),
    ("nsenter", "util-linux"),
    ("sftp", "openssh-client"),
    ("unshare", "util-linux"),
];

pub const GO: Toolchain = Toolchain { name: "Go", program: "go", flag: "version", oldest: &[1, 27] };
pub const JAVAC: Toolchain = Toolchain { name: "JDK", program: "javac", flag: "-version", oldest: &[25] };
pub const MAVEN: Toolchain = Toolchain { name: "Maven", program: "mvn", flag: "--version", oldest: &[3, 10] };
pub const NODE: Toolchain = Toolchain { name: "Node.js", program: "node", flag: "--version", oldest: &[26] };

pub struct Toolchain {
    name: &'static str,
    program: &'static str,
    /// Makes it print its version.
    flag: &'static str,
    oldest: &'static [u32],
}

impl Toolchain {
    pub fn find(&self) -> Result<PathBuf> {
        let oldest: Vec<_> = self.oldest.iter().map(u32::to_string).collect();
        let need = format!("this needs {} {} or later", self.name, oldest.join("."));
        let program = find(self.program).context(need.clone())?;
        let said = cmd!(program, self.flag).read().context(need.clone())?;
        ensure!(
            self.accepts(&said),
            "{need}, but {} is {}",
            program.display(),
            said.lines().next().unwrap_or_default()
        );
        Ok(program)
    }

    fn accepts(&self, version: &str) -> bool {
        let numbers = version.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<u32>);
        numbers.ge(self.oldest.iter().copied())
    }
}

pub fn require_platform() -> Result<()> {
    ensure!(
        cfg!(all(target_os = "linux", target_arch = "x86_64")),
        "this needs Linux on x86-64, not {} on {}; use a virtual machine. `cargo test` runs anywhere",
        env::consts::OS,
        env::consts::ARCH,
    );
    Ok(())
}

pub fn require_root() -> Result<()> {
    require_platform()?;
    ensure!(
        nix::unistd::geteuid().is_root(),
        "the sandbox runs real kubelets, which need root. Run:\n  \
         sudo env PATH=\"$PATH:/usr/sbin\" HOME=\"$HOME\" CARGO_TARGET_DIR=target/root cargo xtask {}",
        env::args().skip(1).collect::<Vec<_>>().join(" "),
    );
    Ok(())
}

pub fn prepare() -> Result<()> {
    require_root()?;
    install_programs()
}

/// Installs the missing programs, or names them where it cannot.
fn install_programs() -> Result<()> {
    /// apt-get refuses to run beside itself.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let (programs, packages): (Vec<_>, Vec<_>) =
        PROGRAMS.into_iter().filter(|(program, _)| find(program).is_err()).unzip();
    if !programs.is_empty() {
        find("apt-get")
            .with_context(|| format!("the sandbox needs these programs: {}", programs.join(", ")))?;
        eprintln!("Installing {} with apt-get", packages.join(", "));
        cmd!("apt-get", "update").run()?;
        cmd!("apt-get", "install", "--yes", "--no-install-recommends")
            .args(packages)
            .env("DEBIAN_FRONTEND", "noninteractive")
            .run()?;
    }
    Ok(())
}

pub fn find(program: &str) -> Result<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
        .with_context(|| format!("{program} is not on PATH"))
}

/// `PATH`, with `folder` first.
pub fn path_with(folder: &Path) -> std::ffi::OsString {
    let mut path = folder.as_os_str().to_owned();
    path.push(":");
    path.push(env::var_os("PATH").unwrap_or_default());
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_toolchain_is_judged_by_the_numbers_of_its_version() {
        assert!(
            GO.accepts("go version go1.27.5 linux/amd64") && !GO.accepts("go version go1.9.7 linux/amd64")
        );
        assert!(MAVEN.accepts("Apache Maven 3.10.3 (4234ab)") && !MAVEN.accepts("Apache Maven 3.9.16"));
        assert!(JAVAC.accepts("javac 25") && !JAVAC.accepts("javac 17.0.18") && !NODE.accepts(""));
    }
}
