//! A table as a stage: its physical, computed and metadata columns.

use super::clock::Clock;
use super::plugins;
use super::scope::{Columns, Named, Names};
use super::stage::{Input, Operator, Origin, Scan, Stage};
use crate::expression::{Checked, Expr, Fault, NodeBudget, Op, Part, Type};
use crate::job::suggest;
use crate::sql::read::{Column, ColumnSource, Script, TableDefinition, fault_at};

/// Of a Kafka record, by Flink's key.
const OF_RECORDS: [&str; 5] = ["topic", "partition", "offset", "timestamp", "headers"];
/// The start of a format's name, Flink's key, and where the envelope has it.
const OF_ENVELOPES: [(&str, &str, &str); 15] = [
    ("debezium", "ingestion-timestamp", "ts_ms"),
    ("debezium", "source.timestamp", "source.ts_ms"),
    ("debezium", "source.database", "source.db"),
    ("debezium", "source.schema", "source.schema"),
    ("debezium", "source.table", "source.table"),
    ("debezium", "source.properties", "source"),
    ("canal", "database", "database"),
    ("canal", "table", "table"),
    ("canal", "sql-type", "sqlType"),
    ("canal", "pk-names", "pkNames"),
    ("canal", "ingestion-timestamp", "ts"),
    ("canal", "event-timestamp", "es"),
    ("maxwell", "database", "database"),
    ("maxwell", "table", "table"),
    ("maxwell", "primary-key-columns", "primary_key_columns"),
];

/// What a job file's `metadata` calls the column's.
pub fn metadata(table: &TableDefinition, column: &Column) -> Option<Checked<String>> {
    let ColumnSource::Metadata { key, .. } = &column.source else { return None };
    let format = table.options.get("format").map_or("", |format| &format.value);
    let of_format = OF_ENVELOPES.iter().filter(|(own, ..)| format.starts_with(own));
    let of_record = OF_RECORDS.iter().filter(|_| table.options.get("path").is_none());
    let known = Vec::from_iter(
        of_record
            .map(|name| (*name, (*name).to_owned()))
            .chain(of_format.map(|(_, name, path)| (*name, format!("envelope.{path}")))),
    );
    let found = known.iter().find(|(name, _)| *name == key.strip_prefix("value.").unwrap_or(key));
    Some(found.map(|(_, field)| field.clone()).ok_or_else(|| {
        let fix = suggest(key, &Vec::from_iter(known.iter().map(|(name, _)| *name)));
        fault_at(&column.name, format!("this table has no METADATA FROM '{key}'; {fix}"))
    }))
}

/// The type that the column has in a record, if it is there.
pub fn stored_type(column: &Column) -> Option<Type> {
    match &column.source {
        ColumnSource::Metadata { ty: Type::Timestamp { .. }, .. } => Some(Type::ZONED_MILLIS),
        ColumnSource::Metadata { key, .. } if key == "headers" => Some(Type::Map(Type::Bytes.into())),
        ColumnSource::Physical(ty) | ColumnSource::Metadata { ty, .. } => Some(ty.clone()),
        ColumnSource::Computed(_) => None,
    }
}

pub fn of<'a>(script: &'a Script, table: &'a TableDefinition) -> Checked<Stage<'a>> {
    let stored = |(position, column): (usize, &Column)| {
        let value = match (&column.source, stored_type(column)) {
            (ColumnSource::Physical(ty) | ColumnSource::Metadata { ty, .. }, Some(stored)) => metadata(table, column)
                .transpose()
                .map(|_| Expr::read(0, Part::Column(position), stored).cast(ty.clone())),
            _ => Err(fault_at(
                &column.name,
                format!(
                    "a computed column cannot read another, such as `{}`; repeat its expression",
                    column.name.value
                ),
            )),
        };
        Named::new(&column.name.value, value)
    };
    let input = Input::new(Origin::Table(Scan { table, clock: None, lookups: Vec::new() }));
    let mut stage = Stage::new(
        table.name.span.start.line,
        Operator::Select(None),
        vec![input],
        Columns(table.columns.iter().enumerate().map(stored).collect()),
    );
    let mut budget = NodeBudget::default();
    let define = |(position, column): (usize, &Column)| match &column.source {
        ColumnSource::Computed(expr) => {
            Names::new(script, &stage.columns).value(expr).and_then(|value| budget.admit(steady(value, column)?))
        }
        _ => stage.columns.at(position),
    };
    let mut values = Vec::from_iter(table.columns.iter().enumerate().map(define));
    let clock =
        Clock::of(table, &script.settings, |position| stage.inline(values[position].as_ref().map_err(Fault::clone)?))?;
    if let Some(clock) = clock.as_ref().filter(|clock| !matches!(clock.value.op, Op::Read(_, Part::Column(_)))) {
        values[clock.column] = Ok(stage.columns.add_hidden("time", clock.value.clone()));
    }
    stage.inputs[0].origin = Origin::Table(Scan { table, clock, lookups: Vec::new() });
    let stage = plugins::hoist_all(stage, 0, &mut Vec::from_iter(values.iter_mut().flatten()))?;
    let column = |(column, value): (&Column, Checked<Expr>)| {
        Named::new(&column.name.value, value.and_then(|value| stage.inline(&value)))
    };
    Ok(Stage { columns: Columns(table.columns.iter().zip(values).map(column).collect()), ..stage })
}

/// A table's column is computed wherever it is used, which must not show.
fn steady(value: Expr, column: &Column) -> Checked<Expr> {
    if value.has(|op| matches!(op, Op::Call(function) if function.is_volatile() && ["UUID", "RAND"].iter().any(|name| function.name().starts_with(name)))) {
        return Err(fault_at(&column.name, format!("the random column `{}` belongs in a view or a query; move it there", column.name.value)));
    }
    Ok(value)
}
