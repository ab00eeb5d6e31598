//! `bucketDNS`: a Service for each bucket, so that clients may put its name into the host's.

use ballast_control::{Action, Object, kind};
use ballast_core_api::Finding;
use serde_json::json;

use crate::{
    Plan,
    model::{Model, SHARED_SERVICE},
    objects::{ROLE_LABEL, pod::serves_buckets_by_name},
    observe::Observed,
};

const FIELD: &str = "spec.features.bucketDNS";
const ROLE: &str = "bucket";
/// Each is also a name in the certificate, which travels with every handshake.
const MOST: usize = 256;

pub(super) fn plan(model: &Model, observed: &Observed, plan: &mut Plan) {
    let live = observed.services_of(ROLE);
    plan.applied.bucket_services = live.iter().map(|service| service.name.clone()).collect();
    let mut warn =
        |cause: String, fix: &str| plan.findings.push(Finding::warning("NoEffect", FIELD, cause, fix));
    if model.bucket_dns && !plan.applied.has_shared_service() {
        warn(
            "Only the tenant that has Service minio can give buckets names.".into(),
            "Use path-style addresses.",
        );
    }
    // A server that does not know the domain would take the object's folder for the bucket.
    if !model.bucket_dns || !observed.pods.iter().all(|pod| serves_buckets_by_name(model, &pod.spec)) {
        return plan.prune(&live);
    }
    let Some(buckets) = &observed.servers.buckets else { return };
    let own = [
        SHARED_SERVICE.into(),
        model.own_service(),
        model.headless_service(),
        model.console_service(),
        model.kes_service(),
    ];
    let fits = |name: &&String| {
        name.starts_with(|first: char| first.is_ascii_lowercase())
            && !name.contains('.')
            && !own.contains(name)
    };
    let (mut named, mut unnamed): (Vec<_>, Vec<_>) = buckets.iter().partition(fits);
    named.sort_by_key(|name| !plan.applied.bucket_services.contains(*name));
    unnamed.extend(named.split_off(named.len().min(MOST)));
    if let Some(first) = unnamed.first() {
        let cause = format!(
            "{} buckets get no Service, {first} among them: no Service can have the name, or {MOST} have one.",
            unnamed.len()
        );
        warn(cause, "Use path-style addresses for them.");
    }
    for name in named {
        let spec = json!({"type": "ExternalName", "externalName": model.full_name(SHARED_SERVICE)});
        let service = Object::new(
            kind::SERVICE,
            &model.namespace,
            name,
            json!({"metadata": {"labels": {ROLE_LABEL: ROLE}}, "spec": spec}),
        );
        plan.push_side_concern(FIELD, Action::Apply(service));
    }
    plan.prune(&live);
}
