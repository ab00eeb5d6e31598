//! `ballast render` and `ballast images`: what manifests become, offline.

use std::{collections::BTreeSet, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, bail};
use ballast_control::{Controller, Settings};
use serde_json::{Value, json};

use crate::{
    options::{Cluster, Images},
    print, systems, yaml,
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
struct Rendering {
    controllers: Vec<Controller>,
    settings: Settings,
    objects: Vec<Value>,
    resources: usize,
    refused: bool,
}

impl Rendering {
    fn of(files: &[PathBuf], namespace: &str, settings: Settings) -> Result<Self> {
        let controllers = systems::controllers(&systems::all());
        let mut rendering = Self { controllers, settings, objects: Vec::new(), resources: 0, refused: false };
        for file in files {
            let place = file.display().to_string();
            let manifests = yaml::read_file(file).with_context(|| format!("cannot read {place}"))?;
            for (index, mut manifest) in manifests.into_iter().enumerate() {
                rendering
                    .admit(&mut manifest, namespace)
                    .with_context(|| format!("{place}: object {}", index + 1))?;
                rendering.add(&manifest, &place);
            }
        }
        if rendering.resources == 0 && !files.is_empty() {
            eprintln!("warning: the input has no resource of a kind that Ballast serves");
        }
        Ok(rendering)
    }

    /// What the API server would see to before the operator met the resource.
    fn admit(&self, manifest: &mut Value, namespace: &str) -> Result<()> {
        let (Some(api_version), Some(kind)) = (manifest["apiVersion"].as_str(), manifest["kind"].as_str())
        else {
            bail!("it has no `apiVersion` or no `kind`, so it is not a Kubernetes manifest");
        };
        if self.controller(manifest).is_none() {
            let group = api_version.split('/').next();
            let mut kinds = self.controllers.iter().map(|controller| controller.kind);
            return match kinds.find(|ours| ours.name == kind && Some(ours.group()) == group) {
                Some(ours) => bail!("a {kind} has apiVersion {}, not {api_version}", ours.api_version),
                None => Ok(()),
            };
        }
        if manifest["metadata"]["name"].as_str().is_none_or(str::is_empty) {
            bail!("the {kind} has no `metadata.name`, or it is not a string");
        }
        if manifest["metadata"]["namespace"].as_str().is_none_or(str::is_empty) {
            manifest["metadata"]["namespace"] = json!(namespace);
        }
        Ok(())
    }

    /// A child that is itself a resource, such as a K8ssandraCluster's datacenter, is rendered in turn.
    fn add(&mut self, manifest: &Value, place: &str) {
        let Some(controller) = self.controller(manifest) else { return };
        let name = manifest["metadata"]["name"].as_str().unwrap_or_default();
        let place = format!("{place}: {} {name}", controller.kind.name);
        let rendered = controller.render(manifest, &self.settings);
        self.resources += 1;
        for finding in rendered.findings {
            self.refused |= finding.is_error();
            let severity = if finding.is_error() { "error" } else { "warning" };
            eprintln!("{severity}[{}]: {place}: {finding}", finding.code);
        }
        for object in rendered.objects {
            self.objects.push(object.body.clone());
            self.add(&object.body, &place);
        }
    }

    fn controller(&self, manifest: &Value) -> Option<&Controller> {
        let serves = |controller: &&Controller| {
            manifest["apiVersion"] == controller.kind.api_version && manifest["kind"] == controller.kind.name
        };
        self.controllers.iter().find(serves)
    }

    fn exit_code(&self) -> ExitCode {
        if self.refused { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}
