//! When pods change, and in what order. StatefulSets use `OnDelete`, so only a planner restarts a pod.

use serde_json::Value;

use crate::live::Pod;

/// The pod template to keep in the Applied record and to build from.
///
/// It is the recorded one unless the user's edit affects pods. `before` and `wanted` are the templates of the last
/// accepted spec and of this one, both made by the running code with the running settings, so a newer Ballast or
/// agent image changes nothing by itself. `before` is `None` when there was no edit.
pub fn template_in_force(recorded: Option<&Value>, before: Option<&Value>, wanted: &Value) -> Value {
    match recorded {
        Some(recorded) if before.is_none_or(|before| before == wanted) => recorded.clone(),
        _ => wanted.clone(),
    }
}

/// Serving pods that lack a change. A plan says so in every pass until none is left.
#[derive(Clone, Debug)]
pub struct Due {
    pub pods: Vec<String>,
    /// Whether the pass's [`Leave`](crate::directive::Leave) keeps the restart back.
    pub held: bool,
    pub field: &'static str,
    /// As a sentence.
    pub reason: &'static str,
}

impl Due {
    pub fn of(pods: impl IntoIterator<Item = impl Into<String>>, held: bool) -> Option<Self> {
        let pods: Vec<_> = pods.into_iter().map(Into::into).collect();
        (!pods.is_empty()).then_some(Self { pods, held, field: "spec", reason: "Pods have to restart." })
    }
}

/// One member that should exist.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub name: &'a str,
    pub pod: Option<&'a Pod>,
    /// Whether its pod was made from an earlier template.
    pub outdated: bool,
    /// Whether the database, not only Kubernetes, says that it serves.
    pub healthy: bool,
}

#[derive(Debug)]
pub enum Next<'a> {
    Done,
    /// The pod is stuck anyway, so it takes the new template at once.
    Mend(&'a Pod),
    /// All members are healthy. The system may still have a gate of its own.
    Restart(&'a Pod),
    /// The named member has to serve first.
    WaitFor(&'a str),
}

/// The next move of a one-at-a-time rollout. Members restart in the order given.
pub fn next<'a>(members: &[Member<'a>]) -> Next<'a> {
    let outdated = || {
        let pods =
            members.iter().filter(|member| member.outdated).filter_map(|member| Some((member, member.pod?)));
        pods.filter(|(_, pod)| !pod.metadata.deleting())
    };
    if let Some((_, pod)) =
        outdated().find(|(member, pod)| !member.healthy && !pod.ready() && pod.trouble().is_some())
    {
        return Next::Mend(pod);
    }
    let Some((_, first)) = outdated().next() else { return Next::Done };
    let mut down = members.iter().filter(|member| !member.healthy || !member.pod.is_some_and(Pod::ready));
    match (down.next(), down.next()) {
        (None, _) => Next::Restart(first),
        // Restarting the only member that is down costs nothing more, and may be what mends it.
        (Some(Member { outdated: true, healthy: false, pod: Some(pod), .. }), None)
            if !pod.ready() && !pod.metadata.deleting() =>
        {
            Next::Mend(pod)
        }
        (Some(member), _) => Next::WaitFor(member.name),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_edit_that_affects_pods_changes_the_template() {
        let (old_release, unedited, edited) =
            (json!("agent:1"), json!("agent:2"), json!("agent:2, more memory"));
        assert_eq!(template_in_force(None, None, &unedited), unedited);
        assert_eq!(template_in_force(Some(&old_release), None, &unedited), old_release);
        assert_eq!(template_in_force(Some(&old_release), Some(&unedited), &unedited), old_release);
        assert_eq!(template_in_force(Some(&old_release), Some(&unedited), &edited), edited);
    }

    /// Each member is `(outdated, state)`.
    fn decide(states: &[(bool, &str)]) -> String {
        let pods: Vec<Pod> = (0..states.len())
            .map(|index| {
                let condition = match states[index].1 {
                    "up" | "partitioned" => json!({"type": "Ready", "status": "True"}),
                    "stuck" => json!({"type": "PodScheduled", "status": "False"}),
                    _ => json!({}),
                };
                let pod =
                    json!({"metadata": {"name": index.to_string()}, "status": {"conditions": [condition]}});
                serde_json::from_value(pod).unwrap()
            })
            .collect();
        let members: Vec<_> = (states.iter().zip(&pods))
            .map(|(&(outdated, state), pod)| Member {
                name: pod.name(),
                pod: Some(pod),
                outdated,
                healthy: state == "up",
            })
            .collect();
        match next(&members) {
            Next::Done => "done".into(),
            Next::Mend(pod) => format!("mend {}", pod.name()),
            Next::Restart(pod) => format!("restart {}", pod.name()),
            Next::WaitFor(name) => format!("wait for {name}"),
        }
    }

    #[test]
    fn a_healthy_pod_restarts_only_while_all_others_serve() {
        assert_eq!(decide(&[(false, "up"), (true, "up"), (true, "up")]), "restart 1");
        assert_eq!(decide(&[(false, "starting"), (true, "up")]), "wait for 0");
        assert_eq!(decide(&[(false, "stuck"), (true, "up")]), "wait for 0");
        assert_eq!(decide(&[(true, "up"), (true, "partitioned")]), "wait for 1");
        assert_eq!(decide(&[(false, "up"), (false, "stuck")]), "done");
    }

    #[test]
    fn a_broken_pod_always_receives_the_correction() {
        assert_eq!(decide(&[(true, "up"), (false, "stuck"), (true, "stuck")]), "mend 2");
        assert_eq!(decide(&[(true, "up"), (true, "starting")]), "mend 1");
    }
}
