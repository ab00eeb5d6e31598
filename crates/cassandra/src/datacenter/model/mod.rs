//! What a CassandraDatacenter's spec means.

mod checks;
pub(crate) mod encryption;
mod injection;
pub(crate) mod outside;
mod overlay;
pub(crate) mod ports;
mod rollout;
mod support;
mod telemetry;
mod vector;

use std::borrow::Cow;

use ballast_agent::cassandra::protocol::{NodeConfig, Settings as ServerSettings};
use ballast_cassandra_api::{CassandraDatacenter, CassandraDatacenterSpec, ServiceConfig};
use ballast_control::{Resolved, Settings, live::Meta, merge, quantity};
use ballast_core_api::{Finding, StringMap};
use serde_json::{Value, json};

pub(super) use self::overlay::container;
use self::{
    injection::Injection, outside::Outside, ports::NodePorts, rollout::Rollout, telemetry::Telemetry,
};
use crate::{
    config::{self, Heritage, Server},
    findings::{given, not_supported},
    names::{
        DATA_VOLUME, DATACENTER_LABEL, DECOMMISSION_ANNOTATION, DELETE_CLAIMS_ANNOTATION, HOLD_ANNOTATION,
        Names, RETIRE_ANNOTATION, SERVER_CONTAINER, label_value,
    },
    tokens::Partitioner,
};

const ZONE_LABEL: &str = "failure-domain.beta.kubernetes.io/zone";

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent switches of the spec")]
pub(crate) struct Model {
    pub namespace: String,
    pub name: String,
    pub names: Names,
    pub version: String,
    /// With `configSecret`, its settings are the defaults until [`Model::configured`] replaces them.
    pub node: NodeConfig,
    config: Value,
    pub config_secret: Option<String>,
    pub heritage: Option<Heritage>,
    pub racks: Vec<Rack>,
    pub stopped: bool,
    pub volumes: Vec<Volume>,
    pub pod: Pod,
    pub superuser: Superuser,
    /// Each one's Secret, and whether it is a superuser.
    pub users: Vec<(String, bool)>,
    /// Whether roles follow their Secrets after the founding.
    pub maintain_roles: bool,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub services: ServiceConfig,
    pub disruption_budget: bool,
    pub rollout: Rollout,
    /// The pod in which Cassandra is to stay stopped.
    pub hold: Option<String>,
    pub cleanup: Cleanup,
    pub delete_claims: bool,
    pub decommissions_on_delete: bool,
    /// Every node is to leave the ring, so the racks have no size.
    pub retiring: bool,
    pub outside: Outside,
    pub node_ports: NodePorts,
    pub telemetry: Telemetry,
    pub settings: Settings,
}

/// The task that follows new nodes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cleanup {
    pub wanted: bool,
    /// Whether growing ends only with it.
    pub tracked: bool,
    pub whole_racks: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Rack {
    pub name: String,
    pub stateful_set: String,
    pub size: usize,
    pub node_labels: StringMap,
    pub affinity: Value,
}

#[derive(Clone, Debug)]
pub(crate) struct Volume {
    pub name: String,
    pub mount_path: String,
    pub source: Source,
}

#[derive(Clone, Debug)]
pub(crate) enum Source {
    /// The spec of a claim that each pod gets.
    Claim(Value),
    Shared(Value),
}

#[derive(Clone, Debug)]
pub(crate) struct Pod {
    pub image: String,
    pub resources: Value,
    pub config_resources: Value,
    pub read_only: bool,
    pub share_hosts: bool,
    pub backups: bool,
    /// The user's pod template, with the spec's other pod fields folded in.
    pub overlay: Value,
    pub injections: Vec<Injection>,
}

#[derive(Clone, Debug)]
pub(crate) struct Superuser {
    pub secret: String,
    pub generated: bool,
}

pub(crate) fn default_image(version: &str) -> String {
    format!("docker.io/library/cassandra:{version}")
}

/// `4.1` for `4.1.10`.
pub(crate) fn series(version: &str) -> &str {
    version.match_indices('.').nth(1).map_or(version, |(end, _)| &version[..end])
}

/// What a heap has to fit in.
pub(crate) fn memory(resources: &Value) -> Option<u64> {
    ["limits", "requests"].iter().find_map(|bound| quantity::bytes_of(&resources[bound]["memory"]))
}

/// Whether a `resources` block asks for anything.
pub(crate) fn has_resources(resources: &Value) -> bool {
    resources.as_object().is_some_and(|bounds| bounds.values().any(|bound| *bound != json!({})))
}

pub(crate) fn resolve(resource: &CassandraDatacenter, settings: &Settings) -> Resolved<Model> {
    let spec = &resource.spec;
    if let Some(refusal) = support::server(spec) {
        return Resolved::refused(vec![refusal]);
    }
    let mut findings = support::review(spec);
    let namespace = resource.metadata.namespace.clone().unwrap_or_default();
    let name = resource.metadata.name.clone().unwrap_or_default();
    let names = Names::new(&spec.cluster_name, &name);
    let annotation = |key: &str| given(resource.metadata.annotations.as_ref()?.get(key)).map(str::trim);
    let flag = |key: &str| annotation(key) == Some("true");
    let named_superuser = given(spec.superuser_secret_name.as_ref());
    let superuser_directory = given(spec.superuser_directory.as_ref()).map(String::from);
    let (outside, node_ports) = (Outside::of(resource, &mut findings), NodePorts::of(spec, &mut findings));
    let telemetry = Telemetry::of(resource, &mut findings);
    let seed_services = [names.seed_service(), names.additional_seed_service()];
    let seed_services = seed_services.map(|service| format!("{service}.{namespace}.svc"));
    let is_deleted = resource.metadata.deletion_timestamp.is_some();
    let mut model = Model {
        version: spec.server_version.clone(),
        node: NodeConfig {
            cluster_name: spec.cluster_name.clone(),
            datacenter: given(spec.datacenter_name.as_ref()).unwrap_or(&name).into(),
            peer_service: format!("{}.{namespace}.svc", names.all_pods_service()),
            additional_seeds: [&seed_services[..], &outside.names].concat(),
            host_ip_for_peers: node_ports.internode.is_some(),
            host_ip_for_clients: node_ports.native.is_some(),
            superuser_directory: superuser_directory.clone(),
            metrics: telemetry.metrics.clone(),
            ..NodeConfig::default()
        },
        config_secret: given(spec.config_secret.as_ref()).map(String::from),
        racks: racks(spec, &names),
        stopped: spec.stopped == Some(true),
        volumes: volumes(spec, &mut findings),
        pod: pod(spec, &mut findings),
        superuser: Superuser {
            secret: named_superuser.map_or_else(|| names.superuser_secret(), String::from),
            generated: named_superuser.is_none() && superuser_directory.is_none(),
        },
        users: spec.users.iter().map(|user| (user.secret_name.clone(), user.superuser)).collect(),
        maintain_roles: !flag("cassandra.datastax.com/skip-user-creation"),
        labels: labels(spec),
        annotations: spec.additional_annotations.clone(),
        services: spec.additional_service_config.clone().unwrap_or_default(),
        disruption_budget: !flag("cassandra.datastax.com/disable-pdb-creation"),
        rollout: Rollout::of(spec, &mut findings),
        hold: annotation(HOLD_ANNOTATION).map(String::from),
        cleanup: Cleanup {
            wanted: annotation("cassandra.datastax.com/no-cleanup").is_none_or(|value| value == "false"),
            tracked: flag("cassandra.datastax.com/track-cleanup-tasks"),
            whole_racks: flag("cassandra.datastax.com/enable-parallel-cleanup-within-rack"),
        },
        config: Value::Null,
        heritage: None,
        delete_claims: flag(DELETE_CLAIMS_ANNOTATION),
        decommissions_on_delete: flag(DECOMMISSION_ANNOTATION),
        retiring: flag(RETIRE_ANNOTATION) || (is_deleted && flag(DECOMMISSION_ANNOTATION)),
        outside,
        node_ports,
        telemetry,
        settings: settings.clone(),
        namespace,
        name,
        names,
    };
    if model.config_secret.is_none() {
        model.config = json!(spec.config);
    }
    model.node.settings = model.translate("spec.config", &mut findings);
    findings.extend(checks::review(spec, &model));
    model.pod.share_hosts &= !node_ports.any();
    if model.retiring {
        model.racks.iter_mut().for_each(|rack| rack.size = 0);
    }
    Resolved::new(model, findings)
}

impl Model {
    /// The model with the `config` that `configSecret` holds.
    pub fn configured(&self, config: &Value, findings: &mut Vec<Finding>) -> Self {
        let mut model = Self { config: config.clone(), ..self.clone() };
        model.node.settings = model.translate("spec.configSecret", findings);
        model
    }

    /// The model with the defaults that an upgrade keeps.
    pub fn inheriting(&self, heritage: Option<&Heritage>) -> Cow<'_, Self> {
        if heritage.is_none() {
            return Cow::Borrowed(self);
        }
        let mut model = Self { heritage: heritage.cloned(), ..self.clone() };
        model.node.settings = model.translate("", &mut Vec::new());
        Cow::Owned(model)
    }

    fn translate(&self, field: &str, findings: &mut Vec<Finding>) -> ServerSettings {
        let server = Server { version: &self.version, memory: memory(&self.pod.resources) };
        let filled = self.heritage.as_ref().map(|heritage| heritage.fill(&self.config, server));
        let (mut settings, found) = config::translate(filled.as_ref().unwrap_or(&self.config), server, field);
        settings.compatible = self.heritage.is_some();
        findings.extend(found);
        if Partitioner::of(&settings).is_none() {
            let field = format!("{field}.cassandra-yaml.partitioner");
            findings.push(not_supported(field, "order-preserving partitioners", "Use Murmur3Partitioner."));
        }
        encryption::supply(self, &mut settings, field, findings);
        encryption::keep_port_of_3_11(self, &mut settings);
        self.node_ports.configure(&mut settings);
        settings
    }

    pub fn size(&self) -> usize {
        self.racks.iter().map(|rack| rack.size).sum()
    }

    /// Every pod's name, with the racks taking turns: the order in which nodes get tokens, join and become seeds.
    pub fn pods(&self) -> Vec<String> {
        let ordinals = 0..self.racks.iter().map(|rack| rack.size).max().unwrap_or_default();
        let row = |ordinal| {
            let racks = self.racks.iter().filter(move |rack| ordinal < rack.size);
            racks.map(move |rack| format!("{}-{ordinal}", rack.stateful_set))
        };
        ordinals.flat_map(row).collect()
    }

    pub fn rack_of(&self, pod: &str) -> Option<&Rack> {
        self.racks.iter().find(|rack| rack.stateful_set == crate::names::set_of(pod))
    }

    /// Whether a pod or claim of this cluster is this datacenter's.
    pub fn owns(&self, object: &Meta) -> bool {
        object.label(DATACENTER_LABEL) == Some(&self.names.datacenter_label)
    }

    /// The volumes that each pod gets a claim for, with the claim's spec.
    pub fn claims(&self) -> impl Iterator<Item = (&Volume, &Value)> {
        self.volumes.iter().filter_map(|volume| match &volume.source {
            Source::Claim(spec) => Some((volume, spec)),
            Source::Shared(_) => None,
        })
    }
}

impl Rack {
    /// Null if it has no labels.
    pub fn node_affinity(&self) -> Value {
        let matches = self
            .node_labels
            .iter()
            .map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
        let terms = json!({"nodeSelectorTerms": [{"matchExpressions": matches.collect::<Value>()}]});
        json!(
            (!self.node_labels.is_empty())
                .then(|| json!({"requiredDuringSchedulingIgnoredDuringExecution": terms}))
        )
    }
}

fn racks(spec: &CassandraDatacenterSpec, names: &Names) -> Vec<Rack> {
    let default = [ballast_cassandra_api::Rack { name: "default".into(), ..Default::default() }];
    let racks = if spec.racks.is_empty() { &default[..] } else { &spec.racks };
    let size = usize::try_from(spec.size).unwrap_or_default();
    let rack = |(index, rack): (usize, &ballast_cassandra_api::Rack)| {
        let mut node_labels = spec.node_affinity_labels.clone();
        node_labels.extend(rack.node_affinity_labels.clone());
        node_labels.extend(given(rack.zone.as_ref()).map(|zone| (ZONE_LABEL.into(), zone.into())));
        Rack {
            name: rack.name.clone(),
            stateful_set: names.stateful_set(&rack.name),
            size: size / racks.len() + usize::from(index < size % racks.len()),
            node_labels,
            affinity: json!(rack.affinity),
        }
    };
    racks.iter().enumerate().map(rack).collect()
}

fn volumes(spec: &CassandraDatacenterSpec, findings: &mut Vec<Finding>) -> Vec<Volume> {
    let mut claim = |given: Value, field: String| {
        if quantity::bytes_of(&given["resources"]["requests"]["storage"]).is_none_or(|bytes| bytes == 0) {
            let (cause, fix) = ("The claim has no size.", "Set resources.requests.storage, such as 100Gi.");
            findings.push(Finding::error("InvalidSize", field, cause, fix));
        }
        let mut claim = json!({"accessModes": ["ReadWriteOnce"]});
        merge::overlay(&mut claim, &given);
        Source::Claim(claim)
    };
    let storage = &spec.storage_config;
    let field = "spec.storageConfig.cassandraDataVolumeClaimSpec";
    let mut volumes = vec![Volume {
        name: DATA_VOLUME.into(),
        mount_path: ballast_agent::cassandra::protocol::DATA_DIR.into(),
        source: claim(json!(storage.cassandra_data_volume_claim_spec), field.into()),
    }];
    for (index, volume) in storage.additional_volumes.iter().enumerate() {
        let source = match &volume.pvc_spec {
            Some(spec) => {
                claim(json!(spec), format!("spec.storageConfig.additionalVolumes[{index}].pvcSpec"))
            }
            None => Source::Shared(json!(volume.volume_source)),
        };
        volumes.push(Volume { name: volume.name.clone(), mount_path: volume.mount_path.clone(), source });
    }
    volumes
}

fn pod(spec: &CassandraDatacenterSpec, findings: &mut Vec<Finding>) -> Pod {
    let overlay = overlay::of(spec, findings);
    let server = overlay::container(&overlay, "containers", SERVER_CONTAINER);
    let config = overlay::container(&overlay, "initContainers", crate::names::CONFIG_CONTAINER);
    let first_given =
        |choices: &[&Value]| choices.iter().copied().find(|choice| has_resources(choice)).cloned();
    let resources = first_given(&[&server["resources"], &json!(spec.resources)]).unwrap_or_default();
    // With the server's own resources it adds nothing to the pod's, and keeps the pod's class of service.
    let config_resources =
        first_given(&[&config["resources"], &json!(spec.config_builder_resources), &resources]);
    let own_image = server["image"].as_str().or(given(spec.server_image.as_ref()));
    let read_only_by_default = own_image.is_none() && !matches!(series(&spec.server_version), "3.11" | "4.0");
    Pod {
        image: own_image.map_or_else(|| default_image(&spec.server_version), String::from),
        resources,
        config_resources: config_resources.unwrap_or_default(),
        read_only: spec.read_only_root_filesystem.unwrap_or(read_only_by_default),
        backups: given(spec.backup_storage_secret.as_ref()).is_some(),
        share_hosts: spec.allow_multiple_nodes_per_worker == Some(true),
        injections: Injection::all(&overlay, findings),
        overlay,
    }
}

fn labels(spec: &CassandraDatacenterSpec) -> StringMap {
    let instance = format!("cassandra-{}", label_value(&spec.cluster_name));
    let upstream = [
        ("name", "cassandra"),
        ("instance", &instance),
        ("version", &spec.server_version),
        ("managed-by", "cass-operator"),
        ("created-by", "cass-operator"),
    ];
    let upstream = upstream.map(|(key, value)| (format!("app.kubernetes.io/{key}"), value.into()));
    let added = spec.additional_labels.iter().map(|(key, value)| (key.clone(), label_value(value)));
    upstream.into_iter().chain(added).collect()
}
