//! A namespace, and the objects in it as JSON.

use anyhow::{Context, Result, ensure};
use ballast::webhook::SKIP;
use ballast_control::secret::Secret;
use kube::{
    Api, Client,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use crate::{
    eventually,
    kind::{self, Kind},
    kubectl, manifests,
};

const FIELD_MANAGER: &str = "harness";

#[derive(Clone)]
pub struct Namespace {
    pub name: String,
    pub client: Client,
}

impl Namespace {
    /// Creates it unless it exists, and waits until pods can run in it.
    pub async fn create(name: &str) -> Result<Self> {
        Self::create_through(crate::client().await?, name).await
    }

    pub(crate) async fn create_through(client: Client, name: &str) -> Result<Self> {
        let this = Self { name: name.into(), client };
        if this.find(kind::NAMESPACE, name).await?.is_none() {
            let mut object =
                DynamicObject::new(name, &resource(kind::NAMESPACE.api_version, kind::NAMESPACE.name));
            // Safety must not rest on the webhook, so tests go without it unless they ask.
            object.metadata.labels = Some([(SKIP.0.into(), SKIP.1.into())].into());
            this.api(kind::NAMESPACE).create(&PostParams::default(), &object).await?;
        }
        this.wait(kind::SERVICE_ACCOUNT, "default", "exist", |_| true).await?;
        this.wait(kind::CONFIG_MAP, "kube-root-ca.crt", "exist", |_| true).await?;
        Ok(this)
    }

    pub async fn use_webhook(&self) -> Result<()> {
        self.patch(kind::NAMESPACE, &self.name, json!({"metadata": {"labels": {SKIP.0: null}}}))
            .await
            .map(drop)
    }

    /// From now on, refuses any pod that fails the `restricted` Pod Security level.
    pub async fn restrict(&self) -> Result<()> {
        let labels = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
        self.patch(kind::NAMESPACE, &self.name, labels).await.map(drop)
    }

    pub fn api(&self, kind: Kind) -> Api<DynamicObject> {
        kind.api(self.client.clone(), if kind.namespaced { &self.name } else { "" })
    }

    /// The client for whatever kind the object is.
    pub fn api_of(&self, object: &Value) -> Api<DynamicObject> {
        let [version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default());
        Api::namespaced_with(self.client.clone(), &self.name, &resource(version, kind))
    }

    /// Applies the objects here, whatever namespace they name, with strict field validation.
    pub async fn apply(&self, objects: &[Value]) -> Result<()> {
        let params = PatchParams::apply(FIELD_MANAGER).force().validation_strict();
        for object in objects.iter().filter(|object| !manifests::is_a(object, kind::NAMESPACE)) {
            let mut object = object.clone();
            object["metadata"]["namespace"] = json!(self.name);
            let (api, kind) = (self.api_of(&object), &object["kind"]);
            let name = manifests::name(&object);
            let applied = api.patch(name, &params, &Patch::Apply(&object)).await;
            applied.with_context(|| format!("cannot apply {kind} {name}"))?;
        }
        Ok(())
    }

    /// Applies a JSON merge patch, and returns the result.
    pub async fn patch(&self, kind: Kind, name: &str, patch: Value) -> Result<Value> {
        Ok(json!(self.api(kind).patch(name, &PatchParams::default(), &Patch::Merge(patch)).await?))
    }

    pub async fn annotate(&self, kind: Kind, name: &str, annotations: Value) -> Result<()> {
        self.patch(kind, name, json!({"metadata": {"annotations": annotations}})).await.map(drop)
    }

    pub async fn find(&self, kind: Kind, name: &str) -> Result<Option<Value>> {
        Ok(self.api(kind).get_opt(name).await?.map(|object| json!(object)))
    }

    pub async fn get(&self, kind: Kind, name: &str) -> Result<Value> {
        self.find(kind, name).await?.with_context(|| format!("there is no {} {name}", kind.name))
    }

    /// `labels` is a selector, and may be empty.
    pub async fn list(&self, kind: Kind, labels: &str) -> Result<Vec<Value>> {
        Ok(self
            .api(kind)
            .list(&ListParams::default().labels(labels))
            .await?
            .iter()
            .map(|item| json!(item))
            .collect())
    }

    /// Deletes an object and waits until it is gone, or another has its name.
    pub async fn delete(&self, kind: Kind, name: &str) -> Result<()> {
        let uid = self.get(kind, name).await?["metadata"]["uid"].take();
        self.api(kind).delete(name, &DeleteParams::background()).await?;
        eventually(&format!("{} {name} to go", kind.name), async || {
            let live = self.find(kind, name).await?;
            ensure!(live.is_none_or(|live| live["metadata"]["uid"] != uid), "it still exists");
            Ok(())
        })
        .await
    }

    /// Waits until the object exists and `holds`. `what` completes "waiting for it to ...".
    pub async fn wait(
        &self,
        kind: Kind,
        name: &str,
        what: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        eventually(&format!("{} {name} to {what}", kind.name), async || {
            let object = self.get(kind, name).await?;
            ensure!(holds(&object), "its status is {}", object["status"]);
            Ok(object)
        })
        .await
    }

    pub async fn wait_ready(&self, kind: Kind, name: &str) -> Result<Value> {
        self.wait(kind, name, "be ready", is_ready).await
    }

    /// Waits until status gives `code` as the reason why the newest edit is not carried out, and returns that finding.
    pub async fn wait_refused(&self, kind: Kind, name: &str, code: &str) -> Result<Value> {
        let refused = |object: &Value| {
            let ready = condition(object, "Ready");
            ready["reason"] == code && ready["observedGeneration"] == object["metadata"]["generation"]
        };
        Ok(finding(&self.wait(kind, name, &format!("say {code}"), refused).await?, code).clone())
    }

    /// Tells whether any pod was replaced, or any container restarted.
    pub async fn incarnations(&self) -> Result<Vec<Value>> {
        let of = |pod: &Value| {
            json!([pod["metadata"]["uid"], pod["status"]["containerStatuses"][0]["restartCount"]])
        };
        Ok(self.list(kind::POD, "").await?.iter().map(of).collect())
    }

    pub async fn wait_until_no_pods(&self) -> Result<()> {
        eventually("the pods to go", async || {
            let left = self.list(kind::POD, "").await?.len();
            ensure!(left == 0, "{left} are left");
            Ok(())
        })
        .await
    }

    pub async fn secret(&self, name: &str, key: &str) -> Result<String> {
        let secret: Secret = serde_json::from_value(self.get(kind::SECRET, name).await?)?;
        secret.text(key).with_context(|| format!("Secret {name} has no {key}"))
    }

    /// The authority that pods trust through their `ca.crt`, as PEM.
    pub async fn cluster_authority(&self) -> Result<String> {
        let roots = self.get(kind::CONFIG_MAP, "kube-root-ca.crt").await?;
        Ok(roots["data"]["ca.crt"].as_str().context("no ca.crt")?.into())
    }

    /// A Service's own address. Clients use addresses, since a name asked for too early stays missing.
    pub async fn service_ip(&self, name: &str) -> Result<String> {
        Ok(self.get(kind::SERVICE, name).await?["spec"]["clusterIP"].as_str().context("no address")?.into())
    }

    /// The addresses of the selected pods that have one, in the order of the pods' names.
    pub async fn pod_ips(&self, labels: &str) -> Result<Vec<String>> {
        let pods = self.list(kind::POD, labels).await?;
        Ok(pods.iter().filter_map(|pod| pod["status"]["podIP"].as_str().map(String::from)).collect())
    }

    /// Where each volume is on the machine, in the order of their claims' names.
    pub async fn volume_folders(&self) -> Result<Vec<std::path::PathBuf>> {
        let mut folders = Vec::new();
        for claim in self.list(kind::CLAIM, "").await? {
            let volume =
                self.get(kind::VOLUME, claim["spec"]["volumeName"].as_str().context("unbound")?).await?;
            folders.push(volume["spec"]["local"]["path"].as_str().context("not local")?.into());
        }
        Ok(folders)
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        kubectl(&[&["--namespace", &self.name], arguments].concat()).await
    }

    pub async fn exec(&self, pod: &str, container: &str, command: &[&str]) -> Result<String> {
        self.kubectl(&[&["exec", pod, "--container", container, "--"], command].concat()).await
    }

    /// Deletes the namespace, and ends its pods at once so that they leave the cores to the next test.
    pub async fn delete_itself(&self) -> Result<()> {
        self.api(kind::NAMESPACE).delete(&self.name, &DeleteParams::background()).await?;
        let now = DeleteParams::default().grace_period(0);
        self.api(kind::POD).delete_collection(&now, &ListParams::default()).await?;
        Ok(())
    }
}

fn resource(api_version: &str, kind: &str) -> ApiResource {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk(&kube::api::GroupVersionKind::gvk(group, version, kind))
}

/// The condition of that type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

/// The finding with that code, or null.
pub fn finding<'a>(object: &'a Value, code: &str) -> &'a Value {
    let mut findings = object["status"]["findings"].as_array().into_iter().flatten();
    findings.find(|finding| finding["code"] == code).unwrap_or(&Value::Null)
}

/// `Ready` is true, and speaks of the newest edit.
pub fn is_ready(object: &Value) -> bool {
    let ready = condition(object, "Ready");
    ready["status"] == "True" && ready["observedGeneration"] == object["metadata"]["generation"]
}
