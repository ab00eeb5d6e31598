//! A bucket or a claim, as both APIs name one.

use std::net::IpAddr;

use anyhow::Result;
use ballast_backup::{Credentials, Provider, Storage};
use ballast_control::{Reader, kind, live::Bare, secret::Secret};
use ballast_core_api::Finding;
use ballast_etcd_api::v1alpha2::{Location, S3Location};
use http::Uri;

/// Where an errand's pod mounts a claim.
pub(super) const CLAIM_DIR: &str = "/snapshots";

/// The folder to write in, or the file to read.
pub(super) fn path(location: &Location) -> String {
    let given = location.s3.as_ref().map(|s3| &s3.key).or(location.pvc.as_ref().map(|pvc| &pvc.sub_path));
    let parts = given.and_then(Option::as_deref).unwrap_or_default().split('/');
    parts.filter(|part| !["", "."].contains(part)).collect::<Vec<_>>().join("/")
}

/// `is_file` for one that is read.
pub(super) fn review(location: &Location, is_file: bool, field: &str) -> Option<Finding> {
    let error = |code, name: &str, cause: &str, fix: &str| {
        Some(Finding::error(code, format!("{field}{name}"), cause, fix))
    };
    let path_field = match (&location.s3, &location.pvc) {
        (Some(s3), None) if endpoint(s3).is_err() => {
            return error(
                "InvalidValue",
                ".s3.endpoint",
                "It is not a URL.",
                "Give one such as https://s3.example.com.",
            );
        }
        (Some(s3), None)
            if s3.bucket.is_empty()
                || s3.bucket.contains(|c: char| !c.is_ascii_alphanumeric() && !"-._".contains(c)) =>
        {
            return error(
                "InvalidValue",
                ".s3.bucket",
                "It is not the name of a bucket.",
                "Put any folder in key.",
            );
        }
        (None, Some(pvc)) if pvc.claim_name.is_empty() => {
            return error("Required", ".pvc.claimName", "It is empty.", "Name a claim.");
        }
        (Some(_), None) => ".s3.key",
        (None, Some(_)) => ".pvc.subPath",
        _ => return error("InvalidValue", "", "It must name one place.", "Set either s3 or pvc."),
    };
    let path = path(location);
    if path.split('/').any(|part| part == "..") || path.contains(char::is_control) {
        return error(
            "InvalidPath",
            path_field,
            "It must stay inside the bucket or the claim.",
            "Remove the `..`.",
        );
    }
    (is_file && path.is_empty())
        .then(|| error("Required", path_field, "It must name the snapshot's file.", "Set it."))?
}

/// The URL, and whether the bucket is in its host name. `None` stands for Amazon's own.
fn endpoint(s3: &S3Location) -> Result<Option<(String, bool)>, ()> {
    let given = s3.endpoint.trim().trim_end_matches('/');
    if given.is_empty() {
        return Ok(None);
    }
    let (scheme, rest) = given.split_once("://").unwrap_or(("https", given));
    let url = format!("{scheme}://{rest}")
        .parse::<Uri>()
        .ok()
        .filter(|url| url.query().is_none() && !rest.contains('@'));
    let host = url.as_ref().and_then(Uri::host).filter(|_| ["http", "https"].contains(&scheme)).ok_or(())?;
    // No name below an address or a Service resolves.
    let is_leaf =
        !host.contains('.') || host.parse::<IpAddr>().is_ok() || host.split('.').any(|label| label == "svc");
    let in_path = s3.force_path_style == Some(true) || is_leaf || s3.bucket.contains(['.', '_']);
    Ok(Some(if in_path {
        (format!("{scheme}://{rest}"), false)
    } else {
        (format!("{scheme}://{}.{rest}", s3.bucket), true)
    }))
}

/// With no prefix. The finding is about what the location names.
pub(super) async fn open(
    location: &Location,
    namespace: &str,
    field: &str,
    reader: &Reader,
) -> Result<Result<Storage, Finding>> {
    let Some(s3) = &location.s3 else {
        let name = location.pvc.as_ref().map_or("", |pvc| &pvc.claim_name);
        let missing = Finding::error(
            "TargetMissing",
            format!("{field}.pvc.claimName"),
            format!("Claim {name} does not exist."),
            "Create it.",
        );
        let storage =
            Storage { provider: Provider::Directory, bucket: CLAIM_DIR.into(), ..Storage::default() };
        // It has no label of ours, so no watch shows it.
        return Ok(reader
            .get_live::<Bare>(kind::CLAIM, namespace, name)
            .await?
            .map(|_| storage)
            .ok_or(missing));
    };
    let (endpoint, virtual_host) = endpoint(s3).ok().flatten().unzip();
    let mut storage = Storage {
        bucket: s3.bucket.clone(),
        region: s3.region.clone().filter(|region| !region.is_empty()),
        authorities: reader.authority_for(endpoint.as_deref(), namespace).await?,
        endpoint,
        virtual_host: virtual_host == Some(true),
        ..Storage::default()
    };
    let Some(name) = s3.credentials_secret_ref.get() else { return Ok(Ok(storage)) };
    let fault = |code, cause: String| {
        let fix = "It needs the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.";
        Ok(Err(Finding::error(code, format!("{field}.s3.credentialsSecretRef.name"), cause, fix)))
    };
    let Some(secret) = reader.get::<Secret>(kind::SECRET, namespace, name).await? else {
        return fault("SecretMissing", format!("Secret {name} does not exist."));
    };
    storage.authorities.extend(["\n".into(), secret.text("ca.crt").unwrap_or_default()]);
    let Some((key_id, key)) = secret.text("AWS_ACCESS_KEY_ID").zip(secret.text("AWS_SECRET_ACCESS_KEY"))
    else {
        return fault("KeyMissing", format!("Secret {name} lacks a key."));
    };
    match Credentials::aws(&key_id, &key, secret.text("AWS_SESSION_TOKEN")) {
        Ok(credentials) => Ok(Ok(Storage { credentials, ..storage })),
        Err(why) => fault("InvalidCredentials", format!("The credentials in Secret {name} {why}.")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_bucket_is_in_the_host_only_where_that_can_resolve() {
        for (given, url) in [
            ("s3.example.com/", "https://store.s3.example.com"),
            ("http://minio:9000", "http://minio:9000"),
            ("https://minio.db.svc.cluster.local", "https://minio.db.svc.cluster.local"),
            ("http://10.0.0.1:9000", "http://10.0.0.1:9000"),
        ] {
            let s3 = S3Location { endpoint: given.into(), bucket: "store".into(), ..S3Location::default() };
            assert_eq!(endpoint(&s3).unwrap().unwrap().0, url);
        }
    }

    #[test]
    fn a_location_names_one_place_and_stays_inside_it() {
        let field = |location: Value| {
            review(&serde_json::from_value(location).unwrap(), true, "").map(|fault| fault.field)
        };
        assert_eq!(field(json!({"pvc": {"claimName": "a", "subPath": "/b//c.db"}})), None);
        assert_eq!(field(json!({})).unwrap(), "");
        for path in ["", "b/../../c.db"] {
            assert_eq!(field(json!({"pvc": {"claimName": "a", "subPath": path}})).unwrap(), ".pvc.subPath");
        }
        let s3 = json!({"endpoint": "ftp://a", "bucket": "b", "credentialsSecretRef": {}});
        assert_eq!(field(json!({"s3": s3})).unwrap(), ".s3.endpoint");
    }
}
