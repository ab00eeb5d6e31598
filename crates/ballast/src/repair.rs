//! `ballast repair`. It creates, annotates and reads the same tasks as a user would.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use ballast_cassandra::{repairs, task};
use ballast_control::{Kind, Reader, directive::PAUSED};
use serde_json::{Value, json};

use crate::{
    backup::cassandra::unique,
    connection::Connection,
    daily::{
        resource::{Resource, Target},
        table,
    },
    datacenters,
    follow::Place,
    print,
    rules::text,
};

#[derive(clap::Subcommand)]
pub enum Repair {
    /// Repair now, and follow it to its end.
    Start(Start),
    /// Stop the repairs under way after their present segments. No scheduled one starts meanwhile.
    Pause(Cluster),
    /// Let paused repairs go on where they stopped.
    Resume(Cluster),
    /// Show each keyspace's deadline, and the recent repairs.
    Show(Cluster),
}

#[derive(clap::Args)]
pub struct Cluster {
    /// Such as k8ssandracluster/demo or cassandradatacenter/dc1.
    #[arg(value_name = "KIND/NAME")]
    target: Target,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Start {
    /// The default is every keyspace that has more than one replica.
    #[arg(long)]
    keyspace: Option<String>,
    /// The default is every table.
    #[arg(long, value_name = "TABLE,…", value_delimiter = ',', requires = "keyspace")]
    tables: Vec<String>,
    /// In how many parts to take each node's share of a keyspace. The default is one for each 512 MiB.
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=4096))]
    segments: Option<u32>,
    /// The percentage of the time to work, resting in between. The default is 90.
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=100))]
    intensity: Option<u32>,
    /// Only start it.
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    cluster: Cluster,
}

impl Repair {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Start(start) => start.run().await,
            Self::Pause(cluster) => cluster.pause(true).await,
            Self::Resume(cluster) => cluster.pause(false).await,
            Self::Show(cluster) => cluster.show().await,
        }
    }
}

impl Start {
    async fn run(self) -> Result<()> {
        let Self { keyspace, tables, segments, intensity, no_wait, cluster } = self;
        let (place, resource) = cluster.find(!no_wait).await?;
        let arguments = json!({"keyspace_name": keyspace, "tables": tables, "segments": segments, "intensity": intensity});
        let jobs = json!([{"name": "repair", "command": "repair", "args": arguments}]);
        let target = json!({"name": resource.metadata.name});
        let (kind, spec) = match resource.kind.as_str() {
            "K8ssandraCluster" => {
                (task::CLUSTER_TASK, json!({"cluster": target, "template": {"jobs": jobs}}))
            }
            _ => (task::KIND, json!({"datacenter": target, "jobs": jobs})),
        };
        place.run(kind, &unique("repair"), spec, has_ended).await
    }
}

fn has_ended(status: &Value) -> bool {
    status["completionTime"].is_string()
}

impl Cluster {
    async fn find(&self, wait: bool) -> Result<(Place, Resource)> {
        let place = Place::of(&self.connection, wait).await?;
        let resource = self.target.find(&place.client, &place.namespace).await?;
        ensure!(resource.is_cassandra(), "only Cassandra is repaired, and this is {}", resource.title());
        Ok((place, resource))
    }

    async fn pause(self, paused: bool) -> Result<()> {
        let (mut place, resource) = self.find(false).await?;
        let mut runs = runs(&place, &resource).await?;
        if resource.kind == "K8ssandraCluster" {
            // Its tasks may all be in other Kubernetes clusters, so it stands for them.
            let mut parents: Vec<Value> = Reader::uncached(place.client.clone())
                .query(task::CLUSTER_TASK, &place.namespace, "")
                .await?;
            parents.retain(|parent| {
                parent["spec"]["cluster"]["name"] == resource.metadata.name
                    && parent["spec"]["template"]["jobs"][0]["command"] == "repair"
            });
            runs.retain(|run| run["metadata"]["ownerReferences"][0]["kind"] != task::CLUSTER_TASK.name);
            runs.extend(parents);
        }
        runs.retain(|run| !has_ended(&run["status"]));
        ensure!(!runs.is_empty(), "no repair of {} is under way", resource.title());
        for run in runs {
            // A K8ssandraTask passes the annotation on to its tasks.
            let owner = &run["metadata"]["ownerReferences"][0];
            let (kind, name) = match text(&owner["kind"]) {
                "K8ssandraTask" => (task::CLUSTER_TASK, text(&owner["name"])),
                _ if run["kind"] == task::CLUSTER_TASK.name => {
                    (task::CLUSTER_TASK, text(&run["metadata"]["name"]))
                }
                _ => (task::KIND, text(&run["metadata"]["name"])),
            };
            place.namespace = text(&run["metadata"]["namespace"]).into();
            place.annotate(kind, name, json!({PAUSED: paused.then_some("true")})).await?;
            print(&format!("{} {} {name}.\n", if paused { "Paused" } else { "Resumed" }, kind.name))?;
        }
        Ok(())
    }

    async fn show(self) -> Result<()> {
        let (place, resource) = self.find(false).await?;
        let reapers = naming(&place, &resource, repairs::KIND, "datacenterRef").await?;
        let keyspaces =
            reapers.iter().filter_map(|reaper| reaper["status"]["keyspaces"].as_object()).flatten();
        let time = |value: &Value| value.as_str().unwrap_or("-").to_owned();
        let row = |(name, times): (&String, &Value)| {
            [name.clone(), time(&times["lastRepair"]), time(&times["nextRepair"]), time(&times["deadline"])]
        };
        let schedule = if reapers.is_empty() {
            "Nothing schedules repairs. That takes spec.reaper, or a Reaper.\n".into()
        } else {
            table(["KEYSPACE", "LAST REPAIR", "NEXT", "DEADLINE"], keyspaces.map(row))
        };

        let mut runs = runs(&place, &resource).await?;
        runs.sort_by_key(|run| text(&run["metadata"]["creationTimestamp"]).to_owned());
        let row = |run: &Value| {
            let mut conditions = run["status"]["conditions"].as_array().into_iter().flatten();
            let ready = conditions.find(|condition| condition["type"] == "Ready").unwrap_or(&Value::Null);
            let keyspace = run["spec"]["jobs"][0]["args"]["keyspace_name"].as_str().unwrap_or("all");
            [text(&run["metadata"]["name"]), keyspace, text(&ready["reason"]), text(&ready["message"])]
                .map(String::from)
        };
        let recent = if runs.is_empty() {
            "No repair has run lately.\n".into()
        } else {
            table(["TASK", "KEYSPACE", "STATE", "MESSAGE"], runs.iter().map(row))
        };
        Ok(print(&format!("{schedule}\n{recent}"))?)
    }
}

async fn runs(place: &Place, resource: &Resource) -> Result<Vec<Value>> {
    let mut tasks = naming(place, resource, task::KIND, "datacenter").await?;
    tasks.retain(|task| task["spec"]["jobs"][0]["command"] == "repair");
    Ok(tasks)
}

/// The objects beside the resource or its datacenters whose `field` names one of those.
async fn naming(place: &Place, resource: &Resource, kind: Kind, field: &str) -> Result<Vec<Value>> {
    let reader = Reader::uncached(place.client.clone());
    let all = datacenters::of(&place.client, resource).await?;
    let mut found: Vec<Value> = Vec::new();
    for namespace in all.iter().map(|one| &one.namespace).chain([&place.namespace]).collect::<BTreeSet<_>>() {
        found.extend(reader.query(kind, namespace, "").await?);
    }
    found.retain(|object| {
        let target = &object["spec"][field];
        let namespace = target["namespace"].as_str().filter(|namespace| !namespace.is_empty());
        let namespace = namespace.unwrap_or(text(&object["metadata"]["namespace"]));
        all.iter().any(|one| one.namespace == namespace && target["name"] == one.name)
    });
    Ok(found)
}
