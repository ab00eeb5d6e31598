//! YAML as kubectl reads and writes it.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use ballast_control::merge;
use serde::Serialize;
use serde_json::Value;

const LARGEST_FILE: u64 = 16 << 20;

/// The objects in a file, or in standard input for `-`.
pub fn read_file(path: &Path) -> Result<Vec<Value>> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "it is larger than {} MiB", LARGEST_FILE >> 20);
    read(&bytes)
}

/// Lists are opened, and nulls dropped as the API server drops them.
pub fn read(mut bytes: &[u8]) -> Result<Vec<Value>> {
    let options = serde_saphyr::options! { legacy_octal_numbers: true };
    let mut objects = Vec::new();
    for document in serde_saphyr::read_with_options::<_, Value>(&mut bytes, options) {
        let mut document = document.map_err(|error| anyhow!("{error}"))?;
        merge::drop_nulls(&mut document);
        let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        match document.get_mut("items").filter(|_| is_list) {
            Some(Value::Array(items)) => objects.append(items),
            _ => objects.push(document),
        }
    }
    Ok(objects)
}

/// One document for each object.
pub fn write<T: Serialize>(objects: &[T]) -> Result<String> {
    let documents = objects.iter().map(|object| Ok(format!("---\n{}", serde_saphyr::to_string(object)?)));
    documents.collect::<Result<_>>().context("cannot write YAML")
}
