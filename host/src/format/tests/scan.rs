//! The scanner against serde_json.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::format::scan::Scanner;

const PATHS: &[&[&str]] = &[&["a"], &["a", "b"], &["a", "b", "é"], &["b", "a"], &["é"]];
const NAMES: &[&str] = &["a", "b", "a.b", "b.é", "a.b.é", "é", r"\u0061", r"\u00e9", "", "a longer name"];
const ATOMS: &[&str] = &[
    "null",
    "true",
    "false",
    "0",
    "-0",
    "12345678",
    "-1.50e+10",
    "1E400",
    "100000000000000000000000000001",
    r#""""#,
    r#""1234567""#,
    r#""q\"uote and a \\ and \/\b\f\n\r\t""#,
    r#""热门 \ud83e\uddfe""#,
    r#""{\"a\":[""#,
];

fn object(value: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let member = (select(NAMES), select(&["", " ", "\t\r\n"][..]), value);
    let member = member.prop_map(|(name, gap, value)| format!("{gap}\"{name}\"{gap}:{gap}{value}{gap}"));
    prop::collection::vec(member, 0..5).prop_map(|members| format!("{{{}}}", members.join(",")))
}

fn document() -> impl Strategy<Value = String> {
    object(select(ATOMS).prop_map(String::from).prop_recursive(3, 24, 4, |inner| {
        let array = prop::collection::vec(inner.clone(), 0..3).prop_map(|items| format!("[{}]", items.join(", ")));
        prop_oneof![1 => array, 3 => object(inner)]
    }))
}

fn expected<'a>(json: &'a str, path: &[&str]) -> Option<&'a str> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(json).ok()?;
    let nested = members.get(path[0]).filter(|_| path.len() > 1).and_then(|inner| expected(inner.get(), &path[1..]));
    nested.or_else(|| members.get(&path.join(".")).map(|value| value.get()))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn finds_the_fields_that_serde_finds(documents in [document(), document()]) {
        let mut scanner = Scanner::new(128);
        let fields: Vec<_> = PATHS.iter().map(|path| scanner.want(path)).collect();
        for json in &documents {
            let found = scanner.scan(json.as_bytes()).unwrap();
            for (field, path) in fields.iter().zip(PATHS) {
                let expected = expected(json, path).filter(|value| *value != "null");
                prop_assert_eq!(found.get(field), expected.map(str::as_bytes), "{}", field.name);
            }
        }
    }

    #[test]
    fn accepts_what_serde_accepts(
        json in document(),
        edits in prop::collection::vec((any::<Index>(), 0..4, any::<u8>(), select(&b"{}[]\",:\\0-+.eu \n/"[..])), 1..3),
    ) {
        let mut json = json.into_bytes();
        for (index, kind, byte, punctuation) in edits {
            let at = index.index(json.len() + 1);
            match kind {
                0 => json.insert(at, byte),
                1 => json.insert(at, punctuation),
                2 => json.truncate(at),
                _ => drop(json.drain(at..json.len().min(at + 1))),
            }
        }
        let valid = str::from_utf8(&json).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
        let mut scanner = Scanner::new(128);
        scanner.want(&["a", "b"]);
        prop_assert_eq!(scanner.scan(&json).is_ok(), valid && json.trim_ascii_start().starts_with(b"{"));
    }
}

#[test]
fn a_long_string_is_checked_at_every_byte() {
    let mut scanner = Scanner::new(1);
    let last = scanner.want(&["z"]);
    for (at, odd) in (0..130).flat_map(|at| ["\"", "\\", "\\\"", "\n", "\x1f", "é"].map(|odd| (at, odd))) {
        let json = format!(r#"{{"a":"{}{odd}{}","z":1}}"#, "x".repeat(at), "x".repeat(130 - at));
        let found = scanner.scan(json.as_bytes()).ok().and_then(|found| found.get(&last));
        assert_eq!(found, serde_json::from_str::<IgnoredAny>(&json).ok().map(|_| &b"1"[..]), "{json}");
    }
}

#[test]
fn depth_is_limited_without_following_it_down() {
    let nested = |depth: usize| format!("{{\"a\":{}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1));
    assert!(Scanner::new(3).scan(nested(3).as_bytes()).is_ok());
    for depth in [4, 400_000] {
        assert!(Scanner::new(3).scan(nested(depth).as_bytes()).err().unwrap().contains("limits.json-depth"));
    }
}

/// The SDKs run the same vectors.
#[test]
fn fields_are_found_as_the_shared_vectors_say() {
    for line in include_str!("../../../../tests/fields.jsonl").lines() {
        let vector: BTreeMap<String, Option<String>> = serde_json::from_str(line).unwrap();
        let [json, path, value] = ["json", "path", "value"].map(|name| vector[name].as_deref());
        let mut scanner = Scanner::new(8);
        let field = scanner.want(&Vec::from_iter(path.unwrap().split('.')));
        assert_eq!(scanner.scan(json.unwrap().as_bytes()).unwrap().get(&field), value.map(str::as_bytes), "{line}");
    }
}
