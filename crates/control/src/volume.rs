//! Growing a member's volumes, and giving them up.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Action, Plan, kind,
    live::{Claim, Pod},
    quantity,
};

/// How long a pod outlasts its grace period before its kubelet is taken to be gone.
const OVERDUE: SignedDuration = SignedDuration::from_secs(10);

/// Raises a claim's request to `size`. If its storage class refuses, that is a warning about `field`.
pub fn grow<A, C>(plan: &mut Plan<A, C>, claim: &Claim, size: &Value, field: &str) {
    let requested = quantity::bytes_of(&claim.spec["resources"]["requests"]["storage"]);
    if claim.status.phase == "Bound" && !claim.metadata.deleting() && requested < quantity::bytes_of(size) {
        let patch = json!({"spec": {"resources": {"requests": {"storage": size}}}});
        plan.push_side_concern(field, Action::Patch(claim.metadata.reference(kind::CLAIM), patch));
    }
}

/// Whether a pod's node has stopped reporting, or its volume lies where it can no longer run.
pub fn is_stranded(pod: &Pod, now: Timestamp) -> bool {
    let never_stops = pod.metadata.deletion_timestamp.is_some_and(|time| now.duration_since(time) > OVERDUE);
    never_stops || pod.has_lost_its_node() || pod.is_tied_to_a_node()
}

/// A member's pod and claims, which are to make way for empty ones. It is stored in Applied records.
///
/// They are known by their UIDs, so that it never takes their successors.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Discard {
    pub member: String,
    pod: Option<String>,
    claims: Vec<String>,
}

impl Discard {
    pub fn new<'a>(member: &str, pod: Option<&Pod>, claims: impl IntoIterator<Item = &'a Claim>) -> Self {
        let claims = claims.into_iter().map(|claim| claim.metadata.uid.clone()).collect();
        Self { member: member.into(), pod: pod.map(|pod| pod.metadata.uid.clone()), claims }
    }

    /// Takes the next steps, given the member's present pod and claims. False once there are none.
    pub fn proceed<'a, A, C>(
        &self,
        plan: &mut Plan<A, C>,
        pod: Option<&Pod>,
        claims: impl IntoIterator<Item = &'a Claim>,
    ) -> bool {
        let left: Vec<_> =
            claims.into_iter().filter(|claim| self.claims.contains(&claim.metadata.uid)).collect();
        for claim in left.iter().filter(|claim| !claim.metadata.deleting()) {
            plan.push(Action::Delete(claim.metadata.reference(kind::CLAIM)));
        }
        // A claim stays for as long as a pod on some node uses it.
        let holds_claims = |pod: &Pod| !left.is_empty() && pod.spec["nodeName"].is_string();
        let pod = pod.filter(|pod| self.pod.as_ref() == Some(&pod.metadata.uid) || holds_claims(pod));
        if let Some(pod) = pod {
            plan.push(Action::Abandon(pod.metadata.reference(kind::POD)));
        }
        pod.is_some() || !left.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_discard_never_takes_a_successor() {
        let metadata =
            |uid: &str| json!({"metadata": {"name": uid, "uid": uid}, "spec": {"nodeName": "node"}});
        let [old_pod, new_pod] = ["a", "b"].map(|uid| Pod::deserialize(metadata(uid)).unwrap());
        let [old_claim, new_claim] = ["c", "d"].map(|uid| Claim::deserialize(metadata(uid)).unwrap());
        let discard = Discard::new("db-0", Some(&old_pod), [&old_claim]);
        let steps = |pod, claim| {
            let mut plan = Plan::<(), ()>::new(());
            (discard.proceed(&mut plan, Some(pod), [claim]), plan.to_string())
        };
        assert_eq!(
            steps(&old_pod, &old_claim),
            (true, "delete PersistentVolumeClaim c\nabandon Pod a\n".into())
        );
        assert_eq!(steps(&new_pod, &new_claim), (false, String::new()));
    }
}
