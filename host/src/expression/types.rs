//! Column types, under Flink's names.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{Checked, Fault, syntax};
use crate::model::Decimal;

const MAX_DEPTH: usize = 16;

/// Cheap to clone, as each node of an expression has one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    /// Of the literal `NULL`, which fits any other.
    Null,
    Boolean,
    Integer {
        bits: u8,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    Float,
    Double,
    Text,
    /// Held as JSON holds them, in Base64.
    Bytes,
    Date,
    Time,
    /// A zoned one is `TIMESTAMP_LTZ`, held in UTC.
    Timestamp {
        precision: u8,
        zoned: bool,
    },
    Array(Arc<Type>),
    /// With text keys.
    Map(Arc<Type>),
    Row(Arc<[(String, Type)]>),
}

impl Type {
    /// Of record timestamps and window edges.
    pub const MILLIS: Self = Self::Timestamp { precision: 3, zoned: false };
    pub const ZONED_MILLIS: Self = Self::Timestamp { precision: 3, zoned: true };
    pub const INT: Self = Self::Integer { bits: 32 };
    pub const BIGINT: Self = Self::Integer { bits: 64 };

    pub fn parse(parser: &mut Parser<'_>) -> Checked<Self> {
        nested(parser, 0)
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Decimal { .. } | Self::Float | Self::Double)
    }

    pub fn is_time(&self) -> bool {
        matches!(self, Self::Date | Self::Time | Self::Timestamp { .. })
    }

    pub fn is_zoned(&self) -> bool {
        matches!(self, Self::Timestamp { zoned: true, .. })
    }

    pub fn has_parts(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(_) | Self::Row(_))
    }

    /// Of an array's items, or of a map's entries.
    pub fn element(&self) -> Option<Self> {
        match self {
            Self::Array(item) => Some((**item).clone()),
            Self::Map(item) => Some(Self::Row([("key".into(), Self::Text), ("value".into(), (**item).clone())].into())),
            _ => None,
        }
    }

    /// How many types it is made of, itself included.
    pub(super) fn size(&self) -> usize {
        1 + match self {
            Self::Array(item) | Self::Map(item) => item.size(),
            Self::Row(members) => members.iter().map(|(_, ty)| ty.size()).sum(),
            _ => 0,
        }
    }

    /// The digits that an exact number has before its point, and after it.
    pub(super) fn digits(&self) -> Option<(u8, u8)> {
        match *self {
            Self::Integer { bits } => Some((((1_u64 << (bits - 1)).ilog10() + 1) as u8, 0)),
            Self::Decimal { precision, scale } => Some((precision - scale, scale)),
            _ => None,
        }
    }

    /// The type that holds the values of both.
    pub fn common(&self, other: &Self) -> Option<Self> {
        Some(match (self, other) {
            (Self::Null, only) | (only, Self::Null) => only.clone(),
            (a, b) if a == b => a.clone(),
            (Self::Array(a), Self::Array(b)) => Self::Array(a.common(b)?.into()),
            (Self::Map(a), Self::Map(b)) => Self::Map(a.common(b)?.into()),
            (Self::Row(a), Self::Row(b)) if a.len() == b.len() => {
                let members = a.iter().zip(b.iter()).map(|((name, a), (_, b))| Some((name.clone(), a.common(b)?)));
                Self::Row(members.collect::<Option<_>>()?)
            }
            (Self::Integer { bits: a }, Self::Integer { bits: b }) => Self::Integer { bits: *a.max(b) },
            (Self::Float, Self::Integer { .. }) | (Self::Integer { .. }, Self::Float) => Self::Float,
            (a, b) if a.is_number() && b.is_number() => a.digits().zip(b.digits()).map_or(Self::Double, |(a, b)| {
                let whole = a.0.max(b.0);
                let scale = a.1.max(b.1).min(Decimal::MAX_DIGITS - whole);
                Self::Decimal { precision: whole + scale, scale }
            }),
            (Self::Text, Self::Bytes) | (Self::Bytes, Self::Text) => Self::Text,
            (Self::Timestamp { precision: a, zoned: x }, Self::Timestamp { precision: b, zoned: y }) => {
                Self::Timestamp { precision: *a.max(b), zoned: *x || *y }
            }
            (Self::Date, time @ Self::Timestamp { .. }) | (time @ Self::Timestamp { .. }, Self::Date) => time.clone(),
            _ => return None,
        })
    }

    /// Whether Flink casts this to the other unasked, as for a sink's column.
    pub fn fits(&self, to: &Self) -> bool {
        match (self, to) {
            (Self::Null, _) | (Self::Text, Self::Bytes) | (Self::Bytes, Self::Text) => true,
            (Self::Integer { bits: from }, Self::Integer { bits: to }) => from <= to,
            (Self::Double, Self::Float) => false,
            (_, Self::Decimal { .. } | Self::Float | Self::Double) => self.is_number(),
            (Self::Timestamp { .. }, Self::Timestamp { .. } | Self::Date) => true,
            (Self::Array(from), Self::Array(to)) | (Self::Map(from), Self::Map(to)) => from.fits(to),
            (Self::Row(from), Self::Row(to)) => {
                from.len() == to.len() && from.iter().zip(to.iter()).all(|((_, from), (_, to))| from.fits(to))
            }
            _ => self == to,
        }
    }

    /// As a job file can declare it: what is always null counts as text.
    pub fn declarable(&self) -> Self {
        match self {
            Self::Null => Self::Text,
            Self::Array(item) => Self::Array(item.declarable().into()),
            Self::Map(item) => Self::Map(item.declarable().into()),
            Self::Row(members) => Self::Row(members.iter().map(|(name, ty)| (name.clone(), ty.declarable())).collect()),
            other => other.clone(),
        }
    }
}

fn nested(parser: &mut Parser<'_>, depth: usize) -> Checked<Type> {
    let line = syntax::line(parser);
    if depth > MAX_DEPTH {
        return Err(Fault::new(line, format!("a type may nest at most {MAX_DEPTH} deep")));
    }
    let name = parser.parse_identifier()?.value.to_uppercase();
    let mut ty = match name.as_str() {
        "ARRAY" | "MAP" | "ROW" => composite(parser, &name, depth + 1)?,
        _ => simple(parser, &name, line)?,
    };
    if parser.parse_keyword(Keyword::ARRAY) {
        ty = Type::Array(ty.into());
    }
    // Like Flink's JSON format, Mortise does not check these.
    let _ = parser.parse_keywords(&[Keyword::NOT, Keyword::NULL]) || parser.parse_keyword(Keyword::NULL);
    Ok(ty)
}

fn simple(parser: &mut Parser<'_>, name: &str, line: u64) -> Checked<Type> {
    let (size, scale) = parser.parse_optional_precision_scale()?;
    let within = |given: Option<u64>, default: u8, least: u8, max: u8| {
        let number = given.map_or(Some(default), |given| u8::try_from(given).ok());
        let fault = || Fault::new(line, format!("a precision or scale of {name} must be from {least} to {max}"));
        number.filter(|number| (least..=max).contains(number)).ok_or_else(fault)
    };
    Ok(match name {
        "BOOLEAN" => Type::Boolean,
        "TINYINT" => Type::Integer { bits: 8 },
        "SMALLINT" => Type::Integer { bits: 16 },
        "INT" | "INTEGER" => Type::Integer { bits: 32 },
        "BIGINT" => Type::Integer { bits: 64 },
        "DECIMAL" | "DEC" | "NUMERIC" => {
            let precision = within(size, 10, 1, Decimal::MAX_DIGITS)?;
            Type::Decimal { precision, scale: within(scale, 0, 0, precision)? }
        }
        "FLOAT" => Type::Float,
        "DOUBLE" => {
            let _ = parser.parse_keyword(Keyword::PRECISION);
            Type::Double
        }
        "STRING" | "VARCHAR" | "CHAR" => Type::Text,
        "BYTES" | "VARBINARY" | "BINARY" => Type::Bytes,
        "DATE" => Type::Date,
        "TIME" => Type::Time,
        "TIMESTAMP" | "TIMESTAMP_LTZ" => {
            let _ = parser.parse_keywords(&[Keyword::WITHOUT, Keyword::TIME, Keyword::ZONE]);
            let local = parser.parse_keywords(&[Keyword::WITH, Keyword::LOCAL, Keyword::TIME, Keyword::ZONE]);
            Type::Timestamp { precision: within(size, 6, 0, 9)?, zoned: local || name == "TIMESTAMP_LTZ" }
        }
        _ => return Err(Fault::unsupported(line, format!("the type {name}"))),
    })
}

fn composite(parser: &mut Parser<'_>, name: &str, depth: usize) -> Checked<Type> {
    let close = if name == "ROW" && parser.consume_token(&Token::LParen) {
        Token::RParen
    } else {
        parser.expect_token(&Token::Lt)?;
        Token::Gt
    };
    let member = |parser: &mut Parser<'_>| {
        let member = (parser.parse_identifier()?.value, nested(parser, depth)?);
        syntax::take_text(parser);
        Ok(member)
    };
    let ty = match name {
        "ARRAY" => Type::Array(nested(parser, depth)?.into()),
        "ROW" => {
            let (members, mut names) = (syntax::list(parser, member)?, BTreeSet::new());
            if let Some((name, _)) = members.iter().find(|(name, _)| !names.insert(name)) {
                return Err(Fault::new(syntax::line(parser), format!("a ROW has two members `{name}`; rename one")));
            }
            Type::Row(members.into())
        }
        _ if nested(parser, depth)? == Type::Text && parser.consume_token(&Token::Comma) => {
            Type::Map(nested(parser, depth)?.into())
        }
        _ => return Err(Fault::new(syntax::line(parser), "in JSON a map's keys are text; write MAP<STRING, …>")),
    };
    parser.expect_token(&close)?;
    Ok(ty)
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Integer { bits: 8 } => f.write_str("TINYINT"),
            Self::Integer { bits: 16 } => f.write_str("SMALLINT"),
            Self::Integer { bits: 32 } => f.write_str("INT"),
            Self::Integer { .. } => f.write_str("BIGINT"),
            Self::Decimal { precision, scale } => write!(f, "DECIMAL({precision}, {scale})"),
            Self::Float => f.write_str("FLOAT"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Text => f.write_str("STRING"),
            Self::Bytes => f.write_str("BYTES"),
            Self::Date => f.write_str("DATE"),
            Self::Time => f.write_str("TIME"),
            Self::Timestamp { precision, zoned } => {
                write!(f, "TIMESTAMP{}({precision})", if *zoned { "_LTZ" } else { "" })
            }
            Self::Array(item) => write!(f, "ARRAY<{item}>"),
            Self::Map(value) => write!(f, "MAP<STRING, {value}>"),
            Self::Row(members) => {
                let members: Vec<_> =
                    members.iter().map(|(name, ty)| format!("{} {ty}", syntax::quote(name))).collect();
                write!(f, "ROW<{}>", members.join(", "))
            }
        }
    }
}
