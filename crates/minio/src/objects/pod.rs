//! A server's pod.

use std::collections::BTreeMap;

use ballast_control::{Object, certificates::TRUST_ANNOTATION, digest, kind, merge, pod};
use ballast_minio_api::PodSettings;
use serde_json::{Value, json};

use super::{SFTP_PORT, certificates, console_port, pool_metadata, s3_port, selector, service_account};
use crate::applied::Applied;
use crate::client::PORT;
use crate::model::environment::{Environment, Snapshot, is_root};
use crate::model::{
    CERTS_DIR, INIT_CONTAINER, Model, Pool, SERVER_CONTAINER, SHARED_SERVICE, TENANT_LABEL, given, named,
};

/// A digest of all that servers must have in common. One that differs from its peers never joins them, so a
/// change of it restarts them all together.
pub const PEERS_ANNOTATION: &str = "ballast.dev/minio-peers";
pub const TLS_CONSOLE_PORT: u16 = 9443;
const USER: u32 = 1000;
const AGENT_VOLUME: &str = "ballast-agent";
const AGENT_DIR: &str = "/run/ballast";
/// MinIO's DNS cache and the cluster's each keep an address for 30 s by default.
const SECONDS_TO_REJOIN: u64 = 90;

pub fn template(model: &Model, pool: &Pool, applied: &Applied, snapshot: &Snapshot) -> Value {
    let (spec, own) = (&model.spec, &pool.spec.pod);
    let side_cars = spec.side_cars.clone().unwrap_or_default();
    let security = Security::of(own);
    let server = server(model, pool, applied, snapshot, &security);
    let certificates = certificates::volume(model);

    let (mut labels, mut annotations) = pool_metadata(model, pool);
    labels.extend(selector(model, pool));
    let shared: Vec<_> = list(&server["env"])
        .filter(|entry| entry["name"].as_str().is_some_and(|name| name.starts_with("MINIO_")))
        .collect();
    let peers = digest(&json!([model.settings.image(&model.image), shared, snapshot.secret, certificates]));
    annotations.extend([(PEERS_ANNOTATION.into(), peers), ("min.io/revision".into(), "0".into())]);
    annotations.extend(
        (applied.trust_changes > 0).then(|| (TRUST_ANNOTATION.into(), applied.trust_changes.to_string())),
    );

    let users = |containers: &[_]| -> Vec<Value> {
        containers
            .iter()
            .map(|container: &ballast_core_api::Core<_>| users_container(model, container, &security))
            .collect()
    };
    let volumes = spec.additional_volumes.iter().chain(&side_cars.volumes).map(|volume| json!(volume));
    let agent = agent_mount(model).map(|_| json!({"name": AGENT_VOLUME, "emptyDir": {}}));
    let mut template = json!({
        "metadata": {"labels": labels, "annotations": annotations},
        "spec": {
            "serviceAccountName": service_account(model),
            "schedulerName": model.scheduler,
            "priorityClassName": given(spec.priority_class_name.as_ref()),
            "runtimeClassName": given(pool.spec.runtime_class_name.as_ref()),
            "terminationGracePeriodSeconds": pool.spec.termination_grace_period_seconds,
            "imagePullSecrets": named(spec.image_pull_secret.as_ref()).map(|name| [json!({"name": name})]),
            // Service `minio` would add MINIO_ variables, and only to the pods that start after it exists.
            "enableServiceLinks": false,
            "securityContext": security.pod,
            "nodeSelector": (!own.node_selector.is_empty()).then_some(&own.node_selector),
            "affinity": affinity(model, pool),
            "tolerations": unless_empty(&own.tolerations),
            "topologySpreadConstraints": unless_empty(&own.topology_spread_constraints),
            "initContainers": ([users(&spec.init_containers), vec![prepare(model, pool, &security)]].concat()),
            "containers": ([vec![server], users(&side_cars.containers)].concat()),
            "volumes": ([certificates].into_iter().chain(agent).chain(volumes).collect::<Vec<_>>()),
        },
    });
    pod::finish(&mut template, &model.settings);
    template
}

/// A pod that proves that the template's image can be pulled and run, before every server stops for it.
pub fn image_check(model: &Model, template: &Value) -> Object {
    let kept =
        |from: &Value, keys: &[&str]| -> Value { keys.iter().map(|&key| (key, from[key].clone())).collect() };
    let placement = [
        "serviceAccountName",
        "imagePullSecrets",
        "securityContext",
        "nodeSelector",
        "tolerations",
        "runtimeClassName",
    ];
    let mut spec = kept(&template["spec"], &placement);
    let mut container =
        kept(server_of(&template["spec"]), &["name", "image", "imagePullPolicy", "securityContext"]);
    let small = json!({"cpu": "200m", "memory": "256Mi"});
    merge::overlay(
        &mut container,
        &json!({"args": ["--version"], "resources": {"requests": {"cpu": "10m"}, "limits": small}, "terminationMessagePolicy": "FallbackToLogsOnError"}),
    );
    merge::overlay(
        &mut spec,
        &json!({"restartPolicy": "OnFailure", "terminationGracePeriodSeconds": 0, "containers": [container]}),
    );
    let name = format!("{}-image-check-{}", model.name, &digest(&spec)[..8]);
    // The label brings it into the operator's watch. With the tenant's name the Services would select it.
    Object::new(
        kind::POD,
        &model.namespace,
        &name,
        json!({"metadata": {"labels": {TENANT_LABEL: ""}}, "spec": spec}),
    )
}

pub fn server_of(pod_spec: &Value) -> &Value {
    list(&pod_spec["containers"])
        .find(|container| container["name"] == SERVER_CONTAINER)
        .unwrap_or(&Value::Null)
}

/// The Secret with the snapshot that a pod's server starts from.
pub fn snapshot_of(pod_spec: &Value) -> Option<&str> {
    server_of(pod_spec)["envFrom"][0]["secretRef"]["name"].as_str()
}

pub fn serves_buckets_by_name(model: &Model, pod_spec: &Value) -> bool {
    let domains = list(&server_of(pod_spec)["env"])
        .find(|entry| entry["name"] == "MINIO_DOMAIN")
        .and_then(|entry| entry["value"].as_str());
    domains.is_some_and(|domains| domains.split(',').any(|domain| domain == model.bucket_domain()))
}

/// A pod that has yet to restart may differ from the spec in this.
pub fn speaks_tls(pod_spec: &Value) -> bool {
    list(&server_of(pod_spec)["ports"]).any(|port| port["containerPort"] == TLS_CONSOLE_PORT)
}

fn server(model: &Model, pool: &Pool, applied: &Applied, snapshot: &Snapshot, security: &Security) -> Value {
    let spec = &model.spec;
    let ports = [("minio-port", PORT), ("console-port", console_port(model))]
        .into_iter()
        .chain(model.sftp.then_some(("sftp-port", SFTP_PORT)));
    // Only that the server listens. Were it quorum, the loss of some servers would take the rest from the Service.
    let listening = json!({
        "httpGet": {"path": "/minio/health/live", "port": PORT, "scheme": model.tls.scheme().to_uppercase()},
        "periodSeconds": 1,
        "timeoutSeconds": 5,
        "failureThreshold": 5,
    });
    let mut mounts = drive_mounts(model, pool);
    mounts.push(json!({"name": model.certificates_volume(), "mountPath": CERTS_DIR, "readOnly": true}));
    mounts.extend(agent_mount(model));
    mounts.extend(spec.additional_volume_mounts.iter().map(|mount| json!(mount)));
    json!({
        "name": SERVER_CONTAINER,
        "image": model.image,
        "imagePullPolicy": given(spec.image_pull_policy.as_ref()).unwrap_or("IfNotPresent"),
        "args": arguments(model),
        "env": environment(model, pool, applied, snapshot),
        "envFrom": [{"secretRef": {"name": snapshot.secret}}],
        "ports": ports.map(|(name, port)| json!({"name": name, "containerPort": port})).collect::<Vec<_>>(),
        "volumeMounts": mounts,
        "resources": pool.spec.pod.resources,
        "readinessProbe": spec.readiness.clone().filter(|probe| is_set(probe)).map_or(listening, Value::from),
        "livenessProbe": spec.liveness.as_ref().filter(|probe| is_set(probe)),
        "startupProbe": spec.startup.clone().filter(|probe| is_set(probe)).map(Value::from).or(agent_mount(model).map(|_| rejoining(model))),
        "lifecycle": spec.lifecycle.as_ref().filter(|hooks| is_set(hooks)),
        "securityContext": security.container,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    })
}

/// Only the startup probe needs the agent, and only a server with peers has that.
fn agent_mount(model: &Model) -> Option<Value> {
    model.is_distributed().then(|| json!({"name": AGENT_VOLUME, "mountPath": AGENT_DIR}))
}

fn rejoining(model: &Model) -> Value {
    let scheme = model.tls.scheme();
    let own = format!("{scheme}://127.0.0.1:{PORT}");
    let others = format!("{scheme}://{}:{}", model.full_name(&model.own_service()), s3_port(model));
    let (agent, limit) = (format!("{AGENT_DIR}/ballast"), format!("--seconds={SECONDS_TO_REJOIN}"));
    json!({
        "exec": {"command": [agent, "agent", "minio-rejoin", limit, own, others]},
        "periodSeconds": 1,
        "timeoutSeconds": 2 * SECONDS_TO_REJOIN,
        "failureThreshold": 60,
    })
}

fn arguments(model: &Model) -> Vec<String> {
    let console = format!(":{}", console_port(model));
    let mut arguments =
        ["server", "--certs-dir", CERTS_DIR, "--console-address", &console].map(String::from).to_vec();
    if model.sftp {
        let settings = [format!("address=:{SFTP_PORT}"), format!("ssh-private-key={CERTS_DIR}/private.key")];
        arguments.extend(settings.into_iter().flat_map(|setting| ["--sftp".into(), setting]));
    }
    if let Some(logging) = &model.spec.logging {
        let flags =
            [("--json", logging.json), ("--anonymous", logging.anonymous), ("--quiet", logging.quiet)];
        arguments.extend(flags.into_iter().filter(|(_, on)| *on == Some(true)).map(|(flag, _)| flag.into()));
    }
    arguments
}

/// Our defaults, then the spec's `env`. What the snapshot sets is left out, since `env` would beat it.
fn environment(model: &Model, pool: &Pool, applied: &Applied, snapshot: &Snapshot) -> Vec<Value> {
    let service = if applied.has_shared_service() { SHARED_SERVICE.into() } else { model.own_service() };
    let inside = format!("{}://{}:{}", model.tls.scheme(), model.full_name(&service), s3_port(model));
    let domains = &model.domains;
    let mut hosts = domains.hosts.clone();
    hosts.extend(Some(model.bucket_domain()).filter(|domain| {
        model.bucket_dns && applied.has_shared_service() && !domains.hosts.contains(domain)
    }));
    // Only the console reads it, and a change restarts every server.
    let has_charts = model.is_scraped()
        && Environment { model, snapshot: &snapshot.variables }.get("MINIO_PROMETHEUS_URL").is_some();
    let defaults = [
        ("MINIO_ARGS", Some(model.pool_arguments())),
        ("MINIO_SERVER_URL", Some(domains.server_url.clone().unwrap_or(inside))),
        ("MINIO_DOMAIN", Some(hosts.join(",")).filter(|hosts| !hosts.is_empty())),
        ("MINIO_BROWSER_REDIRECT_URL", domains.console_url.clone()),
        ("MINIO_PROMETHEUS_JOB_ID", Some(if has_charts { model.scrape_job(0) } else { "minio-job".into() })),
        ("MINIO_UPDATE", Some("off".into())),
        ("HOME", (pool.spec.runtime_class_name.as_deref() == Some("crun")).then(|| "/".into())),
    ];
    let defaults = defaults.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
    // The kubelet would expand `$(NAME)` and halve `$$`.
    let literal = |(name, value): (String, String)| {
        (name.clone(), json!({"name": name, "value": value.replace('$', "$$")}))
    };
    let mut entries: BTreeMap<_, _> = defaults
        .chain(model.kes_variables())
        .chain(model.environment.literals.clone())
        .map(literal)
        .collect();
    entries.extend(
        model
            .environment
            .from_pod
            .iter()
            .filter_map(|entry| Some((entry["name"].as_str()?.into(), entry.clone()))),
    );
    entries.retain(|name, _| !snapshot.variables.contains_key(name) && !is_root(name));
    entries.into_values().collect()
}

/// Checks the drives, and holds the server back until its peers have names.
fn prepare(model: &Model, pool: &Pool, security: &Security) -> Value {
    let mut arguments = vec!["minio-prepare".to_owned(), format!("--sub-path={}", model.paths.sub)];
    arguments.extend(model.paths.mounts(pool.shape.volumes).iter().map(|mount| format!("--drive={mount}")));
    arguments.extend(agent_mount(model).map(|_| format!("--install={AGENT_DIR}")));
    arguments.extend(model.pod_names().filter(|_| model.is_distributed()).map(|pod| model.pod_host(&pod)));
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let mut container = pod::agent_container(INIT_CONTAINER, &arguments, &model.settings);
    container["securityContext"] = security.container.clone();
    container["volumeMounts"] = drive_mounts(model, pool).into_iter().chain(agent_mount(model)).collect();
    // The server's own cost the pod nothing more, and satisfy a quota and keep its class of service.
    let asked = model.spec.side_cars.as_ref().and_then(|side_cars| side_cars.resources.as_ref());
    container["resources"] =
        json!(asked.filter(|resources| is_set(resources)).or(pool.spec.pod.resources.as_ref()));
    container
}

fn users_container(model: &Model, given: &Value, security: &Security) -> Value {
    let mut container = json!({"volumeMounts": unless_empty(&model.spec.additional_volume_mounts)});
    if given["securityContext"].is_null() && !security.root {
        container["securityContext"] = pod::restricted_container();
    }
    merge::overlay(&mut container, given);
    container
}

fn drive_mounts(model: &Model, pool: &Pool) -> Vec<Value> {
    let mounts = pool.volume_names().zip(model.paths.mounts(pool.shape.volumes));
    mounts.map(|(name, path)| json!({"name": name, "mountPath": path})).collect()
}

/// Without wishes of the user's, servers prefer different nodes.
fn affinity(model: &Model, pool: &Pool) -> Value {
    let own = &pool.spec.pod;
    let given = own.affinity.as_ref().filter(|affinity| is_set(affinity));
    if given.is_some() || !own.topology_spread_constraints.is_empty() || pool.shape.servers == 1 {
        return json!(given);
    }
    pod::apart(&json!(selector(model, pool)))
}

pub(super) struct Security {
    pub pod: Value,
    pub container: Value,
    /// Whether the spec asks for root, who then keeps its capabilities.
    root: bool,
}

impl Security {
    /// A given context replaces our user and groups. What the `restricted` level demands is added where the spec
    /// is silent, except to `{}`, which leaves everything to the platform.
    pub fn of(settings: &PodSettings) -> Self {
        let (given_pod, given_container) = (&settings.security_context, &settings.container_security_context);
        let mut pod = given_pod.clone().map_or_else(|| pod::restricted_pod(USER), Value::from);
        let given = json!(given_container);
        let user = given["runAsUser"].as_u64().or(pod["runAsUser"].as_u64());
        let root = user == Some(0) || given["privileged"] == true;
        if is_set(&pod) {
            let mut filled = json!({"seccompProfile": {"type": "RuntimeDefault"}});
            filled["runAsNonRoot"] = json!(pod["runAsUser"].as_u64().filter(|user| *user > 0).map(|_| true));
            merge::overlay(&mut filled, &pod);
            pod = filled;
        }
        let left_to_platform = given.is_object() && !is_set(&given);
        let mut container = if root || left_to_platform { json!({}) } else { pod::restricted_container() };
        if given["runAsUser"] == 0 {
            container["runAsNonRoot"] = json!(false);
        }
        merge::overlay(&mut container, &given);
        Self { pod, container, root }
    }
}

/// Charts write `{}` for what is not wanted.
fn is_set(value: &Value) -> bool {
    value.as_object().is_some_and(|fields| fields.values().any(|field| !field.is_null()))
}

pub(super) fn unless_empty<T>(entries: &[T]) -> Option<&[T]> {
    (!entries.is_empty()).then_some(entries)
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
