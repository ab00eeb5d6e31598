//! `networking.nodePort`: Cassandra listens on the very ports that its hosts pass on to it.

use ballast_agent::cassandra::protocol::Settings;
use ballast_cassandra_api::CassandraDatacenterSpec;
use ballast_core_api::Finding;
use serde_json::json;

use crate::findings::no_effect;

pub(crate) const CQL_PORT: u16 = 9042;
pub(crate) const INTERNODE_KEYS: [&str; 2] = ["ssl_storage_port", "storage_port"];

/// Each is a key of `cassandra.yaml` and its port.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct NodePorts {
    pub native: Option<(&'static str, u16)>,
    pub internode: Option<(&'static str, u16)>,
}

impl NodePorts {
    pub fn of(spec: &CassandraDatacenterSpec, findings: &mut Vec<Finding>) -> Self {
        let given = json!(spec.networking)["nodePort"].take();
        let mut choose = |choices: [(&str, &'static str); 2]| {
            let mut set =
                choices.into_iter().filter(|(name, _)| given[name].as_i64().is_some_and(|port| port != 0));
            let (name, key) = set.next()?;
            let field = |name| format!("spec.networking.nodePort.{name}");
            findings
                .extend(set.map(|(other, _)| no_effect(field(other), &format!("{name} takes its place"))));
            let port = given[name].as_u64().and_then(|port| u16::try_from(port).ok());
            let (cause, fix) =
                ("It is no port.", "Choose one of the cluster's node ports, by default 30000 to 32767.");
            findings.extend(port.is_none().then(|| Finding::error("InvalidValue", field(name), cause, fix)));
            Some((key, port?))
        };
        // From 4.0, one port takes both kinds of connection.
        let encrypted = INTERNODE_KEYS[usize::from(super::series(&spec.server_version) != "3.11")];
        let ports = Self {
            native: choose([("nativeSSL", "native_transport_port_ssl"), ("native", "native_transport_port")]),
            internode: choose([("internodeSSL", encrypted), ("internode", INTERNODE_KEYS[1])]),
        };
        if ports.any() && spec.allow_multiple_nodes_per_worker == Some(true) {
            findings.push(no_effect(
                "spec.allowMultipleNodesPerWorker",
                "a node port leads to one node of each host",
            ));
        }
        ports
    }

    pub fn any(self) -> bool {
        self.native.or(self.internode).is_some()
    }

    /// Where clients connect.
    pub fn cql(self) -> u16 {
        self.native.map_or(CQL_PORT, |(_, port)| port)
    }

    pub fn configure(self, settings: &mut Settings) {
        settings.yaml.extend(
            self.native.into_iter().chain(self.internode).map(|(key, port)| (key.into(), json!(port))),
        );
        settings.pods.values_mut().for_each(|own| self.configure(own));
    }
}
