//! One cluster's members, disks and certificates.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use ballast_control::{GoodBackup, Reader, kind, live::Pod, pki, quantity, secret::Secret};
use futures::future::join_all;
use jiff::Timestamp;
use kube::Client;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    inventory::{Inventory, volumes},
    resource::Resource,
    status::summary,
    table,
    why::further,
};
use crate::{backup, rules::text};

pub(super) struct Detail {
    resource: Resource,
    members: Vec<Member>,
    certificates: Vec<Certificate>,
    last_backup: Option<GoodBackup>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Member {
    name: String,
    node: String,
    ready: bool,
    restarts: u32,
    version: String,
    /// Absent unless the user may ask the kubelet.
    used_bytes: Option<u64>,
    capacity_bytes: Option<u64>,
}

#[derive(Serialize)]
struct Certificate {
    secret: String,
    key: String,
    expires: Timestamp,
}

impl Detail {
    pub async fn of(resource: Resource, client: &Client) -> Result<Self> {
        let (reader, namespace) = (Reader::uncached(client.clone()), &resource.metadata.namespace);
        let inventory = Inventory::of(&reader, namespace).await?;
        let objects = inventory.below(&resource.metadata.uid);
        let pods: Vec<_> =
            objects.iter().copied().filter(|object| object["kind"] == kind::POD.name).collect();
        let usage = usage(client, &pods).await;
        let member = |given: &&Value| {
            let (pod, mut claims) = (Pod::deserialize(*given)?, objects.clone());
            claims.retain(|object| {
                object["kind"] == kind::CLAIM.name && inventory.parent(object) == Some(given)
            });
            let sizes =
                claims.iter().filter_map(|claim| quantity::bytes_of(&claim["status"]["capacity"]["storage"]));
            let measured = usage.get(&pod.metadata.uid).copied();
            let image = text(&pod.spec["containers"][0]["image"]).split('@').next().unwrap_or_default();
            anyhow::Ok(Member {
                node: text(&pod.spec["nodeName"]).into(),
                ready: pod.ready(),
                restarts: pod.containers().map(|container| container.restart_count).sum(),
                version: image.rsplit([':', '/']).next().unwrap_or_default().into(),
                used_bytes: measured.map(|(used, _)| used),
                capacity_bytes: measured.map(|(_, capacity)| capacity).or(sizes.reduce(u64::saturating_add)),
                name: pod.metadata.name,
            })
        };
        let members = pods.iter().map(member).collect::<Result<_>>()?;
        let certificates = certificates(&reader, namespace, &pods).await;
        // Not everyone who may see a cluster may see its backups.
        let last_backup = backup::good(client, namespace, Some(&resource)).await.unwrap_or_default().pop();
        Ok(Self { resource, members, certificates, last_backup })
    }

    /// What a cluster that is not ready is doing, unless a fault holds it up.
    fn operation(&self) -> Option<String> {
        let ready = self.resource.ready();
        let is_stuck = self.resource.status.findings.iter().any(ballast_core_api::Finding::is_error);
        (!ready.holds() && !is_stuck).then_some(ready.message)
    }

    pub fn json(&self) -> Value {
        let mut all = summary(&self.resource);
        (all["members"], all["certificates"]) = (json!(self.members), json!(self.certificates));
        (all["operation"], all["lastBackup"], all["lastRepair"]) = (
            json!(self.operation()),
            json!(
                self.last_backup
                    .as_ref()
                    .map(|backup| json!({"name": backup.name, "finished": backup.finished}))
            ),
            Value::Null,
        );
        all
    }

    pub fn text(&self) -> String {
        let (resource, ready) = (&self.resource, self.resource.ready());
        let member = |member: &Member| {
            let disk = [member.used_bytes, member.capacity_bytes]
                .into_iter()
                .flatten()
                .map(size)
                .collect::<Vec<_>>()
                .join(" of ");
            let Member { name, node, ready, restarts, version, .. } = member;
            [name.clone(), ready.to_string(), version.clone(), node.clone(), restarts.to_string(), disk]
        };
        let certificate = |entry: &Certificate| {
            [format!("{}/{}", entry.secret, entry.key), format!("{:.0}", entry.expires)]
        };
        let mut parts = vec![
            format!(
                "{} in namespace {}\nReady        {:?} ({})\nIn progress  {}\nLast backup  {}\nLast repair  None: this release runs none\n",
                resource.title(),
                resource.metadata.namespace,
                ready.status,
                ready.reason,
                self.operation().unwrap_or_else(|| "Nothing".into()),
                self.last_backup
                    .as_ref()
                    .map_or("None".into(), |backup| format!("{} at {:.0}", backup.name, backup.finished)),
            ),
            table(
                ["MEMBER", "READY", "VERSION", "NODE", "RESTARTS", "DISK"],
                self.members.iter().map(member),
            ),
        ];
        parts.extend(
            (!self.certificates.is_empty())
                .then(|| table(["CERTIFICATE", "EXPIRES"], self.certificates.iter().map(certificate))),
        );
        parts.join("\n") + &further("Findings", &resource.status.findings.iter().collect::<Vec<_>>())
    }
}

fn size(bytes: u64) -> String {
    let (shift, unit) =
        [(40, "Ti"), (30, "Gi")].into_iter().find(|(shift, _)| bytes >> shift > 0).unwrap_or((20, "Mi"));
    let tenths = (u128::from(bytes) * 10) >> shift;
    format!("{}.{}{unit}", tenths / 10, tenths % 10)
}

/// The bytes used and in all on each pod's claims, by the pod's UID, as the kubelets last measured them.
async fn usage(client: &Client, pods: &[&Value]) -> BTreeMap<String, (u64, u64)> {
    let nodes: BTreeSet<_> = pods.iter().filter_map(|pod| pod["spec"]["nodeName"].as_str()).collect();
    let ask = async |node: &str| {
        let request =
            http::Request::get(format!("/api/v1/nodes/{node}/proxy/stats/summary")).body(Vec::new()).ok()?;
        tokio::time::timeout(std::time::Duration::from_secs(3), client.request::<Value>(request))
            .await
            .ok()?
            .ok()
    };
    let summaries = join_all(nodes.into_iter().map(ask)).await;
    let measured = summaries.iter().flatten().filter_map(|summary| summary["pods"].as_array()).flatten();
    let total = |pod: &Value, key: &str| {
        let claims = pod["volume"].as_array()?.iter().filter(|volume| volume["pvcRef"].is_object());
        claims.filter_map(|volume| volume[key].as_u64()).reduce(u64::saturating_add)
    };
    measured
        .filter_map(|pod| {
            Some((
                text(&pod["podRef"]["uid"]).into(),
                total(pod, "usedBytes").zip(total(pod, "capacityBytes"))?,
            ))
        })
        .collect()
}

/// Those in the Secrets that the pods mount, as far as the user may read them.
async fn certificates(reader: &Reader, namespace: &str, pods: &[&Value]) -> Vec<Certificate> {
    let projected = |volume: &'_ Value| {
        volume["projected"]["sources"].as_array().cloned().unwrap_or_else(|| vec![volume.clone()])
    };
    let sources = pods.iter().flat_map(|pod| volumes(pod)).flat_map(projected);
    let name = |source: Value| {
        source["secret"]["secretName"].as_str().or(source["secret"]["name"].as_str()).map(String::from)
    };
    let mut found = Vec::new();
    for secret in sources.filter_map(name).collect::<BTreeSet<_>>() {
        let live: Option<Secret> = reader.get(kind::SECRET, namespace, &secret).await.ok().flatten();
        for (key, pem) in
            live.iter().flat_map(Secret::texts).filter(|(_, pem)| pem.contains("BEGIN CERTIFICATE"))
        {
            found.extend(pki::details(&pem).map(|details| Certificate {
                secret: secret.clone(),
                key,
                expires: details.not_after,
            }));
        }
    }
    found
}
