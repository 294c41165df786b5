//! `INSERT INTO`: the sink's columns, key and destination.

use std::path::Path;

use toml_edit::{Table as Toml, value};

use super::access::Access;
use super::connector::{self, CONNECTORS, Connector};
use crate::expression::{Checked, Expr, Fault, JsonStyle, Type};
use crate::model::MAIN;
use crate::sql::plan::{Columns, Named};
use crate::sql::read::{ColumnSource, Insert, TableDefinition, fault_at};

#[derive(Default)]
pub struct Sink {
    pub key: Vec<String>,
    /// The `[[output]]` but for its name, unless rows go where a job's usually do.
    pub output: Option<Toml>,
    pub style: JsonStyle,
    pub discards: bool,
}

/// `retracts` says whether the query may withdraw rows.
pub fn of(
    table: &TableDefinition,
    insert: &Insert,
    retracts: bool,
    access: Access<'_>,
    warnings: &mut Vec<Fault>,
) -> Checked<Sink> {
    let options = &table.options;
    let connector = options.require("connector")?.choice(CONNECTORS)?;
    connector::check(table, connector)?;
    let writes_changes = options.get("format").is_some_and(|format| format.value == "debezium-json");
    if retracts && !writes_changes && matches!(connector, Connector::Kafka | Connector::Filesystem) {
        let problem = "this query retracts rows, which a table that only appends cannot take";
        return Err(fault_at(
            &insert.table,
            format!("{problem}; use 'upsert-kafka' with a PRIMARY KEY, or 'debezium-json', or bound the query in time"),
        ));
    }
    if let Some(entry) = options.get("sink.partitioner").filter(|entry| entry.value != "default") {
        warnings.push(entry.fault("has no effect: a row's key decides its partition"));
    }
    let key =
        if connector == Connector::UpsertKafka { table.primary_key.clone() } else { connector::key_fields(table)? };
    let of_format = |name| connector::format_option(options, name);
    let style = JsonStyle {
        iso_timestamps: options
            .choice(&of_format("timestamp-format.standard"), &[("SQL", false), ("ISO-8601", true)])?
            == Some(true),
        plain_decimals: options.flag(&of_format("encode.decimal-as-plain-number"))?,
        omits_nulls: options.flag(&of_format("encode.ignore-null-fields"))?,
    };
    Ok(Sink {
        output: output(table, connector, &key, access)?,
        discards: connector == Connector::Blackhole,
        style,
        key,
    })
}

fn output(table: &TableDefinition, connector: Connector, key: &[String], access: Access<'_>) -> Checked<Option<Toml>> {
    let mut output = Toml::new();
    match connector {
        Connector::Print | Connector::Blackhole => return Ok(None),
        Connector::Kafka | Connector::UpsertKafka => output["topic"] = value(connector::topic(&table.options)?),
        Connector::Filesystem => {
            let path = connector::path(table.options.require("path")?)?;
            // To Flink a sink's path is a folder.
            let is_file =
                Path::new(path).extension().is_some_and(|extension| extension == "json" || extension == "jsonl");
            output["file"] =
                value(if is_file { path.to_owned() } else { format!("{}/{MAIN}.jsonl", path.trim_end_matches('/')) });
        }
    }
    let (options, formats) =
        (&table.options, [("json", None), ("avro-confluent", Some("avro")), ("debezium-json", Some("debezium"))]);
    let format = options.require("format")?.choice(if connector == Connector::UpsertKafka {
        &formats[..2]
    } else {
        &formats
    })?;
    let key_format = options.choice("key.format", &[("json", "json"), ("avro-confluent", "avro"), ("raw", "text")])?;
    output.extend(format.map(|format| ("format", format)));
    if let Some(entry) = options.get("key.format").filter(|_| key_format == Some("text"))
        && !table.fields().any(|(_, name, ty)| key == [name] && *ty == Type::Text)
    {
        return Err(entry.fault("= 'raw' needs a key of one STRING column here; use 'json'"));
    }
    let has_key = !key.is_empty();
    output.extend(
        key_format.filter(|key| has_key && (*key != "json" || format.is_some())).map(|key| ("key-format", key)),
    );
    if format == Some("avro") || has_key && key_format == Some("avro") {
        let prefix = if format == Some("avro") { "avro-confluent." } else { "key.avro-confluent." };
        output["schema-registry"] = value(access.registry(options, prefix)?);
    }
    if has_key && connector::except_key(options)?.is_some() {
        output["key-in-value"] = value(false);
        output.extend(options.get("key.fields-prefix").map(|prefix| ("key-prefix", &prefix.value)));
    }
    Ok(Some(output))
}

/// Values go to columns by position. A column that is not listed is null.
pub fn columns(table: &TableDefinition, insert: &Insert, selected: &Columns) -> Checked<Columns> {
    if let Some(column) =
        table.columns.iter().find(|column| matches!(column.source, ColumnSource::Metadata { is_virtual: false, .. }))
    {
        return Err(fault_at(
            &column.name,
            format!(
                "a METADATA column cannot be written; add VIRTUAL to `{}`, and leave it out of the query",
                column.name.value
            ),
        ));
    }
    let fields: Vec<_> = table.fields().map(|(_, name, _)| name).collect();
    let targets = insert
        .columns
        .as_ref()
        .map_or(fields.clone(), |listed| listed.iter().map(|name| name.value.as_str()).collect());
    let refuse = |message: String| Err(fault_at(&insert.table, message));
    if let Some((_, name)) =
        targets.iter().enumerate().find(|(index, name)| !fields.contains(name) || targets[..*index].contains(name))
    {
        return refuse(format!("`{name}` must be a column of `{}`, listed once", table.name.value));
    }
    if targets.len() != selected.0.len() {
        return refuse(format!(
            "the query has {} columns, and `{}` takes {}",
            selected.0.len(),
            table.name.value,
            targets.len()
        ));
    }
    let mut columns = Columns::default();
    for (_, name, ty) in table.fields() {
        let position = targets.iter().position(|target| *target == name);
        let value = position.map_or(Ok(Expr::null()), |position| selected.0[position].value.clone())?;
        if !value.ty.fits(ty) {
            return refuse(format!("`{name}` is {ty}, and the query gives it {}; change one, or add a CAST", value.ty));
        }
        // Base64 text and bytes are written alike.
        let is_as_written = matches!((&value.ty, ty), (Type::Text, Type::Bytes) | (Type::Bytes, Type::Text));
        columns.0.push(Named::new(name, Ok(if is_as_written { value } else { value.cast(ty.clone()) })));
    }
    Ok(columns)
}
