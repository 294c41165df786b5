//! The logical types of Kafka Connect and Debezium: where a schema has them, and their values as plain JSON.

use std::sync::Arc;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use foldhash::HashMap;
use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::key::{self, Members};
use super::large_columns::is_placeholder;
use crate::expression::EPOCH;
use crate::job::{Encoding, FieldPath, TimeUnit};
use crate::model::Limits;

/// Enough for PostgreSQL's widest declared `numeric`, of 1,000 digits.
const DECIMAL_BYTES: usize = 512;
const DECIMAL_PLACES: u64 = 1000;
/// Of an array of encoded values. PostgreSQL's have at most 6.
const MAX_DIMENSIONS: usize = 16;
/// PostgreSQL's driver writes its infinite times as numbers beyond this.
const INFINITE: u64 = 9_000_000_000_000_000_000;

/// The parts of a value that need decoding.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Shape {
    #[default]
    Plain,
    Encoded(Encoding),
    Struct(HashMap<String, Arc<Shape>>),
    /// An array's items, or a map's values.
    Each(Arc<Shape>),
}

fn encoding_named(name: &str, scale: &Value) -> Option<Encoding> {
    let name = name.strip_prefix("org.apache.kafka.connect.data.").or_else(|| name.strip_prefix("io.debezium."))?;
    Some(match name {
        "Decimal" => Encoding::Decimal(scale.as_str()?.parse().ok()?),
        "data.VariableScaleDecimal" => Encoding::VariableDecimal,
        "Date" | "time.Date" | "time.IsoDate" => Encoding::Date,
        "Time" | "time.Time" | "time.IsoTime" => Encoding::Time(TimeUnit::Ms),
        "time.MicroTime" => Encoding::Time(TimeUnit::Us),
        "time.NanoTime" => Encoding::Time(TimeUnit::Ns),
        "Timestamp" | "time.Timestamp" | "time.IsoTimestamp" => Encoding::Timestamp(TimeUnit::Ms),
        "time.MicroTimestamp" => Encoding::Timestamp(TimeUnit::Us),
        "time.NanoTimestamp" => Encoding::Timestamp(TimeUnit::Ns),
        _ => return None,
    })
}

impl Shape {
    fn of_members<'a>(members: impl Iterator<Item = (&'a Value, Arc<Self>)>) -> Self {
        let encoded = members
            .filter(|(_, shape)| !shape.is_plain())
            .filter_map(|(name, shape)| Some((name.as_str()?.to_owned(), shape)));
        Some(HashMap::from_iter(encoded)).filter(|members| !members.is_empty()).map_or(Self::Plain, Self::Struct)
    }

    fn of_each(item: Arc<Self>) -> Self {
        if item.is_plain() { Self::Plain } else { Self::Each(item) }
    }

    /// From the schema that Connect's JSON converter writes.
    pub fn of_connect(schema: &Value) -> Arc<Self> {
        let encoding = encoding_named(schema["name"].as_str().unwrap_or_default(), &schema["parameters"]["scale"]);
        Arc::new(match (encoding, schema["type"].as_str(), schema["fields"].as_array()) {
            (Some(encoding), ..) => Self::Encoded(encoding),
            (_, Some("struct"), Some(fields)) => {
                Self::of_members(fields.iter().map(|field| (&field["field"], Self::of_connect(field))))
            }
            (_, Some("array"), _) => Self::of_each(Self::of_connect(&schema["items"])),
            (_, Some("map"), _) if schema["keys"]["type"] == "string" => {
                Self::of_each(Self::of_connect(&schema["values"]))
            }
            _ => Self::Plain,
        })
    }

    /// From the last of these Avro schemas, which may name the records of those before it.
    pub fn of_avro(schemas: &[Value]) -> Arc<Self> {
        let mut named = HashMap::default();
        schemas.iter().fold(Arc::default(), |_, schema| Self::of_avro_type(schema, "", &mut named))
    }

    fn of_avro_type(schema: &Value, namespace: &str, named: &mut HashMap<String, Arc<Self>>) -> Arc<Self> {
        let in_full = |name: &str, namespace: &str| {
            if name.contains('.') { name.to_owned() } else { format!("{namespace}.{name}") }
        };
        match schema {
            Value::String(name) => return named.get(&in_full(name, namespace)).cloned().unwrap_or_default(),
            Value::Array(union) => {
                let shapes = Vec::from_iter(
                    union.iter().filter(|kind| *kind != "null").map(|kind| Self::of_avro_type(kind, namespace, named)),
                );
                return if let [only] = &shapes[..] { only.clone() } else { Arc::default() };
            }
            Value::Object(_) => {}
            _ => return Arc::default(),
        }
        let name = schema["name"].as_str().map(|name| in_full(name, schema["namespace"].as_str().unwrap_or(namespace)));
        let namespace = name.as_ref().and_then(|name| Some(name.rsplit_once('.')?.0)).unwrap_or(namespace);
        let connect_name = schema["connect.name"].as_str().or(name.as_deref()).unwrap_or_default();
        let mut inner = |kind| Self::of_avro_type(kind, namespace, named);
        let shape =
            match (encoding_named(connect_name, &schema["connect.parameters"]["scale"]), schema["fields"].as_array()) {
                (Some(encoding), _) => Self::Encoded(encoding),
                (_, Some(fields)) => {
                    Self::of_members(fields.iter().map(|field| (&field["name"], inner(&field["type"]))))
                }
                _ => Self::of_each(inner(schema.get("items").unwrap_or(&schema["values"]))),
            };
        let shape = Arc::new(shape);
        named.extend(name.map(|name| (name, shape.clone())));
        shape
    }

    /// This, with what the job declares in place of what it says of those fields.
    pub fn with(&self, declared: &[(FieldPath, Encoding)]) -> Self {
        declared.iter().fold(self.clone(), |shape, (path, encoding)| shape.with_field(path, *encoding))
    }

    fn with_field(self, path: &[String], encoding: Encoding) -> Self {
        let Some((first, rest)) = path.split_first() else { return Self::Encoded(encoding) };
        let mut members = if let Self::Struct(members) = self { members } else { HashMap::default() };
        let member = Arc::unwrap_or_clone(members.remove(first).unwrap_or_default());
        members.insert(first.clone(), member.with_field(rest, encoding).into());
        Self::Struct(members)
    }

    pub fn is_plain(&self) -> bool {
        *self == Self::Plain
    }

    pub fn member(&self, name: &str) -> Option<&Arc<Self>> {
        if let Self::Struct(members) = self { members.get(name) } else { None }
    }

    /// Leaves alone the dates and times among these columns.
    pub fn without_times<'a>(mut self, columns: impl Iterator<Item = &'a str>) -> Self {
        let Self::Struct(members) = &mut self else { return self };
        for column in columns {
            if members.get(column).is_some_and(|shape| {
                matches!(**shape, Self::Encoded(Encoding::Date | Encoding::Time(_) | Encoding::Timestamp(_)))
            }) {
                members.remove(column);
            }
        }
        self
    }

    /// The JSON with its encoded values as plain ones, or the cause for a dead letter.
    pub fn decode(&self, json: &[u8]) -> Result<Vec<u8>, String> {
        let mut out = Vec::with_capacity(json.len() + json.len() / 4);
        self.write(json.trim_ascii(), "", 0, &mut out).map(|()| out)
    }

    /// `dimensions` counts the arrays around `json` that the shape does not have.
    fn write(&self, json: &[u8], name: &str, dimensions: usize, out: &mut Vec<u8>) -> Result<(), String> {
        let unreadable = |error: serde_json::Error| format!("not JSON: {error}");
        match (self, json.first()) {
            _ if is_placeholder(json) => out.extend_from_slice(json),
            (Self::Struct(_) | Self::Each(_), Some(b'{')) => {
                let Members(members) = serde_json::from_slice(json).map_err(unreadable)?;
                out.push(b'{');
                for (index, (member, value)) in members.iter().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    serde_json::to_writer(&mut *out, member).map_err(unreadable)?;
                    out.push(b':');
                    match if let Self::Each(item) = self { Some(item) } else { self.member(member) } {
                        Some(shape) => shape.write(value.get().as_bytes(), member, 0, out)?,
                        None => out.extend_from_slice(value.get().as_bytes()),
                    }
                }
                out.push(b'}');
            }
            (Self::Encoded(_), Some(b'[')) if dimensions == MAX_DIMENSIONS => {
                return Err(format!("the field `{name}` is an array of more than {MAX_DIMENSIONS} dimensions"));
            }
            // A declared encoding is for a column's items too.
            (Self::Each(_) | Self::Encoded(_), Some(b'[')) => {
                let (item, dimensions) =
                    if let Self::Each(item) = self { (&**item, 0) } else { (self, dimensions + 1) };
                out.push(b'[');
                for (index, value) in
                    serde_json::from_slice::<Vec<&RawValue>>(json).map_err(unreadable)?.iter().enumerate()
                {
                    out.extend((index > 0).then_some(b','));
                    item.write(value.get().as_bytes(), name, dimensions, out)?;
                }
                out.push(b']');
            }
            (Self::Encoded(encoding), _) if json != b"null" => {
                let shown = || String::from_utf8_lossy(&json[..json.len().min(64)]);
                let plain = plain_value(*encoding, json)
                    .ok_or_else(|| format!("the field `{name}` is {}, which {}", shown(), misfit(*encoding)));
                out.extend_from_slice(plain?.as_bytes());
                // Three bytes can stand for a decimal of a thousand places.
                if out.len() > Limits::MAX_BYTES {
                    return Err(format!("with `{name}` decoded, the row is larger than {} bytes", Limits::MAX_BYTES));
                }
            }
            _ => out.extend_from_slice(json),
        }
        Ok(())
    }
}

fn misfit(encoding: Encoding) -> &'static str {
    match encoding {
        Encoding::Decimal(_) | Encoding::VariableDecimal => {
            "is no decimal as `decimal.handling.mode=precise` writes it; check `encodings`"
        }
        Encoding::Boolean => "is neither 0 nor 1; check `encodings`",
        _ => "is no date or time in that unit; check `encodings` against the connector's `time.precision.mode`",
    }
}

/// A value that is plain already, as with `decimal.format=NUMERIC`, stays as it is.
fn plain_value(encoding: Encoding, json: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Scaled {
        scale: i64,
        value: String,
    }
    let (text, is_text) = (str::from_utf8(json).ok()?, json.starts_with(b"\""));
    let from_base64 = |digits: &[u8], scale| decimal(&BASE64_STANDARD.decode(digits).ok()?, scale).ok();
    let span = |unit| {
        let count: i64 = text.parse().ok()?;
        Some(match unit {
            TimeUnit::S => SignedDuration::from_secs(count),
            TimeUnit::Ms => SignedDuration::from_millis(count),
            TimeUnit::Us => SignedDuration::from_micros(count),
            TimeUnit::Ns => SignedDuration::from_nanos(count),
        })
    };
    Some(match encoding {
        Encoding::Decimal(scale) if is_text => from_base64(&key::text(json)?, scale.into())?,
        Encoding::VariableDecimal if text.starts_with('{') => serde_json::from_slice(json)
            .ok()
            .and_then(|Scaled { scale, value }| from_base64(value.as_bytes(), scale))?,
        Encoding::Decimal(_) | Encoding::VariableDecimal => {
            text.parse::<serde_json::Number>().ok().map(|_| text.to_owned())?
        }
        Encoding::Boolean => match text.trim_matches('"') {
            "0" | "false" => "false".to_owned(),
            "1" | "true" => "true".to_owned(),
            _ => return None,
        },
        // `time.precision.mode=isostring` marks even local times as UTC.
        _ if is_text => text.replacen("Z\"", "\"", 1).replacen('T', " ", 1),
        Encoding::Date => format!("\"{}\"", EPOCH.checked_add(span(TimeUnit::S)?.checked_mul(86_400)?).ok()?.date()),
        Encoding::Time(unit) => time_of_day(span(unit)?),
        Encoding::Timestamp(unit) if unit != TimeUnit::Ns && text.parse::<i64>().ok()?.unsigned_abs() > INFINITE => {
            if text.starts_with('-') { "\"-infinity\"" } else { "\"infinity\"" }.to_owned()
        }
        Encoding::Timestamp(unit) => {
            EPOCH.checked_add(span(unit)?).ok().map(|time| format!("\"{} {}\"", time.date(), time.time()))?
        }
    })
}

/// As a JSON string. MySQL's times may be negative or longer than a day, and PostgreSQL's end at 24:00:00.
pub fn time_of_day(since_midnight: SignedDuration) -> String {
    let (span, sign) = (since_midnight.unsigned_abs(), if since_midnight.is_negative() { "-" } else { "" });
    let fraction = format!(".{:09}", span.subsec_nanos());
    let (seconds, fraction) = (span.as_secs(), fraction.trim_end_matches('0').trim_end_matches('.'));
    format!("\"{sign}{:02}:{:02}:{:02}{fraction}\"", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// A JSON number with every digit of `unscaled`, which is big-endian two's complement.
pub fn decimal(unscaled: &[u8], scale: i64) -> Result<String> {
    ensure!(unscaled.len() <= DECIMAL_BYTES && scale.unsigned_abs() <= DECIMAL_PLACES, "a decimal is too long");
    let unscaled = BigInt::from_signed_bytes_be(unscaled);
    // With a negative scale, zero would be written as `000`.
    let scale = if unscaled == BigInt::ZERO { scale.max(0) } else { scale };
    Ok(BigDecimal::new(unscaled, scale).to_plain_string())
}
