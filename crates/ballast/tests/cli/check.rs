use std::fs;

use ballast_control::merge;
use serde_json::{Value, json};

use crate::{ballast, checkout};

const FAULTY: &str = "apiVersion: etcd.aenix.io/v1alpha1
kind: EtcdCluster
metadata:
  name: store
spec:
  storage: {}
  replcas: 3
";

/// The exit code, and the findings.
fn check(paths: &[&str], input: impl AsRef<[u8]>) -> (i32, Vec<Value>) {
    let run = ballast(&[&["check", "-o", "json"], paths].concat(), input);
    let report: Value = serde_json::from_str(&run.stdout).expect(&run.stderr);
    (run.code.unwrap(), report["findings"].as_array().unwrap().clone())
}

/// An example as JSON, with `edit` laid over what `pointer` names in its resource.
fn edited(example: &str, pointer: &str, edit: &Value) -> String {
    let mut objects = ballast::yaml::read_file(&checkout().join("examples").join(example)).unwrap();
    merge::overlay(objects.last_mut().unwrap().pointer_mut(pointer).unwrap(), edit);
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

#[track_caller]
fn expect(input: &str, severity: &str, code: &str, words: &str) {
    let (status, findings) = check(&["-"], input);
    let is_it = |found: &Value| {
        found["severity"] == severity && found["code"] == code && found.to_string().contains(words)
    };
    assert!(findings.iter().any(is_it), "no {severity} {code} with {words:?} in {findings:#?}");
    assert_eq!(status, i32::from(severity == "Error"), "{findings:#?}");
}

#[test]
fn a_finding_reads_like_a_compilers() {
    let run = ballast(&["check", "-"], FAULTY);
    let expected = "error[UnknownField]: There is no such field here.
 --> -:7:3
  |
7 |   replcas: 3
  |   ^^^^^^^ spec.replcas of EtcdCluster/store
  |
  = fix: Did you mean `replicas`?

1 resource: 1 error, 0 warnings
";
    assert_eq!((run.code, run.stdout.as_str()), (Some(1), expected));
}

#[test]
fn sound_files_give_0_and_a_wrong_call_gives_2() {
    assert_eq!(check(&["examples"], ""), (0, Vec::new()));
    for call in [
        &["check"][..],
        &["check", "absent.yaml"],
        &["check", "-o", "xml", "-"],
        &["check", "--cluster", "examples"],
    ] {
        assert_eq!(ballast(call, "").code, Some(2), "{call:?}");
    }
}

#[test]
fn what_breaks_cassandra_is_named() {
    let options = |options| json!({"config": {"jvmOptions": options}});
    for (edit, severity, code, words) in [
        (
            options(json!({"gc": "CMS", "heapNewGenSize": "31Gi"})),
            "Warning",
            "YoungGenerationDropped",
            "heapNewGenSize",
        ),
        (json!({"resources": {"limits": {"memory": "400Mi"}}}), "Warning", "HeapAboveMemory", "512"),
        (
            json!({"serverVersion": "3.11.17", "config": {"cassandraYaml": {"audit_logging_options": {}}}}),
            "Warning",
            "NoEffect",
            "audit_logging",
        ),
        (
            json!({"serverVersion": "5.0.9", "config": {"jvmOptions": {"additionalOptions": ["-XX:+UseParNewGC"]}}}),
            "Warning",
            "NoEffect",
            "UseParNewGC",
        ),
        (
            json!({"datacenters": [{"metadata": {"name": "dc1"}, "size": 1, "racks": [{"name": "r1"}, {"name": "r2"}]}]}),
            "Error",
            "FewerNodesThanRacks",
            "size",
        ),
        (
            json!({"datacenters": [{"metadata": {"name": "dc1"}, "size": 2, "racks": [{"name": "r1"}, {"name": "r1"}]}]}),
            "Error",
            "DuplicateName",
            "racks",
        ),
        (
            json!({"datacenters": [{"metadata": {"name": "d".repeat(60)}, "size": 1}]}),
            "Error",
            "NameTooLong",
            "allows 52",
        ),
        (
            json!({"datacenters": [{"name": "dc1", "size": 1}]}),
            "Error",
            "UnknownField",
            "datacenters[].metadata.name",
        ),
        (json!({"serverVersion": 4.1}), "Error", "Malformed", "quotes"),
    ] {
        expect(&edited("cassandra.yaml", "/spec/cassandra", &edit), severity, code, words);
    }
    let spec = json!({"cronSchedule": "61 * * * *", "backupSpec": {"cassandraDatacenter": "dc1"}});
    let schedule = json!({"apiVersion": "medusa.k8ssandra.io/v1alpha1", "kind": "MedusaBackupSchedule", "metadata": {"name": "a"}, "spec": spec});
    expect(&schedule.to_string(), "Error", "InvalidSchedule", "cronSchedule");
}

#[test]
fn what_breaks_minio_is_named() {
    let variable = |name, value| json!({"env": [{"name": name, "value": value}]});
    for (pointer, edit, code, words) in [
        ("/spec/pools/0", json!({"servers": 17}), "ImpossibleLayout", "pools[0]"),
        ("/spec", variable("MINIO_STORAGE_CLASS_STANDARD", "EC:3"), "ImpossibleLayout", "parity"),
        ("/spec", json!({"resources": {}}), "UnknownField", "spec.pools[].resources"),
        ("/spec", json!({"podAntiAffinity": {}}), "UnknownField", "spec.pools[].affinity.podAntiAffinity"),
        ("/spec", json!({"mountpath": "/data"}), "UnknownField", "`mountPath`"),
    ] {
        expect(&edited("minio.yaml", pointer, &edit), "Error", code, words);
    }
}

#[test]
fn what_breaks_etcd_is_named() {
    for (spec, code, words) in [
        ("options: {data-dir: /}", "ReservedFlag", "data-dir"),
        ("options: {max-learners: '2'}", "InvalidFlag", "3.6"),
        ("security: {tls: {peerSecret: peer}}", "IncompleteTls", "peer"),
        ("replicas: -1", "InvalidValue", "replicas"),
    ] {
        expect(&FAULTY.replace("replcas: 3", spec), "Error", code, words);
    }
}

#[test]
fn references_are_resolved_among_the_files_and_other_kinds_are_skipped() {
    let folder = tempfile::tempdir().unwrap();
    let example = fs::read_to_string(checkout().join("examples/minio.yaml")).unwrap();
    let (secrets, tenant) = example.rsplit_once("---\n").unwrap();
    let path = folder.path().to_str().unwrap();
    fs::write(folder.path().join("tenant.yml"), tenant).unwrap();
    fs::write(folder.path().join("template.yaml"), "{{ if .Values.a }}: [").unwrap();
    fs::write(
        folder.path().join("other.json"),
        r#"{"apiVersion": "apps/v1", "kind": "Deployment", "spek": 1}"#,
    )
    .unwrap();
    assert_eq!(check(&[path], ""), (0, Vec::new()), "a Secret that is not among them may be in the cluster");

    fs::write(folder.path().join("secrets.yaml"), secrets.replace("change-this-password", "short")).unwrap();
    let (status, findings) = check(&[path], "");
    assert_eq!((status, &findings[0]["code"]), (1, &json!("InvalidCredentials")), "{findings:?}");
    assert!(
        findings[0]["file"].as_str().unwrap().ends_with("tenant.yml")
            && !findings[0].to_string().contains("\"short")
    );
}

#[test]
fn two_resources_that_need_one_name_collide_unless_a_namespace_parts_them() {
    let cluster = |metadata| edited("cassandra.yaml", "/metadata", &metadata);
    let beside_the_example = |metadata| format!("{}\n---\n{}", cluster(json!({})), cluster(metadata));
    expect(
        &beside_the_example(json!({"name": "other"})),
        "Warning",
        "DuplicateName",
        "CassandraDatacenter dc1",
    );
    for metadata in [json!({}), json!({"name": "other", "namespace": "other"})] {
        assert_eq!(check(&["-"], beside_the_example(metadata)), (0, Vec::new()));
    }
}

#[test]
fn a_finding_keeps_its_place_however_the_file_was_saved() {
    let indented = FAULTY.replace('\n', "\n  ");
    for (input, line, column) in [
        (format!("\u{feff}{}", FAULTY.replace('\n', "\r\n")), 7, 3),
        (format!("---\n# nothing\n---\nkind: ConfigMap\napiVersion: v1\n---\n{FAULTY}"), 13, 3),
        (format!("apiVersion: v1\nkind: List\nitems:\n- {indented}"), 10, 5),
        (format!("{FAULTY}status:\n  conditions: [{{type: Ready, anything: 1}}]\n"), 7, 3),
        (FAULTY.replace("storage: {}", "storage: &empty {}\n  podTemplate: *empty"), 8, 3),
        (
            r#"{"apiVersion": "etcd.aenix.io/v1alpha1", "kind": "EtcdCluster", "metadata": {"name": "a"},
"spec": {"storage": {}, "replcas": 3}}"#
                .into(),
            2,
            25,
        ),
    ] {
        let (_, findings) = check(&["-"], &input);
        let places: Vec<_> =
            findings.iter().map(|found| json!([found["field"], found["line"], found["column"]])).collect();
        assert_eq!(places, [json!(["spec.replcas", line, column])], "{input}");
    }
}

#[test]
fn a_slip_in_the_first_lines_does_not_hide_a_resource() {
    expect(&FAULTY.replace("EtcdCluster", "etcdcluster"), "Error", "NotSupported", "`EtcdCluster`?");
    expect(&FAULTY.replace("aenix", "aenyx"), "Error", "InvalidValue", "`etcd.aenix.io`?");
    expect(&FAULTY.replace("kind: ", "kind:\u{a0}"), "Error", "Malformed", "line 2 has a no-break space");
    assert_eq!(check(&["-"], FAULTY.replace("etcd.aenix.io", "etcd.database.coreos.com")), (0, Vec::new()));
}

#[test]
fn scalars_are_those_of_yaml_1_1() {
    let with = |spec| FAULTY.replace("replcas: 3", spec);
    assert_eq!(check(&["-"], with("security: {enableAuth: off}")), (0, Vec::new()));
    expect(&with("options: {strict-reconfig-check: yes}"), "Error", "Malformed", "Put it in quotes");
}

#[test]
fn input_past_a_limit_is_refused() {
    let laughs = (1..30).map(|level| format!("l{level}: &l{level} [*l{0}, *l{0}]\n", level - 1));
    for (input, words) in [
        ("#".repeat(17 << 20), "16 MiB"),
        (format!("a: {}{}", "[".repeat(100), "]".repeat(100)), "depth"),
        (["l0: &l0 x\n".into()].into_iter().chain(laughs).collect(), "too complex"),
        ("a: b\n\tc: d".into(), "cannot be read"),
    ] {
        expect(&input, "Error", "Malformed", words);
    }
}

#[test]
fn a_manifest_that_upstream_accepts_draws_no_error_but_a_refusal_by_name() {
    let Some(files) = ballast_corpus::valid_manifests() else { return };
    let (_, mut findings) = check(&files.iter().map(|file| file.to_str().unwrap()).collect::<Vec<_>>(), "");
    assert!(findings.iter().any(|found| found["code"] == "YoungGenerationDropped"));
    findings.retain(|found| found["severity"] == "Error" && found["code"] != "NotSupported");
    // Upstream's webhook refuses that seed too.
    assert!(findings.len() == 1 && findings[0]["code"] == "CrossNamespace", "{findings:#?}");
}

#[test]
fn old_fields_that_once_worked_draw_only_a_warning() {
    let Some(dated) = ballast_corpus::shared("corpus/wild/dated") else { return };
    for file in ["tenant-kubectl-plugin-output.yaml", "tenant-null-security-context.yaml"] {
        let input = fs::read_to_string(dated.join(file)).unwrap();
        expect(&input, "Warning", "Dated", "spec.credsSecret");
        expect(&input, "Warning", "Dated", "spec.pools[0]");
    }
    expect(&FAULTY.replace("storage: {}\n  replcas", "replicas"), "Warning", "Dated", "spec.storage");
}
