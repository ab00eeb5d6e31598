use serde_json::{Value, json};

use super::{Fields, Policy, causes};
use crate::live::Pod;

fn pod(status: &Value) -> Pod {
    let metadata = json!({"name": "db-0", "labels": {"app": "db"}});
    serde_json::from_value(json!({"metadata": metadata, "spec": {"nodeName": "node-1"}, "status": status}))
        .unwrap()
}

fn manifest() -> Value {
    json!({"spec": {
        "storage": {"resources": {}},
        "pod": {"resources": {}, "env": [{"secretKeyRef": {"name": "login", "key": "token"}}]},
        "options": {"snapshot-count": "many"},
        "version": "3.5.99",
    }})
}

#[test]
fn a_containers_state_names_the_cause_and_the_field() {
    let waiting = |reason, message| json!({"image": "etcd:v3.5.99", "state": {"waiting": {"reason": reason, "message": message}}});
    let rerun = |reason, message| {
        let exit = json!({"exitCode": 1, "reason": reason, "message": message});
        json!({"state": {"running": {}}, "lastState": {"terminated": exit}})
    };
    let config = "CreateContainerConfigError";
    for (container, expected) in [
        (waiting("ImagePullBackOff", ""), Some("ImageUnavailable spec.version")),
        (
            waiting(config, "secret \"login\" not found"),
            Some("SecretMissing spec.pod.env[0].secretKeyRef.name"),
        ),
        (
            waiting(config, "couldn't find key token in Secret db/login"),
            Some("KeyMissing spec.pod.env[0].secretKeyRef.key"),
        ),
        (waiting("ContainerCreating", ""), None),
        (rerun("OOMKilled", ""), Some("OutOfMemory spec.pod.resources")),
        (rerun("Error", "write: No space left on device"), Some("DiskFull spec.storage")),
        (
            rerun("Error", "invalid value for flag -snapshot-count"),
            Some("CrashLoop spec.options.snapshot-count"),
        ),
        (rerun("Unknown", ""), None),
        (json!({"ready": true, "lastState": {"terminated": {"exitCode": 1}}}), None),
    ] {
        let finding =
            causes::of_containers(&pod(&json!({"containerStatuses": [container]})), &Fields::of(&manifest()));
        assert_eq!(finding.map(|finding| format!("{} {}", finding.code, finding.field)).as_deref(), expected);
    }
}

#[test]
fn a_lost_node_is_told_from_a_failed_probe() {
    let code = |containers_ready| {
        let conditions = [json!({"type": "ContainersReady", "status": containers_ready})];
        causes::of_containers(&pod(&json!({"conditions": conditions})), &Fields::of(&manifest()))
            .map(|finding| finding.code)
    };
    assert_eq!([code("True"), code("False")], [Some("NodeLost".into()), None]);
}

#[test]
fn silence_is_told_apart_and_names_only_the_policies_that_select_the_pod() {
    let policy = |name, selector| -> Policy {
        serde_json::from_value(json!({"metadata": {"name": name}, "spec": {"podSelector": selector}}))
            .unwrap()
    };
    let others = json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["db"]}]});
    let policies = [
        policy("all", json!({})),
        policy("db", json!({"matchLabels": {"app": "db"}})),
        policy("web", others),
    ];
    let about = |why| causes::of_silence(&pod(&json!({})), 2379, why, &policies, &Fields::of(&manifest()));
    assert_eq!(about("invalid peer certificate: certificate expired").code, "CertificateExpired");
    assert_eq!(about("invalid peer certificate: UnknownIssuer").code, "CertificateUntrusted");
    assert_eq!(about("Connection refused (os error 111)").code, "ConnectionRefused");
    assert!(about("no answer in time").fix.ends_with("NetworkPolicy all, db."));
}
