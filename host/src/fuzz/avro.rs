//! The input is a line with a schema, and then a datum. Our reader must agree with that of apache-avro.

use std::collections::BTreeMap;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use base64::prelude::{BASE64_STANDARD, Engine};
use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use jiff::civil::DateTime;
use serde_json::value::RawValue;

use super::{first_line, is_json};
use crate::expression::EPOCH;
use crate::format::registered::avro::WriterSchema;
use crate::model::Limits;

/// Parts of the causes for refusing valid Avro.
const OUR_LIMITS: [&str; 3] = ["`limits.", "too long", "out of range"];

pub fn run(input: &[u8]) {
    let (Some(Ok(text)), datum) = (first_line(input).0.map(str::from_utf8), first_line(input).1) else { return };
    let Ok(schema) = WriterSchema::parse(text, &[]) else { return };
    let limits = Limits { record_bytes: 4096, json_depth: 8, ..Limits::default() };
    let transcode = |datum: &[u8]| schema.transcode(datum, &limits).map_err(|error| error.to_string());
    // Zeros are a value of nearly every type, so they complete a datum that is cut short.
    let padded = [datum, &[0; 64]].concat();
    let cause = transcode(&padded).err();
    if cause.as_ref().is_some_and(|cause| OUR_LIMITS.iter().any(|words| cause.contains(words))) {
        return;
    }
    let (Ok(reader), mut rest) = (GenericDatumReader::builder(&schema.root).build(), &padded[..]) else { return };
    let value = match reader.read_value(&mut rest) {
        Ok(value) => value,
        // Like Java's reader, ours takes any string for a UUID.
        Err(_) if text.contains("uuid") => return,
        Err(error) => {
            return assert!(cause.is_some_and(|cause| !cause.contains("left over")), "only we read it: {error}");
        }
    };
    let datum = &padded[..padded.len() - rest.len()];
    let json = transcode(datum).unwrap_or_else(|cause| panic!("only apache-avro reads it: {cause}"));
    assert!(is_json(&json), "not JSON: {}", json.escape_ascii());
    assert!(is_same(&value, str::from_utf8(&json).unwrap()), "another value: {} for {value:?}", json.escape_ascii());
    assert!(datum.split_last().is_none_or(|(_, cut)| transcode(cut).is_err()), "a datum that is cut short is read");
    if let Ok(decoded) = schema.shape.decode(&json) {
        assert!(is_json(&decoded), "not JSON once decoded: {}", decoded.escape_ascii());
    }
}

fn is_same(value: &Avro, json: &str) -> bool {
    let text = || serde_json::from_str::<String>(json).unwrap_or_default();
    let members = |expected: Vec<(&String, &Avro)>| {
        serde_json::from_str::<BTreeMap<String, &RawValue>>(json).is_ok_and(|own| {
            let has = |(name, value): &(&String, &Avro)| own.get(*name).is_some_and(|json| is_same(value, json.get()));
            own.len() == expected.len() && expected.iter().all(has)
        })
    };
    let moment = |count: i64, nanos: i128| {
        let time = text().trim_end_matches('Z').parse::<DateTime>();
        time.is_ok_and(|time| time.duration_since(EPOCH).as_nanos() == i128::from(count) * nanos)
    };
    let time = |count: i64, nanos: i64| {
        let part = |sum: BigDecimal, part: &str| Some(sum * 60 + part.parse::<BigDecimal>().ok()?);
        let seconds = text().trim_start_matches('-').split(':').try_fold(BigDecimal::from(0), part);
        seconds == Some(BigDecimal::new(BigInt::from(count.unsigned_abs()) * nanos, 9))
            && text().starts_with('-') == (count < 0)
    };
    let bare = json.trim_matches('"');
    match value {
        Avro::Null => json == "null",
        Avro::Boolean(truth) => json.parse() == Ok(*truth),
        Avro::Int(number) => json.parse() == Ok(*number),
        Avro::Long(number) | Avro::TimestampMillis(number) => json.parse() == Ok(*number),
        Avro::Float(number) => bare.parse().is_ok_and(|own: f32| own == *number || own.is_nan() && number.is_nan()),
        Avro::Double(number) => bare.parse().is_ok_and(|own: f64| own == *number || own.is_nan() && number.is_nan()),
        Avro::Bytes(bytes) | Avro::Fixed(_, bytes) => text() == BASE64_STANDARD.encode(bytes),
        Avro::Duration(span) => text() == BASE64_STANDARD.encode(<[u8; 12]>::from(*span)),
        Avro::String(own) | Avro::Enum(_, own) => text() == *own,
        Avro::Uuid(uuid) => text().parse() == Ok(*uuid),
        Avro::Union(_, inner) => is_same(inner, json),
        Avro::Array(items) => serde_json::from_str::<Vec<&RawValue>>(json).is_ok_and(|own| {
            own.len() == items.len() && items.iter().zip(own).all(|(item, json)| is_same(item, json.get()))
        }),
        Avro::Map(entries) => members(entries.iter().collect()),
        Avro::Record(fields) => members(fields.iter().map(|(name, value)| (name, value)).collect()),
        Avro::Decimal(unscaled) => json.replace('.', "").parse() == Ok(BigInt::from(unscaled.clone())),
        Avro::BigDecimal(number) => json.parse::<BigDecimal>().is_ok_and(|own| own == *number),
        Avro::Date(days) => moment((*days).into(), 86_400_000_000_000),
        Avro::TimeMillis(count) => time((*count).into(), 1_000_000),
        Avro::TimeMicros(count) => time(*count, 1000),
        Avro::LocalTimestampMillis(count) => moment(*count, 1_000_000),
        Avro::TimestampMicros(count) | Avro::LocalTimestampMicros(count) => moment(*count, 1000),
        Avro::TimestampNanos(count) | Avro::LocalTimestampNanos(count) => moment(*count, 1),
    }
}
