//! Which snapshot of the environment the servers should run with.

use ballast_control::{directive::Leave, live::Pod, rollout::Due};
use ballast_core_api::Finding;

use crate::model::environment::{CONFIGURATION, Environment, Snapshot};
use crate::objects::pod::{serves_buckets_by_name, snapshot_of};
use crate::observe::Observed;
use crate::{Plan, Subject};

/// An edit of the Tenant takes effect at once. An edit of a Secret waits for approval or the window, since it
/// stops every server and may have been made by a tool that knows nothing of that.
pub(super) fn choose<'a>(
    subject: &Subject<'_>,
    observed: &'a Observed,
    plan: &mut Plan,
) -> Option<&'a Snapshot> {
    let Subject { model, applied, .. } = subject;
    let name = applied.environment.as_deref().or_else(|| observed.pod_specs().find_map(snapshot_of));
    let in_force = name.and_then(|name| observed.snapshots.get(name)).filter(|_| !observed.sets.is_empty());
    let sources_edited =
        applied.environment.is_some() && applied.environment_sources != model.environment.digest();

    let chosen = match (observed.wanted.as_ref()?, in_force) {
        (Ok(wanted), None) => wanted,
        (Ok(wanted), Some(in_force)) if wanted.variables == in_force.variables => in_force,
        (Ok(wanted), Some(in_force)) => {
            let costs_nothing = !plan.applied.holds_data() || !observed.pods.iter().any(Pod::ready);
            if sources_edited || costs_nothing || subject.directives.leave == Leave::All {
                wanted
            } else {
                hold(
                    subject,
                    plan,
                    CONFIGURATION,
                    "A Secret or ConfigMap has changed. New values restart all servers at once, so the old ones stay in force.",
                );
                in_force
            }
        }
        (Err(fault), Some(in_force)) if !sources_edited => {
            let cause = format!("{} The servers keep the values that they have.", fault.cause);
            plan.findings.push(Finding::warning(&fault.code, &fault.field, cause, &fault.fix));
            in_force
        }
        (Err(fault), _) => {
            plan.findings.push(fault.clone());
            return None;
        }
    };
    check(subject, chosen, plan);
    take_up_bucket_names(subject, chosen, plan);
    Some(chosen)
}

fn hold(subject: &Subject<'_>, plan: &mut Plan, field: &'static str, reason: &'static str) {
    plan.restart = Due::of(subject.model.pod_names(), true).map(|due| Due { field, reason, ..due });
}

/// A template may be older than the tenant's hold on Service `minio`, or than Ballast's support of the field.
fn take_up_bucket_names(subject: &Subject<'_>, snapshot: &Snapshot, plan: &mut Plan) {
    const FIELD: &str = "spec.features.bucketDNS";
    let (model, applied) = (subject.model, &plan.applied);
    let lacks = |template: &serde_json::Value| !serves_buckets_by_name(model, &template["spec"]);
    if !model.bucket_dns
        || !applied.has_shared_service()
        || !applied
            .pools
            .iter()
            .filter(|record| !record.edited)
            .filter_map(|record| record.template.as_ref())
            .any(lacks)
    {
        return;
    }
    if (Environment { model, snapshot: &snapshot.variables }).get("MINIO_DOMAIN").is_some() {
        let cause = "MINIO_DOMAIN is set, and takes the place of the domain that buckets need.";
        plan.findings.push(Finding::warning(
            "NoEffect",
            FIELD,
            cause,
            "Move its domains to spec.features.domains.minio.",
        ));
    } else if subject.directives.leave == Leave::All {
        plan.applied.pools.iter_mut().for_each(|record| record.edited = true);
    } else {
        hold(subject, plan, FIELD, "Buckets get their names once all servers have restarted.");
    }
}

fn check(subject: &Subject<'_>, snapshot: &Snapshot, plan: &mut Plan) {
    let environment = Environment { model: subject.model, snapshot: &snapshot.variables };
    let recut = subject.model.pools.iter().find_map(|pool| {
        let formatted = plan.applied.pool(&pool.shape.name).filter(|record| record.formatted)?.set_size?;
        (environment.set_size(pool)? != formatted).then(|| {
            let cause = format!("Its drives are formatted in sets of {formatted}, and no server would start with another size.");
            Finding::error("ImpossibleLayout", &pool.field, cause, "Put MINIO_ERASURE_SET_DRIVE_COUNT back.")
        })
    });
    plan.findings.extend(environment.findings().into_iter().chain(recut));
}
