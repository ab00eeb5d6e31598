//! Which snapshot of the environment the servers should run with.

use ballast_control::live::Pod;
use ballast_core_api::Finding;

use crate::model::environment::{CONFIGURATION, Environment, Snapshot};
use crate::objects::pod::snapshot_of;
use crate::observe::Observed;
use crate::{Plan, Subject};

/// Set on the Tenant to the name of a new snapshot, it allows the outage that takes it into use.
const APPROVAL: &str = "ballast.dev/restart-with";

/// An edit of the Tenant takes effect at once. An edit of a Secret waits for approval, since it stops every
/// server and may have been made by a tool that knows nothing of that.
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
            let approval = subject.resource.metadata.annotations.as_ref().and_then(|all| all.get(APPROVAL));
            let costs_nothing = !plan.applied.holds_data() || !observed.pods.iter().any(Pod::ready);
            if sources_edited || costs_nothing || approval == Some(&wanted.secret) {
                wanted
            } else {
                let cause = "A Secret or ConfigMap has changed. The old values stay in force, since new ones restart all servers at once.";
                let fix = format!(
                    "When that suits: kubectl annotate -n {} tenant {} --overwrite {APPROVAL}={}",
                    model.namespace, model.name, wanted.secret
                );
                plan.findings.push(Finding::warning("RestartPending", CONFIGURATION, cause, fix));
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
    Some(chosen)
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
