//! The resource that a task or a repair schedule names, and a datacenter's nodes as those see them.

use std::collections::BTreeMap;

use anyhow::Result;
use ballast_agent::cassandra::protocol::Node as View;
use ballast_control::{Reader, Settings, grant};
use ballast_core_api::Finding;
use futures::future::join_all;

use crate::{
    backup::site::Site,
    datacenter::{
        self,
        observe::{Node, ask},
    },
    findings::{given, missing_target, not_supported},
};

#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub namespace: String,
    pub name: String,
    /// The namespace and the field that name it.
    from: String,
    pub field: &'static str,
    settings: Settings,
}

pub(crate) struct Ring {
    pub site: Site,
    /// By pod.
    pub nodes: BTreeMap<String, Node>,
}

impl Target {
    /// `reference` is a name and a namespace.
    pub fn new(
        reference: Option<(&String, Option<&String>)>,
        (from, field): (Option<&String>, &'static str),
        settings: &Settings,
    ) -> Result<Self, Finding> {
        let from = from.cloned().unwrap_or_default();
        let required =
            || Finding::error("Required", format!("{field}.name"), "It names nothing.", "Give a name.");
        let (name, namespace) = reference.filter(|(name, _)| !name.is_empty()).ok_or_else(required)?;
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
        let namespace = given(namespace).unwrap_or(&from).to_owned();
        if !is_name(name) || !is_name(&namespace) {
            let cause = format!("No resource can be called {namespace}/{name}.");
            return Err(Finding::error("InvalidName", field, cause, "Give its metadata.name."));
        }
        Ok(Self { namespace, name: name.clone(), from, field, settings: settings.clone() })
    }

    pub fn is_away(&self) -> bool {
        self.namespace != self.from
    }

    pub async fn refusal(&self, reader: &Reader) -> Result<Option<Finding>> {
        let field = format!("{}.namespace", self.field);
        grant::refusal(reader, &self.settings, (&self.from, &self.namespace), &field).await
    }

    /// The datacenter of this name, or why it cannot be worked on.
    pub async fn ring(&self, reader: &Reader) -> Result<Result<Ring, Finding>> {
        if let Some(refusal) = self.refusal(reader).await? {
            return Ok(Err(refusal));
        }
        let Some(site) = Site::read(reader, &self.namespace, &self.name).await? else {
            return Ok(Err(missing_target(self.field, datacenter::KIND.name, &self.name)));
        };
        let nodes = join_all(site.pods.iter().map(|pod| ask(pod.clone(), site.certificates.as_ref()))).await;
        if !nodes.iter().all(Node::has_agent) {
            let what = "working on pods that cass-operator created";
            return Ok(Err(not_supported(self.field, what, "Let the operator that made them do it.")));
        }
        let nodes = nodes.into_iter().map(|node| (node.pod.name().into(), node)).collect();
        Ok(Ok(Ring { site, nodes }))
    }
}

impl Ring {
    /// As the first node that serves sees it.
    pub fn view(&self) -> Option<&View> {
        self.nodes.values().filter(|node| node.serves()).find_map(Node::view)
    }

    pub fn serves(&self, pod: &str) -> bool {
        self.nodes.get(pod).is_some_and(Node::serves)
    }
}
