//! The further questions that are asked only of a cluster in trouble or in change.

use anyhow::Result;
use ballast_control::{Reader, live::Pod};
use jiff::{SignedDuration, Timestamp};

use super::Observed;
use crate::{
    client::{self, wire::Alarm},
    model::Model,
};

/// Longer than a pod takes to start and any DNS cache keeps its old address.
const NAMES_SETTLE: SignedDuration = SignedDuration::from_mins(5);
/// What etcd or its storage engine says as it dies on damaged files. No flag and no lack of memory leads to these.
const DAMAGE: [&str; 14] = [
    "crc mismatch",
    "max entry size limit exceeded",
    "wal: slice bounds out of range",
    "wal: conflicting metadata",
    "wal: snapshot not found",
    "failed to find database snapshot file",
    "invalid database",
    "checksum error",
    "invalid freelist page",
    "failed to get all reachable pages",
    "but self identifies as",
    "is out of range [lastindex",
    "found data inconsistency with peers",
    "was the raft log corrupted, truncated, or lost",
];

pub(super) async fn of_corruption(model: &Model, observed: &mut Observed, reader: &Reader) -> Result<()> {
    let is_alarmed =
        observed.seats.values().filter_map(super::Seat::status).any(|status| status.has(Alarm::Corrupt));
    for name in observed.seats.keys().cloned().collect::<Vec<_>>() {
        let client = observed.client(model, &name)?;
        let Some(seat) = observed.seats.get_mut(&name) else { continue };
        let etcd = seat.live_pod().and_then(|pod| pod.container("etcd"));
        if etcd.is_some_and(|etcd| etcd.restart_count > 0 && etcd.state.running.is_none()) {
            // A stack trace crowds the cause out of the pod's status.
            let log = reader.log(&model.namespace, &name, "etcd").await.unwrap_or_default();
            seat.cannot_read_its_data = tells_of_damage(&log);
        }
        if let Some(client) = client.filter(|_| is_alarmed) {
            seat.hash = client.hash().await.ok();
        }
    }
    Ok(())
}

/// How far each member's data has come. A member without a quorum may answer no call, but it serves its metrics.
pub(super) async fn of_progress(observed: &mut Observed) {
    let asked = observed.seats.values_mut().map(async |seat| {
        if let Some(address) = seat.live_pod().and_then(Pod::ip) {
            seat.progress = client::progress(address).await;
        }
    });
    futures::future::join_all(asked.collect::<Vec<_>>()).await;
}

pub(super) async fn of_links(observed: &mut Observed) {
    let is_new = |pod: &Pod| {
        pod.metadata
            .creation_timestamp
            .is_some_and(|born| Timestamp::now().duration_since(born) < NAMES_SETTLE)
    };
    if observed.seats.len() < 3 || !observed.seats.values().filter_map(|seat| seat.pod.as_ref()).any(is_new) {
        return;
    }
    let asked = observed.seats.values_mut().filter(|seat| seat.status().is_some()).map(async |seat| {
        if let Some(address) = seat.live_pod().and_then(Pod::ip) {
            seat.links = client::links(address).await;
        }
    });
    futures::future::join_all(asked.collect::<Vec<_>>()).await;
}

fn tells_of_damage(log: &str) -> bool {
    let is_last_word = |line: &&str| {
        line.starts_with("panic: ")
            || ["fatal", "panic"].iter().any(|level| line.starts_with(&format!(r#"{{"level":"{level}""#)))
    };
    log.to_lowercase().lines().filter(is_last_word).any(|line| DAMAGE.iter().any(|sign| line.contains(sign)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_death_on_damaged_files_is_evidence() {
        assert!(tells_of_damage(
            r#"{"level":"fatal","msg":"discovery failed","error":"walpb: crc mismatch"}"#
        ));
        assert!(tells_of_damage("panic: freepages: failed to get all reachable pages\n\ngoroutine 1"));
        for log in [
            r#"{"level":"warn","error":"crc mismatch"}"#,
            "flag provided but not defined: -typo",
            r#"{"level":"fatal","error":"permission denied"}"#,
        ] {
            assert!(!tells_of_damage(log), "{log}");
        }
    }
}
