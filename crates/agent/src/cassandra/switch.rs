//! Exchanges a stopped node's data for a staged backup, by renames that can be resumed or undone after any crash.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use ballast_backup::medusa::folders;
use serde::{Deserialize, Serialize};

use super::{
    directories::{Directories, work},
    protocol::{RestoreState, Switch},
};

/// In the staging directory: the keyspaces that come in, and a [`Staged`] once they are verified and on the disk.
pub const NEW: &str = "new";
pub const STAGED_FILE: &str = "staged.json";
/// In each directory's room: what the restore replaces.
pub const OLD: &str = "old";
const DISCARDED: &str = "discarded";
pub const AUTH_KEYSPACE: &str = "system_auth";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Staged {
    pub key: String,
    /// For another cluster's backup: the node starts as a new one with these, and keeps its own roles.
    pub tokens: Option<Vec<String>>,
}

/// Part of the volume's record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restore {
    staged: Staged,
    step: Step,
    failure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Step {
    Held,
    SettingAside,
    BringingIn,
    OnTrial,
    Kept,
    Discarding,
    PuttingBack,
}

/// Puts a restore's state on the volume, or takes it off.
type Save<'a> = &'a mut dyn FnMut(Option<&Restore>) -> Result<()>;

impl Restore {
    pub fn staged(directories: &Directories, key: &str) -> Result<Self> {
        let staged = super::recall::<Staged>(&directories.staging().join(STAGED_FILE));
        let staged =
            staged.filter(|staged| staged.key == key).context("this restore's files are not staged here")?;
        Ok(Self { staged, step: Step::Held, failure: None })
    }

    pub fn is_kept(&self) -> bool {
        self.step == Step::Kept
    }

    pub fn new_tokens(&self) -> Option<&[String]> {
        self.staged.tokens.as_deref()
    }

    pub fn failed(self, reason: String) -> Self {
        Self { failure: Some(reason), ..self }
    }

    pub fn state(&self, held: bool) -> RestoreState {
        let (key, failure) = (self.staged.key.clone(), self.failure.clone());
        RestoreState { key, switched: self.step != Step::Held, kept: self.is_kept(), held, failure }
    }

    /// Says whether Cassandra is now held, if the step decides that.
    pub fn take(
        &mut self,
        key: &str,
        step: Switch,
        stopped: bool,
        on: &Directories,
        save: Save,
    ) -> Result<Option<bool>> {
        ensure!(self.staged.key == key, "restore {} is under way here", self.staged.key);
        match (step, self.step) {
            (Switch::Keep, Step::Kept) => Ok(None),
            (_, Step::Kept) => bail!("the restored data has been kept"),
            (Switch::Hold, _) => Ok(Some(true)),
            (Switch::Try | Switch::Keep, Step::Discarding | Step::PuttingBack) => {
                bail!("it is being reverted")
            }
            (Switch::Keep, Step::OnTrial) => {
                self.advance(Step::Kept, save)?;
                Ok((stopped).then_some(false))
            }
            (Switch::Keep, _) => bail!("the restored data has not been tried"),
            (Switch::Try, Step::OnTrial) if !stopped => Ok(None),
            _ if !stopped => bail!("Cassandra has yet to stop"),
            (Switch::Try, _) => self.bring_in(on, save).map(|()| Some(false)),
            (Switch::Revert, _) => self.put_back(on, save).map(|()| Some(false)),
        }
    }

    fn bring_in(&mut self, on: &Directories, save: Save) -> Result<()> {
        if matches!(self.step, Step::Held | Step::SettingAside) {
            self.advance(Step::SettingAside, save)?;
            self.clear_into(OLD, on)?;
            self.advance(Step::BringingIn, save)?;
        }
        if self.step == Step::BringingIn {
            move_all(&on.staging().join(NEW), &on.data[0], |_| true)?;
        }
        self.advance(Step::OnTrial, save)
    }

    fn put_back(&mut self, on: &Directories, save: Save) -> Result<()> {
        if matches!(self.step, Step::BringingIn | Step::OnTrial | Step::Discarding) {
            self.advance(Step::Discarding, save)?;
            self.clear_into(DISCARDED, on)?;
        }
        self.advance(Step::PuttingBack, save)?;
        on.all().try_for_each(|directory| move_all(&work(directory).join(OLD), directory, |_| true))?;
        save(None)
    }

    fn advance(&mut self, step: Step, save: Save) -> Result<()> {
        self.step = step;
        save(Some(self))
    }

    /// One directory may lie inside another, or beside the agent's own files.
    fn clear_into(&self, room: &str, on: &Directories) -> Result<()> {
        let stays = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with('.')
                || name.starts_with("ballast-")
                || name == "lost+found"
                || (name == AUTH_KEYSPACE && self.staged.tokens.is_some())
                || on.all().any(|directory| directory.starts_with(path))
        };
        let mut kinds =
            on.of_tables().map(|tables| (tables, true)).chain(on.logs.iter().map(|logs| (logs, false)));
        kinds.try_for_each(|(directory, has_folders)| {
            move_all(directory, &work(directory).join(room), |path| {
                path.is_dir() == has_folders && !stays(path)
            })
        })
    }
}

/// What a kept restore did not replace goes back: users' snapshots, and tables that the backup did not have.
pub fn salvage(on: &Directories) -> Result<()> {
    for directory in on.of_tables() {
        let old = work(directory).join(OLD);
        for keyspace in folders(&old)?.into_iter().filter(|name| name != "system" && name != "system_schema")
        {
            for table in folders(&old.join(&keyspace))? {
                let table = PathBuf::from(&keyspace).join(table);
                if on.of_tables().any(|live| live.join(&table).exists()) {
                    let [from, to] = [&old, directory].map(|root| root.join(&table).join("snapshots"));
                    move_all(&from, &to, |path| path.file_name().is_some_and(|tag| !to.join(tag).exists()))?;
                } else {
                    move_all(&old.join(&keyspace), &directory.join(&keyspace), |path| {
                        path.ends_with(&table)
                    })?;
                }
            }
        }
    }
    Ok(())
}

fn move_all(from: &Path, to: &Path, wanted: impl Fn(&Path) -> bool) -> Result<()> {
    let rename = || {
        if !from.try_exists()? {
            return Ok(());
        }
        let entries = fs::read_dir(from)?.collect::<Result<Vec<_>, _>>()?;
        for entry in entries.iter().filter(|entry| wanted(&entry.path())) {
            fs::create_dir_all(to)?;
            fs::rename(entry.path(), to.join(entry.file_name()))?;
        }
        [from, to]
            .iter()
            .filter(|folder| folder.exists())
            .try_for_each(|folder| File::open(folder)?.sync_all())
    };
    rename().with_context(|| format!("cannot move files from {} to {}", from.display(), to.display()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cassandra::{volume::Volume, write_durably, yaml::Yaml};

    const BEFORE: [&str; 5] = [
        "commitlog/segment",
        "data/later/table-2/rows",
        "data/shop/orders-1/old",
        "data/shop/orders-1/snapshots/mine/old",
        "data/system_auth/roles-1/own",
    ];

    fn staged() -> (tempfile::TempDir, Directories) {
        let root = tempfile::tempdir().unwrap();
        let on = Directories::of(root.path(), &Yaml::new());
        for path in BEFORE
            .map(|file| root.path().join(file))
            .into_iter()
            .chain([on.staging().join("new/shop/orders-1/new")])
        {
            write_durably(&path, &()).unwrap();
        }
        write_durably(&on.staging().join(STAGED_FILE), &Staged { key: "k".into(), tokens: Some(vec![]) })
            .unwrap();
        (root, on)
    }

    fn live(root: &Path) -> Vec<String> {
        let files = walkdir::WalkDir::new(root).sort_by_file_name().into_iter().flatten();
        let files = files.filter(|entry| entry.file_type().is_file());
        let names = files.map(|file| file.path().strip_prefix(root).unwrap().display().to_string());
        names.filter(|name| !name.contains("ballast")).collect()
    }

    /// Takes `steps`, and crashes instead of the save with this number.
    fn crash(on: &Directories, restore: &mut Option<Restore>, steps: &[Switch], mut saves: usize) {
        for step in steps {
            let Some(mut current) = restore.clone() else { return };
            let mut save = |new: Option<&Restore>| {
                saves = saves.checked_sub(1).context("crashed")?;
                *restore = new.cloned();
                Ok(())
            };
            if current.take("k", *step, true, on, &mut save).is_err() {
                return;
            }
        }
    }

    #[test]
    fn a_crash_at_any_point_can_be_reverted_or_resumed() {
        for saves in 0..7 {
            let (root, on) = staged();
            let mut restore = Restore::staged(&on, "k").ok();
            crash(&on, &mut restore, &[Switch::Try, Switch::Revert], saves);
            crash(&on, &mut restore, &[Switch::Revert], usize::MAX);
            assert_eq!((live(root.path()), restore), (BEFORE.map(String::from).into(), None), "{saves}");

            let (root, on) = staged();
            let mut restore = Restore::staged(&on, "k").ok();
            crash(&on, &mut restore, &[Switch::Try], saves);
            crash(&on, &mut restore, &[Switch::Try, Switch::Keep], usize::MAX);
            assert_eq!(live(root.path()), ["data/shop/orders-1/new", BEFORE[4]], "{saves}");
            salvage(&on).unwrap();
            assert_eq!(live(root.path()), [BEFORE[1], "data/shop/orders-1/new", BEFORE[3], BEFORE[4]]);
        }
    }

    #[test]
    fn no_step_is_taken_out_of_turn() {
        let (root, _) = staged();
        let mut volume = Volume::open(root.path(), &Yaml::new()).unwrap();
        assert!(volume.switch("other", Switch::Hold, false).is_err(), "nothing is staged for it");
        assert!(volume.switch("k", Switch::Try, true).is_err());
        volume.switch("k", Switch::Hold, false).unwrap();
        assert!(volume.switch("k", Switch::Try, false).is_err(), "Cassandra still runs");
        assert!(volume.switch("k", Switch::Keep, true).is_err());
        volume.switch("k", Switch::Try, true).unwrap();
        assert!(volume.end_restore().is_err() && volume.switch("k", Switch::Revert, false).is_err());
        volume.switch("k", Switch::Keep, false).unwrap();
        assert!(volume.switch("k", Switch::Revert, true).is_err());
        volume.end_restore().unwrap();
    }
}
