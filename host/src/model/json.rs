//! Whether two rows say the same.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

/// Anything nested deeper is compared as text.
const MAX_DEPTH: usize = 32;

/// JSON is the same whatever its spacing, escapes and order of members, since languages differ in
/// those. A number must keep its digits. Other bytes must be equal.
pub fn same_content(a: &[u8], b: &[u8]) -> bool {
    a == b || matches!((serde_json::from_slice(a), serde_json::from_slice(b)), (Ok(a), Ok(b)) if same(a, b, MAX_DEPTH))
}

fn same(a: &RawValue, b: &RawValue, depth: usize) -> bool {
    let (a, b) = (a.get(), b.get());
    if a == b || depth == 0 {
        return a == b;
    }
    let verdict = match a.as_bytes()[0] {
        b'"' => both::<String>(a, b).map(|(a, b)| a == b),
        b'[' => both::<Vec<&RawValue>>(a, b)
            .map(|(a, b)| a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b, depth - 1))),
        b'{' => both::<BTreeMap<String, &RawValue>>(a, b)
            .map(|(a, b)| a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| same(a, b, depth - 1))),
        _ => None,
    };
    verdict.unwrap_or(false)
}

fn both<'a, T: serde::Deserialize<'a>>(a: &'a str, b: &'a str) -> Option<(T, T)> {
    serde_json::from_str(a).ok().zip(serde_json::from_str(b).ok())
}

/// Drops the space between tokens. Parsing would round long numbers.
pub fn compact_json(json: &str) -> String {
    let (mut in_text, mut escaped) = (false, false);
    let kept = |character: &char| {
        in_text ^= *character == '"' && !escaped;
        escaped = *character == '\\' && !escaped;
        in_text || !character.is_whitespace()
    };
    json.chars().filter(kept).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spelling_does_not_count_but_every_digit_does() {
        for (a, b, expected) in [
            (r#"{"a":[1,{"c":"é"}],"b":null}"#, r#" { "b": null, "a": [1, {"c": "\u00e9"}] }"#, true),
            ("100000000000000000001", "100000000000000000002", false),
            ("1.10", "1.1", false),
            ("1", r#""1""#, false),
            ("[1,2]", "[2,1]", false),
            ("[1]", "[1,1]", false),
            (r#"{"a":1}"#, r#"{"a":1,"b":null}"#, false),
            ("plain text", "plain  text", false),
        ] {
            assert_eq!(same_content(a.as_bytes(), b.as_bytes()), expected, "{a} and {b}");
        }
    }
}
