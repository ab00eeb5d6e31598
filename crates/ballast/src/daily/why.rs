//! `ballast why`: from a resource down to what holds it up.

use std::{fmt::Write, process::ExitCode};

use anyhow::Result;
use ballast_control::{Reader, kind, live::Pod};
use ballast_core_api::Finding;

use super::{
    inventory::{Inventory, title},
    resource::{Resource, Target, UNSEEN},
};
use crate::{connection::Connection, install::objects::SELECTOR, print};

#[derive(clap::Args)]
pub struct Why {
    /// Such as tenant/store or k8c/demo.
    #[arg(value_name = "KIND/NAME")]
    target: Target,
    #[command(flatten)]
    connection: Connection,
}

impl Why {
    pub async fn run(self) -> Result<ExitCode> {
        let client = self.connection.client().await?;
        let (namespace, reader) =
            (self.connection.namespace(Some(&client)), Reader::uncached(client.clone()));
        let resource = self.target.find(&client, namespace).await?;
        let ready = resource.ready();
        let state = if ready.holds() { "is ready".into() } else { format!("is not ready: {}", ready.reason) };
        let mut text = format!("{} {state}\n", resource.title());
        let (errors, warnings): (Vec<_>, Vec<_>) =
            resource.status.findings.iter().partition(|finding| finding.is_error());
        match errors.split_first() {
            _ if ready.reason == UNSEEN => {
                writeln!(text, "\nCause  {}\nFix    {}", ready.message, operator_advice(&reader).await)?;
            }
            Some((root, rest)) => {
                text += &chain(&resource, root, &Inventory::of(&reader, namespace).await?);
                writeln!(text, "\nCause  {}\nField  {}\nFix    {}", root.cause, root.field, root.fix)?;
                text += &further("Also", rest);
            }
            None if ready.holds() => {}
            None => writeln!(text, "\nNothing is known to be wrong. {}", ready.message)?,
        }
        text += &further("Warnings", &warnings);
        print(&text)?;
        Ok(if ready.holds() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn chain(resource: &Resource, finding: &Finding, inventory: &Inventory) -> String {
    let Some(name) = &finding.object else { return String::new() };
    let object = inventory.0.iter().find(|object| title(object) == *name);
    let lineage = object.into_iter().flat_map(|object| inventory.lineage(object));
    let mut steps: Vec<_> =
        lineage.take_while(|above| above["metadata"]["uid"] != resource.metadata.uid).map(title).collect();
    if steps.is_empty() {
        steps.push(name.clone());
    }
    steps
        .iter()
        .rev()
        .enumerate()
        .map(|(depth, step)| ["   ".repeat(depth), format!("└─ {step}\n")].concat())
        .collect()
}

pub(super) fn further(heading: &str, findings: &[&Finding]) -> String {
    let lines = findings.iter().map(|finding| format!("  [{}] {finding}\n", finding.code));
    [format!("\n{heading}\n")].into_iter().filter(|_| !findings.is_empty()).chain(lines).collect()
}

async fn operator_advice(reader: &Reader) -> String {
    let Ok(pods) = reader.labelled::<Pod>(kind::POD, "", SELECTOR).await else {
        return "See that the operator runs, and serves this namespace.".into();
    };
    match (pods.iter().find(|pod| pod.ready()), pods.first()) {
        (Some(pod), _) => format!(
            "Try again. If it lasts, see that the operator in namespace {} serves this system and namespace.",
            pod.metadata.namespace
        ),
        (None, Some(pod)) => format!(
            "Mend the operator in namespace {}. {}",
            pod.metadata.namespace,
            pod.trouble().unwrap_or_default()
        ),
        (None, None) => "No operator runs. Start one with `ballast install`.".into(),
    }
}
