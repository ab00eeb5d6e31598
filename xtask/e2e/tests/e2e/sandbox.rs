//! What other tests take on trust from the sandbox.

use anyhow::{Result, ensure};
use ballast_harness::{BOUNDED_CLASS, Namespace, condition, images, kind, run, test};
use serde_json::{Value, json};
use tokio::process::Command;

fn claim(size: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": {
        "storageClassName": BOUNDED_CLASS,
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": size}},
    }})
}

async fn write(namespace: &Namespace, mebibytes: u32) -> Result<String> {
    let count = format!("count={mebibytes}");
    namespace.exec("writer", "shell", &["dd", "if=/dev/zero", "of=/data/file", "bs=1M", &count]).await
}

#[tokio::test]
async fn a_bounded_volume_fills_up_and_can_grow() -> Result<()> {
    test("volume", async |namespace| {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "writer"}, "spec": {
            "containers": [{"name": "shell", "image": images::BUSYBOX, "command": ["sleep", "600"],
                "volumeMounts": [{"name": "data", "mountPath": "/data"}]}],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        }});
        namespace.apply(&[claim("300Mi"), pod]).await?;
        namespace.wait(kind::POD, "writer", "run", |pod| condition(pod, "Ready")["status"] == "True").await?;
        let refusal = write(namespace, 310).await.expect_err("310 MiB fit into 300").to_string();
        ensure!(refusal.contains("No space left on device"), "{refusal}");

        namespace.apply(&[claim("500Mi")]).await?;
        namespace
            .wait(kind::CLAIM, "data", "grow", |claim| claim["status"]["capacity"]["storage"] == "500Mi")
            .await?;
        write(namespace, 310).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn no_route_leads_out() -> Result<()> {
    let routes = run(Command::new("ip").args(["-json", "route"]), "").await?;
    let routes: Vec<Value> = serde_json::from_str(&routes)?;
    let is_inward = |route: &Value| route["dev"] == "lan" && route["dst"] != "default";
    ensure!(!routes.is_empty() && routes.iter().all(is_inward), "{routes:?}");
    Ok(())
}
