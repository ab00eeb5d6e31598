//! Runs the image's `cqlsh` and `nodetool` with a login that is on no command line.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhow::{Context, Result, ensure};
use rand::distr::{Alphanumeric, SampleString};
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};

use super::{
    login::Login,
    protocol::{ISSUED_DIR, ISSUED_STORES, LIVE_CONFIG_DIR, NodeConfig, TLS_SECTIONS},
    yaml::{self, Yaml},
};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Tool {
    Cqlsh,
    Nodetool,
}

#[derive(Debug, clap::Args)]
pub struct Shell {
    tool: Tool,
    /// What `leave-login` printed.
    #[arg(long)]
    login: Option<PathBuf>,
    #[arg(last = true)]
    arguments: Vec<String>,
}

/// Only its owner can read it, and it goes when it is dropped.
struct Private(PathBuf);

impl Private {
    fn with(content: &str) -> Result<Self> {
        let path = PathBuf::from(format!("/tmp/login-{}", Alphanumeric.sample_string(&mut rand::rng(), 16)));
        fs::File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)?
            .write_all(content.as_bytes())?;
        Ok(Self(path))
    }
}

impl Drop for Private {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ok();
    }
}

/// A terminal cannot carry the login, so it comes ahead of the tool, on standard input.
pub fn leave_login() -> Result<()> {
    let file = std::mem::ManuallyDrop::new(Private::with(&io::read_to_string(io::stdin())?)?);
    Ok(writeln!(io::stdout(), "{}", file.0.display())?)
}

impl Shell {
    pub fn run(self, config: &NodeConfig) -> Result<ExitCode> {
        // The tool alone answers the terminal's signals, so that the files are removed after it.
        crate::block_on(async {
            for kind in [SignalKind::interrupt(), SignalKind::quit(), SignalKind::hangup()] {
                drop(signal(kind)?);
            }
            Ok(())
        })?;
        let login = match (self.login.map(Private), &config.superuser_directory) {
            (Some(file), _) => {
                Some(serde_json::from_str(&super::read(&file.0)?).ok().context("the login is cut off")?)
            }
            (None, Some(folder)) => Some(Login::read(folder.as_ref())?),
            (None, None) => None,
        };
        let (mut command, _files) = match self.tool {
            Tool::Cqlsh => cqlsh(&yaml::load(&Path::new(LIVE_CONFIG_DIR).join(yaml::FILE))?, login.as_ref())?,
            Tool::Nodetool => nodetool(login.as_ref())?,
        };
        let program = command.get_program().display().to_string();
        let status =
            command.args(self.arguments).status().with_context(|| format!("the image has no {program}"))?;
        Ok(status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
    }
}

fn cqlsh(yaml: &Yaml, login: Option<&Login>) -> Result<(Command, Vec<Private>)> {
    let (mut command, mut files) = (Command::new("cqlsh"), Vec::new());
    let tls = yaml.get(TLS_SECTIONS[0]).and_then(Value::as_object).cloned().unwrap_or_default();
    let is_on = |key| yaml::is_on(&tls, key) == Some(true);
    let mut settings = String::new();
    if is_on("enabled") && !is_on("optional") && !yaml.contains_key("native_transport_port_ssl") {
        // The connection never leaves the pod.
        settings += "[ssl]\nvalidate = false\n";
        if tls.get("keystore").is_some_and(|store| store == ISSUED_STORES[0]) {
            settings.extend(["userkey = ", ISSUED_DIR, "/tls.key\nusercert = ", ISSUED_DIR, "/tls.crt\n"]);
        }
        command.arg("--ssl");
    }
    if let Some(Login { username, password }) = login {
        let fits = |text: &&String| text.trim() == *text && !text.contains(char::is_control);
        ensure!(
            [username, password].iter().all(fits),
            "cqlsh cannot read a login with line ends or outer spaces"
        );
        let entries = format!("username = {username}\npassword = {password}\n");
        let help = Command::new("cqlsh").arg("--help").output().context("the image has no cqlsh")?;
        if String::from_utf8_lossy(&help.stdout).contains("--credentials") {
            let file = files.push_mut(Private::with(&format!("[PlainTextAuthProvider]\n{entries}"))?);
            command.arg("--credentials").arg(&file.0);
        } else {
            settings.extend(["[authentication]\n", &entries]);
        }
    }
    command.arg("--cqlshrc").arg(&files.push_mut(Private::with(&settings)?).0);
    let port = yaml.get("native_transport_port").and_then(Value::as_u64).unwrap_or(9042);
    // Its history goes into the home, which may be read-only.
    command.env("CQLSH_PORT", port.to_string()).env("HOME", "/tmp");
    Ok((command, files))
}

fn nodetool(login: Option<&Login>) -> Result<(Command, Vec<Private>)> {
    let (mut command, mut files) = (Command::new("nodetool"), Vec::new());
    let mut processes = fs::read_dir("/proc")?.flatten();
    let is_guarded = processes.any(|process| {
        fs::read_to_string(process.path().join("cmdline")).is_ok_and(|line| {
            line.split('\0')
                .rfind(|flag| flag.contains("jmxremote.authenticate="))
                .is_some_and(|flag| flag.ends_with("=true"))
        })
    });
    if let Some(Login { username, password }) = login.filter(|_| is_guarded) {
        ensure!(
            !format!("{username}{password}").contains(char::is_whitespace),
            "nodetool cannot read a login with spaces"
        );
        let file = files.push_mut(Private::with(&format!("{username} {password}\n"))?);
        command.args(["--username", username, "--password-file"]).arg(&file.0);
    }
    Ok((command, files))
}
