//! A single-drive MinIO beside the cluster, which a test can kill, and whose objects it can tamper with.

use std::{net::TcpListener, path::Path, process::Stdio, time::Duration};

use anyhow::Result;
use ballast_control::pki::{self, Identity, Usage};
use ballast_sandbox::{HUB_ADDRESS, files, tools};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::{
    eventually, manifests,
    minio::{ALIAS, Login, Mc},
};

pub const USER: &str = "backups";
pub const PASSWORD: &str = "a-password-for-tests";
/// The name of the one key that its KMS has.
pub const KMS_KEY: &str = "sandbox";

pub struct Store {
    pub port: u16,
    pub url: String,
    pub bucket: String,
    /// Empty without TLS.
    pub authority: String,
    pub mc: Mc,
    folder: TempDir,
    server: Option<Child>,
}

/// On the address by which pods reach this machine.
pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((HUB_ADDRESS, 0))?.local_addr()?.port())
}

pub fn credentials(user: &str, password: &str) -> String {
    format!("[default]\naws_access_key_id = {user}\naws_secret_access_key = {password}\n")
}

impl Store {
    pub async fn start(bucket: &str, tls: bool) -> Result<Self> {
        let (folder, port, mut authority) = (TempDir::new()?, free_port()?, String::new());
        if tls {
            let (issuer, names) = (pki::new_authority("Tests", pki::YEAR)?, vec![HUB_ADDRESS.into()]);
            let identity = Identity { common_name: "store".into(), organization: None, names };
            let server = pki::issue(&issuer, &identity, Usage::Server, Duration::from_hours(24))?;
            files::write(&folder.path().join("certs/public.crt"), server.certificate)?;
            files::write(&folder.path().join("certs/private.key"), server.key)?;
            authority = issuer.certificate;
        }
        let url = format!("{}://{HUB_ADDRESS}:{port}", if tls { "https" } else { "http" });
        let mc = Mc::new(&url, &Login::new(USER, PASSWORD), &authority)?;
        let mut store = Self { port, url, bucket: bucket.into(), authority, mc, folder, server: None };
        store.revive().await.map(|()| store)
    }

    pub async fn kill(&mut self) -> Result<()> {
        match self.server.take() {
            Some(mut server) => Ok(server.kill().await?),
            None => Ok(()),
        }
    }

    pub async fn revive(&mut self) -> Result<()> {
        let mut minio = Command::new(tools::minio()?);
        minio.args(["server", "--quiet", "--address", &format!("{HUB_ADDRESS}:{}", self.port)]);
        minio.arg("--certs-dir").args(["certs", "drive"].map(|name| self.folder.path().join(name)));
        let key = format!("{KMS_KEY}:{}=", "A".repeat(43));
        minio.envs([
            ("MINIO_ROOT_USER", USER),
            ("MINIO_ROOT_PASSWORD", PASSWORD),
            ("MINIO_KMS_SECRET_KEY", &key),
        ]);
        minio.envs([("MINIO_BROWSER", "off"), ("MINIO_UPDATE", "off")]);
        self.server = Some(minio.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn()?);
        let create = ["mb", "--ignore-existing", &self.path("")];
        eventually("the store", async || self.mc.run(&create).await.map(drop)).await
    }

    /// As [`Mc::run`] knows an object.
    pub fn path(&self, key: &str) -> String {
        format!("{ALIAS}/{}/{key}", self.bucket)
    }

    pub async fn keys(&self, folder: &str) -> Result<Vec<String>> {
        let found = self.mc.run(&["find", &self.path(folder)]).await?;
        Ok(found.lines().filter_map(|line| line.strip_prefix(&self.path(""))).map(String::from).collect())
    }

    pub async fn read(&self, key: &str) -> Result<String> {
        self.mc.get(&format!("{}/{key}", self.bucket)).await
    }

    pub async fn write(&self, key: &str, content: &str) -> Result<()> {
        self.mc.put(&format!("{}/{key}", self.bucket), content).await
    }

    /// Secret `store`, for both Cassandra and etcd.
    pub fn secret(&self) -> Value {
        let keys = [("AWS_ACCESS_KEY_ID", USER), ("AWS_SECRET_ACCESS_KEY", PASSWORD)];
        let credentials = credentials(USER, PASSWORD);
        manifests::secret(
            "store",
            &[&keys[..], &[("credentials", &credentials), ("ca.crt", &self.authority)]].concat(),
        )
    }

    /// Medusa's `storageProperties`.
    pub fn properties(&self, prefix: &str) -> Value {
        json!({
            "storageProvider": "s3_compatible", "host": HUB_ADDRESS, "port": self.port, "bucketName": self.bucket,
            "secure": !self.authority.is_empty(), "prefix": prefix, "storageSecretRef": {"name": "store"},
        })
    }

    /// etcd's.
    pub fn location(&self, key: &str) -> Value {
        json!({"s3": {"endpoint": self.url, "bucket": self.bucket, "key": key, "credentialsSecretRef": {"name": "store"}}})
    }

    /// The real `medusa` as one node, with `more` at the end of its configuration.
    pub fn medusa(&self, folder: &Path, (prefix, node): (&str, &str), more: &str) -> Result<Command> {
        let (keys, configuration) = (folder.join("credentials"), folder.join("medusa.ini"));
        files::write(&keys, credentials(USER, PASSWORD))?;
        let (Self { port, bucket, .. }, keys) = (self, keys.display());
        let storage = format!(
            "[storage]\nstorage_provider = s3_compatible\nhost = {HUB_ADDRESS}\nport = {port}\nsecure = False\n\
             bucket_name = {bucket}\nkey_file = {keys}\nprefix = {prefix}\nfqdn = {node}\nuse_sudo_for_restore = False\n"
        );
        files::write(&configuration, storage + more)?;
        let mut medusa = Command::new(tools::medusa()?.join("python"));
        // The script names the folder in which it was installed, which has been renamed since.
        medusa.arg(tools::medusa()?.join("medusa")).arg("--config-file").arg(configuration);
        medusa.env("AWS_EC2_METADATA_DISABLED", "true").env("MEDUSA_TMP_DIR", folder).current_dir(folder);
        Ok(medusa)
    }
}
