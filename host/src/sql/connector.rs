//! A source table's connector and format, as the options of an `[[input]]`.

use toml_edit::{Array, Table as Toml, value};

use super::options::{Entry, Options};
use super::script::fault_at;
use super::settings::{self, Settings};
use super::table::TableDefinition;
use crate::expression::Checked;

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
    ("avro-confluent", ("avro", true)),
    ("debezium-avro-confluent", ("debezium", true)),
];
/// Each follows the format's name and a dot. Readers notice the last three by themselves.
const FORMAT_OPTIONS: &[&str] = &[
    "ignore-parse-errors",
    "encode.decimal-as-plain-number",
    "url",
    "field-delimiter",
    "timestamp-format.standard",
    "schema-include",
    "fail-on-missing-field",
];
const KAFKA_OPTIONS: &[&str] = &[
    "topic",
    "properties.",
    "key.format",
    "key.fields",
    "key.json.",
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
        named.choice(if connector == Connector::Filesystem { &FORMATS[..4] } else { &FORMATS[1..] })?;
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
    options.choice(&format_option(options, "fail-on-missing-field"), &[("false", ())])?;
    let ignores_parse_errors = options.flag(&format_option(options, "ignore-parse-errors"))?;
    Ok(Source {
        input,
        is_change_stream: !matches!(format, "csv" | "json" | "avro"),
        has_row_keys: connector != Connector::Filesystem && format != "canal",
        is_bounded,
        ignores_parse_errors,
    })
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
    input["topic"] = value(topic(options)?);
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
