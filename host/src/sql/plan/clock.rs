//! Which column of a table is its records' time.

use sqlparser::ast;

use crate::expression::{self, Checked, Expr, Op, Part, Type};
use crate::model::Millis;
use crate::sql::read::{Column, ColumnSource, Settings, TableDefinition, fault_at};

#[derive(Clone)]
pub struct Clock {
    /// The column's position.
    pub column: usize,
    /// The column's value.
    pub value: Expr,
    /// The same, computed from the record's fields.
    pub definition: Checked<Expr>,
    pub source: ClockSource,
    /// Set by a `WATERMARK`.
    pub out_of_order: Option<Millis>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum ClockSource {
    Field {
        name: String,
        unit: Option<&'static str>,
    },
    /// The Kafka timestamp, or a change's time at its source.
    Message,
    /// The clock's definition.
    Computed,
}

impl Clock {
    /// The `WATERMARK`'s column or, in a table that has neither that nor a `PROCTIME()`, the Kafka timestamp.
    pub fn of(
        table: &TableDefinition,
        settings: &Settings,
        define: impl Fn(usize) -> Checked<Expr>,
    ) -> Checked<Option<Self>> {
        let clock = |position: usize, (source, ty)| {
            let is_physical = matches!(table.columns[position].source, ColumnSource::Physical(_));
            let value = Expr::read(0, if is_physical { Part::Column(position) } else { Part::Rowtime }, ty);
            Self { column: position, value, definition: define(position), source, out_of_order: None }
        };
        // Where an instant becomes a local time, the zone matters.
        let is_direct = |(source, ty): &(ClockSource, Type)| {
            settings.time_zone.is_none() || ty.is_zoned() || matches!(source, ClockSource::Field { unit: None, .. })
        };
        let direct = |position: usize| source(table, &table.columns[position]).filter(is_direct);
        let Some((name, strategy)) = &table.watermark else {
            let mut positions = 0..table.columns.len();
            let has_proctime =
                positions.clone().any(|at| define(at).is_ok_and(|value| value.op == Op::Read(0, Part::Proctime)));
            let message =
                positions.find_map(|at| Some((at, direct(at).filter(|(source, _)| *source == ClockSource::Message)?)));
            return Ok(message.filter(|_| !has_proctime).map(|(position, source)| clock(position, source)));
        };
        let unfit = || {
            fault_at(
                name,
                format!(
                    "a WATERMARK's column `{}` must be a TIMESTAMP(3) or TIMESTAMP_LTZ(3) that the record holds, or that is computed from its fields",
                    name.value
                ),
            )
        };
        let position = table.columns.iter().position(|column| column.name.value == name.value).ok_or_else(unfit)?;
        let clock = match direct(position) {
            Some(source) => clock(position, source),
            None => match define(position)? {
                value if value.is_volatile() || value.reads().any(|(_, part)| part == Part::Proctime) => {
                    return Err(unfit());
                }
                Expr { ty: ty @ Type::Timestamp { precision: ..=3, .. }, .. } => {
                    clock(position, (ClockSource::Computed, ty))
                }
                _ => return Err(unfit()),
            },
        };
        let is_column = |expr: &ast::Expr| matches!(expr, ast::Expr::Identifier(column) if column.value == name.value);
        let delay = match strategy {
            ast::Expr::BinaryOp { left, op: ast::BinaryOperator::Minus, right } if is_column(left) => {
                expression::interval(right).ok()
            }
            other => is_column(other).then_some(Millis::ZERO),
        };
        match delay.filter(|delay| *delay >= Millis::ZERO) {
            Some(delay) => Ok(Some(Self { out_of_order: Some(delay), ..clock })),
            None => Err(fault_at(
                name,
                format!("write WATERMARK FOR {name} AS {name} - INTERVAL '5' SECOND; no other strategy is supported"),
            )),
        }
    }
}

fn source(table: &TableDefinition, column: &Column) -> Option<(ClockSource, Type)> {
    match &column.source {
        ColumnSource::Physical(ty @ Type::Timestamp { precision: 0..=3, .. }) => {
            Some((ClockSource::Field { name: column.name.value.clone(), unit: None }, ty.clone()))
        }
        ColumnSource::Metadata { ty: ty @ Type::Timestamp { .. }, key, .. } => {
            let own = match table.options.get("format").map(|format| format.value.as_str()) {
                Some("debezium-json" | "debezium-avro-confluent") => "source.timestamp",
                Some("canal-json") => "event-timestamp",
                _ if table.options.get("path").is_some() => return None,
                _ => "timestamp",
            };
            (key.strip_prefix("value.").unwrap_or(key) == own).then(|| (ClockSource::Message, ty.clone()))
        }
        ColumnSource::Computed(expr) => computed(table, expr),
        _ => None,
    }
}

fn computed(table: &TableDefinition, expr: &ast::Expr) -> Option<(ClockSource, Type)> {
    let field = |expr: &ast::Expr, unit| match expr {
        ast::Expr::Identifier(column) if table.fields().any(|(_, name, _)| name == column.value) => {
            Some(ClockSource::Field { name: column.value.clone(), unit })
        }
        _ => None,
    };
    let is_text = |source: &ClockSource| {
        table
            .fields()
            .any(|(_, own, ty)| *ty == Type::Text && matches!(source, ClockSource::Field { name, .. } if name == own))
    };
    let (function, arguments) = call(expr)?;
    match (function.as_str(), &arguments[..]) {
        ("CAST", [text, ty]) if ty.to_string().replace(' ', "").eq_ignore_ascii_case("'TIMESTAMP(3)'") => {
            Some((field(text, None).filter(is_text)?, Type::MILLIS))
        }
        ("TO_TIMESTAMP_LTZ", [number]) => Some((field(number, Some("ms"))?, Type::ZONED_MILLIS)),
        ("TO_TIMESTAMP_LTZ", [number, ast::Expr::Value(digits)]) => {
            let (_, unit) = [("0", "s"), ("3", "ms"), ("6", "us"), ("9", "ns")]
                .into_iter()
                .find(|(known, _)| *known == digits.to_string())?;
            Some((field(number, Some(unit))?, Type::ZONED_MILLIS))
        }
        ("TO_TIMESTAMP", _) => match call(sole_argument(&arguments)?) {
            Some((inner, seconds)) if inner == "FROM_UNIXTIME" => {
                Some((field(sole_argument(&seconds)?, Some("s"))?, Type::MILLIS))
            }
            _ => Some((field(arguments[0], None)?, Type::MILLIS)),
        },
        _ => None,
    }
}

/// The first argument, if no other follows but a pattern for the usual date-time text.
fn sole_argument<'a>(arguments: &[&'a ast::Expr]) -> Option<&'a ast::Expr> {
    const USUAL: [&str; 2] = ["'yyyy-MM-dd HH:mm:ss'", "'yyyy-MM-dd HH:mm:ss.SSS'"];
    match arguments {
        [only] => Some(only),
        [first, pattern] if USUAL.contains(&pattern.to_string().as_str()) => Some(first),
        _ => None,
    }
}

fn call(expr: &ast::Expr) -> Option<(String, Vec<&ast::Expr>)> {
    let ast::Expr::Function(function) = expr else { return None };
    expression::arguments(function)
}
