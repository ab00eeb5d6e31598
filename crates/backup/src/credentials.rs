//! The formats of Medusa's Secret key `credentials`.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Provider;

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Credentials {
    /// The identity of the pod or the machine.
    #[default]
    Ambient,
    Aws {
        key_id: String,
        secret: String,
        token: Option<String>,
    },
    Google {
        service_account: String,
    },
    Azure {
        account: String,
        key: Option<String>,
    },
}

impl Credentials {
    /// Text that names no key stands for the ambient identity. An error completes "The credentials …", and
    /// quotes nothing of them.
    pub fn parse(provider: Provider, text: &str, profile: Option<&str>) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}').trim();
        match provider {
            _ if text.is_empty() => Ok(Self::Ambient),
            Provider::S3 => aws(text, profile.unwrap_or("default")),
            Provider::Google => google(text),
            Provider::Azure => azure(text),
            Provider::Directory => Ok(Self::Ambient),
        }
    }
}

fn aws(text: &str, profile: &str) -> Result<Credentials, String> {
    let options = ini::ParseOption { enabled_escape: false, ..ini::ParseOption::default() };
    let lines: Vec<_> = text.lines().map(str::trim).collect();
    let file = ini::Ini::load_from_str_opt(&lines.join("\n"), options)
        .map_err(|_| "are not an AWS credentials file, with a [default] section")?;
    if file.iter().all(|(_, entries)| entries.iter().all(|(_, value)| value.is_empty())) {
        return Ok(Credentials::Ambient);
    }
    let section = file.section(Some(profile)).or(file.section(Some(format!("profile {profile}"))));
    let section = section.ok_or(format!("have no section [{profile}]"))?;
    let value = |wanted: &str| {
        let entry = section.iter().find(|(key, value)| key.eq_ignore_ascii_case(wanted) && !value.is_empty());
        entry.map(|(_, value)| value.to_owned()).ok_or(format!("have no {wanted} under [{profile}]"))
    };
    Credentials::aws(
        &value("aws_access_key_id")?,
        &value("aws_secret_access_key")?,
        value("aws_session_token").ok(),
    )
}

impl Credentials {
    /// Ignores the line ends that `echo` and editors leave.
    pub fn aws(key_id: &str, secret: &str, token: Option<String>) -> Result<Self, String> {
        let (key_id, token) = (key_id.trim(), token.map(|token| token.trim().to_owned()));
        if key_id.chars().chain(token.iter().flat_map(|token| token.chars())).any(|c| !c.is_ascii_graphic()) {
            return Err("have a key ID or a token with a space or a character outside ASCII".into());
        }
        Ok(Self::Aws { key_id: key_id.into(), secret: secret.trim().into(), token })
    }
}

fn object(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).ok().filter(Value::is_object).ok_or("are not a JSON object".into())
}

fn google(text: &str) -> Result<Credentials, String> {
    let key = object(text)?;
    if key.as_object().is_some_and(serde_json::Map::is_empty) {
        return Ok(Credentials::Ambient);
    }
    match ["private_key", "private_key_id", "client_email"].into_iter().find(|field| !key[field].is_string())
    {
        Some(field) => Err(format!("have no {field}, which the key of a service account has")),
        None => Ok(Credentials::Google { service_account: text.into() }),
    }
}

fn azure(text: &str) -> Result<Credentials, String> {
    let given = object(text)?;
    let value = |field: &str| given[field].as_str().map(str::trim).filter(|text| !text.is_empty());
    match (value("storage_account"), value("key")) {
        (None, None) => Ok(Credentials::Ambient),
        (None, Some(_)) => Err("have no storage_account".into()),
        (Some(account), _) if !account.chars().all(|c| c.is_ascii_alphanumeric()) => {
            Err("have a storage_account that is not only letters and digits".into())
        }
        (_, Some(key)) if BASE64_STANDARD.decode(key).is_err() => Err("have a key that is not base64".into()),
        (Some(account), key) => {
            Ok(Credentials::Azure { account: account.into(), key: key.map(String::from) })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_aws_file_is_read_as_people_save_it() {
        let clean = Credentials::aws("ID", r"se/cr+e=t\n#;", None).unwrap();
        for text in [
            "[default]\naws_access_key_id = ID\naws_secret_access_key = se/cr+e=t\\n#;\n",
            "\u{feff}# keys\r\n  [default]\r\n  AWS_ACCESS_KEY_ID=ID \r\n  aws_secret_access_key=\"se/cr+e=t\\n#;\"\r\n",
        ] {
            assert!(Credentials::parse(Provider::S3, text, None).unwrap() == clean, "{text}");
        }
    }

    #[test]
    fn nothing_means_the_pods_identity() {
        for (provider, text) in [
            (Provider::S3, " \n"),
            (Provider::S3, "[default]\naws_access_key_id =\naws_secret_access_key =\n"),
            (Provider::Google, "{}"),
            (Provider::Azure, "{}"),
        ] {
            assert!(Credentials::parse(provider, text, None).unwrap() == Credentials::Ambient, "{text}");
        }
    }

    #[test]
    fn a_fault_is_named_without_quoting_the_secret() {
        for (provider, text, fault) in [
            (Provider::S3, "[other]\naws_access_key_id = hush", "have no section [default]"),
            (Provider::S3, "[default]\naws_access_key_id = hush", "have no aws_secret_access_key under"),
            (Provider::Google, r#"{"type": "external_account", "a": "hush"}"#, "have no private_key"),
            (Provider::Azure, r#"{"key": "hush"}"#, "have no storage_account"),
            (Provider::Azure, "hush", "are not a JSON object"),
        ] {
            let said = Credentials::parse(provider, text, None).err().unwrap();
            assert!(said.starts_with(fault) && !said.contains("hush"), "{said}");
        }
    }
}
