//! A rack's pod template.

use ballast_agent::cassandra::protocol::{
    API_PORT, CONFIG_DIR, CONFIGURE_COMMAND, ENV_HOST_IP, ENV_POD_IP, ENV_POD_NAME, ENV_RACK, ISSUED_DIR,
    LIVE_CONFIG_DIR, LIVENESS_PATH, LOG_DIR, NODE_CONFIG_DIR, PROBE_PORT, READINESS_PATH, RUN_COMMAND,
    TLS_DIR, TOOLS_DIR,
};
use ballast_agent::cassandra::sidecar::protocol as sidecar;
use ballast_control::{merge, pod};
use serde_json::{Value, json};

use super::{affinity, metadata, selector, telemetry};
use crate::{
    credentials::AGENT_KEYS,
    datacenter::model::{self, Model, Rack, Source, Volume, encryption::is_issued, series},
    names::{BACKUP_CONTAINER, CONFIG_CONTAINER, INSTALL_CONTAINER, SERVER_CONTAINER, STATE_LABEL},
};

/// The user and group of the official image, and of k8ssandra's.
const CASSANDRA_ID: u32 = 999;
const TOOLS: (&str, &str) = ("ballast", TOOLS_DIR);
const NODE_CONFIG: (&str, &str) = ("ballast-config", NODE_CONFIG_DIR);
const TLS: (&str, &str) = ("ballast-tls", TLS_DIR);
const ISSUED: (&str, &str) = ("ballast-issued", ISSUED_DIR);
const RENDERED_CONFIG: (&str, &str) = ("server-config", CONFIG_DIR);
const SCRATCH: [(&str, &str); 3] =
    [("etc-cassandra", LIVE_CONFIG_DIR), ("server-logs", LOG_DIR), ("tmp", "/tmp")];

pub(super) fn template(model: &Model, rack: &Rack, config_secret: &str) -> Value {
    let overlay = &model.pod.overlay;
    let containers: Vec<_> = [server(model, rack)]
        .into_iter()
        .chain(sidecar(model, rack))
        .chain(telemetry::vector(model, rack))
        .collect();
    let mut template = json!({"spec": {
        "terminationGracePeriodSeconds": 120,
        "securityContext": security_context(&overlay["spec"]["securityContext"]),
        "initContainers": init_containers(model, rack),
        "containers": containers,
        "volumes": volumes(model, config_secret),
    }});
    merge::overlay(&mut template, overlay);

    let mut labels = selector(model, rack);
    labels.insert(STATE_LABEL.into(), "Ready-to-Start".into());
    merge::overlay(&mut template["metadata"], &metadata(model, &labels));
    let spec = &mut template["spec"];
    model.pod.injections.iter().for_each(|injection| injection.mount(spec));
    spec["affinity"] = affinity::of(model, rack);
    // A claim takes the place of a volume of its name, as when the logs are to be kept.
    if let Some(volumes) = spec["volumes"].as_array_mut() {
        volumes.retain(|volume| !model.claims().any(|(claim, _)| volume["name"] == claim.name));
    }
    for list in ["initContainers", "containers"] {
        let containers = spec[list].as_array_mut().into_iter().flatten();
        for container in containers.filter(|container| container["securityContext"].is_null()) {
            container["securityContext"] = pod::restricted_container();
        }
    }
    pod::finish(&mut template, &model.settings);
    template
}

/// An empty context leaves the user and groups to the platform, as OpenShift requires.
fn security_context(given: &Value) -> Value {
    let mut context = pod::restricted_pod(CASSANDRA_ID);
    if *given == json!({}) {
        for id in ["runAsUser", "runAsGroup", "fsGroup"] {
            context[id] = Value::Null;
        }
    }
    context["runAsNonRoot"] = json!(given["runAsUser"] != 0);
    context
}

/// The user's own come before `server-config-init`, unless their list names it and so gives it a place.
fn init_containers(model: &Model, rack: &Rack) -> Vec<Value> {
    let mut install = pod::agent_installer(INSTALL_CONTAINER, TOOLS.0, &["--jars"], &model.settings);
    install["resources"] = model.pod.config_resources.clone();

    let mut configure = from_server_image(model, rack, CONFIG_CONTAINER, CONFIGURE_COMMAND);
    configure["resources"] = model.pod.config_resources.clone();
    let shared = model.volumes.iter().filter(|volume| matches!(volume.source, Source::Shared(_)));
    configure["volumeMounts"] = mounts([TOOLS, NODE_CONFIG, RENDERED_CONFIG], shared);

    let listed = model.pod.overlay["spec"]["initContainers"].as_array().into_iter().flatten();
    let places: Vec<_> = listed.map(|container| json!({"name": container["name"]})).collect();
    let mut list = json!({"initContainers": [install]});
    merge::overlay(&mut list, &json!({"initContainers": places}));
    merge::overlay(&mut list, &json!({"initContainers": [configure]}));
    list["initContainers"].as_array().cloned().unwrap_or_default()
}

fn server(model: &Model, rack: &Rack) -> Value {
    let ports = [
        ("native", model.node_ports.cql()),
        ("tls-native", 9142),
        ("internode", model.node_ports.internode.map_or(7000, |(_, port)| port)),
        ("tls-internode", 7001),
        ("jmx", 7199),
        ("mgmt-api-http", PROBE_PORT),
        ("agent", API_PORT),
        ("prometheus", 9103),
        ("metrics", model.telemetry.port),
    ];
    let ports = ports.into_iter().chain((series(&model.version) == "3.11").then_some(("thrift", 9160)));
    let probe = |path: &str, period: u32, failures: u32| {
        let get = json!({"path": path, "port": PROBE_PORT});
        json!({"httpGet": get, "periodSeconds": period, "failureThreshold": failures, "timeoutSeconds": 10})
    };
    let mut server = from_server_image(model, rack, SERVER_CONTAINER, RUN_COMMAND);
    server["resources"] = model.pod.resources.clone();
    server["ports"] = ports.map(|(name, port)| json!({"name": name, "containerPort": port})).collect();
    server["livenessProbe"] = probe(LIVENESS_PATH, 15, 4);
    server["readinessProbe"] = probe(READINESS_PATH, 1, 3);
    let ours = [TOOLS, NODE_CONFIG, TLS, RENDERED_CONFIG].into_iter().chain(SCRATCH);
    server["volumeMounts"] =
        mounts(ours.chain(is_issued(&model.node.settings).then_some(ISSUED)), &model.volumes);
    server
}

/// It has no probe, since its readiness would be Cassandra's too.
fn sidecar(model: &Model, rack: &Rack) -> Option<Value> {
    let mut container =
        model.pod.backups.then(|| from_server_image(model, rack, BACKUP_CONTAINER, sidecar::COMMAND))?;
    container["securityContext"]["readOnlyRootFilesystem"] = json!(true);
    // Merged with the user's, these could contradict them.
    if model::container(&model.pod.overlay, "containers", BACKUP_CONTAINER)["resources"].is_null() {
        container["resources"] =
            json!({"requests": {"cpu": "100m", "memory": "100Mi"}, "limits": {"memory": "1Gi"}});
    }
    container["ports"] = json!([{"name": "backup", "containerPort": sidecar::PORT}]);
    container["volumeMounts"] = mounts([TOOLS, TLS, RENDERED_CONFIG], &model.volumes);
    Some(container)
}

fn from_server_image(model: &Model, rack: &Rack, name: &str, command: [&str; 4]) -> Value {
    let mut security = pod::restricted_container();
    security["readOnlyRootFilesystem"] = json!(model.pod.read_only);
    json!({
        "name": name,
        "image": model.pod.image,
        "command": command,
        "env": [
            pod::field_env(ENV_POD_NAME, "metadata.name"),
            pod::field_env(ENV_POD_IP, "status.podIP"),
            pod::field_env(ENV_HOST_IP, "status.hostIP"),
            pod::field_env("NODE_NAME", "spec.nodeName"),
            pod::text_env(ENV_RACK, &rack.name),
        ],
        "securityContext": security,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    })
}

/// The user's volumes take the place of any of ours at the same path.
fn mounts<'a>(
    ours: impl IntoIterator<Item = (&'a str, &'a str)>,
    added: impl IntoIterator<Item = &'a Volume>,
) -> Value {
    let added = added.into_iter().map(|volume| (volume.name.as_str(), volume.mount_path.as_str()));
    let all: Value =
        ours.into_iter().chain(added).map(|(name, path)| json!({"name": name, "mountPath": path})).collect();
    without_repeats("volumeMounts", &all)
}

fn volumes(model: &Model, config_secret: &str) -> Value {
    let empty = [TOOLS, RENDERED_CONFIG]
        .into_iter()
        .chain(SCRATCH)
        .map(|(name, _)| json!({"name": name, "emptyDir": {}}));
    let keys = AGENT_KEYS.map(|key| json!({"key": key, "path": key}));
    let secrets = [
        json!({"name": NODE_CONFIG.0, "secret": {"secretName": config_secret}}),
        json!({"name": TLS.0, "secret": {"secretName": model.names.agent_secret(), "items": keys}}),
    ];
    let issued = is_issued(&model.node.settings)
        .then(|| json!({"name": ISSUED.0, "secret": {"secretName": model.names.issued_secret()}}));
    let secrets = secrets.into_iter().chain(issued).chain(telemetry::volumes(model, config_secret));
    let added = model.volumes.iter().filter_map(|volume| {
        let Source::Shared(source) = &volume.source else { return None };
        let mut source = source.clone();
        source["name"] = json!(volume.name);
        Some(source)
    });
    without_repeats("volumes", &empty.chain(secrets).chain(added).collect())
}

/// Of two entries that Kubernetes would take for one, the later stays.
fn without_repeats(list: &str, entries: &Value) -> Value {
    let mut merged = json!({list: []});
    merge::overlay(&mut merged, &json!({list: entries}));
    merged[list].take()
}
