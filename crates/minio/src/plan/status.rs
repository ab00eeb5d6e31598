//! Upstream's status fields, and the `Ready` condition.

use std::time::Duration;

use ballast_control::live::Pod;
use ballast_control::merge;
use ballast_core_api::Finding;
use ballast_minio_api::{TenantStatus, Usage};
use serde_json::{Value, json};

use super::{Wait, certificates};
use crate::client::{Drive, Info};
use crate::model::{Model, Role, erasure};
use crate::observe::Observed;
use crate::{Plan, Subject};

const INITIALIZED: &str = "Initialized";
const UNHEALTHY: &str = "Waiting for Tenant to be healthy";
/// Free space is never quite still, so it is written again only when it has moved by this part of the whole.
const USAGE_STEP: i64 = 50;
/// While the servers are still finding each other's drives, which no watch shows.
const WHILE_SETTLING: Duration = Duration::from_millis(250);
const WHILE_DEGRADED: Duration = Duration::from_secs(2);

pub(super) fn report(subject: &Subject<'_>, observed: &Observed, wait: Option<Wait>, plan: &mut Plan) {
    let model = subject.model;
    let previous = subject.resource.status.clone().unwrap_or_default();
    let mut status = json!({
        "availableReplicas": observed.pods.iter().filter(|pod| pod.ready()).count(),
        "revision": previous.revision,
        "syncVersion": "v6.0.0",
        "certificates": certificate_status(subject, observed),
        "pools": pool_status(model, observed, &previous, plan),
        "provisionedBuckets": previous.provisioned_buckets,
        "provisionedUsers": previous.provisioned_users,
    });
    merge::overlay(&mut status, &health(model, observed, &previous));
    merge::overlay(&mut status, &plan.status);

    // Once a tenant has been whole, the loss of a server leaves it `Initialized`, as upstream does.
    let (quorum, shortfall) = (observed.servers.has_quorum(), shortfall(model, observed));
    let state = match (wait, shortfall) {
        (Some(Wait { state, reason, message }), _) => {
            plan.not_ready(reason, message);
            state
        }
        (None, Some(message)) => {
            plan.not_ready(if quorum { "Degraded" } else { "Unavailable" }, message);
            if quorum && previous.current_state == INITIALIZED { INITIALIZED } else { UNHEALTHY }
        }
        (None, None) => {
            plan.ready(
                "Serving",
                if plan.applied.inherited {
                    "MinIO's own operator created this tenant. Ballast only observes it."
                } else {
                    ""
                },
            );
            INITIALIZED
        }
    };
    if quorum && !plan.conditions.iter().all(ballast_core_api::Condition::holds) {
        let young = |pod: &Pod| {
            pod.metadata
                .creation_timestamp
                .is_some_and(|created| subject.now.duration_since(created).as_mins() < 1)
        };
        plan.recheck_in(if observed.pods.iter().any(young) { WHILE_SETTLING } else { WHILE_DEGRADED });
    }
    status["currentState"] = json!(state);
    plan.status = status;
}

/// Upstream's own words where it has some, since Argo CD takes those for `Degraded`.
pub fn report_error(status: &mut Value, finding: &Finding) {
    let state = match (finding.code.as_str(), finding.field.as_str()) {
        // It stops nothing that runs.
        ("ObservedOnly", _) if status["currentState"] == INITIALIZED => return,
        ("DiskFull" | "DrivesOffline" | "QuorumLost", _) => return,
        ("PoolRemoved" | "DrainFailed", _) => "Pool Decommissioning Not Allowed".into(),
        ("InvalidCredentials", _)
        | ("SecretMissing" | "KeyMissing", "spec.configuration" | "spec.credsSecret") => {
            "Tenant credentials are not set properly".into()
        }
        ("CertificateNotSigned", _) => "Waiting for MinIO TLS Certificate".into(),
        (code, field) => format!("{code}: {field}"),
    };
    // Upstream's schema, which may still be installed, requires these.
    let mut complete = json!({"availableReplicas": 0, "revision": 0, "syncVersion": "v6.0.0", "certificates": {}, "pools": []});
    merge::overlay(&mut complete, status);
    complete["currentState"] = json!(state);
    *status = complete;
}

/// What keeps the tenant from being whole, the most telling cause first.
fn shortfall(model: &Model, observed: &Observed) -> Option<String> {
    let servers = &observed.servers;
    let unready = model.pod_names().find(|name| !observed.pod(name).is_some_and(Pod::ready));
    let unready = unready.map(|name| {
        let unbound = observed
            .claims
            .iter()
            .find(|claim| !claim.has_volume() && claim.metadata.name.ends_with(&format!("-{name}")));
        match (observed.pod(&name), unbound) {
            (None, _) => format!("Pod {name} does not exist yet."),
            (Some(_), Some(claim)) => {
                format!("Pod {name} waits for claim {} to get a volume.", claim.metadata.name)
            }
            (Some(_), None) => format!("Pod {name} is not ready."),
        }
    });
    let drives = || servers.info.iter().flat_map(Info::drives);
    observed
        .pods
        .iter()
        .find_map(Pod::trouble)
        .or(unready)
        .or_else(|| servers.problem.clone())
        .or_else(|| {
            drives()
                .find(|drive| !drive.is_online())
                .map(|drive| format!("Drive {} is {}.", drive.endpoint, drive.state))
        })
        .or_else(|| {
            (!servers.has_quorum())
                .then(|| "The servers run, but have no write quorum; their logs say why.".into())
        })
        .or_else(|| {
            drives().find(|drive| drive.healing).map(|drive| format!("Drive {} is healing.", drive.endpoint))
        })
        .or_else(|| {
            let complete =
                servers.info.as_ref().is_some_and(|info| info.drives().count() >= total_drives(model));
            (!complete).then(|| "Not every server has reported its drives.".into())
        })
}

fn health(model: &Model, observed: &Observed, previous: &TenantStatus) -> Value {
    let info = observed.servers.info.as_ref();
    let count = |test: fn(&Drive) -> bool| info.map(|info| info.drives().filter(|drive| test(drive)).count());
    let (online, healing) = (count(Drive::is_online), count(|drive| drive.healing));
    let offline = online.map(|online| total_drives(model).saturating_sub(online));
    let (colour, message) = match (offline, healing) {
        _ if !observed.servers.has_quorum() => ("red", Some("Service Unavailable")),
        (Some(1..), _) => ("yellow", Some("Reduced Availability")),
        (_, Some(1..)) => ("yellow", Some("Healing")),
        _ => ("green", None),
    };
    let write_quorum =
        info.and_then(|info| Some(erasure::write_quorum(info.set_size(0)?, info.backend.parity)));
    // A drive that is away would look like lost space.
    let usage = info
        .filter(|_| offline == Some(0))
        .map(|info| Usage { tiers: observed.servers.tiers.clone(), ..usage(model, info) });
    json!({
        "healthStatus": colour,
        "healthMessage": message,
        "drivesOnline": online,
        "drivesOffline": offline.filter(|count| *count > 0),
        "drivesHealing": healing.filter(|count| *count > 0),
        "writeQuorum": write_quorum.map_or(json!(previous.write_quorum), Value::from),
        "usage": usage.filter(|usage| has_moved(previous.usage.as_ref(), usage)).or(previous.usage.clone()),
    })
}

fn usage(model: &Model, info: &Info) -> Usage {
    let raw = |bytes: fn(&Drive) -> i64| info.drives().map(bytes).fold(0, i64::saturating_add);
    let net = |bytes| (0..model.pools.len()).map(|pool| info.net(pool, bytes)).fold(0, i64::saturating_add);
    Usage {
        capacity: Some(net(|drive| drive.free)),
        raw_capacity: Some(raw(|drive| drive.free)),
        usage: Some(net(|drive| drive.used)),
        raw_usage: Some(raw(|drive| drive.used)),
        tiers: Vec::new(),
    }
}

fn has_moved(before: Option<&Usage>, now: &Usage) -> bool {
    let bytes = |usage: &Usage| [usage.raw_capacity, usage.raw_usage].map(Option::unwrap_or_default);
    let ([free, used], [was_free, was_used]) = (bytes(now), before.map_or([0, 0], bytes));
    let names = |usage: &Usage| {
        usage
            .tiers
            .iter()
            .map(|tier| (tier.name.clone(), tier.total_size.checked_ilog2()))
            .collect::<Vec<_>>()
    };
    before.map_or_default(names) != names(now)
        || free.abs_diff(was_free).max(used.abs_diff(was_used))
            > (free.saturating_add(used) / USAGE_STEP).unsigned_abs()
}

pub(super) fn total_drives(model: &Model) -> usize {
    model.pools.iter().map(|pool| pool.shape.servers as usize * pool.shape.volumes as usize).sum()
}

fn pool_status(model: &Model, observed: &Observed, previous: &TenantStatus, plan: &Plan) -> Vec<Value> {
    let status = model.pools.iter().map(|pool| {
        let state = match observed.set(&pool.set) {
            None => "PoolNotCreated",
            Some(_) if plan.applied.pool(&pool.shape.name).is_some_and(|record| record.formatted) => {
                "PoolInitialized"
            }
            Some(_) => "PoolCreated",
        };
        let legacy = previous
            .pools
            .iter()
            .any(|earlier| earlier.ss_name == pool.set && earlier.legacy_security_context);
        json!({"ssName": pool.set, "state": state, "legacySecurityContext": legacy})
    });
    status.collect()
}

fn certificate_status(subject: &Subject<'_>, observed: &Observed) -> Value {
    let tls = &subject.model.tls;
    let list = |role| {
        let entries = tls.with_role(role).filter_map(|secret| {
            let details = certificates::external_details(observed, secret).ok()?;
            // In whole days, or every pass would have something new to write.
            let days = details.not_after.duration_since(subject.now).as_hours().max(0) / 24;
            Some(json!({
                "certName": secret.name,
                "domains": (!details.dns_names.is_empty()).then_some(&details.dns_names),
                "expiry": details.not_after.to_string(),
                "expiresIn": format!("{days} days"),
                "serialNo": details.serial,
            }))
        });
        Some(entries.collect::<Vec<_>>()).filter(|entries| !entries.is_empty())
    };
    json!({
        "autoCertEnabled": tls.issuer.is_some(),
        "customCertificates": {"minio": list(Role::Server), "client": list(Role::Client), "minioCAs": list(Role::Authority)},
    })
}
