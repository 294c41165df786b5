//! `INSERT INTO`: the sink's columns, key and destination.

use std::path::Path;

use toml_edit::{Table as Toml, value};

use super::connector::{self, CONNECTORS, Connector};
use super::script::{Insert, fault_at};
use super::table::{ColumnSource, TableDefinition};
use crate::expression::{Checked, Expr, Fault, Op, Type, Value};
use crate::model::MAIN;

#[derive(Default)]
pub struct Sink {
    pub columns: Vec<(String, Expr)>,
    pub key: Vec<String>,
    /// The `[[output]]`, unless rows go where a job's usually do.
    pub output: Option<Toml>,
    pub iso_timestamps: bool,
    pub plain_decimals: bool,
}

/// `retracts` says whether the query may withdraw rows.
pub fn of(table: &TableDefinition, insert: &Insert, selected: Vec<(String, Expr)>, retracts: bool) -> Checked<Sink> {
    let options = &table.options;
    let connector = options.require("connector")?.choice(CONNECTORS)?;
    connector::check(table, connector)?;
    let writes_changes = options.get("format").is_some_and(|format| format.value == "debezium-json");
    if retracts && !writes_changes && matches!(connector, Connector::Kafka | Connector::Filesystem) {
        let problem = "this join retracts rows, which a table that only appends cannot take";
        return Err(fault_at(
            &insert.table,
            format!("{problem}; use 'upsert-kafka' with a PRIMARY KEY, or bound the join in time"),
        ));
    }
    let key = key(table, connector)?;
    Ok(Sink {
        columns: columns(table, insert, selected)?,
        output: output(table, connector, &key)?,
        iso_timestamps: options.choice("json.timestamp-format.standard", &[("SQL", false), ("ISO-8601", true)])?
            == Some(true),
        plain_decimals: options.flag("json.encode.decimal-as-plain-number")?,
        key,
    })
}

fn key(table: &TableDefinition, connector: Connector) -> Checked<Vec<String>> {
    if connector == Connector::UpsertKafka {
        return Ok(table.primary_key.clone());
    }
    let Some(listed) = table.options.get("key.fields") else { return Ok(Vec::new()) };
    let known = |name: &str| match table.fields().find(|(_, field, _)| *field == name.trim()) {
        Some((_, field, _)) => Ok(field.to_owned()),
        None => Err(listed.fault(format!("names `{name}`, which is not a column"))),
    };
    listed.value.split(';').map(known).collect()
}

fn output(table: &TableDefinition, connector: Connector, key: &[String]) -> Checked<Option<Toml>> {
    let mut output = Toml::new();
    output["name"] = value(MAIN);
    match connector {
        Connector::Print => return Ok(None),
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
        let url = if format == Some("avro") { "avro-confluent.url" } else { "key.avro-confluent.url" };
        output["schema-registry"] = value(&options.require(url)?.value);
    }
    Ok(Some(output))
}

/// Values go to columns by position. A column that is not listed is null.
fn columns(table: &TableDefinition, insert: &Insert, selected: Vec<(String, Expr)>) -> Checked<Vec<(String, Expr)>> {
    if let Some(column) =
        table.columns.iter().find(|column| matches!(column.source, ColumnSource::Metadata { is_virtual: false, .. }))
    {
        return Err(Fault::unsupported(column.name.span.start.line, "writing a METADATA column"));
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
    if targets.len() != selected.len() {
        return refuse(format!(
            "the query has {} columns, and `{}` takes {}",
            selected.len(),
            table.name.value,
            targets.len()
        ));
    }
    let mut columns = Vec::new();
    for (_, name, ty) in table.fields() {
        let value = match targets.iter().position(|target| *target == name).map(|position| &selected[position].1) {
            Some(value) if value.ty == Type::Null => value.clone(),
            Some(value) if fits(&value.ty, ty) => value.clone().cast(ty.clone()),
            Some(value) => {
                return refuse(format!(
                    "`{name}` is {ty}, and the query gives it {}; change one, or add a CAST",
                    value.ty
                ));
            }
            None => Expr::leaf(Op::Literal(Value::Null), Type::Null),
        };
        columns.push((name.to_owned(), value));
    }
    Ok(columns)
}

/// Whether Flink casts the one to the other unasked.
fn fits(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Integer { bits: from }, Type::Integer { bits: to }) => from <= to,
        (Type::Double, Type::Float) => false,
        (_, Type::Decimal { .. } | Type::Float | Type::Double) => from.is_number(),
        (Type::Timestamp { .. }, Type::Timestamp { .. } | Type::Date) => true,
        _ => from == to,
    }
}
