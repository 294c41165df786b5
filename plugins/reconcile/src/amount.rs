//! Amounts of money, read from a record's text and never through a float.

use bigdecimal::BigDecimal;
use mortise_sdk::{Record, Result, fail};

/// Bounds the text and the exponent, since adding `1e999999999` exactly would take a gigabyte.
const MAX_DIGITS: u8 = 64;

/// The record's `amount`, which is a number or a string.
pub fn of(record: &Record) -> Result<BigDecimal> {
    let Some(text) = record.field("amount")?.map(|field| field.text()) else {
        fail!("the record has no `amount`");
    };
    if text.len() > MAX_DIGITS.into() {
        fail!("`amount` is longer than {MAX_DIGITS} characters");
    }
    let Ok(amount) = text.parse::<BigDecimal>() else {
        fail!("`amount` is {text:?}, not a decimal number such as 19.90");
    };
    if amount.fractional_digit_count().unsigned_abs() > MAX_DIGITS.into() {
        fail!("`amount` is {text}, whose exponent is beyond {MAX_DIGITS}");
    }
    Ok(amount)
}
