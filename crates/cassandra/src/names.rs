//! The names and labels of cass-operator and k8ssandra-operator, on which users' scripts and dashboards depend.

use ballast_core_api::StringMap;

pub const CLUSTER_LABEL: &str = "cassandra.datastax.com/cluster";
pub const DATACENTER_LABEL: &str = "cassandra.datastax.com/datacenter";
pub const RACK_LABEL: &str = "cassandra.datastax.com/rack";
pub const SEED_LABEL: &str = "cassandra.datastax.com/seed-node";
pub const STATE_LABEL: &str = "cassandra.datastax.com/node-state";
pub const METRICS_LABEL: &str = "cassandra.datastax.com/prom-metrics";
pub const OWNER_NAME_LABEL: &str = "k8ssandra.io/cluster-name";
pub const OWNER_NAMESPACE_LABEL: &str = "k8ssandra.io/cluster-namespace";

pub const DELETE_CLAIMS_ANNOTATION: &str = "cassandra.datastax.com/delete-pvc";
/// On a datacenter: the pod in which Cassandra is to stay stopped.
pub const HOLD_ANNOTATION: &str = "ballast.dev/hold";
/// On a datacenter: leave the ring when deleted.
pub const DECOMMISSION_ANNOTATION: &str = "cassandra.datastax.com/decommission-on-delete";
/// On a datacenter, from its cluster: leave the ring now.
pub const RETIRE_ANNOTATION: &str = "ballast.dev/retire";
/// The same: the ring has datacenters elsewhere, with these seeds, of which there may be none yet.
pub const PEERS_ANNOTATION: &str = "ballast.dev/peers";
/// The same: the datacenters that no operator runs, as a JSON list.
pub const EXTERNAL_ANNOTATION: &str = "ballast.dev/external-datacenters";
/// The same: it is new, and gets its data as this JSON says.
pub const REBUILD_ANNOTATION: &str = "ballast.dev/rebuild";
/// On a pod, from a task: restart it, and up to this many of its rack at once.
pub const RESTART_POD_ANNOTATION: &str = "ballast.dev/restart-pod";
/// On a pod, from a task: replace its node, if its data claim still has this UID.
pub const REPLACE_POD_ANNOTATION: &str = "ballast.dev/replace-pod";

pub const SERVER_CONTAINER: &str = "cassandra";
pub const CONFIG_CONTAINER: &str = "server-config-init";
pub const INSTALL_CONTAINER: &str = "ballast-install";
pub const BACKUP_CONTAINER: &str = "medusa";
pub const LOGGER_CONTAINER: &str = "server-system-logger";
pub const DATA_VOLUME: &str = "server-data";

/// What one datacenter's objects are called.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Names {
    cluster: String,
    datacenter: String,
    pub cluster_label: String,
    pub datacenter_label: String,
}

impl Names {
    pub fn new(cluster_name: &str, resource_name: &str) -> Self {
        Self {
            cluster: dns_label(cluster_name),
            datacenter: dns_label(resource_name),
            cluster_label: label_value(cluster_name),
            datacenter_label: label_value(resource_name),
        }
    }

    /// The name of something that the cluster's datacenters share.
    pub fn of_cluster(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.cluster)
    }

    pub fn is_cluster(&self, name: &str) -> bool {
        dns_label(name) == self.cluster
    }

    pub fn of_datacenter(&self, suffix: &str) -> String {
        format!("{}-{}-{suffix}", self.cluster, self.datacenter)
    }

    pub fn stateful_set(&self, rack: &str) -> String {
        self.of_datacenter(&format!("{}-sts", subdomain(rack)))
    }

    pub fn all_pods_service(&self) -> String {
        self.of_datacenter("all-pods-service")
    }

    pub fn additional_seed_service(&self) -> String {
        self.of_datacenter("additional-seed-service")
    }

    pub fn seed_service(&self) -> String {
        self.of_cluster("seed-service")
    }

    pub fn superuser_secret(&self) -> String {
        self.of_cluster("superuser")
    }

    pub fn agent_secret(&self) -> String {
        self.of_cluster("agent-tls")
    }

    pub fn authority_secret(&self) -> String {
        self.of_cluster("ballast-ca")
    }

    pub fn issued_secret(&self) -> String {
        self.of_datacenter("node-tls")
    }

    pub fn contact_points_service(&self) -> String {
        self.of_datacenter("contact-points-service")
    }

    pub fn ring_lock(&self) -> String {
        self.of_cluster("ring-lock")
    }

    pub fn backup_lock(&self) -> String {
        self.of_datacenter("backup-lock")
    }

    pub fn selector(&self) -> StringMap {
        [(CLUSTER_LABEL, &self.cluster_label), (DATACENTER_LABEL, &self.datacenter_label)]
            .map(|(key, value)| (key.into(), value.clone()))
            .into()
    }
}

/// The StatefulSet that makes a pod.
pub fn set_of(pod: &str) -> &str {
    pod.rsplit_once('-').map_or(pod, |(set, _)| set)
}

pub fn ordinal(pod: &str) -> usize {
    pod.rsplit('-').next().and_then(|number| number.parse().ok()).unwrap_or_default()
}

pub fn data_claim(pod: &str) -> String {
    format!("{DATA_VOLUME}-{pod}")
}

/// Upstream keeps the runs of a name that would be valid by themselves, and joins them.
fn valid_runs(text: &str, inside: fn(char) -> bool, first: fn(char) -> bool) -> String {
    let runs = text.split(|c| !inside(c));
    runs.map(|run| {
        run.trim_start_matches(|c| !first(c)).trim_end_matches(|c: char| !c.is_ascii_alphanumeric())
    })
    .collect()
}

pub fn dns_label(text: &str) -> String {
    let text = text.to_ascii_lowercase().replace('_', "-");
    valid_runs(&text, |c| c.is_ascii_alphanumeric() || c == '-', |c| c.is_ascii_alphabetic())
}

fn subdomain(text: &str) -> String {
    let text = text.to_ascii_lowercase().replace('_', "-");
    valid_runs(&text, |c| c.is_ascii_alphanumeric() || "-.".contains(c), |c| c.is_ascii_alphanumeric())
}

pub fn label_value(text: &str) -> String {
    let text = text.replace(' ', "");
    valid_runs(&text, |c| c.is_ascii_alphanumeric() || "-_.".contains(c), |c| c.is_ascii_alphanumeric())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_cleaned_as_upstream_cleans_them() {
        for (given, name, label) in [
            ("demo", "demo", "demo"),
            ("Test Cluster", "testcluster", "TestCluster"),
            ("Weird_Cluster-Name!", "weird-cluster-name", "Weird_Cluster-Name"),
            ("Cluster 1", "cluster", "Cluster1"),
            ("9 lives.db", "livesdb", "9lives.db"),
            ("日本", "", ""),
        ] {
            assert_eq!((dns_label(given).as_str(), label_value(given).as_str()), (name, label), "{given}");
        }
        assert_eq!(Names::new("Demo", "dc1").stateful_set("1_A"), "demo-dc1-1-a-sts");
    }
}
