//! How keys and ids are written: one field's text, or a JSON array of several fields' texts.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::scan::{Field, Found, Scanner};
use crate::model::Limits;

/// The text of a JSON string, number or boolean.
#[inline]
pub fn text(json: &[u8]) -> Option<Cow<'_, [u8]>> {
    match json {
        [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => Some(inner.into()),
        [b'"', ..] => serde_json::from_slice::<String>(json).ok().map(|text| text.into_bytes().into()),
        [b'{' | b'[', ..] | b"null" => None,
        _ => Some(json.into()),
    }
}

/// Writes a key of these JSON values over `out`. Fails with the index of one that has no text.
#[inline]
pub fn encode<'a>(values: impl ExactSizeIterator<Item = Option<&'a [u8]>>, out: &mut Vec<u8>) -> Result<(), usize> {
    out.clear();
    let several = values.len() > 1;
    for (index, value) in values.enumerate() {
        let text = value.and_then(text).ok_or(index)?;
        if several {
            out.push(if index == 0 { b'[' } else { b',' });
            serde_json::to_writer(&mut *out, &String::from_utf8_lossy(&text)).map_err(|_| index)?;
        } else {
            out.extend_from_slice(&text);
        }
    }
    if several {
        out.push(b']');
    }
    Ok(())
}

/// Writes the key that `fields` make over `out`, or gives the field that is no part of a key.
#[inline]
pub fn of_fields<'f>(fields: &'f [Field], row: Found<'_>, out: &mut Vec<u8>) -> Result<(), &'f Field> {
    encode(fields.iter().map(|field| row.get(field)), out).map_err(|index| &fields[index])
}

/// A big-endian integer's digits.
pub fn of_integer(key: &[u8]) -> Result<Vec<u8>, String> {
    let (Some(first), 1 | 2 | 4 | 8) = (key.first(), key.len()) else {
        return Err(format!(
            "the Kafka key has {} bytes, and an integer has 1, 2, 4 or 8; check `key-format`",
            key.len()
        ));
    };
    let number = key[1..].iter().fold(i64::from(first.cast_signed()), |number, byte| number << 8 | i64::from(*byte));
    Ok(number.to_string().into_bytes())
}

/// Says why `field` gave no key or id.
#[cold]
pub fn lacking(role: &str, field: &Field, row: Found<'_>) -> String {
    let problem = if row.get(field).is_some() { "is not text, a number or a boolean" } else { "is missing or null" };
    format!("no {role}: the field `{}` {problem}", field.name)
}

/// Writes a structured Kafka key as its values would be written in a row, so that `{"id":42}` is
/// the key `42`. Any other Kafka key is its own bytes.
pub fn of_message_key(key: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    let out = &mut text;
    let encoded = match key.first() {
        Some(b'{') => serde_json::from_slice(key).is_ok_and(|Members(members)| {
            !members.is_empty() && encode(members.iter().map(|(_, value)| Some(value.get().as_bytes())), out).is_ok()
        }),
        Some(b'"') => encode([Some(key)].into_iter(), out).is_ok(),
        _ => false,
    };
    if encoded { text } else { key.to_vec() }
}

/// The keys that a person may mean by this text: the text itself, and then the key of the JSON values in it.
pub fn spellings(text: &str) -> Vec<Vec<u8>> {
    let mut key = Vec::new();
    let parts = serde_json::from_str::<Vec<&RawValue>>(text).unwrap_or_default();
    if parts.is_empty() || encode(parts.iter().map(|part| Some(part.get().as_bytes())), &mut key).is_err() {
        key = of_message_key(text.trim().as_bytes());
    }
    let mut all = vec![text.as_bytes().to_vec(), key];
    all.dedup();
    all
}

/// Writes a digest of a row's columns over `out`, whatever their order and spacing.
pub fn of_whole_row(json: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let Members(members) = serde_json::from_slice(json).ok()?;
    let columns: BTreeMap<_, _> = members.into_iter().filter(|(_, value)| value.get() != "null").collect();
    let encoded = serde_json::to_vec(&columns).ok().filter(|_| !columns.is_empty())?;
    *out = hex::encode(&Sha256::digest(encoded)[..16]).into_bytes();
    Some(())
}

/// An object's members in order, with every digit of their values.
pub struct Members<'a>(pub Vec<(String, &'a RawValue)>);

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// Reads fields of JSON objects as key text.
pub struct KeyReader {
    scanner: Scanner,
    fields: Vec<Field>,
}

impl KeyReader {
    pub fn new(paths: &[Vec<String>], limits: &Limits) -> Self {
        let mut scanner = Scanner::new(limits.json_depth);
        Self { fields: paths.iter().map(|path| scanner.want(path)).collect(), scanner }
    }

    /// None unless `json` is an object in which each field is text, a number or a boolean.
    pub fn read(&mut self, json: &[u8]) -> Option<String> {
        let mut key = Vec::new();
        of_fields(&self.fields, self.scanner.scan(json).ok()?, &mut key).ok()?;
        String::from_utf8(key).ok()
    }
}

/// Makes an output row's key of its own fields: a JSON object, as `[select] key` writes it.
pub struct ColumnKey {
    scanner: Scanner,
    /// Each with what goes before its value.
    fields: Vec<(String, Field)>,
    key: Vec<u8>,
}

impl ColumnKey {
    pub fn new(paths: &[Vec<String>], limits: &Limits) -> Self {
        let mut scanner = Scanner::new(limits.json_depth);
        let field = |(index, path): (usize, &Vec<String>)| {
            let name = serde_json::Value::String(path.join("."));
            (format!("{}{name}:", if index == 0 { '{' } else { ',' }), scanner.want(path))
        };
        Self { fields: paths.iter().enumerate().map(field).collect(), scanner, key: Vec::new() }
    }

    /// A null is a value like any other. A row that has none of the fields, as after a slip in their names, is refused.
    pub fn read(&mut self, json: &[u8]) -> Result<&[u8], String> {
        let row = self.scanner.scan(json)?;
        self.key.clear();
        for (opening, field) in &self.fields {
            self.key.extend_from_slice(opening.as_bytes());
            self.key.extend_from_slice(row.get(field).unwrap_or(b"null"));
        }
        self.key.push(b'}');
        let (_, first) = &self.fields[0];
        if self.fields.iter().all(|(_, field)| row.get(field).is_none()) && !self.names_a_member(json) {
            return Err(format!("no output key: the row has no field `{}`", first.name));
        }
        Ok(&self.key)
    }

    #[cold]
    fn names_a_member(&self, json: &[u8]) -> bool {
        let Ok(row) = serde_json::from_slice::<serde_json::Value>(json) else { return false };
        self.fields.iter().any(|(_, field)| {
            let nested = field
                .name
                .split('.')
                .try_fold(&row, |value, name| if value.is_null() { Some(value) } else { value.get(name) });
            nested.or(row.get(&field.name)).is_some()
        })
    }
}
