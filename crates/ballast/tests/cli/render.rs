use std::collections::BTreeSet;

use serde_json::Value;

use crate::{ballast, of_kind};

const EXAMPLES: [&str; 3] = ["examples/cassandra.yaml", "examples/etcd.yaml", "examples/minio.yaml"];
const ETCD: &str =
    "apiVersion: etcd.aenix.io/v1alpha1\nkind: EtcdCluster\nmetadata:\n  name: store\nspec:\n  replicas: 3\n";

fn pod_specs(objects: &[Value]) -> Vec<&Value> {
    let templates = of_kind(objects, "StatefulSet").into_iter().map(|set| &set["spec"]["template"]);
    templates.chain(of_kind(objects, "Pod")).map(|pod| &pod["spec"]).collect()
}

#[test]
fn the_examples_render_without_a_finding_and_the_same_every_time() {
    let args = [&["render"], &EXAMPLES[..]].concat();
    let run = ballast(&args, "");
    assert_eq!(run.stderr, "");
    assert!(pod_specs(&run.objects()).len() >= EXAMPLES.len());
    assert_eq!(run.stdout, ballast(&args, "").stdout);
}

#[test]
fn one_setting_redirects_every_image_and_images_lists_them() {
    let mirror = ["--registry=mirror.test/db", "--pull-secrets=mirror"];
    let objects = ballast(&[&["render"], &mirror[..], &EXAMPLES[..]].concat(), "").objects();
    let mut pulled = BTreeSet::new();
    for spec in pod_specs(&objects) {
        assert_eq!(spec["imagePullSecrets"][0]["name"], "mirror");
        let containers =
            ["initContainers", "containers"].iter().filter_map(|list| spec[list].as_array()).flatten();
        pulled.extend(containers.map(|container| container["image"].as_str().unwrap()));
    }
    assert!(
        pulled.len() == 4 && pulled.iter().all(|image| image.starts_with("mirror.test/db/")),
        "{pulled:?}"
    );

    let listed = ballast(&[&["images"], &mirror[..], &EXAMPLES[..]].concat(), "").stdout;
    assert_eq!(listed.lines().map(|line| line.split_once(' ').unwrap().1).collect::<BTreeSet<_>>(), pulled);
}

#[test]
fn a_file_as_people_save_it_renders_like_a_clean_one() {
    let clean = ballast(&["render", "-"], ETCD).objects();
    let json = serde_json::to_string_pretty(&ballast::yaml::read(ETCD.as_bytes()).unwrap()[0]).unwrap();
    let utf16 = format!("\u{feff}{ETCD}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [Vec<u8>; 7] = [
        format!("\u{feff}{}", ETCD.replace('\n', "\r\n")).into(),
        format!("---\n# only a comment\n---\n{ETCD}---\n").into(),
        format!("{ETCD}  options:\n  podTemplate: null\nstatus: {{}}\n").into(),
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: other}}\n---\n{ETCD}").into(),
        format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{json}]}}"#).into(),
        json.into(),
        utf16,
    ];
    for variant in variants {
        assert_eq!(
            ballast(&["render", "-"], &variant).objects(),
            clean,
            "{}",
            String::from_utf8_lossy(&variant)
        );
    }
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    for (input, cause) in [
        (ETCD.replace("replicas: 3", "replicas: three"), "spec.replicas"),
        (ETCD.replace("replicas: 3", "replicas: [3"), "line 6"),
        (ETCD.replace("replicas", "replica"), "spec.replica"),
        (ETCD.replace("v1alpha1", "v1"), "has apiVersion etcd.aenix.io/v1alpha1"),
        (ETCD.replace("name: store", "labels: {}"), "metadata.name"),
        ("cassandra:\n  version: 4.1.0\n".into(), "not a Kubernetes manifest"),
        ("#".repeat(17 << 20), "larger than 16 MiB"),
    ] {
        let run = ballast(&["render", "-"], input);
        assert_eq!((run.code, run.stdout.as_str()), (Some(1), ""), "{cause}");
        assert!(run.stderr.contains(cause), "{cause}: {}", run.stderr);
    }
}

#[test]
fn every_file_of_the_corpus_renders_or_says_why() {
    let Some(files) = ballast_corpus::yaml_files(&["corpus/upstream", "corpus/wild", "corpus/seeds"]) else {
        return;
    };
    let mut rendered = 0;
    for file in files {
        let path = file.to_str().unwrap();
        let run = ballast(&["render", path], "");
        match run.code {
            Some(0) => rendered += usize::from(!run.objects().is_empty()),
            code => assert!(code == Some(1) && run.stderr.contains("error"), "{path}: {}", run.stderr),
        }
    }
    assert!(rendered > 80, "only {rendered} files became objects");
}
