use std::collections::BTreeSet;

use ballast::systems;

use crate::{ballast, of_kind};

#[test]
fn every_crd_has_a_controller_so_that_none_is_silently_ignored() {
    let controllers = systems::controllers(&systems::all());
    let controlled: BTreeSet<_> = controllers
        .iter()
        .map(|controller| format!("{}.{}", controller.kind.plural, controller.kind.group()))
        .collect();
    let crds = ballast(&["crds"], "").objects();
    let mut defined: BTreeSet<_> =
        crds.iter().map(|crd| crd["metadata"]["name"].as_str().unwrap().to_owned()).collect();
    // Only the operator makes these.
    assert!(defined.remove("etcdmembers.etcd-operator.cozystack.io"));
    assert_eq!(controlled, defined);
}

#[test]
fn a_confined_operator_gets_roles_only_and_only_for_its_systems() {
    let objects = ballast(&["install", "--dry-run", "--systems=etcd", "--namespaces=a,b,a"], "").objects();
    assert_eq!(of_kind(&objects, "ClusterRole").first(), None);
    let roles: Vec<_> = of_kind(&objects, "Role").iter().map(|role| &role["metadata"]["namespace"]).collect();
    assert_eq!(roles, ["a", "b", "ballast-system"]);
    let text = serde_json::to_string(&objects).unwrap();
    assert!(
        text.contains("etcd.aenix.io") && !text.contains("minio.min.io") && !text.contains("k8ssandra.io")
    );
}

#[test]
fn without_a_cluster_install_says_so() {
    let run = ballast(&["install"], "");
    assert_eq!(run.code, Some(1));
    assert!(run.stderr.starts_with("error: cannot find a Kubernetes cluster"), "{}", run.stderr);
}

#[test]
fn a_registry_that_is_no_host_is_a_wrong_call() {
    for registry in ["https://mirror.test", "mirror"] {
        let run = ballast(&["install", "--dry-run", "--registry", registry], "");
        assert_eq!((run.code, run.stdout.as_str()), (Some(2), ""));
    }
}
