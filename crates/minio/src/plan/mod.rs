//! Decides what to do next for a tenant.

mod bucket_names;
mod budgets;
mod certificates;
mod claims;
mod drain;
mod environment;
mod faults;
mod kes;
mod pools;
mod provision;
mod replacement;
mod restart;
mod scraping;
mod shared_service;
mod status;
mod trust;

use std::time::Duration;

use ballast_control::{Action, kind};
use ballast_core_api::Finding;
use jiff::Timestamp;

pub use pools::restarts;
pub use status::report_error;

use crate::applied::PoolRecord;
use crate::model::{Model, environment::Environment};
use crate::observe::Observed;
use crate::{Plan, Subject, objects};

/// No watch shows a failed drive or a deleted bucket.
const HEALTH_INTERVAL: Duration = Duration::from_secs(8);

/// Something that keeps a tenant from being `Initialized`.
struct Wait {
    /// One of upstream's values of `currentState`, which Argo CD judges by.
    state: &'static str,
    reason: &'static str,
    message: String,
}

pub fn plan(subject: &Subject<'_>, observed: &Observed) -> Plan {
    let mut plan = Plan::new(subject.applied.clone());
    plan.applied.inherited = observed.is_inherited();
    let wait = if plan.applied.inherited {
        record_inherited(subject, observed, &mut plan);
        None
    } else {
        converge(subject, observed, &mut plan)
    };
    let faults = faults::of_drives(subject, observed, &plan.applied, wait.is_some());
    status::report(subject, observed, wait, &mut plan);
    plan.findings.extend(faults);
    plan.recheck_in(HEALTH_INTERVAL);
    plan
}

/// What is wrong with the Secrets and ConfigMaps that the spec names.
pub fn of_references(model: &Model, observed: &Observed, now: Timestamp) -> Vec<Finding> {
    let mut findings = certificates::check_external(model, observed, now);
    findings.extend(kes::check(model, observed));
    match &observed.wanted {
        Some(Ok(snapshot)) => {
            findings.extend(Environment { model, snapshot: &snapshot.variables }.findings());
        }
        Some(Err(fault)) => findings.push(fault.clone()),
        None => {}
    }
    findings
        .extend(model.users.iter().filter_map(|(field, secret)| observed.user(model, field, secret).err()));
    findings
}

/// Its layout is remembered, so that the data stays guarded if the Tenant is deleted and applied again.
fn record_inherited(subject: &Subject<'_>, observed: &Observed, plan: &mut Plan) {
    let live = subject.model.pools.iter().filter(|pool| observed.set(&pool.set).is_some());
    let record = |shape| PoolRecord { formatted: true, ..PoolRecord::new(shape) };
    plan.applied.pools = live.map(|pool| record(pool.shape.clone())).collect();
    plan.applied.paths = subject.model.paths.clone();
}

fn converge(subject: &Subject<'_>, observed: &Observed, plan: &mut Plan) -> Option<Wait> {
    let model = subject.model;
    pools::note_progress(subject, observed, plan);
    // Calls are made with the saved record, so a change of it comes before any of them.
    if !shared_service::settle(subject, observed, plan) {
        let message = "Deciding which tenant has Service minio.".into();
        return Some(Wait {
            state: "Provisioning MinIO Cluster IP Service",
            reason: "Provisioning",
            message,
        });
    }
    // These come first, so that no other failing step holds them up.
    let provisioning = provision::plan(subject, observed, plan);

    plan.apply(objects::prerequisites(model));
    let faults_before = errors(&plan.findings);
    plan.findings.extend(certificates::check_external(model, observed, subject.now));
    if errors(&plan.findings) == faults_before {
        trust::plan(subject, observed, plan);
    }
    claims::check(subject, observed, plan);
    let snapshot = environment::choose(subject, observed, plan);
    let snapshot = snapshot.filter(|_| errors(&plan.findings) == faults_before);
    let certifying = certificates::plan(subject, observed, plan);
    let keying = kes::plan(model, observed, plan);
    let needed = certifying.as_ref().or(keying.as_ref()).map(|wait| wait.message.as_str());
    let building = pools::plan(
        subject,
        observed,
        snapshot.filter(|_| keying.is_none() || !observed.sets.is_empty()),
        needed,
        plan,
    );
    let restarting = restart::plan(subject, observed, plan);
    let changing =
        replacement::plan(subject, observed, plan).or(certifying).or(keying).or(building).or(restarting);
    let is_still =
        changing.is_none() && !plan.applied.pools.iter().any(|record| record.edited || !record.formatted);
    let draining = drain::plan(subject, observed, is_still, plan);

    plan.apply(objects::s3_services(model, &plan.applied));
    plan.push_side_concern("spec.serviceMetadata", Action::Apply(objects::console_service(model)));
    budgets::plan(model, observed, plan);
    claims::grow(model, observed, plan);
    bucket_names::plan(model, observed, plan);
    scraping::plan(subject, observed, plan);
    prune(model, observed, plan);
    changing.or(draining).or(provisioning.filter(|_| observed.servers.has_quorum()))
}

/// A snapshot stays for as long as a template or a pod names it.
fn prune(model: &Model, observed: &Observed, plan: &mut Plan) {
    let unused = observed.made.iter().filter(|made| {
        made.kind != kind::SECRET
            || !(observed.snapshots.contains_key(&made.name) || made.name == model.certificates_copy())
    });
    plan.prune(unused);
}

fn errors(findings: &[Finding]) -> usize {
    findings.iter().filter(|finding| finding.is_error()).count()
}
