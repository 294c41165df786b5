//! Rows as Flink's JSON format writes them.

use std::fmt::Display;
use std::io::Write;

use serde::Serialize;

use super::evaluate::Rows;
use crate::expression::{Type, Value};
use crate::job::Select;
use crate::model::Decimal;

pub struct Writer {
    /// What stands between a timestamp's date and time.
    separator: char,
    plain_decimals: bool,
    row_bytes: usize,
}

impl Writer {
    pub fn new(select: &Select, row_bytes: usize) -> Self {
        Self {
            separator: if select.iso_timestamps { 'T' } else { ' ' },
            plain_decimals: select.plain_decimals,
            row_bytes,
        }
    }

    /// Writes an object of the columns at these positions over `out`.
    pub fn object<'a>(
        &self,
        select: &'a Select,
        positions: impl Iterator<Item = usize>,
        rows: &Rows<'a>,
        out: &mut Vec<u8>,
    ) {
        out.clear();
        enclose(b"{}", positions.map(|position| &select.columns[position]), out, |(name, expr), out| {
            self.member(name, &rows.value(expr), &expr.ty, out);
        });
    }

    fn member(&self, name: &str, value: &Value, ty: &Type, out: &mut Vec<u8>) {
        // The join refuses a row past the limit, so it need not grow further.
        if out.len() > self.row_bytes {
            return;
        }
        json(name, out);
        out.push(b':');
        self.value(value, ty, out);
    }

    fn value(&self, value: &Value, ty: &Type, out: &mut Vec<u8>) {
        match (value, ty) {
            (Value::Boolean(flag), _) => json(flag, out),
            (Value::Text(text), _) => json(text, out),
            (Value::Integer(number), Type::Decimal { .. }) => {
                self.value(&Value::Exact(Decimal::new(*number, 0)), ty, out)
            }
            (Value::Integer(number), _) => json(number, out),
            (Value::Exact(number), _) if self.plain_decimals => put(number, out),
            (Value::Exact(number), _) => put(number.to_json(), out),
            (Value::Approximate(number), _) if number.is_nan() => json("NaN", out),
            (Value::Approximate(number), _) if number.is_infinite() => {
                json(if *number > 0.0 { "Infinity" } else { "-Infinity" }, out)
            }
            (Value::Approximate(number), Type::Float) => json(*number as f32, out),
            (Value::Approximate(number), _) => json(number, out),
            (Value::Moment(moment), Type::Date) => put(format_args!("\"{}\"", moment.date()), out),
            (Value::Moment(moment), Type::Timestamp { zoned, .. }) => {
                let zone = if *zoned { "Z" } else { "" };
                put(format_args!("\"{}{}{}{zone}\"", moment.date(), self.separator, moment.time()), out);
            }
            (Value::Moment(moment), _) => put(format_args!("\"{}\"", moment.time()), out),
            (Value::List(items), Type::Array(ty)) => enclose(b"[]", items, out, |item, out| self.value(item, ty, out)),
            (Value::List(values), Type::Row(members)) => {
                enclose(b"{}", members.iter().zip(values), out, |((name, ty), value), out| {
                    self.member(name, value, ty, out)
                });
            }
            (Value::Map(entries), Type::Map(ty)) => {
                enclose(b"{}", entries, out, |(name, value), out| self.member(name, value, ty, out))
            }
            (Value::Null | Value::List(_) | Value::Map(_), _) => put("null", out),
        }
    }
}

fn enclose<T>(
    brackets: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(brackets[0]);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(brackets[1]);
}

fn json(value: impl Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(out, &value).expect("a vector takes any write");
}

fn put(text: impl Display, out: &mut Vec<u8>) {
    write!(out, "{text}").expect("a vector takes any write");
}
