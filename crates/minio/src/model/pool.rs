//! Pools, and where their drives are.

use std::collections::BTreeSet;

use ballast_control::quantity;
use ballast_core_api::Finding;
use ballast_minio_api::{self as api, TenantSpec};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CERTS_DIR, INIT_CONTAINER, Model, SERVER_CONTAINER, erasure, given, is_dns_label};

/// A StatefulSet's name has to fit into a label, with a hash after it.
const LONGEST_SET_NAME: usize = 52;
/// Far beyond any real pool. It keeps a slip of the finger from becoming millions of claims.
const MOST_SERVERS: i32 = 1024;
const MOST_VOLUMES: i32 = 256;

#[derive(Clone, Debug)]
pub struct Pool {
    pub shape: Shape,
    /// The name of its StatefulSet.
    pub set: String,
    pub field: String,
    pub spec: api::Pool,
    /// The spec no longer has it, and it still holds data.
    pub leaving: bool,
}

/// What decides which claims a pool's data is on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub name: String,
    pub servers: u32,
    pub volumes: u32,
    /// May be empty.
    pub claim: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Paths {
    pub mount: String,
    /// Empty, or with a slash before it and none after.
    pub sub: String,
}

impl Pool {
    pub fn pod_names(&self) -> impl Iterator<Item = String> {
        (0..self.shape.servers).map(|ordinal| format!("{}-{ordinal}", self.set))
    }

    pub fn volume_names(&self) -> impl Iterator<Item = String> {
        (0..self.shape.volumes).map(|index| format!("{}{index}", self.shape.claim))
    }

    pub fn drive_size(&self) -> &Value {
        &self.spec.volume_claim_template["spec"]["resources"]["requests"]["storage"]
    }

    pub fn claim_names(&self) -> impl Iterator<Item = String> {
        self.pod_names().flat_map(|pod| self.volume_names().map(move |volume| format!("{volume}-{pod}")))
    }
}

impl Paths {
    pub(super) fn resolve(spec: &TenantSpec, findings: &mut Vec<Finding>) -> Self {
        let mount = given(spec.mount_path.as_ref()).unwrap_or("/export");
        let sub = given(spec.sub_path.as_ref()).unwrap_or_default().trim_matches('/');
        // The server splits its arguments at spaces, expands braces, and reads each drive as a URL.
        let plain = |path: &str| {
            path.chars().all(|c| c.is_alphanumeric() || "/-_.+@=~".contains(c))
                && path.split('/').all(|part| part != ".." && part != ".")
                && !path.contains("//")
        };
        let free = |path: &str| {
            let directory = format!("{}/", path.trim_end_matches('/'));
            !CERTS_DIR.starts_with(&directory) && !path.starts_with(CERTS_DIR) && directory != "/ballast/"
        };
        if !(mount.starts_with('/') && plain(mount) && free(mount)) {
            let cause = format!("Drives cannot be mounted at {mount:?}.");
            let fix =
                "Use an absolute path of letters, digits and dashes outside /tmp/certs, such as /export.";
            findings.push(Finding::error("InvalidPath", "spec.mountPath", cause, fix));
        }
        if !plain(sub) {
            let cause = format!("{sub:?} is not a plain directory inside a drive.");
            let fix = "Use letters, digits, dashes and slashes, such as /data.";
            findings.push(Finding::error("InvalidPath", "spec.subPath", cause, fix));
        }
        Self { mount: mount.into(), sub: if sub.is_empty() { String::new() } else { format!("/{sub}") } }
    }

    pub fn mounts(&self, volumes: u32) -> Vec<String> {
        match volumes {
            1 => vec![self.mount.clone()],
            _ => (0..volumes).map(|index| format!("{}{index}", self.mount)).collect(),
        }
    }

    /// One server's drives, in the server's notation.
    pub fn drives(&self, volumes: u32) -> String {
        match volumes {
            1 => format!("{}{}", self.mount.trim_end_matches('/'), self.sub),
            _ => format!("{}{{0...{}}}{}", self.mount, volumes - 1, self.sub),
        }
    }
}

pub(super) fn resolve(tenant: &str, spec: &TenantSpec, findings: &mut Vec<Finding>) -> Vec<Pool> {
    if spec.pools.is_empty() {
        findings.push(Finding::error("NoPools", "spec.pools", "There is no pool.", "Add one."));
    }
    let mut pools: Vec<Pool> = Vec::new();
    for (index, given_pool) in spec.pools.iter().enumerate() {
        let name = given(Some(&given_pool.name)).map_or_else(|| format!("ss-{index}"), String::from);
        let shape = Shape {
            servers: given_pool.servers.clamp(1, MOST_SERVERS).unsigned_abs(),
            volumes: given_pool.volumes_per_server.clamp(1, MOST_VOLUMES).unsigned_abs(),
            claim: given_pool.volume_claim_template["metadata"]["name"].as_str().unwrap_or_default().into(),
            name,
        };
        let (set, field) = (format!("{tenant}-{}", shape.name), format!("spec.pools[{index}]"));
        let pool = Pool { shape, set, field, spec: given_pool.clone(), leaving: false };
        check_pool_name(&pool, &pools, findings);
        check_size(&pool, spec.pools.len() > 1, findings);
        check_claim(&pool, findings);
        pools.push(pool);
    }
    pools
}

fn check_pool_name(pool: &Pool, earlier: &[Pool], findings: &mut Vec<Finding>) {
    let field = format!("{}.name", pool.field);
    if !is_dns_label(&pool.set) || pool.set.len() > LONGEST_SET_NAME {
        let cause = format!("No StatefulSet can be called {}.", pool.set);
        let fix = "Use lower-case letters, digits and dashes: at most 51 in the tenant's and the pool's name together.";
        findings.push(Finding::error("InvalidName", field, cause, fix));
    } else if earlier.iter().any(|other| other.set == pool.set) {
        let cause = format!("Two pools are called {}.", pool.shape.name);
        findings.push(Finding::error("DuplicateName", field, cause, "Rename this one."));
    }
}

fn check_size(pool: &Pool, one_of_several: bool, findings: &mut Vec<Finding>) {
    let counts = [
        ("servers", pool.spec.servers, MOST_SERVERS),
        ("volumesPerServer", pool.spec.volumes_per_server, MOST_VOLUMES),
    ];
    if let Some((field, count, most)) =
        counts.into_iter().find(|(_, count, most)| !(1..=*most).contains(count))
    {
        let (field, fix) = (format!("{}.{field}", pool.field), format!("Use 1 to {most}."));
        return findings.push(Finding::error("InvalidCount", field, format!("It is {count}."), fix));
    }
    let Shape { servers, volumes, .. } = pool.shape;
    let (cause, fix) = if erasure::set_sizes(servers, volumes).is_empty() {
        (
            format!(
                "{servers} servers of {volumes} drives cannot be cut evenly into erasure sets of 2 to 16 drives."
            ),
            "Use counts that a number from 2 to 16 divides, such as 4 servers of 4 drives.",
        )
    } else if one_of_several && (servers, volumes) == (1, 1) {
        (
            "A single drive cannot be one of several pools.".into(),
            "Give each pool two drives or more, or make a new tenant.",
        )
    } else {
        return;
    };
    findings.push(Finding::error("ImpossibleLayout", &pool.field, cause, fix));
}

fn check_claim(pool: &Pool, findings: &mut Vec<Finding>) {
    let claim = &pool.spec.volume_claim_template["spec"];
    let mut refuse = |field: &str, cause: &str, fix: &str| {
        findings.push(Finding::error(
            "InvalidClaim",
            format!("{}.volumeClaimTemplate.{field}", pool.field),
            cause,
            fix,
        ));
    };
    if !pool.volume_names().all(|name| is_dns_label(&name)) {
        refuse("metadata.name", "It cannot name a volume.", "Use lower-case letters, digits and dashes.");
    }
    if quantity::bytes_of(&claim["resources"]["requests"]["storage"]).is_none_or(|bytes| bytes == 0) {
        refuse("spec.resources.requests.storage", "A drive has no size.", "Give one, such as 10Gi.");
    }
    if claim["accessModes"].as_array().is_none_or(Vec::is_empty) {
        refuse("spec.accessModes", "A drive has no access mode.", "Use [ReadWriteOnce].");
    }
    if claim["volumeMode"] == "Block" {
        refuse("spec.volumeMode", "MinIO needs a file system.", "Remove it.");
    }
}

/// Kubernetes accepts a StatefulSet with these faults, and then creates no pod.
pub(super) fn check_pods(model: &Model, findings: &mut Vec<Finding>) {
    let spec = &model.spec;
    let side_cars = spec.side_cars.clone().unwrap_or_default();
    let containers: Vec<_> = listed("spec.initContainers", &spec.init_containers)
        .chain(listed("spec.sideCars.containers", &side_cars.containers))
        .collect();
    let mut taken = BTreeSet::from([SERVER_CONTAINER, INIT_CONTAINER].map(String::from));
    check_unique(
        containers.iter().map(|(field, container)| (field, &container["name"])),
        &mut taken,
        findings,
    );

    let volumes = listed("spec.additionalVolumes", &spec.additional_volumes)
        .chain(listed("spec.sideCars.volumes", &side_cars.volumes));
    let claims = listed("spec.sideCars.volumeClaimTemplates", &side_cars.volume_claim_templates);
    let volumes: Vec<_> =
        volumes.chain(claims.map(|(field, claim)| (field + ".metadata", &claim["metadata"]))).collect();
    let mut mounts: Vec<_> = listed("spec.additionalVolumeMounts", &spec.additional_volume_mounts).collect();
    for (field, container) in &containers {
        let own = container["volumeMounts"].as_array().into_iter().flatten().enumerate();
        mounts.extend(own.map(|(index, mount)| (format!("{field}.volumeMounts[{index}]"), mount)));
    }

    let mut found = Vec::new();
    for pool in &model.pools {
        let mut taken: BTreeSet<_> = pool.volume_names().chain([model.certificates_volume()]).collect();
        check_unique(volumes.iter().map(|(field, volume)| (field, &volume["name"])), &mut taken, &mut found);
        for (field, mount) in &mounts {
            if !taken.contains(mount["name"].as_str().unwrap_or_default()) {
                let cause = format!("The pods of pool {} have no volume {}.", pool.shape.name, mount["name"]);
                found.push(Finding::error(
                    "UnknownVolume",
                    field,
                    cause,
                    "Add it to spec.additionalVolumes.",
                ));
            }
        }
        // One pool's findings stand for all.
        if !found.is_empty() {
            return findings.append(&mut found);
        }
    }
}

fn listed<'a, T>(
    field: &'a str,
    list: &'a [ballast_core_api::Core<T>],
) -> impl Iterator<Item = (String, &'a Value)> {
    list.iter().enumerate().map(move |(index, entry)| (format!("{field}[{index}]"), &**entry))
}

fn check_unique<'a>(
    names: impl Iterator<Item = (&'a String, &'a Value)>,
    taken: &mut BTreeSet<String>,
    findings: &mut Vec<Finding>,
) {
    for (field, name) in names {
        if !taken.insert(name.as_str().unwrap_or_default().into()) {
            let cause = format!("The pods already have one called {name}.");
            findings.push(Finding::error("DuplicateName", format!("{field}.name"), cause, "Rename it."));
        }
    }
}
