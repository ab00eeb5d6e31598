//! The commands for running clusters: `status`, `why`, `report` and the one-time requests.

mod detail;
mod inventory;
mod redaction;
mod report;
mod requests;
pub(crate) mod resource;
mod status;
mod why;

pub use report::Report;
pub use requests::{Recover, Replace, Restart};
pub use status::Status;
pub use why::Why;

/// Columns as kubectl prints them.
pub(crate) fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = [heading.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default()
    });
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        format!("{}\n", cells.join("   ").replace(char::is_control, " ").trim_end())
    };
    rows.iter().map(line).collect()
}
