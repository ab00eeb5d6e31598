//! What a task's spec means.

use ballast_agent::cassandra::protocol::{Chore, Scope};
use ballast_cassandra_api::{CassandraTaskSpec, Job, JobArguments, TaskTemplate};
use ballast_control::{Resolved, Settings, directive, job};
use ballast_core_api::Finding;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use crate::{
    findings::{given, no_effect},
    target::Target,
};

/// Each command, and the arguments that it reads besides `pod_name` and `rack`.
const COMMANDS: [(&str, &[&str]); 13] = [
    ("cleanup", &["keyspace_name", "tables", "jobs"]),
    ("compact", &["keyspace_name", "tables", "split_output", "start_token", "end_token"]),
    ("flush", &["keyspace_name", "tables"]),
    ("garbagecollect", &["keyspace_name", "tables", "jobs"]),
    ("move", &["new_tokens"]),
    ("rebuild", &["keyspace_name", "source_datacenter"]),
    ("refresh", &["keyspace_name", "tables"]),
    ("repair", &["keyspace_name", "tables", "segments", "intensity", "timeout_seconds"]),
    ("replacenode", &[]),
    ("restart", &["fast"]),
    ("scrub", &["keyspace_name", "tables", "jobs", "no_snapshot", "no_validate", "skip_corrupted"]),
    ("tsreload", &[]),
    ("upgradesstables", &["keyspace_name", "tables", "jobs"]),
];
/// As `nodetool` has it.
const DEFAULT_JOBS: u32 = 2;
pub(super) const MOST_SEGMENTS: u32 = 4096;
const A_DAY: i32 = 86_400;

#[derive(Clone, Debug)]
pub(super) struct Model {
    pub target: Target,
    pub job: Job,
    pub arguments: JobArguments,
    pub not_before: Option<Timestamp>,
    pub alone: bool,
    pub retries: u32,
    /// Within a rack.
    pub at_once: usize,
    pub time_to_live: Option<SignedDuration>,
    pub paused: bool,
}

/// `path` is that of the spec within its resource.
pub(super) fn resolve(
    spec: &CassandraTaskSpec,
    metadata: &ObjectMeta,
    path: &str,
    settings: &Settings,
) -> Resolved<Model> {
    let template = &spec.template;
    let mut findings = review(template, path);
    let reference = spec.datacenter.as_ref().map(|target| (&target.name, target.namespace.as_ref()));
    let target = Target::new(reference, (metadata.namespace.as_ref(), "spec.datacenter"), settings);
    let target = target
        .map_err(|fault| findings.push(Finding { field: fault.field.replacen("spec", path, 1), ..fault }));
    let (Ok(target), Some(job)) = (target, template.jobs.first().cloned()) else {
        return Resolved::refused(findings);
    };
    let arguments = job.args.clone().unwrap_or_default();
    let at_once = match job.command.as_str() {
        "move" | "repair" | "replacenode" => 1,
        "restart" if arguments.fast == Some(true) => usize::MAX,
        _ => template.max_concurrent_pods.and_then(|count| usize::try_from(count).ok()).unwrap_or(1).max(1),
    };
    let retries = template
        .retries
        .map_or(if job.command == "repair" { 3 } else { 1 }, |count| count.try_into().unwrap_or(0));
    let model = Model {
        not_before: job::time(template.scheduled_time.as_ref()),
        alone: template.concurrency_policy.as_deref() != Some("Allow"),
        retries: if template.restart_policy.as_deref() == Some("Never") { 0 } else { retries },
        time_to_live: time_to_live(template),
        paused: metadata.annotations.as_ref().is_some_and(directive::is_paused),
        target,
        job,
        arguments,
        at_once,
    };
    Resolved::new(model, findings)
}

pub(super) fn time_to_live(template: &TaskTemplate) -> Option<SignedDuration> {
    let seconds = template.ttl_seconds_after_finished.unwrap_or(A_DAY);
    (seconds > 0).then(|| SignedDuration::from_secs(seconds.into()))
}

pub(super) fn review(template: &TaskTemplate, path: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    findings.extend(choice(
        template.concurrency_policy.as_ref(),
        ["Forbid", "Allow"],
        format!("{path}.concurrencyPolicy"),
    ));
    findings.extend(choice(
        template.restart_policy.as_ref(),
        ["OnFailure", "Never"],
        format!("{path}.restartPolicy"),
    ));
    let [job] = &template.jobs[..] else {
        let cause = format!("A task has exactly one job, and this has {}.", template.jobs.len());
        findings.push(Finding::error(
            "InvalidCount",
            format!("{path}.jobs"),
            cause,
            "Make a task for each job.",
        ));
        return findings;
    };
    let (path, command) = (format!("{path}.jobs[0]"), &job.command);
    let Some((_, read)) = COMMANDS.iter().find(|(name, _)| name == command) else {
        let (cause, fix) = (
            format!("There is no command {command:?}."),
            format!("Use one of {}.", COMMANDS.map(|(name, _)| name).join(", ")),
        );
        findings.push(Finding::error("InvalidValue", format!("{path}.command"), cause, fix));
        return findings;
    };
    let arguments = job.args.clone().unwrap_or_default();
    for (name, _) in json!(arguments)
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| **value != false && **value != "")
    {
        if !read.contains(&name.as_str()) && !["pod_name", "rack"].contains(&name.as_str()) {
            findings.push(no_effect(format!("{path}.args.{name}"), &format!("{command} does not take it")));
        }
    }
    let faults = faults(command, &arguments).into_iter();
    findings.extend(faults.map(|(code, name, cause)| {
        Finding::error(code, format!("{path}.args.{name}"), cause, "Correct the arguments.")
    }));
    findings
}

/// The first of `choices` is the default.
pub(super) fn choice(value: Option<&String>, choices: [&str; 2], field: String) -> Option<Finding> {
    let [default, other] = choices;
    let cause = format!("It is neither {default} nor {other}, so {default} is used.");
    given(value)
        .filter(|value| !choices.contains(value))
        .map(|_| Finding::warning("InvalidValue", field, cause, "Choose one of them."))
}

fn faults(command: &str, arguments: &JobArguments) -> Vec<(&'static str, &'static str, &'static str)> {
    let lacks = |value: &Option<String>| given(value.as_ref()).is_none();
    let is_outside =
        |value: Option<i64>, most: u32| value.is_some_and(|value| !(1..=most.into()).contains(&value));
    let is_token = |token: &str| token.parse::<i128>().is_ok();
    let range = [&arguments.start_token, &arguments.end_token].map(|token| given(token.as_ref()));
    let needs_keyspace = !arguments.tables.is_empty() || command == "refresh" || range[0].is_some();
    let is_table = |name: &String| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let checks = [
        (
            needs_keyspace && lacks(&arguments.keyspace_name),
            "Required",
            "keyspace_name",
            "The rest is about one keyspace.",
        ),
        (
            !arguments.tables.iter().all(is_table),
            "InvalidValue",
            "tables",
            "Each entry is one table's name, without its keyspace.",
        ),
        (
            command == "replacenode" && lacks(&arguments.pod_name) && lacks(&arguments.rack),
            "Required",
            "pod_name",
            "It needs the pod, or the rack, to replace.",
        ),
        (
            command == "move"
                && (arguments.new_tokens.is_empty()
                    || !arguments.new_tokens.values().all(|token| is_token(token))),
            "InvalidValue",
            "new_tokens",
            "It needs a whole number for each pod that is to move.",
        ),
        (
            range != [None, None] && !range.iter().all(|token| token.is_some_and(is_token)),
            "InvalidValue",
            "start_token",
            "A range needs a whole number at both ends.",
        ),
        (
            arguments.jobs.is_some_and(|jobs| i32::try_from(jobs).is_err() || jobs < 0),
            "InvalidCount",
            "jobs",
            "It is out of range.",
        ),
        (is_outside(arguments.segments, MOST_SEGMENTS), "InvalidCount", "segments", "It is from 1 to 4096."),
        (
            is_outside(arguments.intensity, 100),
            "InvalidCount",
            "intensity",
            "It is a percentage from 1 to 100.",
        ),
        (
            is_outside(arguments.timeout_seconds, 86_400),
            "InvalidCount",
            "timeout_seconds",
            "It is from 1 to 86400.",
        ),
    ];
    checks.into_iter().filter(|check| check.0).map(|(_, code, name, cause)| (code, name, cause)).collect()
}

impl Model {
    pub fn command(&self) -> &str {
        &self.job.command
    }

    pub fn keyspace(&self) -> Option<&str> {
        given(self.arguments.keyspace_name.as_ref())
    }

    pub fn covers(&self, pod: &str, rack: &str) -> bool {
        let arguments = &self.arguments;
        given(arguments.pod_name.as_ref()).is_none_or(|only| only == pod)
            && given(arguments.rack.as_ref()).is_none_or(|only| only == rack)
            && (self.command() != "move" || arguments.new_tokens.contains_key(pod))
    }

    /// Whether the command involves other nodes than the one that runs it.
    pub fn needs_whole_ring(&self) -> bool {
        matches!(self.command(), "cleanup" | "move" | "rebuild" | "repair")
    }

    /// `None` for the commands that are not one call to a node.
    pub fn chore(&self, pod: &str) -> Option<Chore> {
        let arguments = &self.arguments;
        let text = |value: &Option<String>| given(value.as_ref()).map(String::from);
        let scope = Scope {
            keyspace: text(&arguments.keyspace_name),
            tables: arguments.tables.clone(),
            jobs: arguments.jobs.and_then(|jobs| jobs.try_into().ok()).unwrap_or(DEFAULT_JOBS),
        };
        Some(match self.command() {
            "cleanup" => Chore::Cleanup(scope),
            "compact" => {
                let range = text(&arguments.start_token).zip(text(&arguments.end_token));
                Chore::Compact { scope, split: arguments.split_output == Some(true), range }
            }
            "flush" => Chore::Flush(scope),
            "garbagecollect" => Chore::GarbageCollect(scope),
            "move" => Chore::Move { token: arguments.new_tokens.get(pod)?.clone() },
            "rebuild" => {
                Chore::Rebuild { source: text(&arguments.source_datacenter), keyspace: scope.keyspace }
            }
            "refresh" => Chore::Refresh(scope),
            "scrub" => Chore::Scrub {
                scope,
                snapshot: arguments.no_snapshot != Some(true),
                skip_corrupted: arguments.skip_corrupted == Some(true),
                validate: arguments.no_validate != Some(true),
            },
            "tsreload" => Chore::ReloadCertificates,
            "upgradesstables" => Chore::UpgradeSstables(scope),
            _ => return None,
        })
    }
}
