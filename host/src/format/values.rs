//! Decides which of a row's values are decoded, and says when a value may be read wrongly.

use std::sync::Arc;

use super::key::Members;
use super::logical::Shape;
use super::warnings::{Kind, Warnings};
use crate::expression::Type;
use crate::job::{Encoding, FieldPath, Format, Input};

/// So many rows without a schema are looked at for values whose encoding is in doubt.
const DOUBTED_ROWS: usize = 1000;
const WITHOUT_SCHEMA: &str = "Turn the converter's `schemas.enable` on, or declare it in the input's `encodings`";

pub struct Values {
    declared: Vec<(FieldPath, Encoding)>,
    /// The columns that expressions read.
    typed: Vec<(String, Type)>,
    /// The stage gets decoded rows.
    pub passes_decoded: bool,
    asks_nothing: bool,
    is_debezium: bool,
    /// For the last schema, or for none.
    last: (Option<Arc<Shape>>, Shape),
    doubted: usize,
}

impl Values {
    pub fn new(input: &Input) -> Self {
        let (decoding, filtered) = (&input.decoding, input.computed_from());
        let mut values = Self {
            declared: decoding.encodings.clone(),
            typed: decoding.selected.iter().flatten().chain(filtered).cloned().collect(),
            passes_decoded: decoding.selected.is_some() || decoding.decode.unwrap_or(!decoding.encodings.is_empty()),
            asks_nothing: decoding.selected.is_none() && decoding.decode.is_none() && decoding.encodings.is_empty(),
            is_debezium: input.format == Format::Debezium,
            last: (None, Shape::Plain),
            doubted: 0,
        };
        values.last.1 = values.effective(&Shape::Plain);
        values
    }

    /// A column that is declared as a number wants its count of days or microseconds.
    fn effective(&self, carried: &Shape) -> Shape {
        let numbers = self.typed.iter().filter(|(_, ty)| ty.is_number()).map(|(name, _)| name.as_str());
        carried.with(&self.declared).without_times(numbers)
    }

    /// Makes ready for the rows of a message with this schema.
    #[inline]
    pub fn expect(&mut self, carried: Option<&Arc<Shape>>, warnings: &mut Warnings) {
        if carried.map(Arc::as_ptr) != self.last.0.as_ref().map(Arc::as_ptr) {
            self.last = (carried.cloned(), self.effective(carried.map_or(&Shape::Plain, |shape| shape)));
            if self.asks_nothing && !self.last.1.is_plain() {
                let advice = "its schema has decimals, dates or times, which are passed on as Kafka Connect encodes them. \
                              For their values set `decode = true`; to keep them so, `decode = false`";
                warnings.give(Kind::Undecoded, format_args!("{advice}"));
            }
        }
    }

    pub fn has_schema(&self) -> bool {
        self.last.0.is_some()
    }

    /// The row with plain values. One that nobody reads need not be right.
    #[inline]
    pub fn decode(&self, row: &[u8]) -> Result<Option<Vec<u8>>, String> {
        if self.last.1.is_plain() {
            return Ok(None);
        }
        match self.last.1.decode(row) {
            Err(_) if !self.passes_decoded && self.typed.is_empty() => Ok(None),
            decoded => decoded.map(Some),
        }
    }

    /// Warns of a value that Debezium's default settings would mean otherwise than it is read.
    pub fn doubt(&mut self, row: &[u8], warnings: &mut Warnings) {
        if !self.is_debezium || self.has_schema() || self.typed.is_empty() || self.doubted >= DOUBTED_ROWS {
            return;
        }
        self.doubted += 1;
        for (name, value) in serde_json::from_slice(row).map_or(Vec::new(), |Members(members)| members) {
            let (value, ty) = (value.get(), self.typed.iter().find(|(typed, _)| *typed == name).map(|(_, ty)| ty));
            let doubt = match ty.filter(|_| self.last.1.member(&name).is_none()) {
                Some(Type::Decimal { .. })
                    if value.starts_with('"') && value.len() % 4 == 2 && !value.contains(['.', '-']) =>
                {
                    "is read as digits, and is Base64 unless the connector has `decimal.handling.mode=string`"
                }
                Some(Type::Time | Type::Timestamp { precision: 4.., .. }) if value.parse::<i64>().is_ok() => {
                    "is read as milliseconds, and is in microseconds unless the connector has `time.precision.mode=connect`"
                }
                _ => continue,
            };
            warnings.give(Kind::Encoding, format_args!("`{name}` is {value:.40}, which {doubt}. {WITHOUT_SCHEMA}"));
        }
    }
}
