//! Whatever a manifest of the corpus becomes, the API server takes it.

use anyhow::{Result, ensure};
use ballast::systems;
use ballast_control::{Controller, Settings};
use ballast_harness::{kind, manifests};
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use crate::{crds::corpus, namespace};

/// The manifest's author has these, and this cluster does not.
const ABSENT: [&str; 3] = ["error looking up service account", "no PriorityClass", "RuntimeClass"];

/// The objects of a resource and of the resources among them, with a pod for each StatefulSet.
fn objects(controllers: &[Controller], resource: &Value) -> Vec<Value> {
    let Some(controller) = controllers.iter().find(|controller| manifests::is_a(resource, controller.kind))
    else {
        return Vec::new();
    };
    let mut all = Vec::new();
    for object in controller.render(resource, &Settings::default()).objects {
        if object.kind.group() == "cert-manager.io" {
            continue;
        }
        all.extend(objects(controllers, &object.body));
        if object.kind == kind::STATEFUL_SET {
            all.push(pod_of(&object.body));
        }
        all.push(object.body);
    }
    all
}

fn pod_of(set: &Value) -> Value {
    let mut pod = manifests::object(kind::POD, manifests::name(set), set["spec"]["template"].clone());
    pod["spec"]["serviceAccountName"] = json!("default");
    for claim in set["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten() {
        let name = manifests::name(claim);
        let volume = json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
        pod["spec"]["volumes"].as_array_mut().unwrap().push(volume);
    }
    pod
}

#[tokio::test]
async fn every_object_of_the_corpus_is_valid() -> Result<()> {
    let Some(samples) = corpus::valid() else { return Ok(()) };
    let (namespace, controllers) = (namespace("shapes").await?, systems::controllers(&systems::all()));
    let params = PatchParams::apply("shapes").dry_run().validation_strict();
    let (mut accepted, mut refusals) = (0, Vec::new());
    for (file, mut resource) in samples {
        resource["metadata"]["namespace"] = json!(namespace.name);
        for mut object in objects(&controllers, &resource) {
            object["metadata"]["namespace"] = json!(namespace.name);
            let name = manifests::name(&object);
            match namespace.api_of(&object).patch(name, &params, &Patch::Apply(&object)).await {
                Err(kube::Error::Api(refusal))
                    if ABSENT.iter().any(|text| refusal.message.contains(text)) => {}
                Err(kube::Error::Api(refusal)) => refusals.push(format!("{file}: {}", refusal.message)),
                outcome => accepted += outcome.map(|_| 1)?,
            }
        }
    }
    ensure!(refusals.is_empty(), "{}", refusals.join("\n"));
    ensure!(accepted > 1000, "only {accepted} objects were tried");
    Ok(())
}
