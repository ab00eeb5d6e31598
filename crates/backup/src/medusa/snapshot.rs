//! The files of one of Cassandra's snapshots.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use walkdir::{WalkDir, os::unix::MetadataExt};

use super::layout::{MANIFEST, SCHEMA};

#[derive(Default)]
pub struct Snapshot {
    /// By keyspace and the table's folder.
    pub(super) tables: BTreeMap<(String, String), Table>,
}

#[derive(Default)]
pub(super) struct Table {
    /// The snapshot's folder in each data directory.
    pub folders: Vec<PathBuf>,
    pub files: Vec<File>,
}

pub(super) struct File {
    folder: usize,
    /// In the snapshot's folder.
    pub name: String,
    pub stamp: Stamp,
}

/// The inode, size and time of change, which every hard link shares.
pub(super) type Stamp = (u64, u64, i64, i64);

impl Snapshot {
    pub fn find(data_directories: &[PathBuf], tag: &str) -> Result<Self> {
        let mut snapshot = Self::default();
        for directory in data_directories {
            for keyspace in folders(directory)? {
                for table in folders(&directory.join(&keyspace))? {
                    let folder = directory.join(&keyspace).join(&table).join("snapshots").join(tag);
                    if folder.try_exists()? {
                        snapshot.tables.entry((keyspace.clone(), table)).or_default().add(folder)?;
                    }
                }
            }
        }
        Ok(snapshot)
    }

    /// Each table's keyspace and name, and the CQL that Cassandra saved with it.
    pub fn definitions(&self) -> Result<Vec<(&str, &str, String)>> {
        let mut definitions = Vec::new();
        for ((keyspace, folder), table) in &self.tables {
            if let Some(file) =
                table.folders.iter().map(|folder| folder.join(SCHEMA)).find(|file| file.exists())
            {
                let name = folder.split('-').next().unwrap_or_default();
                definitions.push((keyspace.as_str(), name, fs::read_to_string(file)?));
            }
        }
        Ok(definitions)
    }

    pub fn files(&self) -> usize {
        self.tables.values().map(|table| table.files.len()).sum()
    }

    /// Each of its folders, with the keyspace and table folder that it belongs to.
    pub fn folders(&self) -> impl Iterator<Item = (&str, &str, &Path)> {
        self.tables.iter().flat_map(|((keyspace, name), table)| {
            table.folders.iter().map(move |folder| (keyspace.as_str(), name.as_str(), folder.as_path()))
        })
    }

    pub fn remove(self) -> Result<()> {
        for (.., folder) in self.folders() {
            fs::remove_dir_all(folder).with_context(|| format!("cannot remove {}", folder.display()))?;
        }
        Ok(())
    }
}

impl Table {
    fn add(&mut self, folder: PathBuf) -> Result<()> {
        for entry in WalkDir::new(&folder).sort_by_file_name() {
            let entry = entry?;
            let name = entry.path().strip_prefix(&folder)?.to_string_lossy().into_owned();
            if entry.file_type().is_file() && ![MANIFEST, SCHEMA].iter().any(|own| entry.file_name() == *own)
            {
                let file = entry.metadata()?;
                let stamp = (file.ino(), file.len(), file.mtime(), file.mtime_nsec());
                self.files.push(File { folder: self.folders.len(), name, stamp });
            }
        }
        self.folders.push(folder);
        Ok(())
    }

    pub fn path(&self, file: &File) -> PathBuf {
        self.folders[file.folder].join(&file.name)
    }
}

impl File {
    pub fn size(&self) -> u64 {
        self.stamp.1
    }
}

/// The names of the keyspaces in a data directory, or of the tables in a keyspace's. One that is missing has none.
pub fn folders(directory: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.and_then(Iterator::collect::<io::Result<Vec<_>>>),
    };
    let entries = entries.with_context(|| format!("cannot list {}", directory.display()))?;
    let names = entries
        .iter()
        .filter(|entry| entry.path().is_dir())
        .flat_map(|entry| entry.file_name().into_string());
    Ok(names.filter(|name| !name.starts_with('.') && name != "lost+found").collect())
}
