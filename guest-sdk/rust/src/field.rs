//! Reads one field of a JSON object, for rules whose config names it.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::parse;
use crate::{Result, fail};

/// A JSON value exactly as the record spells it, so a number keeps every digit.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Field<'a>(#[serde(borrow)] &'a RawValue);

impl<'a> Field<'a> {
    /// The value as a key would read: `42` and `"42"` both give `42`.
    pub fn text(self) -> Cow<'a, str> {
        let json = self.0.get();
        if !json.starts_with('"') {
            return Cow::Borrowed(json);
        }
        serde_json::from_str(json).map_or(Cow::Borrowed(json), |Text(text)| text)
    }

    /// The value as a `T`.
    #[track_caller]
    pub fn parse<T: Deserialize<'a>>(self) -> Result<T> {
        parse(self.0.get().as_bytes(), "the field")
    }

    /// Finds the member named `path` or, failing that, follows its dots. Null counts as absent.
    #[track_caller]
    pub(crate) fn find(json: &'a [u8], path: &str) -> Result<Option<Self>> {
        let (head, rest) = path.split_once('.').unwrap_or((path, ""));
        let mut reader = serde_json::Deserializer::from_slice(json);
        match reader.deserialize_map(Members([path, head])) {
            Ok([Some(whole), _]) => Ok(Some(whole)),
            Ok([None, Some(Self(inner))]) if inner.get().starts_with('{') => {
                Self::find(inner.get().as_bytes(), rest)
            }
            Ok(_) => Ok(None),
            Err(cause) => fail!("cannot look for the field `{path}`: {cause}"),
        }
    }
}

/// A string that is copied only if it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Picks the members of these names out of an object, and skips the rest.
struct Members<'n>([&'n str; 2]);

impl<'a> Visitor<'a> for Members<'_> {
    type Value = [Option<Field<'a>>; 2];

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut object: M) -> Result<Self::Value, M::Error> {
        let mut found = [None; 2];
        while let Some(Text(name)) = object.next_key()? {
            match self.0.iter().position(|wanted| *wanted == name) {
                Some(slot) => found[slot] = object.next_value()?,
                None => _ = object.next_value::<IgnoredAny>()?,
            }
        }
        Ok(found)
    }
}
