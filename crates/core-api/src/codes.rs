//! The catalogue of findings. Their codes are a promise to scripts.

/// Where a finding comes from. Of several errors, the one that is first in this order is the root cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Spec,
    Edit,
    Cluster,
    /// It may well follow from another.
    Symptom,
}

pub struct Code {
    pub name: &'static str,
    pub origin: Origin,
    pub meaning: &'static str,
}

pub fn all() -> impl Iterator<Item = Code> {
    include_str!("codes.txt").lines().filter_map(|line| {
        let (name, rest) = line.split_once(' ')?;
        let (origin, meaning) = rest.split_once(' ')?;
        let origin = match origin {
            "spec" => Origin::Spec,
            "edit" => Origin::Edit,
            "cluster" => Origin::Cluster,
            "symptom" => Origin::Symptom,
            _ => return None,
        };
        Some(Code { name, origin, meaning })
    })
}

pub fn origin(name: &str) -> Option<Origin> {
    all().find(|code| code.name == name).map(|code| code.origin)
}
