//! What a misspelt name was meant to be.

/// The candidate that is at most a slip of the finger away, whatever its case and separators.
pub fn closest<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name: &str| name.to_lowercase().replace(['-', '_'], "");
    let given = plain(given);
    let distances = candidates.into_iter().map(|name| (strsim::osa_distance(&given, &plain(name)), name));
    distances.min().filter(|(distance, _)| *distance <= (given.len() / 4).min(3)).map(|(_, name)| name)
}
