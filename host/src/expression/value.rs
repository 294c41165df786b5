//! The values of expressions: read from text, compared and cast.

use std::cmp::Ordering;

use jiff::SignedDuration;
use jiff::civil::{self, DateTime};
use jiff::fmt::temporal::Pieces;

use super::Type;
use crate::model::Decimal;

pub const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Boolean(bool),
    /// An integer or a decimal.
    Integer(i64),
    Exact(Decimal),
    Approximate(f64),
    Text(String),
    /// A timestamp, a date at midnight, or a time on the first day of 1970.
    Moment(DateTime),
    /// An array's items, or a row's members.
    List(Vec<Value>),
    Map(Vec<(String, Value)>),
}

impl Value {
    /// Reads text as a type that has no parts. As in Flink, a decimal with too many digits is null.
    pub fn parse(text: &str, ty: &Type) -> Option<Self> {
        let trimmed = text.trim();
        Some(match *ty {
            Type::Text => Self::Text(text.to_owned()),
            Type::Boolean => Self::Boolean(trimmed.eq_ignore_ascii_case("true")),
            Type::Integer { bits } => {
                Self::Integer(trimmed.parse().ok().filter(|&number| wrap(number, bits) == number)?)
            }
            Type::Decimal { precision, scale } => {
                Decimal::parse(trimmed)?.rounded(precision, scale).map_or(Self::Null, Self::Exact)
            }
            Type::Float => Self::Approximate(trimmed.parse::<f32>().ok()?.into()),
            Type::Double => Self::Approximate(trimmed.parse().ok()?),
            Type::Time => Self::Moment(EPOCH.date().to_datetime(trimmed.parse().ok()?)),
            Type::Date => Self::Moment(trimmed.parse::<civil::Date>().ok()?.into()),
            // Flink keeps the milliseconds even of a TIMESTAMP(0), and every digit of a finer type.
            Type::Timestamp { precision, .. } => {
                Self::Moment(truncate(in_utc(trimmed)?, if precision <= 3 { 3 } else { 9 }))
            }
            Type::Null | Type::Array(_) | Type::Map(_) | Type::Row(_) => return None,
        })
    }

    /// Null outside the years -9999 to 9999.
    pub fn after(moment: DateTime, millis: i64) -> Self {
        moment.checked_add(SignedDuration::from_millis(millis)).map_or(Self::Null, Self::Moment)
    }

    /// None if either is null.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Boolean(a), Self::Boolean(b)) => Some(a.cmp(b)),
            (Self::Integer(a), Self::Integer(b)) => Some(a.cmp(b)),
            (Self::Integer(a), Self::Exact(b)) => Some(Decimal::new(*a, 0).cmp(b)),
            (Self::Exact(a), Self::Integer(b)) => Some(a.cmp(&Decimal::new(*b, 0))),
            (Self::Exact(a), Self::Exact(b)) => Some(a.cmp(b)),
            (Self::Text(a), Self::Text(b)) => Some(a.cmp(b)),
            (Self::Moment(a), Self::Moment(b)) => Some(a.cmp(b)),
            _ => self.approximate()?.partial_cmp(&other.approximate()?),
        }
    }

    /// Narrowing to an integer drops the fraction and wraps around, as in Flink.
    pub fn cast(&self, to: &Type) -> Self {
        let from_text = |text: String| Self::parse(&text, to).unwrap_or(Self::Null);
        match (self, to) {
            (Self::Integer(number), Type::Integer { bits }) => Self::Integer(wrap(*number, *bits)),
            (Self::Integer(number), _) => from_text(number.to_string()),
            (Self::Exact(number), Type::Integer { bits }) => {
                number.truncated().map_or(Self::Null, |whole| Self::Integer(wrap(whole as i64, *bits)))
            }
            (Self::Exact(number), _) => from_text(number.to_string()),
            (Self::Approximate(number), Type::Integer { bits: 64 }) => Self::Integer(*number as i64),
            (Self::Approximate(number), Type::Integer { bits }) => Self::Integer(wrap((*number as i32).into(), *bits)),
            (Self::Approximate(number), _) => from_text(number.to_string()),
            (Self::Moment(moment), Type::Timestamp { precision, .. }) => Self::Moment(truncate(*moment, *precision)),
            (Self::Moment(moment), Type::Date) => Self::Moment(moment.start_of_day()),
            _ => self.clone(),
        }
    }

    fn approximate(&self) -> Option<f64> {
        match self {
            Self::Approximate(number) => Some(*number),
            Self::Integer(number) => Some(*number as f64),
            Self::Exact(number) => number.to_string().parse().ok(),
            _ => None,
        }
    }
}

fn wrap(number: i64, bits: u8) -> i64 {
    number << (64 - bits) >> (64 - bits)
}

fn in_utc(text: &str) -> Option<DateTime> {
    let pieces = Pieces::parse(text).ok()?;
    let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    local
        .checked_sub(SignedDuration::from_secs(pieces.to_numeric_offset().map_or(0, |offset| offset.seconds().into())))
        .ok()
}

fn truncate(moment: DateTime, digits: u8) -> DateTime {
    let excess = moment.subsec_nanosecond() % 10_i32.pow(9 - u32::from(digits));
    moment.saturating_sub(SignedDuration::from_nanos(excess.into()))
}
