//! Buckets, policies and users. Each is a concern of its own, and never holds up another.

use ballast_control::Action;
use serde_json::json;

use super::Wait;
use crate::call::{BUCKET_REFUSED, Call, POLICY_REFUSED, USER_REFUSED};
use crate::observe::{Account, Observed};
use crate::{Plan, Subject};

/// Waits only for those that have yet to be tried.
pub(super) fn plan(subject: &Subject<'_>, observed: &Observed, plan: &mut Plan) -> Option<Wait> {
    let wait = |state, field: &str| {
        let message = observed.servers.problem.clone().unwrap_or_else(|| format!("Making {field}."));
        Wait { state, reason: "Provisioning", message }
    };
    let bucket = buckets(subject, observed, plan)
        .into_iter()
        .find(|field| !was_refused(subject, BUCKET_REFUSED, field));
    let policy = policies(subject, observed, plan)
        .into_iter()
        .find(|field| !was_refused(subject, POLICY_REFUSED, field));
    let user =
        users(subject, observed, plan).into_iter().find(|field| !was_refused(subject, USER_REFUSED, field));
    policy
        .or(user)
        .map(|field| wait("Provisioning initial users", field))
        .or(bucket.map(|field| wait("Provisioning default buckets", field)))
}

/// The fields of the buckets that are not known to exist.
fn buckets<'a>(subject: &Subject<'a>, observed: &Observed, plan: &mut Plan) -> Vec<&'a str> {
    let (model, existing) = (subject.model, observed.servers.buckets.as_ref());
    let missing: Vec<_> = model
        .buckets
        .iter()
        .filter(|bucket| !existing.is_some_and(|names| names.contains(&bucket.name)))
        .collect();
    if existing.is_some() {
        for bucket in &missing {
            plan.push_side_concern(
                &bucket.field,
                Action::Call(Call::MakeBucket { name: bucket.name.clone() }),
            );
        }
        let all_valid = model
            .spec
            .buckets
            .iter()
            .all(|asked| model.buckets.iter().any(|bucket| bucket.name == asked.name));
        plan.status["provisionedBuckets"] = json!(missing.is_empty() && all_valid);
    }
    missing.into_iter().map(|bucket| bucket.field.as_str()).collect()
}

/// The fields of the policies that are not known to be as the spec has them.
fn policies<'a>(subject: &Subject<'a>, observed: &Observed, plan: &mut Plan) -> Vec<&'a str> {
    let wanting = observed.servers.wanting_policies.as_ref();
    let policies = subject
        .model
        .policies
        .iter()
        .filter(|policy| wanting.is_none_or(|names| names.contains(&policy.name)));
    for policy in policies.clone().filter(|_| wanting.is_some()) {
        plan.push_side_concern(&policy.field, Action::Call(Call::MakePolicy { name: policy.name.clone() }));
    }
    policies.map(|policy| policy.field.as_str()).collect()
}

/// An access key that a Secret has given up is disabled once the new one works. That can be undone.
fn retire_keys(in_use: &[String], observed: &Observed, plan: &mut Plan) {
    let mut due = Vec::new();
    for (key, is_disabled) in plan.applied.retired_keys.iter_mut().filter(|(key, _)| !in_use.contains(key)) {
        *is_disabled |= observed.servers.disabled.contains(key);
        due.extend((!*is_disabled).then(|| Call::DisableUser { access_key: key.clone() }));
    }
    for call in due {
        plan.push_side_concern("spec.users", Action::Call(call));
    }
}

/// The fields of the users that could be made and are not known to work.
fn users<'a>(subject: &Subject<'a>, observed: &Observed, plan: &mut Plan) -> Vec<&'a str> {
    let (mut missing, mut settled, mut keys) = (Vec::new(), Vec::new(), Vec::new());
    for (field, secret) in &subject.model.users {
        let user = match observed.user(subject.model, field, secret) {
            Ok(user) => user,
            Err(finding) => {
                plan.findings.push(finding);
                continue;
            }
        };
        // Two Secrets for one user would set its key in turns.
        if keys.contains(&user.credentials.access_key) {
            let cause = format!("Secret {secret} names the same user as an earlier entry, which counts.");
            plan.findings.push(ballast_core_api::Finding::warning(
                "NoEffect",
                field,
                cause,
                "Remove this one.",
            ));
            continue;
        }
        let key = user.credentials.access_key;
        keys.push(key.clone());
        match observed.servers.accounts.get(secret) {
            Some(Account::Settled(fingerprint)) => {
                settled.push(fingerprint.clone());
                plan.applied.retired_keys.remove(&key);
                let earlier = plan.applied.access_keys.insert(secret.clone(), key.clone());
                plan.applied.retired_keys.extend(
                    earlier
                        .filter(|earlier| *earlier != key && !user.in_ldap)
                        .map(|earlier| (earlier, false)),
                );
            }
            Some(&Account::Wanting { key, policy }) => {
                plan.push_side_concern(
                    field,
                    Action::Call(Call::MakeUser { secret: secret.clone(), key, policy }),
                );
                missing.push(field.as_str());
            }
            None => missing.push(field.as_str()),
        }
    }
    if observed.servers.has_quorum() && observed.servers.info.is_some() && !subject.model.users.is_empty() {
        plan.status["provisionedUsers"] = json!(settled.len() == subject.model.users.len());
        plan.applied.users = settled.into_iter().collect();
        retire_keys(&keys, observed, plan);
    }
    missing
}

fn was_refused(subject: &Subject<'_>, code: &str, field: &str) -> bool {
    let mut findings = subject.resource.status.iter().flat_map(|status| &status.findings);
    findings.any(|finding| finding.code == code && finding.field == field)
}
