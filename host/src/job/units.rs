//! Durations, sizes and times, as job files and flags write them.

use anyhow::{Context, Result, bail, ensure};
use jiff::tz::TimeZone;

use crate::model::{Millis, Timestamp};

const DURATION_UNITS: [(&str, i128); 5] = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];
const MAX_LENGTH: Millis = Millis(365_000 * 86_400_000);
const BINARY_UNITS: [(&str, i128); 5] =
    [("TiB", 1 << 40), ("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10), ("B", 1)];
const DECIMAL_UNITS: [(&str, i128); 5] =
    [("TB", 1_000_000_000_000), ("GB", 1_000_000_000), ("MB", 1_000_000), ("KB", 1000), ("", 1)];

/// Reads a duration such as `30s`, `1.5h` or `-250ms`.
pub fn parse_duration(text: &str) -> Result<Millis> {
    let (number, unit) = split_unit(text);
    let Some((_, scale)) = DURATION_UNITS.iter().find(|(name, _)| *name == unit && is_number(number)) else {
        bail!("{text:?} is not a duration; write a number and one of ms, s, m, h and d, as in \"30s\"");
    };
    let (millis, exact) = scaled(number, *scale)
        .filter(|(millis, _)| millis.unsigned_abs() <= MAX_LENGTH.0.unsigned_abs())
        .with_context(|| format!("{text:?} is too long; the longest duration is {MAX_LENGTH}"))?;
    ensure!(exact, "{text:?} is not a whole number of milliseconds");
    Ok(Millis(millis))
}

/// Reads a number of bytes such as `512MiB`, `1.5GB` or `4096`.
pub fn parse_size(text: &str) -> Result<usize> {
    let (number, unit) = split_unit(text);
    let mut units = BINARY_UNITS.iter().chain(&DECIMAL_UNITS);
    let Some((_, scale)) = units.find(|(name, _)| name.eq_ignore_ascii_case(unit) && is_number(number)) else {
        bail!("{text:?} is not a size; write a number and one of B, KiB, MiB, GiB, KB, MB and GB, as in \"64MiB\"");
    };
    let (bytes, _) = scaled(number, *scale).with_context(|| format!("{text:?} is too large"))?;
    bytes.try_into().ok().with_context(|| format!("{text:?} is negative"))
}

/// Reads epoch milliseconds, or a date with an optional time and offset. The default zone is UTC.
pub fn parse_time(text: &str) -> Result<Timestamp> {
    if let Ok(millis) = text.parse() {
        return Ok(Timestamp(millis));
    }
    let in_utc = || text.parse::<jiff::civil::DateTime>().and_then(|time| TimeZone::UTC.to_timestamp(time));
    match text.parse::<jiff::Timestamp>().or_else(|_| in_utc()) {
        Ok(time) => Ok(Timestamp(time.as_millisecond())),
        Err(_) => bail!("{text:?} is not a time; write one such as \"2024-05-01T12:00:00Z\", or epoch milliseconds"),
    }
}

/// Writes a size in the largest unit that divides it.
pub(super) fn format_size(bytes: usize) -> String {
    let bytes = bytes as i128;
    let (unit, scale) =
        BINARY_UNITS.iter().find(|(_, scale)| bytes >= *scale && bytes % scale == 0).unwrap_or(&("B", 1));
    format!("{}{unit}", bytes / scale)
}

fn split_unit(text: &str) -> (&str, &str) {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    (number.trim_end(), unit)
}

fn is_number(text: &str) -> bool {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    unsigned.splitn(2, '.').all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()))
}

/// A decimal number times `scale`, and whether that left no fraction.
fn scaled(number: &str, scale: i128) -> Option<(i64, bool)> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let product = format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(scale)?;
    let divisor = 10_i128.checked_pow(fraction.len().try_into().ok()?)?;
    Some(((product / divisor).try_into().ok()?, product % divisor == 0))
}
