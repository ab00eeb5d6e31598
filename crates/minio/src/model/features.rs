//! Buckets, policies, domains and scraping, and the fields that have no effect.

use std::net::Ipv4Addr;

use ballast_control::digest;
use ballast_core_api::Finding;
use ballast_minio_api::{PrometheusOperator, TenantSpec};
use reqwest::Url;
use serde_json::{Value, json};

use super::{Model, given};

#[derive(Clone, Debug)]
pub struct Bucket {
    pub field: String,
    pub name: String,
    pub region: Option<String>,
    pub object_lock: bool,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub field: String,
    pub name: String,
    /// MinIO respells a document, so its `ID` tells which one it has.
    pub document: Value,
}

/// How the tenant is reached from outside.
#[derive(Clone, Debug, Default)]
pub struct Domains {
    pub hosts: Vec<String>,
    pub server_url: Option<String>,
    pub console_url: Option<String>,
}

/// A bad name is only a warning, so that one bucket never holds up the others.
pub(super) fn buckets(spec: &TenantSpec, findings: &mut Vec<Finding>) -> Vec<Bucket> {
    let mut buckets: Vec<Bucket> = Vec::new();
    for (index, bucket) in spec.buckets.iter().enumerate() {
        let (field, name) = (format!("spec.buckets[{index}]"), bucket.name.clone());
        if !is_bucket_name(&name) {
            let cause = format!("{name:?} is not a bucket name, so this bucket is not made.");
            let fix = "Use 3 to 63 lower-case letters, digits, dots and dashes, with a letter or digit at each end.";
            findings.push(Finding::warning("InvalidBucket", field, cause, fix));
        } else if buckets.iter().any(|earlier| earlier.name == name) {
            let cause = format!("Bucket {name} is listed twice, and only its first entry counts.");
            findings.push(Finding::warning("NoEffect", field, cause, "Remove this one."));
        } else {
            let region = given(bucket.region.as_ref()).map(String::from);
            buckets.push(Bucket { field, name, region, object_lock: bucket.object_lock == Some(true) });
        }
    }
    buckets
}

pub(super) fn policies(spec: &TenantSpec, findings: &mut Vec<Finding>) -> Vec<Policy> {
    let mut policies: Vec<Policy> = Vec::new();
    for (index, given) in spec.policies.iter().enumerate() {
        let (field, name, mut document) =
            (format!("spec.policies[{index}]"), given.name.clone(), json!(given.document));
        if name.is_empty() || name.contains(|c: char| c == ',' || c.is_whitespace()) {
            let cause = format!("{name:?} cannot name a policy, so this one is not made.");
            findings.push(Finding::warning("InvalidName", field, cause, "Use no commas and no spaces."));
        } else if policies.iter().any(|earlier| earlier.name == name) {
            let cause = format!("Policy {name} is listed twice, and only its first entry counts.");
            findings.push(Finding::warning("NoEffect", field, cause, "Remove this one."));
        } else {
            document["Version"] = json!(document["Version"].as_str().unwrap_or("2012-10-17"));
            document["ID"] = json!(format!("ballast-{}", digest(&document)));
            document.as_object_mut().map(|fields| fields.remove("Id"));
            policies.push(Policy { field, name, document });
        }
    }
    policies
}

pub(super) fn metrics_paths(spec: &TenantSpec, findings: &mut Vec<Finding>) -> Vec<String> {
    const FIELD: &str = "spec.prometheusOperatorScrapeMetricsPaths";
    let paths = spec
        .prometheus_operator_scrape_metrics_paths
        .iter()
        .map(|path| format!("/{}", path.trim().trim_start_matches('/')));
    match (
        spec.prometheus_operator.as_ref().is_some_and(|wish| *wish != PrometheusOperator::Switch(false)),
        paths.len(),
    ) {
        (true, 0) => return vec!["/minio/v2/metrics/cluster".into()],
        (true, _) => return paths.collect(),
        (false, 0) => {}
        (false, _) => findings.push(Finding::warning(
            "NoEffect",
            FIELD,
            "Nothing is scraped.",
            "Set prometheusOperator to true.",
        )),
    }
    Vec::new()
}

pub(super) fn bucket_dns(model: &Model, findings: &mut Vec<Finding>) -> bool {
    let wishes = [
        model.spec.features.as_ref().and_then(|all| all.bucket_dns),
        model.spec.s3.as_ref().and_then(|all| all.bucket_dns),
    ];
    let domain = model.bucket_domain();
    let nested = model
        .domains
        .hosts
        .iter()
        .find(|host| are_nested(host, &domain))
        .filter(|_| wishes.contains(&Some(true)));
    findings.extend(nested.map(|host| {
        let cause = format!("MinIO does not start with both {host} and {domain} as domains.");
        Finding::warning("NoEffect", "spec.features.bucketDNS", cause, "Remove that domain.")
    }));
    wishes.contains(&Some(true)) && nested.is_none()
}

fn are_nested(one: &str, other: &str) -> bool {
    one.ends_with(&format!(".{other}")) || other.ends_with(&format!(".{one}"))
}

fn is_bucket_name(name: &str) -> bool {
    (3..=63).contains(&name.len())
        && name.split('.').all(super::is_dns_label)
        && name.parse::<Ipv4Addr>().is_err()
}

impl Domains {
    pub(super) fn resolve(spec: &TenantSpec, scheme: &str, findings: &mut Vec<Finding>) -> Self {
        let Some(domains) = spec.features.as_ref().and_then(|features| features.domains.as_ref()) else {
            return Self::default();
        };
        let mut parse = |field: &str, text: &str, may_have_path: bool| {
            let full = if text.contains("://") { text.into() } else { format!("{scheme}://{text}") };
            let url = Url::parse(&full).ok().filter(|url| {
                let plain = url.username().is_empty() && url.query().is_none() && url.fragment().is_none();
                plain && ["http", "https"].contains(&url.scheme()) && (may_have_path || url.path() == "/")
            });
            if url.is_none() {
                let (cause, fix) =
                    (format!("{text:?} is no address."), "Write it like https://s3.example.com.");
                findings.push(Finding::error(
                    "InvalidDomain",
                    format!("spec.features.domains.{field}"),
                    cause,
                    fix,
                ));
            }
            Some((full, url?.host_str()?.to_owned()))
        };
        let console = given(domains.console.as_ref()).and_then(|text| parse("console", text, true));
        let servers = domains.minio.iter().enumerate().filter(|(_, text)| !text.is_empty());
        let servers: Vec<_> =
            servers.filter_map(|(index, text)| parse(&format!("minio[{index}]"), text, false)).collect();

        let mut hosts: Vec<String> = Vec::new();
        for (_, host) in &servers {
            if let Some(other) = hosts.iter().find(|other| are_nested(host, other)) {
                let cause =
                    format!("One of {other} and {host} lies inside the other, where it reads as a bucket.");
                findings.push(Finding::error(
                    "InvalidDomain",
                    "spec.features.domains.minio",
                    cause,
                    "Remove one.",
                ));
            } else if !hosts.contains(host) {
                hosts.push(host.clone());
            }
        }
        let server_url = servers.into_iter().next().map(|(url, _)| url);
        Self { hosts, server_url, console_url: console.map(|(url, _)| url) }
    }
}

pub(super) fn check(model: &Model, findings: &mut Vec<Finding>) {
    let spec = &model.spec;
    if model.sftp && !model.tls.enabled() {
        let cause = "SFTP takes its host key from the TLS certificate, and there is none.";
        let fix = "Set requestAutoCert to true, or name an externalCertSecret.";
        findings.push(Finding::error("SftpNeedsTls", "spec.features.enableSFTP", cause, fix));
    }
    for (field, value, allowed) in [
        ("imagePullPolicy", &spec.image_pull_policy, &["IfNotPresent", "Always", "Never"][..]),
        ("podManagementPolicy", &spec.pod_management_policy, &["Parallel", "OrderedReady"]),
    ] {
        if let Some(value) = given(value.as_ref()).filter(|value| !allowed.contains(value)) {
            let (cause, fix) = (format!("{value:?} is unknown."), format!("Use {}.", allowed.join(" or ")));
            findings.push(Finding::error("InvalidValue", format!("spec.{field}"), cause, fix));
        }
    }
    let unnamed = model.pools.iter().filter(|pool| pool.spec.name.is_empty());
    let unnamed = unnamed.map(|pool| {
        (pool.field.clone(), format!("Pools now have names. This one is called {}.", pool.shape.name))
    });
    let old_root = super::named(spec.creds_secret.as_ref()).map(|_| {
        ("spec.credsSecret".into(), "Upstream has removed it. It still gives the root credentials.".into())
    });
    let dated = unnamed.chain(old_root);
    findings.extend(
        dated.map(|(field, cause)| Finding::warning("Dated", field, cause, "Run `ballast convert`.")),
    );
    let inert = inert_fields(model).into_iter().filter(|(is_set, ..)| *is_set);
    findings.extend(
        inert.map(|(_, field, cause)| {
            Finding::warning("NoEffect", format!("spec.{field}"), cause, "Remove it.")
        }),
    );
    for pool in model.pools.iter().filter(|pool| pool.spec.reclaim_storage == Some(true)) {
        let (cause, fix) = ("Claims always outlive their tenant.", "Remove it, and delete claims yourself.");
        findings.push(Finding::warning("NoEffect", format!("{}.reclaimStorage", pool.field), cause, fix));
    }
}

/// Whether each is set, its path, and why it has no effect.
fn inert_fields(model: &Model) -> [(bool, &'static str, &'static str); 6] {
    const OBSOLETE: &str = "It belongs to an old release of MinIO's operator, and has no effect.";
    const ORDERED: &str = "Servers need each other in order to start, so they always start in parallel.";
    let spec = &model.spec;
    let services = spec.service_metadata.clone().unwrap_or_default();
    let for_kes = !services.kes_service_labels.is_empty() || !services.kes_service_annotations.is_empty();
    let ordered = spec.pod_management_policy.as_deref() == Some("OrderedReady");
    [
        (spec.log.is_some(), "log", OBSOLETE),
        (spec.prometheus.is_some(), "prometheus", OBSOLETE),
        (spec.console.is_some(), "console", OBSOLETE),
        (
            for_kes && spec.kes.is_none(),
            "serviceMetadata",
            "There is no Service for KES, so its labels and annotations have no effect.",
        ),
        (ordered && model.pools.iter().any(|pool| pool.shape.servers > 1), "podManagementPolicy", ORDERED),
        (
            spec.cert_expiry_alert_threshold.is_some() && model.tls.external.is_empty(),
            "certExpiryAlertThreshold",
            "It is about certificates of your own, and there are none.",
        ),
    ]
}
