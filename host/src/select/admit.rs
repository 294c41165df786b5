//! Holds an input's records to their `[select]` types as they are read.

use std::borrow::Cow;

use crate::expression::{Type, Value};
use crate::format::Decoded;
use crate::format::typed::{RowReader, number_or_text};
use crate::job::{FieldPath, Plan, SelectInput, Selector};
use crate::model::{InputId, Timestamp};

/// The end of the year 9999.
const LAST_DATE: Timestamp = Timestamp(253_402_300_799_999);
const MICROSECONDS: &str = "as milliseconds, the timestamp is past the year 9999. For microseconds, set `timestamp-unit = \"us\"` \
                            or, in SQL, declare the column as BIGINT and use TO_TIMESTAMP_LTZ(column, 6)";

pub struct Admission {
    reader: RowReader,
    /// For each field of the key, its type if it can write one value in several ways.
    key_types: Vec<Option<Type>>,
    keyless: Option<Vec<u8>>,
}

impl Admission {
    /// None for a job without `[select]`.
    pub fn of(plan: &Plan, id: InputId) -> Option<Self> {
        let (input, select) =
            (&plan.inputs[id.index()], &plan.select.as_ref()?.from[plan.input_positions()[id.index()]?]);
        let fields = if let Selector::Fields(fields) = &input.key { fields.as_slice() } else { &[] };
        let has_equal_forms = |ty: &&Type| matches!(ty, Type::Integer { .. } | Type::Decimal { .. } | Type::Boolean);
        Some(Self {
            reader: RowReader::new(select, &plan.limits),
            key_types: fields.iter().map(|path| type_at(select, path).filter(has_equal_forms).cloned()).collect(),
            keyless: input.keyless_key(),
        })
    }

    /// The record's key, written alike for equal values, or the cause for a dead letter. A wrong type that was
    /// found only at a match would spoil every match of its key.
    pub fn key_of<'a>(&mut self, Decoded { record, keyed, .. }: &Decoded<'a>) -> Result<Cow<'a, [u8]>, String> {
        if let Some(value) = record.value {
            if record.at > LAST_DATE {
                return Err(MICROSECONDS.to_owned());
            }
            self.reader.read(value)?;
        }
        let has_none = !keyed || self.keyless.as_deref() == Some(record.key);
        if has_none || self.key_types.iter().all(Option::is_none) {
            return Ok(record.key.into());
        }
        match self.normalize(record.key) {
            Some(key) => Ok(key.into()),
            None if record.value.is_none() && self.keyless.is_none() => Ok(record.key.into()),
            None => self.keyless.clone().map(Cow::from).ok_or_else(|| "no key: it is null as its type".to_owned()),
        }
    }

    fn normalize(&self, key: &[u8]) -> Option<Vec<u8>> {
        let part = |text: &str, ty: &Option<Type>| match ty {
            None => Some(text.to_owned()),
            Some(ty) => match number_or_text(text, ty)? {
                Value::Integer(number) => Some(number.to_string()),
                Value::Exact(number) => Some(number.trimmed().to_string()),
                Value::Boolean(truth) => Some(truth.to_string()),
                _ => None,
            },
        };
        if let [only] = &self.key_types[..] {
            return part(str::from_utf8(key).ok()?, only).map(String::into_bytes);
        }
        let texts: Vec<String> = serde_json::from_slice(key).ok()?;
        let parts = texts.iter().zip(&self.key_types).map(|(text, ty)| part(text, ty));
        serde_json::to_vec(&parts.collect::<Option<Vec<_>>>()?).ok()
    }
}

fn type_at<'a>(select: &'a SelectInput, path: &FieldPath) -> Option<&'a Type> {
    let named = |members: &'a [(String, Type)], wanted: &String| {
        members.iter().find(|(name, _)| name == wanted).map(|(_, ty)| ty)
    };
    let (first, rest) = path.split_first()?;
    rest.iter().try_fold(named(&select.columns, first)?, |ty, name| match ty {
        Type::Row(members) => named(members, name),
        _ => None,
    })
}
