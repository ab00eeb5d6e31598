//! `config.env`, read as the server reads it: no escapes and no expansion.

use std::collections::BTreeMap;

/// The variables of a file, or the number of its first line that is no assignment.
/// Only the number is given, since the line may hold a password.
pub fn parse(text: &str) -> Result<BTreeMap<String, String>, usize> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    (1..)
        .zip(lines)
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(|(number, line)| assignment(line).ok_or(number))
        .collect()
}

fn assignment(line: &str) -> Option<(String, String)> {
    let line =
        line.strip_prefix("export").filter(|rest| rest.starts_with(char::is_whitespace)).unwrap_or(line);
    let (name, value) = line.split_once('=')?;
    let name = name.trim();
    (is_name(name) && !value.contains('\0')).then(|| (name.into(), unquote(value.trim()).into()))
}

/// Whether a Secret can hold `name` as a key.
pub fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

fn unquote(value: &str) -> &str {
    let quoted = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    // The server would keep the quotes and the comment as part of the value, which nobody means.
    let commented = |quote| {
        let (inner, rest) = value.strip_prefix(quote)?.split_once(quote)?;
        (rest.starts_with(char::is_whitespace) && rest.trim_start().starts_with('#')).then_some(inner)
    };
    ['"', '\''].into_iter().find_map(|quote| quoted(quote).or_else(|| commented(quote))).unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_people_write() {
        let text = "\u{feff}# root\r\nexport A=\"a b\"\r\n\n  B='$b\\n'\nexport\tC=c=#d\nexported=1\nD=\nE=\"e\" # note\nF=\"f\nA2 = 2";
        let expected = [
            ("A", "a b"),
            ("B", "$b\\n"),
            ("C", "c=#d"),
            ("exported", "1"),
            ("D", ""),
            ("E", "e"),
            ("F", "\"f"),
            ("A2", "2"),
        ];
        assert_eq!(parse(text), Ok(expected.map(|(name, value)| (name.into(), value.into())).into()));
    }

    #[test]
    fn the_last_assignment_wins() {
        assert_eq!(parse("A=1\nA=2").unwrap()["A"], "2");
    }

    #[test]
    fn names_the_line_that_is_no_assignment() {
        assert_eq!(parse("A=1\n\nMINIO_ROOT_USER: admin"), Err(3));
        assert_eq!(parse("set -x A=1"), Err(1));
    }
}
