//! What makes a model unfit to run, whichever API it came from.

use ballast_core_api::Finding;

use super::{Model, Version};

const MOST_MEMBERS: usize = 99;
/// The first release with learners, by which members are added and replaced.
const OLDEST: Version = Version(3, 4, 0);

pub fn check(model: &Model) -> Vec<Finding> {
    let mut findings = Vec::new();
    // A StatefulSet adds 11 characters for a label of its pods; v1alpha2 adds `-client`.
    let longest = model.per_api(52, 56);
    if !is_service_name(&model.name) || model.name.len() > longest {
        findings.push(Finding::error(
            "InvalidName",
            "metadata.name",
            "Services and pods cannot be named after it.",
            format!("Use at most {longest} lower-case letters, digits and dashes, starting with a letter."),
        ));
    }
    if model.size > MOST_MEMBERS {
        findings.push(Finding::error(
            "TooManyMembers",
            "spec.replicas",
            format!("Every write goes to every member, and Ballast runs at most {MOST_MEMBERS}."),
            "Use 3, 5 or 7.",
        ));
    }
    if let Some(version) = model.version().filter(|version| *version < OLDEST) {
        findings.push(Finding::error(
            "VersionTooOld",
            model.version_field(),
            format!("etcd {version} has no learners, without which a member cannot be replaced safely."),
            format!("Use {OLDEST} or later."),
        ));
    }
    if model.storage.claim().is_some() && model.storage.bytes().is_none_or(|bytes| bytes == 0) {
        findings.push(Finding::error(
            "InvalidSize",
            model.per_api(
                "spec.storage.volumeClaimTemplate.spec.resources.requests.storage",
                "spec.storage.size",
            ),
            format!("{} is not a size above zero.", model.storage.size()),
            "Give a size such as 4Gi.",
        ));
    }
    findings.extend(model.restore.as_ref().and_then(|source| crate::backup::restore::review(model, source)));
    findings
}

pub fn is_service_name(name: &str) -> bool {
    name.len() <= 63
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && !name.ends_with('-')
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}
