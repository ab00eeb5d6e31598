//! The storage driver: node-local volumes that are provisioned, grown and deleted on demand.

use std::{
    fs::{self, File},
    io::BufReader,
    path::Path,
    process::Stdio,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::{
    Sandbox, cmd, files,
    process::{Run, in_parallel},
};

/// The class whose volumes are filesystems of the size asked for. The default class hands out plain folders.
pub const BOUNDED_CLASS: &str = "bounded";
const DRIVER: &str = "sandbox.ballast.dev/local";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
/// The smallest XFS. It is used because it grows while mounted with no capability beyond those that mount it.
const SMALLEST_FILESYSTEM: u64 = 300 << 20;

pub fn provide(sandbox: &Sandbox) -> Result<()> {
    for (name, is_default) in [("standard", "true"), (BOUNDED_CLASS, "false")] {
        create(&json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": name, "annotations": {"storageclass.kubernetes.io/is-default-class": is_default}},
            "provisioner": DRIVER,
            "volumeBindingMode": "WaitForFirstConsumer",
            "allowVolumeExpansion": true,
        }))?;
    }
    let store = sandbox.path("volumes");
    let handlers =
        [("persistentvolumeclaims", serve_claim as Handler), ("persistentvolumes", delete_if_released)];
    in_parallel(handlers, |(kind, handler)| watch(kind, &store, handler))
}

type Handler = fn(&Path, &Value) -> Result<()>;

/// Each watch starts with every object and lasts a minute, so whatever fails is tried again.
fn watch(kind: &str, store: &Path, handler: Handler) -> Result<()> {
    loop {
        let path = format!("/api/v1/{kind}?watch=true&timeoutSeconds=60");
        let mut kubectl = cmd!("kubectl", "get", "--raw", path).stdout(Stdio::piped()).spawn()?;
        let events = BufReader::new(kubectl.stdout.take().context("no output")?);
        for event in serde_json::Deserializer::from_reader(events).into_iter::<Value>().map_while(Result::ok)
        {
            if (event["type"] == "ADDED" || event["type"] == "MODIFIED")
                && let Err(error) = handler(store, &event["object"])
            {
                eprintln!("{}: {error:#}", event["object"]["metadata"]["name"]);
            }
        }
        if !kubectl.wait()?.success() {
            thread::sleep(Duration::from_secs(1));
        }
    }
}

fn serve_claim(store: &Path, claim: &Value) -> Result<()> {
    let (spec, annotations) = (&claim["spec"], &claim["metadata"]["annotations"]);
    if annotations["volume.kubernetes.io/storage-provisioner"] != DRIVER {
        return Ok(());
    }
    if claim["status"]["phase"] == "Bound" {
        if claim["status"]["capacity"] != spec["resources"]["requests"] {
            grow(&store.join(text(&spec["volumeName"])?), claim)?;
        }
    } else if let Some(node) = annotations["volume.kubernetes.io/selected-node"].as_str() {
        let folder = store.join(format!("pvc-{}", text(&claim["metadata"]["uid"])?));
        if spec["volumeName"].is_null() && !folder.exists() {
            provision(&folder, claim, node).or_else(|error| erase(&folder).and(Err(error)))?;
        }
    }
    Ok(())
}

fn provision(folder: &Path, claim: &Value, node: &str) -> Result<()> {
    let (meta, spec) = (&claim["metadata"], &claim["spec"]);
    files::make_folder(folder)?;
    if spec["storageClassName"] == BOUNDED_CLASS {
        let disk = folder.with_extension("disk");
        File::create(&disk)?.set_len(disk_size(claim)?)?;
        cmd!("mkfs.xfs", "-q", disk).run()?;
        // A loop device set up by mount is freed with the last mount, so none outlives the sandbox.
        cmd!("mount", "-o", "loop", disk, folder).run()?;
    }
    let on_node = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
    create(&json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": format!("pvc-{}", text(&meta["uid"])?), "annotations": {PROVISIONED_BY: DRIVER}},
        "spec": {
            "capacity": spec["resources"]["requests"],
            "accessModes": spec["accessModes"],
            "storageClassName": spec["storageClassName"],
            "persistentVolumeReclaimPolicy": "Delete",
            "claimRef": {"namespace": meta["namespace"], "name": meta["name"], "uid": meta["uid"]},
            "local": {"path": folder},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
        },
    }))
}

fn grow(folder: &Path, claim: &Value) -> Result<()> {
    let (meta, spec) = (&claim["metadata"], &claim["spec"]);
    let disk = folder.with_extension("disk");
    if disk.exists() && disk_size(claim)? > fs::metadata(&disk)?.len() {
        File::options().write(true).open(&disk)?.set_len(disk_size(claim)?)?;
        let device = cmd!("findmnt", "--noheadings", "--output=SOURCE", folder).read()?;
        cmd!("losetup", "--set-capacity", device.trim()).run()?;
        cmd!("xfs_growfs", folder).run()?;
    }
    let capacity = json!({"capacity": spec["resources"]["requests"]});
    cmd!("kubectl", "patch", "pv", text(&spec["volumeName"])?, "-p", json!({"spec": capacity}).to_string())
        .run()?;
    cmd!("kubectl", "patch", "pvc", text(&meta["name"])?, "--namespace", text(&meta["namespace"])?)
        .args(["--subresource=status", "-p", &json!({"status": capacity}).to_string()])
        .run()
}

fn delete_if_released(store: &Path, volume: &Value) -> Result<()> {
    let meta = &volume["metadata"];
    if meta["annotations"][PROVISIONED_BY] == DRIVER
        && meta["deletionTimestamp"].is_null()
        && volume["status"]["phase"] == "Released"
        && volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
    {
        erase(&store.join(text(&meta["name"])?))?;
        cmd!("kubectl", "delete", "pv", text(&meta["name"])?, "--wait=false", "--ignore-not-found").run()?;
    }
    Ok(())
}

fn erase(folder: &Path) -> Result<()> {
    if cmd!("mountpoint", folder).run().is_ok() {
        cmd!("umount", "--lazy", folder).run()?;
    }
    cmd!("rm", "--recursive", "--force", folder, folder.with_extension("disk")).run()
}

fn create(object: &Value) -> Result<()> {
    cmd!("kubectl", "create", "--validate=false", "-f", "-").feed(object.to_string().as_bytes()).map(drop)
}

fn text(value: &Value) -> Result<&str> {
    value.as_str().context("a field is missing")
}

fn disk_size(claim: &Value) -> Result<u64> {
    Ok(bytes(text(&claim["spec"]["resources"]["requests"]["storage"])?)?.max(SMALLEST_FILESYSTEM))
}

/// A quantity in the API server's canonical form, which has no fraction.
fn bytes(quantity: &str) -> Result<u64> {
    let (digits, suffix) =
        quantity.split_at(quantity.find(|c: char| !c.is_ascii_digit()).unwrap_or(quantity.len()));
    let number: u64 = digits.parse()?;
    let unit = match suffix {
        "m" => return Ok(number.div_ceil(1000)),
        "" => 1,
        "k" | "e3" => 1000,
        "M" | "e6" => 1000_u64.pow(2),
        "G" | "e9" => 1000_u64.pow(3),
        "T" | "e12" => 1000_u64.pow(4),
        "Ki" => 1 << 10,
        "Mi" => 1 << 20,
        "Gi" => 1 << 30,
        "Ti" => 1 << 40,
        _ => bail!("{quantity} is too large"),
    };
    number.checked_mul(unit).with_context(|| format!("{quantity} is too large"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_become_bytes() {
        for (quantity, expected) in [("512", 512), ("3Gi", 3 << 30), ("2G", 2_000_000_000), ("1500m", 2)] {
            assert_eq!(bytes(quantity).unwrap(), expected);
        }
        assert!(bytes("1Ei").is_err() && bytes("99999999999Ti").is_err());
    }
}
