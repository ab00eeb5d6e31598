//! The pod of a member. One template serves every member, and holds nothing about the others.

use ballast_agent::etcd::{METRICS_PORT, restore};
use ballast_control::{certificates::Realm, live::Pod, merge, pod};
use serde_json::{Value, json};

use super::{
    certificates::{CLIENTS, PAIR, PEERS, SERVER},
    cluster_state_name, metadata,
};
use crate::backup::restore::certificates_name;
use crate::model::{CLIENT_PORT, Model, PEER_PORT, Storage, Version};

/// Holds a pod's [`Order`](ballast_agent::etcd::Order), from when it is given until etcd has started.
pub const ORDER_ANNOTATION: &str = "ballast.dev/order";

pub const USER: u32 = 65532;
const AGENT_DIR: &str = "/ballast/bin";
const ORDER_DIR: &str = "/ballast/order";
const RESTORE_VOLUME: &str = "ballast-restore";
const FIRST_WITH_READYZ: Version = Version(3, 5, 11);

pub fn template(model: &Model) -> Value {
    let secrets = secret_mounts(model);
    let installer = pod::agent_installer("ballast", "ballast", &[], &model.settings);
    let mut template = json!({"spec": {
        "securityContext": pod::restricted_pod(USER),
        "automountServiceAccountToken": false,
        // A Service named `etcd` would add variables that etcd takes for its own settings.
        "enableServiceLinks": false,
        "affinity": pod::apart(&json!(model.selector())),
        "initContainers": [installer],
        "containers": [container(model, &secrets)],
        "volumes": volumes(model, &secrets),
    }});
    merge::overlay(&mut template, &model.pod_overlay);
    merge::overlay(&mut template["metadata"], &metadata(model));

    let etcd = &mut template["spec"]["containers"][0];
    // There is none by default, since it delays readiness. Overlays tune upstream's, and so leave out the handler.
    if let Some(given) = etcd.get("startupProbe").cloned() {
        etcd["startupProbe"] = liveness_probe(model);
        merge::overlay(&mut etcd["startupProbe"], &given);
    }
    // Equal resources add nothing to the pod's, keep its QoS class and satisfy a ResourceQuota.
    let resources = etcd["resources"].clone();
    let installer = &mut template["spec"]["initContainers"][0];
    if installer["resources"].is_null() {
        installer["resources"] = resources;
    }
    pod::finish(&mut template, &model.settings);
    template
}

fn container(model: &Model, secrets: &[SecretMount]) -> Value {
    let (volume_dir, data_dir) =
        model.per_api(("/var/run/etcd", "/var/run/etcd/default.etcd"), ("/var/lib/etcd", "/var/lib/etcd"));
    let host = model.host("$(POD_NAME)");
    let mut security = pod::restricted_container();
    security["readOnlyRootFilesystem"] = json!(true);
    let mut mounts = vec![
        json!({"name": model.storage.volume_name(), "mountPath": volume_dir}),
        json!({"name": "ballast", "mountPath": AGENT_DIR, "readOnly": true}),
        json!({"name": "ballast-order", "mountPath": ORDER_DIR, "readOnly": true}),
    ];
    mounts.extend(
        model
            .restore
            .iter()
            .map(|_| json!({"name": RESTORE_VOLUME, "mountPath": restore::TLS_DIR, "readOnly": true})),
    );
    mounts.extend(
        secrets.iter().map(|mount| json!({"name": mount.volume, "mountPath": mount.dir, "readOnly": true})),
    );
    json!({
        "name": "etcd",
        "image": model.image,
        "command": [
            format!("{AGENT_DIR}/ballast"), "agent", "etcd",
            format!("--data-dir={data_dir}"),
            format!("--order={ORDER_DIR}/order"),
            format!("--host={host}"),
            "--pod-uid=$(POD_UID)",
            "--", model.program,
        ],
        "args": flags(model, data_dir, secrets),
        "env": [
            pod::field_env("POD_NAME", "metadata.name"),
            pod::field_env("POD_NAMESPACE", "metadata.namespace"),
            pod::field_env("POD_UID", "metadata.uid"),
            from_cluster_state(model, "ETCD_INITIAL_CLUSTER"),
            from_cluster_state(model, "ETCD_INITIAL_CLUSTER_STATE"),
            from_cluster_state(model, "ETCD_INITIAL_CLUSTER_TOKEN"),
        ],
        "ports": [
            {"name": "client", "containerPort": CLIENT_PORT},
            {"name": "peer", "containerPort": PEER_PORT},
            {"name": "metrics", "containerPort": METRICS_PORT},
        ],
        "readinessProbe": {
            "httpGet": {"path": if has_readyz(model) { "/readyz" } else { "/health?exclude=NOSPACE" }, "port": METRICS_PORT},
            "periodSeconds": 1,
            "timeoutSeconds": 5,
        },
        "livenessProbe": liveness_probe(model),
        "securityContext": security,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": mounts,
    })
}

/// Key by key, since an overlay's `envFrom` would replace ours.
fn from_cluster_state(model: &Model, key: &str) -> Value {
    json!({"name": key, "valueFrom": {"configMapKeyRef": {"name": cluster_state_name(model), "key": key}}})
}

fn has_readyz(model: &Model) -> bool {
    model.version().is_none_or(|version| version >= FIRST_WITH_READYZ)
}

/// It needs no quorum, and allows five minutes for a long replay or defragmentation.
fn liveness_probe(model: &Model) -> Value {
    let mut probe = json!({"periodSeconds": 10, "timeoutSeconds": 5, "failureThreshold": 30});
    if has_readyz(model) {
        probe["httpGet"] = json!({"path": "/livez", "port": METRICS_PORT});
    } else {
        probe["tcpSocket"] = json!({"port": METRICS_PORT});
    }
    probe
}

fn flags(model: &Model, data_dir: &str, secrets: &[SecretMount]) -> Vec<String> {
    let (clients, peers) = (model.client_scheme(), model.peer_scheme());
    let mut flags = vec![
        "--name=$(POD_NAME)".into(),
        format!("--data-dir={data_dir}"),
        format!("--listen-client-urls={clients}://0.0.0.0:{CLIENT_PORT}"),
        format!("--listen-peer-urls={peers}://0.0.0.0:{PEER_PORT}"),
        format!("--listen-metrics-urls=http://0.0.0.0:{METRICS_PORT}"),
        format!("--advertise-client-urls={clients}://{}:{CLIENT_PORT}", model.host("$(POD_NAME)")),
        format!("--initial-advertise-peer-urls={}", model.peer_url("$(POD_NAME)")),
    ];
    if model.uses_stateful_set() && model.tls.peers.is_none() {
        flags.push("--peer-auto-tls".into());
    }
    flags.extend(secrets.iter().flat_map(|mount| mount.flags.clone()));
    flags.extend(model.flags.clone());
    flags
}

fn volumes(model: &Model, secrets: &[SecretMount]) -> Vec<Value> {
    let order =
        json!({"apiVersion": "v1", "fieldPath": format!("metadata.annotations['{ORDER_ANNOTATION}']")});
    let mut volumes = vec![
        json!({"name": "ballast", "emptyDir": {}}),
        json!({"name": "ballast-order", "downwardAPI": {"items": [{"path": "order", "fieldRef": order}]}}),
    ];
    if model.restore.is_some() {
        // The Secret is there only while the cluster is founded.
        let items = restore::TLS_KEYS.map(|key| json!({"key": key, "path": key}));
        let secret = json!({"secretName": certificates_name(model), "optional": true, "items": items});
        volumes.push(json!({"name": RESTORE_VOLUME, "secret": secret}));
    }
    if let Storage::Ephemeral(source) = &model.storage {
        volumes.push(json!({"name": "data", "emptyDir": source}));
    }
    volumes.extend(
        secrets.iter().map(|mount| json!({"name": mount.volume, "secret": {"secretName": model.certificates_copy(), "items": mount.files}})),
    );
    volumes
}

/// The patch that adds a container which restarts etcd within its pod.
pub fn restarter(model: &Model, member: &Pod, name: &str) -> Value {
    const TARGET: &str = "/mnt/ballast";
    let mut container = pod::agent_container(name, &["etcd-restart", TARGET], &model.settings);
    let etcd = member.spec["containers"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|container| container["name"] == "etcd");
    let own = json!({
        "image": model.settings.image(&model.settings.agent_image),
        "targetContainerName": "etcd",
        "volumeMounts": [{"name": "ballast", "mountPath": TARGET}],
        "securityContext": etcd.map(|etcd| &etcd["securityContext"]),
    });
    merge::overlay(&mut container, &own);
    let earlier = member.spec["ephemeralContainers"].as_array().into_iter().flatten();
    json!({"spec": {"ephemeralContainers": earlier.chain([&container]).collect::<Vec<_>>()}})
}

struct SecretMount {
    volume: &'static str,
    dir: &'static str,
    files: Vec<Value>,
    flags: Vec<String>,
}

/// At each API's own paths, which users' commands rely on. v1alpha2 keeps a CA beside its certificate.
fn secret_mounts(model: &Model) -> Vec<SecretMount> {
    let file = |key: String, path| json!({"key": key, "path": path});
    let serve = |(volume, dir), realm, listener| {
        let [certificate, key] = Realm::pair_keys(realm, PAIR);
        let files = vec![
            file(Realm::authorities_key(realm), "ca.crt"),
            file(certificate, "tls.crt"),
            file(key, "tls.key"),
        ];
        let flags = vec![
            format!("--{listener}cert-file={dir}/tls.crt"),
            format!("--{listener}key-file={dir}/tls.key"),
        ];
        SecretMount { volume, dir, files, flags }
    };
    let verify = |(volume, dir), realm, listener| {
        let flags = vec![
            format!("--{listener}trusted-ca-file={dir}/ca.crt"),
            format!("--{listener}client-cert-auth"),
        ];
        SecretMount { volume, dir, files: vec![file(Realm::authorities_key(realm), "ca.crt")], flags }
    };
    let (client, peer, tls) =
        (("tls-client", "/etc/etcd/tls/client"), ("tls-peer", "/etc/etcd/tls/peer"), &model.tls);
    let mounts = [
        tls.server.as_ref().map(|_| {
            serve(model.per_api(("server-certificate", "/etc/etcd/pki/server/cert"), client), SERVER, "")
        }),
        tls.clients.as_ref().map(|_| {
            verify(
                model.per_api(("client-trusted-ca-certificate", "/etc/etcd/pki/client/ca"), client),
                CLIENTS,
                "",
            )
        }),
        tls.peers.as_ref().map(|_| {
            serve(model.per_api(("peer-certificate", "/etc/etcd/pki/peer/cert"), peer), PEERS, "peer-")
        }),
        tls.peers.as_ref().map(|_| {
            verify(
                model.per_api(("peer-trusted-ca-certificate", "/etc/etcd/pki/peer/ca"), peer),
                PEERS,
                "peer-",
            )
        }),
    ];
    let mut mounts: Vec<_> = mounts.into_iter().flatten().collect();
    mounts.dedup_by(|authority, pair| {
        let is_beside = authority.dir == pair.dir;
        if is_beside {
            pair.files[0] = authority.files[0].take();
            pair.flags.append(&mut authority.flags);
        }
        is_beside
    });
    mounts
}
