//! `cargo xtask dist`

use anyhow::Result;
use ballast_sandbox::{cmd, files, process::Run, tools};
use clap::Args;

use crate::image::{self, Profile};

#[derive(Args)]
pub struct Options {
    /// Also push the image under this name, with the credentials of `docker login`.
    #[arg(long, value_name = "REF")]
    push: Option<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let build = image::build(Profile::Release)?;
    files::link(&build.binary.with_file_name("kubectl-ballast"), "ballast")?;
    println!("Wrote {}, with the link kubectl-ballast beside it", build.binary.display());
    println!("Wrote {}, named {}", build.archive.display(), build.reference);
    if let Some(reference) = &options.push {
        cmd!(tools::program("crane")?, "push", "--", build.archive, reference).show()?;
    }
    Ok(())
}
