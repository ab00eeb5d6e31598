//! ReplicatedSecret: copies Secrets of its own namespace into namespaces that allow it.

use std::{collections::BTreeSet, convert::Infallible};

use anyhow::Result;
use ballast_cassandra_api::{ReplicatedSecret, ReplicationTarget};
use ballast_control::{
    Action, Driver, Kind, Object, ObjectRef, Plan, Reader, Resolved, Rule, Settings, Subject, Watch, grant,
    kind,
    live::{Bare, Meta},
    secret::Secret,
};
use ballast_core_api::{Condition, Finding};
use kube::core::Selector;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::findings::{given, no_effect};

/// On a copy: the namespace and the name of the ReplicatedSecret that keeps it.
const COPY_ANNOTATION: &str = "ballast.dev/replicated-by";
const ORPHAN_ANNOTATION: &str = "replicatedresource.k8ssandra.io/orphan";
const FINALIZER: &str = "ballast.dev/copies";
const UPSTREAM_FINALIZER: &str = "replicatedresource.k8ssandra.io/finalizer";
/// Each means something only where it is.
const LOCAL_TYPES: [&str; 2] = ["ballast.dev/applied", "kubernetes.io/service-account-token"];

pub(crate) struct Replicated;

pub(crate) struct Model {
    /// `None` selects nothing.
    selector: Option<String>,
    targets: Vec<Target>,
    settings: Settings,
}

struct Target {
    field: String,
    namespace: String,
    prefix: String,
    given: ReplicationTarget,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Copy {
    namespace: String,
    prefix: String,
    source: String,
}

impl Copy {
    fn name(&self) -> String {
        format!("{}{}", self.prefix, self.source)
    }
}

pub(crate) struct Observed {
    /// Each with the field of its target.
    wanted: Vec<(Copy, String, Object)>,
    faults: Vec<Finding>,
    /// The recorded copies that exist, and are still this resource's.
    live: Vec<(Copy, Meta)>,
}

impl Driver for Replicated {
    const KIND: Kind =
        Kind::new("replication.k8ssandra.io/v1alpha1", "ReplicatedSecret", "replicatedsecrets");
    const IS_DATABASE: bool = false;

    type Resource = ReplicatedSecret;
    type Model = Model;
    type Applied = BTreeSet<Copy>;
    type Observed = Observed;
    type Call = Infallible;

    fn watches() -> Vec<Watch> {
        Vec::new()
    }

    fn rules() -> Vec<Rule> {
        vec![grant::RULE]
    }

    fn resolve(resource: &ReplicatedSecret, settings: &Settings) -> Resolved<Model> {
        let (spec, home) = (&resource.spec, resource.metadata.namespace.as_deref().unwrap_or_default());
        let (mut findings, mut targets) = (Vec::new(), Vec::new());
        let selector = spec.selector.as_ref().and_then(|given| {
            let parsed = serde_json::from_value(given.clone().into()).ok().and_then(selector);
            let (cause, fix) = ("It is not a label selector.", "Use In, NotIn, Exists or DoesNotExist.");
            findings.extend(
                parsed.is_none().then(|| Finding::error("InvalidValue", "spec.selector", cause, fix)),
            );
            parsed
        });
        for (index, target) in spec.replication_targets.iter().enumerate() {
            let field = format!("spec.replicationTargets[{index}]");
            let namespace = given(target.namespace.as_ref()).unwrap_or(home).to_owned();
            let prefix = target.target_prefix.clone().unwrap_or_default();
            if given(target.k8s_context_name.as_ref()).is_some() {
                findings.push(no_effect(
                    format!("{field}.k8sContextName"),
                    "nothing is copied to other Kubernetes clusters",
                ));
            } else if namespace != home || !prefix.is_empty() {
                targets.push(Target { field, namespace, prefix, given: target.clone() });
            }
        }
        Resolved::new(Model { selector, targets, settings: settings.clone() }, findings)
    }

    /// It lists the copies, and must outlast a foreground deletion.
    fn outlives_resource(_: &Model) -> bool {
        true
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Observed> {
        let (model, home) = (subject.model, &subject.reference.namespace);
        let mut observed = Observed { wanted: Vec::new(), faults: Vec::new(), live: Vec::new() };
        let keeper = keeper(subject.reference);
        let read = async |copy: &Copy| reader.get::<Bare>(kind::SECRET, &copy.namespace, &copy.name()).await;
        for copy in subject.applied {
            let ours =
                read(copy).await?.filter(|live| live.metadata.annotation(COPY_ANNOTATION) == Some(&keeper));
            observed.live.extend(ours.map(|live| (copy.clone(), live.metadata)));
        }
        let Some(selector) = model.selector.as_ref().filter(|_| !model.targets.is_empty()) else {
            return Ok(observed);
        };
        let mut sources: Vec<Secret> = reader.secrets(home, selector).await?;
        sources.retain(|source| {
            source.metadata.annotation(COPY_ANNOTATION).is_none() && !LOCAL_TYPES.contains(&&*source.kind)
        });
        for target in &model.targets {
            let field = format!("{}.namespace", target.field);
            if let Some(refusal) =
                grant::refusal(reader, &model.settings, (home, &target.namespace), &field).await?
            {
                observed.faults.push(refusal);
                continue;
            }
            for source in &sources {
                let (namespace, prefix) = (target.namespace.clone(), target.prefix.clone());
                let copy = Copy { namespace, prefix, source: source.metadata.name.clone() };
                if read(&copy)
                    .await?
                    .is_some_and(|live| live.metadata.annotation(COPY_ANNOTATION) != Some(&keeper))
                {
                    let cause = format!(
                        "Secret {} in namespace {} is not a copy of this one's.",
                        copy.name(),
                        copy.namespace
                    );
                    observed.faults.push(Finding::error(
                        "NameTaken",
                        &target.field,
                        cause,
                        "Remove it, or set targetPrefix.",
                    ));
                } else {
                    let object = object(&copy, source, &target.given, &keeper);
                    observed.wanted.push((copy, target.field.clone(), object));
                }
            }
        }
        Ok(observed)
    }

    fn plan(subject: &Subject<'_, Self>, observed: &Observed) -> Plan<BTreeSet<Copy>, Infallible> {
        let is_deleted = subject.resource.metadata.deletion_timestamp.is_some();
        let finalizer = |name: &str, present| Action::Finalizer {
            on: subject.reference.clone(),
            name: name.into(),
            present,
        };
        let mut plan = Plan::new(BTreeSet::new());
        // A copy outlasts its source, since pods may still mount it.
        for (copy, live) in &observed.live {
            let is_target =
                |target: &Target| (&target.namespace, &target.prefix) == (&copy.namespace, &copy.prefix);
            let stays = !is_deleted && subject.model.targets.iter().any(is_target);
            if !stays && live.annotation(ORPHAN_ANNOTATION) == Some("true") || live.deleting() {
                continue;
            }
            plan.applied.insert(copy.clone());
            if !stays {
                plan.push(Action::Delete(live.reference(kind::SECRET)));
            }
        }
        if is_deleted {
            if plan.applied.is_empty() {
                plan.push(finalizer(FINALIZER, false));
                plan.push(finalizer(UPSTREAM_FINALIZER, false));
            }
            return plan;
        }
        plan.push(finalizer(FINALIZER, !observed.wanted.is_empty() || !plan.applied.is_empty()));
        for (copy, field, object) in &observed.wanted {
            plan.applied.insert(copy.clone());
            plan.push_side_concern(field, Action::Apply(object.clone()));
        }
        plan.findings.clone_from(&observed.faults);
        if observed.faults.iter().any(|fault| fault.code == "NotGranted") {
            plan.recheck_in(grant::RECHECK);
        }
        plan.set(Condition::new("Done", observed.faults.is_empty(), "", ""));
        plan.ready("Replicated", format!("It keeps {} copies current.", observed.wanted.len()));
        plan
    }
}

fn selector(given: k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector) -> Option<String> {
    Selector::try_from(given).ok().map(|selector| selector.to_string())
}

fn keeper(resource: &ObjectRef) -> String {
    format!("{}/{}", resource.namespace, resource.name)
}

fn object(copy: &Copy, source: &Secret, target: &ReplicationTarget, keeper: &str) -> Object {
    let mut labels = source.metadata.labels.clone();
    labels.retain(|key, _| !target.drop_labels.contains(key));
    labels.extend(target.add_labels.clone());
    let metadata = json!({"labels": labels, "annotations": {COPY_ANNOTATION: keeper}});
    let body = json!({"metadata": metadata, "type": source.kind, "data": source.data});
    Object::new(kind::SECRET, &copy.namespace, &copy.name(), body).kept()
}
