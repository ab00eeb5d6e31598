//! A system as the binary sees it, with its drivers' types erased.

use anyhow::Result;
use ballast_core_api::{Definition, Finding};
use futures::{
    FutureExt,
    future::{BoxFuture, ready},
};
use kube::Client;
use serde_json::{Value, json};

use crate::{
    Driver, GoodBackup, Kind, Object, Preview, Settings, Watch,
    directive::{self, Policy},
    kind,
    runtime::{
        inspect,
        pass::{self, Next, Pass},
    },
};

pub struct System {
    /// As `--systems` spells it.
    pub name: &'static str,
    pub crds: &'static [Definition],
    /// The images used where a manifest names none. A tag that follows a spec field is `<version>`.
    pub images: Vec<String>,
    pub controllers: Vec<Controller>,
}

/// One [`Driver`].
#[derive(Clone)]
pub struct Controller {
    pub kind: Kind,
    pub(crate) watches: Vec<Watch>,
    pub(crate) pass: fn(Pass) -> BoxFuture<'static, Next>,
    extra_rules: Vec<Rule>,
    render: fn(&Value, &Settings) -> Rendered,
    references: fn(Pass) -> BoxFuture<'static, Result<Vec<Finding>>>,
    preview: fn(Pass) -> BoxFuture<'static, Result<Preview>>,
    restate: fn(&Value, &Settings, &str, Finding) -> Finding,
    /// False for a job, a schedule and the like.
    pub is_database: bool,
    pub(crate) spans_clusters: bool,
    pub good_backup: Option<fn(&Value) -> Option<GoodBackup>>,
}

/// What a manifest becomes. It has no objects if a finding is an error.
#[derive(Debug)]
pub struct Rendered {
    pub objects: Vec<Object>,
    pub findings: Vec<Finding>,
}

/// An RBAC rule.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    pub kind: Kind,
    pub subresource: Option<&'static str>,
    pub verbs: &'static [&'static str],
    /// Empty means every name.
    pub names: &'static [&'static str],
}

impl Rule {
    pub const fn new(kind: Kind, verbs: &'static [&'static str]) -> Self {
        Self { kind, subresource: None, verbs, names: &[] }
    }

    pub const fn subresource(self, subresource: &'static str) -> Self {
        Self { subresource: Some(subresource), ..self }
    }

    pub const fn names(self, names: &'static [&'static str]) -> Self {
        Self { names, ..self }
    }
}

impl Controller {
    pub fn of<D: Driver>() -> Self {
        let mut watches = D::watches();
        watches.push(Watch::all(kind::SECRET));
        Self {
            kind: D::KIND,
            watches,
            pass: |pass| pass::run::<D>(pass).boxed(),
            extra_rules: D::rules(),
            render: render::<D>,
            references: |pass| inspect::references::<D>(pass).boxed(),
            preview: |pass| inspect::preview::<D>(pass).boxed(),
            restate: inspect::restate::<D>,
            is_database: D::IS_DATABASE,
            spans_clusters: D::SPANS_CLUSTERS,
            good_backup: D::GOOD_BACKUP,
        }
    }

    /// For a kind that a data plane leaves to the control plane. Each of its resources says so.
    pub(crate) fn inert(kind: Kind) -> Self {
        Self {
            kind,
            watches: Vec::new(),
            pass: |pass| pass::run_inert(pass).boxed(),
            extra_rules: Vec::new(),
            render: |manifest, _| Rendered { objects: Vec::new(), findings: pass::inert(manifest) },
            references: |_| ready(Ok(Vec::new())).boxed(),
            preview: |_| ready(Ok(Preview::default())).boxed(),
            restate: |_, _, _, finding| finding,
            is_database: false,
            spans_clusters: true,
            good_backup: None,
        }
    }

    /// `manifest` must have a name and a namespace.
    pub fn render(&self, manifest: &Value, settings: &Settings) -> Rendered {
        (self.render)(manifest, settings)
    }

    /// What is wrong with the Secrets and ConfigMaps that a sound manifest names.
    pub async fn check_references(
        &self,
        manifest: &Value,
        settings: &Settings,
        client: Client,
    ) -> Result<Vec<Finding>> {
        (self.references)(Pass::detached(self.kind, manifest, settings, client)).await
    }

    /// Compares a sound manifest with the spec that was last accepted under its name.
    pub async fn preview(&self, manifest: &Value, settings: &Settings, client: Client) -> Result<Preview> {
        (self.preview)(Pass::detached(self.kind, manifest, settings, client)).await
    }

    /// See [`Driver::restate`].
    pub fn restate(&self, manifest: &Value, settings: &Settings, child: &str, finding: Finding) -> Finding {
        (self.restate)(manifest, settings, child, finding)
    }

    /// Everything that the operator needs to be allowed in order to run this kind.
    pub fn rules(&self) -> Vec<Rule> {
        let children = self.watches.iter().map(|watch| watch.kind);
        children
            .map(|kind| Rule::new(kind, &["get", "list", "watch", "create", "patch", "delete"]))
            .chain([
                Rule::new(self.kind, &["get", "list", "watch", "patch"]),
                Rule::new(self.kind, &["patch"]).subresource("status"),
                Rule::new(kind::EVENT, &["create", "list"]),
                Rule::new(kind::NETWORK_POLICY, &["list"]),
            ])
            .chain(self.extra_rules.iter().cloned())
            .collect()
    }
}

fn render<D: Driver>(manifest: &Value, settings: &Settings) -> Rendered {
    let resource = match pass::parse::<D>(manifest) {
        Ok(resource) => resource,
        Err(finding) => return Rendered { objects: Vec::new(), findings: vec![finding] },
    };
    let mut resolved = D::resolve(&resource, settings);
    if D::IS_DATABASE {
        Policy::read(&directive::annotations(manifest), &mut resolved.findings);
    }
    let namespace = manifest["metadata"]["namespace"].as_str().unwrap_or_default();
    let generated = |name: String| {
        let note = json!({"ballast.dev/generated": "The operator fills this in."});
        Object::new(kind::SECRET, namespace, &name, json!({"metadata": {"annotations": note}}))
    };
    let objects = resolved.accepted().map_or_else(Vec::new, |model| {
        let secrets = D::generated_secrets(model).into_iter().map(generated);
        secrets.chain(D::objects(model, &D::Applied::default())).collect()
    });
    Rendered { objects, findings: resolved.findings }
}
