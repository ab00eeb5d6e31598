//! What a spec becomes, and what is said about it.

use std::fmt::Write;

use insta::assert_snapshot;
use serde_json::json;

use super::{model, pool, resolve};
use crate::{applied::Applied, model::Issuer, objects};

#[test]
fn a_tenant_keeps_upstreams_names() {
    let objects = objects::all(&model(&json!({})), &Applied::default());
    assert_snapshot!(objects.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"));
}

#[test]
fn the_server_is_told_its_pools_in_upstreams_spelling() {
    let arguments = |spec| model(&spec).pool_arguments();
    assert_eq!(arguments(json!({"pools": [pool("a", 1, 1)]})), "/export");
    assert_eq!(arguments(json!({"pools": [pool("a", 1, 4)], "subPath": "data/"})), "/export{0...3}/data");
    assert_eq!(
        arguments(json!({"pools": [pool("a", 4, 2), pool("b", 1, 8)], "requestAutoCert": false})),
        "http://store-a-{0...3}.store-hl.db.svc.cluster.local/export{0...1} \
         http://store-b-0.store-hl.db.svc.cluster.local/export{0...7}"
    );
}

#[test]
fn the_clusters_signer_is_asked_only_for_the_tenants_own_names() {
    let names = ["kubernetes.default.svc", "minio.db.svc", "s3.example.com"];
    let certificates = model(&json!({"certConfig": {"dnsNames": names}})).certificates(true);
    let [own, other] = certificates.as_slice() else { panic!("{certificates:?}") };
    assert_eq!((own.issuer, other.issuer), (Issuer::Cluster, Issuer::Ballast));
    assert!(own.identity.names.iter().all(|name| name.starts_with("minio") || name.contains("store-")));
    assert_eq!(other.identity.names, [names[0], names[2]]);
}

#[test]
fn what_cannot_run_or_does_nothing_is_named() {
    let specs = [
        json!({"pools": []}),
        json!({"pools": [pool("a", 17, 1)]}),
        json!({"pools": [pool("a", 100_000, 1)]}),
        json!({"pools": [pool("a", 4, 1), pool("a", 1, 1)]}),
        json!({"mountPath": "data", "subPath": "../other"}),
        json!({"configuration": {"name": ""}}),
        json!({"env": [{"name": "MINIO_ARGS", "value": "/tmp"}]}),
        json!({"env": [{"name": "MINIO_STORAGE_CLASS_STANDARD", "value": "EC:3"}]}),
        json!({"env": [{"name": "MINIO_SITE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]}),
        json!({"buckets": [{"name": "Logs"}, {"name": "logs"}, {"name": "logs"}]}),
        json!({"features": {"enableSFTP": true, "bucketDNS": true}, "requestAutoCert": false}),
        json!({"additionalVolumeMounts": [{"name": "absent", "mountPath": "/absent"}]}),
        json!({"kes": {"kesSecret": {"name": "kes"}}}),
    ];
    let mut table = String::new();
    for spec in specs {
        writeln!(table, "{spec}").unwrap();
        for finding in resolve(&spec).findings {
            writeln!(table, "  {:?} {} {finding}", finding.severity, finding.code).unwrap();
        }
    }
    assert_snapshot!(table);
}
