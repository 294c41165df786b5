//! The input is a record. The scanner must agree with serde_json, and a typed field must survive being written.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::value::RawValue;

use super::{in_tests, is_json};
use crate::expression::{JsonStyle, Type, syntax};
use crate::format::scan::Scanner;
use crate::format::typed::read_value;

const DEPTH: usize = 6;
const PATHS: [&[&str]; 6] = [&["a"], &["a", "b"], &["a", "b", "é"], &["b", "a"], &["é"], &["v"]];
static TYPES: LazyLock<Vec<Type>> = LazyLock::new(|| {
    let names = "BOOLEAN; TINYINT; BIGINT; DECIMAL(5, 2); DECIMAL(38, 38); FLOAT; DOUBLE; STRING; DATE; TIME; TIMESTAMP(3); \
                 TIMESTAMP_LTZ(9); ARRAY<INT>; MAP<STRING, ARRAY<DECIMAL(4, 1)>>; ROW<a STRING, b DATE>";
    names.split(';').map(|name| syntax::read_all(name, Type::parse).unwrap()).collect()
});

pub fn seeds() -> Vec<Vec<u8>> {
    let vectors = std::fs::read_to_string(in_tests("fields.jsonl")).unwrap();
    let json = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["json"].as_str().unwrap().into();
    vectors.lines().map(json).collect()
}

pub fn run(json: &[u8]) {
    let mut scanner = Scanner::new(DEPTH);
    let fields = PATHS.map(|path| scanner.want(path));
    // Nothing of an earlier record may show.
    scanner.scan(r#"{"a":{"b":{"é":1}},"b":{"a":2},"é":3,"a.b":4,"v":5}"#.as_bytes()).unwrap();
    let is_valid = is_json(json) && json.trim_ascii_start().starts_with(b"{") && depth(json) <= DEPTH;
    let found = scanner.scan(json);
    assert_eq!(found.is_ok(), is_valid, "the scanner and serde_json differ on what is valid");
    let Ok(found) = found else { return };
    for (field, path) in fields.iter().zip(PATHS) {
        if let Ok(expected) = expected(str::from_utf8(json).unwrap(), path) {
            assert_eq!(found.get_or_null(field), expected.map(str::as_bytes), "another value for {}", field.name);
        }
    }
    for (json, ty) in found.get(&fields[5]).into_iter().flat_map(|json| TYPES.iter().map(move |ty| (json, ty))) {
        let Ok(value) = read_value(Some(json), ty, false, "v") else { continue };
        let written = JsonStyle::default().text(&value, ty);
        let again = read_value(Some(written.as_bytes()), ty, false, "v");
        assert_eq!(again.map(|value| JsonStyle::default().text(&value, ty)), Ok(written), "a {ty} changes");
    }
}

/// Fails where a name has half a surrogate pair, which serde_json makes no string of.
fn expected<'a>(json: &'a str, path: &[&str]) -> serde_json::Result<Option<&'a str>> {
    if !json.trim_start().starts_with('{') {
        return Ok(None);
    }
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(json)?;
    let nested = members.get(path[0]).filter(|_| path.len() > 1).map(|inner| expected(inner.get(), &path[1..]));
    Ok(nested.transpose()?.flatten().or_else(|| members.get(&path.join(".")).map(|value| value.get())))
}

fn depth(json: &[u8]) -> usize {
    let (mut bytes, mut in_text, mut depth, mut deepest) = (json.iter(), false, 0, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_text = !in_text,
            b'{' | b'[' if !in_text => depth += 1,
            b'}' | b']' if !in_text => depth -= 1,
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}
