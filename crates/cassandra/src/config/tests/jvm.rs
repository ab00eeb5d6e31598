use serde_json::json;

use super::{Node, Server, VERSIONS, server};

#[test]
fn a_collector_takes_the_place_of_the_image_s_on_every_version() {
    for version in VERSIONS {
        for (name, flag, available) in [
            ("G1GC", "-XX:+UseG1GC", true),
            ("CMS", "-XX:+UseConcMarkSweepGC", version < "5"),
            ("ZGC", "-XX:+UseZGC", version > "4"),
            ("Shenandoah", "-XX:+UseShenandoahGC", version > "4"),
        ] {
            let node = Node::of_cluster(&json!({ "jvmOptions": { "gc": name } }), server(version));
            let mut chosen = node.flags_with("-XX:+Use");
            chosen.retain(|flag| flag.ends_with("GC") && (name != "CMS" || flag != "-XX:+UseParNewGC"));
            assert_eq!(chosen, [if available { flag } else { "-XX:+UseG1GC" }], "{name} on {version}");
            assert_eq!(node.flags_with("CMS").is_empty(), name != "CMS" || !available, "{name} on {version}");
            assert_eq!(node.flags_with("G1").is_empty(), name != "G1GC" && available, "{name} on {version}");
            assert_eq!(node.said().contains(&("CollectorUnavailable", "config.jvmOptions.gc")), !available);
        }
    }
}

#[test]
fn the_java_11_section_still_chooses_the_collector_on_5_0() {
    let section = json!({ "garbage_collector": "ZGC", "additional-jvm-opts": ["-Donly=11"] });
    let node = Node::of_datacenter(&json!({ "jvm11-server-options": section }), server("5.0.9"));
    assert_eq!(node.flags_with("GC"), ["-XX:+UseZGC"]);
    assert_eq!(node.flags_with("-Donly"), [""; 0]);
    assert_eq!(node.said(), [("NoEffect", "config.jvm11-server-options.additional-jvm-opts")]);
}

#[test]
fn an_additional_option_wins_over_the_default_collector() {
    let options =
        json!({ "gc": "G1GC", "additionalOptions": ["-XX:+UseParallelGC"], "gc_g1_max_gc_pause_ms": 300 });
    let node = Node::of_cluster(&json!({ "jvmOptions": options }), server("4.1.10"));
    assert_eq!(node.flags_with("GC"), ["-XX:+UseParallelGC"]);
    assert_eq!(node.said(), [("NoEffect", "config.jvmOptions.gc_g1_max_gc_pause_ms")]);
}

#[test]
fn a_young_generation_is_kept_only_where_it_works() {
    for version in &VERSIONS[..3] {
        for (gc, young, kept) in [("CMS", "256Mi", true), ("CMS", "31Gi", false), ("G1GC", "256Mi", false)] {
            let options = json!({ "gc": gc, "heapSize": "1Gi", "heapNewGenSize": young });
            let node = Node::of_cluster(&json!({ "jvmOptions": options }), server(version));
            let mut sizes = node.flags_with("-Xm");
            sizes.sort();
            assert_eq!(sizes, ["-Xmn256M", "-Xms1024M", "-Xmx1024M"][usize::from(!kept)..]);
            let warning = [("YoungGenerationDropped", "config.jvmOptions.heapNewGenSize")];
            assert_eq!(node.said(), warning[usize::from(kept)..]);
        }
    }
}

#[test]
fn the_heap_follows_the_container_when_none_is_given() {
    for (memory_mib, heap_mib) in [(1024, 512), (3072, 1024), (16 << 10, 4096), (256 << 10, 8192)] {
        let node =
            Node::of_datacenter(&json!(null), Server { version: "4.1.10", memory: Some(memory_mib << 20) });
        assert_eq!(node.config.settings.heap_mib, Some(heap_mib));
        assert!(node.config.settings.sizes_young_generation, "CMS needs both sizes or neither");
    }
}

#[test]
fn one_bound_of_the_heap_sets_both_wherever_it_is_given() {
    for config in [
        json!({ "jvm-server-options": { "max_heap_size": "2G" } }),
        json!({ "jvm-server-options": { "initial_heap_size": 2_147_483_648_u64 } }),
        json!({ "cassandra-env-sh": { "additional-jvm-opts": ["-Xmx2g"] } }),
    ] {
        let node = Node::of_datacenter(&config, server("4.1.10"));
        assert!(node.file("jvm-server.options").ends_with("-Xms2048M\n-Xmx2048M\n"), "{config}");
        assert_eq!(node.flags_with("-Xm").len(), 2);
    }
}

#[test]
fn a_heap_that_cannot_work_is_named() {
    for (options, code, field) in [
        (json!({ "heapSize": "512m" }), "InvalidConfig", "heapSize"),
        (
            json!({ "heap_initial_size": "1Gi", "heap_max_size": "512Mi" }),
            "InvalidConfig",
            "heap_initial_size",
        ),
        (json!({ "heapSize": "2Gi" }), "HeapAboveMemory", "heapSize"),
    ] {
        let small = Server { version: "4.1.10", memory: Some(2 << 30) };
        let node = Node::of_cluster(&json!({ "jvmOptions": options }), small);
        assert_eq!(node.said(), [(code, format!("config.jvmOptions.{field}").as_str())]);
    }
}

#[test]
fn named_options_override_and_remove_the_image_s() {
    let options =
        json!({ "per_thread_stack_size": "512k", "always_pre_touch": false, "max_gc_pause_millis": 99 });
    let node = Node::of_datacenter(&json!({ "jvm-server-options": options }), server("4.0.17"));
    assert_eq!(node.flags_with("-Xss"), ["-Xss512k"]);
    assert_eq!(node.flags_with("PreTouch"), [""; 0]);
    assert_eq!(node.flags_with("MaxGCPauseMillis"), ["-XX:MaxGCPauseMillis=99"]);
    assert_eq!(node.said(), []);
}

#[test]
fn diagnostic_flags_are_unlocked_first() {
    let options = json!({ "debug_log_compilation": true, "debug_unlock_diagnostic_vm_options": false });
    let node = Node::of_cluster(&json!({ "jvmOptions": options }), server("5.0.9"));
    assert_eq!(node.flags_with("-XX:+")[1..3], ["-XX:+UnlockDiagnosticVMOptions", "-XX:+LogCompilation"]);
    assert_eq!(node.said(), [("NoEffect", "config.jvmOptions.debug_unlock_diagnostic_vm_options")]);
}

#[test]
fn flags_that_would_stop_the_jvm_are_left_out() {
    let flags = ["-XX:+PrintGCDateStamps", "-XX:CMSWaitDuration=1", "-Dname=two words", "-Dkept"];
    let node =
        Node::of_cluster(&json!({ "jvmOptions": { "additionalJvmServerOptions": flags } }), server("5.0.9"));
    assert!(node.file("jvm-server.options").ends_with("-XX:+AlwaysPreTouch\n-Dkept\n"));
    assert_eq!(node.flags_with("CMS").len() + node.flags_with("Print").len(), 0);
    assert_eq!(node.findings.iter().filter(|finding| finding.field.contains("ServerOptions[")).count(), 3);
}

#[test]
fn the_script_expands_variables_and_runs_nothing() {
    let text = ["-Da=$(id)", "-Db=`id`", "-Dc=\";id;\"", "-Dd=${X:=$((1))}\\"];
    let flags = [&text[..], &["-De=$POD_IP:${POD_IP}", "--add-opens", "a/b=C"]].concat();
    let node = Node::of_datacenter(
        &json!({ "cassandra-env-sh": { "additional-jvm-opts": flags } }),
        server("4.1.10"),
    );
    let expected = [&text[..], &["-De=10.0.0.1:10.0.0.1", "--add-opens", "a/b=C"]].concat();
    assert!(node.flags().ends_with(&expected.into_iter().map(String::from).collect::<Vec<_>>()));
    assert_eq!(node.flags_with("mgmtapi"), [""; 0]);
}

#[test]
fn remote_jmx_is_opened_on_the_chosen_port() {
    let options =
        json!({ "jmx_port": 7299, "jmx_connection_type": "remote-no-auth", "jmx_remote_ssl_opts": "-Da=b" });
    let node = Node::of_cluster(&json!({ "jvmOptions": options }), server("4.1.10"));
    assert_eq!(node.flags_with("jmx.remote"), ["-Dcassandra.jmx.remote.port=7299"]);
    assert!(node.file("cassandra-env.sh").contains("\nJMX_PORT=7299\n"));
    assert_eq!(node.said(), [("NoEffect", "config.jvmOptions.jmx_remote_ssl_opts")]);
}
