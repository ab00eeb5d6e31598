//! The findings that both kinds make.

use ballast_core_api::Finding;

/// A field that is accepted, although it does nothing.
pub fn no_effect(field: impl Into<String>, why: &str) -> Finding {
    let cause = format!("It has no effect in this version of Ballast: {why}.");
    Finding::warning("NoEffect", field, cause, "Remove it to silence this warning.")
}

/// Something that it would be unsafe or wrong to run without.
pub fn not_supported(field: impl Into<String>, what: &str, fix: &str) -> Finding {
    Finding::error("NotSupported", field, format!("This version of Ballast does not support {what}."), fix)
}

/// An edit of a value that is fixed once a node has started.
pub fn fixed(field: impl Into<String>, why: &str, before: &str) -> Finding {
    Finding::error(
        "Immutable",
        field,
        format!("It cannot change: {why}."),
        format!("Set it back to {before}."),
    )
}

/// Any edit of what an upstream operator created.
pub fn observed_only(operator: &str) -> Finding {
    Finding::error(
        "ObservedOnly",
        "spec",
        format!(
            "{operator} created what runs here. This version of Ballast only observes it, and carries out no edit."
        ),
        format!("Revert the edit, or let {operator} carry it out."),
    )
}

/// An empty name or reference means unset.
pub fn given(text: Option<&String>) -> Option<&str> {
    text.map(String::as_str).filter(|text| !text.is_empty())
}

pub fn missing_target(field: &str, kind: &str, name: &str) -> Finding {
    Finding::error(
        "TargetMissing",
        field,
        format!("{kind} {name} does not exist."),
        "Create it, or correct the name.",
    )
}

/// For a pod that keeps the agent of an earlier release, as an upgrade of Ballast restarts nothing.
pub fn agent_too_old(field: &str, pod: &str) -> Finding {
    let fix = "Any edit that restarts the pods, such as a new pod annotation, brings the present agent.";
    Finding::error("AgentTooOld", field, format!("The agent of pod {pod} cannot do this."), fix)
}
