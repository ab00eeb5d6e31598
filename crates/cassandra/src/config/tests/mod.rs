//! Each test translates a `config` and has the agent lay it over an image's files.

mod corpus;
mod files;
mod jvm;

use std::{fs, path::Path, process::Command};

use ballast_agent::cassandra::{
    configure::{self, Pod},
    protocol::NodeConfig,
};
use ballast_core_api::Finding;
use serde_json::Value;
use tempfile::TempDir;

use super::{Series, Server, from_cluster, translate};

const VERSIONS: [&str; 4] = ["3.11.17", "4.0.17", "4.1.10", "5.0.9"];
const CMS: &str = "-XX:+UseConcMarkSweepGC\n-XX:SurvivorRatio=8\n-XX:CMSWaitDuration=10000\n#-XX:+UseG1GC\n";
const G1: &str = "-XX:+UseG1GC\n-XX:MaxTenuringThreshold=1\n-XX:G1HeapRegionSize=16m\n";
const COMMON: &str = "-ea\n-Xss256k\n-XX:+AlwaysPreTouch\n";

fn server(version: &str) -> Server<'_> {
    Server { version, memory: None }
}

/// The files of an image, cut down to a line of each kind.
fn image(series: Series) -> TempDir {
    let image = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(image.path().join(name), text).unwrap();
    let agent = r#"JVM_OPTS="$JVM_OPTS -javaagent:/opt/management-api/datastax-mgmtapi-agent.jar""#;
    write("cassandra-env.sh", &format!("if true; then\n  {agent}\nfi"));
    let period = if series < Series::V4_1 {
        "commitlog_sync_period_in_ms: 10000"
    } else {
        "commitlog_sync_period: 10s"
    };
    write(
        "cassandra.yaml",
        &format!("num_tokens: 256\ncommitlog_sync: periodic\n{period}\nrpc_address: localhost"),
    );
    if series == Series::V3_11 {
        write("jvm.options", &format!("{COMMON}{CMS}-XX:+UseParNewGC"));
    } else {
        write("jvm-server.options", COMMON);
        write(
            &format!("jvm{}-server.options", series.usual_java()),
            if series == Series::V5_0 { G1 } else { CMS },
        );
    }
    image
}

fn pod() -> Pod {
    Pod { name: "db-0".into(), ip: [10, 0, 0, 1].into(), host_ip: [192, 0, 2, 1].into(), rack: "r1".into() }
}

struct Node {
    series: Series,
    directory: TempDir,
    config: NodeConfig,
    findings: Vec<Finding>,
}

impl Node {
    fn over(image: &Path, config: &Value, server: Server) -> Self {
        let (settings, findings) = translate(config, server, "config");
        let config = NodeConfig {
            cluster_name: "Demo: 1".into(),
            datacenter: "dc\\é".into(),
            settings,
            ..NodeConfig::default()
        };
        let directory = tempfile::tempdir().unwrap();
        configure::render(&config, &pod(), image, directory.path()).unwrap();
        Self { series: server.series(), directory, config, findings }
    }

    fn of_datacenter(config: &Value, server: Server) -> Self {
        Self::over(image(server.series()).path(), config, server)
    }

    fn of_cluster(config: &Value, server: Server) -> Self {
        let (config, findings) = from_cluster(config, server, true, "config");
        Self { findings, ..Self::of_datacenter(&config, server) }
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.directory.path().join(name)).unwrap_or_default()
    }

    fn yaml(&self) -> Value {
        serde_saphyr::from_str(&self.file("cassandra.yaml")).unwrap()
    }

    /// The JVM's options in order, gathered as the launcher does.
    fn flags(&self) -> Vec<String> {
        let own = format!("jvm{}-server.options", self.series.usual_java());
        let files = ["jvm.options", "jvm-server.options", &own].map(|name| self.file(name)).concat();
        let mut shell = Command::new("sh");
        shell.args(["-c", r#". ./cassandra-env.sh && printf %s "$JVM_OPTS""#]).current_dir(&self.directory);
        let output = shell.env_clear().env("POD_IP", "10.0.0.1").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let from_script = String::from_utf8(output.stdout).unwrap();
        let from_files = files.lines().filter(|line| line.starts_with('-'));
        from_files.chain(from_script.split_whitespace()).map(Into::into).collect()
    }

    fn flags_with(&self, part: &str) -> Vec<String> {
        self.flags().into_iter().filter(|flag| flag.contains(part)).collect()
    }

    /// The code and the field of each finding.
    fn said(&self) -> Vec<(&str, &str)> {
        self.findings.iter().map(|finding| (finding.code.as_str(), finding.field.as_str())).collect()
    }
}
