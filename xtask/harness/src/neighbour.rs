//! A second Kubernetes, whose operator is a data plane.

use std::process::Stdio;

use anyhow::{Context, Result};
use ballast_sandbox::Sandbox;
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::{Value, json};
use tokio::{
    process::{Child, Command},
    task::spawn_blocking,
};

use crate::{Namespace, kind, manifests, operator, run};

pub struct Neighbour {
    /// Only its methods that need no kubectl go to the second cluster.
    pub namespace: Namespace,
    /// Its one context has the name [`Neighbour::CONTEXT`].
    pub kubeconfig: Value,
    operator: Option<Child>,
    cluster: ballast_sandbox::Neighbour,
}

impl Neighbour {
    pub const CONTEXT: &str = "west";

    /// It has the CRDs that `program` prints, and a namespace with the name of `home`.
    pub async fn start(program: &str, home: &Namespace, nodes: u8) -> Result<Self> {
        let cluster = spawn_blocking(move || Sandbox::current()?.start_neighbour(nodes)).await??;
        let kubectl = || cluster.0.command("kubectl").map(Command::from);
        let crds = tempfile::NamedTempFile::new()?;
        std::fs::write(&crds, run(Command::new(program).args(["crds", "--systems=cassandra"]), "").await?)?;
        run(kubectl()?.args(["apply", "--server-side", "--filename"]).arg(crds.path()), "").await?;
        run(kubectl()?.args(["wait", "--for=condition=Established", "crds", "--all", "--timeout=5m"]), "")
            .await?;

        let mut kubeconfig: Value = serde_json::from_str(
            &run(kubectl()?.args(["config", "view", "--raw", "--output=json"]), "").await?,
        )?;
        (kubeconfig["contexts"][0]["name"], kubeconfig["current-context"]) =
            (json!(Self::CONTEXT), json!(Self::CONTEXT));
        let file = Kubeconfig::from_yaml(&kubeconfig.to_string())?;
        let client = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?.try_into()?;
        Ok(Self {
            namespace: Namespace::create_through(client, &home.name).await?,
            kubeconfig,
            operator: None,
            cluster,
        })
    }

    /// The Secret and the ClientConfig that lead there.
    pub fn client_config(&self) -> [Value; 2] {
        let spec = json!({"spec": {"kubeConfigSecret": {"name": Self::CONTEXT}}});
        [
            manifests::secret(Self::CONTEXT, &[("kubeconfig", &self.kubeconfig.to_string())]),
            manifests::object(kind::CLIENT_CONFIG, Self::CONTEXT, spec),
        ]
    }

    /// The operator is a process, since that cluster's pods have no route to its API server's Service.
    pub fn run_operator(&mut self, program: &str, options: &[&str]) -> Result<()> {
        let mut command = Command::from(self.cluster.0.command(program)?);
        command.args(["operator", "--systems=cassandra", "--no-leader-election"]).args(options);
        let log = std::fs::File::create(Sandbox::current()?.logs().join("data-plane"))?;
        command.env("K8SSANDRA_CONTROL_PLANE", "false").stdout(Stdio::null()).stderr(log);
        self.operator = Some(command.kill_on_drop(true).spawn()?);
        Ok(())
    }

    /// Loads a database's image and the agent's, and gives the reference of that.
    pub async fn load(&self, database: &'static str) -> Result<String> {
        let home = Namespace { name: operator::namespace(), client: crate::client().await? };
        let deployment = home.get(kind::DEPLOYMENT, "ballast").await?;
        let agent = deployment["spec"]["template"]["spec"]["containers"][0]["image"]
            .as_str()
            .context("no image")?
            .to_owned();
        let there = self.cluster.0.clone();
        spawn_blocking(move || {
            there.load_image(database)?;
            Sandbox::current()?.share_image(&agent, &there).map(|()| agent)
        })
        .await?
    }

    /// Whether the first cluster's pods can reach its API server.
    pub async fn set_reachable(&self, reachable: bool) -> Result<()> {
        let (verb, port) =
            (if reachable { "--delete" } else { "--insert" }, self.cluster.0.api_port().to_string());
        let rule = ["INPUT", "-p", "tcp", "-s", "10.78.0.0/16", "--dport", &port, "-j", "DROP"];
        run(Command::new("iptables").arg(verb).args(rule), "").await.map(drop)
    }
}
