//! `ballast convert`: old formats to current manifests.

mod chart;
mod dated;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, bail};
use ballast_control::{Settings, merge};

use crate::{print, rules::Rules, systems, yaml};

#[derive(clap::Args)]
pub struct Convert {
    /// Values for the k8ssandra 1.x chart, or manifests; - is standard input.
    file: PathBuf,
    /// The name of the Helm release, which names the cluster.
    #[arg(long, default_value = "k8ssandra")]
    release: String,
}

impl Convert {
    /// What could not be carried over goes to standard error.
    pub fn run(self) -> Result<ExitCode> {
        let place = self.file.display();
        let rules = Rules::new(&systems::all(), Settings::default());
        let (mut objects, mut notes) =
            (yaml::read_file(&self.file).with_context(|| format!("cannot read {place}"))?, Vec::new());
        for object in &mut objects {
            if object["kind"].is_string() {
                dated::modernise(object, &rules, &mut notes);
            } else if chart::has_values(object) {
                *object = chart::cluster(object, &self.release, &mut notes)?;
            } else {
                bail!("{place} holds neither manifests nor values for the k8ssandra 1.x chart");
            }
            merge::drop_nulls(object);
        }
        print(&yaml::write(&objects)?)?;
        for note in notes {
            eprintln!("note: {note}");
        }
        let findings = objects.iter_mut().flat_map(|object| rules.review(object, "default").findings);
        let errors: Vec<_> = findings.filter(ballast_core_api::Finding::is_error).collect();
        for error in &errors {
            eprintln!("error[{}]: {error}", error.code);
        }
        Ok(if errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
