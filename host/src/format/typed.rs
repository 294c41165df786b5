//! A record's JSON as typed columns, read as Flink's JSON format would.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::large_columns::is_placeholder;
use super::scan::{Field, Scanner};
use crate::expression::{Context, EPOCH, Outcome, Part, Rows, Side, Type, Value, millis_of};
use crate::job::{RowExpressions, SelectInput};
use crate::model::{Decimal, Extras, Limits, Millis, Timestamp, compact_json};

const DAY_MILLIS: i64 = 86_400_000;
/// Stands for null in a key of one part.
const NULL_KEY: &str = "\0null";

pub struct RowReader {
    scanner: Scanner,
    /// Each with its position in `values`.
    columns: Vec<(usize, Field, Type)>,
    values: Vec<Value>,
    lookup_types: Vec<Option<Type>>,
    lookup_ids: Vec<u16>,
    lookups: Vec<Value>,
    tumble: Option<(Millis, Millis)>,
    local_windows: bool,
    lenient: bool,
}

impl RowReader {
    pub fn new(input: &SelectInput, limits: &Limits) -> Self {
        Self::of_columns(input, limits, |_| true)
    }

    fn of_columns(input: &SelectInput, limits: &Limits, is_read: impl Fn(usize) -> bool) -> Self {
        let (mut scanner, read) =
            (Scanner::new(limits.json_depth), input.columns.iter().enumerate().filter(|(at, _)| is_read(*at)));
        Self {
            columns: read.map(|(at, (name, ty))| (at, scanner.want(&[name]), ty.clone())).collect(),
            scanner,
            values: vec![Value::Null; input.columns.len()],
            lookups: vec![Value::Null; input.lookups.len()],
            lookup_types: input.lookups.clone(),
            lookup_ids: input.lookup_ids.clone().unwrap_or_else(|| (0..input.lookups.len() as u16).collect()),
            tumble: input.tumble,
            local_windows: input.local_windows,
            lenient: input.ignore_parse_errors,
        }
    }

    /// A value for each column, or the cause for a dead letter.
    pub fn read(&mut self, json: &[u8]) -> Outcome<&[Value]> {
        let row = self.scanner.scan(json)?;
        for (at, field, ty) in &self.columns {
            // A column that was left out is checked once it has been filled in.
            let json = row.get(field).filter(|json| *ty == Type::Text || !is_placeholder(json));
            self.values[*at] = read_value(json, ty, self.lenient, &field.name)?;
        }
        Ok(&self.values)
    }

    /// The record as expressions read it, with its own window if it has one.
    #[inline]
    pub fn side(&mut self, (json, extras): (&[u8], &[u8]), at: Timestamp, context: &Context) -> Outcome<Side<'_>> {
        self.read(json)?;
        if !self.lookups.is_empty() {
            self.read_lookups(extras)?;
        }
        let own = |(size, offset): (Millis, Millis)| {
            let at = if self.local_windows { context.local_millis(at) } else { at };
            let start = at - Millis((at - offset).0.rem_euclid(size.0));
            (start, start + size)
        };
        Ok(Side { lookups: &self.lookups, window: self.tumble.map(own), ..Side::new(&self.values, at) })
    }

    fn read_lookups(&mut self, extras: &[u8]) -> Outcome<()> {
        self.lookups.fill(Value::Null);
        for (id, result) in Extras::decode(extras).map_err(|error| error.to_string())?.lookups {
            let Some(at) = self.lookup_ids.iter().position(|own| *own == id) else { continue };
            if let (Some(Some(ty)), Ok(json)) = (self.lookup_types.get(at), result) {
                self.lookups[at] = read_value(json.as_deref(), ty, self.lenient, "of a lookup")?;
            }
        }
        Ok(())
    }
}

/// Evaluates what is computed of one record before it reaches its stage.
pub struct RowEvaluator {
    expressions: RowExpressions,
    reader: RowReader,
    context: Context,
}

impl RowEvaluator {
    pub fn new(expressions: &RowExpressions, limits: &Limits) -> Self {
        Self {
            reader: RowReader::of_columns(&expressions.row, limits, |at| expressions.reads(Part::Column(at))),
            context: Context::new(&expressions.time_zone, limits),
            expressions: expressions.clone(),
        }
    }

    /// Whether the row passes `where` and, if so, its key, unless that is null or is not computed here.
    pub fn key(&mut self, row: (&[u8], &[u8]), at: Timestamp) -> Outcome<(bool, Option<String>)> {
        self.context.begin();
        let (sides, RowExpressions { row, key, keys_nulls, .. }) =
            ([Some(self.reader.side(row, at, &self.context)?)], &self.expressions);
        let rows = Rows::new(&sides, &self.context);
        if !rows.pass(row.filter.as_ref())? {
            return Ok((false, None));
        }
        let mut parts = key.iter().map(|part| Ok(rows.value(part)?.key_text(&part.ty))).collect::<Outcome<Vec<_>>>()?;
        let key = match parts.len() {
            _ if !keys_nulls && parts.contains(&None) => None,
            0 => None,
            1 => parts.remove(0).or_else(|| Some(NULL_KEY.to_owned())),
            _ => Some(serde_json::Value::from(parts).to_string()),
        };
        Ok((true, key))
    }

    /// The value of a `timestamp-expression`.
    pub fn time(&mut self, json: &[u8]) -> Outcome<Timestamp> {
        self.context.begin();
        let sides = [Some(self.reader.side((json, &[]), Timestamp::MIN, &self.context)?)];
        match *Rows::new(&sides, &self.context).value(&self.expressions.key[0])? {
            Value::Moment(moment) => Ok(Timestamp(millis_of(moment))),
            _ => Err("no timestamp: its expression is null".to_owned()),
        }
    }
}

/// `name` is the field's, for the cause of a dead letter.
#[inline]
pub fn read_value(json: Option<&[u8]>, ty: &Type, lenient: bool, name: &str) -> Outcome {
    if let Some(value) = json.and_then(|json| plain_value(json, ty)) {
        return Ok(value);
    }
    let json = json.map_or("null".into(), String::from_utf8_lossy);
    typed(&json, ty, lenient)
        .ok_or_else(|| format!("the field `{name}` is not a valid {ty}: {json:.64}{}", encoding_hint(&json, ty)))
}

/// What [`typed`] gives, for the two commonest cases: a few digits, and text without escapes.
#[inline]
fn plain_value(json: &[u8], ty: &Type) -> Option<Value> {
    match (json, ty) {
        ([b'"', text @ .., b'"'], Type::Text) if !text.contains(&b'\\') => {
            Some(Value::Text(str::from_utf8(text).ok()?.to_owned()))
        }
        ([_, ..], Type::Integer { bits }) if json.len() < 19 && json.iter().all(u8::is_ascii_digit) => {
            let number = json.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0'));
            (number >> (bits - 1) == 0).then_some(Value::Integer(number))
        }
        _ => None,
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
        (b'{' | b'[', Type::Text) => Some(Value::Text(compact_json(json))),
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
    fn the_short_cut_agrees_with_the_long_way() {
        let numbers = [7, 15, 31, 59, 63].into_iter().flat_map(|bits| [(1_u64 << bits) - 1, 1 << bits]);
        let texts = ["0", "-1", "1.5", r#""""#, r#"" é ""#, r#""a\nb""#, r#""12""#, "null", "true"].map(str::to_owned);
        for json in numbers.map(|number| number.to_string()).chain(texts) {
            for ty in [8, 16, 32, 64].map(|bits| Type::Integer { bits }).into_iter().chain([Type::Text]) {
                assert_eq!(read_value(Some(json.as_bytes()), &ty, false, "a").ok(), typed(&json, &ty, false), "{json}");
            }
        }
    }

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
