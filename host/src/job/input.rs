//! `[[input]]` and `[[table]]`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use jiff::tz::TimeZone;

use super::document::Section;
use super::setting::Setting;
use super::{
    Decoding, FieldPath, Format, Input, Origin, Schemas, Selector, Start, TimeSource, TimeUnit, TopicInput, Topics,
    connections, decoding, expressions, keep, metadata, names,
};
use crate::model::Millis;

pub(super) const TABLE_OPTIONS: &[&str] = &[
    "name",
    "topic",
    "topic-pattern",
    "file",
    "format",
    "separator",
    "columns",
    "schema-registry",
    "schemas",
    "proto",
    "message",
    "key",
    "id",
    "version",
    "metadata",
];
/// What an input has beyond a table.
pub(super) const STREAM_OPTIONS: &[&str] = &[
    "keep",
    "keep-keyless",
    "start",
    "stop-at-end",
    "timestamp",
    "timestamp-expression",
    "timestamp-unit",
    "timezone",
    "timestamp-format",
    "changes",
    "out-of-order",
    "idle-after",
    "required",
    "watermark",
    "max-future",
];
const CSV: Format = Format::Csv { separator: None };
const FORMATS: &[(&str, Format)] = &[
    ("json", Format::Json),
    ("csv", CSV),
    ("avro", Format::Json),
    ("protobuf", Format::Json),
    ("raw", Format::Raw),
    ("upsert", Format::Upsert),
    ("debezium", Format::Debezium),
    ("canal", Format::Canal),
    ("maxwell", Format::Maxwell),
];
const UNITS: &[(&str, TimeUnit)] =
    &[("s", TimeUnit::S), ("ms", TimeUnit::Ms), ("us", TimeUnit::Us), ("ns", TimeUnit::Ns)];
const DEFAULT_MAX_FUTURE: Millis = Millis(3_600_000);

pub(super) fn stream(section: Section<'_>, name: &str) -> Result<Input> {
    let input = rows(section, name, Format::Json)?;
    let time = time_source(section, &input)?;
    if !matches!(time, TimeSource::Field(_)) {
        section.refuse(
            &["timestamp-unit", "timezone", "timestamp-format"],
            "applies only where `timestamp` names a field; remove it",
        )?;
    }
    let mut input = Input {
        time,
        keep_keyless: section.flag("keep-keyless")?,
        timestamp_unit: section.read("timestamp-unit", |unit| unit.choice(UNITS))?,
        timezone: section.read("timezone", timezone)?.unwrap_or(TimeZone::UTC),
        out_of_order: section.read("out-of-order", Setting::duration)?.unwrap_or_default(),
        idle_after: section.read("idle-after", Setting::positive_duration)?,
        required: section.flag("required")?,
        has_watermark: section.read("watermark", Setting::flag)?.unwrap_or(true),
        max_future: section.read("max-future", Setting::duration)?.unwrap_or(DEFAULT_MAX_FUTURE),
        changes_rows: section.read("changes", changes_rows)?.unwrap_or_default(),
        decoding: Decoding {
            timestamp_format: section.read("timestamp-format", decoding::timestamp_format)?,
            ..input.decoding
        },
        ..input
    };
    if !input.has_watermark {
        section
            .refuse(&["out-of-order", "idle-after", "required"], "has no effect with watermark = false; remove it")?;
    }
    expressions::read(section, &mut input)?;
    keep::read(section, &mut input)?;
    Ok(input)
}

pub(super) fn changes_rows(setting: Setting<'_>) -> Result<bool> {
    setting.choice(&[("events", false), ("rows", true)])
}

pub(super) fn table(section: Section<'_>, name: &str) -> Result<Input> {
    let mut table = rows(section, name, Format::Upsert)?;
    if table.format == Format::Raw {
        section.refuse(&["format"], "cannot be \"raw\" for a table, whose rows are JSON")?;
    }
    section.refuse(&["where"], "does not apply to a table; remove it")?;
    expressions::read(section, &mut table)?;
    Ok(Input { decoding: Decoding { for_rule: true, ..table.decoding }, ..table })
}

/// All that does not concern time.
fn rows(section: Section<'_>, name: &str, topic_format: Format) -> Result<Input> {
    let origin = origin(section)?;
    let format = format(section, &origin, topic_format)?;
    let selector = |setting| selector(setting, &origin, format);
    let key = match section.get("key") {
        None if section.get("key-expression").is_none()
            && matches!((&origin, format), (Origin::Topic(_), Format::Raw | Format::Upsert)) =>
        {
            Selector::MessageKey
        }
        None if gets_key_elsewhere(section) => Selector::Computed(Vec::new()),
        _ => selector(section.require("key", "\"order_id\"")?)?,
    };
    if !format.is_change_stream() {
        section.refuse(&["version"], "applies only to the formats upsert, debezium, canal and maxwell; remove it")?;
    }
    let input = Input {
        columns: section.read("columns", columns)?.unwrap_or_default(),
        schemas: schemas(section, format)?,
        decoding: decoding::read(section, &origin, format)?,
        id: section.read("id", |id| match id.value.as_str() {
            Some("@row") if format.has_envelope() => Ok(Selector::WholeRow),
            Some("@row") => {
                Err(id.error("can be \"@row\" only for debezium, canal and maxwell, which send rows as they were"))
            }
            _ => selector(id),
        })?,
        version: section.read("version", fields)?,
        key,
        ..bare(name, origin, format)
    };
    Ok(Input { metadata: section.read("metadata", |own| metadata::read(own, &input))?.unwrap_or_default(), ..input })
}

fn gets_key_elsewhere(section: Section<'_>) -> bool {
    let has = |table| section.document.root().get(table).is_some();
    section.get("key-expression").is_some()
        || section.name == "input" && (has("stage") || has("select") && !has("join"))
}

/// An input with no option set, and no key yet.
pub(super) fn bare(name: &str, origin: Origin, format: Format) -> Input {
    Input {
        name: name.to_owned(),
        origin,
        format,
        columns: Vec::new(),
        schemas: None,
        decoding: Decoding::default(),
        changes_rows: false,
        key: Selector::Computed(Vec::new()),
        id: None,
        version: None,
        expressions: Vec::new(),
        keep_keyless: false,
        time: TimeSource::Reading,
        timestamp_unit: None,
        timezone: TimeZone::UTC,
        out_of_order: Millis::ZERO,
        idle_after: None,
        required: false,
        has_watermark: true,
        metadata: Vec::new(),
        max_future: Millis(i64::MAX),
        keep: None,
        added_at: None,
        is_refiltered: false,
    }
}

fn origin(section: Section<'_>) -> Result<Origin> {
    let names: &[&str] =
        if section.get("topic-pattern").is_some() { &["topic-pattern", "topic", "file"] } else { &["topic", "file"] };
    let setting = section.one_of(names)?;
    if setting.name != "file" {
        let (topics, start) = (Topics::read(setting)?, section.read("start", start)?.unwrap_or(Start::Earliest));
        if matches!(start, Start::Offsets(_)) && topics.named().len() != 1 {
            section.refuse(&["start"], "can list offsets only for one topic; give a time instead")?;
        }
        return Ok(Origin::Topic(TopicInput { topics, start, stop_at_end: section.flag("stop-at-end")? }));
    }
    let path = setting.path()?;
    let for_topics = ["start", "stop-at-end", "max-future", "schema-registry", "schemas", "proto"];
    section.refuse(&for_topics, "applies only to a `topic`; remove it")?;
    Ok(if setting.text()? == "-" { Origin::Stdin } else { Origin::File(path) })
}

fn start(setting: Setting<'_>) -> Result<Start> {
    if setting.value.as_str().is_some_and(|text| text.starts_with(char::is_alphabetic)) {
        let position = setting.choice(&[("earliest", 0), ("latest", 1), ("committed", 2)])?;
        return Ok([Start::Earliest, Start::Latest, Start::Committed][position].clone());
    }
    if setting.value.is_table() {
        let offset = |own: Setting<'_>| {
            let partition =
                own.name.parse().map_err(|_| own.error("is no partition's number; write start = { 0 = 42 }"))?;
            Ok((partition, own.number(0..=u64::MAX >> 1)?))
        };
        return setting.section()?.settings().into_iter().map(offset).collect::<Result<_>>().map(Start::Offsets);
    }
    setting.time().map(Start::At)
}

fn format(section: Section<'_>, origin: &Origin, topic_format: Format) -> Result<Format> {
    let is_csv = |extension: &std::ffi::OsStr| ["csv", "tsv"].iter().any(|known| extension.eq_ignore_ascii_case(known));
    let format = section.read("format", |format| format.choice(FORMATS))?.unwrap_or(match origin {
        Origin::Topic(_) => topic_format,
        Origin::File(path) if path.extension().is_some_and(is_csv) => CSV,
        _ => Format::Json,
    });
    match (origin, format) {
        (Origin::Topic(_), CSV) => section.refuse(&["format"], "can be \"csv\" only for a file, which has a header")?,
        (_, CSV) => return Ok(Format::Csv { separator: section.read("separator", separator)? }),
        (Origin::File(_) | Origin::Stdin, Format::Raw) => {
            section.refuse(&["format"], "can be \"raw\" only for a topic, whose records have keys and timestamps")?;
        }
        _ => {}
    }
    section.refuse(&["separator", "columns"], "applies only to CSV; remove it, or add format = \"csv\"")?;
    Ok(format)
}

fn separator(setting: Setting<'_>) -> Result<u8> {
    match setting.text()?.as_bytes() {
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err(setting.error("must be one ASCII character, such as \";\" or \"\\t\"")),
    }
}

fn columns(setting: Setting<'_>) -> Result<Vec<String>> {
    let names = setting.items().into_iter().map(Setting::text).collect::<Result<Vec<_>>>()?;
    let distinct: BTreeSet<_> = names.iter().collect();
    if names.is_empty() || distinct.len() < names.len() {
        return Err(setting.error("must list each of the file's columns once"));
    }
    Ok(names.into_iter().map(str::to_owned).collect())
}

fn schemas(section: Section<'_>, format: Format) -> Result<Option<Schemas>> {
    let named = section.read("format", Setting::text)?.filter(|name| ["avro", "protobuf"].contains(name));
    if let Some(name) = named.filter(|_| section.get("file").is_some()) {
        section.refuse(&["format"], format!("can be {name:?} only for a topic"))?;
    }
    if section.get("proto").is_none() {
        section.refuse(&["message"], "names a message of the `proto` file; add that, or remove this")?;
    }
    let sources = ["schema-registry", "schemas", "proto"];
    if named.is_none() && sources.iter().all(|source| section.get(source).is_none()) {
        return Ok(None);
    }
    let source = section.one_of(&sources[..if named == Some("avro") { 2 } else { 3 }])?;
    if matches!(format, Format::Raw | Format::Canal | Format::Maxwell) {
        return Err(source.error("applies only to the formats avro, protobuf, upsert and debezium; remove it"));
    }
    Ok(Some(match source.name {
        "schemas" => Schemas::Files(schema_files(source)?),
        "proto" => {
            Schemas::Proto { file: source.path()?, message: section.read("message", Setting::text)?.map(str::to_owned) }
        }
        _ => Schemas::Registry { url: connections::registry(source)? },
    }))
}

fn schema_files(setting: Setting<'_>) -> Result<BTreeMap<u32, PathBuf>> {
    const EXAMPLE: &str = "write schemas = { 1 = \"order.avsc\" }";
    let files = setting.for_operators("files of the host")?.section()?.settings();
    if files.is_empty() {
        return Err(setting.error(format!("is empty; {EXAMPLE}")));
    }
    let id = |file: Setting<'_>| file.name.parse().map_err(|_| file.error(format!("is not a schema id; {EXAMPLE}")));
    files.into_iter().map(|file| Ok((id(file)?, file.path()?))).collect()
}

pub(super) fn selector(setting: Setting<'_>, origin: &Origin, format: Format) -> Result<Selector> {
    if setting.value.as_str() == Some("@key") {
        return match origin {
            Origin::Topic(_) | Origin::Link(_) => Ok(Selector::MessageKey),
            _ => Err(setting.error("can be \"@key\" only for a topic; name a field")),
        };
    }
    if format == Format::Raw {
        return Err(setting.error("must be \"@key\", since raw records have no fields"));
    }
    fields(setting).map(Selector::Fields)
}

pub(super) fn fields(setting: Setting<'_>) -> Result<Vec<FieldPath>> {
    let fields = setting.items();
    if !(1..=32).contains(&fields.len()) {
        return Err(setting.error("must name 1 to 32 fields"));
    }
    fields.into_iter().map(Setting::field).collect()
}

fn time_source(section: Section<'_>, input: &Input) -> Result<TimeSource> {
    let carries_time = matches!(input.origin, Origin::Topic(_)) || input.format.has_envelope();
    // An expression takes this one's place once it has been read.
    if (carries_time || section.get(expressions::TIMESTAMP).is_some()) && section.get("timestamp").is_none() {
        return Ok(TimeSource::Message);
    }
    let setting = section.require("timestamp", "\"ts\", or \"@read\" for the time of reading")?;
    match setting.value.as_str() {
        Some("@read") => Ok(TimeSource::Reading),
        _ if input.format == Format::Raw => Err(setting.error("cannot name a field of a raw record; remove it")),
        _ => setting.field().map(TimeSource::Field),
    }
}

/// That of the job that `section` is a part of.
pub(super) fn local_time_zone(section: Section<'_>) -> Result<TimeZone> {
    Ok(section.document.root().read("local-time-zone", timezone)?.unwrap_or(TimeZone::UTC))
}

fn timezone(setting: Setting<'_>) -> Result<TimeZone> {
    let name = setting.text()?;
    crate::expression::time_zone(name).ok_or_else(|| {
        let known: Vec<_> = jiff::tz::db().available().collect();
        let example = names::nearest(name, known.iter().map(|zone| zone.as_str())).unwrap_or("Asia/Shanghai");
        setting.error(format!("cannot be {name:?}; use an IANA name such as {example:?}"))
    })
}
