//! Where a node keeps what.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::yaml::Yaml;

/// Inside each directory, so that a move is a rename. Cassandra's own scans pass over any folder named `backups`.
const WORK: &str = ".ballast/backups";

#[derive(Clone, Debug)]
pub struct Directories {
    /// Never empty.
    pub data: Vec<PathBuf>,
    local_system: Option<PathBuf>,
    /// The commit log, hints and saved caches: flat, and meaningful only beside the tables that they were made with.
    pub logs: Vec<PathBuf>,
}

impl Directories {
    pub fn of(root: &Path, yaml: &Yaml) -> Self {
        let given = |key: &str| yaml.get(key).and_then(Value::as_str).map(PathBuf::from);
        let listed = yaml.get("data_file_directories").and_then(Value::as_array).into_iter().flatten();
        let data: Vec<_> = listed.filter_map(Value::as_str).map(PathBuf::from).collect();
        let log = |name| given(&format!("{name}_directory")).unwrap_or_else(|| root.join(name));
        Self {
            data: if data.is_empty() { vec![root.join("data")] } else { data },
            local_system: given("local_system_data_file_directory"),
            logs: ["commitlog", "hints", "saved_caches"].map(log).into(),
        }
    }

    pub fn of_tables(&self) -> impl Iterator<Item = &PathBuf> {
        self.data.iter().chain(&self.local_system)
    }

    pub fn all(&self) -> impl Iterator<Item = &PathBuf> {
        self.of_tables().chain(&self.logs)
    }

    /// What a restore brings in is staged below this.
    pub fn staging(&self) -> PathBuf {
        work(&self.data[0])
    }
}

/// A restore's room inside one of the directories.
pub fn work(directory: &Path) -> PathBuf {
    directory.join(WORK)
}
