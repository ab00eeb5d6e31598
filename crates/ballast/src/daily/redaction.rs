//! Keeps secrets out of a report.

use std::collections::BTreeSet;

use ballast_control::secret::Secret;
use regex_lite::Regex;
use serde_json::{Value, json};

const MASK: &str = "REDACTED";
/// A shorter value would be found everywhere by chance.
const SHORTEST: usize = 6;
const SENSITIVE: [&str; 5] = ["password", "passphrase", "secret_key", "token", "credential"];

/// It learns what to hide from Secrets and objects, and then finds the same values in any text.
pub(super) struct Redaction {
    values: BTreeSet<String>,
    assignment: Regex,
}

impl Redaction {
    pub fn new() -> anyhow::Result<Self> {
        let assignment = Regex::new(&format!(r"(?i)((?:{})=|://[^/\s:@]+:)[^\s,;@]+", SENSITIVE.join("|")))?;
        Ok(Self { values: BTreeSet::new(), assignment })
    }

    pub fn learn(&mut self, secret: &Secret) {
        // A generated superuser has its Secret's name, and a record is all names.
        let entries = secret
            .texts()
            .into_iter()
            .filter(|(_, value)| *value != secret.metadata.name && !value.starts_with('{'));
        for (_, value) in entries {
            for line in value.lines().filter(|line| !line.starts_with("-----")) {
                self.remember(line);
                self.remember(
                    line.split_once('=').map_or("", |(_, value)| value.trim().trim_matches(['"', '\''])),
                );
            }
        }
    }

    fn remember(&mut self, value: &str) {
        self.values.extend(Some(value.trim().to_owned()).filter(|value| value.len() >= SHORTEST));
    }

    /// Takes out every variable's value, whatever is named like a password, and copies of the whole object.
    pub fn strip(&mut self, key: &str, value: &mut Value) {
        let is_sensitive = |name: &str| {
            SENSITIVE.iter().chain(&["secret", "key"]).any(|word| name.to_lowercase().contains(word))
        };
        match value {
            Value::Object(fields) => {
                fields.retain(|name, _| {
                    name != "managedFields" && !name.ends_with("/last-applied-configuration")
                });
                let name = fields.get("name").and_then(Value::as_str).unwrap_or_default().to_owned();
                if let Some(given) = fields.get_mut("value").filter(|_| key == "env") {
                    self.remember(given.as_str().filter(|_| is_sensitive(&name)).unwrap_or_default());
                    *given = json!(MASK);
                }
                fields.iter_mut().for_each(|(key, value)| self.strip(key, value));
            }
            Value::Array(entries) => entries.iter_mut().for_each(|entry| self.strip(key, entry)),
            _ if SENSITIVE.iter().any(|word| key.to_lowercase().ends_with(word)) && !value.is_boolean() => {
                self.remember(value.as_str().unwrap_or_default());
                *value = json!(MASK);
            }
            _ => {}
        }
    }

    pub fn scrub(&self, text: &str) -> String {
        let mut longest_first: Vec<_> = self.values.iter().collect();
        longest_first.sort_by_key(|value| std::cmp::Reverse(value.len()));
        let text = longest_first.into_iter().fold(text.to_owned(), |text, value| text.replace(value, MASK));
        self.assignment.replace_all(&text, format!("${{1}}{MASK}")).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_secret_or_a_spec_holds_is_found_again_in_a_log() {
        let mut redaction = Redaction::new().unwrap();
        let secret = ballast_control::secret::object(
            "db",
            "login",
            &[("config.env", "export ROOT=\"first-one\"\n"), ("username", "login")],
        );
        redaction.learn(&serde_json::from_value(secret.body).unwrap());
        let mut spec = json!({
            "env": [{"name": "CLIENT_SECRET", "value": "second-one"}, {"name": "DSN", "value": "third-one"}],
            "cassandraYaml": {"keystore_password": "fourth-one", "num_tokens": 16},
        });
        redaction.strip("", &mut spec);
        assert!(!spec.to_string().contains("-one") && spec["cassandraYaml"]["num_tokens"] == 16, "{spec}");
        assert_eq!(
            redaction.scrub(
                "login first-one second-one fourth-one -DkeyStorePassword=fifth amqp://user:sixth@host"
            ),
            "login REDACTED REDACTED REDACTED -DkeyStorePassword=REDACTED amqp://user:REDACTED@host"
        );
    }
}
