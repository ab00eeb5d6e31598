//! Runs before a MinIO server, which would take any empty directory for a new drive and format it.

use std::fs::{create_dir_all, remove_file, write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use crate::{install::Install, names};

/// Before the list of such drives, each with its fault in brackets.
pub const UNUSABLE: &str = "these drives cannot be written: ";
const FORMAT_FILE: &str = ".minio.sys/format.json";
/// How far below a drive's root, and in how many directories of each, to look for another store.
const DEPTH: usize = 3;
const BREADTH: usize = 32;
/// Formatting needs every server, so nothing is lost by waiting for the last.
const WAIT_TO_FORMAT: Duration = Duration::from_mins(2);
/// A restart needs only a quorum, and must not hang on a dead peer.
const WAIT_TO_RESTART: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub struct Prepare {
    /// Where a drive is mounted.
    #[arg(long = "drive", required = true)]
    drives: Vec<PathBuf>,
    /// The directory on each drive that holds the data.
    #[arg(long, default_value = "")]
    sub_path: String,
    /// The directory to copy this binary into.
    #[arg(long)]
    install: Option<PathBuf>,
    /// The full names of all the servers.
    peers: Vec<String>,
}

impl Prepare {
    pub fn run(self) -> Result<ExitCode> {
        let is_formatted = self.is_formatted()?;
        if !is_formatted {
            self.check_writable()?;
        }
        if let Some(directory) = self.install {
            Install { directory, jars: false }.run()?;
        }
        let limit = if is_formatted { WAIT_TO_RESTART } else { WAIT_TO_FORMAT };
        if !self.peers.is_empty() {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(names::wait_for(&self.peers, limit));
        }
        Ok(ExitCode::SUCCESS)
    }

    /// A new pool is formatted only once every drive takes a write, and until then no server tells which does not.
    fn check_writable(&self) -> Result<()> {
        let probe = |drive: &PathBuf| {
            let directory = drive.join(self.sub_path.trim_start_matches('/'));
            let file = directory.join(".ballast-probe");
            let written =
                create_dir_all(&directory).and_then(|()| write(&file, "?")).and_then(|()| remove_file(&file));
            written.err().map(|error| format!("{} ({})", drive.display(), error.kind()))
        };
        let broken: Vec<_> = self.drives.iter().filter_map(probe).collect();
        ensure!(broken.is_empty(), "{UNUSABLE}{}", broken.join(", "));
        Ok(())
    }

    /// Fails if the drives hold a store only in another directory than the one that the server will use.
    fn is_formatted(&self) -> Result<bool> {
        let sub_path = self.sub_path.trim_start_matches('/');
        if self.drives.iter().any(|drive| drive.join(sub_path).join(FORMAT_FILE).exists()) {
            return Ok(true);
        }
        for drive in &self.drives {
            if let Some(store) = find_store(drive, DEPTH) {
                let found = store.strip_prefix(drive)?.display();
                bail!(
                    "{} holds MinIO data under /{found}, which subPath /{sub_path} would hide. Set spec.subPath to /{found}.",
                    drive.display()
                );
            }
        }
        Ok(false)
    }
}

/// Directories that cannot be read, such as `lost+found`, are passed over.
fn find_store(directory: &Path, depth: usize) -> Option<PathBuf> {
    if directory.join(FORMAT_FILE).exists() {
        return Some(directory.into());
    }
    let deeper = depth.checked_sub(1)?;
    let entries = directory.read_dir().ok()?.flatten();
    let children = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    children.take(BREADTH).find_map(|child| find_store(&child.path(), deeper))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(formatted_at: Option<&str>, sub_path: &str) -> Result<bool> {
        let (replaced, drive) = (tempfile::tempdir()?, tempfile::tempdir()?);
        std::fs::create_dir(drive.path().join("lost+found"))?;
        if let Some(directory) = formatted_at {
            std::fs::create_dir_all(drive.path().join(directory).join(".minio.sys"))?;
            std::fs::write(drive.path().join(directory).join(FORMAT_FILE), "{}")?;
        }
        let drives = vec![replaced.path().into(), drive.path().into()];
        Prepare { drives, sub_path: sub_path.into(), install: None, peers: Vec::new() }.is_formatted()
    }

    #[test]
    fn new_drives_and_drives_with_data_in_the_right_place_pass() {
        assert!(!check(None, "/data").unwrap());
        assert!(check(Some("data"), "/data").unwrap());
        assert!(check(Some(""), "").unwrap());
    }

    #[test]
    fn data_in_another_directory_stops_the_server_and_is_named() {
        for (formatted_at, sub_path) in [("data", ""), ("", "/data"), ("a/b", "/a")] {
            let error = check(Some(formatted_at), sub_path).unwrap_err().to_string();
            assert!(error.ends_with(&format!("Set spec.subPath to /{formatted_at}.")), "{error}");
        }
    }
}
