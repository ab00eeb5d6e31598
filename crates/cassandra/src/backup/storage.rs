//! From `storageProperties`, a MedusaConfiguration and their Secrets to a bucket.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use ballast_backup::{Credentials, Provider, Retention, Storage, medusa::check_prefix};
use ballast_cassandra_api::{BackupStorage, CredentialsType, SecretKeyRef, StorageProvider};
use ballast_control::{Reader, kind, pki, secret::Secret};
use ballast_core_api::Finding;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::CONFIGURATION;
use crate::findings::{given, no_effect};

/// The key of the Secret that a cluster makes for its datacenters. It holds a `Result<Destination, String>`.
pub(crate) const KEY: &str = "storage.json";
pub(crate) const FIELD: &str = "spec.medusa.storageProperties";
const SECRET_FIELDS: [&str; 3] = ["storageSecretRef", "caSecretRef", "sseCustomerKeySecretRef"];
const GRACE_DAYS: i64 = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Destination {
    pub storage: Storage,
    pub retention: Retention,
}

/// By the field that names each.
pub(crate) type Secrets = BTreeMap<&'static str, Secret>;

/// What is wrong with the values that are set, or has no effect.
pub(crate) fn review(properties: &BackupStorage, path: &str) -> Vec<Finding> {
    let field = |name: &str| format!("{path}.{name}");
    let invalid =
        |name: &str, cause: &str, fix: &str| Finding::error("InvalidValue", field(name), cause, fix);
    let mut findings = Vec::new();
    if let Some(Err(cause)) = given(properties.prefix.as_ref()).map(check_prefix) {
        findings.push(invalid("prefix", cause, "Use two or more characters, and no slash."));
    }
    if given(properties.bucket_name.as_ref()).is_some_and(|name| !is_plain(name, "-._")) {
        findings.push(invalid(
            "bucketName",
            "It is not the name of a bucket.",
            "Give the bare name, with any folder in prefix.",
        ));
    }
    if given(properties.region.as_ref()).is_some_and(|name| !is_plain(name, "-_")) {
        findings.push(invalid("region", "It is not the name of a region.", "Give one such as eu-west-1."));
    }
    if given(properties.host.as_ref()).is_some_and(|host| !is_plain(bare_host(host), "-._:[]")) {
        findings.push(invalid("host", "It is not a host.", "Give a name or an address, with no path."));
    }
    if bandwidth(&properties.transfer_max_bandwidth).is_none() {
        findings.push(invalid(
            "transferMaxBandwidth",
            "It is not a rate.",
            "Write one such as 50MB/s, or 0 for no limit.",
        ));
    }
    let numbers = [
        ("maxBackupAge", properties.max_backup_age),
        ("maxBackupCount", properties.max_backup_count),
        ("backupGracePeriodInDays", properties.backup_grace_period_in_days.unwrap_or_default()),
        ("concurrentTransfers", properties.concurrent_transfers),
    ];
    let negative = numbers.into_iter().filter(|(_, number)| *number < 0);
    findings.extend(negative.map(|(name, _)| invalid(name, "It is negative.", "Use 0 or more.")));
    if properties.credentials_type == Some(CredentialsType::RoleBased)
        && secret_name(properties, SECRET_FIELDS[0]).is_some()
    {
        findings.push(invalid(
            "credentialsType",
            "It is role-based, and a Secret is named too.",
            "Remove one of them.",
        ));
    }
    if given(properties.kms_key_id.as_ref()).is_some() && secret_name(properties, SECRET_FIELDS[2]).is_some()
    {
        findings.push(invalid(
            "kmsKeyId",
            "S3 encrypts with KMS or with your own key, not both.",
            "Remove one of them.",
        ));
    }
    if properties.pod_storage.is_some() {
        findings.push(no_effect(field("podStorage"), "backups go only to a bucket"));
    }
    if properties.multi_part_upload_threshold != BackupStorage::default().multi_part_upload_threshold {
        findings
            .push(no_effect(field("multiPartUploadThreshold"), "every file above one part is sent in parts"));
    }
    findings
}

/// What properties lack, or have in vain, once nothing more is merged into them.
pub(crate) fn review_whole(properties: &BackupStorage, path: &str) -> Vec<Finding> {
    use StorageProvider::{AzureBlobs, GoogleStorage, S3};
    let provider = properties.storage_provider;
    let has = |text: &Option<String>| given(text.as_ref()).is_some();
    let needs_secret = properties.credentials_type == Some(CredentialsType::CredentialBased);
    let needs_host = !matches!(provider, None | Some(S3 | GoogleStorage | AzureBlobs));
    let required = [
        ("storageProvider", provider.is_none()),
        ("bucketName", !has(&properties.bucket_name)),
        ("host", needs_host && !has(&properties.host)),
        ("storageSecretRef", needs_secret && secret_name(properties, SECRET_FIELDS[0]).is_none()),
    ];
    let missing =
        |(name, _)| Finding::error("Required", format!("{path}.{name}"), "Backups need it.", "Set it.");
    let mut findings: Vec<_> = required.into_iter().filter(|(_, lacking)| *lacking).map(missing).collect();
    let encrypts = has(&properties.kms_key_id) || secret_name(properties, SECRET_FIELDS[2]).is_some();
    if encrypts && matches!(provider, Some(GoogleStorage | AzureBlobs)) {
        let (cause, fix) =
            ("Only S3 takes a key for encryption.", "Remove the key, and set one on the bucket.");
        findings.push(Finding::error("InvalidValue", format!("{path}.storageProvider"), cause, fix));
    }
    if has(&properties.host) && matches!(provider, Some(S3 | GoogleStorage)) {
        findings.push(no_effect(
            format!("{path}.host"),
            "this provider has its own, and s3_compatible takes another",
        ));
    }
    findings
}

fn is_plain(text: &str, marks: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

fn bare_host(host: &str) -> &str {
    host.trim().trim_start_matches("https://").trim_start_matches("http://").trim_end_matches('/')
}

/// In bytes a second, with units in powers of 1024.
fn bandwidth(text: &str) -> Option<u64> {
    let text = text.replace(' ', "").to_uppercase();
    let amount = text.trim_end_matches("/S").trim_end_matches('B').trim_end_matches('I');
    let suffix = if amount.ends_with(['K', 'M', 'G', 'T']) { "i" } else { "" };
    if text.is_empty() {
        Some(0)
    } else {
        ballast_control::quantity::bytes_of(&json!(format!("{amount}{suffix}")))
    }
}

/// The cluster's values win, except that a zero or an empty one only fills a gap.
pub(crate) fn merged(own: &BackupStorage, shared: &BackupStorage) -> BackupStorage {
    let mut merged = json!(shared);
    for (name, value) in json!(own).as_object().into_iter().flatten() {
        let is_zero = [json!(0), json!(""), json!(false)].contains(value) || value["name"] == "";
        if !is_zero || merged[name].is_null() {
            merged[name] = value.clone();
        }
    }
    BackupStorage::deserialize(merged).unwrap_or_else(|_| own.clone())
}

fn secret_name(properties: &BackupStorage, field: &str) -> Option<String> {
    json!(properties)[field]["name"].as_str().filter(|name| !name.is_empty()).map(String::from)
}

/// Reads the Secrets that `properties` name, in the place of any that `secrets` has for the same field.
pub(crate) async fn read_secrets(
    reader: &Reader,
    namespace: &str,
    properties: &BackupStorage,
    secrets: &mut Secrets,
) -> Result<()> {
    for field in SECRET_FIELDS {
        if let Some(name) = secret_name(properties, field) {
            secrets.remove(field);
            secrets.extend(reader.get(kind::SECRET, namespace, &name).await?.map(|secret| (field, secret)));
        }
    }
    Ok(())
}

/// `default_prefix` is the cluster's name.
pub(crate) fn destination(
    properties: &BackupStorage,
    secrets: &Secrets,
    default_prefix: &str,
    path: &str,
) -> Result<Destination, Finding> {
    let properties = &BackupStorage {
        prefix: Some(given(properties.prefix.as_ref()).unwrap_or(default_prefix).into()),
        ..properties.clone()
    };
    let mut faults = review(properties, path).into_iter().chain(review_whole(properties, path));
    faults.find(Finding::is_error).map_or(Ok(()), Err)?;
    let text = |text: &Option<String>| given(text.as_ref()).map(String::from);
    let count = |number: i64| u32::try_from(number).unwrap_or(u32::MAX);
    let transfers = Some(count(properties.concurrent_transfers)).filter(|transfers| *transfers > 0);
    let rate = bandwidth(&properties.transfer_max_bandwidth);
    let mut storage = Storage {
        provider: properties.storage_provider.map_or_default(provider),
        bucket: text(&properties.bucket_name).unwrap_or_default(),
        prefix: text(&properties.prefix).unwrap_or_default(),
        endpoint: endpoint(properties),
        region: text(&properties.region).filter(|region| region != "default"),
        skip_verification: properties.ssl_verify == Some(false),
        kms_key: text(&properties.kms_key_id),
        class: text(&properties.storage_class),
        bytes_per_second: rate.map(|rate| rate.saturating_mul(transfers.unwrap_or(1).into())),
        transfers: transfers.map(|transfers| transfers as usize),
        ..Storage::default()
    };
    Shelf { properties, secrets, path }.fill(&mut storage)?;
    let grace_days =
        count(properties.backup_grace_period_in_days.filter(|days| *days > 0).unwrap_or(GRACE_DAYS));
    let retention = Retention {
        max_count: count(properties.max_backup_count),
        max_age_days: count(properties.max_backup_age),
        grace_days,
    };
    Ok(Destination { storage, retention })
}

pub(crate) fn provider(given: StorageProvider) -> Provider {
    match given {
        StorageProvider::GoogleStorage => Provider::Google,
        StorageProvider::AzureBlobs => Provider::Azure,
        _ => Provider::S3,
    }
}

fn endpoint(properties: &BackupStorage) -> Option<String> {
    let given = given(properties.host.as_ref())?;
    let host = bare_host(given);
    let has_port = host.rsplit(']').next().is_some_and(|end| end.contains(':'));
    let port =
        properties.port.filter(|port| *port > 0 && !has_port).map_or_default(|port| format!(":{port}"));
    let secure = properties.secure == Some(true) || given.trim().starts_with("https://");
    match properties.storage_provider? {
        StorageProvider::S3 | StorageProvider::GoogleStorage => None,
        StorageProvider::AzureBlobs => Some(format!("{host}{port}")),
        _ => Some(format!("{}://{host}{port}", if secure { "https" } else { "http" })),
    }
}

pub(crate) struct Shelf<'a> {
    pub properties: &'a BackupStorage,
    pub secrets: &'a Secrets,
    pub path: &'a str,
}

impl Shelf<'_> {
    pub fn fill(&self, storage: &mut Storage) -> Result<(), Finding> {
        let [credentials, authorities, key] = SECRET_FIELDS;
        if let Some(secret) = self.secret(credentials)?.filter(|secret| !secret.data.is_empty()) {
            let profile = given(self.properties.api_profile.as_ref());
            let parsed = Credentials::parse(
                storage.provider,
                &self.text(credentials, secret, "credentials")?,
                profile,
            );
            storage.credentials = parsed.map_err(|fault| {
                let cause = format!("The credentials in Secret {} {fault}.", secret.metadata.name);
                self.error("InvalidCredentials", credentials, cause, "Correct them.")
            })?;
        }
        if let Some(pem) = self.entry(authorities, self.properties.ca_secret_ref.as_ref(), "ca.crt")? {
            let cause = "It holds no certificate.".into();
            pki::details(&pem)
                .map_err(|_| self.error("InvalidCertificate", authorities, cause, "Give one as PEM."))?;
            storage.authorities = pem;
        }
        if let Some(text) = self.entry(key, self.properties.sse_customer_key_secret_ref.as_ref(), "key")? {
            if !BASE64_STANDARD.decode(text.trim()).is_ok_and(|bytes| bytes.len() == 32) {
                let (cause, fix) =
                    ("It is not 256 bits in base64.", "Make one with `openssl rand -base64 32`.");
                return Err(self.error("InvalidCredentials", key, cause.into(), fix));
            }
            storage.customer_key = Some(text.trim().into());
        }
        Ok(())
    }

    fn secret(&self, field: &str) -> Result<Option<&Secret>, Finding> {
        let Some(name) = secret_name(self.properties, field) else { return Ok(None) };
        let missing = || {
            let cause = format!("Secret {name} does not exist.");
            self.error("SecretMissing", field, cause, "Create it, or remove the reference.")
        };
        self.secrets.get(field).ok_or_else(missing).map(Some)
    }

    fn entry(
        &self,
        field: &str,
        reference: Option<&SecretKeyRef>,
        usual: &str,
    ) -> Result<Option<String>, Finding> {
        let key = reference.and_then(|reference| given(reference.key.as_ref())).unwrap_or(usual);
        self.secret(field)?.map(|secret| self.text(field, secret, key)).transpose()
    }

    fn text(&self, field: &str, secret: &Secret, key: &str) -> Result<String, Finding> {
        let cause = format!("Secret {} has no text under the key {key}.", secret.metadata.name);
        secret.text(key).ok_or_else(|| self.error("KeyMissing", field, cause, "Add it, as UTF-8."))
    }

    fn error(&self, code: &str, field: &str, cause: String, fix: &str) -> Finding {
        Finding::error(code, format!("{}.{field}.name", self.path), cause, fix)
    }
}

/// The bucket of the one K8ssandraCluster with `spec.medusa` among some manifests, which also hold what it names.
pub fn of_manifests(manifests: &[Value]) -> Result<Storage> {
    let mut clusters =
        manifests.iter().filter(|one| one["kind"] == "K8ssandraCluster" && one["spec"]["medusa"].is_object());
    let (Some(cluster), None) = (clusters.next(), clusters.next()) else {
        return Err(anyhow!("the files must hold exactly one K8ssandraCluster that has spec.medusa"));
    };
    let find = |kind: &str, name: &str| {
        manifests.iter().find(|one| one["kind"] == kind && one["metadata"]["name"] == name)
    };
    let read = |spec: &Value| {
        Option::<BackupStorage>::deserialize(&spec["storageProperties"]).map(Option::unwrap_or_default)
    };
    let medusa = &cluster["spec"]["medusa"];
    let mut properties = read(medusa)?;
    if let Some(name) = medusa["medusaConfigurationRef"]["name"].as_str().filter(|name| !name.is_empty()) {
        let shared = find(CONFIGURATION.name, name)
            .with_context(|| format!("the files lack MedusaConfiguration {name}"))?;
        properties = merged(&properties, &read(&shared["spec"])?);
    }
    let secret =
        |field| Some((field, Secret::of_manifest(find("Secret", &secret_name(&properties, field)?)?)));
    let secrets = SECRET_FIELDS.into_iter().filter_map(secret).collect();
    let name = cluster["metadata"]["name"].as_str().unwrap_or_default();
    Ok(destination(&properties, &secrets, name, FIELD).map_err(|finding| anyhow!("{finding}"))?.storage)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn storage(properties: &Value) -> Result<Storage> {
        let shared = json!({"storageProvider": "s3_compatible", "bucketName": "shared", "host": "store", "port": 9000,
            "storageSecretRef": {"name": "key"}, "transferMaxBandwidth": "1MB/s"});
        let medusa = json!({"medusaConfigurationRef": {"name": "shared"}, "storageProperties": properties});
        let credentials = "[default]\naws_access_key_id = id\naws_secret_access_key = secret";
        of_manifests(&[
            json!({"kind": "K8ssandraCluster", "metadata": {"name": "demo"}, "spec": {"medusa": medusa}}),
            json!({"kind": "MedusaConfiguration", "metadata": {"name": "shared"}, "spec": {"storageProperties": shared}}),
            json!({"kind": "Secret", "metadata": {"name": "key"}, "stringData": {"credentials": credentials}}),
            json!({"kind": "Secret", "metadata": {"name": "empty"}}),
        ])
    }

    #[test]
    fn the_clusters_values_win_unless_they_are_zero() {
        let merged =
            storage(&json!({"bucketName": "own", "port": 0, "storageSecretRef": {"name": ""}})).unwrap();
        assert_eq!(
            (merged.to_string(), merged.endpoint.unwrap()),
            ("s3://own/demo".into(), "http://store:9000".into())
        );
        assert!(matches!(merged.credentials, Credentials::Aws { .. }) && !merged.skip_verification);
        assert_eq!(
            merged.bytes_per_second,
            Some(50 << 20),
            "the CRD's default counts as the cluster's value"
        );
        assert!(storage(&json!({"sslVerify": false})).unwrap().skip_verification);
        assert!(
            storage(&json!({"storageSecretRef": {"name": "empty"}})).unwrap().credentials
                == Credentials::Ambient
        );
    }

    #[test]
    fn hosts_and_rates_are_read_as_people_write_them() {
        for (host, endpoint) in
            [("https://s3.test/", "https://s3.test:9000"), ("[::1]:81", "http://[::1]:81")]
        {
            assert_eq!(storage(&json!({"host": host})).unwrap().endpoint.unwrap(), endpoint);
        }
        let rates = ["50MB/s", "1.5 GiB/s", "250kb/s", "1024", "0", "fast"].map(bandwidth);
        assert_eq!(rates, [Some(50 << 20), Some(3 << 29), Some(250 << 10), Some(1024), Some(0), None]);
    }

    #[test]
    fn a_fault_names_its_field() {
        for (properties, field) in [
            (json!({"prefix": "a"}), "prefix"),
            (json!({"bucketName": "s3://bucket"}), "bucketName"),
            (json!({"host": "store/../other?"}), "host"),
            (json!({"credentialsType": "role-based"}), "credentialsType"),
            (json!({"caSecretRef": {"name": "key"}}), "caSecretRef.name"),
            (
                json!({"sseCustomerKeySecretRef": {"name": "key", "key": "credentials"}}),
                "sseCustomerKeySecretRef.name",
            ),
            (json!({"storageSecretRef": {"name": "absent"}}), "storageSecretRef.name"),
        ] {
            let said = storage(&properties).unwrap_err().to_string();
            assert!(said.starts_with(&format!("{FIELD}.{field}:")), "{said}");
        }
    }
}
