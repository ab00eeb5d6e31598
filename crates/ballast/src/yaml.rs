//! YAML as kubectl reads and writes it.

use std::{
    fmt,
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result};
use ballast_control::merge;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Serialize;
use serde_json::Value;

const LARGEST_FILE: usize = 16 << 20;

#[derive(Debug)]
pub struct Unreadable {
    why: String,
    pub at: Option<serde_saphyr::Location>,
}

impl fmt::Display for Unreadable {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.why)
    }
}

impl std::error::Error for Unreadable {}

/// The objects in a file, or in standard input for `-`.
pub fn read_file(path: &Path) -> Result<Vec<Value>> {
    read(&bytes_of(path)?)
}

pub fn read(bytes: &[u8]) -> Result<Vec<Value>> {
    Ok(parse(&decode(bytes)?)?)
}

/// Stops just past the limit, which [`decode`] then refuses.
pub fn bytes_of(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

pub fn decode(bytes: &[u8]) -> Result<String, Unreadable> {
    let refuse = |why: String| Unreadable { why, at: None };
    if bytes.len() > LARGEST_FILE {
        return Err(refuse(format!("it is larger than {} MiB", LARGEST_FILE >> 20)));
    }
    let reader = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    io::read_to_string(reader).map_err(|_| refuse("it is neither UTF-8 nor UTF-16".into()))
}

/// `docs/checking.md` states these limits.
pub fn options() -> serde_saphyr::Options {
    let budget = serde_saphyr::budget! { max_depth: 64, max_aliases: 10_000, max_nodes: 1_000_000, max_documents: 100_000, enforce_alias_anchor_ratio: false };
    serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false, budget: budget }
}

/// Lists are opened, and nulls dropped as the API server drops them.
pub fn parse(text: &str) -> Result<Vec<Value>, Unreadable> {
    let (mut bytes, mut objects) = (text.as_bytes(), Vec::new());
    for document in serde_saphyr::read_with_options::<_, Value>(&mut bytes, options()) {
        let mut document = document.map_err(|error| Unreadable {
            why: error.render_with_formatter(&serde_saphyr::UserMessageFormatter) + &invisible_cause(text),
            at: error.location(),
        })?;
        merge::drop_nulls(&mut document);
        let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        match document.get_mut("items").filter(|_| is_list) {
            Some(Value::Array(items)) => objects.append(items),
            _ => objects.push(document),
        }
    }
    Ok(objects)
}

/// Text copied from a web page often has no-break spaces, which YAML takes for letters.
fn invisible_cause(text: &str) -> String {
    let line = text.lines().position(|line| line.contains('\u{a0}'));
    line.map_or_default(|index| format!("; line {} has a no-break space", index + 1))
}

/// One document for each object.
pub fn write<T: Serialize>(objects: &[T]) -> Result<String> {
    let documents = objects.iter().map(|object| Ok(format!("---\n{}", serde_saphyr::to_string(object)?)));
    documents.collect::<Result<_>>().context("cannot write YAML")
}
