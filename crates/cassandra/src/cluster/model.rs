//! What a K8ssandraCluster's spec means.

use std::collections::BTreeSet;

use ballast_cassandra_api::{CassandraDatacenter, ClusterReaper, K8ssandraCluster, SecretsProvider};
use ballast_control::directive::{APPROVED, RESTART, RESTARTS, WINDOW};
use ballast_control::{Object, Resolved, Settings, kind, live::Meta, merge::overlay};
use ballast_core_api::{Finding, Severity};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    INITIALIZED, encryption, joining,
    lower::{self, Origin},
    medusa::Medusa,
    merge::merge,
    reaper, stargate, support,
};
use crate::{
    config::{self, Server},
    datacenter::{
        self,
        model::{encryption::is_issued, memory, outside::Rebuild},
    },
    findings::given,
    names::{
        DELETE_CLAIMS_ANNOTATION, EXTERNAL_ANNOTATION, HOLD_ANNOTATION, Names, OWNER_NAME_LABEL,
        OWNER_NAMESPACE_LABEL, dns_label,
    },
    place::{Fields, Place},
};

#[derive(Debug)]
pub(crate) struct Model {
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) cluster_name: String,
    pub(super) superuser_secret: String,
    /// Whether something else supplies the superuser.
    pub(super) external_secrets: bool,
    /// Whether others than the cluster's owner may use its ring.
    pub(super) is_guest: bool,
    pub(super) replication_is_unreadable: bool,
    pub(super) medusa: Option<Medusa>,
    pub(super) reaper: Option<ClusterReaper>,
    pub(super) settings: Settings,
    /// The labels and annotations of what the cluster itself makes.
    pub(super) metadata: Value,
    pub(super) datacenters: Vec<Datacenter>,
}

#[derive(Debug)]
pub(super) struct Datacenter {
    pub resource: Object,
    pub contact_points: Object,
    pub stargate: Option<Object>,
    pub place: Place,
    /// Its name in Cassandra.
    pub in_ring: String,
    pub stopped: bool,
    /// Whether Ballast issues its nodes' certificate.
    pub is_issued: bool,
    pub rebuild: Rebuild,
    pub origin: Origin,
    /// Whether `num_tokens` is the default of its release, which an upgrade must not change.
    pub has_default_tokens: bool,
}

pub(super) fn resolve(resource: &K8ssandraCluster, settings: &Settings) -> Resolved<Model> {
    let Some(cassandra) =
        resource.spec.cassandra.as_ref().filter(|cassandra| !cassandra.datacenters.is_empty())
    else {
        let (cause, fix) = ("The cluster has no datacenter.", "List one, with its metadata.name and size.");
        return Resolved::refused(vec![Finding::error("Required", "spec.cassandra.datacenters", cause, fix)]);
    };
    let name = resource.metadata.name.as_deref().unwrap_or_default();
    let namespace = resource.metadata.namespace.clone().unwrap_or_default();
    let cluster_name = given(cassandra.cluster_name.as_ref()).unwrap_or(name);
    let superuser = cassandra.superuser_secret_ref.as_ref().and_then(|secret| secret.get());
    let mut findings = resource.spec.reaper.as_ref().map_or_default(reaper::review);
    let medusa =
        resource.spec.medusa.as_ref().map(|given| Medusa::resolve(given, name, &namespace, &mut findings));
    // The condition outlasts a datacenter that is deleted and made again.
    let runs = resource.status.as_ref().is_some_and(|status| {
        !status.datacenters.is_empty()
            || status.conditions.iter().any(|condition| condition.kind == INITIALIZED)
    });
    let severity = if runs { Severity::Warning } else { Severity::Error };
    findings.extend(
        medusa.iter().flat_map(|medusa| &medusa.faults).map(|fault| Finding { severity, ..fault.clone() }),
    );
    let mut shared = json!(cassandra);
    let entries = shared["datacenters"].take();
    let mut metadata = json!({"labels": {
        "app.kubernetes.io/name": "k8ssandra-operator",
        "app.kubernetes.io/part-of": "k8ssandra",
        "app.kubernetes.io/component": "cassandra",
        OWNER_NAME_LABEL: name,
        OWNER_NAMESPACE_LABEL: namespace,
    }});
    let common = &shared["metadata"];
    overlay(
        &mut metadata,
        &json!({"labels": common["commonLabels"], "annotations": common["commonAnnotations"]}),
    );
    let mut model = Model {
        superuser_secret: superuser
            .map_or_else(|| Names::new(cluster_name, "").superuser_secret(), String::from),
        name: name.into(),
        external_secrets: resource.spec.secrets_provider == SecretsProvider::External,
        is_guest: cassandra.additional_seeds.iter().any(|seed| !seed.trim().is_empty()),
        replication_is_unreadable: false,
        medusa,
        reaper: resource.spec.reaper.clone(),
        settings: settings.clone(),
        cluster_name: cluster_name.into(),
        datacenters: Vec::new(),
        namespace,
        metadata,
    };

    for (index, own) in entries.as_array().into_iter().flatten().enumerate() {
        let origin = Origin { index, own: own.clone(), shared: shared.clone() };
        let datacenter = model.datacenter(resource, origin, settings, &mut findings);
        model.datacenters.extend(datacenter);
    }
    findings.extend(model.collisions().into_iter().chain(joining::complete(&mut model, resource)));
    // What the cluster sets is found once for each datacenter.
    let mut seen = BTreeSet::new();
    findings.retain(|finding| seen.insert(finding.to_string()));
    Resolved::new(model, findings)
}

impl Model {
    fn datacenter(
        &self,
        cluster: &K8ssandraCluster,
        origin: Origin,
        settings: &Settings,
        findings: &mut Vec<Finding>,
    ) -> Option<Datacenter> {
        let mut merged = origin.shared.clone();
        merge(&mut merged, &origin.own);
        overlay(
            &mut merged,
            &json!({"clusterName": self.cluster_name, "superuserSecretRef": {"name": self.superuser_secret}}),
        );
        if self.external_secrets {
            merged["superuserDirectory"] = json!(format!("/etc/secrets/{}", self.superuser_secret));
        }
        findings.extend(support::inert(&merged, &origin));
        findings.extend(encryption::mount_stores(&mut merged, &origin));
        let place = Place::of_entry(&merged, &self.namespace);
        let name = merged["metadata"]["name"].as_str().unwrap_or_default();
        let Some(version) =
            merged["serverVersion"].as_str().filter(|_| !name.is_empty() && dns_label(name) == name)
        else {
            findings.push(incomplete(name, &origin));
            return None;
        };

        let mut resource = self.resource(cluster, name, &place.namespace, &merged);
        let resolve = |resource: &Object| {
            let parsed = CassandraDatacenter::deserialize(&resource.body).ok()?;
            let Resolved { model, findings } = datacenter::model::resolve(&parsed, settings);
            Some((model, findings.iter().map(|finding| origin.restate(finding)).collect::<Vec<_>>()))
        };
        // The configuration depends on the pod's memory, which only the datacenter's model knows.
        let (bare, refusals) = resolve(&resource)?;
        let Some(bare) = bare else {
            findings.extend(refusals);
            return None;
        };
        let server = Server { version, memory: memory(&bare.pod.resources) };
        let (config, found) =
            config::from_cluster(&merged["config"], server, cluster.spec.auth, "spec.config");
        resource.body["spec"]["config"] = config;
        let found: Vec<_> = found.iter().map(|finding| origin.restate(finding)).collect();
        let (whole, mut rest) = resolve(&resource)?;
        rest.retain(|finding| {
            !finding.field.contains(".config") || !found.iter().any(|known| known.code == finding.code)
        });
        findings.extend(found.into_iter().chain(rest));
        let has_default_tokens = merged["config"]["cassandraYaml"]["num_tokens"].is_null();
        Some(Datacenter {
            contact_points: self.contact_points(&bare),
            stargate: stargate::of((self, cluster), (&bare, &merged, &origin), findings),
            is_issued: whole.is_some_and(|whole| is_issued(&whole.node.settings)),
            rebuild: joining::of(&merged),
            stopped: bare.stopped,
            in_ring: bare.node.datacenter,
            place,
            resource,
            origin,
            has_default_tokens,
        })
    }

    fn resource(&self, cluster: &K8ssandraCluster, name: &str, namespace: &str, merged: &Value) -> Object {
        let labels = &self.metadata["labels"];
        let owner =
            json!({OWNER_NAME_LABEL: labels[OWNER_NAME_LABEL], OWNER_NAMESPACE_LABEL: self.namespace});
        let mut metadata = self.metadata.clone();
        // They arrive in one write with the edit that they are about.
        for key in [DELETE_CLAIMS_ANNOTATION, RESTARTS, WINDOW, RESTART, APPROVED] {
            metadata["annotations"][key] =
                json!(cluster.metadata.annotations.as_ref().and_then(|all| all.get(key)));
        }
        let held = cluster.metadata.annotations.as_ref().and_then(|all| all.get(HOLD_ANNOTATION));
        let prefix = Names::new(&self.cluster_name, name).of_datacenter("");
        metadata["annotations"][HOLD_ANNOTATION] = json!(held.filter(|pod| pod.trim().starts_with(&prefix)));
        let external = &cluster.spec.external_datacenters;
        metadata["annotations"][EXTERNAL_ANNOTATION] =
            json!((!external.is_empty()).then(|| json!(external).to_string()));
        let given = &merged["metadata"];
        overlay(&mut metadata, &json!({"labels": given["labels"], "annotations": given["annotations"]}));
        let mut spec = lower::spec(merged, &owner);
        if let Some(medusa) = &self.medusa {
            medusa.lower(&self.storage_secret(), &mut spec);
        }
        Object::new(datacenter::KIND, namespace, name, json!({"metadata": metadata, "spec": spec}))
    }

    fn contact_points(&self, datacenter: &datacenter::model::Model) -> Object {
        let (names, port) = (&datacenter.names, datacenter.node_ports.cql());
        let mut metadata = self.metadata.clone();
        metadata["labels"]["k8ssandra.io/datacenter"] = json!(datacenter.name);
        let spec = json!({"clusterIP": "None", "selector": names.selector(), "ports": [{"name": "native", "port": port}]});
        let name = names.contact_points_service();
        Object::new(kind::SERVICE, &datacenter.namespace, &name, json!({"metadata": metadata, "spec": spec}))
    }

    fn collisions(&self) -> Option<Finding> {
        let (mut resources, mut rings) = (BTreeSet::new(), BTreeSet::new());
        self.datacenters.iter().find_map(|Datacenter { resource, origin, in_ring, .. }| {
            let (setting, name) = match (resources.insert(resource.name()), rings.insert(in_ring)) {
                (false, _) => ("metadata.name", resource.name()),
                (_, false) => ("datacenterName", in_ring.as_str()),
                _ => return None,
            };
            let cause = format!("There is another datacenter named {name}.");
            Some(Finding::error("DuplicateName", origin.path(setting), cause, "Give each a name of its own."))
        })
    }

    pub(super) fn storage_secret(&self) -> String {
        format!("{}-backup-storage", self.name)
    }

    pub(super) fn purge_schedule(&self, datacenter: &str) -> String {
        format!("{}-{datacenter}-medusa-purge", self.name)
    }

    pub(super) fn names(&self, datacenter: &str) -> Names {
        Names::new(&self.cluster_name, datacenter)
    }

    /// What goes beside a datacenter, each with the field that asks for it.
    pub(super) fn companions(&self, datacenter: &Datacenter) -> Vec<(String, Object)> {
        let all = [
            (datacenter.origin.path("metadata"), Some(datacenter.contact_points.clone())),
            (
                "spec.medusa.purgeBackups".into(),
                self.medusa.as_ref().and_then(|medusa| medusa.schedule(self, datacenter)),
            ),
            ("spec.reaper".into(), reaper::of(self, datacenter)),
            (stargate::field(&datacenter.origin), datacenter.stargate.clone()),
        ];
        all.into_iter().filter_map(|(field, object)| Some((field, object?))).collect()
    }

    pub(super) fn at(&self, place: &Place) -> impl Iterator<Item = &Datacenter> {
        self.datacenters.iter().filter(move |datacenter| datacenter.place == *place)
    }

    pub(super) fn fields(&self, place: &Place) -> Fields {
        let entry =
            self.at(place).next().map(|first| format!("spec.cassandra.datacenters[{}]", first.origin.index));
        let field = |name| {
            entry.as_ref().map_or("spec.cassandra.datacenters".into(), |entry| format!("{entry}.{name}"))
        };
        Fields { context: field("k8sContext"), namespace: field("metadata.namespace") }
    }

    /// Whether an object has this cluster's labels.
    pub(super) fn owns(&self, object: &Meta) -> bool {
        object.label(OWNER_NAME_LABEL) == Some(&self.name)
            && object.label(OWNER_NAMESPACE_LABEL).unwrap_or(&object.namespace) == self.namespace
    }

    pub(super) fn find(&self, name: &str) -> Option<&Datacenter> {
        self.datacenters.iter().find(|datacenter| datacenter.name() == name)
    }
}

impl Datacenter {
    pub fn name(&self) -> &str {
        self.resource.name()
    }
}

fn incomplete(name: &str, origin: &Origin) -> Finding {
    if name.is_empty() || dns_label(name) != name {
        let fix = "Use lower-case letters, digits and hyphens, and put any other name in datacenterName.";
        let cause = format!("{name:?} cannot name a Kubernetes object.");
        return Finding::error("InvalidName", origin.path("metadata.name"), cause, fix);
    }
    let cause = format!("Neither the cluster nor datacenter {name} has a version.");
    Finding::error("Required", "spec.cassandra.serverVersion", cause, "Set it, such as to 5.0.9.")
}
