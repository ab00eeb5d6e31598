//! `ballast install`.

mod cluster;
pub mod objects;
pub mod webhook;

use std::time::Duration;

use anyhow::Result;
use ballast_control::{Kind, Object};
pub use objects::NAME;
use serde_json::json;

use self::cluster::Target;
use crate::{
    connection::Connection,
    options::{Cluster, Systems},
    print, systems, yaml,
};

const NAMESPACE: Kind = Kind::new("v1", "Namespace", "namespaces").cluster_scoped();
const CRD: Kind =
    Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")
        .cluster_scoped();

#[derive(clap::Args)]
#[command(mut_arg("namespace", |option| option.help("The operator's own, which is created if it is missing. The default is ballast-system")))]
pub struct Install {
    /// Print the objects, and touch no cluster.
    #[arg(long)]
    dry_run: bool,
    /// Replace CRDs that another operator installed. Stop that operator first.
    #[arg(long)]
    replace_crds: bool,
    /// How long to wait for the operator.
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u64,
    #[command(flatten)]
    systems: Systems,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    connection: Connection,
}

impl Install {
    pub async fn run(self) -> Result<()> {
        let (systems, settings) = (self.systems.chosen(), self.cluster.settings());
        let home = self.connection.namespace.as_deref().unwrap_or("ballast-system");
        let crds = systems::crds(&systems)
            .into_iter()
            .map(|body| Object { body, ..Object::new(CRD, "", "", json!({})) });
        let crds: Vec<_> = crds.collect();
        let namespace = Object::new(NAMESPACE, "", home, json!({}));
        let operator = objects::all(home, &systems, &settings);
        if self.dry_run {
            return Ok(print(&yaml::write(&[crds, vec![namespace], operator].concat())?)?);
        }

        let target = Target(self.connection.client().await?);
        if !self.replace_crds {
            target.refuse_foreign_crds(&crds).await?;
        }
        let patience = Duration::from_secs(self.timeout);
        eprintln!("Applying {} CRDs", crds.len());
        target.install_crds(&crds, patience).await?;
        eprintln!("Applying the operator to namespace {home}");
        for object in [&namespace].into_iter().chain(&operator) {
            target.apply(object).await?;
        }
        target.await_operator(home, patience).await?;
        target.revoke_other_grants(home, &operator).await?;
        eprintln!("Ballast is serving");
        Ok(())
    }
}
