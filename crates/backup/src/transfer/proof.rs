//! The digests by which content is known: ours, and those that Medusa's backups offer.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result};
use aws_lc_rs::digest::{self, SHA256};
use md5::{Digest, Md5};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Proof {
    /// Ours. With SHA-256, a download would wait for the processor.
    Blake3(String),
    /// etcd's.
    Sha256(String),
    Md5(String),
    /// S3's entity tag of a multipart upload.
    Md5OfParts {
        tag: String,
        part_size: u64,
    },
    /// What Cassandra keeps beside a data file.
    Crc32(u32),
    None,
}

pub(crate) enum Hasher {
    Blake3(Box<blake3::Hasher>),
    Sha256(digest::Context),
    Md5(Md5),
    Md5OfParts { parts: Vec<u8>, part: Md5, filled: u64, part_size: u64 },
    Crc32(crc32fast::Hasher),
    None,
}

impl Proof {
    pub fn hasher(&self) -> Hasher {
        match self {
            Self::Blake3(_) => Hasher::Blake3(Box::default()),
            Self::Sha256(_) => Hasher::Sha256(digest::Context::new(&SHA256)),
            Self::Md5(_) => Hasher::Md5(Md5::new()),
            Self::Md5OfParts { part_size, .. } => {
                Hasher::Md5OfParts { parts: Vec::new(), part: Md5::new(), filled: 0, part_size: *part_size }
            }
            Self::Crc32(_) => Hasher::Crc32(crc32fast::Hasher::new()),
            Self::None => Hasher::None,
        }
    }

    pub fn accepts(&self, digest: &str) -> bool {
        match self {
            Self::Blake3(wanted)
            | Self::Sha256(wanted)
            | Self::Md5(wanted)
            | Self::Md5OfParts { tag: wanted, .. } => wanted.eq_ignore_ascii_case(digest),
            Self::Crc32(wanted) => wanted.to_string() == digest,
            Self::None => true,
        }
    }
}

impl Hasher {
    pub fn update(&mut self, mut bytes: &[u8]) {
        match self {
            Self::Blake3(context) => _ = context.update(bytes),
            Self::Sha256(context) => context.update(bytes),
            Self::Md5(context) => context.update(bytes),
            Self::Md5OfParts { parts, part, filled, part_size } => {
                while !bytes.is_empty() {
                    let room = usize::try_from(*part_size - *filled).unwrap_or(usize::MAX);
                    let (now, rest) = bytes.split_at(room.min(bytes.len()));
                    part.update(now);
                    (*filled, bytes) = ((*filled + now.len() as u64) % *part_size, rest);
                    if *filled == 0 {
                        parts.extend(part.finalize_reset());
                    }
                }
            }
            Self::Crc32(context) => context.update(bytes),
            Self::None => {}
        }
    }

    pub fn finish(self) -> String {
        match self {
            Self::Blake3(context) => context.finalize().to_string(),
            Self::Sha256(context) => hex::encode(context.finish()),
            Self::Md5(context) => hex::encode(context.finalize()),
            Self::Md5OfParts { mut parts, part, filled, .. } => {
                if filled > 0 {
                    parts.extend(part.finalize());
                }
                format!("{}-{}", md5_hex(&parts), parts.len() / 16)
            }
            Self::Crc32(context) => context.finalize().to_string(),
            Self::None => String::new(),
        }
    }
}

pub(crate) fn md5_hex(content: &[u8]) -> String {
    hex::encode(Md5::digest(content))
}

/// Of the kind that `like` is, over the first `length` bytes.
pub(crate) async fn digest_of_file(file: &Path, length: u64, like: &Proof) -> Result<String> {
    let (owned, mut hasher) = (file.to_owned(), like.hasher());
    let digest = tokio::task::spawn_blocking(move || {
        let (mut content, mut buffer) = (File::open(owned)?.take(length), vec![0; 64 << 10]);
        loop {
            match content.read(&mut buffer)? {
                0 => return io::Result::Ok(hasher.finish()),
                read => hasher.update(&buffer[..read]),
            }
        }
    });
    digest.await?.with_context(|| format!("cannot read {}", file.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tag_of_parts_does_not_depend_on_how_bytes_arrive() {
        for (content, parts) in [("abcdefgh", vec!["abc", "def", "gh"]), ("abcdef", vec!["abc", "def"])] {
            let digests: Vec<u8> = parts.iter().flat_map(Md5::digest).collect();
            let proof =
                Proof::Md5OfParts { tag: format!("{}-{}", md5_hex(&digests), parts.len()), part_size: 3 };
            for step in 1..=8 {
                let mut hasher = proof.hasher();
                content.as_bytes().chunks(step).for_each(|chunk| hasher.update(chunk));
                assert!(proof.accepts(&hasher.finish()), "{content} by {step}");
            }
        }
    }
}
