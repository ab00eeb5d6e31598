//! The operator dies after each of its writes in turn, while it creates a cluster and takes an edit.

use std::{collections::BTreeMap, sync::LazyLock};

use anyhow::{Context, Result, ensure};
use ballast_control::merge;
use ballast_harness::{
    Namespace, eventually,
    kind::{self, Kind},
    manifests,
};
use futures::{StreamExt, TryStreamExt, stream};
use regex_lite::Regex;
use serde_json::{Value, json};

use crate::{namespace, needs_storage, rig::Rig};

const AT_ONCE: usize = 3;
const MADE: [Kind; 9] = [
    kind::ETCD_MEMBER,
    kind::STATEFUL_SET,
    kind::POD,
    kind::CLAIM,
    kind::SERVICE,
    kind::SERVICE_ACCOUNT,
    kind::CONFIG_MAP,
    kind::SECRET,
    kind::DISRUPTION_BUDGET,
];

struct Scenario {
    name: &'static str,
    kind: Kind,
    manifests: Vec<Value>,
    /// A merge patch that changes the pods.
    edit: Value,
}

#[tokio::test]
async fn etcd_v1alpha1() -> Result<()> {
    let spec = json!({"spec": {"replicas": 3, "podDisruptionBudgetTemplate": {}}});
    let manifests = vec![manifests::object(kind::ETCD_V1ALPHA1, "config", spec)];
    let edit = json!({"spec": {"options": {"snapshot-count": "500"}}});
    Scenario { name: "aenix", kind: kind::ETCD_V1ALPHA1, manifests, edit }.survives_every_crash().await
}

#[tokio::test]
async fn etcd_v1alpha2() -> Result<()> {
    let (manifests, edit) =
        (manifests::example("etcd.yaml")?, json!({"spec": {"options": {"snapshotCount": 500}}}));
    Scenario { name: "cozystack", kind: kind::ETCD_V1ALPHA2, manifests, edit }.survives_every_crash().await
}

#[tokio::test]
async fn minio() -> Result<()> {
    let mut manifests = manifests::example("minio.yaml")?;
    manifests::find(&mut manifests, kind::TENANT)?["spec"]["pools"][0]["servers"] = json!(2);
    let edit = json!({"spec": {"env": [{"name": "MINIO_BROWSER", "value": "off"}]}});
    Scenario { name: "minio", kind: kind::TENANT, manifests, edit }.survives_every_crash().await
}

#[tokio::test]
async fn cassandra() -> Result<()> {
    let mut manifests = manifests::example("cassandra.yaml")?;
    let datacenter =
        json!({"metadata": {"name": "dc1"}, "size": 2, "racks": [{"name": "r1"}, {"name": "r2"}]});
    manifests[0]["spec"]["cassandra"]["datacenters"] = json!([datacenter]);
    let edit = json!({"spec": {"cassandra": {"config": {"cassandraYaml": {"concurrent_reads": 8}}}}});
    Scenario { name: "cassandra", kind: kind::K8SSANDRA_CLUSTER, manifests, edit }
        .survives_every_crash()
        .await
}

impl Scenario {
    async fn survives_every_crash(&self) -> Result<()> {
        let (created, _running) = self.undisturbed("created", None).await?;
        let (edited, rig) = self.undisturbed("edited", Some(&self.edit)).await?;
        ensure!(state(&created).await? != state(&edited).await?, "the edit changed nothing");
        let writes = rig.writes().len();
        ensure!(writes > 8, "it wrote only {:#?}", rig.writes());
        let crash = async |write| {
            self.crash_after(write, [&created, &edited])
                .await
                .with_context(|| format!("dying after write {write}"))
        };
        stream::iter(1..=writes).map(Ok).try_for_each_concurrent(AT_ONCE, crash).await
    }

    async fn undisturbed(&self, suffix: &str, edit: Option<&Value>) -> Result<(Namespace, Rig)> {
        let namespace = namespace(&format!("crash-{}-{suffix}", self.name)).await?;
        let rig = Rig::start(&namespace).await?;
        namespace.apply(&self.manifests).await?;
        namespace.wait(self.kind, self.resource(), "need storage", needs_storage).await?;
        rig.settle().await?;
        if let Some(edit) = edit {
            namespace.patch(self.kind, self.resource(), edit.clone()).await?;
            rig.settle().await?;
        }
        Ok((namespace, rig))
    }

    async fn crash_after(&self, write: usize, [created, edited]: [&Namespace; 2]) -> Result<()> {
        let namespace = namespace(&format!("crash-{}-{write}", self.name)).await?;
        let mut rig = Rig::dying_after(write, &namespace).await?;
        let mut generated = BTreeMap::new();
        namespace.apply(&self.manifests).await?;
        for (reference, edit) in [(created, Some(&self.edit)), (edited, None)] {
            eventually("the state of an undisturbed run", async || {
                if rig.is_dead() {
                    generated = credentials(&namespace).await?;
                    rig = Rig::start(&namespace).await?;
                }
                same(&state(&namespace).await?, &state(reference).await?)
            })
            .await?;
            if let Some(edit) = edit {
                namespace.patch(self.kind, self.resource(), edit.clone()).await?;
            }
        }
        let now = credentials(&namespace).await?;
        let replaced: Vec<_> = generated.keys().filter(|key| now.get(*key) != generated.get(*key)).collect();
        ensure!(replaced.is_empty(), "these were generated twice: {replaced:?}");
        drop(rig);
        namespace.delete_itself().await
    }

    fn resource(&self) -> &str {
        manifests::name(self.manifests.last().unwrap())
    }
}

/// Every password, key and certificate, by Secret and entry.
async fn credentials(namespace: &Namespace) -> Result<BTreeMap<String, Value>> {
    let secrets = namespace.list(kind::SECRET, "").await?;
    let lasting = secrets.iter().filter(|secret| secret["type"] == "Opaque" && secret["immutable"] != true);
    let entries = lasting.flat_map(|secret| {
        let data = secret["data"].as_object().into_iter().flatten();
        data.map(|(key, value)| (format!("{}/{key}", manifests::name(secret)), value.clone()))
    });
    Ok(entries.collect())
}

/// Every object, without what differs from one namespace to the next anyway.
async fn state(namespace: &Namespace) -> Result<Vec<String>> {
    static INCIDENTAL: LazyLock<Regex> = LazyLock::new(|| {
        let patterns = [
            r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
            r"\b[0-9a-f]{16}\b",
            r"config-[0-9a-f]{5}\b",
            r"kube-api-access-\w+",
            r"10\.96\.\d+\.\d+",
            r"\d{4}-\d\d-\d\dT[\d:]+Z",
        ];
        Regex::new(&patterns.join("|")).unwrap()
    });
    let mut lines = Vec::new();
    for kind in kind::DATABASES.into_iter().chain(MADE) {
        for mut object in namespace.list(kind, "").await? {
            let metadata = &mut object["metadata"];
            for field in ["managedFields", "resourceVersion", "generation"] {
                metadata[field].take();
            }
            metadata["labels"]["controller-revision-hash"].take();
            if !kind::DATABASES.contains(&kind) {
                object["status"].take();
            }
            if kind == kind::SECRET {
                object["data"] =
                    json!(object["data"].as_object().map(|data| data.keys().collect::<Vec<_>>()));
            }
            merge::drop_nulls(&mut object);
            let text = format!("{} {object}", kind.name).replace(&namespace.name, "*");
            lines.push(INCIDENTAL.replace_all(&text, "*").into_owned());
        }
    }
    lines.sort();
    Ok(lines)
}

fn same(found: &[String], expected: &[String]) -> Result<()> {
    let only = |these: &[String], those: &[String]| {
        these.iter().filter(|line| !those.contains(line)).cloned().collect::<Vec<_>>().join("\n")
    };
    ensure!(found == expected, "it has\n{}\nin place of\n{}", only(found, expected), only(expected, found));
    Ok(())
}
