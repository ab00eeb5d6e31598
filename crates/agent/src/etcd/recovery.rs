//! A member's part when a cluster that has lost its quorum goes on from one survivor.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, bail};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::install::Install;

/// Holds the last attempt that this member has obeyed.
const OBEYED_FILE: &str = "ballast-recovery";

/// What `ETCD_INITIAL_CLUSTER_STATE` says meanwhile. etcd refuses it, so not even an older agent starts a member.
pub fn state(survivor: &str, attempt: &str) -> String {
    format!("recover:{survivor}:{attempt}")
}

/// Whether this start is to drop all other members. Each attempt does so once, however old a kubelet's view is.
pub(super) fn forces(state: &str, member: &str, data_dir: &Path) -> Result<bool> {
    let Some((survivor, attempt)) = state.strip_prefix("recover:").and_then(|rest| rest.split_once(':'))
    else {
        return Ok(false);
    };
    if survivor != member {
        bail!("the cluster is being recovered from {survivor}, so no other member may run on its old data");
    }
    let file = data_dir.join(OBEYED_FILE);
    if fs::read_to_string(&file).is_ok_and(|obeyed| obeyed == attempt) {
        return Ok(false);
    }
    fs::write(&file, attempt)?;
    File::open(&file)?.sync_all()?;
    File::open(data_dir)?.sync_all()?;
    Ok(true)
}

/// Runs among the processes of etcd's container. The pod stays, and with it the data in an emptyDir.
#[derive(Debug, clap::Args)]
pub struct Restart {
    /// Where the pod has its agent, which this one replaces.
    directory: PathBuf,
}

impl Restart {
    pub fn run(self) -> Result<ExitCode> {
        Install { directory: self.directory, jars: false }.run()?;
        let etcd = fs::read_dir("/proc")?.flatten().find_map(|process| {
            let arguments = fs::read_to_string(process.path().join("cmdline")).ok()?;
            let is_etcd = arguments.contains("\0--initial-advertise-peer-urls=")
                && !arguments.contains("\0--force-new-cluster");
            process.file_name().to_str()?.parse().ok().filter(|_| is_etcd)
        });
        kill(Pid::from_raw(etcd.context("etcd does not run")?), Signal::SIGTERM)?;
        Ok(ExitCode::SUCCESS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_survivor_starts_and_it_forces_once_for_each_attempt() {
        let volume = tempfile::tempdir().unwrap();
        let start = |state: &str, member| forces(state, member, volume.path()).ok();
        let [first, second] = ["1", "2"].map(|attempt| state("db-0", attempt));
        assert_eq!([start("existing", "db-0"), start(&first, "db-1")], [Some(false), None]);
        assert_eq!([&first, &first, &second].map(|state| start(state, "db-0").unwrap()), [true, false, true]);
    }
}
