//! `conda-fetch SUBDIR/FILE SHA256 FOLDER`: unpacks one conda-forge package, and fails if its digest differs.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rattler_conda_types::{Channel, ChannelConfig};
use rattler_package_streaming::reqwest::tokio::extract;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [file, expected, folder] = arguments.as_slice() else {
        bail!("usage: conda-fetch SUBDIR/FILE SHA256 FOLDER");
    };
    let channel = Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(PathBuf::new()));
    let client = reqwest::Client::builder().read_timeout(Duration::from_secs(120)).build()?;
    let url = channel.base_url.url().join(file)?;
    let found = hex::encode(extract(client.into(), url, Path::new(folder), None, None).await?.sha256);
    ensure!(found == *expected, "{file} has the SHA-256 {found}, not the pinned {expected}");
    Ok(())
}
