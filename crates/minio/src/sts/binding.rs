//! PolicyBinding. Its status says whether it would grant what it names.

use std::{convert::Infallible, time::Duration};

use anyhow::{Context, Result};
use ballast_control::{
    Driver, Kind, Plan, Reader, Resolved, Rule, Settings, Subject, Watch, kind, live::Bare,
};
use ballast_core_api::Finding;
use ballast_minio_api::{PolicyBinding, Tenant};
use serde_json::{Value, json};

use crate::{TENANT, client::Client, model, objects::RESERVATION, observe};

pub const KIND: Kind = Kind::new("sts.min.io/v1beta1", "PolicyBinding", "policybindings");
const TENANT_ANNOTATION: &str = "ballast.dev/tenant";
/// No watch shows a tenant's policies.
const WHILE_WRONG: Duration = Duration::from_secs(5);
const WHILE_RIGHT: Duration = Duration::from_mins(1);

pub(crate) struct Binding;

pub(super) fn user(binding: &PolicyBinding) -> String {
    let application = &binding.spec.application;
    format!("system:serviceaccount:{}:{}", application.namespace, application.serviceaccount)
}

pub(super) fn named_tenant(binding: &PolicyBinding) -> Option<String> {
    binding.metadata.annotations.as_ref()?.get(TENANT_ANNOTATION).cloned()
}

/// The one that a binding is for unless it names another. Like Service `minio`, a grant never passes on.
pub(super) async fn first_tenant(reader: &Reader, namespace: &str) -> Result<Option<String>> {
    if let Some(reservation) = reader.get::<Value>(kind::CONFIG_MAP, namespace, RESERVATION).await? {
        return Ok(reservation["data"]["tenant"].as_str().map(String::from));
    }
    let mut tenants: Vec<Bare> = reader.query(TENANT, namespace, "").await?;
    Ok(tenants.pop().filter(|_| tenants.is_empty()).map(|tenant| tenant.metadata.name))
}

/// `None` if there is no such tenant.
pub(super) async fn connect(
    reader: &Reader,
    settings: &Settings,
    namespace: &str,
    name: &str,
) -> Result<Option<Client>> {
    let tenant =
        if model::is_dns_label(name) { reader.get::<Tenant>(TENANT, namespace, name).await? } else { None };
    let Some(tenant) = tenant else { return Ok(None) };
    let model = model::resolve(&tenant, settings).model.context("the tenant's spec cannot be read")?;
    Box::pin(observe::connect(&model, tenant.metadata.uid.as_deref().unwrap_or_default(), reader))
        .await
        .map(Some)
}

impl Driver for Binding {
    const KIND: Kind = KIND;
    const IS_DATABASE: bool = false;

    type Resource = PolicyBinding;
    type Model = Settings;
    type Applied = ();
    /// What keeps it from working.
    type Observed = Option<Finding>;
    type Call = Infallible;

    fn watches() -> Vec<Watch> {
        Vec::new()
    }

    fn rules() -> Vec<Rule> {
        vec![Rule::new(super::TOKEN_REVIEW, &["create"])]
    }

    fn resolve(binding: &PolicyBinding, settings: &Settings) -> Resolved<Settings> {
        let none =
            binding.spec.policies.is_empty().then(|| {
                Finding::warning("NoEffect", "spec.policies", "It grants nothing.", "Name a policy.")
            });
        Resolved::new(settings.clone(), Vec::from_iter(none))
    }

    async fn observe(subject: &Subject<'_, Self>, reader: &Reader) -> Result<Option<Finding>> {
        let namespace = &subject.reference.namespace;
        let fault = |code, field, cause: String, fix: &str| Ok(Some(Finding::error(code, field, cause, fix)));
        if subject.model.confined() {
            return fault(
                "NotSupported",
                "kind",
                "An operator that is confined to namespaces cannot check tokens.".into(),
                "Use spec.users of the Tenant.",
            );
        }
        let tenant =
            named_tenant(subject.resource).or(first_tenant(reader, namespace).await?).unwrap_or_default();
        let server = match connect(reader, subject.model, namespace, &tenant).await {
            Ok(Some(server)) => server,
            Ok(None) => {
                let fix = format!("Create it, or name one with the annotation {TENANT_ANNOTATION}.");
                return fault(
                    "TargetMissing",
                    "metadata.namespace",
                    "The Tenant that it is for does not exist.".into(),
                    &fix,
                );
            }
            Err(_) => {
                return fault(
                    "Unreachable",
                    "metadata.namespace",
                    format!("No server of Tenant {tenant} answers."),
                    "Its own status says why.",
                );
            }
        };
        for name in &subject.resource.spec.policies {
            if server.policy(name).await?.is_none() {
                return fault(
                    "TargetMissing",
                    "spec.policies",
                    format!("Tenant {tenant} has no policy {name}."),
                    "Add it to the Tenant's spec.policies.",
                );
            }
        }
        Ok(None)
    }

    fn plan(subject: &Subject<'_, Self>, fault: &Option<Finding>) -> Plan<(), Infallible> {
        let mut plan = Plan::new(());
        plan.ready("Bound", format!("{} may ask for credentials.", user(subject.resource)));
        plan.status = json!({"currentState": fault.as_ref().map_or("Bound", |fault| &fault.code)});
        plan.findings.extend(fault.clone());
        plan.recheck_in(if fault.is_some() { WHILE_WRONG } else { WHILE_RIGHT });
        plan
    }
}
