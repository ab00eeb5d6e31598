//! The Kubernetes objects of a tenant, under upstream's names.

mod certificates;
pub mod kes;
pub mod pod;

use ballast_control::{Object, digest, kind, secret};
use ballast_core_api::StringMap;
use serde_json::{Value, json};

pub use certificates::{CERTIFICATE, PRIVATE_KEY, REALM, ca_bundle, certificate_secret, certificates_copy};

use crate::applied::Applied;
use crate::client::PORT;
use crate::model::environment::{Snapshot, Variables};
use crate::model::{Model, Pool, SHARED_SERVICE, TENANT_LABEL, given};

pub const POOL_LABEL: &str = "v1.min.io/pool";
/// On a claim: which drives of which pool it was made for. It guards the data should the Applied record be lost.
pub const LAYOUT_ANNOTATION: &str = "ballast.dev/minio-layout";
/// On a claim or a StatefulSet: a digest of the claim templates in the spec, which Kubernetes cannot change later.
pub const CLAIMS_ANNOTATION: &str = "ballast.dev/minio-claims";
/// On a claim: its pool was emptied, and has left the tenant.
pub const DRAINED_ANNOTATION: &str = "ballast.dev/minio-drained";
/// On a Service that comes and goes: what it is for.
pub const ROLE_LABEL: &str = "ballast.dev/role";
/// A ConfigMap that says which tenant Service `minio` is for. It outlives the tenant, as the data does.
pub const RESERVATION: &str = "ballast.minio-service";
const SFTP_PORT: u16 = 8022;

/// Everything, as far as it can be known without a cluster.
pub fn all(model: &Model, applied: &Applied) -> Vec<Object> {
    let snapshot = Snapshot { secret: unread_snapshot(model), variables: Variables::new() };
    let sets = model.pools.iter().map(|pool| {
        let recorded = applied.pool(&pool.shape.name).and_then(|record| record.template.clone());
        stateful_set(model, pool, &recorded.unwrap_or_else(|| pod::template(model, pool, applied, &snapshot)))
    });
    let reservation = applied.has_shared_service().then(|| reservation(model));
    let services = s3_services(model, applied).into_iter().chain([console_service(model)]);
    let kes = model.kes.iter().flat_map(|wanted| kes::objects(model, wanted, "", ""));
    reservation.into_iter().chain(prerequisites(model)).chain(kes).chain(sets).chain(services).collect()
}

/// Stands for the snapshot of the environment, whose real name ends in a digest of its content.
pub fn unread_snapshot(model: &Model) -> String {
    format!("{}-env", model.name)
}

/// What pods need before they start.
pub fn prerequisites(model: &Model) -> Vec<Object> {
    let mut ports = vec![port(model, "minio", PORT, PORT)];
    ports.extend(
        model.sftp.then(|| json!({"name": "sftp-minio", "port": SFTP_PORT, "targetPort": SFTP_PORT})),
    );
    let spec = json!({"clusterIP": "None", "publishNotReadyAddresses": true, "ports": ports});
    let mut objects = vec![service(model, &model.headless_service(), json!({"spec": spec}))];
    if given(model.spec.service_account_name.as_ref()).is_none() {
        let body = json!({"metadata": {"labels": {TENANT_LABEL: model.name}}});
        objects.push(Object::new(kind::SERVICE_ACCOUNT, &model.namespace, &service_account(model), body));
    }
    objects
}

/// The first is the one that clients are expected to use, and takes the spec's exposure and metadata.
pub fn s3_services(model: &Model, applied: &Applied) -> Vec<Object> {
    let ports = [port(model, "minio", s3_port(model), PORT)];
    let metadata = model.spec.service_metadata.clone().unwrap_or_default();
    let main = json!({
        "metadata": {"labels": metadata.minio_service_labels, "annotations": metadata.minio_service_annotations},
        "spec": {"ports": ports, "type": model.spec.expose_services.as_ref().map(|exposed| service_type(exposed.minio))},
    });
    if applied.has_shared_service() {
        vec![
            service(model, SHARED_SERVICE, main),
            service(model, &model.own_service(), json!({"spec": {"ports": ports}})),
        ]
    } else {
        vec![service(model, &model.own_service(), main)]
    }
}

pub fn console_service(model: &Model) -> Object {
    let ports = [port(model, "console", console_port(model), console_port(model))];
    let metadata = model.spec.service_metadata.clone().unwrap_or_default();
    let body = json!({
        "metadata": {"labels": metadata.console_service_labels, "annotations": metadata.console_service_annotations},
        "spec": {"ports": ports, "type": model.spec.expose_services.as_ref().map(|exposed| service_type(exposed.console))},
    });
    service(model, &model.console_service(), body)
}

pub fn reservation(model: &Model) -> Object {
    Object::new(kind::CONFIG_MAP, &model.namespace, RESERVATION, json!({"data": {"tenant": model.name}}))
        .kept()
}

pub fn snapshot_secret(model: &Model, snapshot: &Snapshot) -> Object {
    let entries: Vec<_> =
        snapshot.variables.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    let mut secret = secret::object(&model.namespace, &snapshot.secret, &entries);
    secret.body["immutable"] = json!(true);
    secret
}

pub fn stateful_set(model: &Model, pool: &Pool, template: &Value) -> Object {
    let (mut labels, mut annotations) = pool_metadata(model, pool);
    labels.extend([(TENANT_LABEL.into(), model.name.clone()), (POOL_LABEL.into(), pool.shape.name.clone())]);
    annotations.insert(CLAIMS_ANNOTATION.into(), claims_digest(model, pool));

    let drive = |name: String| {
        let mut claim = claim_template(model, pool, &pool.spec.volume_claim_template);
        claim["metadata"]["name"] = json!(name);
        claim["metadata"]["annotations"][LAYOUT_ANNOTATION] = json!(layout(model, pool));
        claim
    };
    let for_side_cars = model.spec.side_cars.iter().flat_map(|side_cars| &side_cars.volume_claim_templates);
    let claims: Vec<_> = pool
        .volume_names()
        .map(drive)
        .chain(for_side_cars.map(|claim| claim_template(model, pool, claim)))
        .collect();
    let body = json!({
        "metadata": {"labels": labels, "annotations": annotations},
        "spec": {
            "replicas": pool.shape.servers,
            "serviceName": model.headless_service(),
            "podManagementPolicy": "Parallel",
            "updateStrategy": {"type": "OnDelete"},
            "selector": {"matchLabels": selector(model, pool)},
            "template": template,
            "volumeClaimTemplates": claims,
        },
    });
    Object::new(kind::STATEFUL_SET, &model.namespace, &pool.set, body)
}

/// The pool's position, its size and its drives.
pub fn layout(model: &Model, pool: &Pool) -> String {
    format!("{}: {} servers, {}", pool.field, pool.shape.servers, model.paths.drives(pool.shape.volumes))
}

pub fn claims_digest(model: &Model, pool: &Pool) -> String {
    let for_side_cars = model.spec.side_cars.clone().unwrap_or_default().volume_claim_templates;
    digest(&json!([layout(model, pool), pool.spec.volume_claim_template, for_side_cars]))
}

/// Manifests in the wild give a claim a wrong `kind`, a status and more; only these parts mean anything.
fn claim_template(model: &Model, pool: &Pool, claim: &Value) -> Value {
    let metadata = &claim["metadata"];
    let mut template = json!({
        "metadata": {"name": metadata["name"], "labels": metadata["labels"], "annotations": metadata["annotations"]},
        "spec": claim["spec"],
    });
    template["metadata"]["annotations"][CLAIMS_ANNOTATION] = json!(claims_digest(model, pool));
    template
}

pub fn selector(model: &Model, pool: &Pool) -> StringMap {
    [
        (TENANT_LABEL, model.name.clone()),
        (POOL_LABEL, pool.shape.name.clone()),
        ("v1.min.io/console", model.console_service()),
    ]
    .map(|(label, value)| (label.into(), value))
    .into()
}

fn pool_metadata(model: &Model, pool: &Pool) -> (StringMap, StringMap) {
    let mut metadata = model.spec.pools_metadata.clone().unwrap_or_default();
    metadata.labels.extend(pool.spec.pod.labels.clone());
    metadata.annotations.extend(pool.spec.pod.annotations.clone());
    (metadata.labels, metadata.annotations)
}

fn service(model: &Model, name: &str, mut body: Value) -> Object {
    body["metadata"]["labels"][TENANT_LABEL] = json!(model.name);
    body["spec"]["selector"] = json!({TENANT_LABEL: model.name});
    Object::new(kind::SERVICE, &model.namespace, name, body)
}

/// Ingresses pick ports by these names.
fn port(model: &Model, name: &str, port: u16, target: u16) -> Value {
    json!({"name": format!("{}-{name}", model.tls.scheme()), "port": port, "targetPort": target})
}

fn service_type(exposed: Option<bool>) -> &'static str {
    if exposed == Some(true) { "LoadBalancer" } else { "ClusterIP" }
}

fn service_account(model: &Model) -> String {
    given(model.spec.service_account_name.as_ref()).map_or_else(|| format!("{}-sa", model.name), String::from)
}

pub fn s3_port(model: &Model) -> u16 {
    if model.tls.enabled() { 443 } else { 80 }
}

fn console_port(model: &Model) -> u16 {
    if model.tls.enabled() { pod::TLS_CONSOLE_PORT } else { 9090 }
}
