//! What `ballast install` does to a cluster.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use ballast_control::{Kind, Object, kind, live::Pod};
use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams},
    runtime::wait::await_condition,
};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::objects::{
    CLUSTER_ROLE, CLUSTER_ROLE_BINDING, INSTALLATION_LABEL, NAME, ROLE, ROLE_BINDING, SELECTOR,
};
use super::webhook::CONFIGURATION;
use crate::connection::plain;

const FIELD_MANAGER: &str = "ballast-install";
const CRDS_AT_ONCE: usize = 4;
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

pub struct Target(pub Client);

impl Target {
    /// Another operator's CRD means that it may be running, and two operators must never act on one database.
    pub async fn refuse_foreign_crds(&self, crds: &[Object]) -> Result<()> {
        let live = self.api(super::CRD, "").list_metadata(&ListParams::default()).await.map_err(plain)?;
        let foreign: Vec<_> = (live.iter())
            .filter(|live| crds.iter().any(|crd| crd.name() == live.name_any()))
            .filter(|live| live.labels().get(SELECTOR.0).is_none_or(|name| name != SELECTOR.1))
            .map(ResourceExt::name_any)
            .collect();
        if !foreign.is_empty() {
            bail!(
                "another operator installed these CRDs: {}\n\
                 Leave its system out with --systems, or stop that operator and pass --replace-crds.\n\
                 Do not uninstall it or delete its CRDs: that can delete the databases.",
                foreign.join(", ")
            );
        }
        Ok(())
    }

    pub async fn install_crds(&self, crds: &[Object], patience: Duration) -> Result<()> {
        stream::iter(crds).map(Ok).try_for_each_concurrent(CRDS_AT_ONCE, |crd| self.apply(crd)).await?;
        for crd in crds {
            let established =
                |crd: Option<&DynamicObject>| crd.is_some_and(|crd| holds(&crd.data, "Established"));
            let wait = await_condition(self.api(crd.kind, ""), crd.name(), established);
            timeout(patience, wait).await.with_context(|| format!("{crd} was not established"))??;
        }
        Ok(())
    }

    pub async fn apply(&self, object: &Object) -> Result<()> {
        let (params, patch) = (PatchParams::apply(FIELD_MANAGER).force(), Patch::Apply(&object.body));
        let applied =
            self.api(object.kind, object.namespace()).patch_metadata(object.name(), &params, &patch).await;
        applied.map(drop).map_err(plain).with_context(|| format!("cannot apply {object}"))
    }

    /// Says why as soon as a pod is stuck, and gives up after `patience`.
    pub async fn await_operator(&self, namespace: &str, patience: Duration) -> Result<()> {
        let rolled_out = await_condition(
            self.api(kind::DEPLOYMENT, namespace),
            NAME,
            |deployment: Option<&DynamicObject>| {
                deployment.is_some_and(|deployment| {
                    let (status, replicas) =
                        (&deployment.data["status"], &deployment.data["spec"]["replicas"]);
                    status["observedGeneration"].as_i64() >= deployment.metadata.generation
                        && ["replicas", "updatedReplicas", "readyReplicas"]
                            .iter()
                            .all(|count| status[count] == *replicas)
                })
            },
        );
        let mut trouble = String::from("Its pod is not ready; its log may say why.");
        let explain = async {
            loop {
                sleep(PROGRESS_EVERY).await;
                if let Some(news) = self.trouble(namespace).await?.filter(|news| *news != trouble) {
                    eprintln!("Waiting: {news}");
                    trouble = news;
                }
            }
        };
        tokio::select! {
            done = rolled_out => return Ok(done.map(drop)?),
            failed = explain => return failed,
            () = sleep(patience) => {}
        }
        bail!("the operator did not serve within {} s. {trouble}", patience.as_secs())
    }

    /// An earlier installation may have had more systems or namespaces.
    pub async fn revoke_other_grants(&self, namespace: &str, wanted: &[Object]) -> Result<()> {
        let ours = ListParams::default().labels(&format!("{INSTALLATION_LABEL}={namespace}"));
        for kind in [CONFIGURATION, CLUSTER_ROLE_BINDING, CLUSTER_ROLE, ROLE_BINDING, ROLE] {
            for live in self.api(kind, "").list_metadata(&ours).await.map_err(plain)? {
                let (within, name) = (live.namespace().unwrap_or_default(), live.name_any());
                if !wanted
                    .iter()
                    .any(|object| (object.kind, object.namespace(), object.name()) == (kind, &within, &name))
                {
                    self.api(kind, &within).delete(&name, &DeleteParams::default()).await.map_err(plain)?;
                }
            }
        }
        Ok(())
    }

    async fn trouble(&self, namespace: &str) -> Result<Option<String>> {
        let selector = ListParams::default().labels(&format!("{}={}", SELECTOR.0, SELECTOR.1));
        let pods: Vec<Pod> =
            serde_json::from_value(json!(self.api(kind::POD, namespace).list(&selector).await?.items))?;
        let deployment = self.api(kind::DEPLOYMENT, namespace).get(NAME).await?.data;
        let refusal =
            condition(&deployment, "ReplicaFailure").and_then(|failure| failure["message"].as_str());
        Ok(pods.iter().find_map(Pod::trouble).or(refusal.map(String::from)))
    }

    fn api(&self, kind: Kind, namespace: &str) -> Api<DynamicObject> {
        kind.api(self.0.clone(), namespace)
    }
}

fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)
}

fn holds(object: &Value, kind: &str) -> bool {
    condition(object, kind).is_some_and(|condition| condition["status"] == "True")
}
