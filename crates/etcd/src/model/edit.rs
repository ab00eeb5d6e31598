//! The edits that cannot be carried out without risking data.

use ballast_core_api::Finding;
use serde_json::Value;

use super::{Model, Storage, Version};
use crate::{
    applied::{Applied, Phase},
    objects,
};

/// With fewer, the others have no quorum to replace a member whose pod took its data along.
pub const FEWEST_TO_ROLL_EPHEMERAL: usize = 3;

pub fn review_edit(before: &Model, after: &Model, applied: &Applied) -> Vec<Finding> {
    match applied.phase {
        Phase::Upstream => vec![Finding::error(
            "ObservedOnly",
            "spec",
            "Another operator created this cluster. This version of Ballast reports on it and changes nothing.",
            "Undo the edit.",
        )],
        Phase::New => Vec::new(),
        // etcd may never have run, so the image and the certificates can still be corrected.
        Phase::Founding => {
            [identity(before, after), storage(&before.storage, &after.storage), restore(before, after)]
                .into_iter()
                .flatten()
                .collect()
        }
        Phase::Recalled | Phase::Running => {
            let findings = [
                identity(before, after),
                storage(&before.storage, &after.storage),
                tls(before, after),
                version(before, after, applied),
                ephemeral(before, after),
                restore(before, after),
            ];
            findings.into_iter().flatten().collect()
        }
    }
}

fn restore(before: &Model, after: &Model) -> Option<Finding> {
    (after.restore.is_some() && after.restore != before.restore).then(|| {
        let cause = "This cluster has data, and only a new one starts from a snapshot.";
        let fix = "Undo the edit. To restore, use another name, or delete the resource and its claims first.";
        Finding::error("Immutable", "spec.bootstrap.restore", cause, fix)
    })
}

fn identity(before: &Model, after: &Model) -> Option<Finding> {
    (before.peer_url("") != after.peer_url("")).then(|| {
        Finding::error(
            "Immutable",
            after.per_api("spec.headlessServiceTemplate.metadata.name", "spec.tls.peer"),
            format!("The members' data knows them as {}.", before.peer_url("<member>")),
            "Put it back.",
        )
    })
}

fn storage(before: &Storage, after: &Storage) -> Option<Finding> {
    let refuse = |code, cause: String| Some(Finding::error(code, "spec.storage", cause, "Put it back."));
    let fixed_part = |claim: &Value| {
        let mut spec = claim["spec"].clone();
        spec["resources"]["requests"]["storage"] = Value::Null;
        (claim["metadata"]["name"].clone(), spec)
    };
    if before.claim().map(fixed_part) != after.claim().map(fixed_part) {
        refuse("Immutable", "Only the size of a volume can change; the data cannot move to others.".into())
    } else if after.claim().is_some() && after.bytes() < before.bytes() {
        refuse("StorageShrinks", format!("A claim of {} cannot shrink to {}.", before.size(), after.size()))
    } else {
        None
    }
}

/// Members with and without TLS cannot talk to each other, and clients would be cut off one member at a time.
fn tls(before: &Model, after: &Model) -> Option<Finding> {
    let used =
        |model: &Model| [model.tls.server.is_some(), model.tls.clients.is_some(), model.tls.peers.is_some()];
    (used(before) != used(after)).then(|| {
        Finding::error(
            "Immutable",
            after.per_api("spec.security.tls", "spec.tls"),
            "TLS cannot be turned on or off in a cluster that has data.",
            "Put it back. Certificates and CAs can change, and a backup can be restored into a new cluster.",
        )
    })
}

fn version(before: &Model, after: &Model, applied: &Applied) -> Option<Finding> {
    let running = applied
        .oldest
        .as_deref()
        .and_then(Version::parse)
        .or(before.version())
        .filter(|_| before.image != after.image)?;
    let (series, next) = (running.series(), running.next_series());
    let (cause, fix) = match after.version() {
        None => (
            "The image's tag does not say which release it is.".into(),
            format!("Use a tag of the form v{series}.N."),
        ),
        Some(wanted) if wanted.series() == series => return None,
        Some(wanted) if wanted < running => (
            format!("Every member has run {series}, and {wanted} cannot read its data."),
            "Put it back. To go back, restore a backup from before the upgrade.".into(),
        ),
        Some(wanted) if wanted.series() != next => (
            format!("etcd moves one minor release at a time, and a member runs {running}."),
            format!("Go to {next} first."),
        ),
        Some(_) if running < running.first_to_upgrade() => (
            format!(
                "Every member must run {} or later before any runs {next}, and one runs {running}.",
                running.first_to_upgrade()
            ),
            format!("Go to the latest {series} first."),
        ),
        Some(_) => return None,
    };
    Some(Finding::error("UpgradeRefused", after.version_field(), cause, fix))
}

fn ephemeral(before: &Model, after: &Model) -> Option<Finding> {
    if after.storage.claim().is_some() || after.size >= FEWEST_TO_ROLL_EPHEMERAL {
        None
    } else if after.size == 0 {
        let cause = "The data lives only as long as the pods do.";
        Some(Finding::error(
            "WouldLoseData",
            "spec.replicas",
            cause,
            "Keep one member, or delete the resource.",
        ))
    } else {
        (objects::pod_template(before) != objects::pod_template(after)).then(too_small_to_roll)
    }
}

pub fn too_small_to_roll() -> Finding {
    Finding::error(
        "WouldLoseData",
        "spec.replicas",
        "The pods would have to be replaced, which empties their volumes, and too few members would be left to refill them.",
        format!("Run at least {FEWEST_TO_ROLL_EPHEMERAL} members while the pods change."),
    )
}
