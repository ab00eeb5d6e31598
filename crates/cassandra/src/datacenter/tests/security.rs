//! Certificates that Ballast issues, edits of encryption, and Secrets that are injected.

use ballast_control::{
    pki::{self, Pair, Usage, YEAR},
    secret::Secret,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{plans::serving, resolve};
use crate::datacenter::{
    applied::Applied,
    edits,
    issued::{self, Issued, Step},
    objects,
};

fn internode(options: &Value) -> Value {
    json!({"config": {"cassandra-yaml": {"server_encryption_options": options}}})
}

#[test]
fn only_a_section_without_a_keystore_of_its_own_gets_the_issued_one() {
    for (options, keystore) in [
        (json!({"internode_encryption": "all"}), json!("/etc/cassandra/issued-keystore.p12")),
        (
            json!({"internode_encryption": "dc", "keystore": "/etc/encryption/node-keystore.jks"}),
            json!("/etc/cassandra/issued-keystore.p12"),
        ),
        (json!({"internode_encryption": "all", "keystore": "/own"}), json!("/own")),
        (
            json!({"internode_encryption": "all", "keystore": "/etc/encryption-own/ks"}),
            json!("/etc/encryption-own/ks"),
        ),
        (json!({"internode_encryption": "none"}), Value::Null),
    ] {
        let model = resolve(&internode(&options)).accepted().unwrap().clone();
        assert_eq!(model.node.settings.yaml["server_encryption_options"]["keystore"], keystore);
        let template = objects::shape(&model, &model.racks[0]).template.to_string();
        assert_eq!(template.contains("shop-east-node-tls"), keystore.to_string().contains("issued"));
    }
}

#[test]
fn a_running_ring_turns_encryption_on_in_steps_or_not_at_all() {
    let [listening, both, only] = [("none", true), ("all", true), ("all", false)]
        .map(|(scope, optional)| internode(&json!({"internode_encryption": scope, "optional": optional})));
    let mut stopped = only.clone();
    stopped["stopped"] = json!(true);
    let ported = json!({"networking": {"nodePort": {"internode": 30002}}});
    let plain = json!({});
    let between_racks = internode(&json!({"internode_encryption": "rack"}));
    let trusting = internode(&json!({"internode_encryption": "all", "truststore": "/both"}));
    let own = internode(&json!({"internode_encryption": "all", "truststore": "/both", "keystore": "/own"}));
    for (before, after, is_refused) in [
        (&plain, &only, true),
        (&plain, &both, true),
        (&only, &plain, true),
        (&plain, &ported, true),
        (&between_racks, &only, true),
        (&only, &own, true),
        (&own, &only, true),
        (&only, &trusting, false),
        (&trusting, &own, false),
        (&plain, &stopped, false),
        (&plain, &listening, false),
        (&listening, &both, false),
        (&both, &only, false),
    ] {
        let world = serving(before);
        let running = &world.datacenters[0];
        let findings = edits::review(&running.model, &resolve(after).model.unwrap(), &running.applied);
        assert_eq!(
            findings.first().map(|finding| &*finding.code),
            is_refused.then_some("WouldSplitRing"),
            "{after}"
        );
    }
}

#[test]
fn a_step_of_encryption_heeds_pods_that_lag_and_other_datacenters() {
    let [listening, both, across] = [("none", true), ("all", true), ("dc", false)]
        .map(|(scope, optional)| internode(&json!({"internode_encryption": scope, "optional": optional})));
    let fix = |before: &Value, after: &Value, change: fn(&mut Applied)| {
        let mut running = serving(before).datacenters.remove(0);
        change(&mut running.applied);
        edits::review(&running.model, &resolve(after).model.unwrap(), &running.applied).pop().map(|it| it.fix)
    };
    let lagging = fix(&listening, &both, |applied| applied.outgoing_encryption.push(Value::Null));
    assert!(lagging.unwrap().starts_with("Wait until"));
    assert_eq!(fix(&json!({}), &across, |_| ()), None);
    assert!(fix(&json!({}), &across, |applied| applied.shares_ring = true).unwrap().contains("three edits"));
}

#[test]
fn a_new_authority_is_trusted_before_it_signs_and_the_old_one_goes_last() {
    let (model, now) = (resolve(&json!({})).model.unwrap(), Timestamp::now());
    let [old, new] = ["old", "new"].map(|name| pki::new_authority(name, 20 * YEAR).unwrap());
    let next = |trusted: &[&Pair], signer: &Pair, loaded, alone| {
        let leaf = pki::issue(signer, &issued::identity(&model), Usage::Both, YEAR).unwrap();
        let trusted: String = trusted.iter().map(|pair| pair.certificate.as_str()).collect();
        let data = json!({"ca.crt": trusted, "tls.crt": leaf.certificate, "version": now});
        let mounted = Some(Secret::of_manifest(&json!({"stringData": data})));
        let issued = Issued { authorities: Some(new.certificate.clone()), mounted };
        issued.next(&model, loaded, alone, now).map(|(step, due)| (step, now.duration_until(due).as_mins()))
    };
    assert_eq!(next(&[&old], &old, true, true), Some((Step::Trust, 0)));
    assert_eq!(next(&[&old, &new], &old, false, true), None);
    assert_eq!(next(&[&old, &new], &old, true, true), Some((Step::Sign, 0)));
    assert_eq!(next(&[&old, &new], &old, true, false), Some((Step::Sign, 15)));
    assert_eq!(next(&[&old, &new], &new, true, true), Some((Step::DropOthers, 0)));
    let (step, minutes) = next(&[&new], &new, true, true).unwrap();
    assert_eq!((step, SignedDuration::from_mins(minutes).as_hours() / 24), (Step::Sign, 243));
}

#[test]
fn an_injected_secret_is_mounted_into_the_containers_that_it_names() {
    let list = json!([{"name": "app.login", "path": "/etc/secrets/app", "containers": ["cassandra"]}]);
    let spec = |text: &str| json!({"podTemplateSpec": {"metadata": {"annotations": {"k8ssandra.io/inject-secret": text}}}});
    let model = resolve(&spec(&list.to_string())).model.unwrap();
    let pod = objects::shape(&model, &model.racks[0]).template["spec"].take();
    let has = |list: &str, text: &str| pod[list].to_string().contains(text);
    assert!(has("volumes", r#""secretName":"app.login""#) && has("containers", "/etc/secrets/app"));
    assert!(!has("initContainers", "/etc/secrets"));
    assert_eq!(resolve(&spec("login")).findings[0].code, "Malformed");
}
