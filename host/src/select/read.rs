//! A record's JSON as typed columns, read as Flink's JSON format would.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::expression::{EPOCH, Type, Value};
use crate::format::large_columns::is_placeholder;
use crate::format::{Field, Scanner};
use crate::job::SelectInput;
use crate::model::Decimal;
use crate::model::Limits;

const DAY_MILLIS: i64 = 86_400_000;

pub struct RowReader {
    scanner: Scanner,
    columns: Vec<(Field, Type)>,
    values: Vec<Value>,
    lenient: bool,
}

impl RowReader {
    pub fn new(input: &SelectInput, limits: &Limits) -> Self {
        let mut scanner = Scanner::new(limits.json_depth);
        let columns = input.columns.iter().map(|(name, ty)| (scanner.want(&[name]), ty.clone())).collect();
        Self { scanner, columns, values: Vec::new(), lenient: input.ignore_parse_errors }
    }

    /// A value for each column, or the cause for a dead letter.
    pub fn read(&mut self, json: &[u8]) -> Result<&[Value], String> {
        let row = self.scanner.scan(json)?;
        self.values.clear();
        for (field, ty) in &self.columns {
            // A column that was left out is checked once it has been filled in.
            let json = row.get(field).filter(|json| *ty == Type::Text || !is_placeholder(json));
            let json = json.map_or("null".into(), String::from_utf8_lossy);
            self.values.push(typed(&json, ty, self.lenient).ok_or_else(|| {
                format!("the field `{}` is not a valid {ty}: {json:.64}{}", field.name, encoding_hint(&json, ty))
            })?);
        }
        Ok(&self.values)
    }
}

/// For a value that looks as Debezium would write it by default.
fn encoding_hint(json: &str, ty: &Type) -> &'static str {
    match ty {
        Type::Decimal { .. } if json.starts_with('{') || json.starts_with('"') && json.len() % 4 == 2 => {
            ". If it is Debezium's, declare it in `encodings`, or set the connector's `decimal.handling.mode=string`"
        }
        Type::Time | Type::Timestamp { .. } if json.parse::<i64>().is_ok() => {
            ". If it counts microseconds, declare it in `encodings`, or set Debezium's `time.precision.mode=connect`"
        }
        _ => "",
    }
}

fn typed(json: &str, ty: &Type, lenient: bool) -> Option<Value> {
    let members = || serde_json::from_str::<BTreeMap<String, &RawValue>>(json).ok();
    let value = match ty {
        _ if json == "null" => Some(Value::Null),
        Type::Array(item) => serde_json::from_str::<Vec<&RawValue>>(json).ok().and_then(|items| {
            items.iter().map(|json| typed(json.get(), item, lenient)).collect::<Option<_>>().map(Value::List)
        }),
        Type::Map(item) => members().and_then(|members| {
            let entry = |(name, json): (String, &RawValue)| Some((name, typed(json.get(), item, lenient)?));
            members.into_iter().map(entry).collect::<Option<_>>().map(Value::Map)
        }),
        Type::Row(declared) => members().and_then(|members| {
            let member =
                |(name, ty): &(String, Type)| typed(members.get(name).map_or("null", |json| json.get()), ty, lenient);
            declared.iter().map(member).collect::<Option<_>>().map(Value::List)
        }),
        _ => scalar(json, ty),
    };
    value.or(lenient.then_some(Value::Null))
}

fn scalar(json: &str, ty: &Type) -> Option<Value> {
    match (json.as_bytes().first()?, ty) {
        // MySQL has no other booleans.
        (_, Type::Boolean) if json == "\"1\"" => Some(Value::Boolean(true)),
        (b'"', _) => Value::parse(&unquoted(json)?, ty),
        (b'{' | b'[', Type::Text) => Some(Value::Text(compact(json))),
        // Avro and Debezium write times as numbers.
        (b'-' | b'0'..=b'9', Type::Timestamp { .. } | Type::Time | Type::Date) => {
            let millis = json.parse::<i64>().ok()?.checked_mul(if *ty == Type::Date { DAY_MILLIS } else { 1 })?;
            let fits = *ty != Type::Time || (0..DAY_MILLIS).contains(&millis);
            Some(Value::after(EPOCH, millis)).filter(|moment| fits && *moment != Value::Null)
        }
        _ => number_or_text(json, ty),
    }
}

/// Reads text as a type that has no parts. As in Flink, an integer drops a fraction.
pub fn number_or_text(text: &str, ty: &Type) -> Option<Value> {
    /// Leaves room for the 19 digits of a BIGINT.
    const SCALE: u8 = Decimal::MAX_DIGITS - 19;
    if (text, ty) == ("1", &Type::Boolean) {
        return Some(Value::Boolean(true));
    }
    if matches!(ty, Type::Integer { .. }) && text.contains(['.', 'e', 'E']) {
        return Value::parse(&Decimal::parse(text)?.rounded(Decimal::MAX_DIGITS, SCALE)?.truncated()?.to_string(), ty);
    }
    Value::parse(text, ty)
}

/// Drops the space between tokens. Parsing would round long numbers.
fn compact(json: &str) -> String {
    let (mut in_text, mut escaped) = (false, false);
    let kept = |character: &char| {
        in_text ^= *character == '"' && !escaped;
        escaped = *character == '\\' && !escaped;
        in_text || !character.is_whitespace()
    };
    json.chars().filter(kept).collect()
}

fn unquoted(json: &str) -> Option<Cow<'_, str>> {
    if json.contains('\\') {
        serde_json::from_str(json).ok().map(Cow::Owned)
    } else {
        json.get(1..json.len() - 1).map(Cow::Borrowed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_digit_survives_a_change_of_type() {
        let object = scalar(r#"{ "z": 100000000000000000001, "a \" b\\": [1, " "] }"#, &Type::Text);
        assert_eq!(object, Some(Value::Text(r#"{"z":100000000000000000001,"a \" b\\":[1," "]}"#.into())));
        let integer = |json| scalar(json, &Type::Integer { bits: 64 });
        for (json, number) in [("9007199254740993.0", 9_007_199_254_740_993), ("-1.9", -1), ("1E+2", 100)] {
            assert_eq!(integer(json), Some(Value::Integer(number)), "{json}");
        }
        assert_eq!(integer("1e19"), None);
    }
}
