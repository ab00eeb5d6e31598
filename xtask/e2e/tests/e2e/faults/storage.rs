//! Claims that get no volume, and volumes that take no write.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use anyhow::{Result, ensure};
use ballast_harness::{
    BOUNDED_CLASS, Namespace, eventually, images,
    kind::{self, TENANT},
    kubectl, load_image, manifests,
    minio::{Login, Mc},
    test,
};
use serde_json::{Value, json};

use super::{apply_etcd, expect_cause, expect_etcd_cause, expect_etcd_recovery};

fn in_class(class: &str) -> Value {
    let spec = json!({"storageClassName": class, "resources": {"requests": {"storage": "300Mi"}}});
    json!({"storage": {"volumeClaimTemplate": {"spec": spec}}})
}

/// Fills the first volume, which has 300 MiB, and returns the file that does it.
pub(super) async fn fill(namespace: &Namespace) -> Result<PathBuf> {
    let filler = namespace.volume_folders().await?[0].join("filler");
    ensure!(fs::write(&filler, vec![0; 300 << 20]).is_err(), "the volume is not full");
    Ok(filler)
}

#[tokio::test]
async fn a_missing_class_and_then_one_that_gives_no_volume() -> Result<()> {
    test("class", async |namespace| {
        let class = &namespace.name;
        apply_etcd(namespace, in_class(class)).await?;
        expect_etcd_cause(namespace, "StorageClassMissing", &["storageClassName", class]).await?;
        let by_hand = json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"});
        let by_hand = serde_json::from_value(manifests::object(kind::STORAGE_CLASS, class, by_hand))?;
        namespace.api(kind::STORAGE_CLASS).create(&kube::api::PostParams::default(), &by_hand).await?;
        expect_etcd_cause(namespace, "ClaimUnbound", &["spec.storage"]).await?;
        apply_etcd(namespace, in_class("standard")).await?;
        expect_etcd_recovery(namespace).await?;
        kubectl(&["delete", "storageclass", class]).await.map(drop)
    })
    .await
}

#[tokio::test]
async fn a_full_disk() -> Result<()> {
    let mut manifest = manifests::example("minio.yaml")?;
    let pool = &mut manifests::find(&mut manifest, TENANT)?["spec"]["pools"][0];
    pool["servers"] = json!(1);
    ballast_control::merge::overlay(pool, &in_class(BOUNDED_CLASS)["storage"]);
    test("full", async |namespace| {
        load_image(images::MINIO).await?;
        namespace.apply(&manifest).await?;
        namespace.wait_ready(TENANT, "store").await?;
        let filler = fill(namespace).await?;
        expect_cause(namespace, TENANT, "store", "DiskFull", &["Drive /export", "volumeClaimTemplate"])
            .await?;
        fs::remove_file(filler)?;
        namespace.wait_ready(TENANT, "store").await.map(drop)
    })
    .await
}

#[tokio::test]
async fn a_new_tenant_names_13_of_its_16_drives_and_makes_its_buckets_once_they_are_mended() -> Result<()> {
    let mut manifest = manifests::example("minio.yaml")?;
    let spec = &mut manifests::find(&mut manifest, TENANT)?["spec"];
    spec["pools"][0]["volumesPerServer"] = json!(4);
    let hold = ["sh", "-c", "until [ -e /dev/shm/go ]; do sleep 1; done"];
    spec["initContainers"] = json!([{"name": "hold", "image": images::BUSYBOX, "command": hold}]);
    test("drives", async |namespace| {
        load_image(images::MINIO).await?;
        namespace.apply(&manifest).await?;
        let in_every_pod = async |command: &[&str]| {
            for server in 0..4 {
                let pod = format!("store-pool-0-{server}");
                eventually("the pod", async || namespace.exec(&pod, "hold", command).await).await?;
            }
            anyhow::Ok(())
        };
        in_every_pod(&["true"]).await?;
        let broken = namespace.volume_folders().await?.split_off(3);
        let set_mode = |mode| {
            broken.iter().try_for_each(|folder| fs::set_permissions(folder, Permissions::from_mode(mode)))
        };
        set_mode(0o555)?;
        in_every_pod(&["touch", "/dev/shm/go"]).await?;
        let words = ["13 of 16 drives", "store-pool-0-3:/export0 (permission denied)"];
        expect_cause(namespace, TENANT, "store", "DrivesOffline", &words).await?;

        set_mode(0o777)?;
        ensure!(namespace.wait_ready(TENANT, "store").await?["status"]["drivesOnline"] == 16);
        let mc =
            Mc::through_service(namespace, &Login::root(namespace, "store-configuration").await?).await?;
        ensure!(eventually("the Service", async || mc.buckets().await).await? == ["demo"]);
        Ok(())
    })
    .await
}
