//! From a datacenter's merged settings to a CassandraDatacenter, and from that one's fields back to the cluster's.

use ballast_agent::cassandra::protocol::PER_NODE_DIR;
use ballast_control::{
    directive,
    merge::{drop_nulls, overlay},
};
use ballast_core_api::Finding;
use serde_json::{Map, Value, json};

use super::joining::REPLICATION_ANNOTATION;
use crate::names::{CONFIG_CONTAINER, REBUILD_ANNOTATION};

/// A CassandraDatacenter's fields, and the settings that they are copied from.
const COPIED: [(&str, &str); 30] = [
    ("size", "size"),
    ("stopped", "stopped"),
    ("clusterName", "clusterName"),
    ("datacenterName", "datacenterName"),
    ("serverType", "serverType"),
    ("serverVersion", "serverVersion"),
    ("serverImage", "serverImage"),
    ("superuserSecretName", "superuserSecretRef.name"),
    ("additionalSeeds", "additionalSeeds"),
    ("storageConfig", "storageConfig"),
    ("resources", "resources"),
    ("racks", "racks"),
    ("tolerations", "tolerations"),
    ("allowMultipleNodesPerWorker", "softPodAntiAffinity"),
    ("networking", "networking"),
    ("serviceAccountName", "serviceAccount"),
    ("readOnlyRootFilesystem", "readOnlyRootFilesystem"),
    ("managementApiAuth", "managementApiAuth"),
    ("telemetry", "telemetry"),
    ("superuserDirectory", "superuserDirectory"),
    ("cdc", "cdc"),
    ("dseWorkloads", "dseWorkloads"),
    ("additionalLabels", "metadata.commonLabels"),
    ("additionalAnnotations", "metadata.commonAnnotations"),
    ("podTemplateSpec.metadata", "metadata.pods"),
    ("podTemplateSpec.spec.containers", "containers"),
    ("podTemplateSpec.spec.initContainers", "initContainers"),
    ("podTemplateSpec.spec.securityContext", "podSecurityContext"),
    ("podTemplateSpec.spec.priorityClassName", "podPriorityClassName"),
    ("podTemplateSpec.spec.volumes", "extraVolumes.volumes"),
];
/// Those that [`spec`] builds in another way.
const BUILT: [(&str, &str); 2] = [("additionalServiceConfig", "metadata.services"), ("config", "config")];

/// The spec, apart from `config`. `all_pods_labels` go on the Service that monitoring selects.
pub(super) fn spec(settings: &Value, all_pods_labels: &Value) -> Value {
    // A pod template is invalid without a container, so upstream always names this one.
    let mut spec =
        json!({"storageConfig": {}, "podTemplateSpec": {"spec": {"containers": [{"name": "cassandra"}]}}});
    for (field, setting) in COPIED {
        let value = setting.split('.').fold(settings, |value, key| &value[key]);
        if !value.is_null() && *value != "" {
            overlay(field.split('.').fold(&mut spec, |slot, key| &mut slot[key]), value);
        }
    }
    let claims = [&settings["storageConfig"]["additionalVolumes"], &settings["extraVolumes"]["pvcs"]];
    let claims: Vec<_> = claims.into_iter().filter_map(Value::as_array).flatten().collect();
    if !claims.is_empty() {
        spec["storageConfig"]["additionalVolumes"] = json!(claims);
    }
    if let Some(name) = settings["perNodeConfigMapRef"]["name"].as_str().filter(|name| !name.is_empty()) {
        let mount = json!({"name": "per-node-config", "mountPath": PER_NODE_DIR});
        let pod = json!({
            "initContainers": [{"name": CONFIG_CONTAINER, "volumeMounts": [mount]}],
            "volumes": [{"name": "per-node-config", "configMap": {"name": name}}],
        });
        overlay(&mut spec["podTemplateSpec"]["spec"], &pod);
    }
    spec["additionalServiceConfig"] = services(&settings["metadata"]["services"]);
    overlay(&mut spec["additionalServiceConfig"]["allpodsService"]["additionalLabels"], all_pods_labels);
    drop_nulls(&mut spec);
    spec
}

fn services(given: &Value) -> Value {
    let service = |(name, metadata): (&String, &Value)| {
        let additions =
            json!({"additionalLabels": metadata["labels"], "additionalAnnotations": metadata["annotations"]});
        (name.replace("allPods", "allpods"), additions)
    };
    given.as_object().into_iter().flatten().map(service).collect::<Map<_, _>>().into()
}

/// Where one datacenter's settings are written in the cluster's spec.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub index: usize,
    /// Its entry in `datacenters`, and `spec.cassandra`.
    pub own: Value,
    pub shared: Value,
}

impl Origin {
    /// The full path of a setting: in the datacenter's entry, unless only the cluster has it.
    pub fn path(&self, setting: &str) -> String {
        let depth = |mut value: &Value| {
            let keys = setting.split(['.', '[']);
            keys.take_while(|key| {
                value = &value[*key];
                !value.is_null()
            })
            .count()
        };
        let cluster_wide = ["clusterName", "superuserSecretRef"].iter().any(|key| setting.starts_with(key));
        if cluster_wide || depth(&self.shared) > depth(&self.own) {
            format!("spec.cassandra.{setting}")
        } else {
            format!("spec.cassandra.datacenters[{}].{setting}", self.index)
        }
    }

    /// A finding about the CassandraDatacenter, as one about the cluster.
    pub fn restate(&self, finding: &Finding) -> Finding {
        let field = finding.field.strip_prefix("spec.").unwrap_or(&finding.field);
        let setting = COPIED.iter().chain(&BUILT).find_map(|(prefix, setting)| {
            let rest =
                field.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))?;
            Some(format!("{setting}{}", rest.replace("cassandra-yaml", "cassandraYaml")))
        });
        let field = match setting {
            _ if field == directive::field(REBUILD_ANNOTATION) => directive::field(REPLICATION_ANNOTATION),
            Some(setting) => self.path(&setting),
            None if field.starts_with("metadata.") => {
                format!("spec.cassandra.datacenters[{}].{field}", self.index)
            }
            None => format!("spec.cassandra.datacenters[{}]", self.index),
        };
        Finding { field, ..finding.clone() }
    }
}
