//! Brings the agent into a pod whose image is someone else's.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

/// Where Ballast's image keeps the jars.
const JAR_DIR: &str = "/usr/share/ballast";
pub(crate) const JOLOKIA_JAR: &str = "jolokia.jar";
pub(crate) const SHIM_JAR: &str = "shim.jar";

#[derive(Debug, clap::Args)]
pub struct Install {
    /// The directory to copy into. The binary is named `ballast` there.
    pub(crate) directory: PathBuf,
    /// Also copy the jars that Cassandra's agent loads into the JVM.
    #[arg(long)]
    pub(crate) jars: bool,
}

impl Install {
    pub fn run(&self) -> Result<()> {
        self.copy(&std::env::current_exe()?, "ballast")?;
        if self.jars {
            for jar in [JOLOKIA_JAR, SHIM_JAR] {
                self.copy(&Path::new(JAR_DIR).join(jar), jar)?;
            }
        }
        Ok(())
    }

    /// Goes through a rename, since an init container may run again over a copy that is in use.
    fn copy(&self, source: &Path, name: &str) -> Result<()> {
        let partial = self.directory.join(format!(".{name}"));
        fs::copy(source, &partial)
            .and_then(|_| fs::rename(&partial, self.directory.join(name)))
            .with_context(|| format!("cannot copy {} into {}", source.display(), self.directory.display()))
    }
}
