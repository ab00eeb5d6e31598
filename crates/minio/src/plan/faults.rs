//! What is wrong with a tenant's drives.

use ballast_agent::minio::UNUSABLE;
use ballast_control::diagnosis::{disk_full, quorum_lost};
use ballast_control::live::Pod;
use ballast_core_api::Finding;
use jiff::SignedDuration;

use crate::applied::Applied;
use crate::client::{Drive, Info};
use crate::model::INIT_CONTAINER;
use crate::{Subject, observe::Observed};

/// Restarted servers may wait out a DNS cache before they find each other.
const TIME_TO_START: SignedDuration = SignedDuration::from_secs(60);
/// The server takes no write to a drive with less than this part of it free.
const RESERVE: i64 = 100;
/// XFS keeps a little more than that part of a small volume even when it refuses every write.
const SLACK: i64 = 4 << 20;
const MOST_NAMED: usize = 16;

pub(super) fn of_drives(
    subject: &Subject<'_>,
    observed: &Observed,
    applied: &Applied,
    changing: bool,
) -> Vec<Finding> {
    let servers = &observed.servers;
    let drives = || servers.info.iter().flat_map(Info::drives);
    let field = |drive: &Drive| {
        let pool = usize::try_from(drive.pool_index).ok().and_then(|index| subject.model.pools.get(index));
        pool.map_or("spec.pools".into(), |pool| format!("{}.volumeClaimTemplate", pool.field))
    };
    let is_full = |drive: &&Drive| {
        drive.used > 0 && drive.free < drive.free.saturating_add(drive.used) / RESERVE + SLACK
    };
    let full =
        drives().find(is_full).map(|drive| disk_full(&format!("Drive {}", drive.name()), &field(drive)));

    // An `offline` drive is one of a server that is away, and an `unformatted` one is about to be healed.
    let broken = drives().filter(|drive| !["ok", "offline", "unformatted"].contains(&&*drive.state));
    let broken = broken.map(|drive| format!("{} ({})", drive.name(), drive.state));
    let broken: Vec<_> = observed.pods.iter().flat_map(unwritable).chain(broken).collect();
    let offline = (!broken.is_empty()).then(|| {
        let (total, named) =
            (super::status::total_drives(subject.model), &broken[..broken.len().min(MOST_NAMED)]);
        let cause = format!("{} of {total} drives cannot be used: {}.", broken.len(), named.join(", "));
        Finding::error(
            "DrivesOffline",
            "spec.pools",
            cause,
            "Mend or replace their volumes; the servers then take them in.",
        )
    });

    let lost = applied.holds_data() && !changing && !applied.inherited && servers.quorum == Some(false);
    let quorum = lost.then(|| {
        let away = subject.model.pod_names().filter(|name| !servers.has_drives_of(name, subject.model));
        let away: Vec<_> = away
            .filter(|name| servers.info.is_some() || !observed.pod(name).is_some_and(Pod::ready))
            .collect();
        let missing =
            if away.is_empty() { String::new() } else { format!(" Not all are in: {}.", away.join(", ")) };
        let cause = format!("Too few drives are online to take a write.{missing}");
        quorum_lost(cause, "spec.pools", &observed.pods, TIME_TO_START, subject.now)
    });
    [full, offline, quorum.flatten()].into_iter().flatten().collect()
}

/// The drives that keep a new server from starting, as its init container last reported them.
fn unwritable(pod: &Pod) -> Vec<String> {
    let exit = pod
        .container(INIT_CONTAINER)
        .and_then(|init| init.state.terminated.as_ref().or(init.last_state.terminated.as_ref()));
    let list = exit.and_then(|exit| exit.message.split_once(UNUSABLE)?.1.lines().next());
    list.into_iter()
        .flat_map(|list| list.split(", "))
        .map(|drive| format!("{}:{drive}", pod.name()))
        .collect()
}
