//! The CEL rules, each shown refusing something.

use serde_json::{Value, json};

use super::server::{Server, assert_refused, resource};

const COZYSTACK: &str = "etcd-operator.cozystack.io/v1alpha2";

fn etcd(name: &str, spec: &Value) -> Value {
    let mut cluster = resource(COZYSTACK, "EtcdCluster", name, spec);
    cluster["spec"]["version"] = json!("3.5.21");
    cluster
}

fn restore_from(source: &Value) -> Value {
    json!({"restore": {"source": source}})
}

#[tokio::test]
async fn an_etcd_cluster_that_cannot_work_is_refused() {
    let server = Server::start("etcd-new").await;
    let (secret, memory) = (json!({"name": "a"}), json!({"medium": "Memory"}));
    let issued = json!({"serverIssuerRef": {"name": "a"}});
    let bucket = json!({"endpoint": "a", "bucket": "a", "credentialsSecretRef": secret});
    let snapshot = restore_from(&json!({"pvc": {"claimName": "a", "subPath": "a.db"}}));
    let cases = [
        (json!({"storage": memory, "replicas": 0}), "cannot pause"),
        (json!({"storage": {"medium": "Memory", "size": 0}}), "size above 0"),
        (json!({"storage": memory, "bootstrap": snapshot}), "restored into memory"),
        (json!({"auth": {"enabled": true, "rootCredentialsSecretRef": secret}}), "needs tls.client"),
        (
            json!({"auth": {"enabled": true}, "tls": {"client": {"serverSecretRef": secret}}}),
            "needs auth.root",
        ),
        (json!({"tls": {"client": {}}}), "either serverSecretRef or certManager"),
        (
            json!({"tls": {"client": {"certManager": issued, "operatorClientSecretRef": secret}}}),
            "instead of",
        ),
        (json!({"tls": {"peer": {}}}), "either secretRef or certManager"),
        (json!({"bootstrap": restore_from(&json!({}))}), "either s3 or pvc"),
        (json!({"bootstrap": restore_from(&json!({"s3": bucket}))}), "key must name"),
        (json!({"bootstrap": restore_from(&json!({"pvc": {"claimName": "a"}}))}), "subPath must name"),
    ];
    for (spec, reason) in cases {
        assert_refused(server.try_out(&etcd("a", &spec)).await, reason);
    }
    for spec in [json!({"storage": memory}), json!({"replicas": 0}), json!({"auth": {}})] {
        server.try_out(&etcd("a", &spec)).await.unwrap();
    }
}

#[tokio::test]
async fn what_an_etcd_cluster_was_created_with_cannot_change() {
    let server = Server::start("etcd-edit").await;
    let with_name = |name: &str| {
        json!({
            "storage": {"storageClassName": name},
            "tls": {"peer": {"secretRef": {"name": name}}},
            "auth": {"rootCredentialsSecretRef": {"name": name}},
            "bootstrap": restore_from(&json!({"pvc": {"claimName": name, "subPath": "a.db"}})),
        })
    };
    server.apply(&etcd("bare", &json!({}))).await.unwrap();
    server.apply(&etcd("full", &with_name("old"))).await.unwrap();

    let (added, changed, removed) =
        (etcd("bare", &with_name("new")), etcd("full", &with_name("new")), etcd("full", &json!({})));
    for edit in [added, changed, removed] {
        let reply = server.try_out(&edit).await;
        for field in ["storageClassName", "tls", "auth", "bootstrap"] {
            assert_refused(reply.clone(), &format!("{field} is fixed"));
        }
    }
    let with_storage = |storage: Value| etcd("bare", &json!({"storage": storage}));
    assert_refused(server.try_out(&with_storage(json!({"medium": "Memory"}))).await, "medium is fixed");
    assert_refused(server.try_out(&with_storage(json!({"size": "1023Mi"}))).await, "cannot shrink");
    server.try_out(&with_storage(json!({"size": "2Gi"}))).await.unwrap();

    let mut grown = etcd("full", &with_name("old"));
    grown["spec"]["replicas"] = json!(5);
    server.try_out(&grown).await.unwrap();
}

#[tokio::test]
async fn a_defragmentation_that_contradicts_itself_is_refused() {
    let server = Server::start("defrag").await;
    let defrag = |cluster: &str, rule: Value| {
        resource(COZYSTACK, "EtcdDefrag", "a", &json!({"clusterRef": {"name": cluster}, "rule": rule}))
    };
    let cases = [
        (json!({"all": true, "freeSpaceAbove": "1Mi"}), "no threshold"),
        (json!({"freeSpaceAbove": 0}), "freeSpaceAbove must be above 0"),
        (json!({"minReclaim": 0, "quotaUsageAbove": "80%"}), "minReclaim must be above 0"),
        (json!({"minReclaim": "1Mi"}), "needs quotaUsageAbove"),
        (json!({"minReclaim": "2Mi", "freeSpaceAbove": "1Mi", "quotaUsageAbove": "80%"}), "cannot be above"),
    ];
    for (rule, reason) in cases {
        assert_refused(server.try_out(&defrag("a", rule)).await, reason);
    }
    assert_refused(server.try_out(&defrag("", json!({}))).await, "must name a cluster");
    let sound = json!({"minReclaim": "1Mi", "freeSpaceAbove": "1Mi", "quotaUsageAbove": "80%"});
    server.try_out(&defrag("a", sound)).await.unwrap();
}

#[tokio::test]
async fn a_tenant_grows_by_pools_and_never_reshapes_one() {
    let server = Server::start("pools").await;
    let tenant = |pools: &[(&str, i32, i32)]| {
        let pool = |&(name, servers, drives): &(&str, i32, i32)| json!({"name": name, "servers": servers, "volumesPerServer": drives, "volumeClaimTemplate": {}});
        resource(
            "minio.min.io/v2",
            "Tenant",
            "a",
            &json!({"pools": pools.iter().map(pool).collect::<Value>()}),
        )
    };
    server.apply(&tenant(&[("first", 4, 4)])).await.unwrap();
    assert_refused(server.try_out(&tenant(&[("first", 8, 4)])).await, "cannot change");
    assert_refused(server.try_out(&tenant(&[("first", 4, 2)])).await, "cannot change");
    server.apply(&tenant(&[("first", 4, 4), ("second", 8, 2)])).await.unwrap();
    server.try_out(&tenant(&[("second", 8, 2)])).await.unwrap();
}
