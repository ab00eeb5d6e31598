//! One-layer OCI images. The same files always give the same bytes.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{cmd, files, process::Run};

const MEDIA: &str = "application/vnd.oci.image";
const REPRODUCIBLE: [&str; 4] = ["--format=gnu", "--sort=name", "--mtime=@0", "--numeric-owner"];
const ROOT_OWNED: [&str; 3] = ["--owner=0", "--group=0", "--mode=u=rwX,go=rX"];

#[derive(Clone, Copy, PartialEq)]
pub enum Layer {
    /// Uncompressed, with the files' own owners and modes: quick to make and to load.
    Verbatim,
    /// Compressed, root's and readable by all, whoever built it.
    Published,
}

/// Writes the folder `root` as the image `reference`. `config` is the `config` section of its configuration.
pub fn pack(reference: &str, root: &Path, config: &Value, layer: Layer, archive: &Path) -> Result<()> {
    let layout = tempfile::tempdir_in(archive.parent().context("the archive has no folder")?)?;
    let layout = layout.path();
    let draft = layout.join("draft");
    let ownership = if layer == Layer::Published { ROOT_OWNED.as_slice() } else { &[] };
    cmd!("tar", "-cf", draft, "-C", root).args(REPRODUCIBLE).args(ownership).arg(".").run()?;
    let contents = digest(&draft)?;
    let layer = if layer == Layer::Published {
        cmd!("gzip", "--no-name", draft).run()?;
        blob(layout, "layer.v1.tar+gzip", &draft.with_extension("gz"))?
    } else {
        blob(layout, "layer.v1.tar", &draft)?
    };
    let json_blob = |kind: &str, value: Value| {
        files::write(&draft, value.to_string())?;
        blob(layout, &format!("{kind}.v1+json"), &draft)
    };
    let rootfs = json!({"type": "layers", "diff_ids": [contents]});
    let config = json_blob(
        "config",
        json!({"os": "linux", "architecture": "amd64", "config": config, "rootfs": rootfs}),
    )?;
    let media = format!("{MEDIA}.manifest.v1+json");
    let mut manifest = json_blob(
        "manifest",
        json!({"schemaVersion": 2, "mediaType": media, "config": config, "layers": [layer]}),
    )?;
    manifest["annotations"] =
        json!({"io.containerd.image.name": reference, "org.opencontainers.image.ref.name": reference});

    files::write(
        &layout.join("index.json"),
        json!({"schemaVersion": 2, "manifests": [manifest]}).to_string(),
    )?;
    files::write(&layout.join("oci-layout"), r#"{"imageLayoutVersion":"1.0.0"}"#)?;
    // `docker load` and `crane push` read this list in place of the index.
    let docker =
        json!([{"Config": blob_path(&config), "RepoTags": [reference], "Layers": [blob_path(&layer)]}]);
    files::write(&layout.join("manifest.json"), docker.to_string())?;
    let members = ["blobs", "index.json", "manifest.json", "oci-layout"];
    cmd!("tar", "-cf", archive, "-C", layout).args(REPRODUCIBLE).args(ROOT_OWNED).args(members).run()
}

/// Moves `file` into the layout and describes it.
fn blob(layout: &Path, kind: &str, file: &Path) -> Result<Value> {
    let size = fs::metadata(file)?.len();
    let descriptor = json!({"mediaType": format!("{MEDIA}.{kind}"), "digest": digest(file)?, "size": size});
    files::make_folder(&layout.join("blobs/sha256"))?;
    fs::rename(file, layout.join(blob_path(&descriptor)))?;
    Ok(descriptor)
}

fn blob_path(descriptor: &Value) -> String {
    format!("blobs/{}", descriptor["digest"].as_str().unwrap_or_default().replace(':', "/"))
}

pub fn digest(file: &Path) -> Result<String> {
    let line = cmd!("sha256sum", "--zero", file).read()?;
    Ok(format!("sha256:{}", line.get(..64).context("sha256sum printed no digest")?))
}

/// A reference as the container runtime spells it: `cassandra:5` is `docker.io/library/cassandra:5`.
pub fn full_reference(reference: &str) -> String {
    match reference.split_once('/') {
        None => format!("docker.io/library/{reference}"),
        Some((host, _)) if host == "localhost" || host.contains(['.', ':']) => reference.to_owned(),
        Some(_) => format!("docker.io/{reference}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_references_get_their_registry() {
        assert_eq!(full_reference("cassandra:4.1.10"), "docker.io/library/cassandra:4.1.10");
        assert_eq!(full_reference("minio/minio:1"), "docker.io/minio/minio:1");
        for full in ["localhost/ballast:dev", "quay.io/coreos/etcd:v3.5.21", "mirror:5000/etcd:v3"] {
            assert_eq!(full_reference(full), full);
        }
    }

    #[test]
    fn a_published_image_depends_on_contents_alone() {
        let image = |contents: &str, mode, age| {
            let scratch = tempfile::tempdir().unwrap();
            let (root, archive) = (scratch.path().join("root"), scratch.path().join("image.tar"));
            let file = root.join("file");
            files::write(&file, contents).unwrap();
            files::set_mode(&file, mode).unwrap();
            let modified = std::time::UNIX_EPOCH + std::time::Duration::from_secs(age);
            fs::File::open(file).unwrap().set_modified(modified).unwrap();
            pack("localhost/a:b", &root, &json!({}), Layer::Published, &archive).unwrap();
            digest(&archive).unwrap()
        };
        assert_eq!(image("same", 0o600, 1), image("same", 0o664, 1000));
        assert_ne!(image("same", 0o600, 1), image("other", 0o600, 1));
    }
}
