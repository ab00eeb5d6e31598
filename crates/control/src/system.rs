//! A system as the binary sees it, with its drivers' types erased.

use ballast_core_api::Finding;
use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use crate::{
    Driver, Kind, Object, Settings, Watch, kind, merge,
    runtime::pass::{self, Next, Pass},
};

pub struct System {
    /// As `--systems` spells it.
    pub name: &'static str,
    pub crds: fn() -> Vec<CustomResourceDefinition>,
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
        }
    }

    /// For a kind that is stored but not acted on. Each of its resources says so, since a backup schedule
    /// that silently did nothing would be worse than none.
    pub fn inert(kind: Kind) -> Self {
        Self {
            kind,
            watches: Vec::new(),
            pass: |pass| pass::run_inert(pass).boxed(),
            extra_rules: Vec::new(),
            render: |manifest, _| Rendered { objects: Vec::new(), findings: vec![pass::inert(manifest)] },
        }
    }

    /// `manifest` must have a name and a namespace.
    pub fn render(&self, manifest: &Value, settings: &Settings) -> Rendered {
        (self.render)(manifest, settings)
    }

    /// Everything that the operator needs to be allowed in order to run this kind.
    pub fn rules(&self) -> Vec<Rule> {
        let children = self.watches.iter().map(|watch| watch.kind);
        children
            .map(|kind| Rule::new(kind, &["get", "list", "watch", "create", "patch", "delete"]))
            .chain([
                Rule::new(self.kind, &["get", "list", "watch", "patch"]),
                Rule::new(self.kind, &["patch"]).subresource("status"),
                Rule::new(kind::EVENT, &["create"]),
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
    unknown_fields(&manifest["spec"], &json!(resource)["spec"], "spec", &mut resolved.findings);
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

/// Finds what was given but not understood, which the API server would refuse. Our types write no zero values,
/// so a field that holds one proves nothing by its absence.
fn unknown_fields(given: &Value, understood: &Value, path: &str, findings: &mut Vec<Finding>) {
    match (given, understood) {
        (_, Value::Null) if !merge::contains(understood, given) && path != "spec" => {
            findings.push(Finding::error(
                "UnknownField",
                path,
                "There is no such field.",
                "Correct or remove it.",
            ));
        }
        (Value::Object(fields), _) => {
            for (name, value) in fields {
                unknown_fields(value, &understood[name], &format!("{path}.{name}"), findings);
            }
        }
        (Value::Array(entries), _) => {
            for (index, entry) in entries.iter().enumerate() {
                unknown_fields(entry, &understood[index], &format!("{path}[{index}]"), findings);
            }
        }
        _ => {}
    }
}
