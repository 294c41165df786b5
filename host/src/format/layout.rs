//! Where an input's rows keep their key, id, time and version, and the limits on these.

use super::key;
use super::scan::{Field, Found, Scanner};
use super::times::Times;
use super::warnings::{Kind, Warnings};
use crate::job::{Input, Origin, Selector, TimeSource};
use crate::model::{InputId, Limits, Message, Millis, Record, Timestamp};

pub const NO_WHOLE_ROW: &str =
    "no id: the change lacks the row as it was; name the table's primary key, or have the source send whole rows";

/// A key or an id.
pub enum Identity {
    Fields(Vec<Field>),
    MessageKey,
    WholeRow,
    /// Left empty, for a later step to fill in.
    Computed,
}

impl Identity {
    fn new(selector: &Selector, scanner: &mut Scanner) -> Self {
        match selector {
            Selector::Fields(paths) => Self::Fields(paths.iter().map(|path| scanner.want(path)).collect()),
            Selector::MessageKey => Self::MessageKey,
            Selector::WholeRow => Self::WholeRow,
            Selector::Computed(_) | Selector::Natural => Self::Computed,
        }
    }

    /// Writes it over `out`, or says what the record lacks.
    #[inline]
    pub fn read(
        &self,
        role: &str,
        row: Option<Found<'_>>,
        key: Option<&[u8]>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        match (self, row, key) {
            (Self::Fields(fields), Some(row), _) => {
                key::of_fields(fields, row, out).map_err(|field| key::lacking(role, field, row))
            }
            (Self::Fields(_), None, _) => {
                Err(format!("no {role}: the record is a tombstone; if it deletes a row, set `format = \"upsert\"`"))
            }
            (Self::MessageKey, _, Some(key)) => {
                key.clone_into(out);
                Ok(())
            }
            (Self::MessageKey, _, None) => Err(format!("no {role}: the record has no Kafka key")),
            (Self::Computed, ..) => {
                out.clear();
                Ok(())
            }
            (Self::WholeRow, row, _) => {
                row.and_then(|row| key::of_whole_row(row.json(), out)).ok_or_else(|| NO_WHOLE_ROW.to_owned())
            }
        }
    }
}

pub enum Time {
    Field(Field),
    Message,
    Reading,
    /// The message's if it has one, until a later step computes it.
    Computed,
}

pub struct Layout {
    pub key: Identity,
    pub keyless: Option<Vec<u8>>,
    pub id: Option<Identity>,
    pub time: Time,
    pub version: Vec<Field>,
    pub raw_keys: bool,
    input: InputId,
    pub times: Times,
    max_future: Option<Millis>,
    key_bytes: usize,
}

impl Layout {
    pub fn new(id: InputId, input: &Input, limits: &Limits, scanner: &mut Scanner) -> Self {
        Self {
            key: Identity::new(&input.key, scanner),
            keyless: input.keyless_key(),
            id: input.id.as_ref().map(|id| Identity::new(id, scanner)),
            time: match &input.time {
                TimeSource::Field(path) => Time::Field(scanner.want(path)),
                TimeSource::Message => Time::Message,
                TimeSource::Reading => Time::Reading,
                TimeSource::Computed(_) => Time::Computed,
            },
            version: input.version.iter().flatten().map(|path| scanner.want(path)).collect(),
            raw_keys: input.decoding.raw_keys,
            input: id,
            times: Times::new(input),
            max_future: matches!(input.origin.source(), Origin::Topic(_)).then_some(input.max_future),
            key_bytes: limits.key_bytes,
        }
    }

    /// Reads `json`, the value of the timestamp field. A doubtful unit goes to `warnings`.
    #[inline]
    pub fn timestamp(
        &self,
        field: &Field,
        json: Option<&[u8]>,
        warnings: Option<&mut Warnings>,
    ) -> Result<Timestamp, String> {
        let name = &field.name;
        let json = json.ok_or_else(|| format!("no timestamp: the field `{name}` is missing or null"))?;
        let at = self.times.timestamp(json).map_err(|cause| format!("the field `{name}`: {cause}"))?;
        if let Some(warnings) = warnings
            && warnings.is_open(Kind::TimestampUnit)
            && let Some(advice) = self.times.advice(json, at)
        {
            let number = String::from_utf8_lossy(json);
            warnings.give(Kind::TimestampUnit, format_args!("`{name}` is {number}, which reads as {at}; {advice}"));
        }
        Ok(at)
    }

    /// Reads the values of the version's fields. Several sort part by part, with a null first.
    pub fn version(&self, values: &[Option<&[u8]>]) -> Result<Vec<u8>, String> {
        let lacking = |field: &Field| format!("no version: the field `{}` is not a number, a time or text", field.name);
        if values.len() == 1 || values.iter().all(Option::is_none) {
            return values[0].and_then(|json| self.times.version(json)).ok_or_else(|| lacking(&self.version[0]));
        }
        self.times.version_of_parts(values.iter().copied()).map_err(|index| lacking(&self.version[index]))
    }

    /// The record, as yet without a value, if its parts are within the limits.
    #[inline]
    pub fn record<'a>(
        &self,
        message: &Message<'a>,
        now: Timestamp,
        at: Timestamp,
        key: &'a [u8],
        id: &'a [u8],
    ) -> Result<Record<'a>, String> {
        if key.len().max(id.len()) > self.key_bytes {
            return Err(format!("the key or id is longer than {} bytes (`limits.key-size`)", self.key_bytes));
        }
        check_future(
            at,
            self.max_future.filter(|_| !matches!(self.time, Time::Reading | Time::Computed)),
            message,
            now,
        )?;
        Ok(Record {
            partition: message.partition,
            offset: message.offset,
            id,
            message_key: message.key,
            ..Record::new(self.input, at, key, None)
        })
    }
}

#[inline]
pub fn check_future(
    at: Timestamp,
    max_future: Option<Millis>,
    message: &Message<'_>,
    now: Timestamp,
) -> Result<(), String> {
    // The producer's clock gives the Kafka timestamp, and may be just as wrong.
    let written = message.timestamp.filter(|written| *written <= now);
    let Some(max) = max_future.filter(|max| at.since(written.unwrap_or(now)) > *max) else { return Ok(()) };
    let clock = written.map_or(format!("this host's clock, {now}"), |at| format!("the Kafka timestamp, {at}"));
    Err(format!("the timestamp, {at}, is more than `max-future` ({max}) ahead of {clock}"))
}
