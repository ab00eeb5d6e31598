//! Pieces of pod templates that every system needs.

use serde_json::{Value, json};

use crate::{Settings, merge};

/// A container's share of the `restricted` Pod Security level.
pub fn restricted_container() -> Value {
    json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}})
}

/// The pod's share of it, for an image whose files suit the given user and group.
pub fn restricted_pod(id: u32) -> Value {
    json!({
        "runAsNonRoot": true,
        "runAsUser": id,
        "runAsGroup": id,
        "fsGroup": id,
        "fsGroupChangePolicy": "OnRootMismatch",
        "seccompProfile": {"type": "RuntimeDefault"},
    })
}

/// A container that runs `ballast agent ARGS` from Ballast's own image.
pub fn agent_container(name: &str, args: &[&str], settings: &Settings) -> Value {
    let mut security = restricted_container();
    security["readOnlyRootFilesystem"] = json!(true);
    json!({
        "name": name,
        "image": settings.agent_image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["/ballast", "agent"],
        "args": args,
        "securityContext": security,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    })
}

/// An init container that copies the agent into `volume`. `options` are those of `ballast agent install`.
pub fn agent_installer(name: &str, volume: &str, options: &[&str], settings: &Settings) -> Value {
    // Not below `/ballast`, which in this image is the binary.
    const TARGET: &str = "/mnt/ballast";
    let mut installer = agent_container(name, &[&["install", TARGET], options].concat(), settings);
    installer["volumeMounts"] = json!([{"name": volume, "mountPath": TARGET}]);
    installer
}

/// An affinity by which the pods with these labels prefer different nodes.
pub fn apart(labels: &Value) -> Value {
    let term = json!({"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"});
    json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": term}]}})
}

/// An environment variable that holds a field of the pod, such as `status.podIP`.
pub fn field_env(name: &str, field: &str) -> Value {
    json!({"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": field}}})
}

/// One that holds the text as it is. Kubernetes would take `$(NAME)` for a reference.
pub fn text_env(name: &str, text: &str) -> Value {
    json!({"name": name, "value": text.replace('$', "$$")})
}

/// Removes the containers that have no image, and names them. They are overrides of containers that only an
/// upstream operator has.
pub fn drop_imageless(template: &mut Value) -> Vec<String> {
    let imageless = |container: &mut Value| container["image"].as_str().is_none_or(str::is_empty);
    container_lists(template)
        .flat_map(|containers| containers.extract_if(.., imageless))
        .filter_map(|container| container["name"].as_str().map(String::from))
        .collect()
}

/// The last step for every template or pod: points its images at the private registry and adds the pull secrets.
pub fn finish(template: &mut Value, settings: &Settings) {
    for container in container_lists(template).flatten() {
        if let Some(image) = container["image"].as_str() {
            container["image"] = json!(settings.image(image));
        }
    }
    if !settings.pull_secrets.is_empty() {
        let secrets: Vec<_> = settings.pull_secrets.iter().map(|name| json!({"name": name})).collect();
        merge::overlay(&mut template["spec"], &json!({"imagePullSecrets": secrets}));
    }
    merge::drop_nulls(template);
}

/// The ConfigMaps that a pod spec mounts. Keep them for as long as a template or a pod does.
pub fn mounted_config_maps(spec: &Value) -> impl Iterator<Item = &str> {
    spec["volumes"].as_array().into_iter().flatten().filter_map(|volume| volume["configMap"]["name"].as_str())
}

fn container_lists(template: &mut Value) -> impl Iterator<Item = &mut Vec<Value>> {
    let fields = template["spec"].as_object_mut().into_iter().flatten();
    fields
        .filter(|(key, _)| ["containers", "initContainers"].contains(&key.as_str()))
        .filter_map(|(_, list)| list.as_array_mut())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finishing_redirects_every_image_and_keeps_the_users_pull_secret() {
        let mut template = json!({"spec": {
            "imagePullSecrets": [{"name": "own"}],
            "initContainers": [{"name": "gone", "resources": {}}, {"name": "init", "image": "busybox"}],
            "containers": [{"name": "db", "image": "quay.io/coreos/etcd:v3"}],
        }});
        let settings = Settings {
            registry: Some("mirror.test".into()),
            pull_secrets: vec!["mirror".into()],
            ..Settings::default()
        };
        assert_eq!(drop_imageless(&mut template), ["gone"]);
        finish(&mut template, &settings);
        let expected = json!({"spec": {
            "imagePullSecrets": [{"name": "own"}, {"name": "mirror"}],
            "initContainers": [{"name": "init", "image": "mirror.test/library/busybox"}],
            "containers": [{"name": "db", "image": "mirror.test/coreos/etcd:v3"}],
        }});
        assert_eq!(template, expected);
    }
}
