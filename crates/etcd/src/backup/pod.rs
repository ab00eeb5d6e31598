//! An errand's pod and Secret, and how far that pod has come.

use ballast_agent::etcd::restore::PORT;
use ballast_backup::Failure;
use ballast_control::{Action, Object, Plan, kind, live::Pod, pod, secret};
use ballast_etcd_api::v1alpha2::Location;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    errand::{ERRAND_DIR, ERRAND_KEY, Errand, Report, SCRATCH_DIR, TLS_DIR},
    location::CLAIM_DIR,
};
use crate::{
    model::{MANAGER_LABEL, Model},
    objects::{self, USER},
};

const CONTAINER: &str = "snapshot";
/// How soon one attempt follows another.
const PACE: SignedDuration = SignedDuration::from_secs(5);

/// Whose errand it is.
pub(super) struct Host<'a> {
    pub namespace: &'a str,
    /// Of the pod and of its Secret.
    pub name: &'a str,
    pub settings: &'a ballast_control::Settings,
    /// The pod runs where and as its members may.
    pub cluster: Option<&'a Model>,
    /// The Secret with which it offers the snapshot.
    pub certificates: Option<&'a str>,
}

pub(super) fn objects(host: &Host, errand: &Errand, location: &Location) -> [Object; 2] {
    let mut volumes = vec![
        (ERRAND_DIR, json!({"name": "errand", "secret": {"secretName": host.name}})),
        (SCRATCH_DIR, json!({"name": "scratch", "emptyDir": {}})),
    ];
    let claim = location.pvc.as_ref().map(|pvc| json!({"claimName": pvc.claim_name}));
    volumes
        .extend(claim.map(|claim| (CLAIM_DIR, json!({"name": "snapshots", "persistentVolumeClaim": claim}))));
    volumes.extend(
        host.certificates.map(|name| (TLS_DIR, json!({"name": "tls", "secret": {"secretName": name}}))),
    );

    let mut container = pod::agent_container(CONTAINER, &["etcd-errand"], host.settings);
    container["volumeMounts"] =
        volumes.iter().map(|(path, volume)| json!({"name": volume["name"], "mountPath": path})).collect();
    container["resources"] =
        json!({"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"cpu": "2", "memory": "512Mi"}});
    if host.certificates.is_some() {
        container["startupProbe"] =
            json!({"tcpSocket": {"port": PORT}, "periodSeconds": 1, "failureThreshold": 86_400});
    }
    let member = host.cluster.map_or_default(objects::pod_template);
    let like_members = |field: &str| member["spec"][field].clone();
    let mut body = json!({
        "metadata": {"labels": {MANAGER_LABEL.0: MANAGER_LABEL.1, "app.kubernetes.io/name": "etcd-snapshot"}},
        "spec": {
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": host.cluster.map_or_else(|| pod::restricted_pod(USER), |_| like_members("securityContext")),
            "tolerations": like_members("tolerations"),
            "imagePullSecrets": like_members("imagePullSecrets"),
            "serviceAccountName": like_members("serviceAccountName"),
            "containers": [container],
            "volumes": volumes.into_iter().map(|(_, volume)| volume).collect::<Value>(),
        },
    });
    pod::finish(&mut body, host.settings);
    let secret = secret::object(host.namespace, host.name, &[(ERRAND_KEY, json!(errand).to_string())]);
    [secret, Object::new(kind::POD, host.namespace, host.name, body)]
}

pub(super) fn launch<A, C>(plan: &mut Plan<A, C>, [secret, pod]: [Object; 2]) {
    plan.push(Action::Apply(secret));
    plan.push(Action::Create(pod));
}

/// `None` until it has ended.
pub(super) fn report(pod: &Pod) -> Option<Report> {
    let last_words = pod.container(CONTAINER).and_then(|container| container.state.terminated.as_ref());
    let report = last_words.and_then(|words| serde_json::from_str(&words.message).ok());
    let reason = pod.trouble().unwrap_or_else(|| format!("pod {} was evicted", pod.name()));
    report.or(pod.finished().then_some(Err(Failure { reason, lasting: false })))
}

/// Makes way for another attempt.
pub(super) fn retry<A, C>(plan: &mut Plan<A, C>, pod: &Pod, now: Timestamp) {
    if !pod.metadata.deleting()
        && pod.metadata.creation_timestamp.is_none_or(|born| now.duration_since(born) >= PACE)
    {
        plan.push(Action::Delete(pod.metadata.reference(kind::POD)));
    }
    plan.recheck_in(ballast_control::job::RECHECK);
}
