//! Which keyspace is repaired next, and which are past their deadlines.

use std::convert::Infallible;

use ballast_agent::cassandra::protocol::{Grace, Node as View, SIMPLE_FACTOR};
use ballast_control::{Action, Object, ObjectRef, Subject, digest, grant, job};
use ballast_core_api::Finding;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, json};

use super::{
    Applied, History, Observed, Repairs,
    model::{Model, Policy},
    needs_repair,
};
use crate::{
    findings::given,
    target::Ring,
    task::{self, Listed},
};

type Plan = ballast_control::Plan<Applied, Infallible>;

const MOST_WARNINGS: usize = 10;

struct Standing<'a> {
    keyspace: &'a str,
    table: &'a str,
    repaired: Option<Timestamp>,
    due: Timestamp,
    /// `None` if no table keeps tombstones.
    deadline: Option<Timestamp>,
}

pub(super) fn plan(subject: &Subject<'_, Repairs>, model: &Model, observed: &Observed) -> Plan {
    let (now, mut plan) = (subject.now, Plan::new(subject.applied.clone()));
    plan.status = json!({"progress": "Pending", "keyspaces": subject.resource.status.as_ref().map(|status| &status.keyspaces)});
    if model.target.is_away() {
        plan.recheck_in(grant::RECHECK);
    }
    let ring = observed.ring.as_ref().map_err(|fault| plan.findings.push(fault.clone())).ok();
    let Some((ring, view)) = ring.and_then(|ring| Some((ring, ring.view()?))) else {
        plan.not_ready("Waiting", "No node of the datacenter serves.");
        return plan;
    };
    if let Some(node) = ring.nodes.values().find(|node| node.has_old_agent()) {
        plan.findings.push(crate::findings::agent_too_old(model.target.field, node.pod.name()));
        return plan;
    }
    let keyspaces = view.grace.iter().filter(|(name, _)| is_ours(model, ring, view, name));
    let mut standings: Vec<_> = keyspaces
        .map(|(name, grace)| {
            let history = plan.applied.entry(name.clone());
            let history = history.or_insert(History { first_seen: now, repaired: None, tried: None });
            observed.repairs.iter().for_each(|repair| history.note(name, repair));
            history.standing(name, grace, &model.policy)
        })
        .collect();
    plan.applied.retain(|name, _| view.keyspaces.contains_key(name));
    standings.sort_by_key(|standing| standing.deadline.unwrap_or(Timestamp::MAX));

    let scheduling = &model.policy.scheduling;
    let is_on = scheduling.enabled
        && !scheduling.excluded_clusters.iter().any(|name| ring.site.names.is_cluster(name));
    match observed.repairs.iter().find(|repair| !repair.has_ended() && is_underway(repair, now)) {
        _ if !is_on => plan
            .ready("NotScheduled", "No repair is scheduled, since autoScheduling is off for this cluster."),
        Some(repair) => plan.ready("Repairing", format!("CassandraTask {} repairs.", repair.metadata.name)),
        None => {
            plan.ready("Scheduled", format!("Keyspaces that are repaired in turn: {}.", standings.len()));
            if let Some(next) = standings.iter().find(|standing| standing.due <= now) {
                plan.push(Action::Create(repair_task(model, subject.reference, next)));
            }
        }
    }
    report(&mut plan, &standings, is_on, now);
    plan
}

fn is_underway(repair: &Listed, now: Timestamp) -> bool {
    job::time(repair.spec.template.scheduled_time.as_ref()).is_none_or(|time| time <= now)
        && (repair.status.start_time.is_some() || !repair.status.findings.iter().any(Finding::is_error))
}

/// A repair covers every datacenter's replicas, so of several schedules only the first datacenter's takes a keyspace.
fn is_ours(model: &Model, ring: &Ring, view: &View, keyspace: &str) -> bool {
    let factors = view.keyspaces.get(keyspace).into_iter().flatten();
    let mut holders = factors.filter(|(_, factor)| **factor > 0).map(|(name, _)| name.as_str());
    let is_here = |name: &str| [SIMPLE_FACTOR, &ring.site.datacenter].contains(&name);
    let is_live =
        |name: &&str| is_here(name) || view.members.values().any(|member| member.datacenter == *name);
    needs_repair(view, keyspace)
        && !model.policy.scheduling.excluded_keyspaces.iter().any(|name| name == keyspace)
        && if model.shares_work { holders.find(is_live).is_some_and(is_here) } else { holders.any(is_here) }
}

impl History {
    /// Only a repair of every table on every node counts.
    fn note(&mut self, keyspace: &str, repair: &Listed) {
        let arguments = repair.job().and_then(|job| job.args.clone()).unwrap_or_default();
        let covers = given(arguments.keyspace_name.as_ref()).is_none_or(|name| name == keyspace)
            && arguments.tables.is_empty()
            && given(arguments.pod_name.as_ref()).or(given(arguments.rack.as_ref())).is_none();
        let began = job::time(repair.status.start_time.as_ref());
        // One of all keyspaces says nothing of a keyspace that came later.
        let is_meant = arguments.keyspace_name.is_some()
            || began.is_some_and(|began| began.as_second() >= self.first_seen.as_second());
        if covers && is_meant && repair.has_ended() {
            self.tried = self.tried.max(job::time(repair.status.completion_time.as_ref()));
            self.repaired = self.repaired.max(began.filter(|_| !repair.has_failed()));
        }
    }

    fn standing<'a>(&self, keyspace: &'a str, grace: &'a Grace, policy: &Policy) -> Standing<'a> {
        let allowed = (grace.seconds > 0).then(|| SignedDuration::from_secs(grace.seconds.into()));
        // The rest of the time is for the repair itself, and for a second try.
        let gap = allowed.map_or(policy.most_gap, |allowed| policy.most_gap.min(allowed * 7 / 10));
        let due = self.repaired.map_or(self.first_seen + policy.first_delay, |repaired| repaired + gap);
        Standing {
            keyspace,
            table: &grace.table,
            repaired: self.repaired,
            due: self.tried.map_or(due, |tried| due.max(tried + policy.least_gap)),
            deadline: allowed.map(|allowed| self.repaired.unwrap_or(self.first_seen) + allowed),
        }
    }
}

/// Named after the time at which it is due, so that a crash creates it once.
fn repair_task(Model { target, policy, .. }: &Model, own: &ObjectRef, next: &Standing) -> Object {
    let mut arguments = policy.arguments.clone();
    arguments["keyspace_name"] = json!(next.keyspace);
    let spec = json!({
        "datacenter": {"name": target.name, "namespace": target.namespace},
        "jobs": [{"name": "repair", "command": "repair", "args": arguments}],
    });
    let name =
        format!("{}-repair-{}", target.name, &digest(&json!([own.name, next.keyspace, next.due]))[..8]);
    Object::new(task::KIND, &own.namespace, &name, json!({"spec": spec}))
}

fn report(plan: &mut Plan, standings: &[Standing], is_on: bool, now: Timestamp) {
    let overdue =
        standings.iter().filter(|standing| standing.deadline.is_some_and(|deadline| deadline <= now));
    for Standing { keyspace, table, .. } in overdue.take(MOST_WARNINGS) {
        let cause = format!(
            "Table {keyspace}.{table} has gone unrepaired for its gc_grace_seconds, so deleted rows can come back."
        );
        let fix = if is_on {
            "`ballast repair show` says what holds its repair up."
        } else {
            "Turn autoScheduling on, or run `ballast repair start`."
        };
        plan.findings.push(Finding::warning("RepairOverdue", "spec.autoScheduling", cause, fix));
    }
    let times = standings.iter().flat_map(|standing| [Some(standing.due), standing.deadline]).flatten();
    if let Some(next) = times.filter(|time| *time > now).min() {
        plan.recheck_in(now.duration_until(next).unsigned_abs());
    }
    let entry = |standing: &Standing| {
        let times = json!({
            "lastRepair": standing.repaired.map(job::seconds),
            "nextRepair": is_on.then(|| job::seconds(standing.due)),
            "deadline": standing.deadline.map(job::seconds),
        });
        (standing.keyspace.to_owned(), times)
    };
    plan.status =
        json!({"progress": "Running", "keyspaces": standings.iter().map(entry).collect::<Map<_, _>>()});
}

#[cfg(test)]
mod tests {
    use ballast_cassandra_api::ReaperSettings;

    use super::*;

    const DAY: i64 = 86_400;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// When a keyspace with this grace is due and overdue after these repairs, each with its arguments and outcome.
    fn after(grace: u32, repairs: &[(serde_json::Value, i64, &str)]) -> (i64, Option<i64>) {
        let mut history = History { first_seen: at(1000), repaired: None, tried: None };
        for (arguments, began, outcome) in repairs {
            let conditions = [json!({"type": outcome, "status": "True"})];
            let status =
                json!({"startTime": at(*began), "completionTime": at(began + 100), "conditions": conditions});
            let spec = json!({"jobs": [{"name": "", "command": "repair", "args": arguments}]});
            history.note("shop", &serde_json::from_value(json!({"spec": spec, "status": status})).unwrap());
        }
        let policy = Policy::read(&ReaperSettings::default(), "spec", &mut Vec::new());
        let grace = Grace { table: "orders".into(), seconds: grace };
        let standing = history.standing("shop", &grace, &policy);
        (standing.due.as_second(), standing.deadline.map(Timestamp::as_second))
    }

    #[test]
    fn a_keyspace_is_due_well_before_its_deadline() {
        let whole = [(json!({"keyspace_name": "shop"}), 2000, "Complete")];
        assert_eq!(after(864_000, &[]), (1315, Some(1000 + 10 * DAY)));
        assert_eq!(after(864_000 * 3, &whole), (2000 + 7 * DAY, Some(2000 + 30 * DAY)));
        assert_eq!(after(10_000, &whole), (9000, Some(12_000)));
        assert_eq!(after(60, &whole), (2700, Some(2060)));
        assert_eq!(after(0, &whole), (2000 + 7 * DAY, None));
    }

    #[test]
    fn a_repair_that_failed_or_left_something_out_moves_no_deadline() {
        let partial = [
            json!({"keyspace_name": "other"}),
            json!({"keyspace_name": "shop", "tables": ["a"]}),
            json!({"rack": "r1"}),
        ];
        let mut repairs = Vec::from(partial.map(|arguments| (arguments, 2000, "Complete")));
        repairs.push((json!({}), 500, "Complete"));
        assert_eq!(after(10_000, &repairs), (1315, Some(11_000)));
        assert_eq!(after(10_000, &[(json!({}), 2000, "Failed")]), (2700, Some(11_000)));
    }
}
