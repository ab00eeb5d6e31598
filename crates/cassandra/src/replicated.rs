//! ReplicatedSecret: copies Secrets of its own namespace into namespaces that allow it, and into other Kubernetes clusters.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    time::Duration,
};

use anyhow::Result;
use ballast_cassandra_api::{ReplicatedSecret, ReplicationTarget};
use ballast_control::{
    Action, Driver, Kind, Object, ObjectRef, Plan, Reader, Resolved, Rule, Settings, Step, Subject, Watch,
    grant, kind,
    live::{Bare, Meta},
    secret::Secret,
};
use ballast_core_api::{Condition, Finding};
use kube::core::Selector;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    context,
    place::{Fields, Place, Way},
};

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
    place: Place,
    prefix: String,
    given: ReplicationTarget,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Copy {
    #[serde(flatten)]
    place: Place,
    prefix: String,
    source: String,
}

impl Copy {
    fn name(&self) -> String {
        format!("{}{}", self.prefix, self.source)
    }
}

/// Or why nothing is known of a place.
pub(crate) type Observed = BTreeMap<Place, Result<(Way, Seen), Finding>>;

#[derive(Default)]
pub(crate) struct Seen {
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
    const SPANS_CLUSTERS: bool = true;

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
            let place = Place::new(target.k8s_context_name.as_ref(), target.namespace.as_ref(), home);
            let prefix = target.target_prefix.clone().unwrap_or_default();
            if !place.is(home) || !prefix.is_empty() {
                targets.push(Target { field, place, prefix, given: target.clone() });
            }
        }
        Resolved::new(Model { selector, targets, settings: settings.clone() }, findings)
    }

    /// It lists the copies, and must outlast a foreground deletion.
    fn outlives_resource(_: &Model) -> bool {
        true
    }

    async fn observe(subject: &Subject<'_, Self>, here: &Reader) -> Result<Observed> {
        let (model, home) = (subject.model, &subject.reference.namespace);
        let mut sources: Vec<Secret> = match model.selector.as_ref().filter(|_| !model.targets.is_empty()) {
            Some(selector) => here.secrets(home, selector).await?,
            None => Vec::new(),
        };
        sources.retain(|source| {
            source.metadata.annotation(COPY_ANNOTATION).is_none() && !LOCAL_TYPES.contains(&&*source.kind)
        });
        let places: BTreeSet<_> = model
            .targets
            .iter()
            .map(|target| &target.place)
            .chain(subject.applied.iter().map(|copy| &copy.place))
            .collect();
        let (mut observed, sources) = (Observed::new(), &sources);
        for place in places {
            let target = model.targets.iter().find(|target| target.place == *place);
            let field = |name| {
                target.map_or("spec.replicationTargets".into(), |target| format!("{}.{name}", target.field))
            };
            let fields = Fields { context: field("k8sContextName"), namespace: field("namespace") };
            let read = |way: Way| async move {
                look(subject, place, if way.refusal.is_none() { sources } else { &[] }, way.reader(here))
                    .await
            };
            observed.insert(place.clone(), place.visit((here, &model.settings, home), &fields, read).await?);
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
        for (place, visit) in observed {
            let targets =
                || subject.model.targets.iter().filter(|target| !is_deleted && target.place == *place);
            let (way, seen) = match visit {
                Ok(visit) => visit,
                // Without its ClientConfig, a copy that is no longer wanted is left where it is.
                Err(fault) if targets().next().is_none() && fault.code != context::UNREACHABLE => continue,
                Err(fault) => {
                    plan.applied.extend(subject.applied.iter().filter(|copy| copy.place == *place).cloned());
                    plan.findings.push(fault.clone());
                    continue;
                }
            };
            let remote = way.remote.as_ref();
            // A copy outlasts its source, since pods may still mount it.
            for (copy, live) in &seen.live {
                let stays = targets().any(|target| target.prefix == copy.prefix);
                if !stays && live.annotation(ORPHAN_ANNOTATION) == Some("true") || live.deleting() {
                    continue;
                }
                plan.applied.insert(copy.clone());
                if !stays {
                    plan.push_at(
                        remote,
                        "spec.replicationTargets",
                        Action::Delete(live.reference(kind::SECRET)),
                    );
                    plan.recheck_in(Duration::from_secs(1));
                }
            }
            for (copy, field, object) in seen.wanted.iter().filter(|_| !is_deleted) {
                plan.applied.insert(copy.clone());
                plan.steps.push(Step {
                    action: Action::Apply(object.clone()),
                    side_concern: Some(field.clone()),
                    remote: remote.cloned(),
                });
            }
            plan.findings.extend(
                way.refusal.iter().chain(&seen.faults).filter(|_| targets().next().is_some()).cloned(),
            );
        }
        if !plan.findings.is_empty() || observed.keys().any(|place| place.context.is_some()) {
            plan.recheck_in(grant::RECHECK);
        }
        if !is_deleted {
            plan.steps.insert(
                0,
                Step {
                    action: finalizer(FINALIZER, !plan.applied.is_empty()),
                    side_concern: None,
                    remote: None,
                },
            );
        } else if plan.applied.is_empty() {
            plan.push(finalizer(FINALIZER, false));
            plan.push(finalizer(UPSTREAM_FINALIZER, false));
        }
        plan.set(Condition::new("Done", plan.findings.is_empty(), "", ""));
        let count: usize = observed.values().flatten().map(|(_, seen)| seen.wanted.len()).sum();
        plan.ready("Replicated", format!("It keeps {count} copies current."));
        plan
    }
}

async fn look(
    subject: &Subject<'_, Replicated>,
    place: &Place,
    sources: &[Secret],
    reader: &Reader,
) -> Result<Seen> {
    let (mut seen, keeper) = (Seen::default(), keeper(subject.reference));
    let is_ours = |live: &Bare| live.metadata.annotation(COPY_ANNOTATION) == Some(&keeper);
    for copy in subject.applied.iter().filter(|copy| copy.place == *place) {
        let live: Option<Bare> = reader.get(kind::SECRET, &place.namespace, &copy.name()).await?;
        seen.live.extend(live.filter(is_ours).map(|live| (copy.clone(), live.metadata)));
    }
    for target in subject.model.targets.iter().filter(|target| target.place == *place) {
        for source in sources {
            let copy = Copy {
                place: place.clone(),
                prefix: target.prefix.clone(),
                source: source.metadata.name.clone(),
            };
            match reader.get::<Bare>(kind::SECRET, &place.namespace, &copy.name()).await? {
                // The context is the operator's own Kubernetes cluster.
                Some(live) if live.metadata.uid == source.metadata.uid => {}
                Some(live) if !is_ours(&live) => {
                    let cause = format!("Secret {} in {place} is not a copy of this one's.", copy.name());
                    seen.faults.push(Finding::error(
                        "NameTaken",
                        &target.field,
                        cause,
                        "Remove it, or set targetPrefix.",
                    ));
                }
                _ => {
                    let object = object(&copy, source, &target.given, &keeper);
                    seen.wanted.push((copy, target.field.clone(), object));
                }
            }
        }
    }
    Ok(seen)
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
    Object::new(kind::SECRET, &copy.place.namespace, &copy.name(), body).kept()
}
