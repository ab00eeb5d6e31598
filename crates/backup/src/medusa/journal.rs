//! What this volume has uploaded, so that an unchanged file is not read again.
//!
//! It is only a cache: a line that is lost or damaged costs one reading.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{BufRead, BufReader, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{manifest::Object, snapshot::Stamp};

pub(super) struct Journal {
    path: PathBuf,
    file: File,
}

impl Journal {
    /// With what it holds.
    pub fn open(path: &Path) -> Result<(Self, HashMap<Stamp, Object>)> {
        let file = File::options().create(true).read(true).append(true).open(path);
        let file = file.with_context(|| format!("cannot open {}", path.display()))?;
        let lines = BufReader::new(&file).split(b'\n').map_while(Result::ok);
        let known = lines.filter_map(|line| serde_json::from_slice::<(Stamp, Object)>(&line).ok()).collect();
        Ok((Self { path: path.into(), file }, known))
    }

    /// A full disk must not stop a backup, so a line that cannot be written is let go.
    pub fn note(&self, stamp: Stamp, object: &Object) {
        (&self.file).write_all(&line(stamp, object)).ok();
    }

    /// Forgets all else.
    pub fn keep_only<'a>(self, mut entries: impl Iterator<Item = (Stamp, &'a Object)>) {
        let partial = self.path.with_extension("partial");
        let mut rewrite = || {
            let mut file = BufWriter::new(File::create(&partial)?);
            entries.try_for_each(|(stamp, object)| file.write_all(&line(stamp, object)))?;
            file.flush().and_then(|()| fs::rename(&partial, &self.path))
        };
        rewrite().ok();
    }
}

/// The line end comes first, which parts it from one that a crash cut short.
fn line(stamp: Stamp, object: &Object) -> Vec<u8> {
    [b"\n".to_vec(), serde_json::to_vec(&(stamp, object)).unwrap_or_default()].concat()
}
