//! Values as Flink's JSON format writes them.

use std::fmt::Display;
use std::io::Write;

use serde::Serialize;

use super::{Type, Value};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JsonStyle {
    /// With a `T` between date and time.
    pub iso_timestamps: bool,
    pub plain_decimals: bool,
    /// A row's members that are null are left out.
    pub omits_nulls: bool,
}

impl JsonStyle {
    pub fn text(self, value: &Value, ty: &Type) -> String {
        let mut out = Vec::new();
        self.write(value, ty, &mut out);
        String::from_utf8_lossy(&out).into_owned()
    }

    /// Adds a member to the object that is open in `out`.
    #[inline]
    pub fn write_member(self, name: &str, value: &Value, ty: &Type, out: &mut Vec<u8>) {
        if !(self.omits_nulls && value.is_null()) {
            self.write_entry(name, value, ty, out);
        }
    }

    #[inline]
    fn write_entry(self, name: &str, value: &Value, ty: &Type, out: &mut Vec<u8>) {
        separate(out);
        json(name, out);
        out.push(b':');
        self.write(value, ty, out);
    }

    pub fn write(self, value: &Value, ty: &Type, out: &mut Vec<u8>) {
        match (value, ty) {
            (Value::Boolean(flag), _) => json(flag, out),
            (Value::Text(text), _) => json(text, out),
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
                let (separator, zone) = (if self.iso_timestamps { 'T' } else { ' ' }, if *zoned { "Z" } else { "" });
                put(format_args!("\"{}{separator}{}{zone}\"", moment.date(), moment.time()), out);
            }
            (Value::Moment(moment), _) => put(format_args!("\"{}\"", moment.time()), out),
            (Value::List(items), Type::Array(ty)) => enclose(b"[]", items, out, |item, out| {
                separate(out);
                self.write(item, ty, out);
            }),
            (Value::List(values), Type::Row(members)) => {
                enclose(b"{}", members.iter().zip(values), out, |((name, ty), value), out| {
                    self.write_member(name, value, ty, out)
                });
            }
            (Value::Map(entries), Type::Map(ty)) => {
                enclose(b"{}", entries, out, |(name, value), out| self.write_entry(name, value, ty, out))
            }
            (Value::Null | Value::List(_) | Value::Map(_), _) => put("null", out),
        }
    }
}

/// No value ends in an opening bracket.
#[inline]
fn separate(out: &mut Vec<u8>) {
    if !matches!(out.last(), Some(b'{' | b'[')) {
        out.push(b',');
    }
}

fn enclose<T>(
    brackets: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(brackets[0]);
    items.into_iter().for_each(|item| write(item, out));
    out.push(brackets[1]);
}

fn json(value: impl Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(out, &value).expect("a vector takes any write");
}

fn put(text: impl Display, out: &mut Vec<u8>) {
    write!(out, "{text}").expect("a vector takes any write");
}
