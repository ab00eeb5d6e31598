//! `cargo xtask bench`

use anyhow::Result;
use ballast_sandbox::{DnsCache, Sandbox, Shape, process::Run, tools};
use clap::Args;

use crate::{
    demo,
    image::{self, Profile},
    sandbox, stage,
};

const BACKUP: &str = "backup";
const COMMANDS: &str = "commands";

#[derive(Args)]
pub struct Options {
    /// The default is all of them.
    #[arg(value_parser = ["etcd", "minio", "cassandra", "restarts", BACKUP, COMMANDS])]
    subjects: Vec<String>,
    /// Only with the DNS cache in this state. The default is both.
    #[arg(long)]
    dns_cache: Option<DnsCache>,
    /// How many runs each median is taken from.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
}

pub fn run(options: &Options) -> Result<()> {
    let sandbox = Sandbox::named("bench")?;
    let wanted =
        |subject: &str| options.subjects.is_empty() || options.subjects.iter().any(|given| given == subject);
    sandbox::fetch(&demo::IMAGES)?;
    if wanted(BACKUP) {
        stage("Backups, beside Medusa and mc", || {
            let (transfer, timer) = (image::transfer_example()?, image::harness_program("bench")?);
            tools::medusa()?;
            let _guard = sandbox.up(Shape { nodes: 0, ..Shape::default() })?;
            sandbox
                .command(timer)?
                .arg(format!("--runs={}", options.runs))
                .arg("--backup")
                .arg(transfer)
                .show()
        })?;
    }
    if options.subjects == [BACKUP] {
        return Ok(());
    }
    let (build, timer) =
        stage("Building", || Ok((image::build(Profile::Release)?, image::harness_program("bench")?)))?;
    if wanted(COMMANDS) {
        stage("The command line, the webhook and faults", || {
            let _guard = sandbox.up(Shape::default())?;
            build.install(&sandbox, &[])?;
            sandbox
                .command(&timer)?
                .arg(format!("--runs={}", options.runs))
                .arg("--commands")
                .arg(&build.binary)
                .show()
        })?;
    }
    if !["etcd", "minio", "cassandra", "restarts"].into_iter().any(wanted) {
        return Ok(());
    }
    for dns_cache in options.dns_cache.map_or(vec![DnsCache::Off, DnsCache::On], |only| vec![only]) {
        stage(&format!("Time to serve, with the DNS cache {dns_cache}"), || {
            let _guard = sandbox.up(Shape { dns_cache, ..Shape::default() })?;
            demo::IMAGES.iter().try_for_each(|image| sandbox.load_image(image))?;
            build.install(&sandbox, &[])?;
            sandbox.command(&timer)?.arg(format!("--runs={}", options.runs)).args(&options.subjects).show()
        })?;
    }
    Ok(())
}
