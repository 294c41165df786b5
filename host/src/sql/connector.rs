//! A source table's connector and format, as the options of an `[[input]]`.

use toml_edit::{Array, Table as Toml, value};

use super::options::{Entry, Options};
use super::script::fault_at;
use super::settings::{self, Settings};
use super::table::TableDefinition;
use crate::expression::{Checked, Type};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Connector {
    Kafka,
    UpsertKafka,
    Filesystem,
    Print,
}

/// The first three can also be read.
pub const CONNECTORS: &[(&str, Connector)] = &[
    ("kafka", Connector::Kafka),
    ("upsert-kafka", Connector::UpsertKafka),
    ("filesystem", Connector::Filesystem),
    ("print", Connector::Print),
];
/// Flink's name, with the job file's and whether it needs a schema registry. The first is for files only.
const FORMATS: &[(&str, (&str, bool))] = &[
    ("csv", ("csv", false)),
    ("json", ("json", false)),
    ("debezium-json", ("debezium", false)),
    ("canal-json", ("canal", false)),
    ("maxwell-json", ("maxwell", false)),
    ("avro-confluent", ("avro", true)),
    ("debezium-avro-confluent", ("debezium", true)),
];
/// Each follows the format's name and a dot. Readers notice the last three by themselves.
const FORMAT_OPTIONS: &[&str] = &[
    "ignore-parse-errors",
    "encode.decimal-as-plain-number",
    "url",
    "field-delimiter",
    "database.include",
    "table.include",
    "encodings",
    "timestamp-format.standard",
    "schema-include",
    "fail-on-missing-field",
];
const KAFKA_OPTIONS: &[&str] = &[
    "topic",
    "topic-pattern",
    "properties.",
    "key.format",
    "key.fields",
    "key.json.",
    "key.raw.endianness",
    "key.avro-confluent.",
    "fields-include",
    "scan.startup.mode",
    "scan.startup.timestamp-millis",
    "scan.bounded.mode",
    "scan.watermark.idle-timeout",
    // These tune Flink, or ask for what Mortise always does.
    "scan.topic-partition-discovery.interval",
    "scan.watermark.alignment.",
    "scan.watermark.emit.strategy",
    "scan.parallelism",
    "sink.buffer-flush.",
    "sink.delivery-guarantee",
    "sink.parallelism",
    "sink.transactional-id-prefix",
];

pub struct Source {
    /// Where the records are, and how to read them.
    pub input: Toml,
    pub is_change_stream: bool,
    /// Each change has a Kafka key that names its row.
    pub has_row_keys: bool,
    pub is_bounded: bool,
    pub ignores_parse_errors: bool,
}

pub fn source(table: &TableDefinition, settings: &Settings) -> Checked<Source> {
    let options = &table.options;
    let connector = options.require("connector")?.choice(&CONNECTORS[..3])?;
    let named = options.require("format")?;
    let (mut format, is_avro) =
        named.choice(if connector == Connector::Filesystem { &FORMATS[..5] } else { &FORMATS[1..] })?;
    check(table, connector)?;
    let mut input = Toml::new();
    let is_bounded = if connector == Connector::Filesystem {
        input["file"] = value(path(options.require("path")?)?);
        true
    } else {
        topic_input(options, connector, settings, &mut input)?
    };
    if connector == Connector::UpsertKafka {
        format = named.choice(&[("json", "upsert"), ("avro-confluent", "upsert")])?;
    }
    input["format"] = value(format);
    if format == "csv" {
        input["columns"] = value(Array::from_iter(table.fields().map(|(_, name, _)| name)));
        input.extend(options.get("csv.field-delimiter").map(|entry| ("separator", entry.value.replace("\\t", "\t"))));
    }
    if is_avro {
        input["schema-registry"] = value(&options.require(&format_option(options, "url"))?.value);
    }
    for (name, option) in [("database", "database.include"), ("table", "table.include")] {
        input.extend(options.get(&format_option(options, option)).map(|entry| (name, &entry.value)));
    }
    if let Some(entry) = options.get(&format_option(options, "encodings")) {
        let pairs = entry
            .value
            .split(';')
            .map(|pair| pair.split_once('=').map(|(column, encoding)| (column.trim(), encoding.trim())));
        let pairs = pairs
            .collect::<Option<Vec<_>>>()
            .ok_or_else(|| entry.fault("must be like 'total=decimal(2);at=time-us'"))?;
        input["encodings"] = value(toml_edit::InlineTable::from_iter(pairs));
    }
    if matches!(format, "upsert" | "debezium") {
        key_format(table, &mut input)?;
    }
    options.choice(&format_option(options, "fail-on-missing-field"), &[("false", ())])?;
    let ignores_parse_errors = options.flag(&format_option(options, "ignore-parse-errors"))?;
    Ok(Source {
        input,
        is_change_stream: !matches!(format, "csv" | "json" | "avro"),
        has_row_keys: connector != Connector::Filesystem && !matches!(format, "canal" | "maxwell"),
        is_bounded,
        ignores_parse_errors,
    })
}

/// JSON needs no option.
fn key_format(table: &TableDefinition, input: &mut Toml) -> Checked<()> {
    let options = &table.options;
    options.choice("key.raw.endianness", &[("big-endian", ())])?;
    let Some(format) = options.get("key.format") else { return Ok(()) };
    let columns = options.get("key.fields").map_or(table.primary_key.join(";"), |listed| listed.value.clone());
    let only = table.fields().find(|(_, name, _)| *name == columns.trim()).map(|(.., ty)| ty);
    match (format.value.as_str(), only) {
        ("raw", Some(Type::Integer { .. })) => input["key-format"] = value("integer"),
        ("raw", Some(Type::Text)) => input["key-format"] = value("text"),
        ("raw", Some(_)) => return Err(format.fault("= 'raw' needs a key of one integer or STRING column")),
        ("avro-confluent", _) if !input.contains_key("schema-registry") => {
            input["key-format"] = value("avro");
            input["schema-registry"] = value(&options.require("key.avro-confluent.url")?.value);
        }
        _ => {}
    }
    Ok(())
}

/// Refuses the options that neither a source nor a sink of this connector can honour.
pub fn check(table: &TableDefinition, connector: Connector) -> Checked<()> {
    let options = &table.options;
    let of_format: Vec<_> = FORMAT_OPTIONS.iter().map(|name| format_option(options, name)).collect();
    let of_format: Vec<_> = of_format.iter().map(String::as_str).collect();
    options.allow(&match connector {
        Connector::Print => vec!["connector"],
        Connector::Filesystem => {
            [&["connector", "format", "path", "sink.rolling-policy.", "sink.parallelism"], &of_format[..]].concat()
        }
        Connector::Kafka | Connector::UpsertKafka => [&["connector", "format"], KAFKA_OPTIONS, &of_format].concat(),
    })?;
    options.choice("fields-include", &[("ALL", ())])?;
    if connector == Connector::UpsertKafka && table.primary_key.is_empty() {
        return Err(fault_at(&table.name, "an upsert-kafka table needs a PRIMARY KEY (…) NOT ENFORCED"));
    }
    Ok(())
}

pub fn format_option(options: &Options, name: &str) -> String {
    format!("{}.{name}", options.get("format").map_or("json", |format| &format.value))
}

pub fn path(entry: &Entry) -> Checked<&str> {
    let path = entry.value.strip_prefix("file://").or(entry.value.strip_prefix("file:")).unwrap_or(&entry.value);
    if path.contains("://") { Err(entry.fault("must be a local path")) } else { Ok(path) }
}

pub fn topic(options: &Options) -> Checked<&str> {
    let topic = options.require("topic")?;
    if topic.value.contains(';') { Err(topic.fault("must name one topic")) } else { Ok(&topic.value) }
}

/// Says whether the read is bounded.
fn topic_input(options: &Options, connector: Connector, settings: &Settings, input: &mut Toml) -> Checked<bool> {
    match (options.get("topic-pattern"), options.get("topic")) {
        (Some(pattern), None) => input["topic-pattern"] = value(&pattern.value),
        (Some(pattern), Some(_)) => return Err(pattern.fault("takes the place of 'topic'; keep one")),
        (None, Some(list)) if list.value.contains(';') => {
            input["topic"] = value(Array::from_iter(list.value.split(';').map(str::trim)))
        }
        (None, _) => input["topic"] = value(topic(options)?),
    }
    let modes = [
        ("earliest-offset", Some("earliest")),
        ("latest-offset", Some("latest")),
        ("group-offsets", Some("committed")),
        ("timestamp", None),
    ];
    let default = if connector == Connector::UpsertKafka { "earliest" } else { "committed" };
    input["start"] = match options.choice("scan.startup.mode", &modes)?.unwrap_or(Some(default)) {
        Some(start) => value(start),
        None => {
            let millis = options.require("scan.startup.timestamp-millis")?;
            value(millis.value.parse::<i64>().map_err(|_| millis.fault("must be a number of milliseconds"))?)
        }
    };
    let is_bounded =
        options.choice("scan.bounded.mode", &[("latest-offset", true), ("unbounded", false)])? == Some(true);
    if is_bounded {
        input["stop-at-end"] = value(true);
    }
    let own_timeout =
        options.get("scan.watermark.idle-timeout").map(|entry| settings::duration(&entry.value, entry.line));
    if let Some(timeout) = own_timeout.transpose()?.unwrap_or(settings.idle_timeout) {
        input["idle-after"] = value(timeout.to_string());
    }
    Ok(is_bounded)
}
