//! Everything that can be said about a manifest, for `check`, `render`, `convert` and the webhook alike.

mod schema;

use std::{mem::ManuallyDrop, sync::OnceLock};

use anyhow::Result;
use ballast_control::{Controller, Object, Preview, Rendered, Settings, System, kind, spelling};
use ballast_core_api::{Definition, Finding};
use kube::Client;
use serde_json::{Value, json};

pub struct Rules {
    controllers: Vec<Controller>,
    /// Never freed, which would take a tenth of a short command's time.
    crds: Vec<(Definition, OnceLock<ManuallyDrop<Value>>)>,
    pub settings: Settings,
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Rules {
    pub fn new(systems: &[System], settings: Settings) -> Self {
        let crds = systems.iter().flat_map(|system| system.crds).map(|crd| (*crd, OnceLock::new())).collect();
        Self { controllers: crate::systems::controllers(systems), crds, settings }
    }

    /// By group and kind, whatever the version.
    pub fn controller(&self, manifest: &Value) -> Option<&Controller> {
        let group = text(&manifest["apiVersion"]).split('/').next();
        self.controllers
            .iter()
            .find(|ours| manifest["kind"] == ours.kind.name && Some(ours.kind.group()) == group)
    }

    /// Whether it is of one of our kinds, or was meant to be.
    pub fn concerns(&self, manifest: &Value) -> bool {
        self.controller(manifest).is_some() || self.misnamed(manifest).is_some()
    }

    /// For a manifest with no controller: a kind that its group of ours lacks, or our kind in a misspelt group.
    fn misnamed(&self, manifest: &Value) -> Option<Finding> {
        let (group, name) = (text(&manifest["apiVersion"]).split('/').next()?, manifest["kind"].as_str()?);
        let kinds = || self.controllers.iter().map(|controller| controller.kind);
        let in_group: Vec<_> = kinds().filter(|kind| kind.group() == group).map(|kind| kind.name).collect();
        if in_group.is_empty() {
            let meant =
                spelling::closest(group, kinds().filter(|kind| kind.name == name).map(|kind| kind.group()))?;
            let cause = format!("There is no group {group}.");
            return Some(Finding::error(
                "InvalidValue",
                "apiVersion",
                cause,
                format!("Did you mean `{meant}`?"),
            ));
        }
        let fix = match spelling::closest(name, in_group.iter().copied()) {
            Some(meant) => format!("Did you mean `{meant}`?"),
            None => format!("Use one of {}.", in_group.join(", ")),
        };
        Some(Finding::error(
            "NotSupported",
            "kind",
            format!("Ballast serves no kind {name} in {group}."),
            fix,
        ))
    }

    /// What the API server would object to. It also fills in the namespace.
    pub fn admit(&self, manifest: &mut Value, namespace: &str) -> Vec<Finding> {
        let Some(kind) = self.controller(manifest).map(|controller| controller.kind) else {
            return Vec::from_iter(self.misnamed(manifest));
        };
        let name = format!("{}.{}", kind.plural, kind.group());
        let own = self.crds.iter().filter(|(definition, _)| (definition.name)() == name);
        let crds = own.map(|(definition, crd)| crd.get_or_init(|| ManuallyDrop::new((definition.build)())));
        let mut versions = crds.filter_map(|crd| crd["spec"]["versions"].as_array()).flatten();
        let served = versions
            .find(|version| manifest["apiVersion"] == format!("{}/{}", kind.group(), text(&version["name"])));
        let Some(root) = served.map(|version| &version["schema"]["openAPIV3Schema"]) else {
            let cause = format!(
                "A {} has apiVersion {}, not {}.",
                kind.name,
                kind.api_version,
                text(&manifest["apiVersion"])
            );
            return vec![Finding::error(
                "InvalidValue",
                "apiVersion",
                cause,
                "Correct it, or run `ballast convert`.",
            )];
        };
        // An exported object has one, which applying it ignores.
        manifest.as_object_mut().and_then(|fields| fields.remove("status"));
        let mut findings = schema::check(manifest, root);
        if text(&manifest["metadata"]["name"]).is_empty() {
            findings.push(Finding::error(
                "Required",
                "metadata.name",
                "It is missing, or is not a string.",
                "Add it.",
            ));
        } else if text(&manifest["metadata"]["namespace"]).is_empty() {
            manifest["metadata"]["namespace"] = json!(namespace);
        }
        findings
    }

    /// The API server's objections and then the operator's, with every object that the manifest becomes.
    pub fn review(&self, manifest: &mut Value, namespace: &str) -> Rendered {
        let mut findings = self.admit(manifest, namespace);
        if findings.iter().any(|finding| finding.is_error() && finding.code != "UnknownField") {
            return Rendered { objects: Vec::new(), findings };
        }
        let mut rendered = self.render(manifest);
        rendered.findings.retain(|ours| findings.iter().all(|theirs| theirs.field != ours.field));
        findings.append(&mut rendered.findings);
        rendered.objects.retain(|_| !findings.iter().any(Finding::is_error));
        Rendered { objects: rendered.objects, findings }
    }

    /// A child that is itself a resource is followed by its own objects. Its findings are among its parent's.
    pub fn render(&self, manifest: &Value) -> Rendered {
        let Some(controller) = self.controller(manifest) else {
            return Rendered { objects: Vec::new(), findings: Vec::new() };
        };
        let Rendered { objects, findings } = controller.render(manifest, &self.settings);
        let with_its_own = |object: Object| {
            let own = self.render(&object.body).objects;
            [object].into_iter().chain(own)
        };
        Rendered { objects: objects.into_iter().flat_map(with_its_own).collect(), findings }
    }

    /// What is wrong with the Secrets and ConfigMaps that a sound manifest names. `objects` are what it becomes.
    pub async fn check_references(
        &self,
        manifest: &Value,
        objects: &[Object],
        client: &Client,
    ) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for (controller, resource) in self.family(manifest, objects) {
            let found = controller.check_references(resource, &self.settings, client.clone()).await?;
            findings.extend(found.into_iter().map(|finding| self.restate(manifest, resource, finding)));
        }
        let generated = objects.iter().filter(|object| object.kind == kind::SECRET);
        let absences: Vec<_> =
            generated.map(|secret| format!("Secret {} does not exist", secret.name())).collect();
        findings.retain(|finding| !absences.iter().any(|absence| finding.cause.starts_with(absence)));
        Ok(findings)
    }

    /// What applying a sound manifest would do, to the resource and then to each of its children.
    pub async fn preview(
        &self,
        manifest: &Value,
        objects: &[Object],
        client: &Client,
    ) -> Result<Vec<Preview>> {
        let mut previews = Vec::new();
        for (controller, resource) in self.family(manifest, objects) {
            let Preview { refusals, restarts } =
                controller.preview(resource, &self.settings, client.clone()).await?;
            let refusals =
                refusals.into_iter().map(|finding| self.restate(manifest, resource, finding)).collect();
            previews.push(Preview { refusals, restarts });
        }
        Ok(previews)
    }

    fn family<'a>(&'a self, manifest: &'a Value, objects: &'a [Object]) -> Vec<(&'a Controller, &'a Value)> {
        let resources = [manifest].into_iter().chain(objects.iter().map(|object| &object.body));
        resources.filter_map(|resource| Some((self.controller(resource)?, resource))).collect()
    }

    fn restate(&self, manifest: &Value, about: &Value, finding: Finding) -> Finding {
        match self.controller(manifest).filter(|_| about["kind"] != manifest["kind"]) {
            Some(parent) => {
                parent.restate(manifest, &self.settings, text(&about["metadata"]["name"]), finding)
            }
            None => finding,
        }
    }
}
