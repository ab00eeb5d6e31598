//! The rest of the ring, as far as it is not in the datacenter's own namespace.

use std::{collections::BTreeMap, net::IpAddr};

use ballast_cassandra_api::CassandraDatacenter;
use ballast_control::directive;
use ballast_core_api::Finding;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::names::{EXTERNAL_ANNOTATION, PEERS_ANNOTATION, REBUILD_ANNOTATION};

#[derive(Clone, Debug, Default)]
pub(crate) struct Outside {
    /// Whether there is a ring already, so that this datacenter never founds one.
    pub has_ring: bool,
    /// Whether others than this cluster's owner may use that ring.
    pub is_shared: bool,
    /// They change in place. Names are the agents' to look up.
    pub addresses: Vec<IpAddr>,
    pub names: Vec<String>,
    pub external: Vec<String>,
    pub rebuild: Option<Rebuild>,
}

/// How a new datacenter gets its data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Rebuild {
    pub source: Option<String>,
    /// The replicas that each keyspace is to have here. `None` alters no keyspace.
    pub keyspaces: Option<BTreeMap<String, u32>>,
    /// How many nodes of a rack stream at once. 0 is all of them.
    pub at_once: Option<usize>,
}

impl Outside {
    pub fn of(resource: &CassandraDatacenter, findings: &mut Vec<Finding>) -> Self {
        let annotation = |key: &str| resource.metadata.annotations.as_ref()?.get(key);
        let (seeds, peers) = (&resource.spec.additional_seeds, annotation(PEERS_ANNOTATION));
        let external: Vec<_> =
            parse(EXTERNAL_ANNOTATION, annotation(EXTERNAL_ANNOTATION), findings).unwrap_or_default();
        let mut outside = Self {
            addresses: peers
                .iter()
                .flat_map(|list| list.split(','))
                .flat_map(|ip| ip.trim().parse())
                .collect(),
            rebuild: parse(REBUILD_ANNOTATION, annotation(REBUILD_ANNOTATION), findings),
            ..Self::default()
        };
        for (index, seed) in
            seeds.iter().map(|seed| seed.trim()).enumerate().filter(|(_, seed)| !seed.is_empty())
        {
            outside.has_ring = true;
            match seed.parse() {
                Ok(address) => outside.addresses.push(address),
                Err(_) if seed.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) => {
                    outside.names.push(seed.into());
                }
                Err(_) => findings.push(Finding::error(
                    "InvalidValue",
                    format!("spec.additionalSeeds[{index}]"),
                    format!("{seed:?} is neither an address nor a host's name."),
                    "Give one seed in each entry, without a port.",
                )),
            }
        }
        let is_shared = outside.has_ring || !external.is_empty();
        Self { has_ring: outside.has_ring || peers.is_some(), is_shared, external, ..outside }
    }
}

fn parse<T: DeserializeOwned>(key: &str, text: Option<&String>, findings: &mut Vec<Finding>) -> Option<T> {
    let refuse = |error| {
        let fix = "Leave this annotation to the K8ssandraCluster.";
        findings.push(Finding::error(
            "Malformed",
            directive::field(key),
            format!("It cannot be read: {error}."),
            fix,
        ));
    };
    serde_json::from_str(text?).map_err(refuse).ok()
}
