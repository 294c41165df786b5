//! Constants and intervals.

use sqlparser::ast;

use super::{Checked, Expr, Fault, Op, Type, Value};
use crate::model::Decimal;
use crate::model::Millis;

/// Bounds the work of a `LIKE` too.
const MAX_TEXT: usize = 1024;
const UNITS: [(&str, i128); 6] = [
    ("WEEK", 604_800_000),
    ("DAY", 86_400_000),
    ("HOUR", 3_600_000),
    ("MINUTE", 60_000),
    ("SECOND", 1000),
    ("MILLISECOND", 1),
];

/// The `sign` goes before a number.
pub(super) fn constant(value: &ast::Value, sign: &str) -> Checked<Expr> {
    let (value, ty) = match value {
        ast::Value::Number(digits, _) => return typed(&format!("{sign}{digits}"), number_type(digits)?),
        _ if !sign.is_empty() => return Err(Fault::unsupported(0, "arithmetic")),
        ast::Value::Null => (Value::Null, Type::Null),
        ast::Value::Boolean(flag) => (Value::Boolean(*flag), Type::Boolean),
        ast::Value::SingleQuotedString(text) if text.len() > MAX_TEXT => {
            return Err(Fault::new(0, format!("a text constant may have at most {MAX_TEXT} bytes")));
        }
        ast::Value::SingleQuotedString(text) => (Value::Text(text.clone()), Type::Text),
        other => {
            return Err(Fault::new(
                0,
                format!("cannot read {other}; text goes in 'single quotes' and names in `backticks`"),
            ));
        }
    };
    Ok(Expr::leaf(Op::Literal(value), ty))
}

fn number_type(digits: &str) -> Checked<Type> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let precision = whole.trim_start_matches('0').len() + fraction.len();
    Ok(match (digits.parse::<i32>(), digits.parse::<i64>()) {
        (Ok(_), _) => Type::Integer { bits: 32 },
        (_, Ok(_)) => Type::Integer { bits: 64 },
        _ if digits.contains(['e', 'E']) => Type::Double,
        _ if precision > Decimal::MAX_DIGITS.into() => {
            return Err(Fault::new(0, "a number may have at most 38 digits"));
        }
        _ => Type::Decimal { precision: precision.max(1) as u8, scale: fraction.len() as u8 },
    })
}

pub(super) fn typed(text: &str, ty: Type) -> Checked<Expr> {
    let finite = |value: &Value| !matches!(value, Value::Approximate(number) if !number.is_finite());
    let value =
        Value::parse(text, &ty).filter(finite).ok_or_else(|| Fault::new(0, format!("'{text}' is not a valid {ty}")))?;
    Ok(Expr::leaf(Op::Literal(value), ty))
}

/// The length of `INTERVAL '5' SECOND`, `INTERVAL '1:30' MINUTE TO SECOND` and the like.
pub fn interval(expr: &ast::Expr) -> Checked<Millis> {
    match expr {
        ast::Expr::Nested(inner) => interval(inner),
        ast::Expr::UnaryOp { op: ast::UnaryOperator::Minus, expr } => Ok(Millis(-interval(expr)?.0)),
        ast::Expr::Interval(ast::Interval { value, leading_field: Some(first), last_field, .. }) => {
            let text = value.to_string();
            span(text.trim_matches('\''), &first.to_string(), &last_field.as_ref().unwrap_or(first).to_string())
        }
        _ => Err(Fault::new(0, "expected an interval such as INTERVAL '5' SECOND")),
    }
}

/// Reads one number for each unit from `first` to `last`.
pub(super) fn span(text: &str, first: &str, last: &str) -> Checked<Millis> {
    let position = |unit: &str| {
        let position = UNITS.iter().position(|(name, _)| name.eq_ignore_ascii_case(unit.trim_end_matches(['s', 'S'])));
        position
            .ok_or_else(|| Fault::new(0, format!("an interval cannot be in {unit}; use DAY, HOUR, MINUTE or SECOND")))
    };
    let units = UNITS.get(position(first)?..=position(last)?).unwrap_or_default();
    let text = text.trim();
    let numbers: Vec<_> = text.strip_prefix('-').unwrap_or(text).split([' ', ':']).collect();
    let thousandths = |(number, (_, unit)): (&&str, &(&str, i128))| {
        Some(i128::from(Decimal::parse(number)?.rounded(18, 3)?.floor(3)?) * unit)
    };
    let total =
        numbers.iter().zip(units).map(thousandths).sum::<Option<i128>>().filter(|_| numbers.len() == units.len());
    // Within a few thousand years, so that sums of intervals cannot overflow.
    match total.map(|total| total / 1000).filter(|millis| millis.abs() < 1 << 47) {
        Some(millis) => Ok(Millis(if text.starts_with('-') { -millis } else { millis } as i64)),
        None => Err(Fault::new(0, format!("'{text}' is not a valid interval; write one such as INTERVAL '5' SECOND"))),
    }
}
