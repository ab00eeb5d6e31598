//! `ballast cql` and `ballast nodetool`: Cassandra's own tools, in one of its pods, as the superuser.

use std::{
    io::{self, IsTerminal, Write},
    process::{Command, ExitCode, Stdio},
};

use anyhow::{Context, Result, ensure};
use ballast_agent::cassandra::{login::Login, protocol::RUN_COMMAND};
use ballast_cassandra::{DATACENTER, names};
use ballast_control::{Reader, kind, live::Pod, secret::Secret};
use serde_json::{Value, json};

use crate::{connection::Connection, daily::resource::Target, datacenters, rules::text};

#[derive(clap::Args)]
pub struct Console {
    /// Such as k8ssandracluster/demo or cassandradatacenter/dc1.
    #[arg(value_name = "KIND/NAME")]
    target: Target,
    /// The default is the first that is ready.
    #[arg(long)]
    pod: Option<String>,
    #[command(flatten)]
    connection: Connection,
    /// For the tool. Put `--` before them if one starts with a dash.
    arguments: Vec<String>,
}

impl Console {
    pub async fn run(self, tool: &str) -> Result<ExitCode> {
        let (pod, login) = self.find().await?;
        let has_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
        let mut shell = self.agent(&pod, has_terminal);
        shell.args(["shell", tool]);
        if let Some(login) = login {
            shell.args(["--login", &self.leave(&pod, &login)?]);
        }
        let status = shell.arg("--").args(&self.arguments).status().context("cannot run kubectl")?;
        Ok(status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
    }

    /// With no Secret, the pod may have a login of its own.
    async fn find(&self) -> Result<(Pod, Option<Login>)> {
        let client = self.connection.client().await?;
        let resource = self.target.find(&client, self.connection.namespace(Some(&client))).await?;
        ensure!(resource.is_cassandra(), "{} is not Cassandra", resource.title());
        let (reader, all) = (Reader::uncached(client.clone()), datacenters::of(&client, &resource).await?);
        for datacenter in &all {
            let Some(live) = reader.get::<Value>(DATACENTER, &datacenter.namespace, &datacenter.name).await?
            else {
                continue;
            };
            let names = names::Names::new(text(&live["spec"]["clusterName"]), &datacenter.name);
            let pods: Vec<Pod> = reader
                .labelled(kind::POD, &datacenter.namespace, (names::CLUSTER_LABEL, &names.cluster_label))
                .await?;
            let mut own = pods
                .into_iter()
                .filter(|pod| pod.metadata.label(names::DATACENTER_LABEL) == Some(&names.datacenter_label));
            let Some(pod) = own.find(|pod| self.pod.as_ref().map_or(pod.ready(), |name| pod.name() == name))
            else {
                continue;
            };
            let name = live["spec"]["superuserSecretName"].as_str().filter(|name| !name.is_empty());
            let name = name.map_or(names.superuser_secret(), String::from);
            let secret: Option<Secret> = reader.get(kind::SECRET, &datacenter.namespace, &name).await?;
            let login = secret.and_then(|secret| {
                Some(Login { username: secret.text("username")?, password: secret.text("password")? })
            });
            return Ok((pod, login));
        }
        all.into_iter().try_for_each(|datacenter| datacenter.here().map(drop))?;
        let wanted = self
            .pod
            .as_ref()
            .map_or("that is ready; `ballast why` says more, and --pod picks any", String::as_str);
        anyhow::bail!("{} has no pod {wanted}", resource.title())
    }

    fn agent(&self, pod: &Pod, with_terminal: bool) -> Command {
        let mut kubectl = self.connection.kubectl();
        kubectl.args([
            "exec",
            "--stdin",
            "--namespace",
            &pod.metadata.namespace,
            pod.name(),
            "--container",
            names::SERVER_CONTAINER,
        ]);
        kubectl.args(with_terminal.then_some("--tty")).arg("--").args(&RUN_COMMAND[..3]);
        kubectl
    }

    /// Gives the file in the pod that holds it. Command lines end up in audit logs.
    fn leave(&self, pod: &Pod, login: &Login) -> Result<String> {
        let mut command = self.agent(pod, false);
        command.arg("leave-login").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().context("cannot run kubectl")?;
        // If kubectl has failed already, its status says so.
        child.stdin.take().map(|mut input| input.write_all(json!(login).to_string().as_bytes()));
        let output = child.wait_with_output()?;
        ensure!(
            output.status.success(),
            "cannot hand the login to pod {}, which must run this release's agent",
            pod.name()
        );
        Ok(String::from_utf8(output.stdout)?.trim().into())
    }
}
