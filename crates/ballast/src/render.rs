//! `ballast render` and `ballast images`: what manifests become, offline.

use std::{collections::BTreeSet, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use ballast_control::Settings;
use serde_json::Value;

use crate::{
    options::{Cluster, Images},
    print,
    rules::{Rules, text},
    systems, yaml,
};

#[derive(clap::Args)]
pub struct Render {
    /// Manifests in YAML or JSON; `-` is standard input. Kinds that are not Ballast's are skipped.
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The namespace of resources that name none.
    #[arg(long, short, default_value = "default")]
    namespace: String,
    #[command(flatten)]
    cluster: Cluster,
}

impl Render {
    pub fn run(self) -> Result<ExitCode> {
        let rendering = Rendering::of(&self.files, &self.namespace, self.cluster.settings())?;
        print(&yaml::write(&rendering.objects)?)?;
        Ok(rendering.exit_code())
    }
}

/// With a registry, each line also has the reference that the mirror must serve.
pub fn list_images(files: &[PathBuf], images: &Images) -> Result<ExitCode> {
    let settings = images.settings();
    let rendering = Rendering::of(files, "default", Settings { registry: None, ..settings.clone() })?;
    let mut sources = BTreeSet::from([settings.agent_image.clone()]);
    if files.is_empty() {
        sources.extend(systems::all().into_iter().flat_map(|system| system.images));
    }
    for object in &rendering.objects {
        let pod = object.pointer("/spec/template/spec").unwrap_or(&object["spec"]);
        let containers =
            ["initContainers", "containers"].iter().filter_map(|list| pod[list].as_array()).flatten();
        sources.extend(containers.filter_map(|container| container["image"].as_str()).map(String::from));
    }
    for source in sources {
        let mirrored = settings.registry.as_ref().map(|_| format!(" {}", settings.image(&source)));
        print(&format!("{source}{}\n", mirrored.unwrap_or_default()))?;
    }
    Ok(rendering.exit_code())
}

/// Findings go to standard error as they are met.
#[derive(Default)]
struct Rendering {
    objects: Vec<Value>,
    refused: bool,
}

impl Rendering {
    fn of(files: &[PathBuf], namespace: &str, settings: Settings) -> Result<Self> {
        let (rules, mut rendering, mut has_resources) =
            (Rules::new(&systems::all(), settings), Self::default(), false);
        for file in files {
            let place = file.display();
            for mut manifest in yaml::read_file(file).with_context(|| format!("cannot read {place}"))? {
                let is_manifest = manifest["apiVersion"].is_string() && manifest["kind"].is_string();
                ensure!(
                    is_manifest,
                    "{place}: a document has no `apiVersion` or no `kind`, so it is not a Kubernetes manifest"
                );
                has_resources |= rules.concerns(&manifest);
                let rendered = rules.review(&mut manifest, namespace);
                for finding in rendered.findings {
                    rendering.refused |= finding.is_error();
                    let severity = if finding.is_error() { "error" } else { "warning" };
                    let (kind, name) = (text(&manifest["kind"]), text(&manifest["metadata"]["name"]));
                    eprintln!("{severity}[{}]: {place}: {kind} {name}: {finding}", finding.code);
                }
                rendering.objects.extend(rendered.objects.into_iter().map(|object| object.body));
            }
        }
        if !has_resources && !files.is_empty() {
            eprintln!("warning: the input has no resource of a kind that Ballast serves");
        }
        Ok(rendering)
    }

    fn exit_code(&self) -> ExitCode {
        if self.refused { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}
