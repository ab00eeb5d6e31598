//! The session policy of temporary credentials: what the bindings grant, narrowed by what the caller asks for.
//!
//! The credentials are root's, so this policy is all that limits them. Wherever it cannot tell, it allows less.

use serde_json::{Map, Value, json};

/// A service account of root's would have no session policy.
const NEVER: [&str; 2] = ["admin:CreateServiceAccount", "admin:UpdateServiceAccount"];

/// `None` if it would allow nothing. MinIO takes an empty policy for no limit.
pub fn session(granted: &[Value], asked: Option<&Value>) -> Option<Value> {
    let granted: Vec<_> = granted.iter().flat_map(statements).collect();
    let asked: Option<Vec<_>> = asked.map(|policy| statements(policy).collect());
    let allows = |statement: &&&Value| statement["Effect"] == "Allow";
    let mut result: Vec<Value> = match &asked {
        None => granted.iter().filter(allows).copied().cloned().collect(),
        Some(asked) => granted
            .iter()
            .filter(allows)
            .flat_map(|grant| asked.iter().filter(allows).filter_map(|wish| both(grant, wish)))
            .collect(),
    };
    if result.is_empty() {
        return None;
    }
    result.extend(
        granted.iter().chain(asked.iter().flatten()).filter(|statement| !allows(statement)).copied().cloned(),
    );
    result.push(json!({"Effect": "Deny", "Action": NEVER}));
    Some(json!({"Version": "2012-10-17", "Statement": result}))
}

fn statements(policy: &Value) -> impl Iterator<Item = &Value> {
    one_or_many(&policy["Statement"])
}

fn one_or_many(value: &Value) -> impl Iterator<Item = &Value> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .filter(|entry| !entry.is_null())
}

/// A statement that allows nothing but what both do.
fn both(grant: &Value, wish: &Value) -> Option<Value> {
    let is_plain = |statement: &Value| {
        statement.as_object().is_some_and(|fields| {
            fields
                .keys()
                .all(|key| ["Sid", "Effect", "Action", "Resource", "Condition"].contains(&key.as_str()))
        })
    };
    if !is_plain(grant) || !is_plain(wish) {
        return None;
    }
    let mut statement = json!({"Effect": "Allow", "Action": common(&grant["Action"], &wish["Action"])?});
    // Administrative actions name no resource.
    if !grant["Resource"].is_null() || !wish["Resource"].is_null() {
        statement["Resource"] = common(&grant["Resource"], &wish["Resource"])?;
    }
    let mut conditions = Map::new();
    for (operator, keys) in
        [grant, wish].into_iter().filter_map(|statement| statement["Condition"].as_object()).flatten()
    {
        for (key, values) in keys.as_object()? {
            let known = conditions.entry(operator).or_insert(json!({})).as_object_mut()?;
            if known.iter().any(|(other, earlier)| other.eq_ignore_ascii_case(key) && earlier != values) {
                return None;
            }
            known.insert(key.clone(), values.clone());
        }
    }
    if !conditions.is_empty() {
        statement["Condition"] = conditions.into();
    }
    Some(statement)
}

/// The patterns of either list that one of the other covers whole.
fn common(left: &Value, right: &Value) -> Option<Value> {
    let [left, right] =
        [left, right].map(|list| one_or_many(list).filter_map(Value::as_str).collect::<Vec<_>>());
    let mut kept: Vec<_> = [(&left, &right), (&right, &left)]
        .into_iter()
        .flat_map(|(these, those)| these.iter().filter(|this| those.iter().any(|that| covers(that, this))))
        .collect();
    kept.sort();
    kept.dedup();
    (!kept.is_empty()).then(|| json!(kept))
}

/// Whether `wide` matches all that `narrow` does. Only its stars count as wildcards.
fn covers(wide: &str, narrow: &str) -> bool {
    // MinIO fills in variables, so the text of one says nothing about what it matches.
    let fixed = narrow.split("${").next().unwrap_or_default();
    let mut pieces = wide.split('*');
    let Some(mut rest) = fixed.strip_prefix(pieces.next().unwrap_or_default()) else { return wide == narrow };
    let Some(last) = pieces.next_back() else { return wide == narrow };
    for piece in pieces {
        let Some((_, after)) = rest.split_once(piece) else { return false };
        rest = after;
    }
    last.is_empty() || (fixed == narrow && rest.ends_with(last)) || wide == narrow
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allow(action: &str, resource: &str) -> Value {
        json!({"Statement": [{"Effect": "Allow", "Action": [action], "Resource": [resource]}]})
    }

    #[test]
    fn a_caller_gets_the_narrower_of_each_part_and_never_more() {
        let granted = [allow("s3:Get*", "arn:aws:s3:::logs/*")];
        let narrowed = |action, resource| {
            session(&granted, Some(&allow(action, resource))).map(|policy| policy["Statement"][0].clone())
        };
        assert_eq!(narrowed("s3:*", "arn:aws:s3:::*").unwrap(), granted[0]["Statement"][0]);
        assert_eq!(
            narrowed("s3:*", "arn:aws:s3:::logs/a").unwrap(),
            allow("s3:Get*", "arn:aws:s3:::logs/a")["Statement"][0]
        );
        assert_eq!(
            [narrowed("s3:PutObject", "arn:aws:s3:::*"), narrowed("s3:*", "arn:aws:s3:::other/*")],
            [None, None]
        );
        let inverted =
            json!({"Statement": {"Effect": "Allow", "NotAction": "s3:x", "Resource": "arn:aws:s3:::*"}});
        assert_eq!(
            [session(&granted, Some(&inverted)), session(&granted, Some(&json!({}))), session(&[], None)],
            [None, None, None]
        );
    }

    #[test]
    fn conditions_and_denials_of_both_stay() {
        let mut granted = allow("s3:*", "*");
        granted["Statement"][0]["Condition"] = json!({"IpAddress": {"aws:SourceIp": "10.0.0.0/8"}});
        let denial =
            json!({"Statement": [{"Effect": "Deny", "Action": ["s3:DeleteObject"], "Resource": ["*"]}]});
        let policy = session(&[granted.clone(), denial.clone()], Some(&allow("s3:*", "*"))).unwrap();
        assert_eq!(
            [&policy["Statement"][0], &policy["Statement"][1]],
            [&granted["Statement"][0], &denial["Statement"][0]]
        );

        let mut wider = granted.clone();
        wider["Statement"][0]["Condition"]["IpAddress"]["aws:SourceIp"] = json!("0.0.0.0/0");
        assert_eq!(session(&[granted], Some(&wider)), None);
    }

    #[test]
    fn a_pattern_covers_only_what_it_always_matches() {
        for (wide, narrow) in [
            ("*", "a*"),
            ("a*c", "ab*c"),
            ("a/*", "a/${aws:username}/*"),
            ("a/${x}/*", "a/${x}/*"),
            ("a*b*", "acbd"),
        ] {
            assert!(covers(wide, narrow), "{wide} {narrow}");
        }
        for (wide, narrow) in [
            ("a", "a*"),
            ("a*c", "a*"),
            ("a?", "a*"),
            ("a*a", "a"),
            ("*name*", "${aws:username}"),
            ("*}", "${x}"),
        ] {
            assert!(!covers(wide, narrow), "{wide} {narrow}");
        }
    }
}
