//! From applying a faulty manifest to its cause in status. That includes the time Kubernetes takes to find out.

use std::time::Instant;

use anyhow::Result;
use ballast_harness::{Namespace, images, kind::ETCD_V1ALPHA1, load_image, manifests};
use serde_json::{Value, json};

use crate::median;

const TARGET_SECONDS: f64 = 10.0;

pub async fn run(runs: usize) -> Result<()> {
    load_image(images::ETCD).await?;
    let container = |edit: Value| {
        let mut container = json!({"name": "etcd", "image": images::ETCD});
        ballast_control::merge::overlay(&mut container, &edit);
        json!({"podTemplate": {"spec": {"containers": [container]}}})
    };
    let absent = json!({"storageClassName": "absent", "resources": {"requests": {"storage": "1Gi"}}});
    println!("| Fault | Ballast, s | Target, s | Met |\n|---|---|---|---|");
    for (code, edit) in [
        ("SecretMissing", container(json!({"envFrom": [{"secretRef": {"name": "absent"}}]}))),
        ("StorageClassMissing", json!({"storage": {"volumeClaimTemplate": {"spec": absent}}})),
        ("PodSecurity", container(json!({"securityContext": {"runAsUser": 0}}))),
        ("Unschedulable", container(json!({"resources": {"requests": {"cpu": 500}}}))),
        ("ImageUnavailable", container(json!({"image": "localhost/absent:v3.5.21"}))),
        ("CrashLoop", json!({"options": {"heartbeat-interval": "often"}})),
    ] {
        let mut spec = container(json!({}));
        ballast_control::merge::overlay(&mut spec, &edit);
        let mut times = Vec::new();
        for _ in 0..runs {
            let namespace = Namespace::create(&format!("fault-{:08x}", rand::random::<u32>())).await?;
            namespace.restrict().await?;
            let started = Instant::now();
            namespace.apply(&[manifests::object(ETCD_V1ALPHA1, "store", json!({"spec": spec}))]).await?;
            namespace.wait_refused(ETCD_V1ALPHA1, "store", code).await?;
            times.push(started.elapsed().as_secs_f64());
            namespace.delete_itself().await?;
        }
        let seconds = median(&times);
        let met = if seconds <= TARGET_SECONDS { "Yes" } else { "No" };
        println!("| `{code}` | {seconds:.1} | {TARGET_SECONDS} | {met} |");
    }
    Ok(())
}
