//! Tells what a record means for its order, by the field and the values that the config names.

use mortise_sdk::prelude::*;
use mortise_sdk::serde_json::Value as Json;
use mortise_sdk::{Field, Operation};
use serde::Deserialize;

use crate::Kind;

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub enum Values {
    One(String),
    Many(Vec<String>),
}

pub struct Kinds {
    field: String,
    values: Vec<(String, Kind)>,
}

impl Kinds {
    /// Takes each kind with its configured values and its default value.
    pub fn new<const N: usize>(field: Option<String>, kinds: [(Kind, Option<Values>, &str); N]) -> Result<Self> {
        let mut values: Vec<(String, Kind)> = Vec::new();
        for (kind, configured, default) in kinds {
            let texts = match configured {
                Some(Values::One(text)) => vec![text],
                Some(Values::Many(texts)) => texts,
                None => vec![default.to_owned()],
            };
            for text in texts {
                if values.iter().any(|(taken, _)| *taken == text) {
                    fail!("the value {text:?} is listed twice");
                }
                values.push((text, kind));
            }
        }
        Ok(Self { field: field.unwrap_or_else(|| "type".to_owned()), values })
    }

    /// None for a table's row in a status that the config does not list, such as "shipped" or null.
    pub fn of(&self, record: &Record) -> Result<Option<Kind>> {
        let text = record.field(&self.field)?.map(Field::text);
        if let Some(kind) = text.as_deref().and_then(|text| self.named(text)) {
            return Ok(Some(kind));
        }
        if record.operation().is_some() && self.text_in(&record.parse()?).is_some() {
            return Ok(None);
        }
        let listed: Vec<_> = self.values.iter().map(|(value, _)| value).collect();
        fail!("`{}` is {}, not one of {listed:?}", self.field, text.as_deref().unwrap_or("missing or null"))
    }

    /// Whether a change leaves its row the kind that it was. Without a before-image, the rule
    /// assumes so if it knows the order.
    pub fn is_repeat(&self, record: &Record, kind: Kind, is_known: bool) -> Result<bool> {
        if !matches!(record.operation(), Some(Operation::Update | Operation::Snapshot)) {
            return Ok(false);
        }
        let was = record.before()?.and_then(|row| self.text_in(&row));
        Ok(was.map_or(is_known, |text| self.named(&text) == Some(kind)))
    }

    fn named(&self, text: &str) -> Option<Kind> {
        self.values.iter().find(|(value, _)| value == text).map(|(_, kind)| *kind)
    }

    fn text_in(&self, row: &Json) -> Option<String> {
        let value = self.field.split('.').try_fold(row, Json::get).or_else(|| row.get(&self.field))?;
        Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    }
}
