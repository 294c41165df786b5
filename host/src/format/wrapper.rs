//! Kafka Connect's JSON wrapper, `{"schema": …, "payload": …}`. A topic repeats few schemas, and each is parsed once.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::logical::Shape;

/// A shared topic has one for each table.
const MAX_SCHEMAS: usize = 64;
const MAX_KEPT_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wrapped<'a> {
    #[serde(borrow)]
    schema: &'a RawValue,
    payload: &'a RawValue,
}

/// The text of each schema, with its shape.
#[derive(Default)]
pub struct Wrappers(VecDeque<(Vec<u8>, Arc<Shape>)>);

impl Wrappers {
    /// The payload and its shape, or else `json` itself.
    #[inline]
    pub fn open<'a>(&mut self, json: &'a [u8]) -> (&'a [u8], Option<Arc<Shape>>) {
        let members = json.trim_ascii_start().strip_prefix(b"{").unwrap_or_default().trim_ascii_start();
        if !members.starts_with(b"\"schema\"") && !members.starts_with(b"\"payload\"") {
            return (json, None);
        }
        self.as_before(json).or_else(|| self.parse(json)).unwrap_or((json, None))
    }

    fn as_before<'a>(&self, json: &'a [u8]) -> Option<(&'a [u8], Option<Arc<Shape>>)> {
        let inner = json.strip_prefix(b"{\"schema\":")?.strip_suffix(b"}")?;
        let payload = |schema: &[u8]| inner.strip_prefix(schema)?.strip_prefix(b",\"payload\":");
        self.0.iter().find_map(|(schema, shape)| Some((payload(schema)?.trim_ascii(), Some(shape.clone()))))
    }

    fn parse<'a>(&mut self, json: &'a [u8]) -> Option<(&'a [u8], Option<Arc<Shape>>)> {
        let Wrapped { schema, payload } = serde_json::from_slice(json).ok()?;
        let (text, payload) = (schema.get().as_bytes(), payload.get().as_bytes());
        if text == b"null" {
            return Some((payload, None));
        }
        if let Some((_, shape)) = self.0.iter().find(|(known, _)| known == text) {
            return Some((payload, Some(shape.clone())));
        }
        let shape = Shape::of_connect(&serde_json::from_slice(text).ok()?);
        self.0.push_front((text.to_vec(), shape.clone()));
        while self.0.len() > MAX_SCHEMAS
            || self.0.iter().skip(1).map(|(text, _)| text.len()).sum::<usize>() > MAX_KEPT_BYTES
        {
            self.0.pop_back();
        }
        Some((payload, Some(shape)))
    }
}
