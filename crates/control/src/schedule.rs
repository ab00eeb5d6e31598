//! Cron lines, as upstream's operators read them.

use ballast_core_api::Finding;
use croner::parser::{CronParser, Seconds, Year};

pub fn check(line: &str, field: &str) -> Option<Finding> {
    let is_zone = |word: &&str| word.starts_with("TZ=") || word.starts_with("CRON_TZ=");
    let line = line.split_whitespace().skip_while(is_zone).collect::<Vec<_>>().join(" ");
    let fault = match line.strip_prefix("@every ") {
        Some(period) => {
            period.parse::<jiff::SignedDuration>().err().map(|_| format!("{period:?} is no duration"))
        }
        None if line == "@midnight" => None,
        None => {
            let parser =
                CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
            parser.build().parse(&line).err().map(|error| error.to_string())
        }
    }?;
    let cause = format!("It is not a schedule: {}.", fault.trim_end_matches('.'));
    let fix =
        "Give minute, hour, day, month and weekday, as in \"30 2 * * *\", or write @daily or @every 6h.";
    Some(Finding::error("InvalidSchedule", field, cause, fix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_upstream_reads_is_a_schedule() {
        for line in [
            "30 2 * * *",
            " */15  * * * MON-FRI",
            "0/5 * ? * *",
            "@daily",
            "@every 1h30m",
            "CRON_TZ=Asia/Tokyo 0 0 * * 0",
        ] {
            assert_eq!(check(line, ""), None, "{line}");
        }
        for line in ["", "daily", "0 0 * *", "0 0 0 * * *", "60 * * * *", "0 24 * * *", "@every day"] {
            assert!(check(line, "").is_some(), "{line}");
        }
    }
}
