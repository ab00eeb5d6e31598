//! `cargo xtask demo`

use anyhow::{Result, ensure};
use ballast_sandbox::{Sandbox, Shape, images, process::Run};

use crate::{
    image::{self, Profile},
    sandbox, stage,
};

/// Those of `examples/`.
pub const IMAGES: [&str; 3] = [images::ETCD, images::MINIO, images::CASSANDRA_4_1];

const NEXT_STEPS: &str = "
All three are still running, in namespace demo. To go on:

  cargo xtask sandbox run kubectl get -n demo etcdclusters.etcd-operator.cozystack.io,tenants,k8ssandraclusters,pods
  cargo xtask sandbox run bash      # a shell with kubectl, helm, etcdctl and mc
  cargo xtask sandbox node kill 2   # cut a node's power; `node start 2` brings it back
  cargo xtask sandbox down          # delete it all

docs/install.md says how to install Ballast in a cluster of your own.";

pub fn run() -> Result<()> {
    let sandbox = Sandbox::named(sandbox::DEFAULT)?;
    ensure!(!sandbox.is_running(), "a sandbox is running already; `cargo xtask sandbox down` deletes it");
    stage("Fetching Kubernetes and the databases (slow only the first time)", || sandbox::fetch(&IMAGES))?;
    let (build, tour) =
        stage("Building Ballast", || Ok((image::build(Profile::Dev)?, image::harness_program("demo")?)))?;
    let start = |title: &str| {
        let guard = stage(title, || {
            let guard = sandbox.up(Shape::default())?;
            IMAGES.iter().try_for_each(|image| sandbox.load_image(image)).map(|()| guard)
        })?;
        stage("Installing Ballast", || build.install(&sandbox, &[])).map(|()| guard)
    };
    let (first, bucket) = (start("Starting a Kubernetes of three nodes")?, tempfile::tempdir()?);
    stage("Applying examples/", || sandbox.command(&tour)?.arg(bucket.path()).show())?;
    drop(first);
    let guard = start("Deleting that Kubernetes, and starting another")?;
    stage("Recovering from the manifests and the bucket", || {
        sandbox.command(&tour)?.arg(bucket.path()).arg("--again").show()
    })?;
    guard.keep()?;
    println!("{NEXT_STEPS}");
    Ok(())
}
