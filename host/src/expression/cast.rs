//! `CAST`, as Flink does it.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;

use super::context::{to_local, to_utc};
use super::value::{truncate, wrap};
use super::{EPOCH, Outcome, Type, Value, time_pattern};

pub(super) fn is_possible(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Null, _) | (_, Type::Text) => true,
        (Type::Text, to) => !to.has_parts(),
        (Type::Boolean, number) | (number, Type::Boolean) if number.is_number() => true,
        (Type::Timestamp { .. }, Type::Time) | (Type::Time, Type::Timestamp { .. }) => true,
        (Type::Array(from), Type::Array(to)) | (Type::Map(from), Type::Map(to)) => is_possible(from, to),
        (Type::Row(from), Type::Row(to)) => {
            from.len() == to.len() && from.iter().zip(to.iter()).all(|((_, from), (_, to))| is_possible(from, to))
        }
        _ => from.common(to).is_some(),
    }
}

/// Narrowing to an integer drops the fraction and wraps around. A decimal with too many digits is null.
pub fn cast(value: &Value, from: &Type, to: &Type, zone: &TimeZone) -> Outcome {
    Ok(match (value, from, to) {
        (Value::Null, ..) => Value::Null,
        (_, _, Type::Text) => Value::Text(to_text(value, from, zone)?),
        (Value::Text(text), Type::Text, _) => {
            from_text(text, to, zone).ok_or_else(|| format!("'{text:.64}' is not a valid {to}"))?
        }
        (Value::Boolean(truth), _, _) if to.is_number() => {
            cast(&Value::Integer((*truth).into()), &Type::INT, to, zone)?
        }
        (_, _, Type::Boolean) if from.is_number() => Value::Boolean(value.approximate() != Some(0.0)),
        (Value::Integer(number), _, Type::Integer { bits }) => Value::Integer(wrap(*number, *bits)),
        (Value::Integer(number), _, Type::Float) => Value::Approximate((*number as f32).into()),
        (Value::Exact(number), _, Type::Integer { bits }) => {
            number.truncated().map_or(Value::Null, |whole| Value::Integer(wrap(whole as i64, *bits)))
        }
        (Value::Approximate(number), _, Type::Integer { bits: 64 }) => Value::Integer(*number as i64),
        (Value::Approximate(number), _, Type::Integer { bits }) => Value::Integer(wrap((*number as i32).into(), *bits)),
        (_, _, Type::Decimal { precision, scale }) => {
            value.exact().and_then(|number| number.rounded(*precision, *scale)).map_or(Value::Null, Value::Exact)
        }
        (_, _, Type::Float) => value.approximate().map_or(Value::Null, |wide| Value::Approximate((wide as f32).into())),
        (_, _, Type::Double) => value.approximate().map_or(Value::Null, Value::Approximate),
        (Value::Moment(moment), _, _) => Value::Moment(between_times(*moment, from, to, zone)),
        (Value::List(items), Type::Array(from), Type::Array(to)) => {
            Value::List(items.iter().map(|item| cast(item, from, to, zone)).collect::<Outcome<_>>()?)
        }
        (Value::List(members), Type::Row(from), Type::Row(to)) => {
            let types = from.iter().zip(to.iter());
            let members = members.iter().zip(types).map(|(member, ((_, from), (_, to)))| cast(member, from, to, zone));
            Value::List(members.collect::<Outcome<_>>()?)
        }
        (Value::Map(entries), Type::Map(from), Type::Map(to)) => {
            let entries = entries.iter().map(|(name, item)| Ok((name.clone(), cast(item, from, to, zone)?)));
            Value::Map(entries.collect::<Outcome<_>>()?)
        }
        _ => value.clone(),
    })
}

fn between_times(moment: DateTime, from: &Type, to: &Type, zone: &TimeZone) -> DateTime {
    let moment = match (from.is_zoned(), to.is_zoned()) {
        (true, false) => to_local(moment, zone),
        (false, true) => to_utc(moment, zone),
        _ => moment,
    };
    match to {
        Type::Timestamp { precision, .. } => truncate(moment, *precision),
        Type::Time if *from != Type::Time => truncate(EPOCH.date().to_datetime(moment.time()), 0),
        Type::Date => moment.start_of_day(),
        _ => moment,
    }
}

fn from_text(text: &str, to: &Type, zone: &TimeZone) -> Option<Value> {
    let is_one_of = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    match to {
        Type::Bytes => Some(Value::Text(BASE64_STANDARD.encode(text))),
        Type::Boolean if is_one_of(["t", "true", "y", "yes", "1"]) => Some(Value::Boolean(true)),
        Type::Boolean => is_one_of(["f", "false", "n", "no", "0"]).then_some(Value::Boolean(false)),
        Type::Integer { .. } => {
            let (whole, fraction) = text.trim().split_once('.').unwrap_or((text, ""));
            let whole = if !fraction.is_empty() && matches!(whole, "" | "-" | "+") { "0" } else { whole };
            Value::parse(whole, to).filter(|_| fraction.bytes().all(|digit| digit.is_ascii_digit()))
        }
        Type::Date | Type::Timestamp { .. } => {
            let has_offset = Pieces::parse(text.trim()).is_ok_and(|pieces| pieces.offset().is_some());
            let written = Type::Timestamp { precision: 9, zoned: has_offset && to.is_zoned() };
            Some(Value::Moment(between_times(time_pattern::parse_usual(text)?, &written, to, zone)))
        }
        _ => Value::parse(text, to),
    }
}

fn to_text(value: &Value, ty: &Type, zone: &TimeZone) -> Outcome<String> {
    let list =
        |parts: &mut dyn Iterator<Item = Outcome<String>>| parts.collect::<Outcome<Vec<_>>>().map(|all| all.join(", "));
    Ok(match (value, ty) {
        (Value::Text(text), Type::Bytes) => {
            let bytes = BASE64_STANDARD.decode(text).map_err(|_| format!("'{text:.64}' is not BYTES in Base64"))?;
            String::from_utf8_lossy(&bytes).into_owned()
        }
        (Value::Text(text), _) => text.clone(),
        (Value::Boolean(truth), _) => truth.to_string().to_uppercase(),
        (Value::Integer(number), _) => number.to_string(),
        (Value::Exact(number), _) => number.to_string(),
        (Value::Approximate(number), Type::Float) => java_text(*number as f32),
        (Value::Approximate(number), _) => java_text(*number),
        (Value::Moment(moment), Type::Timestamp { precision, zoned }) => {
            let local = if *zoned { to_local(*moment, zone) } else { *moment };
            format!("{} {:.*}", local.date(), usize::from(*precision), local.time())
        }
        (Value::Moment(moment), Type::Date) => moment.date().to_string(),
        (Value::Moment(moment), _) => moment.time().to_string(),
        (Value::List(items), Type::Array(ty)) => {
            format!("[{}]", list(&mut items.iter().map(|item| to_text(item, ty, zone)))?)
        }
        (Value::List(values), Type::Row(members)) => {
            format!(
                "({})",
                list(&mut values.iter().zip(members.iter()).map(|(value, (_, ty))| to_text(value, ty, zone)))?
            )
        }
        (Value::Map(entries), Type::Map(ty)) => {
            let entry = |(name, item): &(String, Value)| Ok(format!("{name}={}", to_text(item, ty, zone)?));
            format!("{{{}}}", list(&mut entries.iter().map(entry))?)
        }
        (Value::Null | Value::List(_) | Value::Map(_), _) => "NULL".to_owned(),
    })
}

/// With a point, and with an exponent below 0.001 and from ten million on.
fn java_text<T: Copy + Into<f64> + std::fmt::Display + std::fmt::UpperExp>(number: T) -> String {
    let size = number.into().abs();
    if !size.is_finite() {
        return number.to_string().replace("inf", "Infinity");
    }
    let text = if size == 0.0 || (1e-3..1e7).contains(&size) { number.to_string() } else { format!("{number:E}") };
    let (digits, exponent) = text.split_at(text.find('E').unwrap_or(text.len()));
    format!("{digits}{}{exponent}", if digits.contains('.') { "" } else { ".0" })
}
