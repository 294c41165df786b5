//! Which column of a table is its records' time.

use sqlparser::ast;

use super::script::fault_at;
use super::table::{Column, ColumnSource, TableDefinition};
use crate::expression::{self, Checked, Expr, Op, Part, Type};
use crate::model::Millis;

const ZONED: Type = Type::Timestamp { precision: 3, zoned: true };

#[derive(Clone)]
pub struct Clock {
    /// The column's position.
    pub column: usize,
    /// The column's value.
    pub value: Expr,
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
    Reading,
}

impl Clock {
    /// The `WATERMARK`'s column or, without one, a `PROCTIME()` or the Kafka timestamp.
    pub fn of(table: &TableDefinition, input: usize) -> Checked<Option<Self>> {
        let mut candidates = table.columns.iter().enumerate().filter_map(|(position, column)| {
            let (source, ty) = source(table, column)?;
            let part =
                if matches!(column.source, ColumnSource::Physical(_)) { Part::Column(position) } else { Part::Rowtime };
            Some(Self { column: position, value: Expr::leaf(Op::Read(input, part), ty), source, out_of_order: None })
        });
        let Some((name, strategy)) = &table.watermark else {
            let implicit = candidates.filter(|clock| !matches!(clock.source, ClockSource::Field { .. }));
            return Ok(implicit.min_by_key(|clock| clock.source != ClockSource::Reading));
        };
        let named = candidates
            .find(|clock| table.columns[clock.column].name.value == name.value && clock.source != ClockSource::Reading);
        let ways = "a TIMESTAMP(3) column, TO_TIMESTAMP_LTZ(column, 0, 3, 6 or 9), TO_TIMESTAMP(column), or a Kafka record's or a change's own timestamp as METADATA";
        let clock =
            named.ok_or_else(|| fault_at(name, format!("a WATERMARK's column `{}` must be {ways}", name.value)))?;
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

    /// Whether joins and windows can run on it.
    pub fn is_attribute(&self) -> bool {
        self.out_of_order.is_some() || self.source == ClockSource::Reading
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
    if let ast::Expr::Cast { expr: text, data_type, .. } = expr {
        let is_text =
            table.fields().any(|(_, name, ty)| *ty == Type::Text && name == text.to_string().trim_matches('`'));
        return Some((field(text, None)?, Type::MILLIS)).filter(|_| is_text && data_type.to_string() == "TIMESTAMP(3)");
    }
    let (function, arguments) = call(expr)?;
    match (function.as_str(), &arguments[..]) {
        ("PROCTIME", []) => Some((ClockSource::Reading, ZONED)),
        ("TO_TIMESTAMP_LTZ", [number]) => Some((field(number, Some("ms"))?, ZONED)),
        ("TO_TIMESTAMP_LTZ", [number, ast::Expr::Value(digits)]) => {
            let (_, unit) = [("0", "s"), ("3", "ms"), ("6", "us"), ("9", "ns")]
                .into_iter()
                .find(|(known, _)| *known == digits.to_string())?;
            Some((field(number, Some(unit))?, ZONED))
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
