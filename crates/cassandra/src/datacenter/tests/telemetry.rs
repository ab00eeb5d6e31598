//! What `telemetry` and `networking` become.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::resolve;
use crate::datacenter::{applied::Applied, objects};

fn vector(components: &Value) -> Value {
    json!({"telemetry": {"vector": {"enabled": true, "scrapeInterval": "1m", "components": components}}})
}

#[test]
fn a_pipeline_gets_only_the_offered_components_that_it_reads() {
    let config = "address = \"0.0.0.0:9598\"\n[sinks.out.buffer]\nmax_events = 9";
    let sinks = json!([{"name": "out", "type": "prometheus_exporter", "inputs": ["cassandra_metrics"], "config": config}]);
    let model = resolve(&vector(&json!({"sinks": sinks}))).accepted().unwrap().clone();
    let shape = objects::shape(&model, &model.racks[0]);
    assert_eq!(shape.template["spec"]["containers"][1]["name"], "server-system-logger");
    assert_snapshot!(shape.config["vector.toml"].as_str().unwrap());
}

#[test]
fn what_could_not_be_served_is_refused_by_its_field() {
    let metrics = |given: Value| json!({"telemetry": {"cassandra": given}});
    for (spec, field) in [
        (
            vector(&json!({"sinks": [{"name": "a", "type": "b", "config": "token = secret"}]})),
            "spec.telemetry.vector",
        ),
        (metrics(json!({"endpoint": {"port": "http"}})), "spec.telemetry.cassandra.endpoint.port"),
        (metrics(json!({"endpoint": {"tls": {"ca.crt": "/a"}}})), "spec.telemetry.cassandra.endpoint.tls"),
        (metrics(json!({"relabels": [{"regex": "("}]})), "spec.telemetry.cassandra.relabels[0].regex"),
        (json!({"additionalSeeds": ["a,b"]}), "spec.additionalSeeds[0]"),
        (json!({"networking": {"nodePort": {"native": 70000}}}), "spec.networking.nodePort.native"),
    ] {
        let findings = resolve(&spec).findings;
        assert!(
            findings[0].is_error() && findings[0].field == field && !findings[0].cause.contains("secret"),
            "{findings:?}"
        );
    }
}

#[test]
fn the_monitor_finds_the_port_through_the_service_of_all_pods() {
    let telemetry = json!({"prometheus": {"enabled": true, "commonLabels": {"release": "a"}}, "cassandra": {"endpoint": {"port": "9500"}}});
    let all = objects::all(&resolve(&json!({"telemetry": telemetry})).model.unwrap(), &Applied::default());
    let monitor = &all.iter().find(|object| object.kind.name == "ServiceMonitor").unwrap().body;
    let is_selected = |object: &&ballast_control::Object| {
        ballast_control::merge::contains(
            &object.body["metadata"]["labels"],
            &monitor["spec"]["selector"]["matchLabels"],
        )
    };
    let [service] = all.iter().filter(is_selected).collect::<Vec<_>>()[..] else { panic!("{monitor}") };
    let port = service.body["spec"]["ports"]
        .as_array()
        .unwrap()
        .iter()
        .find(|port| port["name"] == monitor["spec"]["endpoints"][0]["port"]);
    assert_eq!(
        (&port.unwrap()["targetPort"], &monitor["metadata"]["labels"]["release"]),
        (&json!(9500), &json!("a"))
    );
}
