//! Constants and intervals.

use sqlparser::ast;

use super::{Checked, Expr, Fault, Op, Type, Value};
use crate::model::Decimal;
use crate::model::Millis;

const MAX_TEXT: usize = 1024;
/// A few thousand years, so that sums of intervals cannot overflow.
pub(super) const MAX_INTERVAL_MILLIS: i64 = 1 << 47;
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
        ast::Value::Number(digits, _) => {
            let signed = format!("{sign}{digits}");
            return typed(
                &signed,
                signed.parse::<i64>().map_or_else(|_| number_type(digits), |whole| Ok(Expr::integer(whole).ty))?,
            );
        }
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
    if digits.contains(['e', 'E']) {
        return Ok(Type::Double);
    }
    if precision > Decimal::MAX_DIGITS.into() {
        return Err(Fault::new(0, "a number may have at most 38 digits"));
    }
    // Flink counts the zero of 0.5 as a digit.
    let precision = precision.max(fraction.len() + 1).min(Decimal::MAX_DIGITS.into());
    Ok(Type::Decimal { precision: precision as u8, scale: fraction.len() as u8 })
}

/// A constant of the same kind as `ty`. A timestamp is a local one, with as many digits as it is written with.
pub(super) fn time(text: &str, ty: &Type) -> Checked<Expr> {
    let digits =
        text.rsplit_once('.').map_or(0, |(_, fraction)| fraction.bytes().take_while(u8::is_ascii_digit).count());
    match ty {
        Type::Timestamp { .. } => typed(text, Type::Timestamp { precision: digits.min(9) as u8, zoned: false }),
        other => typed(text, other.clone()),
    }
}

fn typed(text: &str, ty: Type) -> Checked<Expr> {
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

/// The length of `INTERVAL '1' MONTH`, `INTERVAL '1-6' YEAR TO MONTH` and the like.
pub(super) fn months(expr: &ast::Expr) -> Option<i64> {
    let ast::Expr::Interval(ast::Interval { value, leading_field: Some(unit), .. }) = expr else { return None };
    let units = [("YEAR", 12), ("QUARTER", 3), ("MONTH", 1)];
    let (_, factor) = units.into_iter().find(|(name, _)| unit.to_string().to_uppercase().starts_with(name))?;
    let text = value.to_string().replace('\'', "");
    let (sign, text) = text.strip_prefix('-').map_or((1, &*text), |rest| (-1, rest));
    let (first, months) = text.split_once('-').unwrap_or((text, "0"));
    Some(sign * (i64::from(first.parse::<i32>().ok()?) * factor + i64::from(months.parse::<u8>().ok()?)))
}

/// Reads one number for each unit from `first` to `last`.
fn span(text: &str, first: &str, last: &str) -> Checked<Millis> {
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
    match total.map(|total| total / 1000).filter(|millis| millis.abs() < MAX_INTERVAL_MILLIS.into()) {
        Some(millis) => Ok(Millis(if text.starts_with('-') { -millis } else { millis } as i64)),
        None => Err(Fault::new(0, format!("'{text}' is not a valid interval; write one such as INTERVAL '5' SECOND"))),
    }
}
