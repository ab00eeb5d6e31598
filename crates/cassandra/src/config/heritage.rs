//! What an upgraded datacenter keeps of the defaults that it was founded with.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Server, keys, yaml};

/// It is stored in Applied records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Heritage {
    /// The last release before the first major upgrade.
    pub version: String,
    pub num_tokens: u64,
}

impl Heritage {
    /// `config` with the earlier defaults for the settings that it leaves out, as far as `server` has them.
    pub fn fill(&self, config: &Value, server: Server) -> Value {
        let (mut config, series) = (config.clone(), server.series());
        let section = &mut config["cassandra-yaml"];
        if section.is_null() {
            *section = json!({});
        }
        let Some(section) = section.as_object_mut() else { return config };
        section.entry("num_tokens").or_insert(json!(self.num_tokens));
        for (name, value) in yaml::defaults(Server { version: &self.version, ..server }.series()) {
            let key = keys::find(name).filter(|key| key.is_in(series));
            if key.is_some_and(|key| !key.other_spellings(series).any(|other| section.contains_key(other))) {
                section.entry(name).or_insert(value);
            }
        }
        config
    }
}
