use serde_json::{Value, json};

use crate::{ballast, of_kind};

#[test]
fn helm_values_become_a_cluster_with_the_charts_defaults() {
    let Some(values) = ballast_corpus::shared("corpus/seeds/000-helm-values-1.x.yaml") else { return };
    let run = ballast(&["convert", "--release=prod", values.to_str().unwrap()], "");
    let cluster = run.objects().remove(0);
    let (spec, datacenter) = (&cluster["spec"], &cluster["spec"]["cassandra"]["datacenters"][0]);
    assert_eq!(
        json!([cluster["metadata"]["name"], spec["reaper"], datacenter["size"]]),
        json!(["prod", {}, 3])
    );
    assert_eq!(spec["cassandra"]["config"]["jvmOptions"]["heapSize"], "8Gi");
    assert_eq!(datacenter["racks"][2]["nodeAffinityLabels"]["topology.kubernetes.io/zone"], "us-east-1c");
    assert_eq!(spec["medusa"]["storageProperties"]["bucketName"], "prod-k8ssandra-s3-bucket");
    assert_eq!(ballast(&["check", "-"], &run.stdout).code, Some(0));
}

#[test]
fn what_cannot_be_carried_over_is_named() {
    let values = "cassandra: {version: 4.0.1, ingress: {enabled: true}}\nreaper: {enabled: false}\n";
    let run = ballast(&["convert", "-"], values);
    assert!(run.objects()[0]["spec"]["reaper"].is_null());
    assert!(run.stderr.contains("cassandra.ingress"), "{}", run.stderr);
    let run = ballast(&["convert", "-"], "colour: blue");
    assert!(run.code == Some(1) && run.stderr.contains("neither manifests nor values"), "{}", run.stderr);
}

#[test]
fn a_dated_tenant_keeps_the_names_of_its_claims_and_loses_its_warnings() {
    let Some(dated) = ballast_corpus::shared("corpus/wild/dated") else { return };
    let storage = |input: &str| -> Vec<Value> {
        let objects = ballast(&["render", "-"], input).objects();
        let sets = of_kind(&objects, "StatefulSet");
        sets.iter().map(|set| json!([set["metadata"]["name"], set["spec"]["volumeClaimTemplates"]])).collect()
    };
    for file in ["tenant-kubectl-plugin-output.yaml", "tenant-2021-console-external-cert.yaml"] {
        let old = std::fs::read_to_string(dated.join(file)).unwrap();
        let new = ballast(&["convert", "-"], &old).stdout;
        assert!(!storage(&old).is_empty() && storage(&old) == storage(&new), "{new}");
        assert!(!ballast(&["check", "-"], &new).stdout.contains("[Dated]"), "{new}");
    }
    let v1 = ballast(&["convert", dated.join("tenant-v1-zones.yaml").to_str().unwrap()], "");
    assert!(storage(&v1.stdout)[0][0].as_str().unwrap().ends_with("-zone-0"), "{}", v1.stdout);
}
