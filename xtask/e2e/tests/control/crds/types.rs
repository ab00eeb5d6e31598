//! The Rust types and the schemas made from them, without an API server.

use ballast_cassandra_api as cassandra;
use ballast_etcd_api::{v1alpha1, v1alpha2};
use ballast_minio_api as minio;
use kube::Resource;
use serde_json::{Value, json};

use super::corpus::{self, CRDS, lost};

/// Reads a resource into the Rust type of its kind, and writes it out again.
fn round_trip(resource: &Value) -> Result<Value, String> {
    macro_rules! first_of {
        ($($kind:ty),+ $(,)?) => {$(
            if resource["apiVersion"] == *<$kind>::api_version(&()) && resource["kind"] == *<$kind>::kind(&()) {
                let typed = serde_json::from_value::<$kind>(resource.clone());
                return typed.map(|typed| json!(typed)).map_err(|error| error.to_string());
            }
        )+};
    }
    first_of!(
        cassandra::CassandraDatacenter,
        cassandra::CassandraTask,
        cassandra::K8ssandraCluster,
        cassandra::K8ssandraTask,
        cassandra::MedusaBackupJob,
        cassandra::MedusaBackupSchedule,
        cassandra::MedusaConfiguration,
        cassandra::MedusaRestoreJob,
        cassandra::MedusaTask,
        cassandra::Reaper,
        cassandra::ReplicatedSecret,
        cassandra::ScheduledTask,
        cassandra::Stargate,
        minio::Tenant,
        v1alpha1::EtcdCluster,
        v1alpha2::EtcdCluster,
        v1alpha2::EtcdDefrag,
        v1alpha2::EtcdMember,
        v1alpha2::EtcdSnapshot,
    );
    Err(format!("{} is not listed in this test", resource["kind"]))
}

#[test]
fn the_types_lose_no_field_of_the_corpus_or_of_a_recorded_status() {
    let (Some(valid), Some(recorded)) = (corpus::valid(), corpus::recorded()) else { return };
    let mut faults = Vec::new();
    for (file, resource) in valid.iter().chain(&recorded) {
        match round_trip(resource) {
            Ok(after) => faults.extend(lost(resource, &after, &format!("{file} "))),
            Err(error) => faults.push(format!("{file}: {error}")),
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn a_quantity_keeps_the_form_that_it_was_written_in() {
    for (written, text) in [(json!(1024), "1024"), (json!("1024"), "1024"), (json!("1Gi"), "1Gi")] {
        let storage: v1alpha2::Storage = serde_json::from_value(json!({"size": written})).unwrap();
        assert_eq!(storage.size.as_str(), text);
        assert_eq!(json!(storage)["size"], written);
    }
    assert!(serde_json::from_value::<v1alpha2::Storage>(json!({"size": true})).is_err());
}

/// Calls `visit` with the path and the schema of everything below `schema`, while it returns true.
fn walk(schema: &Value, path: &str, visit: &mut dyn FnMut(&str, &Value) -> bool) {
    if let Some(element) = schema.get("items").or(schema.get("additionalProperties")) {
        walk(element, path, visit);
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        if visit(&path, field) {
            walk(field, &path, visit);
        }
    }
}

fn walk_every_kind(visit: &mut dyn FnMut(&str, &Value) -> bool) {
    for crd in &*CRDS {
        let kind = crd["spec"]["names"]["kind"].as_str().unwrap();
        walk(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], kind, visit);
    }
}

#[test]
fn every_field_of_ours_has_a_description() {
    let mut bare = Vec::new();
    walk_every_kind(&mut |path, field| {
        let name = path.rsplit('.').next().unwrap();
        let is_standard =
            path.matches('.').count() == 1 && ["apiVersion", "kind", "metadata"].contains(&name);
        if !is_standard && field["description"].as_str().is_none_or(str::is_empty) {
            bare.push(path.to_owned());
        }
        !is_embedded(field)
    });
    assert!(bare.is_empty(), "{bare:#?}");
}

/// Kubernetes' own types are embedded with no description on any field.
fn is_embedded(field: &Value) -> bool {
    let mut fields = field.get("items").unwrap_or(field)["properties"].as_object().into_iter().flatten();
    fields.all(|(_, field)| field["description"].is_null())
}

#[test]
fn unknown_fields_are_kept_only_in_free_form_places() {
    let mut free_form = Vec::new();
    walk_every_kind(&mut |path, field| {
        if field["x-kubernetes-preserve-unknown-fields"] == true {
            free_form.push(path.to_owned());
        }
        true
    });
    free_form.sort();
    let expected = [
        "CassandraDatacenter.spec",
        "CassandraDatacenter.spec.config",
        "EtcdCluster.spec.podTemplate.spec",
        "K8ssandraCluster.spec.cassandra.config.cassandraYaml",
        "K8ssandraCluster.spec.cassandra.config.dseYaml",
        "K8ssandraCluster.spec.cassandra.datacenters.config.cassandraYaml",
        "K8ssandraCluster.spec.cassandra.datacenters.config.dseYaml",
        "Tenant.spec.console",
        "Tenant.spec.log",
        "Tenant.spec.policies.document",
        "Tenant.spec.prometheus",
        "Tenant.spec.prometheusOperator",
    ];
    assert_eq!(free_form, expected);
}

#[test]
fn every_status_can_hold_findings_alone() {
    for crd in &*CRDS {
        let version = &crd["spec"]["versions"][0];
        let status = &version["schema"]["openAPIV3Schema"]["properties"]["status"];
        let has_ours = ["conditions", "findings", "observedGeneration"]
            .iter()
            .all(|name| status["properties"][name].is_object());
        let name = &crd["metadata"]["name"];
        assert!(has_ours && version["subresources"]["status"].is_object(), "{name}");
        assert!(status["required"].is_null(), "{name} could not report a spec that does not parse");
    }
}

#[test]
fn the_manual_lists_every_kind_and_short_name() {
    let manual = include_str!("../../../../../docs/compatibility.md");
    for crd in &*CRDS {
        let names = &crd["spec"]["names"];
        let mut words = vec![&crd["spec"]["group"], &names["kind"]];
        words.extend(crd["spec"]["versions"].as_array().unwrap().iter().map(|version| &version["name"]));
        words.extend(names["shortNames"].as_array().into_iter().flatten());
        let listed = manual.lines().any(|row| words.iter().all(|word| row.contains(word.as_str().unwrap())));
        assert!(listed, "docs/compatibility.md has no row with {words:?}");
    }
}
