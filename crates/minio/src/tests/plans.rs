//! The decisions that guard a tenant's data and its service.

use ballast_control::{
    Action, DIGEST_ANNOTATION, Driver, Object, ObjectRef, digest,
    directive::{Directives, Leave},
    kind,
    live::Meta,
    merge,
};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{model, pool, tenant};
use crate::{
    Plan, Subject, TENANT, Tenants,
    applied::Applied,
    model::{
        Model, edit,
        environment::{Document, Documents},
        erasure,
    },
    objects::DRAINED_ANNOTATION,
    observe::{Observed, Reservation},
};

const SETTINGS: &str = "MINIO_ROOT_USER=root\nMINIO_ROOT_PASSWORD=password\n";

/// A tenant without TLS, and the cluster as it looks to the planner.
struct Site {
    spec: Value,
    before: Option<Model>,
    applied: Applied,
    observed: Observed,
    directives: Directives,
}

fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

impl Site {
    fn serving() -> Self {
        Self::with(&json!({}))
    }

    fn with(change: &Value) -> Self {
        let reference = Meta::default().reference(kind::CONFIG_MAP);
        let reservation = Some(Reservation { reference, tenant: "store".into(), lapsed: false });
        let (spec, observed) =
            (json!({"requestAutoCert": false}), Observed { reservation, ..Observed::default() });
        let mut site = Self {
            spec,
            before: None,
            applied: Applied::default(),
            observed,
            directives: Directives::default(),
        };
        merge::overlay(&mut site.spec, change);
        site.configure(SETTINGS);
        site.pass();
        site.start_pods();
        assert!(site.pass().contains("Ready=True"));
        site
    }

    fn configure(&mut self, file: &str) {
        let document = Document { uid: String::new(), entries: [("config.env".into(), file.into())].into() };
        let documents = Documents::from([((kind::SECRET, "settings".into()), document)]);
        self.observed.wanted = Some(model(&self.spec).environment.snapshot("store", &documents));
    }

    fn edit(&mut self, change: &Value) {
        self.before = Some(model(&self.spec));
        merge::overlay(&mut self.spec, change);
    }

    fn plan(&self) -> Plan {
        let (resource, model) = (tenant(&self.spec), model(&self.spec));
        let reference =
            &ObjectRef { kind: TENANT, namespace: "db".into(), name: "store".into(), uid: String::new() };
        let (before, applied, now) = (self.before.as_ref(), &self.applied, Timestamp::UNIX_EPOCH);
        Tenants::plan(
            &Subject {
                reference,
                resource: &resource,
                model: &model,
                before,
                applied,
                directives: &self.directives,
                now,
            },
            &self.observed,
        )
    }

    /// Makes a plan and stores the StatefulSets and snapshots that it applies. Gives its other news.
    fn pass(&mut self) -> String {
        let mut plan = self.plan();
        for step in &plan.steps {
            match &step.action {
                Action::Apply(set) if set.kind == kind::STATEFUL_SET => self.store(set),
                Action::Apply(secret) if secret.kind == kind::SECRET => {
                    let snapshot = self.observed.wanted.clone().unwrap().ok();
                    self.observed
                        .snapshots
                        .extend(snapshot.map(|snapshot| (snapshot.secret.clone(), snapshot)));
                }
                _ => {}
            }
        }
        plan.steps.retain(|step| !matches!(step.action, Action::Apply(_)));
        (self.applied, self.before) = (plan.applied.clone(), None);
        plan.to_string()
    }

    fn store(&mut self, set: &Object) {
        let mut body = set.body.clone();
        let metadata = json!({"uid": set.name(), "annotations": {DIGEST_ANNOTATION: ""}});
        let status = json!({"updateRevision": digest(&body["spec"]["template"])});
        merge::overlay(&mut body, &json!({"metadata": metadata, "status": status}));
        self.observed.sets.retain(|other| other.metadata.name != set.name());
        self.observed.sets.push(parse(body));
    }

    /// Every pod runs its set's template, on a bound claim, and every drive is online.
    fn start_pods(&mut self) {
        let (model, observed) = (model(&self.spec), &mut self.observed);
        let mut servers = Vec::new();
        for (index, pool) in model.pools.iter().enumerate() {
            let set = observed.set(&pool.set).unwrap().clone();
            for name in pool.pod_names() {
                let (mut pod, mut claim) =
                    (set.spec["template"].clone(), set.spec["volumeClaimTemplates"][0].clone());
                let labels = json!({"controller-revision-hash": set.status.update_revision});
                let owners = [json!({"uid": pool.set, "controller": true})];
                merge::overlay(
                    &mut pod["metadata"],
                    &json!({"name": name, "labels": labels, "ownerReferences": owners}),
                );
                pod["status"] = json!({"conditions": [{"type": "Ready", "status": "True"}]});
                let metadata = json!({"name": format!("data0-{name}"), "labels": set.metadata.labels});
                merge::overlay(&mut claim, &json!({"metadata": metadata, "spec": {"volumeName": name}}));
                observed.pods.push(parse(pod));
                observed.claims.push(parse(claim));
                observed.servers.may_stop.insert(name.clone(), true);
                let host = model.pod_host(&name);
                let endpoint = format!("https://{host}/export");
                let drive =
                    json!({"endpoint": endpoint, "state": "ok", "pool_index": index, "availspace": 1000});
                servers.push(json!({"endpoint": host, "drives": [drive]}));
            }
        }
        observed.servers.quorum = Some(true);
        observed.servers.info = Some(parse(
            json!({"servers": servers, "backend": {"standardSCParity": 2, "totalDrivesPerSet": model.pools.iter().map(|pool| pool.shape.servers).collect::<Vec<_>>()}}),
        ));
    }

    /// How many pods are deleted once the StatefulSets have taken what the next plan applies.
    fn restarts(&mut self) -> usize {
        let first = self.pass();
        let restarts = self.pass().matches("delete Pod").count();
        assert!(restarts == 0 || first.contains("Ready=False"), "it was ready before its pods had the edit");
        restarts
    }
}

#[test]
fn new_settings_restart_all_servers_and_new_resources_one() {
    let mut roomier = pool("first", 4, 1);
    roomier["resources"] = json!({"requests": {"memory": "2Gi"}});
    for (change, restarts) in [
        (json!({"env": [{"name": "MINIO_BROWSER", "value": "off"}]}), 4),
        (json!({"pools": [roomier]}), 1),
        (json!({"buckets": [{"name": "logs"}]}), 0),
    ] {
        let mut site = Site::serving();
        site.edit(&change);
        assert_eq!(site.restarts(), restarts, "{change}");
    }
}

#[test]
fn no_server_stops_while_minio_cannot_spare_it() {
    let mut site = Site::serving();
    site.observed.servers.may_stop.values_mut().for_each(|may_stop| *may_stop = false);
    site.edit(&json!({"priorityClassName": "high"}));
    assert_eq!(site.restarts(), 0);
    assert!(site.pass().contains("maintenance check does not let store-first-0 stop"));
}

#[test]
fn no_server_stops_while_a_peer_has_yet_to_find_another() {
    let mut site = Site::serving();
    let servers = &mut site.observed.servers.info.as_mut().unwrap().servers;
    let last = servers[3].endpoint.clone();
    servers[1].network.insert(last, "offline".into());
    site.edit(&json!({"priorityClassName": "high"}));
    assert_eq!(site.restarts(), 0);
    assert!(site.pass().contains("waiting for store-first-3 to serve"));
}

#[test]
fn no_server_stops_for_an_image_or_a_pool_that_has_not_started() {
    for (change, reason) in [
        (json!({"image": "minio:typo"}), "has shown that the new image works"),
        (
            json!({"pools": [pool("first", 4, 1), pool("second", 4, 1)]}),
            "store-second-0 of the new pool has started",
        ),
    ] {
        let mut site = Site::serving();
        site.edit(&change);
        assert_eq!(site.restarts(), 0);
        assert!(site.pass().contains(reason), "{}", site.pass());
    }
}

#[test]
fn an_edited_secret_restarts_nothing_until_that_is_allowed() {
    let mut site = Site::serving();
    site.configure("not an assignment");
    assert_eq!(site.restarts(), 0);
    assert!(site.pass().contains("Ready=True") && site.pass().contains("Warning InvalidConfig"));

    site.configure(&format!("{SETTINGS}MINIO_BROWSER=off"));
    assert_eq!(site.restarts(), 0);
    assert!(site.plan().restart.unwrap().held);
    site.directives.leave = Leave::All;
    assert_eq!(site.restarts(), 4);
}

#[test]
fn an_edit_that_would_hide_data_is_refused_with_or_without_the_record() {
    for change in [
        json!({"subPath": "/other"}),
        json!({"mountPath": "/other"}),
        json!({"pools": [pool("first", 8, 1)]}),
        json!({"pools": [pool("renamed", 4, 1)]}),
        json!({"pools": [pool("earlier", 4, 1), pool("first", 4, 1)]}),
    ] {
        let mut site = Site::serving();
        let before = model(&site.spec);
        site.edit(&change);
        assert!(edit::review(&before, &model(&site.spec), &site.applied)[0].is_error(), "{change}");

        (site.applied, site.before) = (Applied::default(), None);
        let plan = site.plan().to_string();
        assert!(
            plan.contains("Error HidesData") && !plan.contains("StatefulSet") && !plan.contains("\ndelete"),
            "{plan}"
        );
    }
}

#[test]
fn a_held_edit_leaves_the_template_alone_and_a_tenant_that_is_down_takes_it_all_the_same() {
    for change in [json!({"image": "minio:next"}), json!({"priorityClassName": "high"})] {
        let mut site = Site::serving();
        let template = site.observed.sets[0].spec["template"].clone();
        site.directives.leave = Leave::None;
        site.edit(&change);
        assert_eq!((site.restarts(), &site.observed.sets[0].spec["template"]), (0, &template));
        assert!(site.plan().restart.unwrap().held);
        site.observed.pods.iter_mut().for_each(|pod| pod.status.conditions.clear());
        assert_eq!(site.restarts(), 4, "{change}");
    }
}

#[test]
fn a_pool_stays_until_minio_has_emptied_it() {
    let mut site = Site::with(&json!({"pools": [pool("first", 4, 1), pool("second", 4, 1)]}));
    let both = model(&site.spec);
    let tell = |site: &mut Site, first: Value| {
        let drains = [parse(first), parse(json!({}))];
        site.observed.servers.drains =
            both.pools.iter().map(|pool| both.pool_argument(pool)).zip(drains).collect();
        site.pass()
    };
    site.edit(&json!({"pools": [pool("second", 4, 1)]}));
    assert_eq!(edit::review(&both, &model(&site.spec), &site.applied), []);
    assert!(tell(&mut site, json!({})).contains("call Drain { pool: \"first\" }"));
    let begun = "2027-01-01T00:00:00Z";
    for state in [json!({"startTime": begun}), json!({"startTime": begun, "complete": true, "failed": true})]
    {
        assert!(!tell(&mut site, state).contains("delete") && site.restarts() == 0);
    }
    assert!(site.pass().contains("Error DrainFailed"));

    assert_eq!(tell(&mut site, json!({"complete": true})).matches("patch PersistentVolumeClaim").count(), 4);
    for claim in &mut site.observed.claims[..4] {
        claim.metadata.annotations.insert(DRAINED_ANNOTATION.into(), String::new());
    }
    site.pass();
    let plan = site.pass();
    assert!(
        plan.contains("delete StatefulSet store-first")
            && !plan.contains("delete Persistent")
            && !plan.contains("Error"),
        "{plan}"
    );
    assert_eq!(site.pass().matches("delete Pod store-second").count(), 4);
}

#[test]
fn the_budget_follows_the_drives_that_are_online() {
    let needed = |servers, offline: usize| {
        let mut site = Site::with(&json!({"pools": [pool("first", servers, 1)]}));
        let info = site.observed.servers.info.as_mut().unwrap();
        info.backend.parity = erasure::default_parity(servers.unsigned_abs());
        info.servers[..offline].iter_mut().for_each(|server| server.drives[0].state = "offline".into());
        site.plan().steps.into_iter().find_map(|step| match step.action {
            Action::Apply(object) if object.kind == kind::DISRUPTION_BUDGET => {
                object.body["spec"]["minAvailable"].as_u64()
            }
            _ => None,
        })
    };
    assert_eq!(
        [needed(1, 0), needed(2, 0), needed(4, 0), needed(4, 1), needed(16, 0), needed(16, 1)],
        [None, Some(1), Some(3), Some(4), Some(12), Some(13)]
    );
}

#[test]
fn a_claim_grows_and_nothing_else_about_it_changes() {
    let site = Site::serving();
    let refusal = |claim: Value| {
        let mut edited = pool("first", 4, 1);
        merge::overlay(&mut edited["volumeClaimTemplate"]["spec"], &claim);
        edit::review(&model(&site.spec), &model(&json!({"pools": [edited]})), &site.applied)
            .pop()
            .map(|finding| finding.code)
    };
    let asking = |bytes| json!({"resources": {"requests": {"storage": bytes}}});
    assert_eq!(refusal(asking("2Gi")), None);
    assert_eq!(
        [refusal(asking("1Mi")).unwrap(), refusal(json!({"storageClassName": "other"})).unwrap()],
        ["StorageShrinks", "Immutable"]
    );
}

#[test]
fn a_server_gets_new_drives_only_if_it_is_down_and_the_others_can_fill_them() {
    let mut site = Site::serving();
    site.directives.replace = Some("store-first-1".into());
    assert!(site.plan().to_string().contains("it is a working server"));
    site.observed.pods[1].status.conditions.clear();
    site.observed.servers.info.as_mut().unwrap().servers.remove(1);
    assert!(site.plan().to_string().contains("could not rebuild"));
    site.observed.servers.others_can_read = true;
    let plan = site.plan().to_string();
    assert!(
        plan.contains("delete PersistentVolumeClaim data0-store-first-1\nabandon Pod store-first-1"),
        "{plan}"
    );
}

#[test]
fn service_minio_never_passes_to_another_tenant() {
    let mut site = Site::serving();
    site.observed.reservation.as_mut().unwrap().tenant = "other".into();
    site.pass();
    site.observed.reservation = None;
    let plan = site.plan().to_string();
    assert!(plan.contains("apply Service store-minio") && plan.contains("SharedServiceTaken"), "{plan}");
    assert!(!plan.contains("apply Service minio\n") && !plan.contains("create ConfigMap"), "{plan}");
}
