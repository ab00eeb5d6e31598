//! Where backups are kept, and how to get in. The operator hands this to pods as JSON.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Credentials;

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Storage {
    pub provider: Provider,
    /// For [`Provider::Directory`], a path.
    pub bucket: String,
    /// Without a slash at either end. It may be empty.
    pub prefix: String,
    /// For S3, a URL. For Azure, the domain that takes the place of `windows.net`.
    pub endpoint: Option<String>,
    /// Whether the bucket is part of `endpoint`'s host name, and not of its path.
    pub virtual_host: bool,
    pub region: Option<String>,
    pub credentials: Credentials,
    /// Certificate authorities to trust besides the public ones, as PEM.
    pub authorities: String,
    pub skip_verification: bool,
    pub kms_key: Option<String>,
    /// The key for SSE-C, in base64.
    pub customer_key: Option<String>,
    /// The storage class of data. What describes a backup always has the bucket's default.
    pub class: Option<String>,
    /// The limit on all uploads together.
    pub bytes_per_second: Option<u64>,
    /// How many files move at once.
    pub transfers: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Provider {
    #[default]
    S3,
    Google,
    Azure,
    Directory,
}

impl Storage {
    /// From `s3://bucket/prefix`, or the same with `gs`, `az` or `file`.
    pub fn from_url(url: &str) -> Result<Self, &'static str> {
        const FORM: &str =
            "write s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, az://CONTAINER/PREFIX or file:///PATH/PREFIX";
        let (scheme, path) = url.trim().trim_end_matches('/').split_once("://").ok_or(FORM)?;
        let mut providers =
            [Provider::S3, Provider::Google, Provider::Azure, Provider::Directory].into_iter();
        let provider = providers.find(|provider| provider.scheme() == scheme).ok_or(FORM)?;
        let parts =
            if provider == Provider::Directory { path.rsplit_once('/') } else { path.split_once('/') };
        let (bucket, prefix) = match parts.unwrap_or((path, "")) {
            ("", _) if provider == Provider::Directory => (path, ""),
            ("", _) => return Err(FORM),
            parts => parts,
        };
        Ok(Self { provider, bucket: bucket.into(), prefix: prefix.into(), ..Self::default() })
    }

    /// The key of something below the prefix.
    pub fn key(&self, below: &str) -> String {
        [self.prefix.as_str(), below].join("/").trim_matches('/').into()
    }

    pub fn url(&self, key: &str) -> String {
        format!("{}://{}/{key}", self.provider.scheme(), self.bucket)
    }
}

impl Provider {
    fn scheme(self) -> &'static str {
        match self {
            Self::S3 => "s3",
            Self::Google => "gs",
            Self::Azure => "az",
            Self::Directory => "file",
        }
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.url(&self.prefix).trim_end_matches('/'))
    }
}

/// Shows no secret.
impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_a_bucket_and_a_prefix() {
        for (url, bucket, prefix) in [
            ("s3://store/demo/", "store", "demo"),
            ("gs://store", "store", ""),
            ("az://store/a/b", "store", "a/b"),
            ("file:///mnt/copy/demo", "/mnt/copy", "demo"),
        ] {
            let storage = Storage::from_url(url).unwrap();
            assert_eq!((storage.bucket.as_str(), storage.prefix.as_str()), (bucket, prefix));
            assert_eq!(storage.to_string(), url.trim_end_matches('/'));
        }
        for url in ["store/demo", "ftp://store", "s3:///demo"] {
            assert!(Storage::from_url(url).is_err(), "{url}");
        }
    }
}
