//! Amounts of money, read from a record's text and never through a float.

use bigdecimal::BigDecimal;
use mortise_sdk::{Record, Result, fail};

/// Bounds the text and the exponent, since adding `1e999999999` exactly would take a gigabyte.
const MAX_DIGITS: u8 = 64;

/// The amount in the field `name`, which is a number or a string.
pub fn of(record: &Record, name: &str) -> Result<BigDecimal> {
    let Some(text) = record.field(name)?.map(|field| field.text()) else {
        fail!("the record has no `{name}`");
    };
    if text.len() > MAX_DIGITS.into() {
        fail!("`{name}` is longer than {MAX_DIGITS} characters");
    }
    let Ok(amount) = text.parse::<BigDecimal>() else {
        fail!("`{name}` is {text:?}, not a decimal number such as 19.90");
    };
    if amount.fractional_digit_count().unsigned_abs() > MAX_DIGITS.into() {
        fail!("`{name}` is {text}, whose exponent is beyond {MAX_DIGITS}");
    }
    Ok(amount)
}
