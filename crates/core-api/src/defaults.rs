//! Functions for serde's `default` and `skip_serializing_if` attributes.

use serde::de::DeserializeOwned;
use serde_json::json;

pub fn int<const N: i32>() -> i32 {
    N
}

pub fn yes() -> bool {
    true
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What `{}` means, so that `Default` agrees with the schema's defaults.
pub fn from_defaults<T: DeserializeOwned>() -> T {
    serde_json::from_value(json!({})).expect("the type has no required field")
}
