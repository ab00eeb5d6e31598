//! Gives a server that is down new drives, on request. MinIO heals them from the others.

use ballast_control::{
    directive::{self, REPLACE},
    live::{Claim, Pod},
    volume::Discard,
};

use super::Wait;
use crate::{Plan, Subject, model::Model, observe::Observed};

pub(super) fn plan(subject: &Subject<'_>, observed: &Observed, plan: &mut Plan) -> Option<Wait> {
    let model = subject.model;
    if let Some(pod) = &subject.directives.replace {
        match objection(model, observed, plan, pod) {
            Some(why) => plan.refusals.push(directive::refusal(
                REPLACE,
                format!("{pod} is not replaced, since {why}."),
                "Ask again once that has changed.",
            )),
            None => {
                plan.applied.discard =
                    Some(Discard::new(pod, observed.pod(pod), claims(model, observed, pod)));
            }
        }
    }
    let discard = plan.applied.discard.take()?;
    let message = format!("Giving {} new drives.", discard.member);
    plan.applied.discard = discard
        .proceed(plan, observed.pod(&discard.member), claims(model, observed, &discard.member))
        .then_some(discard);
    Some(Wait { state: "Provisioning MinIO Statefulset", reason: "Replacing", message })
}

fn objection(model: &Model, observed: &Observed, plan: &Plan, pod: &str) -> Option<&'static str> {
    let servers = &observed.servers;
    if !model.pod_names().any(|name| name == pod) {
        Some("it is no server of this tenant")
    } else if observed.pod(pod).is_some_and(Pod::ready) || servers.has_drives_of(pod, model) {
        Some("it is a working server")
    } else if !servers.others_can_read {
        Some("the other servers could not rebuild its drives")
    } else if servers.info.as_ref().is_some_and(|info| info.drives().any(|drive| drive.healing))
        || plan.applied.discard.is_some()
    {
        Some("other drives are still being rebuilt")
    } else {
        None
    }
}

/// Its sidecars' too, since any claim on the old node would tie the new pod to it.
fn claims<'a>(model: &Model, observed: &'a Observed, pod: &str) -> Vec<&'a Claim> {
    let pool = model.pools.iter().find(|pool| pool.pod_names().any(|name| name == pod));
    let templates = pool
        .and_then(|pool| observed.set(&pool.set)?.spec["volumeClaimTemplates"].as_array())
        .into_iter()
        .flatten();
    let names: Vec<_> = templates
        .map(|template| format!("{}-{pod}", template["metadata"]["name"].as_str().unwrap_or_default()))
        .collect();
    observed.claims.iter().filter(|claim| names.contains(&claim.metadata.name)).collect()
}
