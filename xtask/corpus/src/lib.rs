//! Other people's manifests and recordings, which tests read from the folder `shared` beside the checkout.

use std::{
    io::{Write, stderr},
    path::{Path, PathBuf},
    thread,
};

/// A path in that folder. Without the folder it says that the test is skipped.
pub fn shared(path: &str) -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2)?.with_file_name("shared");
    if !folder.exists() {
        let test = thread::current().name().unwrap_or_default().to_owned();
        say(&format!("SKIPPED {test}: it needs {}", folder.display()));
        return None;
    }
    Some(folder.join(path))
}

/// The YAML files at or below these paths of that folder, in order; `None` as for [`shared`].
pub fn yaml_files(paths: &[&str]) -> Option<Vec<PathBuf>> {
    let (folder, mut files) = (shared("")?, Vec::new());
    let mut unvisited: Vec<_> = paths.iter().map(|path| folder.join(path)).collect();
    while let Some(path) = unvisited.pop() {
        assert!(path.exists(), "{} does not exist", path.display());
        if let Ok(entries) = path.read_dir() {
            unvisited.extend(entries.flatten().map(|entry| entry.path()));
        } else if path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml") {
            files.push(path);
        }
    }
    files.sort();
    Some(files)
}

/// The manifests that upstream's CRDs accept.
pub fn valid_manifests() -> Option<Vec<PathBuf>> {
    yaml_files(&["corpus/upstream", "corpus/wild/valid", "corpus/seeds"])
}

/// Prints past the test runner's capture.
pub fn say(line: &str) {
    drop(stderr().write_all(format!("{line}\n").as_bytes()));
}
