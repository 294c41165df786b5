//! How an output's keys and values are written.

use std::path::PathBuf;

use anyhow::Result;

use super::document::Section;
use super::select_scope::typed_columns;
use super::setting::Setting;
use super::{Destination, Plan, connections};
use crate::expression::Type;
use crate::model::{DEAD_LETTER, LATE, MAIN};

pub(super) const OPTIONS: &[&str] = &[
    "format",
    "key-format",
    "schema",
    "message",
    "types",
    "schema-registry",
    "timestamp",
    "key-in-value",
    "key-prefix",
];
const FORMATS: &[(&str, Serialization)] = &[
    ("json", Serialization::Json),
    ("connect-json", Serialization::ConnectJson),
    ("avro", Serialization::Avro),
    ("protobuf", Serialization::Protobuf),
];

#[derive(Clone, Debug, PartialEq)]
pub struct OutputFormat {
    pub value: Serialization,
    /// Absent if keys stay as they are.
    pub key: Option<Serialization>,
    pub types: Option<OutputTypes>,
    /// Its URL, and the topic that the subjects are named after.
    pub registry: Option<(String, String)>,
    /// A record's Kafka timestamp is its row's event time.
    pub has_event_time: bool,
    /// The key's fields are left out of the value.
    pub omits_key: bool,
    /// What is dropped from the names of the key's fields.
    pub key_prefix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Serialization {
    Json,
    ConnectJson,
    Avro,
    Protobuf,
    /// Only for values.
    Debezium,
    /// Only for keys.
    Text,
}

#[derive(Clone, Debug, PartialEq)]
pub enum OutputTypes {
    Columns(Vec<(String, Type)>),
    /// An Avro schema, or a .proto file and the message in it.
    File(PathBuf, Option<String>),
}

impl Serialization {
    fn is_registered(self) -> bool {
        matches!(self, Self::Avro | Self::Protobuf)
    }

    fn needs_types(self) -> bool {
        self.is_registered() || self == Self::ConnectJson
    }
}

/// Reads the format of the output `name`, in a plan that is otherwise whole.
pub(super) fn read(section: Section<'_>, name: &str, plan: &Plan) -> Result<Option<OutputFormat>> {
    if OPTIONS.iter().all(|option| section.get(option).is_none()) {
        return Ok(None);
    }
    if [LATE, DEAD_LETTER].contains(&name) {
        section.refuse(OPTIONS, format!("cannot be set for `{name}`, which passes records on as they came"))?;
    }
    let (stage_name, own_name) = name.split_once('.').unwrap_or(("", name));
    let names = plan.stage_names();
    let stage = plan.stage_alone(names.iter().position(|stage| *stage == stage_name).unwrap_or(names.len() - 1));
    let select = stage.select.as_ref().filter(|_| own_name == MAIN);
    let has_key = plan.output_keys.contains_key(name) || select.is_some_and(|select| !select.key.is_empty());

    let choose = |option, more| section.read(option, |setting| setting.choice(&[FORMATS, &[more]].concat()));
    let value = choose("format", ("debezium", Serialization::Debezium))?.unwrap_or(Serialization::Json);
    let key = choose("key-format", ("text", Serialization::Text))?
        .or(Some(value).filter(|value| has_key && value.needs_types()));
    if !has_key && key.is_some_and(|key| key != Serialization::Text) {
        section.refuse(&["key-format"], "needs the fields that make the key; add `key`")?;
    }
    if !has_key {
        section.refuse(&["key-in-value", "key-prefix"], "needs the fields that make the key; add `key`")?;
    }
    let omits_key = section.read("key-in-value", Setting::flag)? == Some(false);
    if omits_key && (value == Serialization::Debezium || !matches!(plan.outputs.get(name), Some(Destination::Topic(_))))
    {
        section.refuse(&["key-in-value"], "can be false only for a topic, and not for debezium; remove it")?;
    }
    let key_prefix = section.read("key-prefix", Setting::text)?.unwrap_or_default().to_owned();
    let formats = [Some(value), key].into_iter().flatten();
    let types = match (section.get("schema"), section.get("types")) {
        (Some(schema), None) if value.is_registered() => {
            Some(OutputTypes::File(schema.path()?, section.read("message", Setting::text)?.map(str::to_owned)))
        }
        (Some(schema), _) => {
            return Err(schema.error("is for the formats avro and protobuf, in place of `types`; remove it"));
        }
        (None, Some(_)) => Some(OutputTypes::Columns(typed_columns(section)?)),
        (None, None) => select.map(|select| {
            OutputTypes::Columns(select.columns.iter().map(|(name, expr)| (name.clone(), expr.ty.clone())).collect())
        }),
    };
    if types.is_none() && formats.clone().any(Serialization::needs_types) {
        section
            .require("types", "{ id = \"BIGINT\" }, or a `schema` file, since no [select] gives the columns' types")?;
    }
    let topic = match plan.outputs.get(name) {
        Some(Destination::Topic(topic)) => Some(topic.clone()),
        _ => None,
    };
    let has_event_time =
        section.read("timestamp", |time| time.choice(&[("event-time", true), ("write-time", false)]))? == Some(true);
    let is_registered = formats.clone().any(Serialization::is_registered);
    if topic.is_none() && (is_registered || has_event_time) {
        section.require("topic", "\"wide\", since a file holds only lines of JSON")?;
    }
    if !is_registered {
        section.refuse(&["schema-registry"], "applies only to the formats avro and protobuf; remove it")?;
    }
    let registry =
        is_registered.then(|| connections::registry(section.require("schema-registry", "\"http://registry:8081\"")?));
    Ok(Some(OutputFormat {
        value,
        key,
        types,
        registry: registry.transpose()?.zip(topic),
        has_event_time,
        omits_key,
        key_prefix,
    }))
}
