//! The keyspaces whose replication Ballast keeps in step with the ring.

use std::collections::BTreeMap;

use ballast_agent::cassandra::protocol::{Node as View, SIMPLE_FACTOR, TOKEN_KEYSPACE};

pub(crate) const AUTH: &str = "system_auth";
const SYSTEM: [&str; 3] = [AUTH, "system_distributed", "system_traces"];
pub(crate) const SYSTEM_REPLICAS: u32 = 3;

pub(crate) type Factors = BTreeMap<String, u32>;

pub(crate) fn is_system(view: &View, name: &str) -> bool {
    SYSTEM.contains(&name) || (name == TOKEN_KEYSPACE && by_datacenter(view, name).is_some())
}

/// `None` for a keyspace that is local to each node or has `SimpleStrategy`.
pub(crate) fn by_datacenter<'a>(view: &'a View, name: &str) -> Option<&'a Factors> {
    view.keyspaces.get(name).filter(|factors| !factors.is_empty() && !factors.contains_key(SIMPLE_FACTOR))
}

/// The factors of the system keyspaces, by datacenter.
pub(crate) fn of_system(view: &View) -> impl Iterator<Item = (&String, &u32)> {
    SYSTEM.into_iter().filter_map(|name| by_datacenter(view, name)).flatten()
}

/// How many replicas the system keyspaces get in a datacenter of this size.
pub(crate) fn replicas_for(nodes: usize) -> u32 {
    u32::try_from(nodes).unwrap_or(u32::MAX).min(SYSTEM_REPLICAS)
}
