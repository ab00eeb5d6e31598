//! The contract between the loop and a system.

use std::{fmt::Debug, future::ready};

use anyhow::{Result, anyhow};
use ballast_core_api::Finding;
use futures::future::BoxFuture;
use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    GoodBackup, Kind, Object, ObjectRef, Plan, Reader, Restarts, Rule, Settings, Watch, Writer,
    diagnosis::Workload, directive::Directives,
};

/// How one kind is run. A pass over a resource goes:
///
/// 1. [`resolve`](Self::resolve) the spec, and [`review_edit`](Self::review_edit) if it differs from the last
///    accepted one. On an error the pass goes on with the last accepted spec, and status says why.
/// 2. [`observe`](Self::observe), then [`plan`](Self::plan).
/// 3. Save the accepted spec and the plan's Applied state, take the plan's steps in order, write status.
///
/// The next pass starts when anything that this one read changes, after a successful call, when the
/// [`long_poll`](Self::long_poll) ends, or at the plan's `recheck`. Passes over one resource never overlap.
pub trait Driver: Sized + 'static {
    const KIND: Kind;
    /// False for a job, a schedule and the like. Those have a record only while their state is not the default,
    /// and [`plan`](Self::plan) goes on while one is being deleted.
    const IS_DATABASE: bool = true;
    /// Whether it may write to other Kubernetes clusters, which only a control plane does.
    const SPANS_CLUSTERS: bool = false;

    type Resource: Serialize + DeserializeOwned + Send + Sync;
    /// The spec with every default filled in, and whatever `objects` needs from [`Settings`].
    type Model: Send + Sync;
    /// What must be remembered about a cluster. It is a stored format: later releases have to read it.
    /// The default value stands for a new cluster or a lost record; only what is live can tell which.
    type Applied: Serialize + DeserializeOwned + Default + Send + Sync;
    type Observed: Send + Sync;
    /// A step that is not a plain API write: a database call, or anything that needs randomness.
    /// Calls are logged, so they name secrets and never hold them.
    type Call: Debug + Send + Sync;

    /// The kinds that this driver reads and writes, besides its own and Secrets. They also make up its RBAC.
    fn watches() -> Vec<Watch>;

    /// Permissions beyond reading, creating, patching and deleting the watched kinds.
    fn rules() -> Vec<Rule> {
        Vec::new()
    }

    /// The only place that knows defaults and validity. The resource always has a name and a namespace.
    fn resolve(resource: &Self::Resource, settings: &Settings) -> Resolved<Self::Model>;

    /// Findings about going from one accepted spec to another. An error refuses the whole edit.
    fn review_edit(_before: &Self::Model, _after: &Self::Model, _applied: &Self::Applied) -> Vec<Finding> {
        Vec::new()
    }

    /// The objects that a model becomes. `ballast render` prints them for the default Applied state.
    fn objects(_model: &Self::Model, _applied: &Self::Applied) -> Vec<Object> {
        Vec::new()
    }

    /// The names of the Secrets whose content calls generate, for `ballast render`.
    fn generated_secrets(_model: &Self::Model) -> Vec<String> {
        Vec::new()
    }

    /// The kind, namespace and name of the resource that this one is part of. A pause of that one pauses it too.
    fn parent(_manifest: &Value) -> Option<(Kind, &str, &str)> {
        None
    }

    /// Whether a resource that is being deleted has work left, for which [`plan`](Self::plan) goes on.
    fn winds_down(_manifest: &Value) -> bool {
        false
    }

    /// Whether the data, and so the Applied record, stays when the resource is deleted.
    fn outlives_resource(_model: &Self::Model) -> bool {
        Self::IS_DATABASE
    }

    /// Asked when a resource finds the record of a deleted namesake, whose model and state are given.
    /// If none of that data remains, the record is dropped and the cluster starts afresh.
    fn data_remains(
        _model: &Self::Model,
        _applied: &Self::Applied,
        _reader: &Reader,
    ) -> impl Future<Output = Result<bool>> + Send {
        ready(Ok(Self::IS_DATABASE))
    }

    /// Reads caches and the database. A member that does not answer is an observation, not an error;
    /// give every network call a short timeout.
    fn observe(
        subject: &Subject<'_, Self>,
        reader: &Reader,
    ) -> impl Future<Output = Result<Self::Observed>> + Send;

    fn plan(subject: &Subject<'_, Self>, observed: &Self::Observed) -> Plan<Self::Applied, Self::Call>;

    /// Takes the place of `plan` once a database is being deleted. Only its steps are used.
    fn plan_deletion(
        _subject: &Subject<'_, Self>,
        _observed: &Self::Observed,
    ) -> Plan<Self::Applied, Self::Call> {
        Plan::new(Self::Applied::default())
    }

    /// Makes one call. The operator may die before, during or after it, so it must be safe to repeat.
    fn perform(
        call: &Self::Call,
        _subject: &Subject<'_, Self>,
        _observed: &Self::Observed,
        _writer: &Writer,
    ) -> impl Future<Output = Result<()>> + Send {
        ready(Err(anyhow!("{} has no call {call:?}", Self::KIND.name)))
    }

    /// Ends when the database may have changed in a way that no watch shows. It is dropped at the next pass.
    fn long_poll(_subject: &Subject<'_, Self>, _observed: &Self::Observed) -> Option<BoxFuture<'static, ()>> {
        None
    }

    /// What the loop looks at in order to say why pods do not run.
    fn workload<'a>(_model: &Self::Model, _observed: &'a Self::Observed) -> Workload<'a> {
        Workload::default()
    }

    /// What `observe` and `plan` would find in the Secrets and ConfigMaps that the spec names.
    fn check_references(
        _model: &Self::Model,
        _reader: &Reader,
    ) -> impl Future<Output = Result<Vec<Finding>>> + Send {
        ready(Ok(Vec::new()))
    }

    /// The pods that an accepted edit restarts.
    fn restarts(_before: &Self::Model, _after: &Self::Model, _applied: &Self::Applied) -> Option<Restarts> {
        None
    }

    /// A finding about a child that is itself a resource, as one about this resource's own field.
    fn restate(_model: &Self::Model, _child: &str, finding: Finding) -> Finding {
        finding
    }

    /// For a kind whose resources stand for backups: what one of them says, if it is complete.
    const GOOD_BACKUP: Option<fn(&Value) -> Option<GoodBackup>> = None;

    /// Puts an error into upstream's own status fields, and adds any that the schema requires. `status` is the
    /// plan's, or the previous one if there is no plan. The loop itself sets `Ready` and `findings`.
    fn report_error(_status: &mut Value, _finding: &Finding) {}
}

/// What a spec means. With an error among the findings the model is never run, and may be absent.
#[derive(Debug)]
pub struct Resolved<Model> {
    pub model: Option<Model>,
    pub findings: Vec<Finding>,
}

impl<Model> Resolved<Model> {
    pub fn new(model: Model, findings: Vec<Finding>) -> Self {
        Self { model: Some(model), findings }
    }

    pub fn refused(findings: Vec<Finding>) -> Self {
        Self { model: None, findings }
    }

    /// The model, if it may be run.
    pub fn accepted(&self) -> Option<&Model> {
        self.model.as_ref().filter(|_| !self.findings.iter().any(Finding::is_error))
    }
}

/// The resource that a pass is about.
pub struct Subject<'a, D: Driver> {
    pub reference: &'a ObjectRef,
    /// For its metadata and previous status. Its spec may be one that was refused: go by `model`.
    pub resource: &'a D::Resource,
    pub model: &'a D::Model,
    /// The model that `model` replaces, in the one pass that accepts an edit.
    pub before: Option<&'a D::Model>,
    pub applied: &'a D::Applied,
    pub directives: &'a Directives,
    pub now: Timestamp,
}
