//! A field's value as a timestamp or as a version.

use std::borrow::Cow;
use std::ops::Range;

use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use serde_json::value::RawValue;

use super::key;
use crate::expression::EPOCH;
use crate::job::{Input, TimeUnit};
use crate::model::Decimal;
use crate::model::Timestamp;

/// The years 2000 to 2100. A number that falls here in one unit does so in no other.
const PLAUSIBLE_MILLIS: Range<i64> = 946_684_800_000..4_102_444_800_000;
/// The same years in days since 1900, as a spreadsheet saves a date that has lost its format.
const SPREADSHEET_DAYS: Range<i64> = 36_526..73_051;
const SHOWN_BYTES: usize = 64;

const DATE_TIME_VERSION: u8 = 3;
const TEXT_VERSION: u8 = 4;
const PARTS_VERSION: u8 = 5;

pub struct Times {
    unit: Option<TimeUnit>,
    zone: TimeZone,
    pattern: Option<String>,
}

/// As in JSON, a digit comes first.
fn number(text: &[u8]) -> Option<Decimal> {
    matches!(text, [b'-', b'0'..=b'9', ..] | [b'0'..=b'9', ..]).then(|| Decimal::parse(str::from_utf8(text).ok()?))?
}

impl Times {
    pub fn new(input: &Input) -> Self {
        Self {
            unit: input.timestamp_unit,
            zone: input.timezone.clone(),
            pattern: input.decoding.timestamp_format.clone(),
        }
    }

    #[inline]
    pub fn timestamp(&self, json: &[u8]) -> Result<Timestamp, String> {
        let unit = self.unit.unwrap_or(TimeUnit::Ms);
        if let Some(pattern) = &self.pattern {
            return self.by_pattern(pattern, json);
        }
        let millis = match whole_number(json) {
            Some(number) => to_millis(number, unit),
            None => self.parsed_millis(json, unit),
        };
        millis.map(Timestamp).ok_or_else(|| {
            let shown = String::from_utf8_lossy(&json[..json.len().min(SHOWN_BYTES)]);
            format!("{shown} is not a timestamp; write an epoch number, RFC 3339 or `2024-05-01 12:00:00`, or set `timestamp-format`")
        })
    }

    fn by_pattern(&self, pattern: &str, json: &[u8]) -> Result<Timestamp, String> {
        let read = || {
            let parts = jiff::fmt::strtime::parse(pattern, key::text(json)?.trim_ascii()).ok()?;
            self.nanos_of(parts.to_date().ok()?.to_datetime(parts.to_time().ok()?), parts.offset(), None)
                .div_euclid(1_000_000)
                .try_into()
                .ok()
        };
        let shown = || String::from_utf8_lossy(&json[..json.len().min(SHOWN_BYTES)]);
        read().map(Timestamp).ok_or_else(|| format!("{} does not fit `timestamp-format`, {pattern:?}", shown()))
    }

    /// The moment of a local time that was counted as if it were UTC.
    pub fn as_local(&self, counted: Timestamp) -> Timestamp {
        let local = EPOCH.checked_add(jiff::SignedDuration::from_millis(counted.0));
        local.map_or(counted, |local| Timestamp((self.nanos_of(local, None, None) / 1_000_000) as i64))
    }

    fn parsed_millis(&self, json: &[u8], unit: TimeUnit) -> Option<i64> {
        let text = key::text(json)?;
        let text = text.trim_ascii();
        if let Some(number) = whole_number(text) {
            return to_millis(number, unit);
        }
        let shift = match unit {
            TimeUnit::S => 3,
            TimeUnit::Ms => 0,
            TimeUnit::Us => -3,
            TimeUnit::Ns => -6,
        };
        match number(text) {
            Some(number) => number.floor(shift),
            None => self.date_time_nanos(text)?.div_euclid(1_000_000).try_into().ok(),
        }
    }

    /// Counts from the civil time, since jiff's instants end before the customary `9999-12-31 23:59:59`.
    fn date_time_nanos(&self, text: &[u8]) -> Option<i128> {
        let text = without_excess_digits(text);
        let pieces = Pieces::parse(&*text).ok()?;
        let local = pieces.date().to_datetime(pieces.time()?);
        let named = if pieces.offset().is_none() { pieces.to_time_zone().ok()? } else { None };
        Some(self.nanos_of(local, pieces.to_numeric_offset(), named.as_ref()))
    }

    fn nanos_of(
        &self,
        local: jiff::civil::DateTime,
        offset: Option<jiff::tz::Offset>,
        named: Option<&TimeZone>,
    ) -> i128 {
        let offset = match offset {
            Some(offset) => offset,
            None => {
                let instant = named.unwrap_or(&self.zone).to_ambiguous_timestamp(local);
                match instant.offset() {
                    jiff::tz::AmbiguousOffset::Unambiguous { offset } => offset,
                    jiff::tz::AmbiguousOffset::Gap { before, .. } | jiff::tz::AmbiguousOffset::Fold { before, .. } => {
                        before
                    }
                }
            }
        };
        let since_epoch = local.duration_since(EPOCH);
        since_epoch.as_nanos() - i128::from(offset.seconds()) * 1_000_000_000
    }

    /// How to make a recent time of `json`, if `at`, as it was read, is not one.
    #[inline]
    pub fn advice(&self, json: &[u8], at: Timestamp) -> Option<String> {
        if matches!(json, [b'"', _, b'.', .., b'E', b'+', _, _, b'"']) {
            return Some(
                "if a spreadsheet has rounded it, format its column as a whole number and save it again".into(),
            );
        }
        let deliberate = self.unit == Some(TimeUnit::Ms) && at.0 < PLAUSIBLE_MILLIS.start;
        if PLAUSIBLE_MILLIS.contains(&at.0) || deliberate {
            return None;
        }
        let text = key::text(json)?;
        let number = whole_number(text.split(|byte| *byte == b'.').next()?)?;
        if SPREADSHEET_DAYS.contains(&number) && text.contains(&b'.') {
            return Some("if it is a spreadsheet's date, format its column as `2024-05-01 12:00:00`".into());
        }
        let units = [(TimeUnit::S, "s"), (TimeUnit::Ms, "ms"), (TimeUnit::Us, "us"), (TimeUnit::Ns, "ns")];
        let fits = |unit| to_millis(number, unit).is_some_and(|millis| PLAUSIBLE_MILLIS.contains(&millis));
        match units.into_iter().find(|(unit, _)| fits(*unit)) {
            Some((_, unit)) => {
                Some(format!("you may need `timestamp-unit = \"{unit}\"` or, in SQL, TO_TIMESTAMP_LTZ on a BIGINT"))
            }
            None => {
                (at.0 >= PLAUSIBLE_MILLIS.end).then(|| "if it spells a date, write it as `2024-05-01 12:00:00`".into())
            }
        }
    }

    /// Bytes that sort as versions do: numbers by value, quoted or not, then times, then other text.
    pub fn version(&self, json: &[u8]) -> Option<Vec<u8>> {
        let text = key::text(json)?;
        if let Some(sortable) = number(&text).and_then(|number| number.sortable()) {
            return Some(sortable);
        }
        // PostgreSQL's `source.sequence` is a list of two positions, within a string.
        if let Some(parts) =
            text.starts_with(b"[").then(|| serde_json::from_slice::<Vec<&RawValue>>(&text).ok()).flatten()
        {
            return self
                .version_of_parts(parts.iter().map(|part| Some(part.get().as_bytes()).filter(|part| *part != b"null")))
                .ok();
        }
        Some(match self.date_time_nanos(&text) {
            Some(nanos) => [&[DATE_TIME_VERSION][..], &(nanos ^ i128::MIN).to_be_bytes()].concat(),
            None => [&[TEXT_VERSION], &*text].concat(),
        })
    }

    /// Fails with the index of a part that is no version. Text that ends in digits, as a binary log's name does, sorts by their value.
    pub fn version_of_parts<'a>(&self, parts: impl Iterator<Item = Option<&'a [u8]>>) -> Result<Vec<u8>, usize> {
        let mut all = vec![PARTS_VERSION];
        for (index, part) in parts.enumerate() {
            let text =
                part.map(|json| key::text(json).filter(|text| !text.starts_with(b"[")).ok_or(index)).transpose()?;
            let mut own =
                part.filter(|_| text.is_some()).map_or(Some(Vec::new()), |json| self.version(json)).ok_or(index)?;
            if own.first() == Some(&TEXT_VERSION) {
                let digits = own.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
                own.insert(own.len() - digits, digits.min(255) as u8);
            }
            all.extend(
                own.into_iter().flat_map(|byte| [Some(byte), (byte == 0).then_some(0xff)]).flatten().chain([0, 0]),
            );
        }
        Ok(all)
    }
}

/// Cuts a fraction of a second down to nanoseconds, which is all that jiff reads.
fn without_excess_digits(text: &[u8]) -> Cow<'_, [u8]> {
    const MAX_DIGITS: usize = 9;
    let Some(start) = memchr::memchr(b'.', text).map(|point| point + 1) else { return text.into() };
    let digits = text[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    if digits <= MAX_DIGITS {
        return text.into();
    }
    [&text[..start + MAX_DIGITS], &text[start + digits..]].concat().into()
}

/// Digits alone, as nearly every timestamp is.
#[inline]
pub fn whole_number(text: &[u8]) -> Option<i64> {
    if text.is_empty() || text.len() > 19 {
        return None;
    }
    let add = |sum: u64, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0'));
    text.iter().try_fold(0, add)?.try_into().ok()
}

#[inline]
fn to_millis(number: i64, unit: TimeUnit) -> Option<i64> {
    match unit {
        TimeUnit::S => number.checked_mul(1000),
        TimeUnit::Ms => Some(number),
        TimeUnit::Us => Some(number / 1000),
        TimeUnit::Ns => Some(number / 1_000_000),
    }
}
