//! Reads free-form JSON, and says where it is wrong.
//!
//! No finding repeats a value as written, since configuration may hold passwords.

use ballast_agent::cassandra::flags;
use ballast_control::quantity;
use ballast_core_api::Finding;
use serde_json::Value;

#[derive(Default)]
pub struct Report {
    pub findings: Vec<Finding>,
}

impl Report {
    pub fn unknown(&mut self, field: &str, cause: &str) {
        let cause = format!("{cause} It is left out.");
        self.warn("UnknownConfigKey", field, cause, "Check its spelling, or remove it.");
    }

    pub fn no_effect(&mut self, field: &str, cause: impl AsRef<str>, fix: impl Into<String>) {
        self.warn("NoEffect", field, format!("{} It is left out.", cause.as_ref()), fix);
    }

    pub fn warn(&mut self, code: &str, field: &str, cause: impl Into<String>, fix: impl Into<String>) {
        self.findings.push(Finding::warning(code, field, cause, fix));
    }

    pub fn invalid(&mut self, field: &str, cause: impl Into<String>, fix: impl Into<String>) {
        self.findings.push(Finding::error("InvalidConfig", field, cause, fix));
    }
}

/// A value and the path to it. Null reads as absent.
#[derive(Clone)]
pub struct At<'a> {
    pub value: &'a Value,
    pub path: String,
}

impl<'a> At<'a> {
    pub fn new(value: &'a Value, path: &str) -> Self {
        Self { value, path: path.into() }
    }

    pub fn get(&self, key: &str) -> Self {
        Self { value: &self.value[key], path: format!("{}.{key}", self.path) }
    }

    pub fn entries(&self, report: &mut Report) -> Vec<(&'a str, Self)> {
        let map = self.expect(self.value.as_object(), "a map", "keys and values, not text or a list", report);
        let present = map.into_iter().flatten().filter(|(_, value)| !value.is_null());
        present.map(|(key, _)| (key.as_str(), self.get(key))).collect()
    }

    pub fn items(&self, report: &mut Report) -> Vec<Self> {
        let list =
            self.expect(self.value.as_array(), "a list", "one entry on each line, after a dash", report);
        let item = |(index, value)| Self { value, path: format!("{}[{index}]", self.path) };
        list.into_iter().flatten().enumerate().map(item).collect()
    }

    pub fn boolean(&self, report: &mut Report) -> Option<bool> {
        let parsed = self.scalar().and_then(|text| text.to_lowercase().parse().ok());
        self.expect(parsed, "a switch", "true or false", report)
    }

    pub fn integer(&self, report: &mut Report) -> Option<i64> {
        let parsed = self.scalar().and_then(|text| text.parse().ok());
        self.expect(parsed, "a whole number", "digits with no unit", report)
    }

    pub fn count(&self, report: &mut Report) -> Option<u64> {
        let parsed = self.scalar().and_then(|text| text.parse().ok());
        self.expect(parsed, "a count", "digits with no sign or unit", report)
    }

    /// In the JVM's notation, where `1G` is binary, or else in that of Kubernetes.
    pub fn size(&self, report: &mut Report) -> Option<u64> {
        let parsed = self.scalar().and_then(|text| flags::size(&text).or_else(|| quantity::bytes(&text)));
        self.expect(parsed, "a size", "one such as 512M or 8G", report)
    }

    pub fn text(&self, report: &mut Report) -> Option<String> {
        self.expect(self.scalar(), "text", "a plain value, not a map or a list", report)
    }

    /// The launcher splits options at white space, whatever the quotes.
    pub fn word(&self, report: &mut Report) -> Option<String> {
        let parsed = self.scalar().filter(|text| !text.is_empty() && !text.contains(char::is_whitespace));
        self.expect(parsed, "one word", "a value with no spaces", report)
    }

    pub fn expect<T>(&self, parsed: Option<T>, kind: &str, form: &str, report: &mut Report) -> Option<T> {
        if parsed.is_none() && !self.value.is_null() {
            report.invalid(&self.path, format!("This is not {kind}."), format!("Write {form}."));
        }
        parsed
    }

    pub fn scalar(&self) -> Option<String> {
        match self.value {
            Value::String(text) => Some(text.clone()),
            Value::Bool(_) | Value::Number(_) => Some(self.value.to_string()),
            _ => None,
        }
    }
}
