//! Manifests that work upstream draw no error, unless they need something that is refused by name.

use std::{fs, path::Path};

use ballast_control::{Settings, merge};
use ballast_core_api::Finding;
use serde_json::{Value, json};

/// The last part of each field that may be refused as not supported.
const REFUSED_BY_NAME: [&str; 10] = [
    "serverType",
    "k8sContext",
    "namespace",
    "additionalSeeds",
    "externalDatacenters",
    "secretsProvider",
    "serverEncryptionStores",
    "clientEncryptionStores",
    "keystore",
    "cdc",
];

fn manifests(path: &Path, found: &mut Vec<(String, Value)>) {
    if path.is_dir() {
        fs::read_dir(path).unwrap().for_each(|entry| manifests(&entry.unwrap().path(), found));
    } else if path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml") {
        let documents: Vec<Value> = serde_saphyr::from_multiple(&fs::read_to_string(path).unwrap()).unwrap();
        found.extend(documents.into_iter().map(|document| (path.display().to_string(), document)));
    }
}

fn errors(manifest: &Value) -> Option<Vec<Finding>> {
    let controllers = ballast_cassandra::system().controllers;
    let controller = controllers.iter().find(|controller| manifest["kind"] == controller.kind.name)?;
    let rendered = controller.render(manifest, &Settings::default());
    let mut errors: Vec<_> = rendered.findings.into_iter().filter(Finding::is_error).collect();
    assert_eq!(rendered.objects.is_empty(), !errors.is_empty());
    errors.extend(rendered.objects.iter().filter_map(|child| self::errors(&child.body)).flatten());
    Some(errors)
}

#[test]
fn no_manifest_draws_an_undeserved_error() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpus");
    if !corpus.is_dir() {
        return eprintln!("skipped: there is no corpus at {}", corpus.display());
    }
    let mut found = Vec::new();
    for folder in ["upstream", "wild/valid", "seeds"] {
        manifests(&corpus.join(folder), &mut found);
    }
    let (mut running, mut undeserved) = (0, Vec::new());
    for (file, given) in found {
        let mut manifest = json!({"metadata": {"namespace": "default"}});
        merge::overlay(&mut manifest, &given);
        merge::drop_nulls(&mut manifest);
        let Some(errors) = errors(&manifest) else { continue };
        running += usize::from(errors.is_empty());
        let deserved = |error: &Finding| {
            let by_name = error.code == "NotSupported"
                && REFUSED_BY_NAME.iter().any(|field| error.field.ends_with(field));
            by_name && !file.contains("seeds")
        };
        undeserved
            .extend(errors.iter().filter(|error| !deserved(error)).map(|error| format!("{file}: {error}")));
    }
    assert!(undeserved.is_empty(), "{}", undeserved.join("\n"));
    assert!(running > 50, "only {running} manifests would run");
}
