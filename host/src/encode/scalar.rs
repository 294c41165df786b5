//! Reads the parts of a row strictly: what a type cannot hold is refused, and never rounded or dropped.

use anyhow::{Context, Result, anyhow, bail};
use bigdecimal::BigDecimal;
use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::expression::{EPOCH, Type, Value};
use crate::format::Members;
use crate::model::Decimal;

pub const FINEST: Type = Type::Timestamp { precision: 9, zoned: false };

pub fn is_null(json: &RawValue) -> bool {
    json.get() == "null"
}

pub fn unfit(json: &RawValue, wanted: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("{:.60} is no {wanted}", json.get())
}

/// A string's content, or the JSON of anything else.
pub fn text(json: &RawValue) -> String {
    serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().to_owned())
}

pub fn parts<'a, T: Deserialize<'a>>(json: &'a RawValue, wanted: &str) -> Result<T> {
    serde_json::from_str(json.get()).map_err(|_| unfit(json, wanted))
}

/// Hands `write` each of `names` in turn, by its position. One that the object lacks is null.
pub fn each_member<'n>(
    json: &RawValue,
    names: impl Iterator<Item = &'n str>,
    mut write: impl FnMut(usize, &RawValue) -> Result<()>,
) -> Result<()> {
    let Members(mut members) = parts(json, "object")?;
    for (index, name) in names.enumerate() {
        let own = members.extract_if(.., |(own, _)| own == name).last();
        write(index, own.map_or(RawValue::NULL, |(_, json)| json)).with_context(|| format!("`{name}`"))?;
    }
    match members.first() {
        Some((name, _)) => bail!("the schema has no field `{name:.60}`; add it there, or leave it out of the row"),
        None => Ok(()),
    }
}

pub fn boolean(json: &RawValue) -> Result<bool> {
    match text(json).as_str() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(unfit(json, "boolean")),
    }
}

pub fn integer<T: TryFrom<i128>>(json: &RawValue) -> Result<T> {
    let whole = exact(json, Decimal::MAX_DIGITS, 0).and_then(|number| T::try_from(number.truncated()?).ok());
    whole.ok_or_else(|| unfit(json, format_args!("integer of {} bits", size_of::<T>() * 8)))
}

pub fn float(json: &RawValue) -> Result<f64> {
    text(json).parse().map_err(|_| unfit(json, "number"))
}

fn exact(json: &RawValue, precision: u8, scale: u8) -> Option<Decimal> {
    let number = Decimal::parse(&text(json))?;
    number.rounded(precision, scale).filter(|rounded| *rounded == number)
}

pub fn decimal(json: &RawValue, precision: u8, scale: u8) -> Result<Decimal> {
    exact(json, precision, scale).ok_or_else(|| unfit(json, Type::Decimal { precision, scale }))
}

/// In two's complement, with the most significant byte first.
pub fn unscaled(json: &RawValue, precision: u8, scale: u8) -> Result<Vec<u8>> {
    let number = decimal(json, precision, scale)?.to_string().parse::<BigDecimal>()?;
    Ok(number.with_scale(scale.into()).into_bigint_and_scale().0.to_signed_bytes_be())
}

/// Of a date, a time or a timestamp. A number counts days for a date and milliseconds otherwise, as on an input.
pub fn since_epoch(json: &RawValue, ty: &Type) -> Result<SignedDuration> {
    let value = match json.get().parse::<i64>() {
        Ok(count) => {
            count.checked_mul(if *ty == Type::Date { 86_400_000 } else { 1 }).map(|ms| Value::after(EPOCH, ms))
        }
        Err(_) => Value::parse(&text(json), ty),
    };
    match value {
        Some(Value::Moment(moment)) => Ok(moment.duration_since(EPOCH)),
        _ => Err(unfit(json, if *ty == FINEST { "timestamp".to_owned() } else { ty.to_string() })),
    }
}

/// In units of 10^-`digits` seconds.
pub fn ticks(json: &RawValue, ty: &Type, digits: u32) -> Result<i64> {
    let ticks = since_epoch(json, ty)?.as_nanos().div_euclid(10_i128.pow(9 - digits));
    ticks.try_into().map_err(|_| unfit(json, "time that 64 bits can count"))
}

pub fn days(json: &RawValue) -> Result<i64> {
    Ok(ticks(json, &Type::Date, 0)?.div_euclid(86_400))
}

/// As RFC 3339, in UTC.
pub fn instant(json: &RawValue) -> Result<String> {
    Ok(format!("{}Z", EPOCH.checked_add(since_epoch(json, &FINEST)?)?))
}

/// The digits of the coarsest unit that holds a timestamp of this precision.
pub fn unit_digits(precision: u8) -> u32 {
    u32::from(precision).max(1).next_multiple_of(3)
}
