//! A datacenter, as its backups and tasks see it.

use std::collections::BTreeMap;

use anyhow::Result;
use ballast_cassandra_api::CassandraDatacenterStatus;
use ballast_control::{
    ObjectRef, Reader, kind,
    live::{Meta, Pod},
    secret::Secret,
};
use ballast_core_api::RestartStatus;
use serde::Deserialize;

use super::{
    sidecar::{self, Sidecar},
    storage::{self, Destination},
};
use crate::{
    credentials::Certificates,
    datacenter,
    findings::given,
    names::{CLUSTER_LABEL, DATACENTER_LABEL, EXTERNAL_ANNOTATION, Names, PEERS_ANNOTATION},
};

pub(crate) const NO_SIDECAR_FIX: &str = "Any edit that restarts the pods adds it, such as a new annotation in \
                                         spec.cassandra.metadata.pods.";

#[expect(clippy::struct_excessive_bools, reason = "each can change while the others do not")]
pub(crate) struct Site {
    pub reference: ObjectRef,
    pub names: Names,
    /// As Cassandra knows it.
    pub datacenter: String,
    pub version: String,
    pub has_siblings: bool,
    pub paused: bool,
    pub initialized: bool,
    pub restarting: bool,
    /// By pod.
    pub members: BTreeMap<String, Member>,
    pub pods: Vec<Pod>,
    pub certificates: Option<Certificates>,
    /// Or why no job can run here, as a sentence.
    pub destination: Result<Destination, String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub host_id: Option<String>,
    pub rack: String,
}

#[derive(Deserialize)]
struct Datacenter {
    metadata: Meta,
    spec: Spec,
    #[serde(default)]
    status: CassandraDatacenterStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    cluster_name: String,
    datacenter_name: Option<String>,
    server_version: String,
    stopped: bool,
    additional_seeds: Vec<String>,
    backup_storage_secret: Option<String>,
}

impl Site {
    pub async fn read(reader: &Reader, namespace: &str, name: &str) -> Result<Option<Self>> {
        let mut all: Vec<Datacenter> = reader.all(datacenter::KIND, namespace).await?;
        let Some(Datacenter { metadata, spec, status }) =
            all.extract_if(.., |one| one.metadata.name == name).next()
        else {
            return Ok(None);
        };
        let names = Names::new(&spec.cluster_name, name);
        let mut pods: Vec<Pod> =
            reader.labelled(kind::POD, namespace, (CLUSTER_LABEL, &names.cluster_label)).await?;
        pods.retain(|pod| pod.metadata.label(DATACENTER_LABEL) == Some(&names.datacenter_label));
        let secret = async |name: &str| reader.get::<Secret>(kind::SECRET, namespace, name).await;
        let stored = match given(spec.backup_storage_secret.as_ref()) {
            Some(name) => secret(name)
                .await?
                .and_then(|secret| serde_json::from_slice(&secret.bytes(storage::KEY)?).ok()),
            None => None,
        };
        let initialized =
            status.conditions.iter().any(|condition| condition.kind == "Initialized" && condition.holds());
        let destination = match (stored, pods.iter().find(|pod| !sidecar::is_in(pod))) {
            (Some(Err(fault)), _) => Err(fault),
            (None, _) => {
                Err(format!("Datacenter {name} has no bucket: its K8ssandraCluster needs spec.medusa."))
            }
            (_, Some(pod)) => Err(format!("Pod {} has no backup sidecar. {NO_SIDECAR_FIX}", pod.name())),
            _ if spec.stopped => Err(format!("Datacenter {name} is stopped.")),
            _ if !initialized => Err(format!("Datacenter {name} has yet to start.")),
            (Some(destination), None) => destination,
        };
        let members = status.node_statuses.into_iter();
        Ok(Some(Self {
            reference: metadata.reference(datacenter::KIND),
            datacenter: given(spec.datacenter_name.as_ref()).unwrap_or(name).into(),
            version: spec.server_version,
            paused: status.findings.iter().any(|finding| finding.code == "Paused"),
            initialized,
            restarting: status.restart.is_some_and(|restart| restart.phase == RestartStatus::RUNNING),
            has_siblings: all.iter().any(|other| other.spec.cluster_name == spec.cluster_name)
                || !status.other_datacenters.is_empty()
                || !spec.additional_seeds.is_empty()
                || [PEERS_ANNOTATION, EXTERNAL_ANNOTATION]
                    .iter()
                    .any(|key| metadata.annotation(key).is_some()),
            members: members
                .map(|(pod, node)| {
                    (pod, Member { host_id: node.host_id, rack: node.rack.unwrap_or_default() })
                })
                .collect(),
            certificates: secret(&names.agent_secret()).await?.as_ref().and_then(Certificates::read),
            names,
            pods,
            destination,
        }))
    }

    pub fn sidecar(&self, pod: &str) -> Option<Sidecar> {
        Sidecar::of(self.pods.iter().find(|other| other.name() == pod)?, self.certificates.as_ref()?)
    }

    /// For work that any one pod can do: one that is ready, if there is one.
    pub fn any_pod(&self) -> String {
        let best = self.pods.iter().min_by_key(|pod| (!pod.ready(), pod.metadata.deleting()));
        best.map(Pod::name).or(self.members.keys().next().map(String::as_str)).unwrap_or_default().into()
    }
}
