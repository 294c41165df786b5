//! Reads one field of a JSON object, for rules whose config names it.

use std::borrow::Cow;

use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::parse;
use crate::members::{self, Malformed};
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
        if json.bytes().all(|byte| byte != b'\\') {
            return Cow::Borrowed(&json[1..json.len() - 1]);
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

    /// Finds a field as the host finds a key. Null counts as absent.
    #[track_caller]
    pub(crate) fn find(json: &'a [u8], path: &str) -> Result<Option<Self>> {
        let outcome = match members::at_path(json, path) {
            Ok(None) => Ok(None),
            Ok(Some(value)) => serde_json::from_slice(value),
            // serde says what is wrong, and where.
            Err(Malformed) => {
                serde_json::from_slice::<IgnoredAny>(json).and(Err(Error::custom("expected a JSON object")))
            }
        };
        match outcome {
            Ok(found) => Ok(found),
            Err(cause) => fail!("cannot look for the field `{path}`: {cause}"),
        }
    }
}

/// A string that is copied only if it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);
