//! One pass over one resource: resolve, observe, plan, execute, report.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use ballast_core_api::{Condition, Finding, RestartStatus};
use futures::future::BoxFuture;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    execute::execute,
    fleet::Fleet,
    gate::Gate,
    record::{self, Record, Stored},
    status::Report,
};
use crate::{
    Driver, Halt, Kind, ObjectRef, Reader, Resolved, Settings, Subject, Writer,
    cache::{Key, text},
    diagnosis::{self, Fields},
    directive::Heard,
};

pub(crate) struct Pass {
    pub kind: Kind,
    pub manifest: Value,
    pub reader: Arc<Reader>,
    pub settings: Arc<Settings>,
    pub(super) fleet: Arc<Fleet>,
}

/// What decides when the next pass starts.
#[derive(Default)]
pub(crate) struct Next {
    pub failed: bool,
    pub calls: Vec<String>,
    pub recheck: Option<Duration>,
    pub long_poll: Option<BoxFuture<'static, ()>>,
}

impl Next {
    pub fn retry() -> Self {
        Self { failed: true, ..Self::default() }
    }
}

pub(crate) async fn run<D: Driver>(pass: Pass) -> Next {
    let resource = pass.resource();
    let writer = Writer::new(pass.reader.clone(), resource.clone());
    let (mut report, mut next) = (Report::carried_over(&pass.manifest), Next::default());

    if let Err(error) = reconcile::<D>(&pass, &resource, &writer, &mut report, &mut next).await {
        next.failed = true;
        match Halt::classify(error) {
            Halt::Stale => return next,
            Halt::Waiting(message) => report.waiting = Some(message),
            Halt::Fault(finding) => {
                let refusal = diagnosis::of_refusal(&finding.cause, &Fields::of(&pass.manifest));
                report.findings.push(refusal.unwrap_or(finding));
            }
        }
    }
    if pass.is_leaving::<D>() && !next.failed {
        return next;
    }
    if let Some(error) = report.first_error().cloned() {
        D::report_error(&mut report.status, &error);
    }
    // Upstream's fields do not tell of a single pod's trouble.
    report.findings.append(&mut report.diagnosis);
    next.failed |= !pass.publish(report, &writer).await;
    next
}

pub(crate) async fn run_inert(pass: Pass) -> Next {
    let mut report = Report::carried_over(&pass.manifest);
    report.findings = inert(&pass.manifest);
    let notice = report.findings[0].clone();
    report.set(Condition::new("Ready", false, &notice.code, &notice.cause));
    let writer = Writer::new(pass.reader.clone(), pass.resource());
    Next { failed: !pass.publish(report, &writer).await, ..Next::default() }
}

/// The notice that nothing is done.
pub(crate) fn inert(manifest: &Value) -> Vec<Finding> {
    let cause = format!("This operator is a data plane, and acts on no {}.", text(&manifest["kind"]));
    vec![Finding::warning(
        "NotSupported",
        "kind",
        cause,
        "Create it in the control plane's Kubernetes cluster.",
    )]
}

async fn reconcile<D: Driver>(
    pass: &Pass,
    reference: &ObjectRef,
    writer: &Writer,
    report: &mut Report,
    next: &mut Next,
) -> Result<()> {
    let stored = record::load(reference, &pass.reader).await?;
    let history = match &stored {
        Some(stored) => recall::<D>(pass, reference, stored).await?,
        None => None,
    };
    let now = Timestamp::now();
    // A namesake's requests are not this resource's.
    let own =
        stored.as_ref().map(|stored| &stored.record).filter(|record| record.resource_uid == reference.uid);
    let gate = Gate::new::<D>(pass, own.map(|record| &record.requests), now).await?;
    let paused = gate.directives.paused;
    let Some(chosen) = choose::<D>(pass, history, paused, &mut report.findings) else { return Ok(()) };
    let subject = Subject::<D> {
        reference,
        resource: &chosen.resource,
        model: &chosen.model,
        before: chosen.before.as_ref(),
        applied: &chosen.applied,
        directives: &gate.directives,
        now,
    };
    let observed = D::observe(&subject, &pass.reader).await.context("Cannot observe the cluster")?;

    let (plan, heard) = if pass.is_leaving::<D>() {
        (D::plan_deletion(&subject, &observed), Heard::default())
    } else {
        gate.plan(&subject, &observed, *chosen.spec != pass.manifest["spec"])
    };
    next.recheck = plan.recheck;
    if !pass.is_leaving::<D>() {
        next.long_poll = D::long_poll(&subject, &observed);
        let record = Record::new(reference, chosen.spec.clone(), json!(plan.applied), heard);
        let kept = D::outlives_resource(&chosen.model);
        let saved = match &stored {
            _ if paused => Ok(()),
            stored if D::IS_DATABASE || record.state != json!(D::Applied::default()) => {
                record.save(reference, stored.as_ref(), kept, writer).await
            }
            Some(stored) => writer.delete(&stored.secret).await,
            None => Ok(()),
        };
        saved.context("Cannot save the Applied record")?;
        (report.status, report.conditions) = (plan.status, plan.conditions);
    }
    report.findings.extend(plan.findings);

    let outcome = execute(&plan.steps, &subject, &observed, writer).await;
    report.findings.extend(outcome.warnings);
    (next.calls, next.failed) = (outcome.calls, outcome.side_concern_failed);
    if !pass.is_leaving::<D>() {
        let workload = D::workload(&chosen.model, &observed);
        let since = Report::troubled_since(&pass.manifest);
        let found = diagnosis::diagnose(&workload, &pass.manifest, since, &pass.reader, subject.now).await;
        let found = found.context("Cannot find out why pods do not run")?;
        report.diagnosis = found.findings;
        next.recheck = next.recheck.into_iter().chain(found.recheck).min();
        if let Some((set, patch)) = found.retry.filter(|_| !paused) {
            writer.patch(&set, None, patch).await?;
        }
    }
    outcome.halt.map_or(Ok(()), |halt| Err(halt.into()))
}

/// What the record holds, in the driver's types.
pub(super) struct History<'a, D: Driver> {
    spec: &'a Value,
    /// `None` if that is the present spec.
    pub earlier: Option<(D::Resource, Resolved<D::Model>)>,
    pub applied: D::Applied,
}

/// `None` if the record is a deleted namesake's, whose data is gone too.
pub(super) async fn recall<'a, D: Driver>(
    pass: &Pass,
    reference: &ObjectRef,
    stored: &'a Stored,
) -> Result<Option<History<'a, D>>> {
    let Record { spec, state, resource_uid, .. } = &stored.record;
    let applied = D::Applied::deserialize(state).map_err(|_| record::unreadable(reference))?;
    let (edited, inherited) = (*spec != pass.manifest["spec"], *resource_uid != reference.uid);
    if !edited && !inherited {
        return Ok(Some(History { spec, earlier: None, applied }));
    }
    let mut manifest = pass.manifest.clone();
    manifest["spec"] = spec.clone();
    let resource = parse::<D>(&manifest).map_err(|_| record::unreadable(reference))?;
    let resolved = D::resolve(&resource, &pass.settings);
    if let Some(model) = resolved.model.as_ref().filter(|_| inherited)
        && !D::data_remains(model, &applied, &pass.reader).await?
    {
        return Ok(None);
    }
    Ok(Some(History { spec, earlier: edited.then_some((resource, resolved)), applied }))
}

/// The spec that this pass runs.
struct Chosen<'a, D: Driver> {
    spec: &'a Value,
    resource: D::Resource,
    model: D::Model,
    before: Option<D::Model>,
    applied: D::Applied,
}

/// The present spec if it and the edit that led to it are sound, or else, and in a pause, the last accepted one.
fn choose<'a, D: Driver>(
    pass: &'a Pass,
    history: Option<History<'a, D>>,
    paused: bool,
    findings: &mut Vec<Finding>,
) -> Option<Chosen<'a, D>> {
    let (earlier, applied) = match history {
        Some(History { spec, earlier, applied }) => (earlier.map(|earlier| (spec, earlier)), applied),
        None => (None, D::Applied::default()),
    };
    let present =
        parse::<D>(&pass.manifest).map_err(|finding| findings.push(finding)).ok().and_then(|resource| {
            let resolved = D::resolve(&resource, &pass.settings);
            findings.extend(resolved.findings);
            Some((resource, resolved.model?))
        });
    let sound = |findings: &[Finding]| !findings.iter().any(Finding::is_error);
    if let (Some((_, after)), Some((_, (_, Resolved { model: Some(before), .. })))) = (&present, &earlier)
        && sound(findings)
    {
        findings.extend(D::review_edit(before, after, &applied));
    }
    match (present, earlier) {
        (Some((resource, model)), earlier) if sound(findings) && !(paused && earlier.is_some()) => {
            let before = earlier.and_then(|(_, (_, resolved))| resolved.model);
            Some(Chosen { spec: &pass.manifest["spec"], resource, model, before, applied })
        }
        (_, Some((spec, (resource, resolved)))) if sound(&resolved.findings) => {
            Some(Chosen { spec, resource, model: resolved.model?, before: None, applied })
        }
        _ => None,
    }
}

pub(crate) fn parse<D: Driver>(manifest: &Value) -> Result<D::Resource, Finding> {
    serde_path_to_error::deserialize(manifest).map_err(|error| {
        let cause = format!("It cannot be read: {}.", error.inner());
        Finding::error(
            "Malformed",
            error.path().to_string(),
            cause,
            "Correct it; `kubectl explain` shows its form.",
        )
    })
}

pub(super) fn is_restarting(manifest: &Value) -> bool {
    manifest["status"]["restart"]["phase"] == RestartStatus::RUNNING
}

impl Pass {
    pub(super) fn resource(&self) -> ObjectRef {
        let field = |name: &str| text(&self.manifest["metadata"][name]).to_owned();
        ObjectRef { kind: self.kind, namespace: field("namespace"), name: field("name"), uid: field("uid") }
    }

    /// Whether it succeeded.
    async fn publish(&self, report: Report, writer: &Writer) -> bool {
        let Err(error) = report.publish(&self.manifest, &self.resource(), writer).await else { return true };
        if !matches!(error.downcast_ref(), Some(Halt::Stale)) {
            tracing::warn!(error = format!("{error:#}"), "cannot report the status");
        }
        false
    }

    pub(super) fn key(&self) -> Key {
        Key::of(self.kind, &self.manifest)
    }

    pub(super) fn is_leaving<D: Driver>(&self) -> bool {
        D::IS_DATABASE
            && self.manifest["metadata"]["deletionTimestamp"].is_string()
            && !D::winds_down(&self.manifest)
    }
}
