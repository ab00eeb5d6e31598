//! CRDs that take any content, for programs that the sandbox does not run.

use anyhow::Result;
use serde_json::json;
use tokio::process::Command;

use crate::{eventually, kind::Kind, kubectl, run};

pub async fn install(kind: Kind) -> Result<()> {
    let name = format!("{}.{}", kind.plural, kind.group());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name}, "spec": {
        "group": kind.group(), "scope": "Namespaced", "names": {"kind": kind.name, "plural": kind.plural},
        "versions": [{"name": kind.version(), "served": true, "storage": true, "schema": schema}],
    }});
    run(Command::new("kubectl").args(["apply", "--filename=-"]), &crd.to_string()).await?;
    eventually("the CRD", async || kubectl(&["get", &name]).await.map(drop)).await
}
