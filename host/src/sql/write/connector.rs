//! A source table's connector and format, as the options of an `[[input]]`.

use toml_edit::{Array, Table as Toml, value};

use super::access::Access;
use crate::expression::{Checked, Type};
use crate::sql::read::{self, Entry, Options, Settings, TableDefinition, fault_at};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Connector {
    Kafka,
    UpsertKafka,
    Filesystem,
    Print,
    Blackhole,
}

/// The first three can also be read.
pub const CONNECTORS: &[(&str, Connector)] = &[
    ("kafka", Connector::Kafka),
    ("upsert-kafka", Connector::UpsertKafka),
    ("filesystem", Connector::Filesystem),
    ("print", Connector::Print),
    ("blackhole", Connector::Blackhole),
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
    "encode.ignore-null-fields",
    "url",
    "basic-auth.",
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
    "key.fields-prefix",
    "connection",
    "key.json.",
    "key.raw.endianness",
    "key.avro-confluent.",
    "fields-include",
    "scan.startup.mode",
    "scan.startup.timestamp-millis",
    "scan.startup.specific-offsets",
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
    "sink.partitioner",
    "sink.semantic",
    "sink.transactional-id-prefix",
];

pub struct Source {
    /// Where the records are, and how to read them.
    pub input: Toml,
    /// The columns that only the Kafka key has, each with its place there.
    pub key_columns: Vec<(String, String)>,
    /// Each change has a Kafka key that names its row.
    pub has_row_keys: bool,
    pub is_bounded: bool,
}

pub fn source(table: &TableDefinition, settings: &Settings, access: Access<'_>) -> Checked<Source> {
    let options = &table.options;
    if let Some(entry) = options.get("connector").filter(|entry| entry.value == "jdbc") {
        return Err(
            entry.fault("= 'jdbc' can only be looked up; join the table FOR SYSTEM_TIME AS OF a PROCTIME() column")
        );
    }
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
        input["schema-registry"] = value(access.registry(options, &format_option(options, ""))?);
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
    let key_columns = key_columns(table, format)?;
    if matches!(format, "upsert" | "debezium") || !key_columns.is_empty() {
        key_format(table, access, &mut input)?;
    }
    options.choice(&format_option(options, "fail-on-missing-field"), &[("false", ())])?;
    ignores_parse_errors(table)?;
    Ok(Source {
        input,
        key_columns,
        has_row_keys: connector != Connector::Filesystem && !matches!(format, "canal" | "maxwell"),
        is_bounded,
    })
}

pub fn ignores_parse_errors(table: &TableDefinition) -> Checked<bool> {
    table.options.flag(&format_option(&table.options, "ignore-parse-errors"))
}

/// Those of the Kafka key.
pub fn key_fields(table: &TableDefinition) -> Checked<Vec<String>> {
    let Some(listed) = table.options.get("key.fields") else {
        return Ok(if table.options.require("connector")?.choice(CONNECTORS)? == Connector::UpsertKafka {
            table.primary_key.clone()
        } else {
            Vec::new()
        });
    };
    let known = |name: &str| match table.fields().find(|(_, field, _)| *field == name.trim()) {
        Some((_, field, _)) => Ok(field.to_owned()),
        None => Err(listed.fault(format!("names `{name}`, which is not a column"))),
    };
    listed.value.split(';').map(known).collect()
}

/// The option, if values lack the key's fields.
pub fn except_key(options: &Options) -> Checked<Option<&Entry>> {
    let is_set = options.choice("fields-include", &[("ALL", false), ("EXCEPT_KEY", true)])? == Some(true);
    Ok(options.get("fields-include").filter(|_| is_set))
}

fn key_columns(table: &TableDefinition, format: &str) -> Checked<Vec<(String, String)>> {
    let options = &table.options;
    match except_key(options)? {
        None => return Ok(Vec::new()),
        Some(entry) if !matches!(format, "json" | "avro" | "upsert") => {
            return Err(entry.fault("must be 'ALL' where an envelope holds the whole row"));
        }
        Some(_) => {}
    }
    let (is_raw, prefix) = (
        options.get("key.format").is_some_and(|own| own.value == "raw"),
        options.get("key.fields-prefix").map_or("", |own| &own.value),
    );
    let place = |name: &String| {
        format!("key.{}", name.strip_prefix(prefix).unwrap_or(name).replace('\\', "\\\\").replace('.', "\\."))
    };
    Ok(key_fields(table)?
        .into_iter()
        .map(|name| (name.clone(), if is_raw { "key".to_owned() } else { place(&name) }))
        .collect())
}

/// JSON needs no option.
fn key_format(table: &TableDefinition, access: Access<'_>, input: &mut Toml) -> Checked<()> {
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
            input["schema-registry"] = value(access.registry(options, "key.avro-confluent.")?);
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
        Connector::Print | Connector::Blackhole => {
            vec!["connector", "print-identifier", "standard-error", "sink.parallelism"]
        }
        Connector::Filesystem => {
            [&["connector", "format", "path", "sink.rolling-policy.", "sink.parallelism", "lookup."], &of_format[..]]
                .concat()
        }
        Connector::Kafka | Connector::UpsertKafka => [&["connector", "format"], KAFKA_OPTIONS, &of_format].concat(),
    })?;
    except_key(options)?;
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

fn offsets(entry: &Entry) -> Checked<toml_edit::InlineTable> {
    let pair = |pair: &str| {
        let (partition, offset) = pair.trim().strip_prefix("partition:")?.split_once(",offset:")?;
        Some((partition.parse::<u32>().ok()?.to_string(), offset.parse::<i64>().ok()?))
    };
    let pairs = entry.value.replace(' ', "").split_terminator(';').map(pair).collect::<Option<_>>();
    pairs.ok_or_else(|| entry.fault("must be like 'partition:0,offset:42;partition:1,offset:300'"))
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
        ("earliest-offset", "earliest"),
        ("latest-offset", "latest"),
        ("group-offsets", "committed"),
        ("timestamp", "timestamp"),
        ("specific-offsets", "offsets"),
    ];
    let default = if connector == Connector::UpsertKafka { "earliest" } else { "committed" };
    input["start"] = match options.choice("scan.startup.mode", &modes)?.unwrap_or(default) {
        "offsets" => value(offsets(options.require("scan.startup.specific-offsets")?)?),
        "timestamp" => {
            let millis = options.require("scan.startup.timestamp-millis")?;
            value(millis.value.parse::<i64>().map_err(|_| millis.fault("must be a number of milliseconds"))?)
        }
        start => value(start),
    };
    let is_bounded =
        options.choice("scan.bounded.mode", &[("latest-offset", true), ("unbounded", false)])? == Some(true);
    if is_bounded {
        input["stop-at-end"] = value(true);
    }
    let own_timeout = options.get("scan.watermark.idle-timeout").map(|entry| read::duration(&entry.value, entry.line));
    if let Some(timeout) = own_timeout.transpose()?.unwrap_or(settings.idle_timeout) {
        input["idle-after"] = value(timeout.to_string());
    }
    Ok(is_bounded)
}
