//! What is set once for the whole operator.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// Ballast's own image, from which init containers run or copy the agent.
    pub agent_image: String,
    /// A registry, with or without a path, that mirrors every image.
    pub registry: Option<String>,
    /// Secrets that every pod pulls with, looked up in the pod's own namespace.
    pub pull_secrets: Vec<String>,
    pub cluster_domain: String,
    /// The only namespaces to work in. Empty means all of them.
    pub namespaces: Vec<String>,
    /// How many clusters may restart their pods at once. Zero means any number.
    pub max_restarts: usize,
    /// False where another Kubernetes cluster's operator runs the resources that span several.
    pub control_plane: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            agent_image: "localhost/ballast:dev".into(),
            registry: None,
            pull_secrets: Vec::new(),
            cluster_domain: "cluster.local".into(),
            namespaces: Vec::new(),
            max_restarts: 0,
            control_plane: true,
        }
    }
}

impl Settings {
    /// A confined operator has Roles only, so cluster-scoped kinds are out of its reach.
    pub fn confined(&self) -> bool {
        !self.namespaces.is_empty()
    }

    pub fn covers(&self, namespace: &str) -> bool {
        !self.confined() || self.namespaces.iter().any(|covered| covered == namespace)
    }

    /// Where an image is pulled from: the mirror takes the place of its registry, and its path stays.
    pub fn image(&self, reference: &str) -> String {
        let Some(mirror) = self.registry.as_deref().map(|registry| registry.trim_end_matches('/')) else {
            return reference.into();
        };
        let mirror_host = mirror.split_once('/').map_or(mirror, |(host, _)| host);
        let (host, path) = match reference.split_once('/') {
            Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => (host, path),
            _ => ("docker.io", reference),
        };
        if host == mirror_host {
            reference.into()
        } else if host == "docker.io" && !path.contains('/') {
            format!("{mirror}/library/{path}")
        } else {
            format!("{mirror}/{path}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mirror_replaces_the_registry_and_keeps_the_path() {
        let settings = Settings { registry: Some("mirror.test:5000/db/".into()), ..Settings::default() };
        for (given, pulled) in [
            ("cassandra:4.1.10", "mirror.test:5000/db/library/cassandra:4.1.10"),
            ("docker.io/cassandra:5.0", "mirror.test:5000/db/library/cassandra:5.0"),
            ("minio/minio@sha256:00", "mirror.test:5000/db/minio/minio@sha256:00"),
            ("quay.io/coreos/etcd:v3.5.21", "mirror.test:5000/db/coreos/etcd:v3.5.21"),
            ("localhost/ballast:dev", "mirror.test:5000/db/ballast:dev"),
            ("mirror.test:5000/own/etcd:1", "mirror.test:5000/own/etcd:1"),
        ] {
            assert_eq!(settings.image(given), pulled);
            assert_eq!(settings.image(pulled), pulled);
            assert_eq!(Settings::default().image(given), given);
        }
    }
}
