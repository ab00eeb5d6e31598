//! The encryption that the admin API wants around a body that holds a secret.

use std::num::NonZeroU32;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::{pbkdf2, rand};

/// Names PBKDF2 with AES-GCM. The server also knows Argon2id, which costs 64 MiB a call.
const SUITE: u8 = 2;
const ROUNDS: NonZeroU32 = NonZeroU32::new(8192).expect("not zero");
const CHUNK: usize = 16_384;
const LAST_CHUNK: u8 = 0x80;

/// Encrypts `text` under the secret key of the caller who signs the request.
pub fn seal(secret_key: &str, text: &[u8]) -> Result<Vec<u8>, Unspecified> {
    let (mut salt, mut nonce) = ([0; 32], [0; 8]);
    rand::fill(&mut salt)?;
    rand::fill(&mut nonce)?;
    seal_with(secret_key, salt, nonce, text)
}

fn seal_with(secret_key: &str, salt: [u8; 32], nonce: [u8; 8], text: &[u8]) -> Result<Vec<u8>, Unspecified> {
    let mut key = [0; 32];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, &salt, secret_key.as_bytes(), &mut key);
    let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &key)?);
    let seal_chunk = |number: u32, associated: &[u8], chunk: &[u8]| {
        let nonce = Nonce::try_assume_unique_for_key(&[&nonce[..], &number.to_le_bytes()].concat())?;
        let mut sealed = chunk.to_vec();
        key.seal_in_place_append_tag(nonce, Aad::from(associated), &mut sealed).map(|()| sealed)
    };

    let stream_tag = seal_chunk(0, &[], &[])?;
    let mut body = [&salt[..], &[SUITE], &nonce].concat();
    let mut chunks = (1..).zip(text.chunks(CHUNK)).peekable();
    while let Some((number, chunk)) = chunks.next() {
        let flag = if chunks.peek().is_none() { LAST_CHUNK } else { 0 };
        body.extend(seal_chunk(number, &[&[flag], &stream_tag[..]].concat(), chunk)?);
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::signature::sha256_hex;

    #[test]
    fn matches_a_body_that_the_server_accepted() {
        let text = br#"{"secretKey":"secret123","status":"enabled"}"#;
        let body = seal_with("minio123", [0; 32], [0; 8], text).unwrap();
        assert_eq!(body.len(), 101);
        assert_eq!(sha256_hex(&body), "1d0c87439be91468aa3be10691939c5cc4b66aac5e9eafe770c48c2b3a929005");
    }

    #[test]
    fn never_repeats_a_salt() {
        assert_ne!(seal("minio123", b"text").unwrap()[..32], seal("minio123", b"text").unwrap()[..32]);
    }
}
