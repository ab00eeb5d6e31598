//! What is fetched or built once, and kept outside the checkout.

use std::{
    env, fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::files;

pub fn root() -> Result<PathBuf> {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let root = set("BALLAST_CACHE")
        .or_else(|| Some(set("XDG_CACHE_HOME")?.join("ballast")))
        .or_else(|| Some(env::home_dir()?.join(".cache/ballast")))
        .context("there is no home folder; set BALLAST_CACHE")?;
    Ok(std::path::absolute(root)?)
}

/// The cached folder `name`, made anew whenever its `recipe` changes.
pub fn entry(name: &str, recipe: impl Hash, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    recipe.hash(&mut hasher);
    let folder = root()?.join(format!("{name}-{:016x}", hasher.finish()));
    once(&folder, fill).with_context(|| format!("cannot prepare {name}"))?;
    Ok(folder)
}

/// Makes `folder` unless it exists. It appears whole or not at all, so an interrupted run harms no later one.
pub fn once(folder: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let _lock = files::lock(folder)?;
    if !folder.exists() {
        let partial = folder.with_added_extension("partial");
        files::remove_folder(&partial)?;
        files::make_folder(&partial)?;
        fill(&partial)?;
        fs::rename(partial, folder)?;
    }
    Ok(())
}

/// Where the folder that is being filled will be.
pub fn final_name(partial: &Path) -> PathBuf {
    partial.with_extension("")
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn an_interrupted_fill_leaves_nothing_in_the_next() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("tool-1.2");
        let interrupted = once(&folder, |into| {
            files::write(&into.join("half"), "")?;
            bail!("interrupted")
        });
        assert!(interrupted.is_err() && !folder.exists());

        once(&folder, |into| files::write(&into.join("whole"), "")).unwrap();
        assert!(folder.join("whole").exists() && !folder.join("half").exists());
        once(&folder, |_| bail!("filled twice")).unwrap();
    }
}
