//! Where the datacenters of a Cassandra resource are.

use anyhow::{Context, Result, bail};
use ballast_control::Reader;
use kube::Client;
use serde_json::Value;

use crate::{daily::resource::Resource, rules::text};

#[derive(Clone)]
pub(crate) struct Datacenter {
    pub name: String,
    pub namespace: String,
    /// Set if it is in another Kubernetes cluster.
    pub context: Option<String>,
    /// The pods that hold its nodes, as its cluster reports them.
    pub pods: Vec<String>,
}

pub(crate) async fn of(client: &Client, resource: &Resource) -> Result<Vec<Datacenter>> {
    let (namespace, name) = (&resource.metadata.namespace, &resource.metadata.name);
    if resource.kind == "CassandraDatacenter" {
        return Ok(vec![Datacenter {
            name: name.clone(),
            namespace: namespace.clone(),
            context: None,
            pods: Vec::new(),
        }]);
    }
    let cluster = Reader::uncached(client.clone()).get(resource.api_kind()?, namespace, name).await?;
    Ok(of_cluster(&cluster.context("it has just been deleted")?))
}

pub(crate) fn of_cluster(cluster: &Value) -> Vec<Datacenter> {
    let given = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(String::from);
    let datacenter = |entry: &Value| {
        let name = text(&entry["metadata"]["name"]);
        let nodes = cluster["status"]["datacenters"][name]["cassandra"]["nodeStatuses"].as_object();
        Datacenter {
            name: name.into(),
            namespace: given(&entry["metadata"]["namespace"])
                .unwrap_or(text(&cluster["metadata"]["namespace"]).into()),
            context: given(&entry["k8sContext"]),
            pods: nodes.map_or_default(|nodes| nodes.keys().cloned().collect()),
        }
    };
    cluster["spec"]["cassandra"]["datacenters"].as_array().into_iter().flatten().map(datacenter).collect()
}

impl Datacenter {
    /// Fails for one that this command's connection does not reach.
    pub fn here(self) -> Result<Self> {
        let Self { name, namespace, context: Some(context), .. } = &self else { return Ok(self) };
        bail!(
            "datacenter {name} is in context {context}; name it as `--context {context} -n {namespace} cassdc/{name}`"
        )
    }
}
