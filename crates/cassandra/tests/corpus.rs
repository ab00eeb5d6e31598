//! Manifests that work upstream draw no error, unless they need something that is refused by name.

use std::fs;

use ballast_control::{Settings, merge};
use ballast_core_api::Finding;
use serde_json::{Value, json};

/// The last part of each field that may be refused as not supported.
const REFUSED_BY_NAME: [&str; 2] = ["serverType", "cdc"];

fn errors(manifest: &Value) -> Option<Vec<Finding>> {
    let controllers = ballast_cassandra::system().controllers;
    let controller = controllers.iter().find(|controller| manifest["kind"] == controller.kind.name)?;
    let rendered = controller.render(manifest, &Settings::default());
    let mut errors: Vec<_> = rendered.findings.into_iter().filter(Finding::is_error).collect();
    assert!(!controller.is_database || rendered.objects.is_empty() != errors.is_empty());
    errors.extend(rendered.objects.iter().filter_map(|child| self::errors(&child.body)).flatten());
    Some(errors)
}

#[test]
fn no_manifest_draws_an_undeserved_error() {
    let Some(files) = ballast_corpus::valid_manifests() else { return };
    let found = files.iter().flat_map(|file| {
        let documents: Vec<Value> = serde_saphyr::from_multiple(&fs::read_to_string(file).unwrap()).unwrap();
        documents.into_iter().map(|document| (file.display().to_string(), document))
    });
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
            let crosses = error.code == "CrossNamespace" && file.contains("cross-namespace");
            crosses || (by_name && !file.contains("seeds"))
        };
        undeserved
            .extend(errors.iter().filter(|error| !deserved(error)).map(|error| format!("{file}: {error}")));
    }
    assert!(undeserved.is_empty(), "{}", undeserved.join("\n"));
    assert!(running > 50, "only {running} manifests would run");
}
