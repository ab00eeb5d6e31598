//! Outside clients of MinIO: `mc` and `sftp`.

use anyhow::{Result, ensure};
use ballast_sandbox::files;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::{Namespace, run};

/// The alias by which [`Mc::run`] knows the server.
pub const ALIAS: &str = "store";

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
    /// The token of temporary credentials, or empty.
    pub session: String,
}

impl Login {
    pub fn new(user: &str, password: &str) -> Self {
        Self { user: user.into(), password: password.into(), session: String::new() }
    }

    /// The root user in a Tenant's configuration Secret.
    pub async fn root(namespace: &Namespace, secret: &str) -> Result<Self> {
        let script = namespace.secret(secret, "config.env").await?;
        let variable = |name: &str| {
            let mut values = script
                .lines()
                .filter_map(|line| line.trim().trim_start_matches("export ").strip_prefix(name));
            values.next().unwrap_or_default().trim_matches(['"', '\''])
        };
        Ok(Self::new(variable("MINIO_ROOT_USER="), variable("MINIO_ROOT_PASSWORD=")))
    }
}

pub struct Mc {
    home: TempDir,
    resolve: Option<String>,
    sts: Option<String>,
}

impl Mc {
    /// Over TLS it trusts `authority`, and verifies the server.
    pub fn new(url: &str, login: &Login, authority: &str) -> Result<Self> {
        let home = TempDir::new()?;
        let alias = json!({"url": url, "accessKey": login.user, "secretKey": login.password, "sessionToken": login.session, "api": "s3v4", "path": "on"});
        files::write(
            &home.path().join("config.json"),
            json!({"version": "10", "aliases": {ALIAS: alias}}).to_string(),
        )?;
        files::write(&home.path().join("certs/CAs/ca.crt"), authority)?;
        Ok(Self { home, resolve: None, sts: None })
    }

    /// Through Service `minio`, trusting what pods trust.
    pub async fn through_service(namespace: &Namespace, login: &Login) -> Result<Self> {
        let host = format!("minio.{}.svc.cluster.local", namespace.name);
        let mc = Self::new(&format!("https://{host}:443"), login, &namespace.cluster_authority().await?)?;
        Ok(mc.resolving(&format!("{host}:443"), &namespace.service_ip("minio").await?))
    }

    /// Connects to `ip` in place of `host:port`, as a pod's search path would for a short name.
    pub fn resolving(self, host_and_port: &str, ip: &str) -> Self {
        Self { resolve: Some(format!("--resolve={host_and_port}={ip}")), ..self }
    }

    /// Gets its credentials from the STS at `url`, for a service account's token.
    pub fn exchanging(self, url: &str, token: &str) -> Result<Self> {
        files::write(&self.home.path().join("token"), token.trim())?;
        Ok(Self { sts: Some(url.into()), ..self })
    }

    pub fn command(&self) -> Command {
        let mut mc = Command::new("mc");
        mc.env("MC_CONFIG_DIR", self.home.path()).arg("--quiet").args(&self.resolve);
        if let Some(url) = &self.sts {
            mc.env(format!("MC_STS_ENDPOINT_{ALIAS}"), url)
                .env(format!("MC_WEB_IDENTITY_TOKEN_FILE_{ALIAS}"), self.home.path().join("token"));
        }
        mc
    }

    pub async fn run(&self, arguments: &[&str]) -> Result<String> {
        run(self.command().args(arguments), "").await
    }

    pub async fn buckets(&self) -> Result<Vec<String>> {
        let listing = self.run(&["ls", "--json", ALIAS]).await?;
        let entries = serde_json::Deserializer::from_str(&listing).into_iter::<Value>();
        entries
            .map(|entry| Ok(entry?["key"].as_str().unwrap_or_default().trim_end_matches('/').into()))
            .collect()
    }

    /// Fails unless exactly `count` drives are online.
    pub async fn expect_drives(&self, count: u64) -> Result<()> {
        let info: Value = serde_json::from_str(&self.run(&["admin", "info", "--json", ALIAS]).await?)?;
        let backend = &info["info"]["backend"];
        ensure!(backend["onlineDisks"] == count && backend["offlineDisks"] == 0, "the drives are {backend}");
        Ok(())
    }

    /// `path` is `bucket/key`.
    pub async fn put(&self, path: &str, contents: &str) -> Result<()> {
        let file = self.home.path().join("upload");
        files::write(&file, contents)?;
        self.run(&["put", &file.to_string_lossy(), &format!("{ALIAS}/{path}")]).await.map(drop)
    }

    pub async fn get(&self, path: &str) -> Result<String> {
        self.run(&["cat", &format!("{ALIAS}/{path}")]).await
    }
}

/// Logs in to port 8022 with the password, runs `commands` and returns what they printed.
pub async fn sftp(host: &str, login: &Login, commands: &str) -> Result<String> {
    let home = TempDir::new()?;
    // ssh takes a password from nothing but a terminal or a program.
    let askpass = home.path().join("askpass");
    files::write(&askpass, "#!/bin/sh\nprintenv SFTP_PASSWORD\n")?;
    files::set_mode(&askpass, 0o700)?;
    let options = [
        "BatchMode=no",
        "PreferredAuthentications=password",
        "NumberOfPasswordPrompts=1",
        "StrictHostKeyChecking=no",
        "UserKnownHostsFile=/dev/null",
        &format!("User={}", login.user),
    ];
    let mut sftp = Command::new("sftp");
    sftp.env("SSH_ASKPASS", askpass)
        .env("SSH_ASKPASS_REQUIRE", "force")
        .env("SFTP_PASSWORD", &login.password);
    sftp.args(options.map(|option| format!("-o{option}")))
        .args(["-F", "none", "-P", "8022", "-b", "-", host]);
    run(&mut sftp, commands).await
}
