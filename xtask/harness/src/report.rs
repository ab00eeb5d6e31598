//! What to look at when something failed.

use crate::{Namespace, kind, kubectl, manifests::name, operator};

const LOG_LINES: usize = 20;

impl Namespace {
    /// Statuses, pods, events, and the ends of the logs.
    pub async fn report(&self) -> String {
        let mut sections = Vec::new();
        let mut add = |title: &str, text: anyhow::Result<String>| {
            sections
                .push(format!("---- {title}\n{}", text.unwrap_or_else(|error| format!("{error:#}")).trim()));
        };
        let jobs =
            [kind::BACKUP_JOB, kind::RESTORE_JOB, kind::MEDUSA_TASK, kind::ETCD_BACKUP, kind::ETCD_SNAPSHOT];
        for kind in kind::DATABASES.into_iter().chain(jobs) {
            for object in self.list(kind, "").await.unwrap_or_default() {
                add(&format!("{} {}", kind.name, name(&object)), ballast::yaml::write(&[&object["status"]]));
            }
        }
        add("objects", self.kubectl(&["get", "statefulsets,pods,pvc,services", "--output=wide"]).await);
        add("events", self.kubectl(&["events", "--types=Warning"]).await);
        let tail = format!("--tail={LOG_LINES}");
        for pod in self.list(kind::POD, "").await.unwrap_or_default() {
            let pod = name(&pod);
            add(
                &format!("log of {pod}"),
                self.kubectl(&["logs", pod, "--all-containers", "--ignore-errors", &tail]).await,
            );
        }
        let (namespace, selector) = (operator::namespace(), operator::SELECTOR);
        let log = kubectl(&["logs", "--namespace", &namespace, "--selector", selector, "--tail=-1"]).await;
        let ours = |log: String| {
            let lines: Vec<_> = log.lines().filter(|line| line.contains(&self.name)).collect();
            lines[lines.len().saturating_sub(LOG_LINES)..].join("\n")
        };
        add("log of the operator", log.map(ours));
        sections.join("\n")
    }
}
