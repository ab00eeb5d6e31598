//! The operator's own objects: the one source of both `ballast install` and the Helm chart.

use std::collections::{BTreeMap, BTreeSet};

use ballast_control::{Controller, Kind, Object, Rule, Settings, System, kind, pod};
use ballast_minio::sts;
use serde_json::{Value, json};

use super::webhook;

pub const NAME: &str = "ballast";
pub const SELECTOR: (&str, &str) = ("app.kubernetes.io/name", NAME);

const RBAC: &str = "rbac.authorization.k8s.io/v1";
pub const ROLE: Kind = Kind::new(RBAC, "Role", "roles");
pub const ROLE_BINDING: Kind = Kind::new(RBAC, "RoleBinding", "rolebindings");
pub const CLUSTER_ROLE: Kind = Kind::new(RBAC, "ClusterRole", "clusterroles").cluster_scoped();
pub const CLUSTER_ROLE_BINDING: Kind =
    Kind::new(RBAC, "ClusterRoleBinding", "clusterrolebindings").cluster_scoped();

/// On roles and bindings: the namespace of the operator that they serve.
pub const INSTALLATION_LABEL: &str = "ballast.dev/installation";
const HEALTH_PORT: u16 = 8081;

/// What can vary. For the chart, each is a Helm expression.
pub struct Parameters {
    pub namespace: String,
    pub image: String,
    pub registry: String,
    pub systems: String,
    pub namespaces: String,
    pub cluster_domain: String,
    pub max_restarts: String,
    pub control_plane: String,
    pub pull_secret_names: String,
    pub pull_secrets: Value,
    pub replicas: Value,
    pub resources: Value,
    pub pod_security_context: Value,
    /// Further fields of the pod's spec.
    pub placement: Value,
}

impl Parameters {
    pub fn new(namespace: &str, systems: &[System], settings: &Settings) -> Self {
        Self {
            namespace: namespace.into(),
            image: settings.image(&settings.agent_image),
            registry: settings.registry.clone().unwrap_or_default(),
            systems: systems.iter().map(|system| system.name).collect::<Vec<_>>().join(","),
            namespaces: settings.namespaces.join(","),
            cluster_domain: settings.cluster_domain.clone(),
            max_restarts: settings.max_restarts.to_string(),
            control_plane: settings.control_plane.to_string(),
            pull_secret_names: settings.pull_secrets.join(","),
            pull_secrets: settings.pull_secrets.iter().map(|name| json!({"name": name})).collect(),
            replicas: json!(1),
            resources: json!({"requests": {"cpu": "50m", "memory": "64Mi"}}),
            // The image names its own user, which leaves OpenShift free to pick another.
            pod_security_context: json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}),
            placement: json!({}),
        }
    }
}

/// Everything but the namespace and the CRDs, with the Deployment last.
pub fn all(namespace: &str, systems: &[System], settings: &Settings) -> Vec<Object> {
    let mut objects = Vec::new();
    for system in systems {
        if settings.confined() {
            objects.extend(
                settings.namespaces.iter().flat_map(|within| access(namespace, system, Some(within))),
            );
        } else {
            objects.extend(access(namespace, system, None).into_iter().chain(service(namespace, system)));
        }
    }
    if !settings.confined() {
        objects.extend(webhook::objects(namespace));
    }
    objects.extend(operator(&Parameters::new(namespace, systems, settings)));
    objects
}

/// The role and binding that let the operator run one system, in one namespace or everywhere.
pub fn access(namespace: &str, system: &System, within: Option<&str>) -> [Object; 2] {
    let rules = system
        .controllers
        .iter()
        .flat_map(Controller::rules)
        // A Role can grant its own namespace's object.
        .filter(|rule| rule.kind.namespaced || within.is_none() || rule.kind == kind::NAMESPACE);
    grant(namespace, &format!("{NAME}-{}:{namespace}", system.name), within, &merged(rules))
}

/// The Service by which a system's clients reach the operator, if it has one.
pub fn service(namespace: &str, system: &System) -> Option<Object> {
    let spec = json!({"selector": labels(), "ports": [{"name": "https", "port": sts::PORT, "protocol": "TCP", "targetPort": "sts"}]});
    (system.name == "minio").then(|| {
        Object::new(
            kind::SERVICE,
            namespace,
            sts::SERVICE,
            json!({"metadata": {"labels": labels()}, "spec": spec}),
        )
    })
}

pub fn operator(parameters: &Parameters) -> Vec<Object> {
    let namespace = &parameters.namespace;
    let account =
        Object::new(kind::SERVICE_ACCOUNT, namespace, NAME, json!({"metadata": {"labels": labels()}}));
    let lease =
        [Rule::new(kind::LEASE, &["create"]), Rule::new(kind::LEASE, &["get", "patch"]).names(&[NAME])];
    let [role, binding] =
        grant(namespace, &format!("{NAME}-lease"), Some(namespace), &merged(lease.into_iter()));
    vec![account, role, binding, deployment(parameters)]
}

fn deployment(parameters: &Parameters) -> Object {
    let mut security = pod::restricted_container();
    security["readOnlyRootFilesystem"] = json!(true);
    let mut spec = parameters.placement.clone();
    spec["serviceAccountName"] = json!(NAME);
    spec["securityContext"] = parameters.pod_security_context.clone();
    spec["imagePullSecrets"] = parameters.pull_secrets.clone();
    spec["enableServiceLinks"] = json!(false);
    spec["containers"] = json!([{
        "name": "operator",
        "image": parameters.image,
        "imagePullPolicy": "IfNotPresent",
        "args": [
            "operator",
            format!("--image={}", parameters.image),
            format!("--registry={}", parameters.registry),
            format!("--pull-secrets={}", parameters.pull_secret_names),
            format!("--systems={}", parameters.systems),
            format!("--namespaces={}", parameters.namespaces),
            format!("--cluster-domain={}", parameters.cluster_domain),
            format!("--max-restarts={}", parameters.max_restarts),
            format!("--health-port={HEALTH_PORT}"),
            "--health-ip=$(POD_IP)",
            format!("--webhook-port={}", webhook::PORT),
            format!("--sts-port={}", sts::PORT),
        ],
        "env": [
            pod::field_env("POD_NAME", "metadata.name"),
            pod::field_env("POD_IP", "status.podIP"),
            {"name": "K8SSANDRA_CONTROL_PLANE", "value": parameters.control_plane},
        ],
        "ports": [
            {"name": "health", "containerPort": HEALTH_PORT, "protocol": "TCP"},
            {"name": "webhook", "containerPort": webhook::PORT, "protocol": "TCP"},
            {"name": "sts", "containerPort": sts::PORT, "protocol": "TCP"},
        ],
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "health"}, "periodSeconds": 2, "timeoutSeconds": 5},
        "livenessProbe": {"httpGet": {"path": "/healthz", "port": "health"}, "timeoutSeconds": 5},
        "resources": parameters.resources,
        "securityContext": security,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }]);
    let body = json!({
        "metadata": {"labels": labels()},
        "spec": {
            "replicas": parameters.replicas,
            "selector": {"matchLabels": labels()},
            "template": {"metadata": {"labels": labels()}, "spec": spec},
        },
    });
    Object::new(kind::DEPLOYMENT, &parameters.namespace, NAME, body)
}

pub(super) fn grant(namespace: &str, name: &str, within: Option<&str>, rules: &[Value]) -> [Object; 2] {
    let (role, binding) =
        if within.is_some() { (ROLE, ROLE_BINDING) } else { (CLUSTER_ROLE, CLUSTER_ROLE_BINDING) };
    let mut labels = labels();
    labels[INSTALLATION_LABEL] = json!(namespace);
    let bound = json!({
        "metadata": {"labels": labels},
        "roleRef": {"apiGroup": role.group(), "kind": role.name, "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
    });
    let within = within.unwrap_or_default();
    [
        Object::new(role, within, name, json!({"metadata": {"labels": labels}, "rules": rules})),
        Object::new(binding, within, name, bound),
    ]
}

/// One rule for all the resources of a group that allow the same.
pub(super) fn merged(rules: impl Iterator<Item = Rule>) -> Vec<Value> {
    let mut verbs_by_resource = BTreeMap::<_, BTreeSet<&str>>::new();
    for Rule { kind, subresource, verbs, names } in rules {
        let resource =
            subresource.map_or(kind.plural.into(), |subresource| format!("{}/{subresource}", kind.plural));
        verbs_by_resource.entry((kind.group(), resource, names)).or_default().extend(verbs);
    }
    let mut resources_by_verbs = BTreeMap::<_, Vec<String>>::new();
    for ((group, resource, names), verbs) in verbs_by_resource {
        resources_by_verbs.entry((group, verbs, names)).or_default().push(resource);
    }
    let rule = |((group, verbs, names), resources): ((_, _, &[&str]), _)| {
        let names = (!names.is_empty()).then_some(names);
        json!({"apiGroups": [group], "resources": resources, "resourceNames": names, "verbs": verbs})
    };
    resources_by_verbs.into_iter().map(rule).collect()
}

pub(super) fn labels() -> Value {
    json!({SELECTOR.0: SELECTOR.1})
}
