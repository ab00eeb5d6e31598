//! Finds the field of a user's manifest that lies behind something in a pod or a claim.

use serde_json::Value;

/// Every field of a spec, the shallowest first. Where nothing fits, the answer is `spec`.
pub struct Fields<'a> {
    manifest: &'a Value,
}

struct Field<'a> {
    path: String,
    key: &'a str,
    value: &'a Value,
}

impl<'a> Fields<'a> {
    pub fn of(manifest: &'a Value) -> Self {
        Self { manifest }
    }

    pub fn holding(&self, text: &str) -> String {
        self.find(|field| field.value == text).unwrap_or_else(|| "spec".into())
    }

    /// The first of these keys that is used outside a claim.
    pub fn named(&self, keys: &[&str]) -> String {
        let first =
            keys.iter().find_map(|key| self.find(|field| field.key == *key && !is_storage(&field.path)));
        first.unwrap_or_else(|| "spec".into())
    }

    pub fn storage(&self) -> String {
        self.find(|field| is_storage(field.key)).unwrap_or_else(|| "spec".into())
    }

    /// A registry or a mirror may have been put in front, and a version makes only the tag.
    pub fn image(&self, image: &str) -> String {
        let names_it = |field: &Field| {
            let is_source = ["image", "serverImage", "serverVersion", "version"].contains(&field.key);
            is_source && field.value.as_str().is_some_and(|text| !text.is_empty() && image.ends_with(text))
        };
        self.find(names_it).unwrap_or_else(|| "spec".into())
    }

    /// A setting that a log line complains of. Plain words, such as `name`, would match by chance.
    pub fn mentioned_in(&self, line: &str) -> String {
        let is_distinct =
            |word: &&str| word.contains(['_', '-']) || word.chars().skip(1).any(char::is_uppercase);
        let separates = |c: char| !c.is_alphanumeric() && !"_-".contains(c);
        let words: Vec<_> =
            line.split(separates).map(|word| word.trim_matches('-')).filter(is_distinct).collect();
        let is_flag = |text: &str| text.starts_with('-') && words.iter().any(|word| text.contains(word));
        let found =
            self.find(|field| words.contains(&field.key) || field.value.as_str().is_some_and(is_flag));
        found.unwrap_or_else(|| "spec".into())
    }

    fn find(&self, fits: impl Fn(&Field) -> bool) -> Option<String> {
        let root = Field { path: "spec".into(), key: "spec", value: &self.manifest["spec"] };
        let mut queue = std::collections::VecDeque::from([root]);
        while let Some(field) = queue.pop_front() {
            if fits(&field) {
                return Some(field.path);
            }
            let Field { path, value, .. } = field;
            let entries = value.as_object().into_iter().flatten();
            queue.extend(entries.map(|(key, value)| Field { path: format!("{path}.{key}"), key, value }));
            let items = value.as_array().into_iter().flatten().enumerate();
            queue.extend(items.map(|(index, value)| Field {
                path: format!("{path}[{index}]"),
                key: "",
                value,
            }));
        }
        None
    }
}

fn is_storage(path: &str) -> bool {
    path.split('.').any(|key| ["storage", "storageConfig", "volumeClaimTemplate"].contains(&key))
}
