//! Large columns, which PostgreSQL leaves out of an update that does not change them. Debezium writes a placeholder.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serializer;
use serde_json::value::RawValue;

use super::key::Members;

/// PostgreSQL moves columns out of a row of over 2 kB. As JSON, a row is hardly ever under half its size.
const MIN_ROW_BYTES: usize = 1000;
/// It moves none that is smaller than the pointer to it.
const MIN_COLUMN_BYTES: usize = 20;
const TEXT: &str = "__debezium_unavailable_value";
const BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
const UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
const NUMBERS: &str =
    "[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]";

/// Whether a column holds the placeholder, in the form that its type has.
#[inline]
pub fn is_placeholder(json: &[u8]) -> bool {
    if !(TEXT.len()..=NUMBERS.len()).contains(&json.len()) {
        return false;
    }
    let Ok(json) = str::from_utf8(json) else { return false };
    let text = json.trim_matches(['[', ']', '{', '}', '"', '\\']);
    let is_map = text.strip_prefix(TEXT).is_some_and(|rest| rest.trim_start_matches(['"', '\\', ':']) == TEXT);
    [TEXT, BASE64, UUID].contains(&text) || json == NUMBERS || is_map
}

fn members(row: &[u8]) -> Vec<(String, &RawValue)> {
    serde_json::from_slice(row).map_or(Vec::new(), |Members(members)| members)
}

fn object<'a>(members: impl Iterator<Item = (&'a String, &'a RawValue)>) -> Vec<u8> {
    let mut json = Vec::new();
    serde_json::Serializer::new(&mut json).collect_map(members).expect("a vector takes any write");
    json
}

/// The columns that are left out, and those that a later update may leave out. Each says whether it is left out.
pub fn find(row: &[u8]) -> Vec<(String, bool)> {
    let has = |form: &str| memchr::memmem::find(row, form.as_bytes()).is_some();
    if row.len() < MIN_ROW_BYTES && ![TEXT, BASE64, UUID, NUMBERS].into_iter().any(has) {
        return Vec::new();
    }
    let large = members(row).into_iter().filter(|(_, value)| value.get().len() >= MIN_COLUMN_BYTES);
    large.map(|(name, value)| (name, is_placeholder(value.get().as_bytes()))).collect()
}

pub struct Filled {
    pub row: Vec<u8>,
    /// The large columns, as an object.
    pub kept: Vec<u8>,
    /// Those that still hold the placeholder.
    pub missing: Vec<String>,
}

/// Gives each of the large `columns` that is left out its value in the object `earlier`.
pub fn fill(row: &[u8], columns: &[String], earlier: &[u8]) -> Filled {
    let (mut row, earlier, mut missing) = (members(row), BTreeMap::from_iter(members(earlier)), Vec::new());
    let columns = BTreeSet::from_iter(columns);
    let is_known = |value: &RawValue| !is_placeholder(value.get().as_bytes());
    for (name, value) in row.iter_mut().filter(|(name, value)| columns.contains(name) && !is_known(value)) {
        // An old row may have nulls or zeros for all but its key. A value that is left out is never so short.
        match earlier.get(name).filter(|value| is_known(value) && value.get().len() >= MIN_COLUMN_BYTES) {
            Some(known) => *value = known,
            None => missing.push(name.clone()),
        }
    }
    let all = || row.iter().map(|(name, value)| (name, *value));
    Filled {
        row: object(all()),
        kept: object(all().filter(|(name, value)| columns.contains(name) && is_known(value))),
        missing,
    }
}

pub fn missing_cause(columns: &[String]) -> String {
    format!(
        "the change leaves out the large column `{}` as unchanged, and the job has not seen its value; set REPLICA \
         IDENTITY FULL on the table, or take a new snapshot of it",
        columns.join("`, `")
    )
}
