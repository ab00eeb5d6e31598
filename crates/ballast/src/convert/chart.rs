//! Values for the k8ssandra 1.x chart. Each is taken out as it is carried over, so what remains can be named.

use anyhow::{Result, ensure};
use ballast_control::merge;
use serde_json::{Map, Value, json};

const SECTIONS: [&str; 4] = ["cassandra", "medusa", "reaper", "stargate"];
/// The chart's names for a collector's settings, and those of `jvmOptions`.
const TUNING: [(&str, &str); 9] = [
    ("cms/survivorRatio", "gc_cms_survivor_ratio"),
    ("cms/maxTenuringThreshold", "gc_cms_max_tenuring_threshold"),
    ("cms/initiatingOccupancyFraction", "gc_cms_initiating_occupancy_fraction"),
    ("cms/waitDuration", "gc_cms_wait_duration_ms"),
    ("g1/setUpdatingPauseTimePercent", "gc_g1_rset_updating_pause_time_percent"),
    ("g1/maxGcPauseMillis", "gc_g1_max_gc_pause_ms"),
    ("g1/initiatingHeapOccupancyPercent", "gc_g1_initiating_heap_occupancy_percent"),
    ("g1/parallelGcThreads", "gc_g1_parallel_threads"),
    ("g1/concurrentGcThreads", "gc_g1_conc_threads"),
];

pub(super) fn has_values(document: &Value) -> bool {
    SECTIONS.iter().any(|section| document[section].is_object())
}

struct Values(Value);

impl Values {
    /// Null if it is unset or empty.
    fn take(&mut self, path: &str) -> Value {
        let value = self.0.pointer_mut(&format!("/{path}")).map_or_default(Value::take);
        if [json!(""), json!({}), json!([])].contains(&value) { Value::Null } else { value }
    }

    fn or(&mut self, path: &str, default: impl Into<Value>) -> Value {
        Some(self.take(path)).filter(|value| !value.is_null()).unwrap_or_else(|| default.into())
    }

    fn secret(&mut self, path: &str) -> Value {
        self.take(path).as_str().map_or(Value::Null, |name| json!({"name": name}))
    }
}

pub(super) fn cluster(given: &Value, release: &str, notes: &mut Vec<String>) -> Result<Value> {
    let mut values = Values(given.clone());
    ensure!(
        values.take("cassandra/enabled") != false,
        "these values turn Cassandra off, so there is no cluster to make"
    );
    let version = values.take("cassandra/version");
    if version.is_null() {
        notes.push("cassandra.version is unset, and its default differs between the chart's releases. This has 3.11.10, as 1.1.0 had; check it.".into());
    }
    let version = if version.is_null() { json!("3.11.10") } else { version };
    // The chart names the cluster after its release, and cleans any other name.
    let name = values
        .take("cassandra/clusterName")
        .as_str()
        .map(|name| name.to_lowercase().replace([' ', '_'], "-"));
    let (validity, interval) = (
        values.or("cassandra/auth/cacheValidityPeriodMillis", 3_600_000),
        values.or("cassandra/auth/cacheUpdateIntervalMillis", 3_600_000),
    );
    let mut yaml = json!({
        "num_tokens": values.take("cassandra/datacenters/0/num_tokens"),
        "allocate_tokens_for_local_replication_factor": values.take("cassandra/datacenters/0/allocateTokensForLocalRF"),
    });
    for cache in ["roles", "permissions", "credentials"] {
        yaml[format!("{cache}_validity_in_ms")] = validity.clone();
        yaml[format!("{cache}_update_interval_in_ms")] = interval.clone();
    }
    let claim = json!({
        "storageClassName": values.or("cassandra/cassandraLibDirVolume/storageClass", "standard"),
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": values.or("cassandra/cassandraLibDirVolume/size", "5Gi")}},
    });
    let cassandra = json!({
        "clusterName": name,
        "config": {"cassandraYaml": yaml, "jvmOptions": jvm_options(&mut values, &version)},
        "serverVersion": version,
        "superuserSecretRef": values.secret("cassandra/auth/superuser/secret"),
        "additionalSeeds": values.take("cassandra/additionalSeeds"),
        "softPodAntiAffinity": Some(values.take("cassandra/allowMultipleNodesPerWorker")).filter(|on| *on == true),
        "resources": values.take("cassandra/resources"),
        "tolerations": values.take("cassandra/tolerations"),
        "storageConfig": {"cassandraDataVolumeClaimSpec": claim},
        "datacenters": [datacenter(&mut values)],
    });
    let spec = json!({
        "auth": Some(values.take("cassandra/auth/enabled")).filter(|on| *on == false),
        "cassandra": cassandra,
        "reaper": reaper(&mut values),
        "stargate": stargate(&mut values),
        "medusa": medusa(&mut values, notes),
    });
    name_the_rest(&values.0, "", notes);
    Ok(
        json!({"apiVersion": "k8ssandra.io/v1alpha1", "kind": "K8ssandraCluster", "metadata": {"name": release}, "spec": spec}),
    )
}

/// The chart reads only the first.
fn datacenter(values: &mut Values) -> Value {
    const FIRST: &str = "cassandra/datacenters/0";
    let count = values.0["cassandra"]["datacenters"][0]["racks"].as_array().map_or(0, Vec::len);
    let racks: Vec<_> = (0..count)
        .map(|index| {
            let mut take = |key| values.take(&format!("{FIRST}/racks/{index}/{key}"));
            json!({"name": take("name"), "nodeAffinityLabels": take("affinityLabels")})
        })
        .collect();
    json!({
        "metadata": {"name": values.or(&format!("{FIRST}/name"), "dc1")},
        "size": values.or(&format!("{FIRST}/size"), 1),
        "racks": (count > 0).then_some(racks),
    })
}

/// The datacenter's settings win over the cluster's.
fn jvm_options(values: &mut Values, version: &Value) -> Value {
    let mut options = json!({"gc": if version.as_str().is_some_and(|text| text.starts_with('3')) { "CMS" } else { "G1GC" }});
    for level in ["cassandra", "cassandra/datacenters/0"] {
        let mut own = Map::new();
        for (key, field) in [("size", "heapSize"), ("newGenSize", "heapNewGenSize")] {
            own.insert(field.into(), quantity(values.take(&format!("{level}/heap/{key}"))));
        }
        for (section, collector) in [("cms", "CMS"), ("g1", "G1GC"), ("zgc", "ZGC")] {
            if values.take(&format!("{level}/gc/{section}/enabled")) == true {
                own.insert("gc".into(), json!(collector));
                let tuning = TUNING.iter().filter(|(key, _)| key.starts_with(section));
                own.extend(
                    tuning.map(|(key, field)| ((*field).into(), values.take(&format!("{level}/gc/{key}")))),
                );
            }
        }
        merge::overlay(&mut options, &own.into());
    }
    options
}

/// The JVM's 8G is 8Gi.
fn quantity(size: Value) -> Value {
    match size.as_str().map(str::to_uppercase) {
        Some(text) if text.ends_with(['K', 'M', 'G']) => json!(format!("{text}i")),
        _ => size,
    }
}

fn reaper(values: &mut Values) -> Value {
    if values.take("reaper/enabled") == false {
        values.take("reaper");
        return Value::Null;
    }
    json!({
        "autoScheduling": (values.take("reaper/autoschedule") == true).then(|| json!({"enabled": true})),
        "cassandraUserSecretRef": values.secret("reaper/cassandraUser/secret"),
    })
}

fn stargate(values: &mut Values) -> Value {
    if values.take("stargate/enabled") == false {
        values.take("stargate");
        return Value::Null;
    }
    let mut with_unit = |key: &str, default: u32, unit: &str| {
        format!("{}{unit}", values.or(&format!("stargate/{key}"), default)).replace('"', "")
    };
    let (heap, request, limit) = (
        with_unit("heapMB", 256, "Mi"),
        with_unit("cpuReqMillicores", 200, "m"),
        with_unit("cpuLimMillicores", 1000, "m"),
    );
    json!({"size": values.or("stargate/replicas", 1), "heapSize": heap, "resources": {"requests": {"cpu": request}, "limits": {"cpu": limit}}})
}

fn medusa(values: &mut Values, notes: &mut Vec<String>) -> Value {
    if values.take("medusa/enabled") != true {
        values.take("medusa");
        return Value::Null;
    }
    let secret = values.secret("medusa/storageSecret");
    let mut storage = json!({"storageProvider": values.or("medusa/storage", "s3"), "bucketName": values.or("medusa/bucketName", "awstest")});
    for key in ["region", "host", "port", "secure"] {
        storage[key] = values.take(&format!("medusa/storage_properties/{key}"));
    }
    if secret.is_null() {
        storage["credentialsType"] = json!("role-based");
        notes.push("medusa.storageSecret is unset, so this uses the pods' own identity. The chart would have mounted Secret medusa-bucket-key; name it if you have it.".into());
    }
    storage["storageSecretRef"] = secret;
    json!({"storageProperties": storage, "cassandraUserSecretRef": values.secret("medusa/cassandraUser/secret")})
}

fn name_the_rest(value: &Value, path: &str, notes: &mut Vec<String>) {
    match value {
        Value::Object(fields)
            if path.is_empty() || SECTIONS.iter().any(|section| path.starts_with(section)) =>
        {
            fields.iter().for_each(|(key, value)| {
                name_the_rest(value, format!("{path}.{key}").trim_start_matches('.'), notes);
            });
        }
        Value::Array(entries) => entries
            .iter()
            .enumerate()
            .for_each(|(index, entry)| name_the_rest(entry, &format!("{path}[{index}]"), notes)),
        Value::Null => {}
        _ if *value == "" => {}
        _ => notes.push(format!("{path} is left out.")),
    }
}
