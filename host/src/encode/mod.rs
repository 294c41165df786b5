//! Writes an output's JSON rows and keys in the formats that the job file asks for.

mod avro;
mod connect;
mod fitted;
mod protobuf;
mod scalar;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::value::RawValue;

pub use self::fitted::Fitted;
use crate::expression::Type;
use crate::format::Members;
use crate::format::registered::registry;
use crate::job::{OutputFormat, OutputTypes, Plan, Serialization};
use crate::model::{MAIN, Timestamp};

type Columns = [(String, Type)];

/// The encoders of a stage's outputs, by the names that its rule emits to.
pub type RowEncoders = BTreeMap<String, RowEncoder>;

pub struct RowEncoder {
    pub format: OutputFormat,
    value: Codec,
    key: Codec,
    /// The key's fields, if values are written without them.
    omitted: Vec<String>,
}

enum Codec {
    Unchanged,
    /// A key's only field, without quotes.
    Text,
    Connect(connect::Wrapper),
    /// Each with the id that the registry gave its schema.
    Avro(Box<avro::Record>, u32),
    Protobuf(protobuf::Message, u32),
}

/// Asks no registry, so the encoders can only tell whether a row fits until they are [registered](RowEncoder::register).
pub fn encoders(stage: &Plan) -> Result<RowEncoders> {
    let encoder = |(name, format): (&String, &OutputFormat)| {
        let selected = stage.select.iter().filter(|_| name == MAIN);
        let selected = selected.flat_map(|select| select.key.iter().map(|at| select.columns[*at].0.clone()));
        let key = match stage.output_keys.get(name) {
            Some(fields) => Vec::from_iter(fields.iter().map(|path| path.join("."))),
            None => selected.collect(),
        };
        Ok((name.clone(), RowEncoder::new(format, &key).with_context(|| format!("output `{name}`"))?))
    };
    stage.output_formats.iter().map(encoder).collect()
}

impl RowEncoder {
    fn new(format: &OutputFormat, key_fields: &[String]) -> Result<Self> {
        let omitted = if format.omits_key { key_fields.to_vec() } else { Vec::new() };
        let (value, columns) = match &format.types {
            Some(OutputTypes::File(path, _)) if format.value == Serialization::Avro => {
                let record = avro::Record::open(path)?;
                let columns = record.scalar_columns();
                (Codec::Avro(record.into(), 0), columns)
            }
            Some(OutputTypes::File(path, name)) => {
                let message = protobuf::Message::open(path, name.as_deref())?;
                let columns = message.scalar_columns();
                (Codec::Protobuf(message, 0), columns)
            }
            Some(OutputTypes::Columns(columns)) => {
                let written = Vec::from_iter(columns.iter().filter(|(name, _)| !omitted.contains(name)).cloned());
                (Codec::of(format.value, "Row", &written)?, columns.clone())
            }
            None => (Codec::Unchanged, Vec::new()),
        };
        let typed = |name: &String| {
            let column = columns.iter().find(|(own, _)| own == name);
            let column =
                column.map(|(_, ty)| (name.strip_prefix(&format.key_prefix).unwrap_or(name).to_owned(), ty.clone()));
            column.with_context(|| format!("its key `{name}` has no type; make it a column that holds one value"))
        };
        let key = match format.key {
            Some(Serialization::Text) if key_fields.len() == 1 => Codec::Text,
            None | Some(Serialization::Text | Serialization::Json) => Codec::Unchanged,
            Some(other) => Codec::of(other, "Key", &key_fields.iter().map(typed).collect::<Result<Vec<_>>>()?)?,
        };
        Ok(Self { format: format.clone(), value, key, omitted })
    }

    /// Under the subjects that Confluent's serializers use. A schema that is there already keeps its id.
    pub fn register(&mut self) -> Result<()> {
        let Some((url, topic)) = &self.format.registry else { return Ok(()) };
        for (part, codec) in [("key", &mut self.key), ("value", &mut self.value)] {
            let (kind, schema, id) = match codec {
                Codec::Avro(record, id) => ("AVRO", &record.text, id),
                Codec::Protobuf(message, id) => ("PROTOBUF", &message.text, id),
                _ => continue,
            };
            *id = registry::register(url, &format!("{topic}-{part}"), kind, schema)?;
        }
        Ok(())
    }

    pub fn value(&self, row: &[u8]) -> Result<Vec<u8>, String> {
        let encoded = match self.format.value {
            Serialization::Debezium => object(row).map(|_| row.to_vec()),
            _ if self.omitted.is_empty() => self.value.encode(row),
            _ => renamed(row, |name| self.omitted.iter().all(|own| own != name).then_some(name))
                .and_then(|row| self.value.encode(&row)),
        };
        encoded.map_err(|cause| format!("the row does not fit the output's format: {cause:#}"))
    }

    pub fn key(&self, key: &[u8]) -> Result<Vec<u8>, String> {
        let encoded = match self.format.key_prefix.as_str() {
            "" => self.key.encode(key),
            prefix => {
                renamed(key, |name| name.strip_prefix(prefix).or(Some(name))).and_then(|key| self.key.encode(&key))
            }
        };
        encoded.map_err(|cause| format!("the key does not fit the output's `key-format`: {cause:#}"))
    }
}

impl Codec {
    fn of(format: Serialization, name: &str, columns: &Columns) -> Result<Self> {
        Ok(match format {
            Serialization::ConnectJson => Self::Connect(connect::Wrapper::new(name, columns)),
            Serialization::Avro => Self::Avro(avro::Record::of(name, columns)?.into(), 0),
            Serialization::Protobuf => Self::Protobuf(protobuf::Message::of(name, columns)?, 0),
            Serialization::Json | Serialization::Debezium | Serialization::Text => Self::Unchanged,
        })
    }

    fn encode(&self, json: &[u8]) -> Result<Vec<u8>> {
        let framed = |id: &u32, datum: Vec<u8>| [&[0], &id.to_be_bytes()[..], &datum].concat();
        Ok(match self {
            Self::Unchanged => json.to_vec(),
            Self::Text => {
                let Members(members) = serde_json::from_slice(json)?;
                scalar::text(members.first().context("it has no field")?.1).into_bytes()
            }
            Self::Connect(wrapper) => wrapper.encode(object(json)?)?,
            Self::Avro(record, id) => framed(id, record.encode(object(json)?)?),
            Self::Protobuf(message, id) => framed(id, message.encode(object(json)?)?),
        })
    }
}

/// The object with the members for which `rename` gives a name.
fn renamed(json: &[u8], rename: impl Fn(&str) -> Option<&str>) -> Result<Vec<u8>> {
    let Members(members) = serde_json::from_slice(json)?;
    let kept = members.iter().filter_map(|(name, value)| Some(format!("{}:{value}", serde_json::json!(rename(name)?))));
    Ok(format!("{{{}}}", Vec::from_iter(kept).join(",")).into_bytes())
}

fn object(json: &[u8]) -> Result<&RawValue> {
    let parsed = serde_json::from_slice::<&RawValue>(json).ok();
    parsed.filter(|json| json.get().starts_with('{')).context("it is not a JSON object")
}

/// Debezium's envelope, without a schema. A delete that lacks its row still has no `after`.
pub fn debezium_change(before: Option<&[u8]>, after: Option<&[u8]>, at: Option<Timestamp>) -> Vec<u8> {
    let operation = match (before, after) {
        (_, None) => 'd',
        (None, _) => 'c',
        _ => 'u',
    };
    let now = Timestamp::now();
    let tail = format!(r#","source":{{"ts_ms":{}}},"op":"{operation}","ts_ms":{}}}"#, at.unwrap_or(now).0, now.0);
    let [before, after] = [before, after].map(|row| row.filter(|row| object(row).is_ok()).unwrap_or(b"null"));
    [br#"{"before":"#, before, br#","after":"#, after, tail.as_bytes()].concat()
}
