//! Holds a manifest against its CRD's schema, as the API server would. CEL rules are left to the server.

use std::collections::VecDeque;

use ballast_control::{quantity, spelling};
use ballast_core_api::Finding;
use serde_json::{Map, Value};

type Schema = Value;

pub(super) fn check(manifest: &Value, root: &Schema) -> Vec<Finding> {
    let mut walk = Walk { root, findings: Vec::new() };
    walk.value(manifest, root, "");
    walk.findings
}

struct Walk<'a> {
    root: &'a Schema,
    findings: Vec<Finding>,
}

impl Walk<'_> {
    fn value(&mut self, value: &Value, schema: &Schema, path: &str) {
        if let Some((cause, fix)) = wrong_type(value, schema) {
            return self.findings.push(Finding::error("Malformed", path, cause, fix));
        }
        match value {
            Value::Object(fields) => self.object(fields, schema, path),
            Value::Array(entries) => {
                let schema = &schema["items"];
                for (index, entry) in entries.iter().enumerate() {
                    self.value(entry, schema, &format!("{path}[{index}]"));
                }
            }
            _ => {
                let fault = allowed(value, schema);
                self.findings.extend(
                    fault.map(|fix| {
                        Finding::error("InvalidValue", path, format!("It cannot be {value}."), fix)
                    }),
                );
            }
        }
    }

    fn object(&mut self, fields: &Map<String, Value>, schema: &Schema, path: &str) {
        let below = |name: &str| if path.is_empty() { name.into() } else { format!("{path}.{name}") };
        for (name, value) in fields.iter().filter(|(name, _)| below(name) != "metadata") {
            let known = schema.get("properties").map(|known| known.get(name));
            match known.flatten().or(schema.get("additionalProperties")) {
                Some(field) => self.value(value, field, &below(name)),
                None if known.is_some() => self.unknown(name, schema, path, below(name)),
                None => {}
            }
        }
        let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        for name in required
            .filter(|name| !fields.contains_key(*name) && schema["properties"][name]["default"].is_null())
        {
            self.findings.push(Finding::error(
                "Required",
                below(name),
                format!("`{name}` is missing."),
                "Add it.",
            ));
        }
    }

    fn unknown(&mut self, name: &str, parent: &Schema, parent_path: &str, path: String) {
        let siblings = fields_of(parent).map(|(name, _)| name.as_str());
        let fix = spelling::closest(name, siblings)
            .map(|meant| format!("Did you mean `{meant}`?"))
            .or_else(|| Some(format!("Did you mean `{}`?", nearest_namesake(self.root, name, parent_path)?)))
            .unwrap_or_else(|| "Remove it.".into());
        self.findings.push(if parent["x-kubernetes-preserve-unknown-fields"] == true {
            Finding::warning("UnknownField", path, "There is no such field here, so it has no effect.", fix)
        } else {
            Finding::error("UnknownField", path, "There is no such field here.", fix)
        });
    }
}

fn fields_of(schema: &Schema) -> impl Iterator<Item = (&String, &Schema)> {
    schema["properties"].as_object().into_iter().flatten()
}

/// The field of this name that the fewest steps up and down lead to.
fn nearest_namesake(root: &Schema, name: &str, from: &str) -> Option<String> {
    const MOST_STEPS: usize = 3;
    /// They repeat a pod's fields, and are seldom what was meant.
    const ASIDES: [&str; 4] = ["containers", "initContainers", "sideCars", "kes"];
    let from: Vec<_> =
        from.split('.').filter_map(|key| key.split('[').next()).filter(|key| !key.is_empty()).collect();
    let (mut queue, mut found) = (VecDeque::from([(Vec::new(), root)]), Vec::new());
    while let Some((path, schema)) = queue.pop_front() {
        let shared = path.iter().zip(&from).take_while(|((key, _), other)| key == *other).count();
        let steps = path.len() + from.len() - 2 * shared;
        for (key, field) in fields_of(schema).filter(|(key, _)| *key != "status") {
            let deeper =
                [path.as_slice(), &[(key.as_str(), if field["items"].is_object() { "[]" } else { "" })]]
                    .concat();
            if key == name && steps <= MOST_STEPS {
                let parents = path.iter().map(|(key, list)| format!("{key}{list}"));
                let is_aside = path[shared..].iter().any(|(key, _)| ASIDES.contains(key));
                let is_in_list = path[shared..].iter().any(|(_, list)| !list.is_empty());
                found.push((
                    (is_aside, steps, is_in_list),
                    parents.chain([key.clone()]).collect::<Vec<_>>().join("."),
                ));
            }
            if deeper.len() - shared <= MOST_STEPS {
                queue.push_back((deeper, field.get("items").unwrap_or(field)));
            }
        }
    }
    found.into_iter().min_by_key(|(distance, path)| (*distance, path.len())).map(|(_, path)| path)
}

fn wrong_type(value: &Value, schema: &Schema) -> Option<(String, &'static str)> {
    let is_whole = value.as_f64().is_some_and(|number| number.fract() == 0.0);
    let (fits, wanted) = match schema["type"].as_str() {
        _ if schema["x-kubernetes-int-or-string"] == true => {
            (is_whole || value.is_string(), "a string or a whole number")
        }
        Some("object") => (value.is_object(), "a map"),
        Some("array") => (value.is_array(), "a list"),
        Some("string") => (value.is_string(), "a string"),
        Some("integer") => (is_whole, "a whole number"),
        Some("number") => (value.is_number(), "a number"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        _ => return None,
    };
    let (found, fix) = match value {
        Value::Bool(_) if wanted.contains("string") => {
            ("true or false, as are yes, no, on and off", "Put it in quotes.")
        }
        Value::Number(_) if wanted.contains("string") => ("a number", "Put it in quotes."),
        Value::Bool(_) => ("true or false", "Correct it."),
        Value::Number(_) => ("a number", "Correct it."),
        Value::String(_) => ("a string", "Correct it, or take its quotes away."),
        Value::Array(_) => ("a list", "Check its dashes and its indentation."),
        Value::Object(_) | Value::Null => ("a map", "Check its dashes and its indentation."),
    };
    (!fits).then(|| (format!("It must be {wanted}, and is {found}."), fix))
}

/// What the field takes, if not this.
fn allowed(value: &Value, schema: &Schema) -> Option<String> {
    if let Some(choices) =
        schema["enum"].as_array().filter(|choices| choices.iter().all(|choice| choice != value))
    {
        return Some(format!(
            "Use one of {}.",
            choices.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")
        ));
    }
    let Some(text) = value.as_str() else {
        let number = value.as_f64()?;
        let too_small = schema["minimum"]
            .as_f64()
            .filter(|least| number < *least)
            .map(|least| format!("Use at least {least}."));
        return too_small.or(schema["maximum"]
            .as_f64()
            .filter(|most| number > *most)
            .map(|most| format!("Use at most {most}.")));
    };
    let length = i64::try_from(text.chars().count()).unwrap_or(i64::MAX);
    if let Some(least) = schema["minLength"].as_i64().filter(|least| length < *least) {
        return Some(format!("Use at least {least} characters."));
    }
    if let Some(most) = schema["maxLength"].as_i64().filter(|most| length > *most) {
        return Some(format!("Use at most {most} characters."));
    }
    let pattern = schema["pattern"].as_str()?;
    if schema["x-kubernetes-int-or-string"] == true {
        return quantity::nanos_of(value)
            .is_none()
            .then(|| "Write a quantity, such as 500m, 2 or 4Gi.".into());
    }
    (!regex_lite::Regex::new(pattern).ok()?.is_match(text)).then(|| format!("It must match {pattern}."))
}
