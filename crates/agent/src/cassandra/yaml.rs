//! Reads, merges and writes `cassandra.yaml`.

use std::{fs, net::IpAddr, path::Path};

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

pub const FILE: &str = "cassandra.yaml";

pub type Yaml = Map<String, Value>;

pub fn load(path: &Path) -> Result<Yaml> {
    let options = serde_saphyr::options! {
        // As Cassandra does, for scripts that set a key by appending a line.
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        // What might be text stays text: Cassandra reads a value by its field's type, quoted or not.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        // The lines around an error may hold passwords.
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(&super::read(path)?, options)
        .with_context(|| format!("{} is not valid YAML", path.display()))
}

/// Goes through a rename, since Cassandra reads the file again whenever it wants seeds.
pub fn store(path: &Path, yaml: &Yaml) -> Result<()> {
    let partial = path.with_extension("partial");
    super::configure::write(&partial, serde_saphyr::to_string(yaml)?)?;
    fs::rename(&partial, path).with_context(|| format!("cannot replace {}", path.display()))
}

/// Maps merge, and null removes a key. A map that names a class is replaced whole when the class is named
/// again, since one class's parameters mean nothing to another.
pub fn merge(base: &mut Yaml, over: &Yaml) {
    for (key, value) in over {
        match (base.get_mut(key), value) {
            (_, Value::Null) => drop(base.remove(key)),
            (Some(Value::Object(base)), Value::Object(over)) if !over.contains_key("class_name") => {
                merge(base, over);
            }
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}

pub fn set_seeds(yaml: &mut Yaml, seeds: impl IntoIterator<Item = IpAddr>) {
    let seeds: Vec<String> = seeds.into_iter().map(|seed| seed.to_string()).collect();
    let provider = json!([{
        "class_name": "org.apache.cassandra.locator.SimpleSeedProvider",
        "parameters": [{ "seeds": seeds.join(",") }],
    }]);
    yaml.insert("seed_provider".into(), provider);
}

pub fn is_on(yaml: &Yaml, key: &str) -> Option<bool> {
    let value = yaml.get(key)?;
    let word = value.as_str().map(str::to_lowercase);
    value.as_bool().or_else(|| Some(matches!(word?.as_str(), "true" | "yes" | "on")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn yaml(value: Value) -> Yaml {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn merging_keeps_neighbours_but_not_another_class_s_parameters() {
        let mut base = yaml(json!({
            "tls": { "enabled": true, "keystore": "a" },
            "compaction": { "class_name": "Unified", "parameters": { "scaling": "T4" } },
            "gone": 1,
        }));
        let over =
            json!({ "tls": { "enabled": false }, "compaction": { "class_name": "Leveled" }, "gone": null });
        merge(&mut base, &yaml(over));
        let expected = json!({ "tls": { "enabled": false, "keystore": "a" }, "compaction": { "class_name": "Leveled" } });
        assert_eq!(base, yaml(expected));
    }

    #[test]
    fn a_script_s_edits_survive_being_read_and_written() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join(FILE);
        fs::write(&path, "num_tokens: 16\npassword: 0123\nmode: off\nnum_tokens: 4\nname: \"a: b\\n# c\"\n")
            .unwrap();
        store(&path, &load(&path).unwrap()).unwrap();
        let expected = json!({ "num_tokens": 4, "password": "0123", "mode": "off", "name": "a: b\n# c" });
        assert_eq!(load(&path).unwrap(), yaml(expected));
    }
}
