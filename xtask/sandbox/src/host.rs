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
    install(&PROGRAMS)
}

/// Installs the missing programs, or names them where it cannot.
pub fn install(wanted: &[(&str, &str)]) -> Result<()> {
    /// apt-get refuses to run beside itself.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let (programs, packages): (Vec<_>, Vec<_>) =
        wanted.iter().copied().filter(|(program, _)| find(program).is_err()).unzip();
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
