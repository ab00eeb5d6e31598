//! What only the cluster knows about a manifest.

use anyhow::Result;
use ballast_control::{
    Kind, Object, Reader, Restarts,
    diagnosis::{Fields, storage_class_missing},
    kind,
    live::{Bare, Pod},
};
use ballast_core_api::Finding;
use kube::{
    Api, Client,
    api::{DynamicObject, PostParams},
};
use serde_json::{Value, json};

use super::placement::{self, Node};
use crate::{
    rules::{Rules, text},
    webhook,
};

const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

pub(super) struct Live {
    client: Client,
    /// Each is `None` where the user may not list them.
    classes: Option<Vec<Bare>>,
    volumes: Option<Vec<Value>>,
    nodes: Option<Vec<Node>>,
    pods: Vec<Pod>,
}

impl Live {
    pub async fn survey(client: Client) -> Result<Self> {
        async fn list<T: serde::de::DeserializeOwned>(
            reader: &Reader,
            kind: Kind,
            query: &str,
        ) -> Option<Vec<T>> {
            let listed = reader.query(kind, "", query).await;
            listed
                .inspect_err(|error| eprintln!("warning: {error:#}; what depends on that is not checked"))
                .ok()
        }
        client.apiserver_version().await.map_err(crate::connection::plain)?;
        let reader = Reader::uncached(client.clone());
        let (classes, volumes, nodes, pods) = tokio::join!(
            list(&reader, kind::STORAGE_CLASS, ""),
            list(&reader, kind::VOLUME, ""),
            list(&reader, kind::NODE, ""),
            list(&reader, kind::POD, "fieldSelector=status.phase!%3DSucceeded,status.phase!%3DFailed"),
        );
        Ok(Self { client, classes, volumes, nodes, pods: pods.unwrap_or_default() })
    }

    /// Adds to `findings`, and gives the restarts that applying the manifest would cause.
    pub async fn check(
        &self,
        rules: &Rules,
        manifest: &Value,
        with_files: &Client,
        findings: &mut Vec<Finding>,
    ) -> Result<Vec<Restarts>> {
        let manifest = &self.try_out(rules, manifest, findings).await?;
        let (objects, fields) = (rules.render(manifest).objects, Fields::of(manifest));
        findings.extend(self.storage(&objects, &fields));
        findings.extend(
            self.nodes.as_ref().and_then(|nodes| placement::check(&objects, nodes, &self.pods, &fields)),
        );
        for finding in mounted(&objects, &fields, with_files).await? {
            if !findings
                .iter()
                .any(|known| known.code == finding.code && finding.field.starts_with(&known.field))
            {
                findings.push(finding);
            }
        }
        let mut restarts = Vec::new();
        for preview in rules.preview(manifest, &objects, &self.client).await? {
            findings.extend(preview.refusals);
            restarts.extend(preview.restarts);
        }
        Ok(restarts)
    }

    /// A dry run, for the schema's CEL rules and its defaults. Gives the manifest as it would be stored.
    async fn try_out(&self, rules: &Rules, manifest: &Value, findings: &mut Vec<Finding>) -> Result<Value> {
        let (mut trial, metadata) = (manifest.clone(), &manifest["metadata"]);
        let Some(controller) = rules.controller(manifest) else { return Ok(trial) };
        let api: Api<DynamicObject> = controller.kind.api(self.client.clone(), text(&metadata["namespace"]));
        let live = api
            .get_opt(text(&metadata["name"]))
            .await
            .map_err(crate::connection::plain)?
            .map(|live| live.metadata);
        trial["metadata"]["uid"] = json!(live.as_ref().map(|live| &live.uid));
        trial["metadata"]["resourceVersion"] = json!(live.as_ref().map(|live| &live.resource_version));
        // The webhook would only repeat what this check says anyway.
        trial["metadata"]["labels"][webhook::SKIP.0] = json!(webhook::SKIP.1);
        let (params, object) =
            (PostParams { dry_run: true, ..PostParams::default() }, serde_json::from_value(trial.clone())?);
        let reply = match live {
            Some(_) => api.replace(text(&metadata["name"]), &params, &object).await,
            None => api.create(&params, &object).await,
        };
        match reply {
            Ok(stored) => return Ok(json!(stored)),
            Err(kube::Error::Api(refusal)) if refusal.code == 422 || refusal.code == 400 => {
                findings.push(Finding::error(
                    "RefusedByServer",
                    "spec",
                    format!("{}.", refusal.message.trim_end_matches('.')),
                    "Correct it.",
                ));
            }
            // Its namespace or its CRD may come with it, and a reviewer may not be allowed to write.
            Err(_) => {}
        }
        Ok(trial)
    }

    fn storage(&self, objects: &[Object], fields: &Fields) -> Option<Finding> {
        let classes = self.classes.as_ref()?;
        let templates = objects
            .iter()
            .filter_map(|object| object.body["spec"]["volumeClaimTemplates"].as_array())
            .flatten();
        let mut claims = objects
            .iter()
            .filter(|object| object.kind == kind::CLAIM)
            .map(|claim| &claim.body)
            .chain(templates);
        claims.find_map(|claim| {
            let name = claim["spec"]["storageClassName"].as_str();
            let is_it = |class: &Bare| {
                name.map_or(class.metadata.annotation(DEFAULT_CLASS) == Some("true"), |name| {
                    name == class.metadata.name
                })
            };
            // Volumes that were made by hand need no class.
            let has_volumes = self
                .volumes
                .iter()
                .flatten()
                .any(|volume| text(&volume["spec"]["storageClassName"]) == name.unwrap_or_default());
            (!classes.iter().any(is_it) && !has_volumes && name != Some(""))
                .then(|| storage_class_missing(name, fields))
        })
    }
}

/// The Secrets and ConfigMaps that the user's own additions to the pods need, and that do not exist.
async fn mounted(objects: &[Object], fields: &Fields<'_>, client: &Client) -> Result<Vec<Finding>> {
    fn collect<'a>(key: &str, value: &'a Value, found: &mut Vec<(Kind, &'a str)>) {
        let kind = match key {
            "secret" | "secretRef" | "secretKeyRef" => Some(kind::SECRET),
            "configMap" | "configMapRef" | "configMapKeyRef" => Some(kind::CONFIG_MAP),
            _ => None,
        };
        let name =
            value["secretName"].as_str().or(value["name"].as_str()).filter(|_| value["optional"] != true);
        found.extend(kind.zip(name));
        value.as_object().into_iter().flatten().for_each(|(key, value)| collect(key, value, found));
        value.as_array().into_iter().flatten().for_each(|value| collect("", value, found));
    }
    let (reader, mut needed, mut findings) = (Reader::uncached(client.clone()), Vec::new(), Vec::new());
    objects
        .iter()
        .filter(|object| [kind::STATEFUL_SET, kind::POD].contains(&object.kind))
        .for_each(|object| collect("", &object.body, &mut needed));
    needed.retain(|(kind, name)| {
        fields.holding(name) != "spec"
            && objects.iter().all(|made| (made.kind, made.name()) != (*kind, *name))
    });
    for (kind, name) in std::collections::BTreeSet::from_iter(needed) {
        if reader.get::<Bare>(kind, objects[0].namespace(), name).await?.is_none() {
            let cause = format!("{} {name} does not exist, and the pods need it.", kind.name);
            findings.push(Finding::error(
                &format!("{}Missing", kind.name),
                fields.holding(name),
                cause,
                "Create it, or correct the name.",
            ));
        }
    }
    Ok(findings)
}
