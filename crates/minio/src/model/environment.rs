//! The server's environment: where it comes from, and what it must and must not hold.

use std::collections::BTreeMap;

use ballast_control::{Kind, digest, kind};
use ballast_core_api::Finding;
use ballast_minio_api::TenantSpec;
use serde_json::{Value, json};

use super::{Model, Pool, env_file, erasure, named};
use crate::client::Credentials;

pub type Variables = BTreeMap<String, String>;

pub const CONFIGURATION: &str = "spec.configuration";
const ROOT: [&str; 2] = ["MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"];
const OLD_ROOT: [&str; 2] = ["MINIO_ACCESS_KEY", "MINIO_SECRET_KEY"];
const PARITY: &str = "MINIO_STORAGE_CLASS_STANDARD";
const REDUCED_PARITY: &str = "MINIO_STORAGE_CLASS_RRS";
const SET_SIZE: &str = "MINIO_ERASURE_SET_DRIVE_COUNT";
/// These would send the server to other drives than its claims.
const DRIVE_LISTS: [&str; 2] = ["MINIO_ARGS", "MINIO_CONFIG"];
const OVERRULED: [&str; 4] = ["MINIO_VOLUMES", "MINIO_ENDPOINTS", "MINIO_ADDRESS", "MINIO_CONSOLE_ADDRESS"];

/// Where the spec says that variables come from.
#[derive(Clone, Default)]
pub struct Sources {
    configuration: Option<String>,
    old_credentials: Option<String>,
    references: Vec<Reference>,
    pub literals: Variables,
    /// Entries of `env` that only the kubelet can fill in.
    pub from_pod: Vec<Value>,
}

#[derive(Clone)]
struct Reference {
    field: String,
    variable: String,
    kind: Kind,
    selector: Value,
}

/// The content of a Secret or a ConfigMap.
#[derive(Clone, Default)]
pub struct Document {
    pub uid: String,
    pub entries: Variables,
}

pub type Documents = BTreeMap<(Kind, String), Document>;

/// The variables that come out of Secrets and ConfigMaps, and the root credentials. Servers read them from an
/// immutable copy, since one that restarted with other values than its peers would never rejoin them.
#[derive(Clone, PartialEq, Eq)]
pub struct Snapshot {
    /// The name of the copy.
    pub secret: String,
    pub variables: Variables,
}

impl Sources {
    pub(super) fn resolve(spec: &TenantSpec, findings: &mut Vec<Finding>) -> Self {
        let mut sources = Self {
            configuration: named(spec.configuration.as_ref()),
            old_credentials: named(spec.creds_secret.as_ref()),
            ..Self::default()
        };
        // As in a pod, the last entry of a name wins.
        let entries: BTreeMap<_, _> = spec
            .env
            .iter()
            .enumerate()
            .map(|(index, entry)| (text(&entry["name"]), (index, &**entry)))
            .collect();
        for (name, (index, entry)) in entries {
            let (field, from) = (format!("spec.env[{index}]"), &entry["valueFrom"]);
            let mut selectors =
                [(kind::SECRET, &from["secretKeyRef"]), (kind::CONFIG_MAP, &from["configMapKeyRef"])]
                    .into_iter();
            if !env_file::is_name(name) {
                let (cause, fix) =
                    (format!("{name:?} cannot name a variable."), "Use letters, digits and underscores.");
                findings.push(Finding::error("InvalidVariable", field, cause, fix));
            } else if let Some((kind, selector)) = selectors.find(|(_, selector)| selector.is_object()) {
                sources.references.push(Reference {
                    field,
                    variable: name.into(),
                    kind,
                    selector: selector.clone(),
                });
            } else if from.as_object().is_some_and(|from| !from.is_empty()) {
                sources.from_pod.push(entry.clone());
            } else {
                sources.literals.insert(name.into(), text(&entry["value"]).into());
            }
        }
        sources
    }

    /// The Secrets and ConfigMaps that [`snapshot`](Self::snapshot) reads.
    pub fn documents(&self) -> impl Iterator<Item = (Kind, String)> {
        let secrets =
            self.configuration.iter().chain(&self.old_credentials).map(|name| (kind::SECRET, name.clone()));
        secrets.chain(
            self.references
                .iter()
                .map(|reference| (reference.kind, text(&reference.selector["name"]).into())),
        )
    }

    /// Changes with an edit of the Tenant that affects the snapshot, and not with an edit of a Secret.
    pub fn digest(&self) -> String {
        let references: Vec<_> = self
            .references
            .iter()
            .map(|from| json!([from.variable, from.kind.name, from.selector]))
            .collect();
        digest(&json!([self.configuration, self.old_credentials, references, self.literal_root()]))
    }

    pub fn snapshot(&self, tenant: &str, documents: &Documents) -> Result<Snapshot, Finding> {
        let mut variables = self.literal_root();
        for Reference { field, variable, kind, selector } in &self.references {
            match read(documents, *kind, text(&selector["name"]), text(&selector["key"]), field) {
                Ok(value) => drop(variables.insert(variable.clone(), value.into())),
                Err(_) if selector["optional"] == true => {}
                Err(finding) => return Err(finding),
            }
        }
        if let Some(secret) = &self.configuration {
            let file = read(documents, kind::SECRET, secret, "config.env", CONFIGURATION)?;
            variables.extend(env_file::parse(file).map_err(|line| {
                let cause = format!("Line {line} of config.env in Secret {secret} is not an assignment.");
                Finding::error("InvalidConfig", CONFIGURATION, cause, "Write it as export NAME=\"value\".")
            })?);
        }
        let root = self.find_root(&variables, documents)?;
        variables.retain(|name, _| !is_root(name));
        variables.extend(ROOT.map(String::from).into_iter().zip(root));

        // The name is public. Whoever may not read the Secrets lacks their UIDs too, and cannot guess at it.
        let salt: Vec<_> = documents.values().map(|document| &document.uid).collect();
        Ok(Snapshot { secret: format!("{tenant}-env-{}", digest(&json!([salt, variables]))), variables })
    }

    fn literal_root(&self) -> Variables {
        self.literals.clone().into_iter().filter(|(name, _)| is_root(name)).collect()
    }

    fn find_root(&self, variables: &Variables, documents: &Documents) -> Result<[String; 2], Finding> {
        let pair = |[user, password]: [&str; 2]| {
            Some([variables.get(user)?.clone(), variables.get(password)?.clone()])
        };
        let root = match (pair(ROOT).or_else(|| pair(OLD_ROOT)), &self.old_credentials) {
            (Some(root), _) => root,
            (None, Some(secret)) => {
                let key = |key| {
                    read(documents, kind::SECRET, secret, key, "spec.credsSecret")
                        .map(|value| value.trim().into())
                };
                [key("accesskey")?, key("secretkey")?]
            }
            (None, None) => return Err(no_root()),
        };
        if root[0].len() < 3 || root[1].len() < 8 {
            let fix = "Give the user at least 3 characters and the password at least 8.";
            return Err(Finding::error(
                "InvalidCredentials",
                CONFIGURATION,
                "The root credentials are too short.",
                fix,
            ));
        }
        Ok(root)
    }
}

impl Snapshot {
    pub fn root(&self) -> Option<Credentials> {
        let [access_key, secret_key] = ROOT.map(|name| self.variables.get(name).cloned());
        Some(Credentials { access_key: access_key?, secret_key: secret_key? })
    }
}

pub fn is_root(name: &str) -> bool {
    ROOT.contains(&name) || OLD_ROOT.contains(&name)
}

/// The environment that a server would start with.
pub struct Environment<'a> {
    pub model: &'a Model,
    pub snapshot: &'a Variables,
}

impl Environment<'_> {
    /// A variable's value and the field that sets it.
    pub fn get(&self, name: &str) -> Option<(&str, &'static str)> {
        let sources = &self.model.environment;
        let referenced = sources.references.iter().any(|reference| reference.variable == name);
        let copied =
            self.snapshot.get(name).map(|value| (value, if referenced { "spec.env" } else { CONFIGURATION }));
        let (value, field) = copied.or_else(|| Some((sources.literals.get(name)?, "spec.env")))?;
        (!value.is_empty()).then_some((value, field))
    }

    pub fn set_size(&self, pool: &Pool) -> Option<u32> {
        let mut sizes = erasure::set_sizes(pool.shape.servers, pool.shape.volumes);
        match self.get(SET_SIZE) {
            Some((size, _)) if sizes != [1] => size.parse().ok().filter(|size| sizes.contains(size)),
            _ => sizes.pop(),
        }
    }

    /// Why the server would not start, or would ignore something.
    pub fn findings(&self) -> Vec<Finding> {
        let set = |names: &'static [&str]| names.iter().filter_map(|name| Some((name, self.get(name)?.1)));
        let refused = set(&DRIVE_LISTS).map(|(name, field)| {
            let cause = format!("{name} would take the place of spec.pools, and hide the data.");
            Finding::error("InvalidVariable", field, cause, "Remove it.")
        });
        let ignored = set(&OVERRULED).map(|(name, field)| {
            Finding::warning(
                "NoEffect",
                field,
                format!("Ballast sets drives and ports, so {name} has no effect."),
                "Remove it.",
            )
        });
        let shadowed = self
            .model
            .environment
            .literals
            .iter()
            .filter(|(name, value)| self.snapshot.get(*name).is_some_and(|other| other != *value));
        let shadowed = shadowed.map(|(name, _)| {
            Finding::warning(
                "NoEffect",
                "spec.env",
                format!("config.env sets {name} too, and wins."),
                "Remove one of them.",
            )
        });
        refused.chain(self.check_erasure().err()).chain(ignored).chain(shadowed).collect()
    }

    fn check_erasure(&self) -> Result<(), Finding> {
        let parse = |name| {
            let parsed = self.get(name).map(|(class, field)| {
                let invalid = || {
                    Finding::error(
                        "InvalidVariable",
                        field,
                        format!("{name} is no parity."),
                        "Write it like EC:2.",
                    )
                };
                erasure::parse_parity(class).map(|parity| (parity, field)).ok_or_else(invalid)
            });
            parsed.transpose()
        };
        let (standard, reduced) = (parse(PARITY)?, parse(REDUCED_PARITY)?);
        let mut tenant_parity = standard.map(|(parity, _)| parity);
        for pool in &self.model.pools {
            let name = &pool.shape.name;
            let size = self.set_size(pool).ok_or_else(|| {
                let sizes = erasure::set_sizes(pool.shape.servers, pool.shape.volumes);
                let cause = format!("Pool {name} cannot have the sets that {SET_SIZE} asks for.");
                Finding::error(
                    "ImpossibleLayout",
                    &pool.field,
                    cause,
                    format!("Remove the variable, or use one of {sizes:?}."),
                )
            })?;
            let parity = *tenant_parity.get_or_insert(erasure::default_parity(size));
            let asked =
                [(PARITY, Some(standard.unwrap_or((parity, &pool.field)))), (REDUCED_PARITY, reduced)];
            for (variable, (parity, field)) in
                asked.into_iter().filter_map(|(variable, asked)| Some((variable, asked?)))
            {
                if parity > size / 2 {
                    let cause = format!(
                        "Every pool must hold parity {parity}, and pool {name} has sets of {size} drives."
                    );
                    let fix =
                        format!("Set {variable} to EC:{} or less, or give the pool more drives.", size / 2);
                    return Err(Finding::error("ImpossibleLayout", field, cause, fix));
                }
            }
        }
        match (tenant_parity, reduced) {
            (Some(standard @ 1..), Some((reduced, field))) if reduced > standard => {
                let cause = format!("{REDUCED_PARITY} is above the standard parity, {standard}.");
                Err(Finding::error("ImpossibleLayout", field, cause, "Lower it."))
            }
            _ => Ok(()),
        }
    }
}

/// What can be told without reading a Secret.
pub(super) fn check_spec(model: &Model, findings: &mut Vec<Finding>) {
    let sources = &model.environment;
    let reads_documents = sources.documents().next().is_some();
    if !reads_documents {
        findings.extend(sources.snapshot(&model.name, &Documents::new()).err());
    }
    // A Secret may yet lower the parity that the first pool would impose on the others.
    let certain = |finding: &Finding| finding.is_error() && (!reads_documents || finding.field == "spec.env");
    findings
        .extend(Environment { model, snapshot: &Variables::new() }.findings().into_iter().filter(certain));

    for entry in sources.from_pod.iter().filter(|_| model.is_distributed()) {
        let (name, path) = (text(&entry["name"]), text(&entry["valueFrom"]["fieldRef"]["fieldPath"]));
        let differs =
            ["metadata.name", "metadata.uid", "spec.nodeName"].contains(&path) || path.starts_with("status.");
        if name.starts_with("MINIO_") && differs {
            let cause = format!(
                "{name} would differ between servers, and they start only when all MINIO_ variables match."
            );
            findings.push(Finding::error("InvalidVariable", "spec.env", cause, "Give it one value."));
        }
    }
}

fn no_root() -> Finding {
    let fix = "Name a Secret whose config.env sets MINIO_ROOT_USER and MINIO_ROOT_PASSWORD.";
    Finding::error("InvalidCredentials", CONFIGURATION, "Nothing sets the root credentials.", fix)
}

fn read<'a>(
    documents: &'a Documents,
    kind: Kind,
    name: &str,
    key: &str,
    field: &str,
) -> Result<&'a str, Finding> {
    let Some(document) = documents.get(&(kind, name.into())) else {
        let cause = format!("{} {name} does not exist.", kind.name);
        return Err(Finding::error(
            &format!("{}Missing", kind.name),
            field,
            cause,
            format!("Create it, with the key {key}."),
        ));
    };
    let missing =
        || Finding::error("KeyMissing", field, format!("{} {name} has no key {key}.", kind.name), "Add it.");
    document.entries.get(key).map(String::as_str).ok_or_else(missing)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
