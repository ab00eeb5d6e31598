//! A namespace in this Kubernetes cluster or another, and how a resource gets there.

use std::fmt;

use anyhow::{Result, ensure};
use ballast_control::{Reader, Settings, grant, remote::Remote};
use ballast_core_api::Finding;
use serde::{Deserialize, Serialize};

use crate::{context, findings::given};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Place {
    /// `None` is the operator's own Kubernetes cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    pub namespace: String,
}

/// How a place is read and written.
#[derive(Clone, Debug, Default)]
pub(crate) struct Way {
    pub remote: Option<Remote>,
    /// Why nothing new may be written there.
    pub refusal: Option<Finding>,
}

/// The fields that name a place.
pub(crate) struct Fields {
    pub context: String,
    pub namespace: String,
}

impl Place {
    pub fn new(context: Option<&String>, namespace: Option<&String>, home: &str) -> Self {
        Self { context: given(context).map(String::from), namespace: given(namespace).unwrap_or(home).into() }
    }

    /// Of an entry in a K8ssandraCluster's `datacenters`.
    pub fn of_entry(entry: &serde_json::Value, home: &str) -> Self {
        let [context, namespace] = [&entry["k8sContext"], &entry["metadata"]["namespace"]]
            .map(|value| value.as_str().map(String::from));
        Self::new(context.as_ref(), namespace.as_ref(), home)
    }

    /// Whether a resource in namespace `home` can own what is here.
    pub fn is(&self, home: &str) -> bool {
        self.context.is_none() && self.namespace == home
    }

    /// Reads from here for a resource in namespace `home`. Trouble in another Kubernetes cluster is only a finding.
    pub async fn visit<T, F: Future<Output = Result<T>>>(
        &self,
        (reader, settings, home): (&Reader, &Settings, &str),
        fields: &Fields,
        read: impl FnOnce(Way) -> F,
    ) -> Result<Result<(Way, T), Finding>> {
        let route = (home, &*self.namespace);
        let Some(name) = &self.context else {
            let way = Way {
                remote: None,
                refusal: grant::refusal(reader, settings, route, &fields.namespace).await?,
            };
            return Ok(match way.refusal.clone().filter(|_| !settings.covers(&self.namespace)) {
                Some(refusal) => Err(refusal),
                None => Ok((way.clone(), read(way).await?)),
            });
        };
        let found = match context::find(reader, settings, home, name, &fields.context).await? {
            Ok(found) => found,
            Err(fault) => return Ok(Err(fault)),
        };
        let abroad = async {
            let is_name = self.namespace.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
            ensure!(is_name, "no namespace can be called {:?}", self.namespace);
            let remote = found.connect().await?;
            // With credentials of its own, a namespace may do whatever they allow.
            let refusal = if found.is_borrowed {
                grant::refusal(remote.reader(), &Settings::default(), route, &fields.namespace).await?
            } else {
                None
            };
            let way = Way { remote: Some(remote), refusal };
            Ok((way.clone(), read(way).await?))
        };
        Ok(Remote::briefly(abroad).await.map_err(|error| context::unreachable(name, &fields.context, &error)))
    }
}

impl Way {
    pub fn reader<'a>(&'a self, here: &'a Reader) -> &'a Reader {
        self.remote.as_ref().map_or(here, Remote::reader)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "namespace {}", self.namespace)?;
        self.context.iter().try_for_each(|context| write!(f, " of context {context}"))
    }
}
