//! Which tenant has Service `minio`. Were it to pass to another, clients would write into the wrong store.

use ballast_control::Action;
use ballast_core_api::Finding;

use crate::applied::SharedService;
use crate::observe::Observed;
use crate::{Plan, Subject, objects};

/// False while the answer is still being written down.
pub(super) fn settle(subject: &Subject<'_>, observed: &Observed, plan: &mut Plan) -> bool {
    let model = subject.model;
    let service = observed.shared_service.as_ref().filter(|service| !service.deleting());
    let owner = service.and_then(|service| service.controller()).filter(|owner| owner.kind == "Tenant");
    let foreign = service.is_some_and(|service| owner.is_none() && !service.made_by_ballast());

    let decision = match (&observed.reservation, owner) {
        _ if subject.applied.shared_service == SharedService::Ceded => SharedService::Ceded,
        // Only a tenant that is new can get here, and the data that clients expected is gone.
        (Some(reservation), _) if reservation.lapsed => {
            // The old Service goes first, or it would be taken for a living tenant's.
            if owner.is_none_or(|owner| owner.name != reservation.tenant) {
                plan.push(Action::Delete(reservation.reference.clone()));
            }
            return false;
        }
        (Some(reservation), _) if reservation.tenant != model.name => SharedService::Ceded,
        (_, Some(owner)) if owner.name != model.name => SharedService::Ceded,
        _ if foreign => SharedService::Blocked,
        (Some(_), _) => SharedService::Held,
        (None, _) => {
            plan.push(Action::Create(objects::reservation(model)));
            return false;
        }
    };
    plan.applied.shared_service = decision;

    let cause = match decision {
        SharedService::Held => None,
        SharedService::Blocked => Some("Service minio exists and belongs to no tenant."),
        SharedService::Ceded => Some("Service minio is or was another tenant's, and never passes on."),
    };
    let fix = format!("Reach this tenant through Service {}.", model.own_service());
    plan.findings
        .extend(cause.map(|cause| Finding::warning("SharedServiceTaken", "metadata.namespace", cause, fix)));
    decision == subject.applied.shared_service
}
