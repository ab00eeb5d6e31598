//! What Kubernetes' own reports mean.

use ballast_core_api::Finding;

use super::{Event, Fields, Policy, disk_full, telling_line};
use crate::live::{Claim, ContainerStatus, Pod, StatefulSet};

const NO_VOLUME_FITS: &str = "persistent volumes to bind";
const SIZES: [&str; 3] = ["size", "replicas", "servers"];
const TLS: [&str; 4] = ["tls", "externalCertSecret", "requestAutoCert", "security"];

/// Somebody else's message as the end of a sentence.
fn said(message: &str) -> String {
    format!("{}.", message.trim().trim_end_matches('.'))
}

pub fn storage_class_missing(class: Option<&str>, fields: &Fields) -> Finding {
    let (field, cause) = match class {
        Some(class) => (fields.holding(class), format!("Storage class {class} does not exist.")),
        None => (fields.storage(), "No storage class is named, and the cluster has no default one.".into()),
    };
    Finding::error(
        "StorageClassMissing",
        field,
        cause,
        "Name one of `kubectl get storageclasses`, or create it.",
    )
}

/// `events` are the newest first, here and below.
pub(super) fn of_claim(claim: &Claim, pods: &[&Pod], events: &[Event], fields: &Fields) -> Option<Finding> {
    let event =
        events.iter().find(|event| ["ProvisioningFailed", "FailedBinding"].contains(&&*event.reason))?;
    let (name, class) = (&claim.metadata.name, claim.spec["storageClassName"].as_str());
    let finding = if class.is_none() || event.message.starts_with("storageclass.storage.k8s.io") {
        // The event outlasts the fault. The scheduler says at once that it has found the class.
        if pods
            .iter()
            .any(|pod| pod.condition("PodScheduled").is_some_and(|it| it.message.contains(NO_VOLUME_FITS)))
        {
            return None;
        }
        storage_class_missing(class, fields)
    } else {
        let cause = format!("Claim {name} gets no volume: {}", said(&event.message));
        Finding::error(
            "ClaimUnbound",
            fields.storage(),
            cause,
            "Mend the storage, or ask for what it can give.",
        )
    };
    Some(finding.about("PersistentVolumeClaim", name))
}

pub(super) fn of_set(set: &StatefulSet, pods: &[&Pod], events: &[Event], fields: &Fields) -> Option<Finding> {
    let own = pods
        .iter()
        .filter(|pod| pod.metadata.controller().is_some_and(|owner| owner.uid == set.metadata.uid));
    let last_success = own.filter_map(|pod| pod.metadata.creation_timestamp).max();
    let event =
        events.iter().find(|event| event.reason == "FailedCreate" && event.last_timestamp >= last_success)?;
    let finding = of_refusal(&event.message, fields).unwrap_or_else(|| {
        Finding::error("PodRefused", "spec", said(&event.message), "Change what the API server objects to.")
    });
    Some(finding.about("StatefulSet", &set.metadata.name))
}

/// What an admission plug-in's refusal to create a pod or a claim means, if it is one of the usual.
pub fn of_refusal(message: &str, fields: &Fields) -> Option<Finding> {
    let (_, reason) = message.split_once("is forbidden: ")?;
    if reason.starts_with("violates PodSecurity") {
        let field = fields.named(&["securityContext", "podSecurityContext", "containerSecurityContext"]);
        let fix = "Change the security context, or the namespace's pod-security.kubernetes.io/enforce label.";
        return Some(Finding::error("PodSecurity", field, format!("A pod {}", said(reason)), fix));
    }
    let field = if reason.contains("storage") { fields.storage() } else { fields.named(&["resources"]) };
    let cause = format!("The namespace's quota refuses a pod or a claim: {}", said(reason));
    reason
        .contains(" quota: ")
        .then(|| Finding::error("QuotaExceeded", field, cause, "Raise the quota, or ask for what it allows."))
}

pub(super) fn of_scheduler(pod: &Pod, fields: &Fields) -> Option<Finding> {
    let message = &pod.condition("PodScheduled").filter(|scheduled| scheduled.status == "False")?.message;
    // What follows is about evicting others, and hides the constraint.
    let message =
        message.split([';']).next()?.split(" no new claims").next()?.split(" preemption:").next()?;
    let affinity = ["nodeSelector", "nodeAffinityLabels", "nodeAffinity"];
    let constraints = [
        (NO_VOLUME_FITS, "ClaimUnbound", fields.storage(), "Add a volume that fits the claim."),
        ("unbound immediate", "ClaimUnbound", fields.storage(), "See that the claim's provisioner runs."),
        (
            "Insufficient",
            "Unschedulable",
            fields.named(&["resources"]),
            "Request less, or add a node with room.",
        ),
        ("anti-affinity", "Unschedulable", fields.named(&SIZES), "Add a node, or let members share one."),
        ("node affinity/selector", "Unschedulable", fields.named(&affinity), "Correct it, or label a node."),
        ("taint", "Unschedulable", fields.named(&["tolerations"]), "Tolerate the taint, or add a node."),
    ];
    let stranded = stranded_fix(pod);
    let tied = pod.is_tied_to_a_node().then(|| ("", "Unschedulable", fields.storage(), stranded.as_str()));
    let known = tied.or(constraints.into_iter().find(|(words, ..)| message.contains(words)));
    let (_, code, field, fix) =
        known.unwrap_or(("", "Unschedulable", "spec".into(), "Add a node that fits."));
    let cause = format!("Pod {} cannot be scheduled: {}", pod.name(), said(message));
    Some(Finding::error(code, field, cause, fix).about("Pod", pod.name()))
}

fn stranded_fix(pod: &Pod) -> String {
    format!(
        "Bring back the node that has its volume. If that is gone for good, run `ballast replace KIND/NAME {}`.",
        pod.name()
    )
}

pub(super) fn of_kubelet(pod: &Pod, events: &[Event], fields: &Fields) -> Option<Finding> {
    let reasons = ["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"];
    // The kubelet's cache of Secrets is always a moment behind a new pod.
    let lasting =
        |event: &&Event| reasons.contains(&&*event.reason) && !event.message.contains("cache: timed out");
    Some(cannot_start(pod, &events.iter().find(lasting)?.message, fields).about("Pod", pod.name()))
}

fn cannot_start(pod: &Pod, message: &str, fields: &Fields) -> Finding {
    for kind in ["Secret", "ConfigMap"] {
        let quoted = message.split_once(&format!("{} \"", kind.to_lowercase()));
        if let Some((name, _)) = quoted.and_then(|(_, rest)| rest.split_once("\" not found")) {
            let cause = format!("{kind} {name} does not exist, and pod {} needs it.", pod.name());
            return Finding::error(
                &format!("{kind}Missing"),
                fields.holding(name),
                cause,
                "Create it, or correct the name.",
            );
        }
    }
    let cause = format!("Pod {} cannot start: {}", pod.name(), said(message));
    let mut words = message.split_whitespace();
    match (
        words.clone().skip_while(|word| !word.starts_with("key")).nth(1),
        words.any(|word| ["find", "non-existent"].contains(&word)),
    ) {
        (Some(key), true) => {
            Finding::error("KeyMissing", fields.holding(key), cause, "Add the key, or correct its name.")
        }
        _ => Finding::error("PodCannotStart", "spec", cause, "Remove the cause; the kubelet keeps trying."),
    }
}

pub(super) fn of_containers(pod: &Pod, fields: &Fields) -> Option<Finding> {
    let finding = if pod.has_lost_its_node() {
        let cause =
            format!("Node {} of pod {} has stopped reporting.", pod.spec["nodeName"].as_str()?, pod.name());
        Finding::error("NodeLost", "spec", cause, stranded_fix(pod))
    } else {
        pod.containers().find_map(|container| of_container(pod, container, fields))?
    };
    Some(finding.about("Pod", pod.name()))
}

fn of_container(pod: &Pod, container: &ContainerStatus, fields: &Fields) -> Option<Finding> {
    let who = format!("Container {} of pod {}", container.name, pod.name());
    let waiting = container.state.waiting.as_ref().map(|waiting| (&*waiting.reason, &waiting.message));
    match waiting {
        Some((reason, message)) if reason.contains("Image") => {
            let cause = format!("{who} cannot pull {}: {}", container.image, said(message));
            let fix = "Correct the image's name and tag, or supply a pull secret.";
            return Some(Finding::error("ImageUnavailable", fields.image(&container.image), cause, fix));
        }
        Some((reason, message)) if reason.ends_with("Error") => {
            return Some(cannot_start(pod, message, fields));
        }
        _ => {}
    }
    // Between two crashes it runs, and is as broken as before.
    let last = container.last_state.terminated.as_ref().filter(|_| !container.ready);
    let exit = container.state.terminated.as_ref().or(last)?;
    // Its end is unknown when its node lost power, which is no fault of its own.
    if exit.exit_code == 0 || exit.reason.ends_with("Unknown") {
        return None;
    }
    let line = telling_line(&exit.message);
    Some(if exit.reason == "OOMKilled" {
        let cause = format!("{who} was killed for using more memory than it may.");
        Finding::error(
            "OutOfMemory",
            fields.named(&["resources"]),
            cause,
            "Raise its limit, or make it use less.",
        )
    } else if exit.message.contains("OutOfMemoryError") {
        let field = fields.named(&["heapSize", "heap_max_size", "max_heap_size"]);
        Finding::error("OutOfMemory", field, format!("{who} ran out of heap."), "Give it a larger one.")
    } else if exit.message.to_lowercase().contains("no space left on device") {
        disk_full(&format!("The volume of pod {}", pod.name()), &fields.storage())
    } else {
        let cause = format!("{who} exited with code {}: {}", exit.exit_code, said(&line));
        let fix = format!(
            "Mend that; `kubectl logs {} -c {} --previous` has the rest.",
            pod.name(),
            container.name
        );
        Finding::error("CrashLoop", fields.mentioned_in(&line), cause, fix)
    })
}

pub(super) fn of_silence(pod: &Pod, port: u16, why: &str, policies: &[Policy], fields: &Fields) -> Finding {
    let cause = format!(
        "Pod {} is ready, but the operator cannot talk to it on port {port}: {}",
        pod.name(),
        said(why)
    );
    let mentions = |words: &[&str]| words.iter().any(|word| why.to_lowercase().contains(word));
    let finding = if mentions(&["expired"]) {
        Finding::error("CertificateExpired", fields.named(&TLS), cause, "Renew the certificate.")
    } else if mentions(&["certificate", "unknownca", "decrypterror"]) {
        let fix = "Have each side's certificate issued by the CA that the other trusts.";
        Finding::error("CertificateUntrusted", fields.named(&TLS), cause, fix)
    } else if mentions(&["refused"]) {
        Finding::error(
            "ConnectionRefused",
            "spec",
            cause,
            "See that the database listens there, and that no firewall rejects it.",
        )
    } else {
        let selecting =
            policies.iter().filter(|policy| pod.metadata.is_selected_by(&policy.spec["podSelector"]));
        let names: Vec<_> = selecting.map(|policy| &*policy.metadata.name).collect();
        let fix = match names.join(", ") {
            names if names.is_empty() => {
                "No NetworkPolicy selects it; look at its node and the network.".into()
            }
            names => format!("Let the operator's pod reach that port in NetworkPolicy {names}."),
        };
        Finding::error("Unreachable", "spec", cause, fix)
    };
    finding.about("Pod", pod.name())
}
