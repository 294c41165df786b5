//! Turns an input's messages into keyed, timed records.

mod avro;
mod changes;
mod envelope;
mod key;
mod layout;
mod plain;
mod scan;
#[cfg(test)]
mod tests;
mod times;
mod warnings;

use anyhow::Result;

use self::avro::Avro;
use self::changes::ChangeDecoder;
pub use self::key::{ColumnKey, KeyReader};
use self::plain::Plain;
pub use self::scan::{Field, Scanner};
use self::warnings::{Kind, Warnings};
use crate::job::{Format, Input, Selector};
use crate::model::{InputId, Limits, Message, Record, Timestamp};

#[derive(Clone, Copy, Debug)]
pub struct Decoded<'a> {
    pub record: Record<'a>,
    /// False for a change to a row with an `id` whose key is null or not told. The record's key is then empty.
    pub keyed: bool,
}

/// Nothing of the message was emitted.
#[derive(Debug)]
pub enum DecodeError {
    /// The message is a dead letter, with this cause.
    Unreadable(String),
    /// Something that decoding needs is away. The message must be read again.
    Unavailable(anyhow::Error),
}

impl From<String> for DecodeError {
    fn from(cause: String) -> Self {
        Self::Unreadable(cause)
    }
}

type Emit<'e> = &'e mut dyn FnMut(Decoded<'_>);

/// A message with its parts as JSON, if they came in another form.
struct Unpacked<'a> {
    message: &'a Message<'a>,
    payload: Option<&'a [u8]>,
    original: Option<&'a [u8]>,
    key: Option<&'a [u8]>,
    now: Timestamp,
}

enum Reader {
    Plain(Box<Plain>),
    Changes(Box<ChangeDecoder>),
}

impl Reader {
    #[inline]
    fn decode(&mut self, from: &Unpacked<'_>, warnings: &mut Warnings, emit: Emit<'_>) -> Result<(), String> {
        match self {
            Self::Plain(plain) => plain.decode(from, warnings, emit),
            Self::Changes(changes) => changes.decode(from, warnings, emit),
        }
    }
}

/// Decodes one partition.
pub struct Decoder {
    reader: Reader,
    avro: Option<Avro>,
    reads_message_key: bool,
    warnings: Warnings,
    skips_blanks: bool,
    record_bytes: usize,
}

impl Decoder {
    pub fn new(id: InputId, input: &Input, limits: &Limits) -> Result<Self> {
        let reader = if input.format.is_change_stream() {
            Reader::Changes(ChangeDecoder::new(id, input, limits).into())
        } else {
            Reader::Plain(Plain::new(id, input, limits).into())
        };
        Ok(Self {
            reader,
            avro: input.avro.as_ref().map(|schemas| Avro::new(schemas, limits)).transpose()?,
            reads_message_key: input.format.is_change_stream()
                || [Some(&input.key), input.id.as_ref()].contains(&Some(&Selector::MessageKey)),
            warnings: Warnings::new(&input.name),
            skips_blanks: input.format != Format::Raw,
            record_bytes: limits.record_bytes,
        })
    }

    /// Emits the message's records: usually one, none for a blank line or a heartbeat, and perhaps
    /// several for a change.
    pub fn decode(&mut self, message: &Message<'_>, now: Timestamp, emit: Emit<'_>) -> Result<(), DecodeError> {
        let outcome = self.read(message, now, emit);
        match &outcome {
            Ok(()) => self.warnings.settle(Kind::FirstRecord),
            Err(DecodeError::Unreadable(cause)) => {
                self.warnings.give(Kind::FirstRecord, format_args!("the first record is a dead letter: {cause}"));
            }
            Err(DecodeError::Unavailable(_)) => {}
        }
        outcome
    }

    /// Advice for the job's log.
    pub fn take_warning(&mut self) -> Option<String> {
        self.warnings.take()
    }

    #[inline]
    fn read(&mut self, message: &Message<'_>, now: Timestamp, emit: Emit<'_>) -> Result<(), DecodeError> {
        if let Some((cause, _)) = message.fault {
            return Err(cause.to_owned().into());
        }
        if let Some(payload) = message.payload {
            if payload.len() > self.record_bytes {
                return Err(too_large(self.record_bytes).into());
            }
            if self.skips_blanks && payload.trim_ascii_start().is_empty() {
                return Ok(());
            }
        }
        let from = Unpacked { message, payload: message.payload, original: message.original, key: message.key, now };
        let Some(avro) = &mut self.avro else { return Ok(self.reader.decode(&from, &mut self.warnings, emit)?) };
        let payload = message.payload.map(|payload| avro.json_of(payload)).transpose()?;
        let mut key = message.key.filter(|_| self.reads_message_key).map_or(Ok(None), |key| avro.json_of_key(key))?;
        if matches!(self.reader, Reader::Plain(_)) {
            key = key.as_deref().map(key::of_message_key);
        }
        let (payload, key) = (payload.as_deref(), key.as_deref().or(message.key));
        Ok(self.reader.decode(
            &Unpacked { payload, original: message.payload, key, ..from },
            &mut self.warnings,
            emit,
        )?)
    }
}

/// The cause for a record past the size limit.
pub fn too_large(record_bytes: usize) -> String {
    format!("the record is larger than {record_bytes} bytes (`limits.record-size`)")
}
