//! What a Tenant means: its defaults, its names, and everything that can be wrong with it.

pub mod edit;
mod env_file;
pub mod environment;
pub mod erasure;
mod features;
mod in_force;
mod kes;
mod pool;
mod tls;

use std::collections::BTreeSet;

use ballast_control::{Resolved, Settings};
use ballast_core_api::{Finding, LocalRef};
use ballast_minio_api::{Tenant, TenantSpec};

use environment::Sources;
pub use features::{Bucket, Domains, Policy};
pub use kes::{DEFAULT_KES_IMAGE, KES_AUTHORITY_FILE, KES_PORT, Kes};
pub use pool::{Paths, Pool, Shape};
pub use tls::{CERTS_DIR, Certificate, ExternalSecret, Issuer, Role, Tls};

/// Upstream's default release, from the registry that still has it.
pub const DEFAULT_IMAGE: &str = "quay.io/minio/minio:RELEASE.2025-04-08T15-41-24Z";
/// The Service whose name has no tenant in it, so that only one tenant in a namespace can have it.
pub const SHARED_SERVICE: &str = "minio";
pub const TENANT_LABEL: &str = "v1.min.io/tenant";
pub const SERVER_CONTAINER: &str = "minio";
pub const INIT_CONTAINER: &str = "prepare";

#[derive(Clone)]
pub struct Model {
    pub name: String,
    pub namespace: String,
    pub settings: Settings,
    pub image: String,
    pub scheduler: Option<String>,
    pub paths: Paths,
    pub pools: Vec<Pool>,
    pub tls: Tls,
    pub environment: Sources,
    pub sftp: bool,
    pub domains: Domains,
    pub buckets: Vec<Bucket>,
    pub bucket_dns: bool,
    /// The buckets that have a Service, whose names the certificate must cover.
    pub bucket_services: BTreeSet<String>,
    pub policies: Vec<Policy>,
    pub kes: Option<Kes>,
    /// Empty unless Prometheus is to scrape them.
    pub metrics_paths: Vec<String>,
    /// The field and the Secret of each user.
    pub users: Vec<(String, String)>,
    /// For the fields that pass into objects as they are.
    pub spec: TenantSpec,
}

pub fn resolve(tenant: &Tenant, settings: &Settings) -> Resolved<Model> {
    let spec = &tenant.spec;
    let name = tenant.metadata.name.clone().unwrap_or_default();
    let mut findings = Vec::new();
    check_name(&name, &mut findings);
    let tls = Tls::resolve(tenant, settings, &mut findings);
    let users = spec.users.iter().enumerate();
    let mut model = Model {
        namespace: tenant.metadata.namespace.clone().unwrap_or_default(),
        settings: settings.clone(),
        image: given(spec.image.as_ref()).unwrap_or(DEFAULT_IMAGE).into(),
        scheduler: given(tenant.scheduler.as_ref().map(|scheduler| &scheduler.name)).map(String::from),
        paths: Paths::resolve(spec, &mut findings),
        pools: pool::resolve(&name, spec, &mut findings),
        environment: Sources::resolve(spec, &mut findings),
        sftp: spec.features.as_ref().and_then(|features| features.enable_sftp) == Some(true),
        domains: Domains::resolve(spec, tls.scheme(), &mut findings),
        buckets: features::buckets(spec, &mut findings),
        bucket_dns: false,
        bucket_services: BTreeSet::new(),
        policies: features::policies(spec, &mut findings),
        kes: Kes::resolve(spec, &mut findings),
        metrics_paths: features::metrics_paths(spec, &mut findings),
        users: users
            .filter_map(|(index, user)| Some((format!("spec.users[{index}]"), user.get()?.into())))
            .collect(),
        spec: spec.clone(),
        tls,
        name,
    };
    model
        .tls
        .external
        .extend(model.kes.iter().flat_map(|kes| kes.serving.iter().chain(&kes.client)).cloned());
    model.bucket_dns = features::bucket_dns(&model, &mut findings);
    features::check(&model, &mut findings);
    tls::check_subject(&model, &mut findings);
    if !findings.iter().any(Finding::is_error) {
        pool::check_pods(&model, &mut findings);
        environment::check_spec(&model, &mut findings);
    }
    Resolved::new(model, findings)
}

impl Model {
    pub fn own_service(&self) -> String {
        format!("{}-minio", self.name)
    }

    pub fn headless_service(&self) -> String {
        format!("{}-hl", self.name)
    }

    pub fn console_service(&self) -> String {
        format!("{}-console", self.name)
    }

    pub fn full_name(&self, service: &str) -> String {
        format!("{service}.{}", self.bucket_domain())
    }

    pub fn pod_host(&self, pod: &str) -> String {
        format!("{pod}.{}", self.full_name(&self.headless_service()))
    }

    pub fn pod_names(&self) -> impl Iterator<Item = String> {
        self.pools.iter().flat_map(Pool::pod_names)
    }

    /// Whether there are several servers, which then have to find and trust each other.
    pub fn is_distributed(&self) -> bool {
        self.pod_names().nth(1).is_some()
    }

    pub fn pool_arguments(&self) -> String {
        self.pools.iter().map(|pool| self.pool_argument(pool)).collect::<Vec<_>>().join(" ")
    }

    /// The server knows a pool by this text, so it is upstream's to the byte.
    pub fn pool_argument(&self, pool: &Pool) -> String {
        let drives = self.paths.drives(pool.shape.volumes);
        let pods = match pool.shape.servers {
            1 if !self.is_distributed() => return drives,
            1 => format!("{}-0", pool.set),
            servers => format!("{}-{{0...{}}}", pool.set, servers - 1),
        };
        format!("{}://{}{drives}", self.tls.scheme(), self.pod_host(&pods))
    }

    /// The domain of the namespace's Services.
    pub fn bucket_domain(&self) -> String {
        format!("{}.svc.{}", self.namespace, self.settings.cluster_domain)
    }

    pub fn is_scraped(&self) -> bool {
        !self.metrics_paths.is_empty()
    }

    pub fn scrape_job(&self, path: usize) -> String {
        format!("{}-{}-minio-job-{path}", self.name, self.namespace)
    }
}

/// An empty string means unset.
pub fn given(text: Option<&String>) -> Option<&str> {
    text.map(String::as_str).filter(|text| !text.is_empty())
}

pub fn named(reference: Option<&LocalRef>) -> Option<String> {
    reference?.get().map(String::from)
}

pub fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        && !text.starts_with('-')
        && !text.ends_with('-')
}

fn check_name(name: &str, findings: &mut Vec<Finding>) {
    if !is_dns_label(&format!("{name}-console"))
        || !name.starts_with(|first: char| first.is_ascii_lowercase())
    {
        let cause = format!("No Service can be called {name}-console.");
        let fix = "Use at most 55 lower-case letters, digits and dashes, beginning with a letter.";
        findings.push(Finding::error("InvalidName", "metadata.name", cause, fix));
    }
}
