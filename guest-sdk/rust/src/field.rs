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

    /// The field at `path` as a `T`, given what the search for it found.
    #[track_caller]
    pub(crate) fn required<T: Deserialize<'a>>(found: Option<Self>, path: &str) -> Result<T> {
        match found {
            Some(Self(json)) => parse(json.get().as_bytes(), format_args!("the field `{path}`")),
            None => fail!("the field `{path}` is missing or null"),
        }
    }

    /// Finds the member named `path` or, failing that, follows its dots. Null counts as absent.
    #[track_caller]
    pub(crate) fn find(json: &'a [u8], path: &str) -> Result<Option<Self>> {
        let (head, rest) = path.split_once('.').unwrap_or((path, ""));
        let mut found = [None; 2];
        let outcome = serde_json::Deserializer::from_slice(json).deserialize_map(Members([path, head], &mut found));
        match (found, outcome) {
            // The reader objects to being left in the middle of the object.
            ([Some(whole), _], _) => Ok(Some(whole)),
            (_, Err(cause)) => fail!("cannot look for the field `{path}`: {cause}"),
            ([_, Some(Self(inner))], _) if inner.get().starts_with('{') => Self::find(inner.get().as_bytes(), rest),
            _ => Ok(None),
        }
    }
}

/// A string that is copied only if it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Picks the members of two names out of an object. Reads no further once it has the first.
struct Members<'s, 'a>([&'s str; 2], &'s mut [Option<Field<'a>>; 2]);

impl<'a> Visitor<'a> for Members<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut object: M) -> Result<(), M::Error> {
        let Self(names, found) = self;
        while found[0].is_none()
            && let Some(Text(name)) = object.next_key()?
        {
            match names.iter().position(|wanted| *wanted == name) {
                Some(slot) => found[slot] = object.next_value()?,
                None => _ = object.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}
