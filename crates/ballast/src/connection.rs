//! Which cluster a command talks to, with kubectl's flags.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Options of kubectl")]
pub struct Connection {
    /// The default is the context's.
    #[arg(long, short)]
    pub namespace: Option<String>,
    /// The default is $KUBECONFIG, or ~/.kube/config.
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context. The default is the current one.
    #[arg(long)]
    context: Option<String>,
    /// The kubeconfig user.
    #[arg(long)]
    user: Option<String>,
    /// Act as this user.
    #[arg(long = "as", value_name = "USER")]
    impersonate: Option<String>,
    /// Act as a member of this group.
    #[arg(long = "as-group", value_name = "GROUP", requires = "impersonate")]
    groups: Vec<String>,
    /// How long to wait for an answer, such as 10s.
    #[arg(long, value_name = "TIME")]
    request_timeout: Option<jiff::SignedDuration>,
}

impl Connection {
    pub async fn client(&self) -> Result<Client> {
        let mut config = self.config().await.context("cannot find a Kubernetes cluster")?;
        if self.impersonate.is_some() {
            config.auth_info.impersonate.clone_from(&self.impersonate);
            config.auth_info.impersonate_groups = Some(self.groups.clone());
        }
        let limit: Option<Duration> = self.request_timeout.map(jiff::SignedDuration::unsigned_abs);
        (config.connect_timeout, config.read_timeout) =
            (limit.or(config.connect_timeout), limit.or(config.read_timeout));
        Ok(config.try_into()?)
    }

    async fn config(&self) -> Result<Config> {
        let options =
            KubeConfigOptions { context: self.context.clone(), user: self.user.clone(), cluster: None };
        Ok(match &self.kubeconfig {
            Some(file) => Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?,
            None if self.context.is_some() || self.user.is_some() => {
                Config::from_kubeconfig(&options).await?
            }
            None => Config::infer().await?,
        })
    }

    /// kubectl, with the same cluster and user.
    pub fn kubectl(&self) -> std::process::Command {
        let mut command = std::process::Command::new("kubectl");
        let file = self.kubeconfig.as_ref().map(|file| file.display().to_string());
        let flags = [
            ("kubeconfig", &file),
            ("context", &self.context),
            ("user", &self.user),
            ("as", &self.impersonate),
        ];
        command.args(flags.iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?))));
        command.args(self.groups.iter().map(|group| format!("--as-group={group}")));
        command
    }

    pub fn namespace<'a>(&'a self, client: Option<&'a Client>) -> &'a str {
        self.namespace.as_deref().or(client.map(Client::default_namespace)).unwrap_or("default")
    }
}

/// The API server's own sentence, without the library's dump of the reply.
pub fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!(status.message),
        error => anyhow!("cannot reach the API server: {}", anyhow!(error).root_cause()),
    }
}
