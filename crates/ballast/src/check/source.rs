//! The files that a check reads.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ballast_core_api::Finding;
use serde_json::Value;

use super::places::Place;
use crate::yaml;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// A file in a folder that cannot be read matters only if it has one of these.
const OUR_GROUPS: [&str; 5] =
    ["k8ssandra.io/", "cassandra.datastax.com/", "min.io/", "etcd.aenix.io/", "cozystack.io/"];

pub(super) struct Source {
    pub name: String,
    pub text: String,
    pub objects: Vec<Value>,
    /// What is wrong with the file as a whole.
    pub fault: Option<(Finding, Place)>,
}

pub(super) fn gather(paths: &[PathBuf]) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for path in paths {
        if !path.is_dir() {
            sources.push(Source::read(path, true)?);
            continue;
        }
        let entries = walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        for entry in entries
            .filter_entry(|entry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.'))
        {
            let entry = entry?;
            if entry.file_type().is_file()
                && entry
                    .path()
                    .extension()
                    .is_some_and(|found| EXTENSIONS.iter().any(|wanted| found.eq_ignore_ascii_case(wanted)))
            {
                sources.push(Source::read(entry.path(), false)?);
            }
        }
    }
    Ok(sources)
}

impl Source {
    fn read(path: &Path, is_named: bool) -> Result<Self> {
        let name = path.display().to_string();
        let mut source = Self { name, text: String::new(), objects: Vec::new(), fault: None };
        let bytes = yaml::bytes_of(path).with_context(|| format!("cannot read {}", source.name))?;
        let outcome = yaml::decode(&bytes).and_then(|text| {
            source.text = text;
            yaml::parse(&source.text)
        });
        let is_ours = OUR_GROUPS.iter().any(|group| source.text.contains(group));
        let has_no_kind = |object: &Value| !object["kind"].is_string() || !object["apiVersion"].is_string();
        match outcome {
            Ok(objects) => source.objects = objects,
            Err(error) if is_named || is_ours => {
                let finding =
                    Finding::error("Malformed", "", format!("It cannot be read: {error}."), "Correct it.");
                source.fault = Some((finding, error.at.map_or_else(Place::default, Place::from)));
            }
            Err(_) => {}
        }
        if is_named && source.objects.iter().any(has_no_kind) {
            let cause =
                "A document has no `apiVersion` or no `kind`, so it is not a manifest and was not checked.";
            let fix = "If it holds values for the k8ssandra 1.x chart, run `ballast convert`.";
            source.fault = Some((Finding::warning("Malformed", "", cause, fix), Place::default()));
        }
        Ok(source)
    }
}
