//! The values of expressions: read from text, and compared.

use std::cmp::Ordering;

use jiff::SignedDuration;
use jiff::civil::{self, DateTime};
use jiff::fmt::temporal::Pieces;

use super::{JsonStyle, Type};
use crate::model::Decimal;

pub const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Boolean(bool),
    Integer(i64),
    Exact(Decimal),
    Approximate(f64),
    Text(String),
    /// A timestamp, a date at midnight, or a time on the first day of 1970.
    Moment(DateTime),
    /// An array's items, or a row's members.
    List(Vec<Value>),
    /// In the order of the keys.
    Map(Vec<(String, Value)>),
}

impl Value {
    /// Reads text as a type that has no parts. As in Flink, a decimal with too many digits is null.
    pub fn parse(text: &str, ty: &Type) -> Option<Self> {
        let trimmed = text.trim();
        Some(match *ty {
            Type::Text | Type::Bytes => Self::Text(text.to_owned()),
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

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn approximate(&self) -> Option<f64> {
        match self {
            Self::Approximate(number) => Some(*number),
            Self::Integer(number) => Some(*number as f64),
            Self::Exact(number) => Some(number.to_f64()),
            _ => None,
        }
    }

    /// A double counts as its shortest spelling.
    pub fn exact(&self) -> Option<Decimal> {
        match self {
            Self::Approximate(number) => Decimal::parse(&format!("{number:e}")),
            Self::Integer(number) => Some(Decimal::new(*number, 0)),
            Self::Exact(number) => Some(number.clone()),
            _ => None,
        }
    }

    /// Roughly the memory that its text and its parts take.
    #[inline]
    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::List(items) => items.iter().map(|item| size_of::<Self>() + item.size()).sum(),
            Self::Map(entries) => entries.iter().map(|(name, item)| size_of::<Self>() + name.len() + item.size()).sum(),
            _ => 0,
        }
    }

    /// As the same value would read in a field of JSON, and alike for equal values. None for null.
    pub fn key_text(&self, ty: &Type) -> Option<String> {
        Some(match (self, ty) {
            (Self::Null, _) => return None,
            (Self::Text(text), _) => text.clone(),
            (Self::Boolean(truth), _) => truth.to_string(),
            (Self::Integer(number), _) => number.to_string(),
            (Self::Exact(number), _) => number.trimmed().to_string(),
            // The sum turns -0 into 0.
            (Self::Approximate(number), _) => (number + 0.0).to_string(),
            (Self::Moment(moment), Type::Date) => moment.date().to_string(),
            (Self::Moment(moment), Type::Time) => moment.time().to_string(),
            (Self::Moment(moment), _) => format!("{} {}", moment.date(), moment.time()),
            (Self::List(_) | Self::Map(_), _) => JsonStyle::default().text(self, ty),
        })
    }
}

pub(super) fn wrap(number: i64, bits: u8) -> i64 {
    number << (64 - bits) >> (64 - bits)
}

/// Since 1970, rounded down.
pub fn millis_of(moment: DateTime) -> i64 {
    moment.duration_since(EPOCH).as_nanos().div_euclid(1_000_000) as i64
}

fn in_utc(text: &str) -> Option<DateTime> {
    let pieces = Pieces::parse(text).ok()?;
    let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    local
        .checked_sub(SignedDuration::from_secs(pieces.to_numeric_offset().map_or(0, |offset| offset.seconds().into())))
        .ok()
}

pub(super) fn truncate(moment: DateTime, digits: u8) -> DateTime {
    let excess = moment.subsec_nanosecond() % 10_i32.pow(9 - u32::from(digits));
    moment.saturating_sub(SignedDuration::from_nanos(excess.into()))
}
