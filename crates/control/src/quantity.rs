//! Kubernetes quantities as whole numbers. The `kube_quantity` crate reads `1.5Gi` as `1Gi` and panics on overflow.

use serde_json::Value;

const NANO: u128 = 1_000_000_000;

/// `1Gi` is 1073741824. Fractions of a unit are cut off; a negative, malformed or absurd quantity is `None`.
pub fn bytes(text: &str) -> Option<u64> {
    (nanos(text)? / NANO).try_into().ok()
}

/// The same for a JSON string or number.
pub fn bytes_of(value: &Value) -> Option<u64> {
    (nanos_of(value)? / NANO).try_into().ok()
}

/// Exact, so that `0.5` and `500m` compare equal.
pub fn nanos_of(value: &Value) -> Option<u128> {
    match value {
        Value::String(text) => nanos(text),
        Value::Number(number) => nanos(&number.to_string()),
        _ => None,
    }
}

fn nanos(text: &str) -> Option<u128> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let step = |suffixes: &[&str]| i16::try_from(suffixes.iter().position(|known| *known == suffix)?).ok();
    let (power_of_1024, power_of_ten) = match (
        step(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]),
        step(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]),
    ) {
        (Some(binary), _) => (binary, 0),
        (_, Some(decimal)) => (0, 3 * decimal - 9),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
    };
    let digits = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(1 << (10 * power_of_1024))?;
    let shift = i32::from(power_of_ten) + 9 - i32::from(u8::try_from(fraction.len()).ok()?);
    let scale = 10_u128.checked_pow(shift.unsigned_abs())?;
    if shift < 0 { Some(digits.div_ceil(scale)) } else { digits.checked_mul(scale) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_has_its_value() {
        for (text, value) in [
            ("1Gi", 1 << 30),
            ("1.5Gi", 3 << 29),
            ("2048Gi", 1 << 41),
            ("512M", 512_000_000),
            ("3k", 3000),
            ("1e3", 1000),
            ("2000m", 2),
            ("0", 0),
        ] {
            assert_eq!(bytes(text), Some(value), "{text}");
        }
        for text in ["", "lots", "1GB", "1 Gi", "-1", "99999999999999999999999999Ei"] {
            assert_eq!(bytes(text), None, "{text}");
        }
    }
}
