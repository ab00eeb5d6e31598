//! `cargo xtask dist`

use anyhow::Result;
use ballast_sandbox::{cmd, process::Run, tools};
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
    println!("Wrote {}", build.binary.display());
    println!("Wrote {}, named {}", build.archive.display(), build.reference);
    if let Some(reference) = &options.push {
        cmd!(tools::program("crane")?, "push", "--", build.archive, reference).show()?;
    }
    Ok(())
}
